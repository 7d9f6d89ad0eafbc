"""A requirement that avoids the failure. It is resolved and run beside what the user pinned or named."""

from firstbad.driver.findings import Between, Finding
from firstbad.driver.session import Session
from firstbad.driver.undo import Exclusion
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate, Observation
from firstbad.outcome import Direction, Outcome
from firstbad.result import Change
from firstbad.versions.requirements import is_url, pin, without


def workaround(session: Session, known: Finding) -> str | None:
    if session.settings.metric and len(known.changes) > 1:  # each undoes only a part of the shift
        return None
    if any(isinstance(found.undo, Exclusion) and found.undo.python for found in known.walk()):
        return None  # no requirement helps without an older Python
    if not _blames_dependencies(known):
        return last_working(session, known)
    # A bound on a dependency gives up less than one on the package that needs it.
    changes = sorted(known.changes, key=lambda change: -len(change.required_by))
    bounds: dict[str, str] = {}
    for change in changes:
        if requirement := _avoiding(change):
            bounds.setdefault(change.package, requirement)
    bounds |= {
        found.also_needed.packages[0]: str(found.also_needed) for found in known.walk() if found.also_needed
    }
    all_needed = any(check.name == "needed" for change in changes for check in change.checks)
    for chosen in [bounds] if all_needed else [dict([bound]) for bound in bounds.items()]:
        advice = " ".join(chosen.values())
        recipe = session.runner.resolved(_beside(session, known.pair.failing, chosen)) if chosen else None
        seen = recipe and session.prober.observe(Candidate(advice, "packages", recipe), "workaround")
        if seen and seen.outcome == Outcome.PASS:
            return advice
    return None


def last_working(session: Session, known: Finding) -> str | None:
    """Return the pin of a release of the searched package that was seen to pass at the bad end."""
    held = (seen.judged_by(session.prober.criterion) for seen in known.working if not seen.of_own_day)
    working = [seen for seen in held if seen.outcome == Outcome.PASS and not _blames_dependencies(known)]
    return f"{working[-1].recipe.package}=={working[-1].name}" if working else None


def _blames_dependencies(known: Finding) -> bool:
    return any(child.between == Between.PACKAGES for finding in known.walk() for child in finding.lineage)


def _avoiding(change: Change) -> str | None:
    release = change.release
    if not release or not release.after or release.before in (None, "absent"):
        return None
    if release.after == "absent":
        return f"{change.package}=={release.before}"
    if change.direction == Direction.FIXED:  # no `>=`, which would admit releases that were not run
        return f"{change.package}=={release.after}"
    return f"{change.package}<{release.after.partition('+')[0]}"


def _beside(session: Session, end: Observation, bounds: dict[str, str]) -> Recipe:
    """Return the bad end's recipe with these bounds added.

    The rest stays as it was, unless the requirement forces a move. What the user chose may not move.
    """
    bad = end.recipe
    listed = end.candidate.level == "packages" or bool(end.commits)  # in a file, or by a project
    chosen = {bad.package, *(parent for name in bounds if listed for parent in bad.required_by.get(name, ()))}
    rest = [pin(name, v) if name in chosen or is_url(v) else name for name, v in bad.versions.items()]
    stated = () if listed else without(session.case.dependencies, filter(None, [bad.package]))
    requirements = (*without([*rest, *stated], [*bounds, *end.commits]), *bounds.values())
    return Recipe(bad.python, bad.indexes, requirements, pins=bad.versions, others=end.commits)
