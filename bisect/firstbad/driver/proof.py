"""The proof: every break is checked here, at the user's own end.

    while the bad end fails:
        narrow it to a culprit, and undo that
    put each culprit back alone, and keep those with which it fails again

A boundary alone explains nothing. Its bug may have been mended since, or stand beside a second one that
fails alike. Then undoing it leaves the failure, and the next round searches with it undone everywhere.
The levels only supply the narrowing and an `Undo`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.driver.undo import Downgrade, Exclusion, Revert, Undo
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.runner import installed
from firstbad.outcome import Outcome
from firstbad.result import Check
from firstbad.system.stopping import Stopped, keeping

Narrow = Callable[[Session, Finding], Finding]

MOST_ROUNDS = 12


@dataclass(frozen=True)
class _Culprit:
    known: Finding  # the round that found it
    undos: tuple[Undo, ...]  # one more for each time that its lines were rewritten
    state: Observation  # the bad end, without it and the culprits before it


def prove(session: Session, question: Finding, narrow: Narrow) -> Finding:
    """Return the question with the culprits below it that its bad end needs undone, each with its checks."""
    if not session.certainty.proves:
        return narrow(session, replace(question, prove=False))
    bad, asked = question.pair.failing, question.then(question.between, prove=True, known=question.known)
    state, culprits, places = bad, list[_Culprit](), list[object]()
    while state.outcome != Outcome.PASS:
        with keeping(partial(_unfinished, question, culprits)):
            known = narrow(session.following(state), asked)
        places.append([change.place for change in known.changes])
        is_new = not known.changes or places[-1] not in places[:-1]
        found = next((finding for finding in known.within() if finding.undo), None)
        if found and found.undo and found.undone and is_new and len(places) <= MOST_ROUNDS:
            state = found.undone.judged_by(session.prober.criterion)
            culprits = _with_culprit(culprits, _Culprit(known, (found.undo,), state), found.continues)
            asked = _asked_again(asked, known, found.undo, state)
        elif asked.subject and asked.subject.looks_behind and _is_of_other_error(known):
            asked = replace(asked, subject=replace(asked.subject, looks_behind=False))
        elif state.outcome == Outcome.FAILURE:
            if culprits and (dependencies := _of_dependencies(session, question, culprits[0].known)):
                return replace(question, below=(prove(session, dependencies, narrow),))
            return replace(question, below=(_unproven(culprits, known, is_new=is_new),))
        else:  # the reported failure is explained, and the error behind it is not
            last = next(n for n, culprit in enumerate(culprits) if culprit.state.outcome != Outcome.FAILURE)
            culprits, state = culprits[: last + 1], culprits[last].state
            break
    with keeping(partial(_unfinished, question, culprits)):
        return replace(question, below=_needed(session, bad, culprits, state))


def undoing(session: Session, finding: Finding, undo: Undo) -> Finding:
    """Run the bad end without a finding's culprit, and return the finding with that for the proof."""
    if (question := finding.question) is None:
        return finding
    bad = question.pair.failing
    undone = _observe(session, undo.applied(_as_installed(bad)), [bad, *finding.pair.sides])
    is_new = undone.outcome != Outcome.PASS and undone.error != bad.error
    if undone.outcome == Outcome.UNTESTABLE or (is_new and undo.is_behind(undone, session.runner)):
        reason = f"With {undo}, {_name(bad, undo)} does not get as far as the failure: {undone.error}."
        return finding.checked(Check(undo.check, "not-made", reason))
    return replace(finding, undo=undo, undone=undone)


def _with_culprit(culprits: list[_Culprit], new: _Culprit, continues: Undo | None) -> list[_Culprit]:
    """Add a culprit. If it only rewrote an earlier one's lines, that one stays the answer."""
    for earlier in culprits:
        if continues in earlier.undos:
            others = [culprit for culprit in culprits if culprit is not earlier]
            return [*others, _Culprit(earlier.known, earlier.undos + new.undos, new.state)]
    return [*culprits, new]


def _asked_again(asked: Finding, known: Finding, undo: Undo, state: Observation) -> Finding:
    """Return the question for the next round: from a state that passes to the bad end as it is now."""
    passing = (finding.pair.passing for finding in known.within() if finding.pair.passing)
    days = (
        f.pair.passing for f in known.within() if f.pair.passing and f.pair.passing.candidate.level == "date"
    )
    good = [asked.pair.other or next(passing, None), *days][-1]  # the calendar is walked on from where it was
    subject = asked.subject and replace(
        asked.subject.holding(state.recipe), undos=(*asked.subject.undos, undo)
    )
    return replace(asked, pair=replace(asked.pair, failing=state, other=good), subject=subject, known=())


def _is_of_other_error(known: Finding) -> bool:
    return any(finding.pair.has_other_error for finding in known.within())


def _of_dependencies(session: Session, question: Finding, first: Finding) -> Finding | None:
    """Return another question, if the bad end passes with the dependencies of the first pass."""
    bad, passing = question.pair.failing, next(filter(None, (f.pair.passing for f in first.within())), None)
    if question.between != Between.RELEASES or passing is None:
        return None
    recipe = replace(bad.real_recipe, pins=bad.recipe.pins | passing.recipe.pins)
    pair = Pair(bad, _observe(session, bad.candidate.using(recipe), [bad]))
    asked = Finding(pair, Between.PACKAGES, question.subject, prove=True, above=question)
    return asked if pair.passing else None


def _unproven(culprits: Sequence[_Culprit], last: Finding, *, is_new: bool) -> Finding:
    """Return what can be told where the failure is still there, and its last culprit cannot be undone."""
    rewritten = next((finding.continues for finding in last.within() if finding.continues), None)
    earlier = [c for c in culprits if rewritten in c.undos] or [
        culprit for culprit in culprits if not _is_of_other_error(culprit.known)
    ]
    if not earlier or (last.changes and is_new and not rewritten):
        return last
    reason = "Its lines were rewritten since" if rewritten else "The failure stays with it undone"
    check = Check(earlier[-1].undos[0].check, "not-made", f"{reason}, and no other culprit was found.")
    return replace(earlier[-1].known.checked(check), undecided=next(iter(last.doubts), None))


def _unfinished(question: Finding, culprits: Sequence[_Culprit], stop: Stopped) -> Finding:
    """Return the culprits whose undoing got the bad end further, and the round that was stopped."""
    rounds, before = [], question.pair.failing
    for culprit in culprits:
        if culprit.state.judgement != before.judgement:
            undo = culprit.undos[0]
            held = Check(undo.check, "held", f"With {undo}, {_name(before, undo)} {_ending(culprit.state)}.")
            rounds.append(replace(culprit.known.checked(held), error=_other_error(before)))
        before = culprit.state
    rounds += [replace(stop.known, error=_other_error(before))] if stop.known else []
    unproven = Check("needed", "not-made", "The search stopped before it had put this culprit back alone.")
    return replace(question, below=tuple(round_.checked(unproven) for round_ in rounds))


def _ending(state: Observation) -> str:
    return "passes" if state.outcome == Outcome.PASS else f"gets further, to {state.error}"


def _other_error(state: Observation) -> str:
    return state.error if state.outcome == Outcome.ANOTHER else ""


def _needed(
    session: Session, bad: Observation, culprits: Sequence[_Culprit], state: Observation
) -> tuple[Finding, ...]:
    """Put each culprit back alone, and return those that bring a failure back, the reported one's first."""
    kept, left_in = list(culprits), dict[int, Pair]()
    seen = [bad, *(culprit.state for culprit in culprits)]
    for culprit in culprits:
        alone = _observe(session, _undone(bad, [other for other in kept if other is not culprit]), seen)
        if alone.outcome == Outcome.PASS or alone.judgement == state.judgement:
            kept, state = [other for other in kept if other is not culprit], alone
        else:
            left_in[id(culprit)] = Pair(alone, state)
    # Packages that only work in step each fail alone, though the bad end needs neither undone.
    tied = [culprit for culprit in kept if left_in[id(culprit)].failing.outcome == Outcome.ANOTHER]
    for together in [*([tied] if len(tied) > 2 else []), *combinations(tied, 2)]:
        rest = [culprit for culprit in kept if not any(culprit is other for other in together)]
        if rest and all(isinstance(culprit.undos[0], Downgrade) for culprit in together):
            without = _observe(session, _undone(bad, rest), seen)
            if without.outcome == Outcome.PASS:
                return _needed(session, bad, rest, without)
    proven, is_met = [], any(left_in[id(culprit)].failing.outcome == Outcome.FAILURE for culprit in kept)
    for culprit in sorted(kept, key=lambda culprit: left_in[id(culprit)].failing.outcome != Outcome.FAILURE):
        undo, others = culprit.undos[0], " and the other culprits undone" * (len(kept) > 1)
        alone, before = left_in[id(culprit)].failing, seen[: 1 + [*map(id, culprits)].index(id(culprit))]
        if is_met and any(session.prober.criterion.breaks_an_import(alone.run, seen.run) for seen in before):
            proven.append(_only_for_the_workaround(culprit.known, undo, alone))
            continue
        checks = [Check(undo.check, "held", f"With {undo}{others}, {_name(bad, undo)} {_ending(state)}.")]
        if alone.outcome == Outcome.UNTESTABLE:
            checks.append(
                Check("needed", "not-made", f"It could not be run without the other culprits: {alone.error}.")
            )
        elif len(kept) > 1:
            checks.append(Check("needed", "held", "It still fails if only the other culprits are undone."))
        proven.append(
            replace(culprit.known.checked(*checks), error=_other_error(alone), at_end=left_in[id(culprit)])
        )
    return tuple(proven)


def _undone(bad: Observation, culprits: Sequence[_Culprit]) -> Candidate:
    candidate = _as_installed(bad)
    for undo in (undo for culprit in culprits for undo in culprit.undos):
        candidate = undo.applied(candidate)
    return candidate


def _only_for_the_workaround(known: Finding, undo: Undo, alone: Observation) -> Finding:
    """Return, without a change, what fails only beside another culprit's undoing: the user never meets it."""
    note = f"The workaround needs {undo} too. Without it: {alone.error}."
    return Finding(known.pair, None, also_needed=undo if isinstance(undo, Exclusion) else None, notes=(note,))


def _observe(session: Session, candidate: Candidate, known: Sequence[Observation]) -> Observation:
    """Run a candidate, unless it installs the same as one that was run."""
    if recipe := session.prober.installable(candidate):
        for seen in known:
            if installed(seen.recipe) == installed(recipe):
                return replace(seen.judged_by(session.prober.criterion), candidate=candidate.using(recipe))
    return session.prober.observe(candidate, "swap")


def _as_installed(bad: Observation) -> Candidate:
    return bad.candidate.using(bad.real_recipe)


def _name(bad: Observation, undo: Undo) -> str:
    return (
        bad.candidate.label
        if bad.candidate.level == "release" and isinstance(undo, Revert)
        else "the bad end"
    )
