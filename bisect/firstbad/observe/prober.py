"""Observing a candidate: which shortcuts to take, when to distrust them, and what the run means."""

import copy
import time
from collections import Counter
from dataclasses import replace
from typing import Self

from firstbad.envs.recipe import Recipe, Untestable
from firstbad.observe.runner import Runner, installed
from firstbad.observe.session import Session
from firstbad.observe.terms import REAL, Candidate, Misled, Observation, Shortcut, Shortcuts, Trial, Verdict
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.probe.signature import TIMEOUT, Signature, denoise, outcome_of, signature_of
from firstbad.result import Purpose, Shift
from firstbad.search import Seen
from firstbad.store.cache import digest

UNCLEAR = (Outcome.ANOTHER, Outcome.UNTESTABLE)
_FLAKY_TRIES = 60  # a failure in one run of twenty still shows, 19 times out of 20
_STRIKES = 2  # other failures that a shortcut may invent before it is dropped
# Once a pass has shown what is normal: (times as long, but at least so many seconds).
_HURRY, _PATIENCE = (10, 3.0), (100, 30.0)


class Prober:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.runner = Runner(session)
        self.failure: Signature | None = None
        self.match = session.settings.match
        self.doubt = False  # runs have disagreed before, so confirmations are repeated
        self._seconds: list[tuple[float, bool]] = []  # of each run that ended, and whether it passed
        self._repetitions = Counter[str]()
        self._strikes = Counter[Shortcut]()
        self._real_errors: set[str] = set()  # other failures that a real run has shown too
        self._stubborn_errors: set[str] = set()  # those that other dependencies did not cure

    def looking_for(self, failure: Signature | None) -> Self:
        """A prober for which this is the failure."""
        other = copy.copy(self)
        other.failure, other.match = failure, None
        return other

    def observe(
        self, candidate: Candidate, purpose: Purpose = "search", also: Shortcuts = REAL
    ) -> Observation:
        """`also` allows shortcuts that this purpose does not usually take."""
        if candidate.unfit:
            return self._judged(
                candidate, Trial(candidate.recipe, Run(untestable=candidate.unfit)), purpose, 0
            )
        allowed = self.shortcuts_for(candidate, purpose) | also
        with self.session.journal.busy(candidate.label):
            laid = candidate.laid() if candidate.laid and Shortcut.LAID in allowed else None
            seen = self._attempt(candidate, laid or candidate.recipe, allowed, purpose)
            doubtful = seen.trial.shortcuts - {Shortcut.STORED, Shortcut.TRACED}
            if seen.outcome in UNCLEAR and doubtful and not seen.seen.kin:  # kin that matters is confirmed
                seen = self._checked(seen, purpose)
            if seen.outcome in UNCLEAR and seen.seen.error not in self._stubborn_errors:
                seen = self._with_own_day(seen, purpose)
        return seen

    def persist(
        self, candidate: Candidate, purpose: Purpose, despite: tuple[Outcome, ...] = (Outcome.PASS,)
    ) -> list[Observation]:
        """One pass says little about a flaky failure, so such a case is run until it shows something else."""
        settings = self.session.settings
        tries = min(_FLAKY_TRIES, settings.max_runs) if settings.flaky else 1
        runs = [self.observe(candidate, purpose)]
        while runs[-1].outcome in despite and len(runs) < tries:
            runs.append(self.observe(candidate, purpose))
        return runs

    def shortcuts_for(self, candidate: Candidate, purpose: Purpose) -> Shortcuts:
        allowed = set(self.session.shortcuts)
        if purpose in ("end", "newest", "swap", "workaround"):
            allowed -= {Shortcut.STORED, Shortcut.FORKED, Shortcut.HURRIED}
        # Traces guide the commit search, so only its ends need one.
        if not (purpose == "end" or (purpose == "search" and candidate.level == "release")):
            allowed.discard(Shortcut.TRACED)
        if not candidate.recipe.package:
            allowed.discard(Shortcut.TRACED)
        return frozenset(allowed)

    def confirm(
        self, candidate: Candidate, earlier: Observation | None, *, company: bool = False
    ) -> Observation:
        """A real run: built, installed, untraced, in a fresh process. A surprise is checked alone."""
        recipe = self.real_recipe(candidate, earlier)
        with self.session.journal.busy(candidate.label):
            allowed = frozenset({Shortcut.PARALLEL}) if company else REAL
            seen = self._attempt(candidate, recipe, allowed, "confirmation")
            if seen.trial.crowded and seen.outcome != (earlier.outcome if earlier else Outcome.PASS):
                seen = self._attempt(candidate, recipe, REAL, "confirmation")
            if earlier is None and seen.outcome in UNCLEAR:
                seen = self._with_own_day(seen, "confirmation")
        if earlier and seen.outcome != earlier.outcome:
            if earlier.trial.shortcuts:
                raise Misled(earlier.trial.shortcuts, candidate.label)
            raise Verdict(
                Status.INCONCLUSIVE,
                f"Runs contradict each other: {earlier}, and then {seen}. "
                "If the failure shows only in some runs, pass --flaky.",
            )
        trace = earlier.trace if earlier else None
        return replace(seen, of_own_day=(earlier or seen).of_own_day, confirmed=True, trace=trace)

    def distrust(self, mistake: Misled) -> Shortcuts:
        """Give up the shortcuts that most likely misled the search, and say which."""
        dropped = _likeliest(mistake.shortcuts)
        self.session.shortcuts -= dropped
        self.doubt = True
        return dropped

    def real_recipe(self, candidate: Candidate, earlier: Observation | None) -> Recipe:
        return (
            earlier.recipe if earlier and Shortcut.LAID not in earlier.trial.shortcuts else candidate.recipe
        )

    def traced(self, observation: Observation) -> Observation:
        """The observation with the lines that the script executed, which may take another run."""
        usable = Shortcut.TRACED in self.session.shortcuts and observation.recipe.package
        if observation.trace is not None or not usable:
            return observation
        allowed = frozenset({Shortcut.TRACED, Shortcut.HURRIED})
        return self._attempt(observation.candidate, observation.recipe, allowed, "end", reuse=False)

    def shift(self, before: Observation, after: Observation) -> Shift | None:
        """How a metric moved across a boundary."""
        return None

    def learn_pace(self, run: Run) -> None:
        if not (run.timed_out or run.untestable):
            self._seconds.append((run.seconds, run.passed))

    def timeout(self, allowed: Shortcuts, purpose: Purpose) -> float:
        full, hangs = self.runner.timeout, self.failure in (TIMEOUT, None)
        # A good run can be far slower than a failing one, so a hang is measured against passes alone.
        normal = [seconds for seconds, passed in self._seconds if passed or not hangs]
        if not any(passed for _, passed in self._seconds):
            return full
        if Shortcut.HURRIED in allowed:
            times, least = _HURRY
        elif hangs and not self.session.settings.timeout:
            times, least = _PATIENCE if purpose == "confirmation" else (_HURRY[0], _PATIENCE[1])
        else:
            return full
        return min(full, max(least, times * max(normal)))

    def judge(self, run: Run) -> tuple[Seen, Signature | None]:
        source = self.session.case.source
        outcome = outcome_of(run, source, self.failure, self.match)
        if outcome == Outcome.PASS:
            return Seen(outcome), None
        if run.untestable:
            return Seen(outcome, error=denoise(run.untestable)), None
        signature = signature_of(run, source)
        kin = outcome == Outcome.ANOTHER and self.failure is not None and self.failure.kin(signature)
        among_others = outcome == Outcome.FAILURE and signature.tests and self.failure
        return Seen(outcome, kin, (among_others or signature).text), signature

    def _attempt(
        self,
        candidate: Candidate,
        recipe: Recipe,
        allowed: Shortcuts,
        purpose: Purpose,
        *,
        reuse: bool = True,
    ) -> Observation:
        started = time.monotonic()
        trial = self.runner.trial(
            recipe,
            allowed,
            timeout=self.timeout(allowed, purpose),
            reuse=reuse and purpose != "confirmation",
            repetition=self._next_repetition(recipe) if self.session.settings.flaky else 0,
        )
        return self._judged(candidate, trial, purpose, time.monotonic() - started)

    def _judged(self, candidate: Candidate, trial: Trial, purpose: Purpose, seconds: float) -> Observation:
        self.learn_pace(trial.run)
        trace = trial.run.executed if Shortcut.TRACED in trial.shortcuts else None
        observation = Observation(candidate, trial, *self.judge(trial.run), trace=trace)
        reused = Shortcut.STORED in trial.shortcuts  # the ends run ahead of time, side by side
        self.session.journal.record(
            observation, purpose, seconds if reused else max(seconds, trial.run.seconds)
        )
        return observation

    def _next_repetition(self, recipe: Recipe) -> int:
        """Numbered as runs are stored, by what is installed: or one run would come back as two."""
        try:
            key = digest(installed(self.runner.resolve(recipe)))
        except Untestable:
            return 0
        self._repetitions[key] += 1
        return self._repetitions[key]

    def _checked(self, seen: Observation, purpose: Purpose) -> Observation:
        """Another failure may be the shortcut's own doing. One real run for each error settles that."""
        if seen.seen.error in self._real_errors:
            return seen
        real = self._attempt(seen.candidate, self.real_recipe(seen.candidate, seen), REAL, purpose)
        if real.seen == seen.seen:
            self._real_errors.add(seen.seen.error)
        elif real.outcome not in UNCLEAR:
            blamed = _likeliest(seen.trial.shortcuts - {Shortcut.STORED})
            self._strikes.update(blamed)
            self.session.shortcuts -= {shortcut for shortcut in blamed if self._strikes[shortcut] >= _STRIKES}
        return real

    def _with_own_day(self, seen: Observation, purpose: Purpose) -> Observation:
        """Held dependencies may be too new for an old candidate, or too old for a new one."""
        if seen.candidate.own_day is None:
            return seen
        try:
            recipe = self.runner.resolve(seen.candidate.own_day)
        except Untestable:
            return seen
        if seen.recipe.exact and recipe.pins == seen.recipe.pins:
            return seen
        again = replace(self._attempt(seen.candidate, recipe, REAL, purpose), of_own_day=True)
        if again.outcome not in UNCLEAR or seen.outcome == Outcome.UNTESTABLE:
            return again
        # Neighbouring commits fail alike, and so do releases that lack a name which the script uses.
        lacking = seen.run.raised and seen.run.raised.in_script
        if again.seen == seen.seen and (lacking or seen.candidate.level == "commit"):
            self._stubborn_errors.add(seen.seen.error)
        return again if again.seen.kin and not seen.seen.kin else seen


def _likeliest(shortcuts: Shortcuts) -> Shortcuts:
    """Which of a misleading run's shortcuts to give up first: those that save the least."""
    return shortcuts & {Shortcut.STORED} or shortcuts - {Shortcut.LAID} or shortcuts
