"""The search for a cause, on real installs."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from firstbad.cause.commits import commit_that_brought
from firstbad.cause.find import Finder, Found, TracedInstall
from firstbad.cause.hunks import carried_to
from firstbad.cause.mixtures import Mixture, RunBudget, Tried
from firstbad.driver.findings import Pair
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.values.operator import is_in_an_operator
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import REAL, Shortcut
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Cause, Change, Patch
from firstbad.search.repeats import NO_RUNS, Agreement
from firstbad.store.cache import digest
from firstbad.system.redact import redact
from firstbad.versions.requirements import Pins, pinned

# The script's time in the search. Two traced runs come before it, and the proof after it.
SECONDS, LEAST_RUNS = 60, 20
_UNASKED_SECONDS = 15  # where only the proof wants the lines


def wants_cause(session: Session, subject: Subject) -> bool:
    """Tell whether the cause is searched. For a flaky failure, each mixture takes dozens of runs."""
    return subject.stop_at == "cause" or (subject.stop_at is None and session.certainty.steady)


def runs_to_come(session: Session, subject: Subject) -> Agreement:
    """Return what the proof of a cause is expected to add to its boundary's runs: one in each direction."""
    return Agreement(1, 1) if wants_cause(session, subject) and not subject.edited else NO_RUNS


class CauseSearch:
    """Searches what differs between the two installs of a pair."""

    def __init__(self, session: Session, subject: Subject, pair: Pair) -> None:
        assert pair.other
        self._session, self._subject, self._pair = session, subject, pair
        self._sides = pair.failing, pair.other
        self._allowed = session.shortcuts.allowed("cause", "cause")
        self._forks_work = False
        self._indifferent: dict[str, bool] = {}
        self.was_contradicted = False  # by a real run, which chance may explain as well as a shortcut

    @property
    def is_done(self) -> bool:
        return "found" in vars(self)

    @functools.cached_property
    def finder(self) -> Finder:
        session, unlimited = self._session, self._subject.stop_at == "cause"
        failing, passing = (self._side(side) for side in self._sides)
        seconds = SECONDS if wants_cause(session, self._subject) else _UNASKED_SECONDS
        budget = RunBudget() if unlimited else RunBudget(LEAST_RUNS, seconds)
        return Finder(
            failing, passing, self._sides[0].error, session.case.source, budget, session.scheduler.jobs()
        )

    def cause(self, change: Change) -> Found | None:
        """Search for a change's cause. Return None where nothing passes, unless compiled code is to blame."""
        session = self._session
        runs = session.runner.runs
        session.journal.stage(f"Searching the files of {change.package} for the cause")
        found = self.found
        if found is None:
            return None
        cause = found.cause
        if found.parts:
            excerpt = redact("".join(lines.excerpt(backwards=not self._pair.fix) for lines in found.shown))
            session.journal.diffs[key := digest(excerpt)] = excerpt
            cause = replace(cause, diff=key, commit=self._commit(found, change))
            if session.settings.write_patch and (patch := self._patch(found, change)):
                session.journal.patches[key] = patch
        return replace(found, cause=replace(cause, runs=session.runner.runs - runs))

    @functools.cached_property
    def found(self) -> Found | None:
        if not self._pair.passing:
            return self.finder.compiled_only()
        if is_in_an_operator(self._session, self._pair):
            return Found(Cause("compiled"))
        found = self.finder.cause()
        self.was_contradicted |= found.contradicted
        if found.contradicted and self._allowed:
            self._allowed = REAL
            del self.finder
            return self.found
        return found

    def _commit(self, found: Found, change: Change) -> str | None:
        history, finder = self._subject.project.repository, self.finder
        span = change.commit_range
        if change.commit and change.commit.before and change.commit.candidates:  # none of them could be built
            span = change.commit.before, change.commit.candidates[-1]
        if not (history and span and all(map(history.resolve, span))):
            return None
        after = Outcome.PASS if self._pair.fix else Outcome.FAILURE
        sha = commit_that_brought(
            found.parts, finder.comparison.failing, finder.mixtures, history, span, after
        )
        self._session.journal.commits |= history.describe(filter(None, [sha]))
        return sha

    def _patch(self, found: Found, change: Change) -> Patch | None:
        """Return the cure as a patch, for the failing release if there is one: users have that installed."""
        failing, release = self._pair.failing, change.release
        if self._pair.of_releases or not (release and release.before and release.after):
            return Patch(failing.candidate.label, found.cure.patch(), found.cure.fits_a_patch)
        older, newer = (self._subject.candidate(name) for name in (release.before, release.after))
        bad, good = (older, newer) if self._pair.fix else (newer, older)
        recipe = self._session.runner.resolve(bad.recipe)
        cure = carried_to(found.cure, self._session.runner.read(recipe, found.cure.paths))
        if not (cure and self._run(recipe, [Mixture(cure.files, "with the patch")], real=True)[0].passed):
            pair = Pair(
                self._session.prober.observe(bad, "cause"), self._session.prober.observe(good, "cause")
            )
            again = CauseSearch(self._session, self._subject, pair).found if pair.passing else None
            cure = again.cure if again and again.parts else None
        return Patch(bad.label, cure.patch(), cure.fits_a_patch) if cure else None

    def _side(self, seen: Observation) -> TracedInstall:
        recipe, install = seen.recipe, self._subject.project.install(seen.recipe)
        return TracedInstall(install, self._traced(seen), functools.partial(self._run, recipe))

    def _traced(self, seen: Observation) -> Run:
        runs = (observation.run for observation in seen.evidence if observation.run.trace)
        return next(runs, None) or self._session.prober.traced(replace(seen, trace=None)).run

    def _run(self, recipe: Recipe, mixtures: Sequence[Mixture], *, real: bool) -> list[Tried]:
        def run(mixture: Mixture) -> Tried:
            lent: Pins = {}
            while True:
                mixed = replace(recipe, pins=recipe.pins | lent).with_files(mixture.files)
                seen = self._observe(Candidate(mixture.label, "cause", mixed), real)
                more = self._wanted_by(seen)
                if not (more and self._is_indifferent(recipe, lent := lent | more)):
                    break
            requires = pinned({name: lent[name] for name in lent.keys() & mixed.pins.keys()})
            run = seen.run
            return Tried(seen.outcome, seen.error, run.output, not seen.shortcuts, run.seconds, requires)

        return self._session.scheduler.map(run, mixtures, 1 if real else None)

    def _wanted_by(self, seen: Observation) -> Pins:
        """Return the other side's requirements that a mixture may have died for want of."""
        missing = re.search(r"No module named '?(\w+)", seen.error) if seen.unclear else None
        if not missing or f"{missing[1]}/__init__.py" in self.finder.comparison.failing.hashes:
            return {}
        pins = (pin for side in self._sides for pin in side.recipe.pins.items())
        lacking = {name: version for name, version in pins if name not in seen.recipe.pins}
        named = {name: version for name, version in lacking.items() if name == canonicalize_name(missing[1])}
        return named or lacking

    def _is_indifferent(self, recipe: Recipe, lent: Pins) -> bool:
        """Tell whether a side keeps its outcome with more packages. Else a mixture would show nothing."""
        if (key := replace(recipe, pins=recipe.pins | lent).key) not in self._indifferent:
            candidate = Candidate(
                f"with {', '.join(lent)}", "cause", replace(recipe, pins=recipe.pins | lent)
            )
            expected = Outcome.PASS if recipe == self._sides[1].recipe else Outcome.FAILURE
            self._indifferent[key] = self._observe(candidate, real=False).outcome == expected
        return self._indifferent[key]

    def _observe(self, candidate: Candidate, real: bool) -> Observation:
        """Run a mixture.

        Mixtures often fail in another way, so that is not checked with a real run each time.
        """
        session, prober = self._session, self._session.prober
        if not session.certainty.steady:
            return prober.observe(candidate, "cause")
        with session.journal.busy(candidate.label):
            if real:
                return prober.attempt(candidate, candidate.recipe, REAL, "proof")
            seen = prober.attempt(candidate, candidate.recipe, self._allowed, "cause")
            if Shortcut.FORKED not in seen.shortcuts or self._forks_work:
                return seen
            unforked = self._allowed - {Shortcut.FORKED}
            again = prober.attempt(candidate, candidate.recipe, unforked, "cause") if seen.unclear else seen
        self._forks_work = again.judgement == seen.judgement
        self._allowed = self._allowed if self._forks_work else unforked
        return again
