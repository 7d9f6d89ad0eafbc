"""Where a steady search has yet to look, and what it believes about each such place.

A skip is a probe that showed neither side. Skips come in stretches, so the belief is that the candidates
between two like skips are skips too, and that an island is likelier between unlike ones.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from math import inf

from firstbad.outcome import Outcome
from firstbad.search.choose import Gap
from firstbad.search.evidence import all_reworded
from firstbad.search.graph import Graph
from firstbad.search.terms import Judgement

# What a candidate between two skips is worth, against one at the edge of a stretch.
BETWEEN_LIKE = 1 / 8
BETWEEN_UNLIKE = 1 / 2
# The long shots taken where the answer is already plausible without them.
A_FEW = 2


def bracketed(
    graph: Graph, suspects: Sequence[int], masses: Sequence[float], seen: Container[int], bound: float = inf
) -> Gap:
    """The gap between the old side and the new, with no skip in it.

    Only probes that leave at most `bound` suspects, whatever they show, are offered.
    """
    shares = _shares(graph, suspects, masses)
    if bound < len(suspects) - 1:
        even = [1.0] * len(suspects)
        counts = graph.ancestor_mass(suspects, even)
        safe = [
            n for n, count in zip(suspects, counts, strict=True) if len(suspects) - bound <= count <= bound
        ]
        if offered := {node: shares[node] for node in safe if node not in seen}:
            return Gap(offered)
        shares = _shares(graph, suspects, even)
    return Gap({node: share for node, share in shares.items() if node not in seen})


def around_skips(
    graph: Graph,
    suspects: Sequence[int],
    masses: Sequence[float],
    seen: Container[int],
    skips: Mapping[int, Judgement],
) -> list[Gap]:
    """The gaps below the skips, above them, and between them."""
    order = sorted(skips)
    total = sum(masses)
    groups: dict[tuple[int | None, int | None], dict[int, float]] = defaultdict(dict)
    around = graph.marks_around(suspects, {node: 1 << i for i, node in enumerate(order)})
    for node, mass, (older, newer) in zip(suspects, masses, around, strict=True):
        if node not in skips:
            below = order[older.bit_length() - 1] if older and newer else None
            above = (
                order[(newer & -newer).bit_length() - 1] if older and newer else order[0] if newer else None
            )
            # A guess about the culprit says nothing about where a stretch ends, so it counts for half.
            groups[below, above][node] = mass / total + 1 / len(suspects) if mass else 0.0

    allowance = _allowance(len(suspects))
    like_allowance = A_FEW if len(all_reworded(skips, order)) == len(order) else allowance
    gaps = []
    for (below, above), group in groups.items():
        # The change may also lie at the skip that closes the gap.
        closing = 0.0 if above is None else 2 / len(suspects)
        shares = _shares(graph, list(group), list(group.values()), closing)
        shares = {node: share for node, share in shares.items() if node not in seen}
        worth = sum(group.values())
        if below is None or above is None:
            gaps.append(Gap(shares, worth))
        elif skips[below] == skips[above]:
            gaps.append(Gap(shares, worth * BETWEEN_LIKE, like_allowance))
        else:
            gaps.append(Gap(shares, worth * BETWEEN_UNLIKE, 3 * allowance))
    return gaps


def beyond(path: Sequence[int], seen: Mapping[int, Judgement]) -> list[Gap]:
    """Where a pass may hide on `path`, which leads away from the bad end, its first node."""
    stops = [i for i, node in enumerate(path) if node in seen]
    last_failure = max(i for i in stops if seen[path[i]].outcome is Outcome.FAILURE)
    stops = [i for i in stops if i >= last_failure]
    gaps = []
    for start, end in pairwise(stops):
        near, far = seen[path[start]], seen[path[end]]
        shares = {path[i]: (i - start) / (end - start) for i in range(start + 1, end)}
        width = (end - start) / len(path)
        if near.outcome is Outcome.FAILURE and far.outcome is Outcome.ANOTHER:
            gaps.append(Gap(shares, 2.0))  # where the failure stopped is the likeliest place for a pass
        elif near.outcome is not far.outcome:
            gaps.append(Gap(shares, width))
        elif near.outcome is Outcome.UNTESTABLE:
            gaps.append(Gap(shares, width * BETWEEN_LIKE, _allowance(len(path))))
        elif near != far:
            gaps.append(Gap(shares, width * BETWEEN_LIKE, A_FEW))
    # The chance that the pass is further than d falls as 1/d, so halving the belief doubles the stride.
    reached = stops[-1] + 1
    gaps.append(Gap({path[i]: 1 - reached / (i + 1) for i in range(reached, len(path))}))
    return gaps


def _allowance(width: int) -> int:
    return width.bit_length() + 2


def _shares(
    graph: Graph, nodes: Sequence[int], masses: Sequence[float], closing: float = 0.0
) -> dict[int, float]:
    total = sum(masses) + closing or 1.0
    return {node: mass / total for node, mass in zip(nodes, graph.ancestor_mass(nodes, masses), strict=True)}
