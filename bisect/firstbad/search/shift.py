"""Whether a metric moved, and on which side of the move a candidate lies, from as few runs as will do."""

from collections.abc import Sequence
from math import atan, cos, inf, pi, sin, sqrt
from statistics import fmean, median, variance
from typing import Literal

from firstbad.result import Spread

FEWEST = 3
MOST = 12
MOST_FOR_A_SIDE = 9
# `compare` is asked again after each run, and each look is another chance of a false alarm. The looks
# overlap so much that all of them together count as about this many.
LOOKS = 10


def spread(values: Sequence[float]) -> Spread:
    return Spread(median=median(values), low=min(values), high=max(values), runs=len(values))


def compare(old: Sequence[float], new: Sequence[float], confidence: float) -> bool | None:
    """Whether the two truly differ. None: measure more. False: enough was measured, and it is all noise."""
    runs = min(len(old), len(new))
    if runs >= 2 and len(set(old)) == len(set(new)) == 1:
        return old[0] != new[0]
    if runs < FEWEST:
        return None
    (old_centre, old_error, old_kept), (new_centre, new_error, new_kept) = _trimmed(old), _trimmed(new)
    error = sqrt(old_error + new_error)
    if error:
        # Welch's degrees of freedom: the two sides need not be equally noisy.
        freedom = 1 / sum(
            (e / (old_error + new_error)) ** 2 / (n - 1)
            for e, n in ((old_error, old_kept), (new_error, new_kept))
        )
        differ = _tail(abs(new_centre - old_centre) / error, round(freedom)) < (1 - confidence) / LOOKS
    else:
        differ = old_centre != new_centre and runs >= 2 * FEWEST
    return True if differ else False if runs >= MOST else None


def side(
    values: Sequence[float], old: Sequence[float], new: Sequence[float], confidence: float
) -> Literal["old", "new"] | None:
    """The end that a candidate's values resemble. None: measure it again."""
    if not values:
        return None
    centre, old_centre, new_centre = median(values), median(old), median(new)
    nearest: Literal["old", "new"] = "old" if abs(centre - old_centre) <= abs(centre - new_centre) else "new"
    near, far = (old, new) if nearest == "old" else (new, old)
    if len(values) >= MOST_FOR_A_SIDE or len({*values, *near}) == 1:
        return nearest
    # Noise of the usual size explains a value near an end. One far from both ends is an outlier or a
    # level of its own, and only more runs can tell which.
    gap = abs(new_centre - old_centre)
    if len(values) < FEWEST and any(abs(value - median(near)) > gap / 4 for value in values):
        return nearest if len(values) > 1 and len({*values}) == len({*near}) == len({*far}) == 1 else None
    # Fewer than five values are not trimmed, so one outlier among them would pass for noise.
    samples = (old, new, values) if len(values) > 4 else (old, new)
    groups = [(*_trimmed(group), len(group)) for group in samples if len(group) > 1]
    freedom = sum(kept - 1 for _, _, kept, _ in groups)
    if not freedom:
        return None
    noise = sqrt(sum(error * runs * (kept - 1) for _, error, kept, runs in groups) / freedom)
    error = noise * sqrt(1 / len(values) + 1 / len(far))
    distance = abs(centre - median(far))
    # A search asks about many candidates, and one wrong side spoils it.
    return nearest if _tail(distance / error if error else inf, freedom) < (1 - confidence) / LOOKS else None


def _trimmed(values: Sequence[float]) -> tuple[float, float, int]:
    """The mean without the outer quarters, its squared standard error (Yuen's), and how many values it uses."""
    ordered, runs = sorted(values), len(values)
    cut = runs // 4 if runs > 4 else 0
    kept = ordered[cut : runs - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    return fmean(kept), variance(winsorised) * (runs - 1) / (len(kept) * (len(kept) - 1)), len(kept)


def _tail(t: float, freedom: int) -> float:
    """The chance that Student's t lies further from zero than `t`. Whole degrees of freedom give a finite sum."""
    angle = atan(t / sqrt(freedom))
    odd = freedom % 2
    total, term = 0.0, cos(angle) if odd else 1.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 1 - ((angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total)
