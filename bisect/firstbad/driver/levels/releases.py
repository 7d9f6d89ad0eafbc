"""From two versions of one package, or one, to two neighbours on its line of releases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL, Bisection
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.alike import fails_alike
from firstbad.driver.levels.held import dependencies_to_blame, uncapped, with_release_day_dependencies
from firstbad.driver.session import Session
from firstbad.driver.space import EXPENSIVE, Space, line
from firstbad.driver.subject import Subject
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Observation
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Check
from firstbad.search import Judgement
from firstbad.versions.requirements import upgraded

_BACKPORT = 0.01  # how likely one is to bring a change, beside any other release


def searches(session: Session, ends: Finding) -> Iterator[Finding]:
    """Yield searches for the break below the bad end, the fix above it, or both, as `--find` asks."""
    bad, good, find = ends.pair.failing, ends.pair.other, session.settings.find
    at = ends.line.index(bad.name)
    good_at = ends.line.index(good.name) if good else at
    if good_at < at or find in ("break", "both") or (find is None and good is None):
        pair, start = (Pair(bad, good), good_at) if good_at < at else (Pair(bad, None), 0)
        yield ends.then(
            Between.RELEASES, pair=pair, line=ends.line[start : at + 1], known=ends.known, prove=True
        )
    if good_at > at or find in ("fix", "both"):
        later, stop = (good, good_at + 1) if good_at > at else (None, None)
        yield Finding(Pair(bad, later, Direction.FIXED), Between.RELEASES, ends.subject, ends.line[at:stop])


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Yield the neighbouring releases where the outcome changes, or nothing if there is no fix."""
    subject, ends, names = finding.subject, finding.pair, finding.line
    assert subject
    if [side.name for side in ends.sides if side.candidate.level == "commit"] == list(names) and ends.other:
        yield Finding(replace(ends, boundary=Boundary(names[0], names[1])), Between.COMMITS, subject)
        return
    if ends.fix and len(names) == 1:
        return
    if (pair := first_bad(session, subject, names, ends, finding.known)) is None:
        return
    dependency, checks = _dependency_at_fault(session, finding, pair)
    if dependency:
        yield dependency
        return
    if pair.other and not pair.of_releases:
        session.journal.note(
            f"This change does not lie between two releases: {pair.sides[0]}, and {pair.sides[1]}."
        )
    elif pair.other and len(names) > 2:
        session.journal.stage(f"Between releases: {pair.sides[0]}; {pair.sides[1]}")
    may_differ = pair.neighbours and pair.of_releases and pair.direction != Direction.APPEARED
    yield Finding(pair, Between.REQUIREMENTS if may_differ else Between.COMMITS, subject, checks=checks)


def _dependency_at_fault(
    session: Session, finding: Finding, pair: Pair
) -> tuple[Finding | None, tuple[Check, ...]]:
    """Return a search of the dependencies if they are to blame, and the checks made.

    The first bad release must fail with the dependencies of its day, and not for a later one's cap.
    """
    subject, first, bad = finding.subject, pair.failing, finding.pair.failing
    assert subject
    if pair.has_other_error:  # one run may save undoing every error of the old releases
        return dependencies_to_blame(session, subject, bad), ()
    if pair.fix or (pair.passing and not pair.of_releases):
        return None, ()
    then, label = with_release_day_dependencies(session, subject, first), first.candidate.label
    held = Check("dependencies", "held", f"{label} fails with the dependencies that it came out with too.")
    checks = (held,) if then is not first else ()
    if then and then.outcome == Outcome.FAILURE and pair.passing:
        return None, checks
    held_back = not (then and pair.passing) or upgraded(first.recipe.pins, then.recipe.pins)
    if held_back and (lifted := uncapped(session, subject, bad)):
        return finding.then(Between.RELEASES, subject=lifted), ()
    if then and then.outcome == Outcome.PASS:
        return Finding(Pair(first, then), Between.PACKAGES, subject), ()
    reason = f"{label} could not be run with the dependencies that it came out with."
    return dependencies_to_blame(session, subject, bad), checks if then else (
        Check("dependencies", "not-made", reason),
    )


def first_bad(
    session: Session, subject: Subject, names: Sequence[str], ends: Pair, known: Sequence[Observation] = ()
) -> Pair | None:
    """Return the boundary on a line of releases; None if there is no fix."""
    costs = {name: subject.cost(name) for name in names}

    def later(after: str) -> list[str]:
        """The next few releases, where most fixes come, and then ever fewer."""
        rest = enumerate(names[names.index(after) + 1 :], 1)
        return [name for n, name in rest if (n <= 4 or n.bit_count() == 1) and costs[name] < EXPENSIVE]

    levels = 1 if subject.stop_at == "release" else 2
    space = Space(
        line(names),
        subject.candidate,
        ends.fix,
        weights=_without_backports(subject, names),
        costs=costs,
        later_candidates=later,
        known_to_fail=lambda name: fails_alike(session, subject, name),
        looks_behind=subject.looks_behind,
        levels=levels,
    )
    bisection = Bisection(session, space)
    bisection.know(ends.failing, *filter(None, [ends.other]), *known)
    if unfit := [name for name in names if subject.unfit(name)]:
        listed = ", ".join(unfit) if len(unfit) <= 4 else f"{unfit[0]} to {unfit[-1]} ({len(unfit)} releases)"
        session.journal.note(
            MinorNote.NO_FILE.format(python=subject.held.python, releases=f"{subject.name} {listed}")
        )
    for name in unfit:
        bisection.assume(name, Judgement(Outcome.UNTESTABLE, error="no file"))
    if len(names) > 2:
        session.journal.stage(
            f"Searching {len(names)} releases of {subject.name} for the {'fix' if ends.fix else 'break'}"
        )
    return bisection.run(trusting=NEARLY_REAL)


def _without_backports(subject: Subject, names: Sequence[str]) -> dict[str, float]:
    """Weigh down the releases of an older series that came out after the last one on the line."""
    releases = filter(None, map(subject.project.by_version.get, names))
    uploaded = {release.version: release.uploaded or "" for release in releases}
    last = uploaded.get(names[-1])
    backports = {name for name, moment in uploaded.items() if last and moment > last}
    return {name: _BACKPORT if name in backports else 1.0 for name in names} if backports else {}
