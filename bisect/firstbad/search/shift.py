"""Whether a metric moved, and on which side of the move a candidate lies, from as few runs as will do."""

from collections.abc import Sequence
from math import atan, comb, cos, pi, sin, sqrt
from statistics import fmean, median, variance
from typing import Literal, NamedTuple

from firstbad.result import Spread

FEWEST = 3
FEWEST_TO_TRIM = 5
MOST = 12
MOST_FOR_A_SIDE = 9
LEAST_SAVING = 0.1  # of time or memory, for a candidate to count as better when no good end says what is
# `compare` is asked again after each run, and each look is another chance of a false alarm. The looks
# overlap so much that all of them together count as about this many.
LOOKS = 10


def spread(values: Sequence[float]) -> Spread:
    return Spread(median=median(values), low=min(values), high=max(values), runs=len(values))


def compare(old: Sequence[float], new: Sequence[float], confidence: float) -> bool | None:
    """Whether the two truly differ. None: measure more. False: enough was measured, and it is all noise."""
    runs = min(len(old), len(new))
    if runs >= 2 and _exact(old, new):
        return old[0] != new[0]
    risk = (1 - confidence) / LOOKS
    if runs >= FEWEST and (_differ(old, new, risk) or _differ_in_pairs(old, new, risk)):
        return True
    return False if runs >= MOST else None


def side_in_turns(
    values: Sequence[float], old: Sequence[float], new: Sequence[float], confidence: float
) -> Literal["old", "new"] | None:
    """The end that a candidate resembles, once it clearly differs from the other. All were run in turns."""
    if not values:
        return None
    to_old, to_new = (median(abs(a - b) for a, b in zip(values, end, strict=True)) for end in (old, new))
    # A search asks about many candidates, and one wrong side spoils it.
    if compare(values, new if to_old <= to_new else old, 1 - (1 - confidence) / LOOKS):
        return "old" if to_old <= to_new else "new"
    return None


def side(
    values: Sequence[float], old: Sequence[float], new: Sequence[float], confidence: float
) -> Literal["old", "new"] | None:
    """The end that a candidate's values resemble. None: measure it again."""
    if not values:
        return None
    centre = median(values)
    is_old = abs(centre - median(old)) <= abs(centre - median(new))
    near, far = (old, new) if is_old else (new, old)
    settled = (
        len(values) >= MOST_FOR_A_SIDE
        or _exact([*values, *near])
        or (len(values) > 1 and _exact(values, old, new))
        # A search asks about many candidates, and one wrong side spoils it.
        or _unlike(values, near, far, (1 - confidence) / LOOKS)
    )
    return ("old" if is_old else "new") if settled else None


def is_enough_alone(values: Sequence[float]) -> bool:
    """Whether an end with no other to compare it with has been measured enough."""
    return len(values) >= MOST or (len(values) >= FEWEST and _exact(values))


def departs(values: Sequence[float], end: Sequence[float], confidence: float, *, cost: bool) -> bool | None:
    """Whether a candidate differs from the only end; a `cost` must be lower. None: measure it again."""
    centre = median(values)
    if centre > (1 - LEAST_SAVING) * median(end) if cost else min(end) <= centre <= max(end):
        return False if len(values) >= FEWEST or _exact(end) else None
    return compare(end, values, confidence)


class _Trimmed(NamedTuple):
    """A sample without its outer quarters, where a busy machine's timings end up."""

    mean: float
    error: float  # the squared standard error of that mean, by Yuen's formula
    freedom: int
    runs: int


def _trim(values: Sequence[float]) -> _Trimmed:
    runs = len(values)
    cut = runs // 4 if runs >= FEWEST_TO_TRIM else 0
    kept = sorted(values)[cut : runs - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = variance(winsorised) * (runs - 1) / (len(kept) * (len(kept) - 1))
    return _Trimmed(fmean(kept), error, len(kept) - 1, runs)


def _exact(*samples: Sequence[float]) -> bool:
    return all(len(set(sample)) == 1 for sample in samples)


def _differ(old: Sequence[float], new: Sequence[float], risk: float) -> bool:
    """Welch's test on trimmed means: the two sides need not be equally noisy."""
    one, other = _trim(old), _trim(new)
    error = one.error + other.error
    if not error:  # coarse values, which may have repeated by luck
        return one.mean != other.mean and min(one.runs, other.runs) >= 2 * FEWEST
    freedom = 1 / sum((sample.error / error) ** 2 / sample.freedom for sample in (one, other))
    return _tail(abs(one.mean - other.mean) / sqrt(error), round(freedom)) < risk


def _differ_in_pairs(old: Sequence[float], new: Sequence[float], risk: float) -> bool:
    """The sign test, for values taken in turns: a machine's load stretches both of a pair alike."""
    rises = [b > a for a, b in zip(old, new, strict=False) if a != b]
    exceptions = min(rises.count(True), rises.count(False))
    # Whole counts pass the mark at few of the looks, so it may take twice the risk: one tail, not two.
    return sum(comb(len(rises), n) for n in range(exceptions + 1)) / 2.0 ** len(rises) < risk


def _unlike(values: Sequence[float], near: Sequence[float], far: Sequence[float], risk: float) -> bool:
    """Whether the values lie too far from the `far` end for noise to explain."""
    # A value far from both ends is an outlier or a level of its own, and only more runs can tell which.
    reach = abs(median(near) - median(far)) / 4
    if len(values) < FEWEST and any(abs(value - median(near)) > reach for value in values):
        return False
    # One outlier among values too few to trim would pass for noise.
    samples = (near, far, values) if len(values) >= FEWEST_TO_TRIM else (near, far)
    trimmed = [_trim(sample) for sample in samples if len(sample) > 1]
    freedom = sum(sample.freedom for sample in trimmed)
    if not freedom:
        return False
    pooled = sum(sample.error * sample.runs * sample.freedom for sample in trimmed) / freedom
    error = sqrt(pooled * (1 / len(values) + 1 / len(far)))
    return not error or _tail(abs(median(values) - median(far)) / error, freedom) < risk


def _tail(t: float, freedom: int) -> float:
    """The chance that Student's t lies further from zero than `t`: a finite sum, for whole `freedom`."""
    angle = atan(t / sqrt(freedom))
    odd = freedom % 2
    total, term = 0.0, cos(angle) if odd else 1.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 1 - ((angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total)
