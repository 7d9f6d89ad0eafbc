"""How sure to be of a metric. Two candidates are measured in turns, so that a change in load hits both."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from firstbad.envs.recipe import Recipe
from firstbad.observe.certainty import Certainty, how_installed
from firstbad.observe.criterion import Metric
from firstbad.observe.observation import Candidate, Observation, Undecided
from firstbad.observe.prober import NEXT, Prober
from firstbad.observe.shortcuts import REAL, Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Purpose, Shift
from firstbad.search import Judgement
from firstbad.search.shift import MOST, compare, departs, is_enough_alone, side_in_turns, spread


@dataclass(frozen=True)
class OpenMetric(Metric):
    """With no good end, a candidate passes if it clearly measures otherwise; for time and memory, lower."""

    def enough(self, runs: Sequence[Run]) -> bool:
        return not (values := self.values(runs)) or self._departs(values) is not None

    def judge(self, runs: Sequence[Run]) -> Judgement:
        judgement = super().judge(runs)
        if not (values := self.values(runs)):
            return judgement
        return replace(judgement, outcome=Outcome.PASS if self._departs(values) else Outcome.FAILURE)

    def _departs(self, values: Sequence[float]) -> bool | None:
        return departs(values, self.bad, self.confidence, cost=self.of_the_process)


@dataclass(frozen=True)
class Measured(Certainty):
    metric: Metric
    proves = False

    def calibrate(
        self, prober: Prober, good: Candidate | None, bad: Candidate
    ) -> tuple[Metric, Observation | None, Observation]:
        """Measure the ends until it is clear that they differ, or a single one until its noise is known."""
        if good is None:
            runs: list[Run] = []
            while not is_enough_alone(self.metric.values(runs)):
                runs.append(_run(prober, self.metric, bad))
            metric = OpenMetric(self.metric.name, self.metric.confidence, bad=self.metric.values(runs))
            return metric, None, _recorded(replace(prober, criterion=metric), bad, runs, "end")
        differ, old, new = self._in_turns(prober, good, bad, "end")
        if not differ:
            raise Undecided(f"The shift in {self.metric.name} between the ends is within the noise.")
        return self.between(old, new), old, new

    def between(self, passing: Observation, failing: Observation) -> Metric:
        """The criterion that has these two for its ends."""
        return replace(self.metric, good=self.values(passing), bad=self.values(failing))

    def values(self, observation: Observation) -> tuple[float, ...]:
        return self.metric.values(observation.runs)

    def differ(self, passing: Observation, failing: Observation) -> bool:
        """Tell whether two observations differ, by the runs that they already have."""
        return bool(compare(self.values(passing), self.values(failing), self.metric.confidence))

    def distance(self, passing: Observation, failing: Observation) -> float:
        return median(self.values(failing)) - median(self.values(passing))

    def contrast(
        self, prober: Prober, passing: Observation, failing: Observation
    ) -> tuple[bool, Observation, Observation]:
        """Whether fresh runs tell the two apart the way that the ends differ, and the two with those runs."""
        candidates = (side.candidate.using(side.recipe) for side in (passing, failing))
        differ, *fresh = self._in_turns(prober, next(candidates), next(candidates), "confirmation")
        if isinstance(ends := prober.criterion, Metric) and ends.good:
            differ &= self.distance(*fresh) * (median(ends.bad) - median(ends.good)) > 0
        passing, failing = (
            replace(side, runs=again.runs, judgement=again.judgement, confirmed=differ)
            for side, again in zip((passing, failing), fresh, strict=True)
        )
        return differ, passing, failing

    def confirm(
        self, prober: Prober, candidate: Candidate, earlier: Observation | None, expected: Outcome
    ) -> Observation:
        """Return the earlier observation, or else a new one.

        Every run is real, and `contrast` repeats them.
        """
        return earlier or prober.observe(candidate)

    def rerun(self, prober: Prober, surprises: Sequence[Observation]) -> list[Observation]:
        """Accept surprising runs, or raise `Undecided`.

        A surprise is believed only if it was measured in turns: the load may have changed.
        """
        if isinstance(ends := prober.criterion, Metric) and ends.good and not isinstance(prober, InTurns):
            raise self.undecided()
        return list(surprises)

    def repeat(
        self, prober: Prober, failing: Observation, others: Sequence[Observation]
    ) -> tuple[list[Observation], None]:
        if failing.confirmed and others[0].confirmed:
            return [failing, *others], None
        differ, passing, failing = self.contrast(prober, others[0], failing)
        if not differ:
            raise self.undecided()
        return [failing, passing, *others[1:]], None

    def shift(self, old: Observation, new: Observation) -> Shift | None:
        before, after = self.values(old), self.values(new)
        return Shift(self.metric.name, spread(before), spread(after)) if before and after else None

    def undecided(self) -> Undecided:
        return _no_step(self.metric)

    def words(self, sides: list[Observation], *, exact: bool, doubt: float | None) -> str:
        if exact and len(sides) == 2:
            return f"Both sides were {how_installed(sides)}, and measured again in turns."
        what = "The first one was" if exact else "The versions around it were"
        return f"{what} {how_installed(sides)}, and run in a fresh process."

    def _in_turns(
        self, prober: Prober, good: Candidate, bad: Candidate, purpose: Purpose
    ) -> tuple[bool, Observation, Observation]:
        old, new, values = list[Run](), list[Run](), self.metric.values
        while (differ := compare(values(old), values(new), self.metric.confidence)) is None:
            _one_round(prober, self.metric, [(good, old), (bad, new)])
        if differ:
            prober = replace(prober, criterion=replace(self.metric, good=values(old), bad=values(new)))
        return differ, _recorded(prober, good, old, purpose), _recorded(prober, bad, new, purpose)


@dataclass(frozen=True)
class InTurns(Prober):
    """Measures each candidate in turns with the closest two that are known to differ.

    That takes three times the runs. But it follows a changing load, and a metric that lies midway
    between the ends, where noise alone would decide which one it resembles.
    """

    closest: list[Observation] = field(default_factory=list)  # one that passes, and one that fails

    def attempt(
        self, candidate: Candidate, recipe: Recipe, allowed: Shortcuts, purpose: Purpose
    ) -> Observation:
        metric = self.criterion
        assert isinstance(metric, Metric)
        recipe, first, _ = self.run(recipe, REAL, self.program.timeout, NEXT)
        if not metric.values([first]):
            return self.record(candidate, recipe, [first], purpose)
        own, old, new = list[Run](), list[Run](), list[Run]()
        passing, failing = self.closest
        turns = [
            (passing.candidate.using(passing.recipe), old),
            (candidate.using(recipe), own),
            (failing.candidate.using(failing.recipe), new),
        ]
        values = metric.values
        while not (side := side_in_turns(values(own), values(old), values(new), metric.confidence)):
            if len(own) >= MOST:
                raise _no_step(metric)
            _one_round(self, metric, turns)
        good, bad = (own, new) if side == "old" else (old, own)
        judging = replace(self, criterion=replace(metric, good=values(good), bad=values(bad)))
        seen = judging.record(candidate, recipe, own, purpose)
        if purpose == "search":
            self.closest[side == "new"] = seen
        return seen


def _no_step(metric: Metric) -> Undecided:
    return Undecided(f"No one step explains the shift in {metric.name}: it drifts, or the machine is noisy.")


def _one_round(prober: Prober, metric: Metric, turns: Sequence[tuple[Candidate, list[Run]]]) -> None:
    """Add a run to each. Every other round goes backwards, or a rising load would look like a shift."""
    for candidate, runs in turns[:: -1 if len(turns[0][1]) % 2 else 1]:
        runs.append(_run(prober, metric, candidate))


def _run(prober: Prober, metric: Metric, candidate: Candidate) -> Run:
    with prober.journal.busy(candidate.label):
        recipe, run, _ = prober.run(candidate.recipe, REAL, prober.program.timeout, NEXT)
    if not metric.values([run]):
        raise Undecided(f"{prober.record(candidate, recipe, [run], 'end')}.")
    return run


def _recorded(prober: Prober, candidate: Candidate, runs: list[Run], purpose: Purpose) -> Observation:
    return prober.record(candidate, prober.runner.resolve(candidate.recipe), runs, purpose)
