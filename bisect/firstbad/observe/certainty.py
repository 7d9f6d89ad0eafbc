"""How sure to be: which repeats are due, and the words for those that were made. One class for each way."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import astuple, replace

from firstbad.cases.settings import Settings
from firstbad.envs.recipe import Overlay
from firstbad.observe.observation import Candidate, Contradiction, Observation, Undecided
from firstbad.observe.prober import Prober
from firstbad.observe.seeds import try_seeds
from firstbad.observe.shortcuts import FRESH, Shortcut
from firstbad.outcome import Outcome
from firstbad.result import Purpose, Shift
from firstbad.search import Flaky
from firstbad.search.rates import chance_apart
from firstbad.search.repeats import AMPLE, NO_RUNS, Agreement, allowance, due
from firstbad.search.shift import LOOKS

_ROUNDS_IN_DOUBT = 5
# A dead end is worth some more runs: these show a failure in one run of ten, 19 times out of 20.
_INSISTING_RUNS, _INSISTING_SECONDS = 30, 10.0
# Unasked, a flaky search goes on to this if a run takes less than so many seconds.
_UNASKED_AIM, _CHEAP_SECONDS = 0.995, 2.0


class Certainty:
    """For a failure that has been steady so far: one run tells a side, and real runs confirm the boundary."""

    steady = True
    proves = True  # a state either fails or passes, so undoing a culprit shows whether it is one
    _further = NO_RUNS
    _goal = AMPLE  # of cheap repeats, whatever confidence was asked for

    def counting(self, further: Agreement) -> "Certainty":
        """Return a certainty that counts these runs for a steady boundary, besides those of its two sides."""
        if not (self.steady and self.proves):
            return self
        counting = copy.copy(self)
        counting._further = further
        return counting

    def after_a_proof(self) -> "Certainty":
        """Return one for a culprit that was undone and put back, in runs that its boundary does not count."""
        content = copy.copy(self)
        content._goal = 0
        return content

    def belief(self, prober: Prober, levels: int) -> Flaky | None:
        """Return the settings for a flaky search that shares its chance of error with `levels - 1` others."""
        return None

    def decide(self, prober: Prober, candidate: Candidate, purpose: Purpose) -> Observation:
        """Whether it ever fails. Where chance has a part, a pass is believed only after many."""
        return prober.observe(candidate, purpose)

    def merge(self, earlier: Observation | None, later: Observation) -> Observation:
        """The observation that stands for a candidate."""
        return later

    def confirm(
        self, prober: Prober, candidate: Candidate, earlier: Observation | None, expected: Outcome
    ) -> Observation:
        # A concurrent run can make a run fail, so a failure must have been seen alone before.
        may_run_concurrently = expected == Outcome.PASS or bool(
            earlier and Shortcut.PARALLEL not in earlier.shortcuts
        )
        for _ in range(_ROUNDS_IN_DOUBT if prober.policy.contradicted else 1):
            earlier = prober.confirm(
                candidate, earlier, concurrently=may_run_concurrently and not prober.policy.contradicted
            )
        assert earlier
        return earlier

    def rerun(self, prober: Prober, surprises: Sequence[Observation]) -> list[Observation]:
        """Run again what would end the search, in turns. The work starts over if that was chance."""
        seen, spent = list(surprises), 0.0
        for _ in range(_INSISTING_RUNS - 1):
            for n, observation in enumerate(seen):
                if observation.outcome != Outcome.UNTESTABLE:
                    seen[n], seconds = _again(_unpinned(prober), observation)
                    spent += seconds
            if spent >= _INSISTING_SECONDS or all(observation.unclear for observation in seen):
                break
        return seen

    def repeat(
        self, prober: Prober, failing: Observation, others: Sequence[Observation]
    ) -> tuple[list[Observation], float | None]:
        """The sides of a confirmed boundary after the repeats that are due, and how sure it then is."""
        chance, sides = prober.chance, [failing, *others]
        if chance.seed:
            sides[1:] = [_with_any_seed(prober, seen) for seen in others]
        asked = chance.settings.confidence
        left = allowance(chance.elapsed - chance.repeating, chance.repeating)
        while True:
            agreed = agreement(prober, sides).plus(self._further)
            least = min(range(1, len(sides)), key=lambda n: _repeats(sides[n]))
            costs = {Outcome.FAILURE: _cost(sides[0]), Outcome.PASS: _cost(sides[least])}
            insisted = _asks_for_confidence(prober) and agreed.confidence < asked
            if not (wanted := due(agreed, costs, math.inf if insisted else left, max(self._goal, asked))):
                return sides, agreed.confidence
            turn = [0 if outcome == Outcome.FAILURE else least for outcome in wanted[:2]]
            if len(turn) == 2 and prober.policy.allows_concurrency and _failed_alone(sides[0]):
                started = time.monotonic()
                for n, seen in zip(turn, prober.repeat_together([sides[n] for n in turn]), strict=True):
                    sides[n] = prober.counted(seen, sides[n])
                seconds = max(time.monotonic() - started, *(sides[n].run.seconds for n in turn))
            else:
                del turn[1:]
                sides[turn[0]], seconds = _again(prober, sides[turn[0]])
            chance.repeating += seconds
            # Only the script's own time, which a busy machine stretches least.
            left -= sum(sides[n].run.seconds for n in turn)

    def shift(self, old: Observation, new: Observation) -> Shift | None:
        return None

    def undecided(self) -> Undecided:
        """Why a search found no boundary between its ends."""
        return Contradiction()

    def words(self, sides: list[Observation], *, exact: bool, doubt: float | None) -> str:
        """How a boundary was confirmed, as its runs show it. `doubt` is given if it is too much."""
        how = how_installed(sides)
        again = " again" * all(side.earlier for side in sides)
        if exact and len(sides) == 2:
            told = f"Both sides were {how}, and run{again} in fresh processes."
        else:
            what = "The first one was" if exact else "The versions around it were"
            told = f"{what} {how}, and run{again} in a fresh process."
        told += _counts(sides)
        if further := sum(astuple(self._further)):
            told += f" {further} more {'runs agree' if further > 1 else 'run agrees'}."
        if doubt:
            return (
                f"{told} A flaky failure would look like this up to "
                f"{math.ceil(doubt * 100)}% of the time; pass --confidence for more runs."
            )
        return told


class Repeated(Certainty):
    """For a flaky failure: every run is real, and the search repeats them until it is sure."""

    steady = False

    def belief(self, prober: Prober, levels: int) -> Flaky:
        settings = prober.chance.settings
        unasked = not settings.flaky and prober.pace < _CHEAP_SECONDS
        aim = max(settings.confidence, _UNASKED_AIM * unasked)
        return Flaky(settings.confidence ** (1 / levels), settings.max_runs, aim ** (1 / levels))

    def decide(self, prober: Prober, candidate: Candidate, purpose: Purpose) -> Observation:
        seen = prober.recalled(candidate)
        if purpose == "end" and prober.chance.starts_over and not prober.criterion.error:
            seen += try_seeds(prober, candidate, seen)
        # Until it is learnt, the failure may also hide behind an error that does not match.
        despite = {Outcome.PASS} if prober.criterion.error else {Outcome.PASS, Outcome.ANOTHER}
        while all(observation.outcome in despite for observation in seen) and len(seen) < prober.chance.tries:
            seen.append(prober.once(candidate, purpose))
        decided = seen[-1].among(seen).showing(Outcome.FAILURE)
        if not decided.unclear:
            prober.chance.learn(decided, bad=decided.outcome == Outcome.FAILURE)
        return decided

    def merge(self, earlier: Observation | None, later: Observation) -> Observation:
        """Combine two observations of a candidate.

        A failure is kept over a later pass, as it holds the error and the traceback.
        """
        failed = earlier and earlier.outcome == Outcome.FAILURE
        return earlier.beside(later) if earlier and failed else later.beside(earlier)

    def rerun(self, prober: Prober, surprises: Sequence[Observation]) -> list[Observation]:
        return list(surprises)

    def repeat(
        self, prober: Prober, failing: Observation, others: Sequence[Observation]
    ) -> tuple[list[Observation], float]:
        """Repeat two sides that no search brought together.

        The runs that they were picked for do not count.
        """
        settings, runs = prober.chance.settings, (list[Observation](), list[Observation]())
        while len(runs[0]) * 2 < settings.max_runs:
            for side, own in zip((failing, others[0]), runs, strict=True):
                own.append(prober.once(side.candidate.using(side.recipe), "confirmation"))
            bad, good = (own[-1].among(own) for own in runs)
            if 1 - (sure := chance_apart(good.tally, bad.tally)) <= (1 - settings.confidence) / LOOKS:
                return [failing.beside(bad), others[0].beside(good)], sure
        raise self.undecided()

    def undecided(self) -> Undecided:
        return Undecided(
            "The failure rates on the two sides cannot be told apart; a higher --max-runs may help."
        )

    def words(self, sides: list[Observation], *, exact: bool, doubt: float | None) -> str:
        return f"Real runs were repeated until the answer was sure enough.{_counts(sides)}"


def _again(prober: Prober, side: Observation) -> tuple[Observation, float]:
    """One more real run, alone, and the seconds that it took."""
    started = time.monotonic()
    seen = prober.confirm(side.candidate, side)
    return seen, max(time.monotonic() - started, seen.run.seconds)


def _failed_alone(side: Observation) -> bool:
    return any(Shortcut.PARALLEL not in seen.shortcuts for seen in side.evidence)


def _unpinned(prober: Prober) -> Prober:
    return replace(prober, seed="random") if prober.chance.seed else prober


def _with_any_seed(prober: Prober, side: Observation) -> Observation:
    """Run a side with other hash seeds.

    The failure must be gone from this side, and not merely have moved to other hash seeds.
    """
    runs: list[Observation] = []
    while not runs or prober.chance.side(runs) is None:
        side, _ = _again(_unpinned(prober), side)
        runs.append(side)
    return side


def _asks_for_confidence(prober: Prober) -> bool:
    """Whether the case asks for a confidence, whatever the runs for it cost."""
    case = prober.program.case
    return "confidence" in case.overrides or case.settings.confidence != Settings().confidence


def _repeats(side: Observation) -> int:
    """Count a side's runs since it became a side."""
    return sum(seen.confirmed for seen in side.evidence)


def _cost(side: Observation) -> float:
    """Return the seconds of a side's fastest run, since the first run of an install also compiles it."""
    return min(seen.run.seconds for seen in side.evidence if seen.confirmed or seen.shortcuts <= FRESH)


def agreement(prober: Prober, sides: Sequence[Observation]) -> Agreement:
    """Count the runs of a boundary's sides, the failing one first, and of the ends."""
    ends = {seen.outcome for seen, purpose in prober.observed if purpose == "end" and seen.shortcuts <= FRESH}
    failures, *passes = map(_repeats, sides)
    return Agreement(failures, min(passes), Outcome.FAILURE in ends, Outcome.PASS in ends)


def how_installed(sides: Sequence[Observation]) -> str:
    if any(isinstance(side.recipe.source, Overlay) for side in sides):
        return "installed by copying their files, as their wheels do"
    return "built and " * any(side.candidate.level == "commit" for side in sides) + "installed"


def _counts(sides: Sequence[Observation]) -> str:
    if len(sides) < 2 or any(side.unclear for side in sides):
        return ""
    old, new = (side.tally for side in sides)
    return f" The older failed {old.failures} of {old.runs} runs, the newer {new.failures} of {new.runs}."
