import random

import pytest

from firstbad.result import Spread
from firstbad.search.shift import _tail, compare, side, spread


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([], [], None),
        ([1], [9], None),
        ([0, 0], [-1, -1], True),
        ([0, 0], [0, 0], False),
        ([1.0, 1.1], [9.0, 9.1], None),
        ([1.0, 1.1, 1.05], [9.0, 9.4, 9.1], True),
        ([1.0, 1.1, 1.05], [1.2, 1.0, 1.3], None),
        ([1.0, 1.1, 30, 1.05, 1.02], [2.0, 2.1, 2.05, 2.02, 2.04], True),
        ([1, 9, 3, 27] * 2, [2, 18, 6, 54] * 2, True),
        ([1, 2, 3] * 4, [3, 1, 2] * 4, False),
        ([5] * 11 + [6], [5] * 12, False),
    ],
)
def test_compare(old, new, expected):
    assert compare(old, new, 0.95) is expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], None),
        ([1.02], "old"),
        ([9.3], "new"),
        ([4.0], None),
        ([40.0], None),
        ([40.0, 1.0, 1.1], "old"),
        ([0, 9, 1, 8, 2, 7, 4, 4, 4], "old"),
    ],
)
def test_side(values, expected):
    assert side(values, [1.0, 1.1, 1.05], [9.0, 9.4, 9.1], 0.95) == expected


def test_exact_values_need_one_run_at_an_end_and_two_between():
    assert [side(values, [0, 0], [-8, -8], 0.95) for values in ([-8], [-3], [-3, -3])] == ["new", None, "old"]


def measure_ends(noise, shift):
    old, new = [], []
    while (differ := compare(old, new, 0.95)) is None:
        old.append(noise())
        new.append(noise() + shift)
    return differ, old, new


@pytest.mark.parametrize("outliers", [0, 0.1])
def test_noise_alone_is_rarely_called_a_shift(outliers):
    rng = random.Random(0)
    trials = [measure_ends(lambda: rng.gauss(0, 1) + 50 * (rng.random() < outliers), 0) for _ in range(200)]
    assert sum(differ for differ, _, _ in trials) <= 10


def test_a_clear_shift_is_seen_and_candidates_are_placed():
    rng = random.Random(0)
    for i in range(100):
        differ, old, new = measure_ends(lambda: rng.gauss(0, 1), 6)
        values = []
        while (placed := side(values, old, new, 0.95)) is None:
            values.append(rng.gauss(6 * (i % 2), 1))
        assert (differ, placed) == (True, ["old", "new"][i % 2])


@pytest.mark.parametrize(("t", "freedom"), [(12.706, 1), (4.303, 2), (3.182, 3), (2.571, 5), (2.228, 10)])
def test_students_tail(t, freedom):
    assert _tail(t, freedom) == pytest.approx(0.05, abs=1e-4)


def test_spread():
    assert spread([3, -1, 0]) == Spread(median=0, low=-1, high=3, runs=3)
