"""Which tests fail steadily at the bad end, and which other tests must run with them."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from firstbad.driver.session import Session
from firstbad.groups import Group, Kind
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate
from firstbad.observe.shortcuts import REAL
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.suite.agent.recorder import stable_id
from firstbad.suite.checks import check_green, check_started, doubts_about, left_out
from firstbad.suite.command import Command
from firstbad.suite.criterion import FailingTest, Pytest, died, report_of
from firstbad.suite.junit import SESSION, failed, holders_of
from firstbad.suite.progress import report_progress
from firstbad.suite.recorded import recorded
from firstbad.suite.today import Selection

_MOST_CRASHES = 10
_QUICK_SECONDS, _QUICK_REPEATS = 10, 3  # where repeats are cheap, fewer flaky tests slip through


@dataclass(frozen=True)
class Red:
    """A test that fails at the bad end, in a run of this selection."""

    criterion: FailingTest
    selection: Selection
    note: str = ""
    steady: bool = False  # it was repeated, and failed every time


@dataclass(frozen=True)
class BadEnd:
    session: Session
    candidate: Candidate  # exact
    program: Callable[[Selection], Pytest]
    paths: frozenset[str]
    command: Command
    environments: Mapping[str, str]  # those that the answer names, in words, by the key of their recipe

    def red_tests(self, reported: tuple[str, ...] | None) -> Iterator[Red | Group]:
        """Each test that is `reported` as failing, or else that fails in a run of the whole suite."""
        earlier = Counter[str]()
        reported = reported and tuple(stable_id(test, earlier) for test in reported)
        self.session.journal.stage(f"Running the tests{' that failed in the report' * bool(reported)}")
        failing, selection = self._without_crashes(Selection(reported or ()), first_run=True)
        run = self._run(selection, 0)
        if environment := self.environments.get(self.candidate.recipe.key):
            environment += f": {self._what_ran(run, selection)}"
            self.session.journal.note(MinorNote.TESTS_RAN.format(environment=environment))
        doubts = [*doubts_about(run)]
        if not (reported or failing or selection.without):
            check_green(run, self.command)
            doubts += left_out(self.command, report_of(run, self.paths), self.paths)
        for doubt in doubts:
            self.session.journal.note(doubt)
        yield from (self._steady(crash, Selection((crash,))) for crash in selection.without)
        yield from (Red(FailingTest(test, self.paths).learnt(run), selection) for test in failing)
        for test in _missing(reported or (), failing, selection):
            yield self._with_more_tests(test, Selection(without=selection.without), failed_here=False)

    def repeated(self, few: Sequence[Red]) -> Iterator[Red | Group]:
        """Run some tests of the first run again, by themselves, and yield those that are steady as such."""
        tests, first = tuple(red.criterion.test for red in few), few[0].selection
        self.session.journal.stage(f"Running {len(tests):,} of the failing tests again")
        together = self._without_crashes(Selection(tests))[1]
        run, wider = self._run(together, 0), replace(first, without=(*first.without, *together.without))
        for test, red in zip(tests, few, strict=True):
            if test in together.without:
                yield self._steady(test, Selection((test,)))
            elif red.criterion.judge([run]).outcome == Outcome.FAILURE:
                yield self._steady(test, together)
            else:
                yield self._with_more_tests(test, wider, failed_here=True)

    def _what_ran(self, run: Run, selection: Selection) -> str:
        command = f"{self.command} (from {self.command.source})" if self.command.source else str(self.command)
        if not recorded(run).has_runner:
            return f"{command}, which does not report single tests"
        count = sum("::" in test for test in {*report_of(run, self.paths), *selection.without})
        if not count:
            return command
        return f"{command} collected {count:,}{' that failed in the report' * bool(selection.only)}"

    def _without_crashes(
        self, selection: Selection, *, first_run: bool = False
    ) -> tuple[list[str], Selection]:
        """The tests that fail, and the selection, both without those that take pytest down with them."""
        while True:
            run = self._run(selection, 0, first_run=first_run)
            tests = failed(report_of(run, self.paths))
            check_started(run, self.command)
            if (
                not died(run)
                or tests[0] in (SESSION, *selection.without)
                or len(selection.without) == _MOST_CRASHES
            ):
                return _asked_for(tests, selection), selection
            selection = replace(selection, without=(*selection.without, *tests))

    def _steady(self, test: str, selection: Selection, note: str = "") -> Red | Group:
        first = self._run(selection, 0)
        repeats = _QUICK_REPEATS if first.seconds < _QUICK_SECONDS else 1
        runs = tuple(self._run(selection, sample) for sample in range(repeats))
        criterion = FailingTest(test, self.paths).learnt(first)
        if all(criterion.judge([run]).outcome != Outcome.PASS for run in runs):
            return Red(criterion, selection, note, steady=True)
        return flaky(test, criterion.error)

    def _with_more_tests(self, test: str, whole: Selection, *, failed_here: bool) -> Red | Group:
        """Run a test among more tests, after it passed or failed in another way among fewer."""
        criterion = FailingTest(test, self.paths)
        judged = criterion.judge([self._run(whole, int(failed_here))])
        if judged.outcome == Outcome.FAILURE:
            return self._steady(test, whole, "It fails only beside other tests, so every run had them all.")
        if failed_here:
            return flaky(test, criterion.learnt(self._run(whole, 0)).error)
        note = (
            "It passes here. It is flaky, or the report's environment differs: give that one with --bad."
            if judged.outcome == Outcome.PASS
            else f"It {judged.error} here. Give the report's arguments, after --."
        )
        return Group((test,), Status.NOT_REPRODUCED, Kind.NOT_REPRODUCED, notes=(note,))

    def _run(self, selection: Selection, sample: int, *, first_run: bool = False) -> Run:
        """A real run. The runner keeps each sample, so asking again costs nothing."""
        program = self.program(selection)
        if first_run:
            watcher = functools.partial(report_progress, self.session.journal, first_run=True)
            program = replace(program, watcher=watcher)
        prober = replace(self.session.prober, program=program)
        with self.session.journal.busy("the tests"):
            return prober.run(self.candidate.recipe, REAL, program.timeout, sample)[1]


def _asked_for(failing: Sequence[str], selection: Selection) -> list[str]:
    """Those of the failing ids that are selected, or that kept a selected test from being collected."""
    selected = {*selection.only, *(holder for test in selection.only for holder in holders_of(test))}
    return [test for test in failing if test not in selection.without and (test in selected or not selected)]


def _missing(tests: Sequence[str], failing: Sequence[str], selection: Selection) -> list[str]:
    """Those of the tests that neither failed nor crashed, and that no failing file or folder holds."""
    red = {*failing, *selection.without}
    return [test for test in tests if red.isdisjoint((test, *holders_of(test)))]


def flaky(test: str, error: str) -> Group:
    note = "It both passed and failed with the same code and packages, so no change is blamed."
    return Group((test,), Status.INCONCLUSIVE, Kind.FLAKY, notes=(note,), error=error)
