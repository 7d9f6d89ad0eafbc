"""How sure to be: which repeats are due, and the words for those that were made. One class for each way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.observe.criterion import Criterion, Metric
from firstbad.observe.observation import Candidate, Contradiction, Observation, Undecided
from firstbad.observe.prober import NEXT, Prober
from firstbad.observe.shortcuts import REAL, Shortcut
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Purpose, Shift
from firstbad.search import Flaky
from firstbad.search.shift import compare, spread

_ROUNDS_IN_DOUBT = 5
_FLAKY_TRIES = 60  # a failure in one run of twenty still shows, 19 times out of 20


class Certainty:
    """For a steady failure: one run tells a candidate's side, and real runs confirm the boundary."""

    steady = True

    def belief(self, levels: int) -> Flaky | None:
        """For a search that shares the allowed chance of error with `levels - 1` others."""
        return None

    def decide(self, prober: Prober, candidate: Candidate, purpose: Purpose) -> Observation:
        """Outside a search. Where chance has a part, a pass is believed only after many."""
        return prober.observe(candidate, purpose)

    def merge(self, earlier: Observation | None, later: Observation) -> Observation:
        """The observation that stands for a candidate."""
        return later

    def confirm(
        self, prober: Prober, candidate: Candidate, earlier: Observation | None, expected: Outcome
    ) -> Observation:
        # Company can make a run fail, so a failure must have been seen alone before.
        sociable = expected == Outcome.PASS or bool(earlier and Shortcut.PARALLEL not in earlier.shortcuts)
        for _ in range(_ROUNDS_IN_DOUBT if prober.policy.misled else 1):
            earlier = prober.confirm(candidate, earlier, company=sociable and not prober.policy.misled)
        assert earlier
        return earlier

    def shift(self, prober: Prober, old: Observation, new: Observation) -> Shift | None:
        return None

    def undecided(self) -> Undecided:
        """Why a search found no boundary between its ends."""
        return Contradiction()

    def words(self, sides: list[Observation], *, exact: bool, shift: Shift | None) -> str:
        """How a boundary was confirmed, as its runs show it."""
        how = "built and " * any(side.candidate.level == "commit" for side in sides) + "installed"
        again = " again" * all(side.earlier for side in sides)
        if exact and len(sides) == 2:
            ran = "measured again in turns" if shift else f"run{again} in fresh processes"
            return f"Both sides were {how}, and {ran}."
        what = "The first one was" if exact else "Its edges were"
        return f"{what} {how}, and run{again} in a fresh process."


@dataclass(frozen=True)
class Repeated(Certainty):
    """For a flaky failure: every run is real, and the search repeats them until it is sure."""

    confidence: float
    max_runs: int
    steady = False

    def belief(self, levels: int) -> Flaky:
        return Flaky(self.confidence ** (1 / levels), self.max_runs)

    def decide(self, prober: Prober, candidate: Candidate, purpose: Purpose) -> Observation:
        seen = prober.observe(candidate, purpose)
        # Until it is learnt, the failure may also hide behind an error that does not match.
        despite = {Outcome.PASS} if prober.criterion.error else {Outcome.PASS, Outcome.ANOTHER}
        while seen.outcome in despite and len(seen.evidence) < min(_FLAKY_TRIES, self.max_runs):
            seen = prober.observe(candidate, purpose).beside(seen)
        return seen

    def merge(self, earlier: Observation | None, later: Observation) -> Observation:
        """A failure is kept over a later pass, as it holds the error and the traceback."""
        failed = earlier and earlier.outcome == Outcome.FAILURE
        return earlier.beside(later) if earlier and failed else later.beside(earlier)

    def undecided(self) -> Undecided:
        return Undecided(
            "The failure rates on the two sides cannot be told apart; a higher --max-runs may help."
        )

    def words(self, sides: list[Observation], *, exact: bool, shift: Shift | None) -> str:
        return "Real runs were repeated until the answer was sure enough."


@dataclass(frozen=True)
class Measured(Certainty):
    """For a metric: two candidates are measured in turns, so that a change in load hits both alike."""

    metric: Metric

    def calibrate(
        self, prober: Prober, good: Candidate, bad: Candidate
    ) -> tuple[Criterion, list[Observation]]:
        """Measure both ends until it is clear that they differ."""
        if not (runs := self._in_turns(prober, good, bad)):
            raise Undecided(f"The shift in {self.metric.name} between the ends is within the noise.")
        metric = replace(self.metric, good=self.metric.values(runs[0]), bad=self.metric.values(runs[1]))
        return metric, self._recorded(replace(prober, criterion=metric), (good, bad), runs, "end")

    def confirm(
        self, prober: Prober, candidate: Candidate, earlier: Observation | None, expected: Outcome
    ) -> Observation:
        """Every run is real, and `shift` repeats them."""
        return replace(earlier or prober.observe(candidate), confirmed=True)

    def shift(self, prober: Prober, old: Observation, new: Observation) -> Shift:
        pair, name, ends = (
            [side.candidate.using(side.recipe) for side in (old, new)],
            self.metric.name,
            prober.criterion,
        )
        if not (runs := self._in_turns(prober, *pair)):
            raise Undecided(f"No one step explains the shift in {name}: it drifts, or the machine is noisy.")
        self._recorded(prober, pair, runs, "confirmation")
        shift = Shift(name, *(spread(self.metric.values(each)) for each in runs))
        assert isinstance(ends, Metric)
        whole = spread(ends.bad).median - spread(ends.good).median
        if whole and (share := abs((shift.after.median - shift.before.median) / whole)) < 0.75:
            prober.journal.note(f"{new.candidate.label} makes up {share:.0%} of the shift between the ends.")
        return shift

    def _in_turns(self, prober: Prober, *pair: Candidate) -> list[list[Run]]:
        """Each one's runs, or nothing if the two cannot be told apart."""
        runs: list[list[Run]] = [[], []]
        while True:
            for candidate, own in zip(pair, runs, strict=True):
                with prober.journal.busy(candidate.label):
                    recipe, run, _ = prober.run(candidate.recipe, REAL, prober.program.timeout, NEXT)
                own.append(run)
                if not self.metric.values([run]):
                    raise Undecided(f"{prober.record(candidate, recipe, [run], 'end')}.")
            old, new = map(self.metric.values, runs)
            if (differ := compare(old, new, self.metric.confidence)) is not None:
                return runs if differ else []

    def _recorded(
        self, prober: Prober, pair: Sequence[Candidate], runs: list[list[Run]], purpose: Purpose
    ) -> list[Observation]:
        return [
            prober.record(each, prober.runner.resolve(each.recipe), own, purpose)
            for each, own in zip(pair, runs, strict=True)
        ]
