"""From two environments to the packages that make the difference."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.calendar import far_apart
from firstbad.driver.findings import Between, Finding
from firstbad.driver.levels.members import explain_members
from firstbad.driver.mentions import Mentioned, likeliest, mention
from firstbad.driver.mixer import Mixer
from firstbad.driver.session import Session
from firstbad.observe.observation import Contradiction, Observation, Undecided
from firstbad.outcome import Outcome
from firstbad.search.smallest import smallest_set
from firstbad.versions.requirements import differing, upgraded


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    passing, whole = finding.pair.other, finding.pair.failing
    assert passing
    good = passing.recipe.versions
    if not (changed := differing(good, whole.recipe.versions)):
        session.certainty.rerun(session.prober, [passing, whole])
        raise Contradiction("the same versions both pass and fail")
    is_a_day = finding.above and finding.above.between == Between.DAYS
    if (
        far_apart(passing.recipe, whole.recipe)
        and passing.recipe.source == whole.recipe.source
        and not is_a_day
    ):
        yield finding.then(Between.DAYS)
        return
    if len(changed) > 1:
        session.journal.stage(f"Searching {len(changed)} changed packages")
    mixer = Mixer(session.prober, passing, whole)
    guess = frozenset([likeliest(changed, whole)])
    is_right = len(changed) > 2 and mention(min(guess), whole) > Mentioned.NOWHERE and mixer.fails(guess)
    failing = mixer.observe(guess if is_right else frozenset(smallest_set(changed, mixer.fails)))
    # Constraints may have brought others along. A member is one without which the failure goes.
    asked, without = mixer.asked(failing), dict[str, Observation]()
    for name in sorted(differing(good, failing.recipe.versions), key=lambda n: n not in asked):
        # What a member newly requires can only fail beside it, and it cannot run without that.
        if (
            name in good
            or name in asked
            or not any(seen.outcome == Outcome.PASS for seen in without.values())
        ):
            without[name] = mixer.undo(failing, name)
            if without[name].outcome == Outcome.FAILURE:
                failing = without.pop(name)
    if (
        len(changed) > 2
        and failing is not whole
        and not (failing.shortcuts or session.shortcuts.contradicted)
    ):
        failing = replace(failing, confirmed=True)  # a real run, which bears out the failing side's
    without = {name: mixer.undo(failing, name) for name in sorted(without)}
    if not (members := [name for name, undone in without.items() if undone.outcome == Outcome.PASS]):
        yield from _in_step(session, finding, failing, mixer.observe(frozenset()), list(without))
        return
    if len(members) > 1 and not session.settings.metric:
        needed = " and ".join(f"{name} {failing.recipe.versions.get(name, 'absent')}" for name in members)
        session.journal.note(f"The failure needs {needed} together; changing any one avoids it.")
    yield from explain_members(session, finding, failing, {name: without[name] for name in members})


def _in_step(
    session: Session, finding: Finding, failing: Observation, passing: Observation, tied: list[str]
) -> Iterator[Finding]:
    """Take back the likeliest of packages that only work in step. The proof then meets the others."""
    listed = " and ".join(tied)
    if finding.question is None or not (moved := upgraded(passing.recipe.versions, failing.recipe.versions)):
        raise Undecided(f"The cause is among {listed}, which cannot be changed one at a time.")
    session.journal.note(f"{listed} only work in matching versions, so they were changed together.")
    yield from explain_members(session, finding, failing, {likeliest(moved, failing): passing})
