"""What one run of pytest says about one test. Any number of tests are judged on the same run."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.observe.criterion import Criterion
from firstbad.observe.program import Program
from firstbad.outcome import Outcome
from firstbad.probe.request import Probe, Run, Watcher
from firstbad.probe.signature import Signature, denoise, signature_of
from firstbad.search import Judgement
from firstbad.suite.junit import SESSION, Report, State, Tested, holders_of, read_junit
from firstbad.suite.today import REPORT, RUNNING

_RAN_THROUGH = (0, 1, 5)  # pytest's exit codes: all passed, some failed, none was collected
_LONGEST_RUN = 12 * 3600.0


@dataclass(frozen=True)
class Pytest(Program):
    watcher: Watcher | None = None

    @property
    def timeout(self) -> float:
        return _LONGEST_RUN  # the launcher limits each test

    def probe(self, recipe: Recipe) -> Probe:
        return replace(super().probe(recipe), keep=(REPORT, RUNNING), watcher=self.watcher)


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
        holder, tested = self._entry(run)
        if tested is None:
            if "::" not in self.test and (run.code in _RAN_THROUGH and not died(run)):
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

    def breaks_an_import(self, run: Run, earlier: Run) -> bool:
        (holder, tested), (was_holder, _) = self._entry(run), self._entry(earlier)
        return bool(tested and "::" not in holder and "::" in was_holder)

    @property
    def error(self) -> str:
        return self.signature.text if self.signature else ""

    @property
    def error_key(self) -> object:
        return self.signature and self.signature.key

    def _entry(self, run: Run) -> tuple[str, Tested | None]:
        """The test's own, or else that of what kept it from being collected."""
        report = report_of(run, self.paths)
        # A conftest.py that stops pytest is alone in its report.
        conftest = (name for name in itertools.islice(report, 1) if name.endswith("conftest.py"))
        ids = (self.test, *holders_of(self.test), *conftest)
        return next(((name, report[name]) for name in ids if name in report), ("", None))

    def _signature(self, holder: str, tested: Tested) -> Signature:
        text = denoise(tested.error)
        return Signature(
            text,
            statement=(f"{holder}:{tested.line}",) if tested.line else (),
            in_import="::" not in holder or text.startswith(("ImportError", "ModuleNotFoundError")),
            vague=text.startswith(("assert ", "AssertionError")),
        )


def died(run: Run) -> bool:
    return REPORT not in run.kept


def report_of(run: Run, paths: frozenset[str]) -> Report:
    """Where pytest did not get to write its report, the test that was running has failed."""
    if not died(run):
        return _parsed(run.kept[REPORT], paths)
    running = run.kept.get(RUNNING, b"").decode(errors="replace") or SESSION
    return {running: Tested(State.FAILED, signature_of(run, "").text)}


@functools.lru_cache(maxsize=64)
def _parsed(xml: bytes, paths: frozenset[str]) -> Report:
    try:
        return read_junit(xml, REPORT, paths)
    except InputError:
        return {}  # it was killed while writing
