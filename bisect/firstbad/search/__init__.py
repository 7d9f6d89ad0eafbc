"""Pure algorithms: the boundary in a graph, the smallest set of changes, the shift in a metric. No I/O."""

from firstbad.search.boundary import Search
from firstbad.search.graph import Graph
from firstbad.search.terms import Answer, Flaky, Judgement

__all__ = ["Answer", "Flaky", "Graph", "Judgement", "Search"]
