"""The swap test: when two neighbours differ in more than the package, who is to blame?"""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.states import with_other_dependencies
from firstbad.driver.proof import undoing
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.undo import Downgrade
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Outcome
from firstbad.versions.requirements import differing, mixed, upgraded


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Yield a finding for the package, its dependencies, or both.

    Adding, dropping or bounding a requirement is a change of the package's own.
    """
    subject, (old, new) = finding.subject, finding.pair.sides
    assert subject
    is_culprit, dependencies = swap(session, old, new)
    if is_culprit is None:
        # What a release requires is its own doing. Versions that came from elsewhere are not.
        if not (_forced(session, subject, new, old) or _forced(session, subject, old, new)):
            raise Undecided(f"The change lies between these, or in their dependencies: {old}; {new}.")
        is_culprit = True
    edited = _edited(session, subject, old, new) if dependencies else []
    if (
        not (is_culprit or edited)
        and new.of_own_day
        and not old.of_own_day
        and not finding.pair.fix
        and finding.above
    ):
        # Only the dependencies of that release's day fail. The bad end does not have those.
        held = replace(subject.held, keep_pins=True)
        yield finding.above.then(Between.RELEASES, subject=replace(subject, held=held))
        return
    editor = replace(subject, edited=tuple(edited))
    if edited and not is_culprit:
        moves = (
            f"{n} {old.recipe.pins.get(n, 'absent')} -> {new.recipe.pins.get(n, 'absent')}" for n in edited
        )
        session.journal.note(
            f"What matters is a change in the requirements of {new.candidate.label}: {', '.join(moves)}."
        )
        # The downgrade proves the edit alone, and not another error's commit on the way to it.
        edit = finding.then(Between.COMMITS, subject=replace(editor, looks_behind=False))
        yield undoing(session, edit, Downgrade(old.recipe, editor.edited))
    elif is_culprit:
        yield finding.then(Between.COMMITS)
    if dependencies and not (edited and _only_held_back(session, old, new)):
        yield Finding(dependencies, Between.PACKAGES, editor)


def _edited(session: Session, subject: Subject, old: Observation, new: Observation) -> list[str]:
    """The dependencies that the new side's requirements move, if that makes the difference."""
    if moved := _forced(session, subject, new, old):
        return moved
    # Where only the old side kept a dependency up, the new one has dropped a lower bound.
    sunk = old.outcome == Outcome.PASS and upgraded(new.recipe.pins, old.recipe.pins)
    return _forced(session, subject, old, new) if sunk else []


def _forced(session: Session, subject: Subject, side: Observation, other: Observation) -> list[str]:
    """Return the other side's pins that this side's requirements rule out, if its outcome comes of that."""
    pins = other.recipe.pins

    def with_those_pins(seen: Observation) -> Recipe | None:
        return session.runner.resolved(replace(subject.candidate(seen.name).recipe, pins=pins, exact=False))

    if not ((forced := with_those_pins(side)) and (moved := differing(pins, forced.pins))):
        return []
    if (anyway := with_those_pins(other)) and anyway.pins != pins:
        return []  # it is the case that forces them, as when `check` has moved its pins
    same = forced.pins == side.recipe.pins
    seen = side if same else session.prober.observe(side.candidate.using(forced), "swap")
    return moved if seen.outcome == side.outcome else []


def _only_held_back(session: Session, old: Observation, new: Observation) -> bool:
    """Tell whether the outcome stays when only the upgraded dependencies move."""
    was, now = old.recipe.pins, new.recipe.pins
    forward = upgraded(was, now)
    if not forward or forward == differing(was, now):
        return not forward
    return with_other_dependencies(session, new, mixed(was, now, forward)).outcome == old.outcome


def swap(session: Session, before: Observation, after: Observation) -> tuple[bool | None, Pair | None]:
    """Whether the package has a part in it, and the pair of environments to follow if a dependency has.

    None where neither side runs with the other's dependencies.
    """
    together, old, new = session.settings.together, before.recipe.pins, after.recipe.pins
    moved = [name for name in differing(old, new) if name not in together]
    if not moved:
        return True, None
    listed = ", ".join(moved[:5]) + (f" and {len(moved) - 5} more" if len(moved) > 5 else "")
    undecided = f"{before.candidate.label} and {after.candidate.label} also differ in {listed}"

    def beside(package: Observation, dependencies: Observation) -> Observation:
        pins = {name: v for name, v in dependencies.recipe.pins.items() if name not in together}
        pins |= {name: v for name, v in package.recipe.pins.items() if name in together}
        return with_other_dependencies(session, package, pins)

    session.journal.stage(f"Swapping {listed} between the two sides")
    only_added = old.keys().isdisjoint(moved)  # then the new side could not even import without them
    without_them = None if only_added else beside(after, before)
    if without_them and without_them.outcome == after.outcome:
        return True, None
    with_them, shown = beside(before, after), Outcome.FAILURE in (before.outcome, after.outcome)
    if shown and with_them.outcome == after.outcome:
        return False, Pair.of(before, with_them)
    if shown and without_them and without_them.outcome == before.outcome:
        return with_them.outcome == before.outcome, Pair.of(after, without_them)
    if with_them.outcome != before.outcome:
        session.journal.note(
            f"{undecided}; neither runs with the other's versions, so these were not ruled out."
        )
        return None, None
    return True, None
