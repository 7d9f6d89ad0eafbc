"""The candidates and their ancestry.

Inside the search a candidate is a node: its position in topological order. Parents outside the graph
get negative nodes, so that they sort as older than everything inside.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Self

PARTICLES = 1024


class Graph:
    """Candidates and their parents: oldest first, the tip last, first parent first.

    Parents that are not keys lie outside the range, and count as the old side.
    """

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        if not parents:
            raise ValueError("a graph needs at least one candidate")
        self.names = list(parents)
        self.size = len(self.names)
        self.nodes = {name: node for node, name in enumerate(self.names)}
        outside = dict.fromkeys(p for names in parents.values() for p in names if p not in parents)
        self.nodes.update((name, -1 - i) for i, name in enumerate(outside))
        self.names.extend(reversed(outside))  # where negative nodes index them
        self.has_outside = bool(outside)
        self.parents = [[self.nodes[p] for p in names] for names in parents.values()]
        self.is_line = True
        for node, above in enumerate(self.parents):
            if above and max(above) >= node:
                raise ValueError(f"{self.names[node]} comes before its parent")
            if node and above != [node - 1]:
                self.is_line = False

    @classmethod
    def line(cls, ids: Iterable[str]) -> Self:
        """Candidates that follow one another, oldest first. The first has no parent."""
        names = list(ids)
        return cls({name: names[i - 1 : i] if i else () for i, name in enumerate(names)})

    def __len__(self) -> int:
        return self.size

    def ancestors(self, nodes: Iterable[int], stop: Container[int] = ()) -> set[int]:
        """The nodes and their ancestors inside the graph, going neither to nor through `stop`."""
        found: set[int] = set()
        stack = list(nodes)
        while stack:
            node = stack.pop()
            if node >= 0 and node not in found and node not in stop:
                found.add(node)
                stack += self.parents[node]
        return found

    def ancestor_mass(self, nodes: Sequence[int], masses: Sequence[float]) -> list[float]:
        """For each of `nodes` (in order), the mass on itself and on its ancestors among them.

        Sums are exact along a chain. At a merge they would count shared ancestors twice, and sets of
        ancestors take quadratic memory. So the mass is also dealt out as a fixed number of particles,
        each a bit, and a merge counts the bits that reach it.
        """
        if self.is_line:
            return list(accumulate(masses))
        particle = sum(masses) / PARTICLES or 1.0
        reach: dict[int, tuple[float, int]] = {}
        dealt = 0
        for node, own, running in zip(nodes, masses, accumulate(masses), strict=True):
            above = [reach[parent] for parent in self.parents[node] if parent in reach]
            mass, bits = above[0] if above else (0.0, 0)
            for _, more in above[1:]:
                mass += (more & ~bits).bit_count() * particle
                bits |= more
            due = round(running / particle)
            if due > dealt:
                bits |= (1 << due) - (1 << dealt)
                dealt = due
            reach[node] = mass + own, bits
        return [mass for mass, _ in reach.values()]

    def marks_around(self, nodes: Sequence[int], marks: Mapping[int, int]) -> list[tuple[int, int]]:
        """For each of `nodes` (in order), the bits of the marks on its ancestors and on its descendants."""
        older: dict[int, int] = {}
        for node in nodes:
            bits = marks.get(node, 0)
            for parent in self.parents[node]:
                bits |= older.get(parent, 0)
            older[node] = bits
        newer = dict(marks)
        for node in reversed(nodes):
            if bits := newer.get(node, 0):
                for parent in self.parents[node]:
                    newer[parent] = newer.get(parent, 0) | bits
        return [(older[node], newer.get(node, 0)) for node in nodes]
