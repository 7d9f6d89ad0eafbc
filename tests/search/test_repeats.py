from functools import reduce

import pytest

from firstbad.outcome import Outcome
from firstbad.search.repeats import AMPLE, Agreement, allowance, due

PASS, FAILURE = Outcome.PASS, Outcome.FAILURE
CONFIRMED_ONCE = Agreement(failures=1, passes=1, other_failures=1, other_passes=1)


def after(sides):
    return reduce(Agreement.after, sides, CONFIRMED_ONCE)


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.6, 0.9])
@pytest.mark.parametrize(
    "agreed", [CONFIRMED_ONCE, Agreement(1, 9, 1, 1), Agreement(4, 2), Agreement(5, 5, 3, 0)]
)
def test_at_no_rate_is_chance_likelier_than_stated(agreed, rate):
    passing_side_is_bad = rate ** (agreed.failures + agreed.other_failures) * (1 - rate) ** agreed.passes
    failing_side_is_good = rate**agreed.failures * (1 - rate) ** (agreed.passes + agreed.other_passes)
    assert max(passing_side_is_bad, failing_side_is_good) <= 1 - agreed.confidence + 1e-12


def test_a_side_that_never_ran_proves_nothing():
    assert (
        Agreement(9, 0, 1, 1).confidence
        == Agreement(0, 9, 1, 1).confidence
        == Agreement(0, 0).confidence
        == 0
    )


def test_cheap_runs_go_on_to_the_goal_and_no_further():
    sides = due(CONFIRMED_ONCE, {PASS: 0.01, FAILURE: 0.01}, allowance(1), AMPLE)
    assert after(sides[:-1]).confidence < AMPLE <= after(sides).confidence
    assert len(sides) == 8


@pytest.mark.parametrize("cost", [0.1, 1, 4.4, 60])
def test_repeats_stay_within_a_quarter_of_the_search(cost):
    assert cost * len(due(CONFIRMED_ONCE, {PASS: cost, FAILURE: cost}, allowance(12), AMPLE)) <= 3


def test_beside_a_hang_the_passing_side_is_repeated_while_that_tells_something():
    sides = due(CONFIRMED_ONCE, {PASS: 0.001, FAILURE: 10}, 5, AMPLE)
    assert set(sides) == {PASS}
    assert len(sides) < 20
    assert after(sides).confidence > 0.95
