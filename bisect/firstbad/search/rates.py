"""What runs say about two unknown failure rates: a low one on the good side, a high one on the bad.

The rates are integrated out on a grid, under one of two priors. `WARY` decides. It says that the good side
probably never fails, and that if it does, the two rates are probably far apart: people ask about the changes
that they can notice. `HOPEFUL` all but assumes the usual flaky failure, and only chooses where to look.
The weights were fitted by simulation; `nox -s calibrate` checks them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, exp, inf, log, sqrt
from operator import mul
from typing import NamedTuple

from firstbad.outcome import Outcome

RATES = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 1.0)
NEVER_FAILS = 0.8
LOW_PRIOR = (0, 0, 5, 6, 1.5, 1.5, 1, 1, 1, 0.5, 0.3, 0.3, 0, 0, 0)  # otherwise
HIGH_PRIOR = (0, 0, 0.5, 7, 4, 4, 20, 9, 6, 6, 5, 5, 3, 2, 2)
# A high rate lies at least this many steps of the grid above the low one. Closer rates count as equal.
APART = 3
# How much of its weight `HOPEFUL` leaves to a pair of rates.
USUAL = {(0.0, 0.2): 0.5, (0.0, 0.3): 1.0, (0.0, 0.4): 0.5}
UNUSUAL = 0.05
RAREST = 0.05


class Tally(NamedTuple):
    failures: int = 0
    passes: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Tally":
        seen = list(outcomes)
        return cls(seen.count(Outcome.FAILURE), seen.count(Outcome.PASS))

    @property
    def runs(self) -> int:
        return self.failures + self.passes

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.failures + other.failures, self.passes + other.passes)


@dataclass(frozen=True)
class RateFit:
    """How well a hypothesis explains the runs, and the rates that it then expects."""

    log_likelihood: float
    good: float
    bad: float


class Prior:
    def __init__(self, emphasis: Callable[[float, float], float]) -> None:
        self._emphasis = emphasis
        self._rows = [
            [weight * emphasis(low, high) for high, weight in zip(RATES, row, strict=True)]
            for low, row in zip(RATES, _joint_weights(), strict=True)
        ]
        self._columns = list(zip(*self._rows, strict=True))
        # Most blocks of a search have the same runs on one side as they had a run ago.
        self._by_high = lru_cache(maxsize=4096)(lambda good: _sums(self._columns, good))
        self._by_low = lru_cache(maxsize=4096)(lambda bad: _sums(self._rows, bad))

    def apart(self, good: Tally, bad: Tally) -> RateFit:
        """The hypothesis that the bad side fails more often than the good."""
        (good_scale, good_likelihoods), (bad_scale, bad_likelihoods) = _likelihoods(good), _likelihoods(bad)
        lows = list(map(mul, good_likelihoods, self._by_low(bad)))
        highs = list(map(mul, bad_likelihoods, self._by_high(good)))
        total = min(sum(lows), sum(highs))  # the same, but for underflow
        if not total:
            return RateFit(-inf, 0.0, 1.0)
        return RateFit(good_scale + bad_scale + log(total), _mean(lows), _mean(highs))

    def equal(self, runs: Tally) -> RateFit:
        """The hypothesis that every candidate fails equally often."""
        scale, likelihoods = _likelihoods(runs)
        weights = [
            likelihood * weight * self._emphasis(rate, rate)
            for likelihood, weight, rate in zip(likelihoods, HIGH_PRIOR, RATES, strict=True)
        ]
        if not sum(weights):
            return RateFit(-inf, 0.0, 0.0)
        return RateFit(scale + log(sum(weights) / sum(HIGH_PRIOR)), _mean(weights), _mean(weights))


def _joint_weights() -> list[list[float]]:
    """Return the prior of each two rates: a row for each low rate, a column for each high one."""

    def weight(i: int, j: int) -> float:
        low, high = RATES[i], RATES[j]
        if j - i < APART:
            return 0.0
        # The distance between the rates, in units of the outcome's own spread.
        return LOW_PRIOR[i] * HIGH_PRIOR[j] * (high - low) / sqrt((low + high) * (2 - low - high))

    rows = [[weight(i, j) for j in range(len(RATES))] for i in range(1, len(RATES))]
    scale = (1 - NEVER_FAILS) / sum(map(sum, rows))
    never = [NEVER_FAILS * high / sum(HIGH_PRIOR) for high in HIGH_PRIOR]
    return [never, *([value * scale for value in row] for row in rows)]


WARY = Prior(lambda low, high: 1.0)
HOPEFUL = Prior(lambda low, high: USUAL.get((low, high), UNUSUAL))


def patience(confidence: float) -> int:
    """The passes in a row after which even a rare failure should have shown."""
    return ceil(log(1 - confidence) / log(1 - RAREST))


def chance_of_bad(runs: Tally, good: Tally, bad: Tally) -> float:
    """Return the chance that the runs come from the bad side and not from the good, given runs of each."""
    return _share(WARY.apart(good, bad.plus(runs)), WARY.apart(good.plus(runs), bad))


def chance_apart(good: Tally, bad: Tally) -> float:
    """Return the chance that the bad side fails more often than the good, and not equally often."""
    return _share(WARY.apart(good, bad), WARY.equal(good.plus(bad)))


def _share(one: RateFit, other: RateFit) -> float:
    scale = max(one.log_likelihood, other.log_likelihood)
    weight = exp(one.log_likelihood - scale)
    return weight / (weight + exp(other.log_likelihood - scale))


def _mean(weights: list[float]) -> float:
    return sum(map(mul, weights, RATES)) / sum(weights)


def _sums(lines: Iterable[Iterable[float]], runs: Tally) -> list[float]:
    _, likelihoods = _likelihoods(runs)
    return [sum(map(mul, line, likelihoods)) for line in lines]


@lru_cache(maxsize=8192)
def _likelihoods(runs: Tally) -> tuple[float, list[float]]:
    """The logarithm of a common factor, against underflow, and the likelihood of each rate."""
    logs = [_log_power(rate, runs.failures) + _log_power(1 - rate, runs.passes) for rate in RATES]
    scale = max(logs)
    return scale, [exp(value - scale) for value in logs]


def _log_power(base: float, exponent: int) -> float:
    return exponent * log(base) if base else -inf if exponent else 0.0
