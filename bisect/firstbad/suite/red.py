"""Which tests are red at the bad end, steadily, and in what company."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.groups import Group, Kind
from firstbad.observe.observation import Candidate
from firstbad.observe.shortcuts import REAL
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.probe.signature import denoise
from firstbad.suite.criterion import FailingTest, Pytest, died, report_of
from firstbad.suite.junit import SESSION, contains, failed
from firstbad.suite.today import Selection

_USAGE_ERROR, _NO_TESTS = 4, 5  # pytest's exit codes
_MOST_CRASHES = 10
_QUICK_SECONDS, _QUICK_REPEATS = 10, 3  # where repeats are cheap, fewer flaky tests slip through


@dataclass(frozen=True)
class Red:
    """A test that fails every time."""

    criterion: FailingTest
    selection: Selection
    note: str = ""


@dataclass(frozen=True)
class BadEnd:
    session: Session
    candidate: Candidate  # exact
    program: Callable[[Selection], Pytest]
    paths: tuple[str, ...]
    arguments: tuple[str, ...]  # the user's, for pytest

    def red_tests(self, reported: tuple[str, ...] | None) -> Iterator[Red | Group]:
        """Each test that is `reported` as failing, or else that fails in a run of the whole suite."""
        if reported is None:
            self.session.journal.stage("Running the tests")
        first, whole = ({}, Selection()) if reported is not None else self._survive(Selection())
        tests = tuple(first) if reported is None else reported
        if not tests:
            return
        self.session.journal.stage(f"Running the {len(tests):,} that failed" + " again" * (reported is None))
        again, together = self._survive(Selection(tests, whole.without))
        for crash in together.without:
            yield self._steady(crash, Selection((crash,)))
        # A report may list tests of which none can be collected here.
        holders = [each for each in again if each not in tests and any(contains(each, t) for t in tests)]
        for test in (each for each in (*tests, *holders) if each not in together.without):
            if test in again:
                yield self._steady(test, together)
            elif not any(contains(holder, test) for holder in holders):
                yield self._in_company(test, replace(whole, without=together.without), test in first)

    def _survive(self, selection: Selection) -> tuple[dict[str, None], Selection]:
        """The tests that fail, and the selection without those that take pytest down with them."""
        while True:
            run = self._run(selection, 0)
            tests = failed(report_of(run, self.paths))
            self._check(run, selection, tests)
            if (
                not died(run)
                or tests[0] in (SESSION, *selection.without)
                or len(selection.without) == _MOST_CRASHES
            ):
                return dict.fromkeys((*selection.without, *tests)), selection
            selection = replace(selection, without=(*selection.without, *tests))

    def _steady(self, test: str, selection: Selection, note: str = "") -> Red | Group:
        first = self._run(selection, 0)
        repeats = _QUICK_REPEATS if first.seconds < _QUICK_SECONDS else 1
        runs = tuple(self._run(selection, sample) for sample in range(repeats))
        criterion = FailingTest(test, self.paths).learnt(first)
        if all(criterion.judge([run]).outcome != Outcome.PASS for run in runs):
            return Red(criterion, selection, note)
        return flaky(test, criterion.error)

    def _in_company(self, test: str, whole: Selection, failed_here: bool) -> Red | Group:
        """It did not fail among the failing tests alone."""
        criterion = FailingTest(test, self.paths)
        judged = criterion.judge([self._run(whole, int(failed_here))])
        if judged.outcome == Outcome.FAILURE:
            return self._steady(
                test, whole, "It fails only beside tests that pass, so every run had them all."
            )
        if failed_here:
            return flaky(test, criterion.learnt(self._run(whole, 0)).error)
        note = (
            "It passes here. It is flaky, or the report's environment differs: give that one with --bad."
            if judged.outcome == Outcome.PASS
            else f"It {judged.error} here. Give pytest the report's arguments, after --."
        )
        return Group((test,), Status.NOT_REPRODUCED, Kind.NOT_REPRODUCED, notes=(note,))

    def _run(self, selection: Selection, sample: int) -> Run:
        """A real run. The runner keeps each sample, so asking again costs nothing."""
        program = self.program(selection)
        prober = replace(self.session.prober, program=program)
        with self.session.journal.busy("pytest"):
            return prober.run(self.candidate.recipe, REAL, program.timeout, sample)[1]

    def _check(self, run: Run, selection: Selection, tests: tuple[str, ...]) -> None:
        if run.untestable:
            raise InputError(
                f"The tests cannot be run: {run.untestable}", "Check the project's requirements."
            )
        # A complaint about anything else, such as the settings, may be a new pytest's doing.
        said = [line for line in run.output.splitlines() if "error:" in line.lower()]
        if run.code == _USAGE_ERROR and tests in ((), (SESSION,)) and said:
            words = {word.strip("'\"").rpartition("/")[2] for word in said[-1].split()}
            if not tests or any(each.rpartition("/")[2] in words for each in self.arguments):
                raise InputError(
                    f"pytest refused its arguments: {denoise(said[-1])}",
                    "Check what follows --. If a plugin is missing, add it with --with.",
                )
        if run.code == _NO_TESTS and selection == Selection() and not report_of(run, self.paths):
            raise InputError("pytest found no tests.", "Name their folder or files after --.")


def flaky(test: str, error: str) -> Group:
    note = "It both passed and failed with the same code and packages, so no change is blamed."
    return Group((test,), Status.INCONCLUSIVE, Kind.FLAKY, notes=(note,), error=error)
