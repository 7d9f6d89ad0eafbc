"""Walking the edges of the passing region of a grid, so that most cells need no run.

A row is a list with the outcome of each cell that was run, and None for the others.
"""

import itertools
import math
from collections.abc import Sequence

from firstbad.outcome import Outcome

GridRow = Sequence[Outcome | None]

_NARROWEST_STRIDE, _WIDEST_STRIDE = 3, 8


def wanted(rows: Sequence[GridRow]) -> list[tuple[int, int]]:
    """The row and the column of each cell that is worth a run now, the most useful first."""
    found = []
    for n, row in enumerate(rows):
        nearest = [rows[other] for other in sorted(range(len(rows)), key=lambda other: abs(other - n))[1:]]
        ends = [end for end in dict.fromkeys((len(row) - 1, 0)) if row[end] is None]
        between = (_between(row, low, high, nearest) for low, high in _gaps(row))
        found += [(n, column) for column in ends or between if column is not None]
    return found


def inferred(row: GridRow) -> dict[int, Outcome]:
    """The outcome of each cell that lies between two runs which agree."""
    return {
        column: outcome
        for low, high in _gaps(row)
        if (outcome := row[low]) is not None and outcome == row[high]
        for column in range(low + 1, high)
    }


def _between(row: GridRow, low: int, high: int, others: Sequence[GridRow]) -> int | None:
    passes = row[low] == Outcome.PASS
    if passes != (row[high] == Outcome.PASS):
        # An edge tends to lie where it lies in the next row.
        beside = (column for other in others for edge in _edges(other) for column in (edge, edge + 1))
        return next((column for column in beside if low < column < high), (low + high) // 2)
    for other in others:  # a window in one row may well be in all
        for start, end in itertools.pairwise(_edges(other)):
            inside = [column for column in ((start + 1 + end) // 2, start + 1, end) if low < column < high]
            if inside and (other[end] == Outcome.PASS) != passes:
                return inside[0]
    stride = min(max(math.ceil(len(row) / 3), _NARROWEST_STRIDE), _WIDEST_STRIDE)
    pieces = math.ceil((high - low) / stride)
    return low + (high - low) * (pieces // 2) // pieces if pieces > 1 else None


def _gaps(row: GridRow) -> list[tuple[int, int]]:
    known = (column for column, outcome in enumerate(row) if outcome is not None)
    return [(low, high) for low, high in itertools.pairwise(known) if high - low > 1]


def _edges(row: GridRow) -> list[int]:
    """The columns after which a row starts or stops to pass."""
    return [
        column
        for column, (one, other) in enumerate(itertools.pairwise(row))
        if one and other and (one == Outcome.PASS) != (other == Outcome.PASS)
    ]
