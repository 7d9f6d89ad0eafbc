"""What the outcomes of a steady search prove. Nothing here guesses: guesses only choose probes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from firstbad.outcome import Direction, Outcome, Status
from firstbad.search.graph import Graph
from firstbad.search.terms import Answer, Judgement, sides


@dataclass(frozen=True)
class Bracket:
    """The boundary is one of `suspects`: the ancestors of `top` that are no ancestors of the old side."""

    direction: Direction
    suspects: list[int]  # oldest first; the last is `top`
    # Those that show the new side, or presumably do, for a reason older than the old side.
    inherited: frozenset[int] = frozenset()

    @property
    def top(self) -> int:
        """The oldest candidate seen on the new side."""
        return self.suspects[-1]


class Evidence:
    """The latest outcome of each candidate."""

    def __init__(self, graph: Graph, fix: bool) -> None:
        self.graph = graph
        self.fix = fix
        self.seen: dict[int, Judgement] = {}
        self.outside: dict[str, Judgement] = {}
        self._olds: set[int] = set()
        self._cleared: set[int] = set()

    def record(self, candidate: str, seen: Judgement) -> None:
        node = self.graph.nodes.get(candidate)
        if node is not None:
            self.seen[node] = seen
        if node is None or node < 0:
            self.outside[candidate] = seen

    def showing(self, outcome: Outcome) -> list[int]:
        return sorted(node for node, seen in self.seen.items() if seen.outcome is outcome)

    def anywhere(self, outcome: Outcome) -> bool:
        return any(seen.outcome is outcome for seen in (*self.seen.values(), *self.outside.values()))

    def bracket(self, direction: Direction) -> Bracket | None:
        """Return the candidates between the two sides.

        None if nothing shows the new side, except below the old.
        """
        old, new = sides(self.fix)
        news = self.showing(new)
        if not news:
            return None
        olds = self.showing(Outcome.ANOTHER if direction is Direction.APPEARED else old)
        if direction is Direction.APPEARED or (self.fix and self.graph.is_line):
            # These ask for the first time that the new side shows; a break asks for the last.
            first = next((node for node in news if node >= 0), 0)
            olds = [node for node in olds if node < first]
        cleared = self._clear(set(olds))
        inherited = self._descendants([node for node in news if node < 0 or node in cleared], cleared)
        stop = cleared | inherited if inherited else cleared
        top = next((node for node in news if node not in stop), None)
        if top is None:
            return None
        return Bracket(direction, sorted(self.graph.ancestors([top], stop)), frozenset(inherited))

    def _clear(self, olds: set[int]) -> set[int]:
        """The ancestors of `olds`. They usually only grow, so a whole search walks each node once."""
        if not self._olds <= olds:
            self._cleared = set()
        self._olds = olds
        self._cleared |= self.graph.ancestors(olds, self._cleared)
        return self._cleared

    def _descendants(self, origins: list[int], cleared: set[int]) -> set[int]:
        """`origins` and what grows from them alone, such as a branch begun while an earlier bug lasted."""
        heirs = set(origins)
        if heirs:
            for node, parents in enumerate(self.graph.parents):
                if parents and node not in cleared and heirs.issuperset(parents):
                    heirs.add(node)
        return heirs

    def answer(self, bracket: Bracket) -> Answer:
        candidates = sorted({*bracket.suspects, *self._doubtful_parents(bracket.top, bracket)})
        if len(candidates) == 1:
            return self._found(bracket.top, bracket.direction)
        return self._error_changed(bracket, candidates) or Answer(
            Status.NARROWED,
            bracket.direction,
            before=self._below(candidates, bracket),
            candidates=tuple(self.graph.names[node] for node in candidates),
        )

    def _old_outcome(self, bracket: Bracket) -> Outcome:
        return Outcome.ANOTHER if bracket.direction is Direction.APPEARED else sides(self.fix)[0]

    def _may_be_old(self, node: int, bracket: Bracket) -> bool:
        if node in self.seen:
            return self.seen[node].outcome is self._old_outcome(bracket)
        return node not in bracket.inherited

    def _doubtful_parents(self, node: int, bracket: Bracket) -> set[int]:
        """Return the nearest ancestors whose own outcomes rule out the old side.

        Ancestry may put a parent on the old side, but what it showed itself counts for more.
        """
        doubtful: set[int] = set()
        stack = [node]
        while stack:
            for parent in self.graph.parents[stack.pop()]:
                if parent not in doubtful and not self._may_be_old(parent, bracket):
                    doubtful.add(parent)
                    if parent >= 0:
                        stack.append(parent)
        return doubtful

    def _found(self, node: int, direction: Direction, error_changed_at: int | None = None) -> Answer:
        names, parents = self.graph.names, self.graph.parents[node]
        if not parents and direction is Direction.BROKE:
            direction = Direction.APPEARED
        return Answer(
            Status.FOUND,
            direction,
            before=names[parents[0]] if parents else None,
            after=names[node],
            error_changed_at=None if error_changed_at is None else names[error_changed_at],
        )

    def _error_changed(self, bracket: Bracket, candidates: list[int]) -> Answer | None:
        """The one inference: a stretch before a fix that fails in the same statement is the same bug."""
        if not (self.fix and (reworded := all_reworded(self.seen, candidates))):
            return None
        still_broken = self.graph.ancestors(reworded).union(reworded)
        neighbours = (p for p in self.graph.parents[bracket.top] if p not in reworded)
        exact = still_broken.issuperset(bracket.suspects[:-1]) and all(
            self._may_be_old(parent, bracket) for parent in neighbours
        )
        return self._found(bracket.top, bracket.direction, reworded[0]) if exact else None

    def _below(self, candidates: list[int], bracket: Bracket) -> str | None:
        parents = {parent for node in candidates if node >= 0 for parent in self.graph.parents[node]}
        if olds := [node for node in parents.difference(candidates) if self._may_be_old(node, bracket)]:
            return self.graph.names[max(olds, key=lambda node: (node in self.seen, node))]
        old = self._old_outcome(bracket)
        return next((name for name, seen in self.outside.items() if seen.outcome is old), None)


def all_reworded(seen: Mapping[int, Judgement], nodes: Iterable[int]) -> list[int]:
    """The other failures seen among `nodes`, provided that every one of them is reworded."""
    others = [node for node in nodes if node in seen and seen[node].outcome is Outcome.ANOTHER]
    return others if all(seen[node].reworded for node in others) else []
