"""The belief when one run of a candidate settles it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf

from firstbad.outcome import Direction, Outcome, Status
from firstbad.search import gaps
from firstbad.search.choose import Gap, choose
from firstbad.search.evidence import Bracket, Evidence
from firstbad.search.graph import Graph
from firstbad.search.terms import Answer, Judgement

# The probes that a misleading guess may cost, over plain bisection.
PRICE_OF_A_GUESS = 3


class SteadyBelief:
    def __init__(self, graph: Graph, fix: bool, guess: Sequence[float] | None) -> None:
        self.graph = graph
        self.fix = fix
        self.guess = guess
        self.evidence = Evidence(graph, fix)
        self._asked: set[int] = set()  # anything else that is recorded was given: an end, or known for free
        self._long_shots: set[int] = set()
        self._budget: int | None = None

    def record(self, candidate: str, seen: Judgement) -> None:
        self.evidence.record(candidate, seen)
        vars(self).pop("_bracket", None)

    def propose(self, count: int, running: Sequence[int], cost: Callable[[int], float]) -> list[int]:
        seen = self.evidence.seen
        running = [node for node in running if node not in seen]
        long_shots = sum(
            (node in seen or node in running) and self._matters(node) for node in self._long_shots
        )
        chosen = choose(self._look_for_pass(), count, running, cost, long_shots)
        if not chosen and not (self._lacks_good_end() and running):
            chosen = choose(self._gaps(alone=count + len(running) == 1), count, running, cost, long_shots)
        self._asked.update(node for node, _ in chosen)
        self._long_shots.update(node for node, gap in chosen if gap.allowance < inf)
        return [node for node, _ in chosen]

    def wanted(self, node: int) -> bool:
        return node >= 0 and node not in self.evidence.seen and self._matters(node)

    def remaining(self) -> int:
        if self._bracket:
            return len(self._bracket.suspects)
        return len(self.graph) - 1 - self._failures()[-1] if self._lacks_good_end() else 0

    def probes_left(self) -> int:
        open_gaps = self._look_for_pass() + self._gaps(alone=False)
        sure = sum(len(gap.shares).bit_length() for gap in open_gaps if gap.allowance == inf)
        return sure or int(any(gap.shares and len(self._long_shots) < gap.allowance for gap in open_gaps))

    def answer(self) -> Answer:
        if self._bracket:
            return self.evidence.answer(self._bracket)
        if not self.evidence.anywhere(Outcome.FAILURE):
            return Answer(Status.NOT_REPRODUCED)
        if self.fix and not self.evidence.anywhere(Outcome.PASS):
            return Answer(Status.UNFIXED)
        tip = self.evidence.seen.get(len(self.graph) - 1)
        if not self.fix and tip and tip.outcome is not Outcome.FAILURE:
            return Answer(Status.NOT_REPRODUCED)
        return Answer(Status.INCONCLUSIVE)

    @cached_property
    def _bracket(self) -> Bracket | None:
        if self.fix:
            return self.evidence.bracket(Direction.FIXED)
        passes_below = self.evidence.anywhere(Outcome.PASS) or (
            self.graph.has_outside and not self._old_end_fails_another_way()
        )
        return self.evidence.bracket(Direction.BROKE if passes_below else Direction.APPEARED)

    def _old_end_fails_another_way(self) -> bool:
        if any(seen.outcome is Outcome.ANOTHER for seen in self.evidence.outside.values()):
            return True
        return 0 not in self._asked and 0 in self.evidence.showing(Outcome.ANOTHER)

    def _failures(self) -> list[int]:
        """Return the failures in the graph, after the bad end of a search for a fix if that lies outside."""
        inside = [node for node in self.evidence.showing(Outcome.FAILURE) if node >= 0]
        outside = self.fix and any(seen.outcome is Outcome.FAILURE for seen in self.evidence.outside.values())
        return [-1, *inside] if outside else inside

    def _lacks_good_end(self) -> bool:
        """Whether there is no good end, so that a pass has yet to be found."""
        if self.evidence.anywhere(Outcome.PASS) or not self._failures():
            return False
        if self.fix:
            return True
        return self.graph.is_line and not self.graph.has_outside and not self._old_end_fails_another_way()

    def _matters(self, node: int) -> bool:
        if self._lacks_good_end():
            return node > self._failures()[-1] if self.fix else node < self._failures()[0]
        suspects = self._bracket.suspects if self._bracket else ()
        at = bisect_left(suspects, node)
        return at < len(suspects) and suspects[at] == node

    def _holes(self) -> set[int]:
        """Candidates known to be untestable without a probe. They say nothing of their neighbours."""
        return set(self.evidence.showing(Outcome.UNTESTABLE)) - self._asked

    def _look_for_pass(self) -> list[Gap]:
        if not self._lacks_good_end():
            return []
        failures, holes = self._failures(), self._holes()
        path = range(failures[0], len(self.graph)) if self.fix else range(failures[-1], -1, -1)
        seen = self.evidence.seen | {path[0]: Judgement(Outcome.FAILURE)}
        return gaps.beyond([node for node in path if node == path[0] or node not in holes], seen)

    def _gaps(self, alone: bool) -> list[Gap]:
        if not self._bracket:
            return []
        suspects, seen, holes = self._bracket.suspects, self.evidence.seen, self._holes()
        masses = [0.0 if node in holes else self.guess[node] if self.guess else 1.0 for node in suspects]
        if skips := {node: seen[node] for node in suspects[:-1] if node in seen and node not in holes}:
            return gaps.around_skips(self.graph, suspects, masses, seen, skips)
        bound = self._bound(len(suspects)) if alone and self.guess else inf
        return [gaps.bracketed(self.graph, suspects, masses, seen, bound)]

    def _bound(self, suspects: int) -> float:
        """The most suspects that the next probe may leave, if bisecting them is to end within the budget."""
        decisive = (Outcome.PASS, Outcome.FAILURE)
        spent = sum(
            seen.outcome in decisive for node, seen in self.evidence.seen.items() if node in self._asked
        )
        if self._budget is None:
            self._budget = spent + suspects.bit_length() - 1 + PRICE_OF_A_GUESS
        return 2.0 ** (self._budget - spent - 1)
