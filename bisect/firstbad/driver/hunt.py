"""One search for one boundary, among days, releases or commits alike: explore, then confirm."""

import math
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait

from firstbad import events
from firstbad.driver.lookahead import Lookahead
from firstbad.driver.space import Edge, Space
from firstbad.observe.prober import Prober
from firstbad.observe.terms import Observation, Shortcut, Shortcuts, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.search import Answer, Flaky, Graph, Search, Seen
from firstbad.search.terms import sides

# Runs with these were made in this search, in real installs. That will do where a deeper level is confirmed.
NEARLY_REAL = frozenset({Shortcut.TRACED, Shortcut.PARALLEL, Shortcut.FORKED})
_ROUNDS_IN_DOUBT = 5
_STRAGGLERS = 0.25  # of a probe's time: how long to wait for the others, to choose the next ones together


class Unexpected(Verdict):
    """A real run shows that the boundary lies outside the space."""

    def __init__(self, observation: Observation) -> None:
        super().__init__(Status.INCONCLUSIVE, f"Runs contradict each other: unexpectedly, {observation}.")
        self.observation = observation


class Hunt:
    def __init__(self, prober: Prober, space: Space) -> None:
        self.prober = prober
        self.session = prober.session
        self.space = space
        settings = self.session.settings
        flaky = (
            Flaky(settings.confidence ** (1 / space.levels), settings.max_runs) if settings.flaky else None
        )
        graph = Graph(space.parents)
        self.search = Search(graph, fix=space.fix, weights=space.weights, costs=space.costs, flaky=flaky)
        self.observed: dict[str, Observation] = {}
        self.history: list[Observation] = []
        self._assumed: dict[str, Outcome] = {}
        self._lookahead = Lookahead(prober, space, self.search)

    def know(self, *observations: Observation) -> None:
        for observation in observations:
            self.history.append(observation)
            self.search.record(observation.name, observation.seen)
            earlier = self.observed.get(observation.name)
            # A flaky failure is kept over a later pass, as it holds the error and the traceback.
            if not (self.session.settings.flaky and earlier and earlier.outcome == Outcome.FAILURE):
                self.observed[observation.name] = observation

    def assume(self, name: str, seen: Seen) -> None:
        """Take an outcome on trust, such as a release's for its commit, until the answer rests on it."""
        self._assumed[name] = seen.outcome
        self.search.record(name, seen)

    def is_known_commit(self, name: str) -> bool:
        return name in self.observed and self.observed[name].candidate.level == "commit"

    def whole(self) -> Edge:
        """The edge between two ends that have nothing between them at this level."""
        direction = Direction.FIXED if self.space.fix else Direction.BROKE
        first, last = self.space.parents
        return self._edge(Answer(Status.FOUND, direction, first, last))

    def run(self, *, trusting: Shortcuts | None = None) -> Edge | None:
        """The confirmed edge; None if there is no fix. Runs with only `trusting` shortcuts stand."""
        try:
            answer = self._answer(trusting)
        finally:
            self._lookahead.keep_only(())
        if answer.status in (Status.INCONCLUSIVE, Status.NOT_REPRODUCED):
            flaky = "The failure rates on the two sides cannot be told apart; a higher --max-runs may help."
            steady = "Runs contradict each other. If that is chance, pass --flaky."
            raise Verdict(Status.INCONCLUSIVE, flaky if self.session.settings.flaky else steady)
        return None if answer.status == Status.UNFIXED else self._edge(answer)

    def _edge(self, answer: Answer) -> Edge:
        def observation(name: str) -> Observation:
            if name not in self.observed:  # a flaky search may have inferred it
                self.observed[name] = self._observe(name)
            return self.observed[name]

        assert answer.direction
        before, reworded = (name and observation(name) for name in (answer.before, answer.error_changed_at))
        after = observation(answer.after or answer.candidates[-1])
        return Edge(answer, answer.direction, before or None, after, reworded or None)

    def _answer(self, trusting: Shortcuts | None) -> Answer:
        while True:
            self._explore()
            answer = self.search.answer()
            if self.session.settings.flaky:
                return answer  # its runs were all real, and were repeated until it was sure
            if trusting is None:
                self._lookahead.expect(filter(None, (answer.after, answer.before)))
            if not self._came_back(answer):
                self._confirm(answer, trusting)
                if self.search.answer() == answer and not self.search.propose():
                    return answer

    def _explore(self) -> None:
        running: dict[Future[Observation], str] = {}
        try:
            while True:
                jobs, started = self.session.jobs, time.monotonic()
                if free := max(0, jobs - len(running)):
                    proposed = self.search.propose(free, running.values())
                    running |= {self.session.start(self._observe, name): name for name in proposed}
                if not running:
                    return
                rounds = math.ceil(self.search.probes_left() / math.log2(jobs + 1))
                self.session.journal.emit(events.Remaining(self.search.remaining(), rounds))
                self._lookahead.advance(list(running.values()), self.history)
                wait(running, return_when=FIRST_COMPLETED)
                done, _ = wait(running, timeout=_STRAGGLERS * (time.monotonic() - started))
                for future in [future for future in running if future in done]:
                    del running[future]
                    self.know(future.result())
                for future in [future for future, name in running.items() if not self.search.wanted(name)]:
                    self.session.cancel(future)
                    del running[future]
        finally:
            self.session.cancel(*running)

    def _observe(self, name: str) -> Observation:
        return self.prober.observe(self.space.candidate(name))

    def _came_back(self, answer: Answer) -> bool:
        """A break counts only if no pass follows it."""
        if self.space.fix or not answer.after:
            return False
        later = self.space.second_thoughts(answer.error_changed_at or answer.after)
        names = [name for name in later if name not in self.observed and name not in self._assumed]
        while names:
            batch, names = names[: self.session.jobs], names[self.session.jobs :]
            observations = [task.result() for task in [self.session.start(self._observe, n) for n in batch]]
            self.know(*observations)
            if passing := [each for each in observations if each.outcome == Outcome.PASS]:
                self.session.journal.note(
                    f"The failure came, went and came back: {self.space.candidate(answer.after).label} "
                    f"has it, and {passing[-1]}. The answer is its last coming."
                )
                return True
        return False

    def _confirm(self, answer: Answer, trusting: Shortcuts | None) -> None:
        if answer.status not in (Status.FOUND, Status.NARROWED):
            return
        last = answer.after or answer.candidates[-1]
        below = self.space.parents[last] if answer.after else (answer.before,)
        names = [name for name in dict.fromkeys((last, *below, answer.error_changed_at)) if name]
        due = {name: self.space.candidate(name) for name in names if self._needs_confirming(name, trusting)}
        if not due:
            return
        self.session.journal.stage("Confirming the boundary")
        self._lookahead.keep_only(due)
        shortcuts, settings = self.session.shortcuts, self.session.settings
        rounds = _ROUNDS_IN_DOUBT if self.prober.doubt else 1

        def confirm(name: str) -> Observation:
            earlier, expected = self.observed.get(name), sides(self.space.fix)[name == last]
            # Company can make a run fail, so a failure must have been seen alone before.
            sociable = expected == Outcome.PASS or bool(earlier and not earlier.trial.crowded)
            company = sociable and Shortcut.PARALLEL in shortcuts and not self.prober.doubt
            for _ in range(rounds):
                earlier = self.prober.confirm(due[name], earlier, company=company)
            assert earlier
            return earlier

        together = not (settings.no_shortcuts or settings.metric)
        tasks = {name: self.session.start(confirm, name) for name in due if together}
        try:
            for name in due:
                observation = tasks[name].result() if together else confirm(name)
                self._check_expected(observation, last)
                self.know(observation)
        finally:
            self.session.cancel(*tasks.values())

    def _needs_confirming(self, name: str, trusting: Shortcuts | None) -> bool:
        earlier = self.observed.get(name)
        if (earlier and earlier.confirmed) or self._assumed.get(name) == Outcome.UNTESTABLE:
            return False
        return trusting is None or earlier is None or not earlier.trial.shortcuts <= trusting

    def _check_expected(self, observation: Observation, last: str) -> None:
        name, new_side = observation.name, sides(self.space.fix)[1]
        if name == last:
            surprising = name in self._assumed and observation.outcome != self._assumed[name]
        else:  # a parent that was never run, because something that descends from it is on the old side
            surprising = name not in self.observed and observation.outcome == new_side
        if surprising:
            raise Unexpected(observation)
