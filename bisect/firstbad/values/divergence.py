"""The first module whose output differs between two runs while its inputs agree."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from firstbad.result import Divergence, Point, Values
from firstbad.values.calls import TOLERANCES

MOST_POINTS = 120

Key = tuple[str, int]  # a module's name, and how often it was called before


@dataclass(frozen=True)
class Sample:
    """A tensor's summary, and where some of its values lie, as float64."""

    values: Values
    start: int
    count: int


@dataclass(frozen=True)
class ModuleCall:
    name: str
    inputs: dict[str, tuple[Sample, ...]]
    weights: dict[str, tuple[Sample, ...]]
    outputs: tuple[Sample, ...]


@dataclass(frozen=True)
class Sampled:
    """One run's calls of modules, in the order in which they ended."""

    calls: tuple[ModuleCall, ...] = ()
    left_out: int = 0
    data: bytes = b""

    @property
    def by_key(self) -> dict[Key, ModuleCall]:
        seen, keyed = Counter[str](), {}
        for call in self.calls:
            keyed[call.name, seen[call.name]] = call
            seen[call.name] += 1
        return keyed


@dataclass(frozen=True)
class _Gap:
    size: float  # the largest difference, as a share of the values' size; 1 at most
    is_beyond_rounding: bool
    passing: Values
    failing: Values


def first_divergence(passing: Sampled, failing: Sampled) -> Divergence | None:
    """Compare the calls that both runs made, in the failing run's order."""
    earlier, points, first = passing.by_key, list[Point](), None

    def gaps(old: Sequence[Sample], new: Sequence[Sample]) -> list[_Gap]:
        return [_gap(*pair, passing.data, failing.data) for pair in zip(old, new, strict=False)]

    def differ(old: Mapping[str, Sequence[Sample]], new: Mapping[str, Sequence[Sample]]) -> bool:
        shared = (gap for name in old.keys() & new.keys() for gap in gaps(old[name], new[name]))
        return any(gap.is_beyond_rounding for gap in shared)

    for (name, number), new in failing.by_key.items():
        old = earlier.get((name, number))
        if not (old and (outputs := gaps(old.outputs, new.outputs))):
            continue
        gap = max(outputs, key=lambda gap: (gap.is_beyond_rounding, gap.size))
        is_first = first is None and gap.is_beyond_rounding and not differ(old.inputs, new.inputs)
        points.append(Point(name, float(f"{gap.size:.2g}"), is_first))
        if is_first:
            first = Divergence(name, "module", gap.passing, gap.failing, points[-1].difference, number + 1)
            first = replace(first, weights_differ=differ(old.weights, new.weights))
    return first and replace(first, along=_thinned(points), left_out=tuple(_left_out(passing, failing)))


def _gap(old: Sample, new: Sample, old_data: bytes, new_data: bytes) -> _Gap:
    was, now = old.values, new.values
    if (was.shape, was.nans, was.infinities) != (now.shape, now.nans, now.infinities):
        return _Gap(1, True, was, now)
    count = min(old.count, new.count)
    # What the summary holds covers the values that the sample lacks.
    before, after = (
        np.append(
            np.frombuffer(data, "<f8", count, sample.start), [side.low or 0, side.high or 0, side.mean or 0]
        )
        for sample, side, data in ((old, was, old_data), (new, now, new_data))
    )
    finite = np.isfinite(before)
    if not np.array_equal(
        np.where(finite, 0, before), np.where(np.isfinite(after), 0, after), equal_nan=True
    ):
        return _Gap(1, True, was, now)
    before, after = before[finite], after[finite]
    sizes = np.abs(before[before != 0])
    with np.errstate(all="ignore"):
        shares = np.abs(after - before) / (np.abs(before) + (np.median(sizes) if sizes.size else 0))
    size = min(float(np.nan_to_num(shares).max()), 1)
    # A module rounds many times over, where an operator does so once.
    tolerance = 4 * max(TOLERANCES.get(side.dtype, 0) for side in (was, now))
    return _Gap(size, size > tolerance, was, now)


def _thinned(points: Sequence[Point]) -> tuple[Point, ...]:
    """Keep of each stretch of calls the one that differs most, or that is the first to."""
    step = math.ceil(len(points) / MOST_POINTS)
    stretches = (points[start : start + step] for start in range(0, len(points), step))
    return tuple(max(stretch, key=lambda point: (point.is_first, point.difference)) for stretch in stretches)


def _left_out(passing: Sampled, failing: Sampled) -> Iterator[str]:
    outputs = (sample for side in (passing, failing) for call in side.calls for sample in call.outputs)
    if counts := [sample.count for sample in outputs if sample.count < math.prod(sample.values.shape)]:
        yield f"Large tensors were compared by their range, their mean and at least {min(counts):,} values."
    if later := max(passing.left_out, failing.left_out):
        yield f"The last {later:,} calls of modules were not compared."
    if alone := len(failing.by_key.keys() ^ passing.by_key.keys()):
        yield f"Calls of modules that only one side makes were not compared: {alone:,}."
