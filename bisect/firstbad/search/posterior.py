"""The belief after some flaky runs: where the boundary is, or that there is none."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, log

from firstbad.search.choose import entropy
from firstbad.search.graph import Graph
from firstbad.search.rates import Prior, Tally

# The prior chance that the two sides do not differ at all.
NO_BOUNDARY = 0.01


@dataclass(frozen=True)
class Block:
    """Candidates that the runs so far cannot tell apart as the boundary."""

    nodes: list[int]
    bits: int  # the tested candidates on its new side
    chance: float
    log_likelihood: float
    old: float  # the failure rate that it expects on that side
    new: float
    one_sided: bool  # every run lies on the same side of it, so it looks just like no boundary


@dataclass(frozen=True)
class Posterior:
    chances: list[float]  # of each node being the boundary
    blocks: list[Block]
    no_boundary: float
    common: float  # the failure rate if there is none

    @property
    def best(self) -> Block:
        return max(self.blocks, key=lambda block: block.chance)


def partition(graph: Graph, tested: Sequence[int]) -> dict[int, list[int]]:
    """The nodes, grouped by which of `tested` (as bits) descend from them."""
    nodes = range(len(graph))
    marks = {node: 1 << i for i, node in enumerate(tested) if node >= 0}
    groups: dict[int, list[int]] = defaultdict(list)
    for node, (_, newer) in zip(nodes, graph.marks_around(nodes, marks), strict=True):
        groups[newer].append(node)
    return groups


def split(groups: Mapping[int, list[int]], tallies: Sequence[Tally]) -> list[tuple[Tally, Tally]]:
    """For each group, the runs on its old side and on its new. `tallies` are in the order of the bits."""
    all_failures, all_passes = sum(t.failures for t in tallies), sum(t.passes for t in tallies)
    sides = []
    for bits in groups:
        failures = passes = 0
        for i, tally in enumerate(tallies):
            if bits >> i & 1:
                failures += tally.failures
                passes += tally.passes
        sides.append((Tally(all_failures - failures, all_passes - passes), Tally(failures, passes)))
    return sides


def infer(
    prior: Sequence[float],
    rates: Prior,
    groups: Mapping[int, list[int]],
    sides: Sequence[tuple[Tally, Tally]],
    fix: bool,
) -> Posterior:
    """Compute the posterior by Bayes' rule."""
    equal = rates.equal(Tally.plus(*sides[0]))
    fits = [rates.apart(new, old) if fix else rates.apart(old, new) for old, new in sides]
    scale = max(equal.log_likelihood, *(fit.log_likelihood for fit in fits))
    factors = [exp(fit.log_likelihood - scale) * (1 - NO_BOUNDARY) for fit in fits]
    masses = [
        factor * sum(map(prior.__getitem__, nodes))
        for factor, nodes in zip(factors, groups.values(), strict=True)
    ]
    none = exp(equal.log_likelihood - scale) * NO_BOUNDARY
    total = sum(masses) + none

    chances = [0.0] * len(prior)
    blocks = []
    for (bits, nodes), runs, fit, factor, mass in zip(
        groups.items(), sides, fits, factors, masses, strict=True
    ):
        for node in nodes:
            chances[node] = prior[node] * factor / total
        old, new = (fit.bad, fit.good) if fix else (fit.good, fit.bad)
        blocks.append(Block(nodes, bits, mass / total, fit.log_likelihood, old, new, Tally() in runs))
    return Posterior(chances, blocks, none / total, equal.bad)


class Forecast:
    """What a run of each node would show. Each list ends with a run outside the graph."""

    def __init__(self, graph: Graph, posterior: Posterior, tested: Sequence[int]) -> None:
        self._graph = graph
        self._posterior = posterior
        # At a merge, the other parent's share is moved as the merge's own block would. Summing afresh at
        # tested nodes keeps that error from drawing run after run to the same place.
        self._afresh = {} if graph.is_line else {node: 1 << i for i, node in enumerate(tested)}
        # The chance of lying on the new side.
        self.shares = [*graph.ancestor_mass(range(len(graph)), posterior.chances), 0.0]

    def information(self) -> list[float]:
        """The bits that it tells about the boundary: its entropy, less that with the boundary known."""
        rates, noises = self._expected(float), self._expected(entropy)
        return [max(entropy(rate) - noise, 0.0) for rate, noise in zip(rates, noises, strict=True)]

    def challenge(self, leader: Block) -> list[float]:
        """How much it tells between `leader` and all the others together, if the leader is right.

        A leader is seldom wrong, so such runs tell few bits; but they are the ones that end the search.
        """
        nodes = range(len(self._graph))
        newer = [older for older, _ in self._graph.marks_around(nodes, {leader.nodes[-1]: 1})]
        own = [leader.new if is_newer else leader.old for is_newer in (*newer, False)]
        rest = max(1 - leader.chance, 1e-12)
        return [
            _divergence(mine, (rate - leader.chance * mine) / rest)
            for mine, rate in zip(own, self._expected(float), strict=True)
        ]

    def _expected(self, of_rate: Callable[[float], float]) -> list[float]:
        """Return the expected value of a function of the rate, at each node.

        It starts from the old side's, and each block among a node's ancestors moves it by its share.
        """
        posterior, blocks = self._posterior, self._posterior.blocks
        outside = posterior.no_boundary * of_rate(posterior.common)
        outside += sum(block.chance * of_rate(block.old) for block in blocks)
        moves = [of_rate(block.new) - of_rate(block.old) for block in blocks]
        move_of = {node: move for block, move in zip(blocks, moves, strict=True) for node in block.nodes}
        expected: list[float] = []
        for node, parents in enumerate(self._graph.parents):
            if bit := self._afresh.get(node):
                moved = (b.chance * move for b, move in zip(blocks, moves, strict=True) if b.bits & bit)
                expected.append(outside + sum(moved))
            elif parents and (parent := max(parents)) >= 0:
                expected.append(expected[parent] + (self.shares[node] - self.shares[parent]) * move_of[node])
            else:
                expected.append(outside + self.shares[node] * move_of[node])
        return [*expected, outside]


def _divergence(one: float, other: float) -> float:
    """Return the Kullback-Leibler divergence between two coins."""
    one, other = (min(max(rate, 1e-5), 1 - 1e-5) for rate in (one, other))
    return one * log(one / other) + (1 - one) * log((1 - one) / (1 - other))
