"""Searching for a shift in a number. A candidate passes if it measures like the good end."""

import math
import re
import time
from dataclasses import replace

from firstbad.envs.recipe import Recipe
from firstbad.observe.prober import UNCLEAR, Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import REAL, Candidate, Observation, Shortcuts, Trial, Verdict
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.result import Purpose, Shift
from firstbad.search import Seen
from firstbad.search.shift import compare, side, spread

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class Meter(Prober):
    def __init__(self, session: Session, metric: str) -> None:
        super().__init__(session)
        self.metric = metric
        self.runner.watch = self._pattern = rf"(?<![\w-]){re.escape(metric)}['\"]?\s*[:=]\s*({_NUMBER})"
        self._ends: dict[Outcome, list[float]] = {}
        self._warm: set[str] = set()

    def calibrate(self, good: Candidate, bad: Candidate) -> tuple[Observation, Observation]:
        """Measure both ends until it is clear that they differ."""
        trials, values = self._compare(good, bad)
        if values is None:
            raise Verdict(
                Status.INCONCLUSIVE, f"The shift in {self.metric} between the ends is within the noise."
            )
        self._ends = {Outcome.PASS: values[0], Outcome.FAILURE: values[1]}
        return (
            self._recorded(good, trials[0], Outcome.PASS, values[0], "end", 0),
            self._recorded(bad, trials[1], Outcome.FAILURE, values[1], "end", 0),
        )

    def shift(self, before: Observation, after: Observation) -> Shift:
        """The confirmation: fresh runs must tell the two sides apart."""
        pair = [replace(each.candidate, recipe=each.recipe) for each in (before, after)]
        trials, values = self._compare(*pair)
        if values is None:
            raise Verdict(
                Status.INCONCLUSIVE,
                f"No one step explains the shift in {self.metric}: it drifts, or the machine is noisy.",
            )
        for each, trial, measured in zip((before, after), trials, values, strict=True):
            self._recorded(each.candidate, trial, each.outcome, measured, "confirmation", 0)
        shift = Shift(self.metric, spread(values[0]), spread(values[1]))
        whole = spread(self._ends[Outcome.FAILURE]).median - spread(self._ends[Outcome.PASS]).median
        if whole and (share := abs((shift.after.median - shift.before.median) / whole)) < 0.75:
            self.session.journal.note(
                f"{after.candidate.label} makes up {share:.0%} of the shift between the ends."
            )
        return shift

    def confirm(
        self, candidate: Candidate, earlier: Observation | None, *, company: bool = False
    ) -> Observation:
        if earlier and earlier.outcome in UNCLEAR:
            return replace(earlier, confirmed=True)
        again = self._attempt(candidate, self.real_recipe(candidate, earlier), REAL, "confirmation")
        if earlier and again.outcome != earlier.outcome:
            raise Verdict(Status.INCONCLUSIVE, f"Runs contradict each other: {earlier}, and then {again}.")
        return replace(again, confirmed=True)

    def _attempt(
        self,
        candidate: Candidate,
        recipe: Recipe,
        allowed: Shortcuts,
        purpose: Purpose,
        *,
        reuse: bool = True,
    ) -> Observation:
        started, values = time.monotonic(), list[float]()
        good, bad = self._ends[Outcome.PASS], self._ends[Outcome.FAILURE]
        while True:
            trial, value = self._measure(recipe)
            if value is None:
                return self._unmeasured(candidate, trial, purpose)
            values.append(value)
            if like := side(values, good, bad, self.session.settings.confidence):
                outcome = Outcome.PASS if like == "old" else Outcome.FAILURE
                return self._recorded(candidate, trial, outcome, values, purpose, time.monotonic() - started)

    def _compare(self, *pair: Candidate) -> tuple[list[Trial], tuple[list[float], list[float]] | None]:
        """In turns, so that a change in the machine's load hits both alike."""
        values: tuple[list[float], list[float]] = ([], [])
        while True:
            trials = []
            for candidate, measured in zip(pair, values, strict=True):
                with self.session.journal.busy(candidate.label):
                    trial, value = self._measure(candidate.recipe)
                if value is None:
                    raise Verdict(Status.INCONCLUSIVE, f"{self._unmeasured(candidate, trial, 'end')}.")
                trials.append(trial)
                measured.append(value)
            if (differ := compare(*values, self.session.settings.confidence)) is not None:
                return trials, values if differ else None

    def _measure(self, recipe: Recipe) -> tuple[Trial, float | None]:
        def once(*, reuse: bool) -> Trial:
            repetition = self._next_repetition(recipe) if reuse else 0
            return self.runner.trial(
                recipe, REAL, timeout=self.runner.timeout, reuse=reuse, repetition=repetition
            )

        if self.metric in ("time", "memory") and recipe.key not in self._warm:
            self._warm.add(recipe.key)
            first = once(reuse=False)  # it compiles the bytecode, so it is not typical
            if not first.run.passed:
                return first, None
        trial = once(reuse=True)
        return trial, self._value(trial.run) if trial.run.passed else None

    def _value(self, run: Run) -> float | None:
        if self.metric in ("time", "memory"):
            return run.seconds if self.metric == "time" else run.memory
        printed = [float(text) for text in re.findall(self._pattern, run.output)]
        return printed[-1] if printed and math.isfinite(printed[-1]) else None

    def _unmeasured(self, candidate: Candidate, trial: Trial, purpose: Purpose) -> Observation:
        seen, signature = self.judge(trial.run)
        if seen.outcome != Outcome.UNTESTABLE:
            seen = Seen(Outcome.ANOTHER, error=seen.error or f"printed no line like '{self.metric}: 0.65'")
        observation = Observation(candidate, trial, seen, signature)
        self.session.journal.record(observation, purpose, trial.run.seconds)
        return observation

    def _recorded(
        self,
        candidate: Candidate,
        trial: Trial,
        outcome: Outcome,
        values: list[float],
        purpose: Purpose,
        seconds: float,
    ) -> Observation:
        observation = Observation(
            candidate, trial, Seen(outcome, error=f"{self.metric} {spread(values).median:.4g}")
        )
        self.session.journal.record(observation, purpose, seconds)
        return observation
