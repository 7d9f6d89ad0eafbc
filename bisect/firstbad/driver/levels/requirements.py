"""The swap test: when two neighbours differ in more than the package, who is to blame?"""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    guilty, dependencies = swap(session, *finding.pair.sides)
    if guilty:
        yield replace(finding, between=Between.COMMITS)
    if dependencies:
        yield Finding(dependencies, Between.PACKAGES, finding.subject)


def swap(session: Session, before: Observation, after: Observation) -> tuple[bool, Pair | None]:
    """Whether the package has a part in it, and the pair of environments to follow if a dependency has."""
    together, old, new = session.settings.together, before.recipe.pins, after.recipe.pins
    moved = sorted(name for name in {*old, *new} if old.get(name) != new.get(name) and name not in together)
    if not moved:
        return True, None
    listed = ", ".join(moved[:5]) + (f" and {len(moved) - 5} more" if len(moved) > 5 else "")
    undecided = f"{before.candidate.label} and {after.candidate.label} also differ in {listed}"

    def crossed(package: Observation, dependencies: Observation) -> Observation:
        pins = {name: v for name, v in dependencies.recipe.pins.items() if name not in together}
        pins |= {name: v for name, v in package.recipe.pins.items() if name in together}
        return session.prober.observe(package.candidate.using(replace(package.recipe, pins=pins)), "swap")

    session.journal.stage(f"Swapping {listed} between the two sides")
    only_added = old.keys().isdisjoint(moved)  # then the new side could not even import without them
    without_them = None if only_added else crossed(after, before)
    if without_them and without_them.outcome == after.outcome:
        return True, None
    with_them, shown = crossed(before, after), Outcome.FAILURE in (before.outcome, after.outcome)
    if shown and with_them.outcome == after.outcome:
        return False, Pair.of(before, with_them)
    if shown and without_them and without_them.outcome == before.outcome:
        return with_them.outcome == before.outcome, Pair.of(after, without_them)
    if with_them.outcome != before.outcome:
        session.journal.note(f"{undecided}; neither runs with the other's, so these were not ruled out.")
    return True, None
