"""What runs say about two unknown failure rates: a low one on the good side, a high one on the bad.

The rates are integrated out on a grid. The prior says that the good side probably never fails. If it does,
the two rates are probably far apart: people ask about the changes that they can notice.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, inf, log
from operator import mul
from typing import NamedTuple

from firstbad.search.choose import entropy

RATES = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 1.0)
NEVER_FAILS = 0.6
LOW_PRIOR = (0, 2, 4, 6, 6, 6, 5, 3, 2, 1, 0.5, 0.5, 0, 0, 0)  # otherwise
HIGH_PRIOR = (0, 0, 3, 5, 5, 7, 9, 9, 9, 9, 9, 9, 7, 4, 4)  # about even, given the steps of the grid
RAREST = 0.05
# A high rate lies at least this many steps of the grid above the low one. Closer rates count as equal.
APART = 2


class Tally(NamedTuple):
    failures: int = 0
    passes: int = 0


class Side(NamedTuple):
    """What to expect from a run on one side."""

    rate: float
    noise: float  # the entropy that would remain in its outcome if the rate were known


@dataclass(frozen=True)
class Fit:
    """How well a hypothesis explains the runs, and what it then expects."""

    log_likelihood: float
    good: Side
    bad: Side


def _joint_prior() -> list[list[float]]:
    """A row for each low rate, a column for each high one."""

    def weight(i: int, j: int) -> float:
        low, high = RATES[i], RATES[j]
        if j - i < APART:
            return 0.0
        # The squared distance between the rates, in units of the outcome's own spread.
        return LOW_PRIOR[i] * HIGH_PRIOR[j] * (high - low) ** 2 / ((low + high) * (2 - low - high))

    rows = [[weight(i, j) for j in range(len(RATES))] for i in range(1, len(RATES))]
    scale = (1 - NEVER_FAILS) / sum(map(sum, rows))
    never = [NEVER_FAILS * high / sum(HIGH_PRIOR) for high in HIGH_PRIOR]
    return [never, *([value * scale for value in row] for row in rows)]


_ROWS = _joint_prior()
_COLUMNS = list(zip(*_ROWS, strict=True))
_NOISES = [entropy(rate) for rate in RATES]


def fit_apart(good: Tally, bad: Tally) -> Fit:
    """The hypothesis that the bad side fails more often than the good."""
    good_scale, good_likelihoods, by_high, _ = _evidence(good)
    bad_scale, bad_likelihoods, _, by_low = _evidence(bad)
    lows, highs = list(map(mul, good_likelihoods, by_low)), list(map(mul, bad_likelihoods, by_high))
    total = min(sum(lows), sum(highs))  # the same, but for underflow
    if not total:
        return Fit(-inf, Side(0.0, 0.0), Side(1.0, 0.0))
    return Fit(good_scale + bad_scale + log(total), _expect(lows), _expect(highs))


def fit_equal(runs: Tally) -> Fit:
    """The hypothesis that every candidate fails equally often."""
    scale, likelihoods, _, _ = _evidence(runs)
    weights = list(map(mul, likelihoods, HIGH_PRIOR))
    if not sum(weights):
        return Fit(-inf, Side(0.0, 0.0), Side(0.0, 0.0))
    return Fit(scale + log(sum(weights) / sum(HIGH_PRIOR)), _expect(weights), _expect(weights))


def _expect(weights: list[float]) -> Side:
    total = sum(weights)
    return Side(sum(map(mul, weights, RATES)) / total, sum(map(mul, weights, _NOISES)) / total)


@lru_cache(maxsize=8192)
def _evidence(runs: Tally) -> tuple[float, list[float], list[float], list[float]]:
    """The logarithm of a common factor, against underflow; the likelihood of each rate; and that summed
    over the prior for each high rate if these are the good side's runs, and each low rate if the bad's."""
    logs = [_log_power(rate, runs.failures) + _log_power(1 - rate, runs.passes) for rate in RATES]
    scale = max(logs)
    likelihoods = [exp(value - scale) for value in logs]
    by_high = [sum(map(mul, column, likelihoods)) for column in _COLUMNS]
    by_low = [sum(map(mul, row, likelihoods)) for row in _ROWS]
    return scale, likelihoods, by_high, by_low


def _log_power(base: float, exponent: int) -> float:
    return exponent * log(base) if base else -inf if exponent else 0.0
