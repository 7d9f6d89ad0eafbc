"""Which red tests are followed, and which of the others share a culprit that was found."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation
from firstbad.observe.prober import Prober
from firstbad.observe.runner import installed
from firstbad.observe.shortcuts import REAL, Shortcut
from firstbad.outcome import Outcome
from firstbad.store.cache import digest
from firstbad.suite.criterion import FailingTest, Pytest, died, report_of
from firstbad.suite.red import Red
from firstbad.suite.today import Selection

FEW = 12  # tests that are followed on the same runs
_FOR_EACH_ERROR = 2
_RUNS_WITH_ANOTHER_ERROR = 3  # in each environment, since nothing shows yet that this error is steady


def choose_few(tests: Sequence[Red], scale: int) -> list[Red]:
    """Return a few tests for each of the commonest errors, in their order. `scale` multiplies the limits."""
    if len(tests) <= FEW * scale:
        return list(tests)
    by_error = defaultdict[object, list[str]](list)
    for red in tests:
        by_error[red.criterion.error_key].append(red.criterion.test)
    commonest = sorted(by_error.values(), key=len, reverse=True)
    chosen = set([test for alike in commonest for test in alike[: _FOR_EACH_ERROR * scale]][: FEW * scale])
    return [red for red in tests if red.criterion.test in chosen]


@dataclass(frozen=True)
class Sharing:
    """Runs other red tests in the environments on which the answer for a followed test rests."""

    prober: Prober
    program: Callable[[Selection], Pytest]
    followed: FailingTest
    evidence: Sequence[Observation]

    def alike(self, others: list[Red], steady: Iterable[Red]) -> list[Red]:
        """Return those of `others` that fare alike. `steady` tests were repeated, and have this culprit."""
        errors = {red.criterion.error_key for red in steady}
        others = self._alike(others, range(1))
        doubtful = [red for red in others if red.criterion.error_key not in errors]
        repeated = {red.criterion.test for red in self._alike(doubtful, range(_RUNS_WITH_ANOTHER_ERROR))}
        return [red for red in others if red.criterion.error_key in errors or red.criterion.test in repeated]

    def _alike(self, tests: list[Red], samples: range) -> list[Red]:
        """Keep the tests that have the expected outcome in every environment.

        Tests can affect each other, so those that are left have run with the same others everywhere.
        """
        expected, count = self._expected(), 0
        while len(tests) != count:
            count = len(tests)
            for sample in samples:
                for recipe, outcome in expected:
                    tests = self._showing(outcome, tests, recipe, sample)
        return tests

    def _expected(self) -> list[tuple[Recipe, Outcome]]:
        """Each environment once. Late passes come first, as tests with other culprits drop out there."""
        expected = {}
        for seen in (seen for seen in reversed(self.evidence) if not seen.run.untestable):
            laid = Shortcut.LAID in seen.shortcuts
            recipe = (laid and self.prober.installable(seen.candidate)) or seen.recipe
            outcome = self.followed.judge(seen.runs).outcome
            expected[digest(installed(recipe)), outcome] = recipe, outcome
        return sorted(expected.values(), key=lambda pair: pair[1] != Outcome.PASS)

    def _showing(self, outcome: Outcome, tests: list[Red], recipe: Recipe, sample: int) -> list[Red]:
        while tests:
            program = self.program(Selection(tuple(red.criterion.test for red in tests)))
            with self.prober.journal.busy("pytest"):
                run = replace(self.prober, program=program).run(recipe, REAL, program.timeout, sample)[1]
            crashed = report_of(run, self.followed.paths) if died(run) else {}
            survivors = [red for red in tests if red.criterion.test not in crashed]
            if len(survivors) == len(tests):
                return [red for red in tests if red.criterion.judge([run]).outcome == outcome]
            tests = survivors
        return []
