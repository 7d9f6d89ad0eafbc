"""The search for a boundary: record outcomes, ask for probes, read the answer."""

from collections.abc import Iterable, Mapping

from firstbad.search.flaky import FlakyBelief
from firstbad.search.graph import Graph
from firstbad.search.steady import SteadyBelief
from firstbad.search.terms import Answer, Flaky, Judgement

# The part of the belief that ignores the guess, so that a wrong guess is soon outweighed.
DOUBT = 0.1
LEAST_COST = 1e-6


class Search:
    """Keeps a belief about where the boundary is, and asks for the probes that teach most for their cost.

    `weights` are a guess at the culprit, on any scale. They and `costs` (1 by default) choose where to
    look; only outcomes decide. Record the ends first.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        fix: bool = False,
        weights: Mapping[str, float] | None = None,
        costs: Mapping[str, float] | None = None,
        flaky: Flaky | None = None,
    ) -> None:
        self.graph = graph
        self._costs = [max(costs.get(name, 1.0), LEAST_COST) if costs else 1.0 for name in graph.names]
        guess = _guess(graph, weights or {})
        self._belief = FlakyBelief(graph, fix, guess, flaky) if flaky else SteadyBelief(graph, fix, guess)

    def record(self, candidate: str, seen: Judgement) -> None:
        """Learn an outcome. A candidate outside the graph speaks for the old side.

        A later record of a candidate replaces the earlier one, except in a flaky search, where they add up.
        """
        self._belief.record(candidate, seen)

    def propose(self, count: int = 1, pending: Iterable[str] = ()) -> list[str]:
        """Up to `count` probes to run beside those `pending`. None, with none pending, means done."""
        running = [self.graph.nodes[name] for name in pending if name in self.graph.nodes]
        return [self.graph.names[n] for n in self._belief.propose(count, running, self._costs.__getitem__)]

    def wanted(self, candidate: str) -> bool:
        """Whether a running probe can still teach something."""
        return candidate in self.graph.nodes and self._belief.wanted(self.graph.nodes[candidate])

    def remaining(self) -> int:
        """How many candidates could be the boundary."""
        return self._belief.remaining()

    def probes_left(self) -> int:
        """Estimate how many more probes are needed."""
        return self._belief.probes_left()

    def answer(self) -> Answer:
        """What the outcomes so far show."""
        return self._belief.answer()


def _guess(graph: Graph, weights: Mapping[str, float]) -> list[float] | None:
    if not weights:
        return None
    masses = [max(weights.get(name, 0.0), 0.0) for name in graph.names[: len(graph)]]
    total = sum(masses)
    return [(1 - DOUBT) * mass / total + DOUBT / len(masses) for mass in masses] if total else None
