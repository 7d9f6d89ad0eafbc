"""What one run of a suite says about one test. Any number of tests are judged on the same run."""

import itertools
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from firstbad.envs.recipe import Commit, Overlay, Recipe
from firstbad.observe.criterion import Criterion
from firstbad.observe.program import Program
from firstbad.outcome import Outcome
from firstbad.probe.request import Probe, Run, Watcher
from firstbad.probe.signature import Signature, denoise
from firstbad.result import Place
from firstbad.search import Judgement
from firstbad.suite.agent.plan import CHANGES, COPY, EVENTS
from firstbad.suite.command import Command
from firstbad.suite.junit import ReportedTest, State, holders_of
from firstbad.suite.recorded import died as died
from firstbad.suite.recorded import own_error
from firstbad.suite.recorded import report_of as report_of
from firstbad.suite.trees import Trees

_LONGEST_RUN = 12 * 3600.0


@dataclass(frozen=True, kw_only=True)
class Pytest(Program):
    """A project's test command, run in the tree of whichever of its commits a recipe installs."""

    project: str
    command: Command
    trees: Trees = field(repr=False)
    watcher: Watcher | None = None

    @property
    def timeout(self) -> float:
        return _LONGEST_RUN  # the launcher limits each test

    def probe(self, recipe: Recipe) -> Probe:
        today = self.trees.today
        source = recipe.source if recipe.package == self.project else recipe.others.get(self.project)
        sha = source.sha if isinstance(source, Commit | Overlay) else None
        deleted = [path for path, blob in recipe.written.items() if blob is None]
        homes = {
            posixpath.join(COPY, today.tree.root.name, posixpath.dirname(path)) for path in today.tests.code
        }
        return replace(
            super().probe(recipe),
            keep=(EVENTS,),
            given={CHANGES: self.trees.packed(sha or today.tree.commit, deleted)},
            homes=tuple(sorted(homes)),
            watcher=self.watcher,
        )


@dataclass(frozen=True)
class FailingTest(Criterion):
    """One id fails with a signature. That of a file or a folder passes if it can be collected."""

    test: str
    paths: frozenset[str] = field(repr=False)  # the project's files
    signature: Signature | None = None

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if run.untestable:
            return Judgement(Outcome.UNTESTABLE, error=denoise(run.untestable))
        if error := own_error(run):
            return Judgement(Outcome.UNTESTABLE, error=f"firstbad could not run the tests: {denoise(error)}")
        holder, tested = self._entry(run)
        if tested is None:
            if "::" not in self.test and not died(run):
                return Judgement(Outcome.PASS)
            return Judgement(Outcome.UNTESTABLE, error="was not run")
        if tested.state == State.SKIPPED:
            return Judgement(Outcome.UNTESTABLE, error="was skipped")
        if tested.state == State.PASSED:
            return Judgement(Outcome.PASS)
        shown = self._signature(holder, tested)
        if self.signature is None or self.signature.same(shown):
            return Judgement(Outcome.FAILURE, error=shown.text)
        return Judgement(Outcome.ANOTHER, self.signature.reworded(shown), shown.text)

    def learnt(self, run: Run) -> Self:
        holder, tested = self._entry(run)
        return replace(self, signature=self._signature(holder, tested) if tested else None)

    def place(self, run: Run) -> Place | None:
        """Return the line of the project's own at which the test fails in a run."""
        tested = self._entry(run)[1]
        return tested.place if tested else None

    @property
    def error(self) -> str:
        return self.signature.text if self.signature else ""

    @property
    def error_key(self) -> object:
        return self.signature and self.signature.key

    def _entry(self, run: Run) -> tuple[str, ReportedTest | None]:
        """The test's own, or else that of what kept it from being collected."""
        report = report_of(run, self.paths)
        # A conftest.py that stops pytest is alone in its report.
        conftest = (name for name in itertools.islice(report, 1) if name.endswith("conftest.py"))
        ids = (self.test, *holders_of(self.test), *conftest)
        found = ((name, report[name]) for name in ids if name in report)
        return next(
            (entry for entry in found if entry[0] == self.test or entry[1].state != State.PASSED), ("", None)
        )

    def _signature(self, holder: str, tested: ReportedTest) -> Signature:
        text = denoise(tested.error)
        return Signature(
            text,
            statement=(f"{holder}:{tested.line}",) if tested.line else (),
            in_import="::" not in holder or text.startswith(("ImportError", "ModuleNotFoundError")),
            vague=text.startswith(("assert ", "AssertionError")),
        )
