"""From two environments to the packages that make the difference."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.findings import Finding
from firstbad.driver.levels.members import explain_members
from firstbad.driver.mixer import Mixer
from firstbad.driver.session import Session
from firstbad.observe.observation import Contradiction, Undecided
from firstbad.outcome import Outcome
from firstbad.search.smallest import smallest_set
from firstbad.versions.requirements import differing


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    passing, whole = finding.pair.other, finding.pair.failing
    assert passing
    good = passing.recipe.versions
    if not (changed := differing(good, whole.recipe.versions)):
        session.certainty.rerun(session.prober, [passing, whole])
        raise Contradiction("the same versions both pass and fail")
    if len(changed) > 1:
        session.journal.stage(f"Searching {len(changed)} changed packages")
    mixer = Mixer(session.prober, passing, whole)
    failing = mixer.observe(frozenset(smallest_set(changed, mixer.fails)))
    # Constraints may have brought others along. A member is one without which the failure goes.
    for name in sorted(differing(good, failing.recipe.versions), key=lambda n: n not in mixer.asked(failing)):
        if (undone := mixer.undo(failing, name)).outcome == Outcome.FAILURE:
            failing = undone
    if len(changed) > 2 and failing is not whole and not (failing.shortcuts or session.shortcuts.misled):
        failing = replace(failing, confirmed=True)  # a real run, which bears out the failing side's
    without = {name: mixer.undo(failing, name) for name in differing(good, failing.recipe.versions)}
    if not (members := [name for name, undone in without.items() if undone.outcome == Outcome.PASS]):
        raise Undecided(f"The cause is among {', '.join(without)}, which cannot be changed one at a time.")
    if len(members) > 1 and not session.settings.metric:
        needed = " and ".join(f"{name} {failing.recipe.versions.get(name, 'absent')}" for name in members)
        session.journal.note(f"The failure needs {needed} together; changing any one avoids it.")
    yield from explain_members(session, finding, failing, {name: without[name] for name in members})
