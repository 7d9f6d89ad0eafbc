"""What runs say about two unknown failure rates: a low one on the good side, a high one on the bad.

The rates are integrated out on a grid. Half of the prior says that the good side never fails, and some
that the bad side always does, because both are common; the rest is spread out.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import exp, inf, log
from typing import NamedTuple

RATES = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 1.0)
LOW_PRIOR = (40, 6, 6, 6, 5, 5, 5, 4, 3, 2, 1, 1, 0, 0, 0)
HIGH_PRIOR = (0, 0, 3, 5, 5, 7, 9, 9, 9, 9, 9, 9, 7, 4, 12)
RAREST = 0.05
# A high rate lies at least this many steps of the grid above the low one. Closer rates count as equal.
APART = 2


class Tally(NamedTuple):
    failures: int = 0
    passes: int = 0


@dataclass(frozen=True)
class Fit:
    """How well a hypothesis explains the runs, and the rates that it then expects."""

    log_likelihood: float
    low: float
    high: float


@lru_cache(maxsize=4096)
def fit_apart(good: Tally, bad: Tally) -> Fit:
    """The hypothesis that the bad side fails more often than the good."""
    good_scale, lows = _weigh(good, LOW_PRIOR)
    bad_scale, highs = _weigh(bad, HIGH_PRIOR)
    total = low = high = below = below_rates = 0.0
    for low_rate, low_weight, rate, weight in zip(RATES, lows, RATES[APART:], highs[APART:], strict=False):
        below += low_weight
        below_rates += low_weight * low_rate
        total += weight * below
        low += weight * below_rates
        high += weight * below * rate
    if not total:
        return Fit(-inf, 0.0, 1.0)
    return Fit(good_scale + bad_scale + log(total) - log(_PRIOR_APART), low / total, high / total)


def fit_equal(runs: Tally) -> Fit:
    """The hypothesis that every candidate fails equally often."""
    scale, weights = _weigh(runs, HIGH_PRIOR)
    total = sum(weights)
    rate = sum(rate * weight for rate, weight in zip(RATES, weights, strict=True)) / total
    return Fit(scale + log(total / sum(HIGH_PRIOR)), rate, rate)


@lru_cache(maxsize=4096)
def _weigh(runs: Tally, prior: tuple[int, ...]) -> tuple[float, list[float]]:
    """Prior times likelihood at each rate, with the logarithm of a common factor, against underflow."""
    logs = [
        _log_power(weight, 1) + _log_power(rate, runs.failures) + _log_power(1 - rate, runs.passes)
        for rate, weight in zip(RATES, prior, strict=True)
    ]
    scale = max(logs)
    return scale, [exp(value - scale) for value in logs]


def _log_power(base: float, exponent: int) -> float:
    return exponent * log(base) if base else -inf if exponent else 0.0


_PRIOR_APART = sum(
    below * high for below, high in zip(accumulate(LOW_PRIOR), HIGH_PRIOR[APART:], strict=False)
)
