"""The swap test: when the two sides of a boundary differ in more than the package, who is to blame?"""

from dataclasses import dataclass, replace

from firstbad.driver.interpreter import earliest_moment
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Untestable
from firstbad.moments import end_of_day
from firstbad.observe.prober import Prober
from firstbad.observe.terms import Observation
from firstbad.outcome import Outcome


@dataclass(frozen=True)
class Pair:
    """Two environments that differ in some pins."""

    passing: Observation
    failing: Observation

    @classmethod
    def of(cls, one: Observation, other: Observation) -> "Pair":
        return cls(one, other) if one.outcome == Outcome.PASS else cls(other, one)


def swap(prober: Prober, before: Observation, after: Observation) -> tuple[bool, Pair | None]:
    """Whether the package has a part in it, and the pair of environments to follow if a dependency has."""
    settings, journal = prober.session.settings, prober.session.journal
    old, new = before.recipe.pins, after.recipe.pins
    moved = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    moved = [name for name in moved if name not in settings.together]
    if not moved:
        return True, None
    listed = ", ".join(moved[:5]) + (f" and {len(moved) - 5} more" if len(moved) > 5 else "")
    undecided = f"{before.candidate.label} and {after.candidate.label} also differ in {listed}"
    if settings.flaky:
        journal.note(f"{undecided}.")
        return True, None

    def crossed(package: Observation, dependencies: Observation) -> Observation:
        pins = {name: v for name, v in dependencies.recipe.pins.items() if name not in settings.together}
        pins |= {name: v for name, v in package.recipe.pins.items() if name in settings.together}
        candidate = replace(
            package.candidate, recipe=replace(package.recipe, pins=pins), own_day=None, laid=None
        )
        return prober.observe(candidate, "swap")

    journal.stage(f"Swapping {listed} between the two sides")
    only_added = old.keys().isdisjoint(moved)  # then the new side could not even import without them
    without_them = None if only_added else crossed(after, before)
    if without_them and without_them.outcome == after.outcome:
        return True, None
    with_them = crossed(before, after)
    if with_them.outcome == after.outcome and Outcome.FAILURE in (before.outcome, after.outcome):
        return False, Pair.of(before, with_them)
    if (
        without_them
        and without_them.outcome == before.outcome
        and Outcome.FAILURE in (before.outcome, after.outcome)
    ):
        return with_them.outcome == before.outcome, Pair.of(after, without_them)
    if with_them.outcome != before.outcome:
        journal.note(f"{undecided}; neither runs with the other's, so these were not ruled out.")
    return True, None


def passed_when_new(subject: Subject, prober: Prober, failing: Observation) -> Pair | None:
    """A release that fails with what is held, but passed on the day that it came out, is cleared."""
    candidate, release = failing.candidate, subject.project.by_version.get(failing.name)
    if prober.session.settings.flaky or not (release and release.uploaded and candidate.level == "release"):
        return None
    own_day = subject.candidate(failing.name).own_day
    if own_day is None or failing.outcome != Outcome.FAILURE:
        return None
    day = max(end_of_day(release.uploaded), earliest_moment(prober.session))
    try:
        recipe = prober.runner.resolve(replace(own_day, as_of=day))
    except Untestable:
        return None
    if recipe.pins == failing.recipe.pins:
        return None
    then = prober.observe(replace(candidate, recipe=recipe, own_day=None), "swap")
    return Pair(then, failing) if then.outcome == Outcome.PASS else None
