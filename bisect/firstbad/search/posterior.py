"""The belief after some flaky runs: where the boundary is, or that there is none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp

from firstbad.search.choose import entropy
from firstbad.search.graph import Graph
from firstbad.search.rates import Fit, Side, Tally, fit_apart, fit_equal

# The prior chance that the two sides do not differ at all.
NO_BOUNDARY = 0.05


@dataclass(frozen=True)
class Block:
    """Candidates that the runs so far cannot tell apart as the boundary."""

    nodes: list[int]
    bits: int  # the tested candidates on its new side
    chance: float
    old: Side
    new: Side
    one_sided: bool  # every run lies on the same side of it, so it looks just like no boundary


@dataclass(frozen=True)
class Posterior:
    chances: list[float]  # of each node being the boundary
    blocks: list[Block]
    no_boundary: float
    common: Side  # if there is none


def partition(graph: Graph, tested: Sequence[int]) -> dict[int, list[int]]:
    """The nodes, grouped by which of `tested` (as bits) descend from them."""
    nodes = range(len(graph))
    marks = {node: 1 << i for i, node in enumerate(tested) if node >= 0}
    groups: dict[int, list[int]] = defaultdict(list)
    for node, (_, newer) in zip(nodes, graph.marks_around(nodes, marks), strict=True):
        groups[newer].append(node)
    return groups


def infer(
    prior: Sequence[float], groups: Mapping[int, list[int]], tallies: Sequence[Tally], fix: bool
) -> Posterior:
    """Bayes' rule. `tallies` are in the order of the bits of `groups`."""
    everything = Tally(sum(t.failures for t in tallies), sum(t.passes for t in tallies))
    equal = fit_equal(everything)
    fits: list[tuple[Fit, bool]] = []
    for bits in groups:
        failures = passes = 0
        for i, tally in enumerate(tallies):
            if bits >> i & 1:
                failures += tally.failures
                passes += tally.passes
        new = Tally(failures, passes)
        old = Tally(everything.failures - failures, everything.passes - passes)
        fits.append((fit_apart(new, old) if fix else fit_apart(old, new), everything in (old, new)))

    scale = max(equal.log_likelihood, *(fit.log_likelihood for fit, _ in fits))
    factors = [exp(fit.log_likelihood - scale) * (1 - NO_BOUNDARY) for fit, _ in fits]
    masses = [
        factor * sum(map(prior.__getitem__, nodes))
        for factor, nodes in zip(factors, groups.values(), strict=True)
    ]
    none = exp(equal.log_likelihood - scale) * NO_BOUNDARY
    total = sum(masses) + none

    chances = [0.0] * len(prior)
    blocks = []
    for (bits, nodes), (fit, one_sided), factor, mass in zip(
        groups.items(), fits, factors, masses, strict=True
    ):
        for node in nodes:
            chances[node] = prior[node] * factor / total
        sides = (fit.bad, fit.good) if fix else (fit.good, fit.bad)
        blocks.append(Block(nodes, bits, mass / total, *sides, one_sided))
    return Posterior(chances, blocks, none / total, equal.bad)


def information(
    graph: Graph, posterior: Posterior, tested: Sequence[int], shares: Sequence[float]
) -> list[float]:
    """The bits that a run of each node tells about the boundary and the rates; last, a run outside's.

    That is the entropy of the outcome, less what it would be with those known. Both start from
    the old side's, and each block among the node's ancestors moves them by its part of the node's share.
    """
    blocks, none, common = posterior.blocks, posterior.no_boundary, posterior.common
    outside = (
        none * common.rate + sum(block.chance * block.old.rate for block in blocks),
        none * common.noise + sum(block.chance * block.old.noise for block in blocks),
    )
    moves = [(b.new.rate - b.old.rate, b.new.noise - b.old.noise) for b in blocks]
    move_of = {node: move for block, move in zip(blocks, moves, strict=True) for node in block.nodes}
    # At a merge, the other parent's share is moved as the merge's own block would. Summing afresh at
    # tested nodes keeps that error from drawing run after run to the same place.
    afresh = {} if graph.is_line else {node: 1 << i for i, node in enumerate(tested)}
    expected: list[tuple[float, float]] = []
    for node, parents in enumerate(graph.parents):
        (rate, noise), share = outside, shares[node]
        if node in afresh:
            for block, (more_rate, more_noise) in zip(blocks, moves, strict=True):
                if block.bits & afresh[node]:
                    rate, noise = rate + block.chance * more_rate, noise + block.chance * more_noise
        else:
            if parents and (parent := max(parents)) >= 0:
                (rate, noise), share = expected[parent], share - shares[parent]
            more_rate, more_noise = move_of[node]
            rate, noise = rate + share * more_rate, noise + share * more_noise
        expected.append((rate, noise))
    return [max(entropy(rate) - noise, 0.0) for rate, noise in (*expected, outside)]
