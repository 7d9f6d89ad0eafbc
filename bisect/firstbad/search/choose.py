"""Choosing the probes that teach most for their cost. Every kind of search ends here."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, log2


def entropy(p: float) -> float:
    """Return the entropy of a coin, in bits."""
    return -p * log2(p) - (1 - p) * log2(1 - p) if 0 < p < 1 else 0.0


@dataclass(frozen=True)
class Gap:
    """Candidates among which something changes, and the belief about where."""

    shares: Mapping[int, float]  # for each, the chance that the change lies at it or before it
    worth: float = 1.0  # against the other gaps
    # A gap that probably hides nothing is probed only until so many long shots have been taken in all.
    allowance: float = inf


@dataclass
class _Cell:
    """The part of a gap between two probes that are already chosen."""

    gap: Gap
    low: float
    high: float
    nodes: list[int]
    probes: int = 0

    def claim(self) -> float:
        return self.gap.worth * (self.high - self.low) / (self.probes + 1)


def choose(
    gaps: Sequence[Gap], count: int, running: Sequence[int], cost: Callable[[int], float], long_shots: int
) -> list[tuple[int, Gap]]:
    """Up to `count` probes that, with those `running`, cut the belief into equal parts."""
    chosen: list[tuple[int, Gap]] = []
    taken = set(running)
    while len(chosen) < count:
        cells = [cell for gap in gaps if long_shots < gap.allowance for cell in _cells(gap, taken)]
        if not cells:
            break
        best = max(cells, key=_Cell.claim)
        for _ in range(count - len(chosen)):
            if roomy := [cell for cell in cells if cell.probes < len(cell.nodes)]:
                max(roomy, key=_Cell.claim).probes += 1
        node = _first_cut(best, cost)
        chosen.append((node, best.gap))
        taken.add(node)
        long_shots += best.gap.allowance < inf
    return chosen


def _cells(gap: Gap, taken: set[int]) -> list[_Cell]:
    cuts = sorted(gap.shares[node] for node in taken if node in gap.shares)
    cells = [_Cell(gap, low, high, []) for low, high in zip([0.0, *cuts], [*cuts, 1.0], strict=True)]
    for node, share in gap.shares.items():
        if node not in taken:
            cells[bisect_left(cuts, share)].nodes.append(node)
    return [cell for cell in cells if cell.nodes]


def _first_cut(cell: _Cell, cost: Callable[[int], float]) -> int:
    """The lowest of the cell's probes, supposing that the others will cut the rest evenly."""
    shares, low, width = cell.gap.shares, cell.low, cell.high - cell.low or 1.0
    rest = log2(cell.probes)

    def bits_per_cost(node: int) -> float:
        share = (shares[node] - low) / width
        return (entropy(share) + (1 - share) * rest) / cost(node)

    return max(cell.nodes, key=bits_per_cost)
