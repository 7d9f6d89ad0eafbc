"""Observing a candidate: one program, judged by one criterion, with the shortcuts that the policy allows."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from firstbad.envs.recipe import Recipe, Untestable
from firstbad.minor_notes import MinorNote
from firstbad.observe.chance import HASH_SEED, Chance
from firstbad.observe.criterion import Criterion
from firstbad.observe.journal import Journal
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.program import Program
from firstbad.observe.runner import Runner, installed
from firstbad.observe.scheduler import Scheduler
from firstbad.observe.shortcuts import FRESH, REAL, Disagreement, Policy, Shortcut, ShortcutFailed, Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Purpose
from firstbad.store.cache import digest

NEXT = -1  # as a sample number
_FRESH = ("confirmation", "proof")  # purposes that no earlier run serves
# Once a pass has shown what is normal: (times as long, but at least so many seconds).
_HURRY, _PATIENCE = (10, 3.0), (100, 30.0)
_RUNS_AGAINST_CHANCE = 4  # before a shortcut is blamed for a surprise


@dataclass(frozen=True)
class Prober:
    program: Program
    criterion: Criterion
    runner: Runner
    policy: Policy
    journal: Journal
    chance: Chance
    seed: str | None = None  # the hash seed, in place of the one that is pinned
    reported: Criterion | None = None  # while `criterion` follows another error: what steps call the failure
    observed: list[tuple[Observation, Purpose]] = field(default_factory=list)
    _seconds: list[tuple[float, bool]] = field(default_factory=list)  # of each run that ended; if it passed
    _untraced: list[float] = field(default_factory=list)  # the seconds of those that were not traced
    _real_errors: set[str] = field(default_factory=set)  # other failures that a real run has shown too
    _persistent_errors: set[str] = field(default_factory=set)  # those that other dependencies did not cure

    @property
    def every_run_counts(self) -> bool:
        """Whether each run is evidence, as for a flaky failure or a metric. Then none is ever given twice."""
        return self.chance.flaky or bool(self.chance.settings.metric)

    @property
    def pace(self) -> float:
        """The seconds of a usual run."""
        return median(self._untraced or [seconds for seconds, _ in self._seconds] or [self.program.timeout])

    def observe(
        self, candidate: Candidate, purpose: Purpose = "search", also: Shortcuts = REAL
    ) -> Observation:
        """The candidate's side. A flaky failure is run until that is clear."""
        seen = self.once(candidate, purpose, also)
        return self._until_clear(seen, purpose) if self.chance.flaky else seen

    def once(self, candidate: Candidate, purpose: Purpose = "search", also: Shortcuts = REAL) -> Observation:
        """Run a candidate once, and judge it.

        `also` allows shortcuts that this purpose does not usually take.
        """
        if candidate.unfit:
            return self.record(candidate, candidate.recipe, [Run(untestable=candidate.unfit)], purpose)
        allowed = self.policy.allowed(purpose, candidate.level) | also
        with self.journal.busy(candidate.label):
            laid = candidate.laid() if candidate.laid and Shortcut.LAID in allowed else None
            seen = self.attempt(candidate, laid or candidate.recipe, allowed, purpose)
            doubtful = seen.shortcuts - {Shortcut.STORED, Shortcut.TRACED}
            if (
                seen.unclear and doubtful and not seen.judgement.reworded
            ):  # if that one matters, it is confirmed
                seen = self._checked(seen, purpose)
            if seen.unclear and seen.error not in self._persistent_errors:
                seen = self._with_own_day(seen, purpose)
        return seen

    def confirm(
        self, candidate: Candidate, earlier: Observation | None, *, concurrently: bool = False
    ) -> Observation:
        """A real run: built, installed, untraced, in a fresh process. A surprise is checked alone."""
        if self.chance.flaky:  # every run is real, and none can surprise
            return replace(earlier or self.observe(candidate, "confirmation"), confirmed=True)
        recipe = earlier.real_recipe if earlier else candidate.recipe
        with self.journal.busy(candidate.label):
            allowed = self.policy.granted & {Shortcut.PARALLEL} if concurrently else REAL
            seen = self.attempt(candidate, recipe, allowed, "confirmation")
            if seen.shortcuts and seen.outcome != (earlier.outcome if earlier else Outcome.PASS):
                crowded, seen = seen, self.attempt(candidate, recipe, REAL, "confirmation")
                if crowded.outcome != seen.outcome:
                    self.policy.disturbed = True
                    self._rule_out_chance(seen)
            if earlier is None and seen.unclear:
                seen = self._with_own_day(seen, "confirmation")
        if earlier and seen.outcome != earlier.outcome:
            if not all(seen.shortcuts for seen in earlier.evidence):
                raise Disagreement(candidate.label)
            self._rule_out_chance(seen)
            raise ShortcutFailed(earlier.shortcuts, candidate.label)
        return _confirming(seen, earlier)

    def repeat_together(self, sides: Sequence[Observation]) -> list[Observation]:
        """Make one more real run of each confirmed side, all at once."""

        def run(side: Observation) -> Observation:
            with self.journal.busy(side.candidate.label):
                together = frozenset({Shortcut.PARALLEL})
                return self.attempt(side.candidate, side.real_recipe, together, "confirmation")

        with contextlib.closing(Scheduler(lambda: len(sides))) as scheduler:
            return scheduler.map(run, sides)

    def counted(self, seen: Observation, side: Observation) -> Observation:
        """Return the side with a run of `repeat_together`. Only another error is blamed on concurrency."""
        if seen.outcome == side.outcome:
            return _confirming(seen, side)
        if not (seen.unclear or seen.run.timed_out):
            raise Disagreement(side.candidate.label)
        self.policy.disturbed = True
        return self.confirm(side.candidate, side)

    def recalled(self, candidate: Candidate) -> list[Observation]:
        """Return a candidate's fresh runs from before the failure proved flaky. They are given once."""
        ran = self.chance.flaky and any(seen.name == candidate.name for seen, _ in self.observed)
        recipe = self.installable(candidate) if ran else None
        if recipe is None:
            return []
        return [
            Observation(candidate, recipe, (run,), self.criterion.judge([run]), taken)
            for run, taken in self.chance.samples.take(digest(installed(recipe)))
            if taken <= self.chance.trusted
        ]

    def installable(self, candidate: Candidate, recipe: Recipe | None = None) -> Recipe | None:
        """Return the exact recipe of a candidate, with its patches; None if it cannot be installed."""
        with contextlib.suppress(Untestable):
            recipe = self.runner.resolve(recipe or candidate.recipe)
            recipe = replace(recipe, put_back=None) if candidate.patches else recipe
            for patch in candidate.patches:
                recipe = patch(candidate.name, recipe)
            return recipe
        return None

    def traced(self, observation: Observation) -> Observation:
        """The observation with the lines that the script executed, which may take another run."""
        if observation.trace is not None or not (
            Shortcut.TRACED in self.policy and observation.recipe.package
        ):
            return observation
        allowed = frozenset({Shortcut.TRACED, Shortcut.HURRIED})
        recipe, timeout = observation.recipe, self._timeout(allowed, "end")
        _, run, taken = self.run(recipe, allowed | (self.policy.granted & {Shortcut.FORKED}), timeout, None)
        if Shortcut.FORKED in taken and self.criterion.judge([run]).outcome != observation.outcome:
            _, run, taken = self.run(recipe, allowed, timeout, None)
        return self.record(observation.candidate, recipe, [run], "end", taken)

    def run(
        self, recipe: Recipe, allowed: Shortcuts, timeout: float, sample: int | None = 0
    ) -> tuple[Recipe, Run, Shortcuts]:
        """Make a run without judging or reporting it.

        With `sample=NEXT`, a run that this prober has not been given before.
        """
        chance, seed = self.chance, self.seed or self.chance.seed
        try:
            recipe = self.runner.resolve(recipe)
            environment = digest(installed(recipe))
            number = chance.samples.next(environment) if sample == NEXT else sample
            run, taken = self.runner.run(_seeded(self.program, seed), recipe, allowed, timeout, number)
        except Untestable as failure:
            return recipe, Run(untestable=failure.reason, output=failure.log), REAL
        if taken <= FRESH and not (chance.flaky or seed):
            chance.samples.keep(environment, number or 0, run, taken)
        if run.private:
            self.journal.note(MinorNote.OWN_COPIES.format(what="The code"))
        if not (run.timed_out or run.untestable):
            self._seconds.append((run.seconds, run.passed))
            if Shortcut.TRACED not in taken:
                self._untraced.append(run.seconds)
        return recipe, run, taken

    def record(
        self,
        candidate: Candidate,
        recipe: Recipe,
        runs: Sequence[Run],
        purpose: Purpose,
        taken: Shortcuts = REAL,
        seconds: float = 0,
    ) -> Observation:
        trace = runs[-1].executed if Shortcut.TRACED in taken else None
        observation = Observation(
            candidate, recipe, tuple(runs), self.criterion.judge(runs), taken, trace=trace
        )
        # The ends run ahead of time, side by side.
        seconds = max(seconds, runs[-1].seconds * (Shortcut.STORED not in taken))
        self.observed.append((observation, purpose))
        self.journal.record(observation.judged_by(self.reported or self.criterion), purpose, seconds)
        return observation

    def attempt(
        self, candidate: Candidate, recipe: Recipe, allowed: Shortcuts, purpose: Purpose
    ) -> Observation:
        started, runs = time.monotonic(), list[Run]()
        recipe = (self.installable(candidate, recipe) if candidate.patches else None) or recipe
        while not (runs and self.criterion.enough(runs)):
            sample = NEXT if runs or self.every_run_counts or purpose in _FRESH else 0
            timeout = self._timeout(allowed, purpose)
            exact, run, taken = self.run(recipe, allowed, timeout, sample)
            if run.timed_out and Shortcut.TRACED in taken and Shortcut.HURRIED not in taken:
                exact, run, taken = self.run(recipe, allowed - {Shortcut.TRACED}, timeout, sample)
            runs.append(run)
        taken |= {Shortcut.LAID} if recipe.stands_in else set()
        return self.record(candidate, exact, runs, purpose, taken, time.monotonic() - started)

    def _until_clear(self, first: Observation, purpose: Purpose) -> Observation:
        seen, side_of = [first], self.chance.side_of_good_end if purpose == "end" else self.chance.side
        while (side := side_of(seen)) is None:
            seen.append(self.once(first.candidate, purpose))
        decided = first.among(seen).showing(side)
        if not decided.unclear:
            self.chance.learn(decided, bad=side == Outcome.FAILURE)
        return decided

    def _rule_out_chance(self, real: Observation) -> None:
        """Raise `Disagreement` if real runs of a candidate differ.

        A shortcut is to blame for a surprise only if real runs agree among themselves.
        """
        for _ in range(
            _RUNS_AGAINST_CHANCE * (real.outcome != Outcome.UNTESTABLE and not real.run.timed_out)
        ):
            if self.attempt(real.candidate, real.recipe, REAL, "confirmation").outcome != real.outcome:
                raise Disagreement(real.candidate.label)

    def _timeout(self, allowed: Shortcuts, purpose: Purpose) -> float:
        full, hangs = self.program.timeout, self.criterion.may_hang
        # A good run can be far slower than a failing one, so a hang is measured against passes alone.
        normal = [seconds for seconds, passed in self._seconds if passed or not hangs]
        if not any(passed for _, passed in self._seconds):
            return full
        if Shortcut.HURRIED in allowed:
            times, least = _HURRY
        elif hangs and not self.program.case.settings.timeout:
            times, least = _PATIENCE if purpose in _FRESH else (_HURRY[0], _PATIENCE[1])
        else:
            return full
        return min(full, max(least, times * max(normal)))

    def _checked(self, seen: Observation, purpose: Purpose) -> Observation:
        """Check another failure with a real run.

        Another failure may be the shortcut's own doing. One real run for each error settles that.
        """
        if seen.error in self._real_errors:
            return seen
        real = self.attempt(seen.candidate, seen.real_recipe, REAL, purpose)
        if real.judgement == seen.judgement:
            self._real_errors.add(seen.error)
        elif not real.unclear:
            self.policy.strike(seen.shortcuts)
        return real

    def _with_own_day(self, seen: Observation, purpose: Purpose) -> Observation:
        """Try a candidate again with the dependencies of its own day.

        Held dependencies may be too new for an old candidate, or too old for a new one.
        """
        recipe = seen.candidate.own_day and self.runner.resolved(seen.candidate.own_day)
        if recipe is None or (seen.recipe.exact and recipe.pins == seen.recipe.pins):
            return seen
        again = replace(self.attempt(seen.candidate, recipe, REAL, purpose), of_own_day=True)
        if not again.unclear or seen.outcome == Outcome.UNTESTABLE:
            return again
        # Neighbouring commits fail alike, and so do releases that lack a name which the script uses.
        lacking = seen.run.raised and seen.run.raised.in_script
        if again.judgement == seen.judgement and (lacking or seen.candidate.level == "commit"):
            self._persistent_errors.add(seen.error)
        return again if again.judgement.reworded and not seen.judgement.reworded else seen


def _confirming(seen: Observation, earlier: Observation | None) -> Observation:
    kept = earlier or seen
    return replace(seen, of_own_day=kept.of_own_day, trace=kept.trace, confirmed=True).beside(earlier)


def _seeded(program: Program, seed: str | None) -> Program:
    if seed is None:
        return program
    settings = replace(program.case.settings, env=(*program.case.settings.env, f"{HASH_SEED}={seed}"))
    return replace(program, case=replace(program.case, settings=settings))
