"""The belief when the failure shows only in some runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil, exp, inf, log2

from firstbad.outcome import Direction, Outcome, Status
from firstbad.search import gaps
from firstbad.search.choose import Gap, choose, entropy
from firstbad.search.graph import Graph
from firstbad.search.posterior import Block, Forecast, Posterior, infer, partition, split
from firstbad.search.rates import HOPEFUL, WARY, Tally, patience
from firstbad.search.terms import Answer, Flaky, Judgement

# With no failure after so many runs, only the bad end is run: is there a failure at all?
FIRST_DOUBTS = 12
# From this chance on, the hopeful belief's best block is put to the test. The wary one's needs more.
HOPEFUL_LEAD = 0.65
WARY_LEAD = 0.8
# The part of the allowed doubt with which to say that there is no boundary.
NO_BOUNDARY_DOUBT = 0.2
OLD_SIDE = -1  # stands for every candidate outside the graph in the tallies


class FlakyBelief:
    def __init__(self, graph: Graph, fix: bool, guess: Sequence[float] | None, settings: Flaky) -> None:
        self.graph = graph
        self.fix = fix
        self.guess = guess
        self.settings = settings
        self._runs = 0
        self._tallies: dict[int, Tally] = {}
        self._skips: dict[int, Judgement] = {}
        self._visits: Counter[int] = Counter()
        self._asked: set[int] = set()
        self._given: set[int] = set()  # the ends, and candidates known to be untestable for free
        self._old_end: int | None = None  # if it is a parent outside the graph
        self._long_shots: set[int] = set()

    def record(self, candidate: str, seen: Judgement) -> None:
        node = self.graph.nodes.get(candidate)
        side = OLD_SIDE if node is None else max(node, OLD_SIDE)
        given = side not in self._given and node not in self._asked
        if given:
            self._given.add(side)
            vars(self).pop("_prior", None)
        self._runs += not (given and seen.outcome is Outcome.UNTESTABLE)
        self._visits[side] += 1
        if given and node is not None and node < 0:
            self._old_end = node
        if seen.outcome in (Outcome.PASS, Outcome.FAILURE):
            if side not in self._tallies:
                vars(self).pop("_groups", None)
            failures, passes = self._tallies.get(side, Tally())
            failed = seen.outcome is Outcome.FAILURE
            self._tallies[side] = Tally(failures + failed, passes + (not failed))
            self._skips.pop(side if node is None else node, None)
        elif node is not None and (node < 0 or node not in self._tallies):
            self._skips[node] = seen
        vars(self).pop("_beliefs", None)

    def propose(self, count: int, running: Sequence[int], cost: Callable[[int], float]) -> list[int]:
        count = min(count, self.settings.max_runs - self._runs - len(running))
        if count <= 0 or self._verdict():
            return []
        if not self._ever_failed() and self._runs >= FIRST_DOUBTS:
            chosen = [self._bad_end()] * min(count, self._patience() - len(running))
        else:
            chosen = self._explore(count, running, cost)
            chosen += self._repeat(count - len(chosen), [*running, *chosen], cost)
        self._asked.update(chosen)
        return chosen

    def wanted(self, node: int) -> bool:
        return node not in self._skips and self._verdict() is None

    def remaining(self) -> int:
        return max(len(self._credible()), 1)

    def probes_left(self) -> int:
        if self._verdict():
            return 0
        old, new = self._mean_rates()
        bits_per_run = entropy((old + new) / 2) - (entropy(old) + entropy(new)) / 2
        bits = -sum(chance * log2(chance) for chance in self._posterior.chances if chance)
        return max(min(ceil((bits + 1) / max(bits_per_run, 0.01)), self.settings.max_runs - self._runs), 0)

    def answer(self) -> Answer:
        if verdict := self._verdict():
            return verdict
        if not self._ever_failed():
            return Answer(Status.NOT_REPRODUCED)
        if 1 - self._level() < self.settings.confidence:
            return Answer(Status.INCONCLUSIVE)
        return self._answer_for(self._credible())

    def _verdict(self) -> Answer | None:
        """The answer, once more runs are of no use."""
        if not self._ever_failed():
            return Answer(Status.NOT_REPRODUCED) if self._patience() <= 0 else None
        posterior = self._posterior
        best = posterior.best
        if best.chance >= self._enough and not best.one_sided and self._exhausted(best):
            return self._answer_for(best.nodes)
        hidden = sum(block.chance for block in posterior.blocks if block.one_sided and self._exhausted(block))
        if 1 - posterior.no_boundary - hidden <= self._doubt * NO_BOUNDARY_DOUBT:
            return self._no_boundary(posterior.no_boundary + hidden)
        best_chance = max(posterior.chances)
        if best_chance >= self._enough and not best.one_sided and not self._skips.keys() & best.nodes:
            return self._answer_for([posterior.chances.index(best_chance)])
        return None

    def _answer_for(self, nodes: list[int]) -> Answer:
        names, direction = self.graph.names, Direction.FIXED if self.fix else Direction.BROKE
        confidence = sum(self._posterior.chances[node] for node in nodes)
        nodes = sorted({*nodes, *(p for node in nodes for p in self.graph.parents[node] if p in self._skips)})
        below = self.graph.parents[nodes[0]] if nodes[0] >= 0 else []
        before = names[below[0]] if below and below[0] not in self._skips else None
        if len(nodes) == 1 and confidence >= self.settings.confidence:
            return Answer(Status.FOUND, direction, before, names[nodes[0]], confidence=confidence)
        candidates = tuple(names[node] for node in nodes)
        return Answer(Status.NARROWED, direction, before, None, candidates, confidence=confidence)

    def _no_boundary(self, confidence: float) -> Answer:
        """Return the answer for when every candidate that can be tested fails equally often."""
        if self.fix:
            return Answer(Status.UNFIXED if self._open() else Status.INCONCLUSIVE, confidence=confidence)
        first = min(self._tallies)
        below = self.graph.parents[first] if first >= 0 else []
        if below and all(p in self._skips and self._skips[p].outcome is Outcome.ANOTHER for p in below):
            before, after = self.graph.names[below[0]], self.graph.names[first]
            return Answer(Status.FOUND, Direction.APPEARED, before, after, confidence=confidence)
        return Answer(Status.INCONCLUSIVE, confidence=confidence)

    @property
    def _doubt(self) -> float:
        return 1 - max(self.settings.confidence, self.settings.aim)

    @property
    def _enough(self) -> float:
        """The chance at which to stop.

        The posterior is right on average over the prior's rates, but too sure at those that the prior
        thinks unusual. So the allowed doubt is granted only as far as the rates look usual.
        """
        wary, hopeful = self._beliefs
        best = wary.best
        usual = exp(hopeful.blocks[wary.blocks.index(best)].log_likelihood - best.log_likelihood)
        return 1 - self._doubt * usual

    def _level(self) -> float:
        """The chance that the runs show no boundary."""
        posterior = self._posterior
        return posterior.no_boundary + sum(block.chance for block in posterior.blocks if block.one_sided)

    def _credible(self) -> list[int]:
        """The fewest candidates that hold the boundary with the confidence asked for."""
        chances = self._posterior.chances
        nodes: list[int] = []
        missing = min(self._enough, sum(chances) * (1 + self._enough) / 2)
        for node in sorted(range(len(chances)), key=chances.__getitem__, reverse=True):
            if missing <= 0:
                break
            nodes.append(node)
            missing -= chances[node]
        return nodes

    def _ever_failed(self) -> bool:
        return any(tally.failures for tally in self._tallies.values())

    def _bad_end(self) -> int:
        if not self.fix:
            return len(self.graph) - 1
        return next(iter(self._outside_ends()), 0)

    def _patience(self) -> int:
        """The runs of the bad end still to go before even a rare failure should have shown."""
        return patience(self.settings.confidence) - self._visits[max(self._bad_end(), OLD_SIDE)]

    def _open(self) -> bool:
        """Whether there is no good end."""
        if not self.graph.is_line or (not self.fix and self.graph.has_outside):
            return False
        ends = {len(self.graph) - 1} if self.fix else {0, OLD_SIDE}
        return not ends & self._given.difference(self._skips)

    @cached_property
    def _prior(self) -> list[float]:
        size = len(self.graph)
        prior = list(self.guess or [1.0] * size)
        if self._open():
            prior = [mass / (node + 1 if self.fix else size - node) for node, mass in enumerate(prior)]
        if not self.graph.has_outside and size > 1:
            prior[0] = 0.0  # nothing is older, so this is the same as no boundary
        total = sum(prior)
        return [mass / total for mass in prior]

    @cached_property
    def _groups(self) -> dict[int, list[int]]:
        return partition(self.graph, list(self._tallies))

    @cached_property
    def _beliefs(self) -> tuple[Posterior, Posterior]:
        sides = split(self._groups, list(self._tallies.values()))
        wary, hopeful = (
            infer(self._prior, rates, self._groups, sides, self.fix) for rates in (WARY, HOPEFUL)
        )
        return wary, hopeful

    @property
    def _posterior(self) -> Posterior:
        return self._beliefs[0]

    def _mean_rates(self) -> tuple[float, float]:
        blocks = self._posterior.blocks
        total = sum(block.chance for block in blocks) or 1.0
        return (
            sum(block.chance * block.old for block in blocks) / total,
            sum(block.chance * block.new for block in blocks) / total,
        )

    def _stretches(self, block: Block) -> dict[int, Judgement]:
        return (
            {n: self._skips[n] for n in self._skips.keys() & block.nodes if n not in self._given}
            if self._skips
            else {}
        )

    def _gaps(self, block: Block) -> list[Gap]:
        """Return the gaps of a block.

        Skips are steady, so a block that holds some is crossed as in a steady search.
        """
        seen = self._tallies.keys() | self._skips.keys()
        masses = [0.0 if node in self._skips and node in self._given else 1.0 for node in block.nodes]
        if skips := self._stretches(block):
            return gaps.around_skips(self.graph, block.nodes, masses, seen, skips)
        return [gaps.bracketed(self.graph, block.nodes, masses, seen)]

    def _spent(self, block: Block) -> int:
        return len(self._long_shots.intersection(block.nodes))

    def _exhausted(self, block: Block) -> bool:
        """Whether no probe is left that could split the block, or put a run on its other side."""
        if block.one_sided and block.nodes[0] == 0 and self._outside_ends() and OLD_SIDE not in self._tallies:
            return False
        return not any(gap.shares and self._spent(block) < gap.allowance for gap in self._gaps(block))

    def _outside_ends(self) -> list[int]:
        """The candidates outside the graph that can be run to learn the old side's rate."""
        if self._old_end is not None and self._old_end not in self._skips:
            return [self._old_end]
        return [
            node
            for node in range(-1, len(self.graph) - len(self.graph.names) - 1, -1)
            if node not in self._skips
        ]

    def _explore(self, count: int, running: Sequence[int], cost: Callable[[int], float]) -> list[int]:
        """Probes that look for testable candidates, if the likeliest block holds a stretch."""
        best = self._posterior.best
        if not self._stretches(best):
            return []
        chosen = choose(self._gaps(best), count, running, cost, self._spent(best))
        self._long_shots.update(node for node, gap in chosen if gap.allowance < inf)
        return [node for node, _ in chosen]

    def _information_gains(self) -> tuple[list[float], list[float]]:
        """What a run of each node would teach, and its chance of lying on the new side.

        Hope finds a leader in few runs. Those that it saves are spent on trying to refute the leader.
        """
        wary, hopeful = self._beliefs
        leader, tested = wary.best, list(self._tallies)
        hope_is_done = hopeful.best.chance > HOPEFUL_LEAD and self._exhausted(hopeful.best)
        if not (hope_is_done or max(leader.chance, wary.no_boundary) > WARY_LEAD):
            forecast = Forecast(self.graph, hopeful, tested)
            return forecast.information(), forecast.shares
        forecast = Forecast(self.graph, wary, tested)
        if leader.one_sided or leader.chance < wary.no_boundary or not self._exhausted(leader):
            return forecast.information(), forecast.shares
        return forecast.challenge(leader), forecast.shares

    def _repeat(self, count: int, running: Sequence[int], cost: Callable[[int], float]) -> list[int]:
        """The probes whose outcomes tell most about the boundary, for their cost."""
        posterior = self._posterior
        bits, shares = self._information_gains()
        barred = {
            n for b in posterior.blocks if self._stretches(b) for n in b.nodes if n not in self._tallies
        }
        worth = {
            node: bits[max(node, OLD_SIDE)] / cost(node)
            for node in (*range(len(self.graph)), *self._outside_ends())
            if node not in barred and node not in self._skips
        }
        old, new = self._mean_rates()
        chosen: list[int] = []
        fresh = list(running)
        while worth and len(chosen) < count:
            for other in fresh:
                for node in worth:
                    worth[node] *= 1 - 0.9 * (new - old) ** 2 * _overlap(
                        shares[max(node, OLD_SIDE)], shares[max(other, OLD_SIDE)]
                    )
            fresh = [max(worth, key=worth.__getitem__)]
            chosen += fresh
        return chosen


def _overlap(one: float, other: float) -> float:
    """The squared correlation between the sides on which two candidates lie, from their shares."""
    low, high = sorted((one, other))
    return min(low * (1 - high) / (high * (1 - low)), 1.0) if low > 0 and high < 1 else float(low == high)
