"""One search for one boundary, among days, releases or commits alike: explore, then confirm."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from firstbad import events
from firstbad.driver.findings import Pair
from firstbad.driver.lookahead import Lookahead
from firstbad.driver.session import Session
from firstbad.driver.space import EXPENSIVE, Space
from firstbad.envs.recipe import Recipe
from firstbad.observe.certainty import agreement
from firstbad.observe.observation import Contradiction, Observation
from firstbad.observe.shortcuts import Shortcut, ShortcutFailed, Shortcuts
from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import Boundary, Change, Check
from firstbad.search import Answer, Graph, Judgement, Search
from firstbad.search.repeats import NO_RUNS, Agreement
from firstbad.search.terms import sides

# Runs with these were made in this search, in real installs. That will do where a deeper level is confirmed.
NEARLY_REAL = frozenset({Shortcut.TRACED, Shortcut.PARALLEL, Shortcut.FORKED})
_STRAGGLERS = 0.25
_MOST_BETWEEN_ERRORS = 6  # probes
_SLOW_SECONDS = 1.5

T = TypeVar("T")


class Unexpected(Contradiction):
    """A real run shows that the boundary lies outside the space."""

    def __init__(self, observation: Observation) -> None:
        super().__init__(f"unexpectedly, {observation}")
        self.observation = observation


class Bisection:
    def __init__(self, session: Session, space: Space) -> None:
        self._session, self._space = session, space
        flaky = session.certainty.belief(session.prober, space.levels)
        graph = Graph(space.parents)
        self._search = Search(graph, fix=space.fix, weights=space.weights, costs=space.costs, flaky=flaky)
        self._observed: dict[str, Observation] = {}
        self._assumed: dict[str, Judgement] = {}
        self._lookahead = Lookahead(session, space, self._search)
        self._confidence: float | None = None

    def know(self, *observations: Observation) -> None:
        for new in observations:
            for seen in new.evidence:
                self._search.record(new.name, seen.judgement)
            self._observed[new.name] = self._session.certainty.merge(self._observed.get(new.name), new)

    def assume(self, name: str, judgement: Judgement) -> None:
        """Take an outcome on trust, such as a release's for its commit, until the answer rests on it."""
        self._assumed[name] = judgement
        self._search.record(name, judgement)

    def run(self, *, trusting: Shortcuts | None = None) -> Pair | None:
        """The confirmed boundary; None if there is no fix. Runs with only `trusting` shortcuts stand."""
        self._recall()
        try:
            answer = self._answer(trusting)
        finally:
            self._lookahead.keep_only(())
        if answer.status == Status.UNFIXED:
            return None
        if answer.direction is None:
            raise self._session.certainty.undecided()
        if hiding := self._hiding(answer):
            return self._break_of(hiding, answer.candidates[-1], trusting)
        last = answer.after or answer.candidates[-1]
        old_side, new_side = sides(self._space.fix)
        old = self._at(answer.before, old_side) if answer.before else None
        new = self._at(last, new_side)
        boundary = Boundary(answer.before, answer.after, answer.candidates, answer.error_changed_at)
        failing = (seen for seen in self._observed.values() if seen.outcome == Outcome.FAILURE)
        ends = (old or next(failing), new) if self._space.fix else (new, old)
        return Pair(*ends, answer.direction, boundary, answer.confidence or self._confidence)

    def _hiding(self, answer: Answer) -> Observation | None:
        """Return the oldest candidate that fails another way between the last pass and the failure."""
        certainty = self._session.certainty
        if (
            self._space.looks_behind
            and certainty.steady
            and certainty.proves
            and answer.direction == Direction.BROKE
        ):
            observed = filter(None, map(self._observed.get, answer.candidates))
            return next((seen for seen in observed if seen.outcome == Outcome.ANOTHER), None)
        return None

    def _break_of(self, hiding: Observation, shown: str, trusting: Shortcuts | None) -> Pair | None:
        """Find where the other error came. Undoing it tells whether it is the bug that `shown` has."""
        session = self._session.following(hiding)
        search = Bisection(session, replace(self._space, later_candidates=lambda after: ()))
        for name, judgement in self._assumed.items():
            was_failure = judgement.outcome == Outcome.FAILURE
            search.assume(name, replace(judgement, outcome=Outcome.ANOTHER) if was_failure else judgement)
        search.know(*(seen.judged_by(session.prober.criterion) for seen in self._observed.values()))
        pair = search.run(trusting=trusting)
        assert pair and pair.boundary
        return replace(pair, boundary=replace(pair.boundary, error_changed_at=shown))

    def _recall(self) -> None:
        """Take over the runs that were made before the search turned flaky."""
        ran = {seen.name for seen, _ in self._session.prober.observed if not self._session.certainty.steady}
        for name in filter(ran.__contains__, self._space.parents):
            self.know(*self._session.prober.recalled(self._space.candidate(name)))

    def _at(self, name: str, side: Outcome) -> Observation:
        """Return a candidate's observation, run again if needed to show its side.

        A flaky search may have inferred a candidate's side, from few of its runs or none.
        """
        seen, chance = self._observed.get(name) or self._observe(name), self._session.prober.chance
        if not chance.flaky or seen.unclear:
            return seen
        while (seen := seen.showing(side)).outcome != side and len(seen.evidence) < chance.tries:
            seen = self._observe(name).beside(seen)
        chance.learn(seen, bad=side == Outcome.FAILURE)
        return seen

    def _observe(self, name: str) -> Observation:
        return self._session.prober.once(self._space.candidate(name))

    def _answer(self, trusting: Shortcuts | None) -> Answer:
        while True:
            self._session.scheduler.drive(
                self._propose,
                self._observe,
                lambda _, done: self.know(done.result()),
                wanted=self._search.wanted,
                jobs=self._jobs_in_pairs() if self._is_worth_a_spare_probe(trusting) else None,
                stragglers=_STRAGGLERS,
            )
            answer = self._search.answer()
            if trusting is not None and answer.direction == Direction.APPEARED and self._finds_a_pass():
                continue
            # A flaky search's runs were all real, and were repeated until it was sure.
            if not self._session.certainty.steady or self._hiding(answer):
                return answer
            if trusting is None and not self._unbuilt(answer):
                self._lookahead.expect(filter(None, (answer.after, answer.before)))
            if not self._came_back(answer):
                self._confirm(answer, trusting)
                if self._search.answer() == answer and not self._search.propose():
                    if trusting is None:
                        self._repeat(answer)
                    return answer

    def _finds_a_pass(self) -> bool:
        """Look between two kinds of error on a line. It may have worked between them."""
        names = [name for name in self._space.parents if name not in self._assumed]
        for _ in range(_MOST_BETWEEN_ERRORS * self._session.certainty.steady):
            seen = [(at, self._observed[name]) for at, name in enumerate(names) if name in self._observed]
            middles = (
                names[(start + stop) // 2]
                for (start, old), (stop, new) in itertools.pairwise(seen)
                if stop > start + 1
                and old.outcome == new.outcome == Outcome.ANOTHER
                and old.error != new.error
            )
            if not (name := next((n for n in middles if self._space.costs.get(n, 1) < EXPENSIVE), None)):
                break
            self.know(found := self._observe(name))
            if found.outcome == Outcome.PASS:
                return True
        return False

    def _jobs_in_pairs(self) -> int:
        """Return how many probes to make at once. Two forks would each need their own imports."""
        session = self._session
        may_share = session.shortcuts.allows_concurrency and not session.runner.preload
        return max(session.scheduler.jobs(), 2 if may_share else 1)

    def _is_worth_a_spare_probe(self, trusting: Shortcuts | None) -> bool:
        """Tell whether runs take so long that a spare core does more by probing than by installing ahead."""
        session = self._session
        is_slow = session.certainty.steady and session.prober.pace >= _SLOW_SECONDS
        return is_slow and trusting is not None and session.runner.description.spare_core

    def _unbuilt(self, answer: Answer) -> Mapping[str, Recipe]:
        """Real installs of a boundary's two sides, where those need no build."""
        plain = answer.direction != Direction.APPEARED and not answer.error_changed_at
        parents = self._space.parents[answer.after] if answer.after and plain else ()
        if not (self._space.unbuilt and answer.after and len(parents) == 1):
            return {}
        return self._space.unbuilt(parents[0], answer.after)

    def _repeat(self, answer: Answer) -> None:
        """Repeat the runs of a merge's parents.

        Any parent of a merge may have passed by chance, so each is repeated.
        """
        if not (answer.after and len(parents := self._space.parents[answer.after]) > 1) or self._space.fix:
            return
        if known := [self._observed[name] for name in parents if name in self._observed]:
            repeated, self._confidence = _repeated(self._session, self._observed[answer.after], known)
            self._observed |= {seen.name: seen for seen in repeated}

    def _propose(self, free: int, running: list[str]) -> list[str]:
        proposed = self._search.propose(free, running) if free and not self._is_at_another_error() else []
        if running or proposed:
            rounds = math.ceil(self._search.probes_left() / math.log2(self._session.scheduler.jobs() + 1))
            self._session.journal.emit(events.Remaining(self._search.remaining(), rounds))
            self._lookahead.advance([*running, *proposed], self._observed.values())
        return proposed

    def _is_at_another_error(self) -> bool:
        """Tell whether one other error lasts for several candidates between the last pass and the failure."""
        if not self._space.stops_at_another_error:
            return False
        answer = self._search.answer()
        if not (hiding := self._hiding(answer)):
            return False
        between = filter(None, map(self._observed.get, answer.candidates))
        return sum(seen.error == hiding.error for seen in between) > 1

    def _came_back(self, answer: Answer) -> bool:
        """Tell whether a candidate after the break passes. A break counts only if no pass follows it."""
        if self._space.fix or not answer.after:
            return False
        later = self._space.later_candidates(answer.after)
        unseen = [name for name in later if name not in self._observed and name not in self._assumed]
        names = itertools.filterfalse(self._space.known_to_fail, unseen)
        jobs = self._jobs_in_pairs()  # these do not depend on each other
        while batch := list(itertools.islice(names, jobs)):
            steps, first = self._session.journal.steps, len(self._session.journal.steps)
            observations = self._session.scheduler.map(self._observe, batch, jobs)
            # In the order of the line, whichever ended first.
            steps[first:] = sorted(
                steps[first:], key=lambda step: [*batch, step.candidate].index(step.candidate)
            )
            self.know(*observations)
            if passing := [seen for seen in observations if seen.outcome == Outcome.PASS]:
                self._session.journal.note(
                    f"The bug was fixed and came back: {self._space.candidate(answer.after).label} "
                    f"has it, and {passing[-1]}. This is the latest time."
                )
                return True
        return False

    def _confirm(self, answer: Answer, trusting: Shortcuts | None) -> None:
        if answer.status not in (Status.FOUND, Status.NARROWED):
            return
        last = answer.after or answer.candidates[-1]
        below = self._space.parents[last] if answer.after else (answer.before,)
        names = [name for name in dict.fromkeys((last, *below, answer.error_changed_at)) if name]
        names = [name for name in names if self._needs_confirming(name, trusting)]
        self._lookahead.keep_only(names)
        (old_side, new_side), unbuilt = sides(self._space.fix), self._unbuilt(answer)

        def confirm(name: str) -> Observation:
            session, earlier = self._session, self._observed.get(name)
            expected = new_side if name == last else old_side
            candidate = self._space.candidate(name)
            if name in unbuilt:
                candidate = candidate.using(unbuilt[name])
                earlier = earlier and replace(earlier, candidate=candidate)
            seen = session.certainty.confirm(session.prober, candidate, earlier, expected)
            if name in unbuilt and earlier is None and seen.outcome != expected:
                raise ShortcutFailed(frozenset({Shortcut.LAID}), candidate.label)  # only a build may say so
            if name == last:
                surprising = seen.outcome != self._assumed.get(name, seen.judgement).outcome
            else:  # a parent that was never run, because something that descends from it is on the old side
                surprising = earlier is None and seen.outcome == new_side
            if surprising:
                raise Unexpected(*session.certainty.rerun(session.prober, [seen]))
            return seen

        self.know(*_confirming(self._session, confirm, names))

    def _needs_confirming(self, name: str, trusting: Shortcuts | None) -> bool:
        earlier = self._observed.get(name)
        assumed = self._assumed.get(name)
        if (earlier and earlier.confirmed) or (assumed and assumed.outcome == Outcome.UNTESTABLE):
            return False
        return trusting is None or earlier is None or not earlier.shortcuts <= trusting


def confirmed(
    session: Session, pair: Pair, package: str, to_come: Agreement = NO_RUNS
) -> tuple[Pair, Change]:
    """Return the pair after the real runs that it still lacks, and a change that says what they were.

    The runs `to_come` take the place of repeats, but count only once they are made: see `recounted`.
    """
    certainty, every = session.certainty, (pair.failing, pair.other)
    due = [seen for seen in every if seen and not seen.confirmed and certainty.steady]
    runs = _confirming(
        session, lambda seen: certainty.confirm(session.prober, seen.candidate, seen, seen.outcome), due
    )
    done = dict(zip(map(id, due), runs, strict=True))  # the sides of a swap have one name
    pair = replace(
        pair, failing=done.get(id(pair.failing), pair.failing), other=done.get(id(pair.other), pair.other)
    )
    if pair.other and pair.confidence is None and (pair.neighbours or not session.settings.metric):
        pair = _with_repeats(session, pair, to_come)
    shift = certainty.shift(*pair.sides) if pair.neighbours else None
    return pair, _with_confidence(session, Change(package, pair.direction, shift=shift), pair, NO_RUNS)


def recounted(
    session: Session, pair: Pair, change: Change, further: Agreement, expected: Agreement
) -> tuple[Pair, Change]:
    """Count the further runs that bore a boundary out. Repeats make up for any that did not come."""
    if pair.agreed is None:
        return pair, change
    if further.passes < expected.passes or further.failures < expected.failures:
        pair = _with_repeats(session, pair, further)
    return pair, _with_confidence(session, change, pair, further)


def _with_repeats(session: Session, pair: Pair, further: Agreement) -> Pair:
    assert pair.other
    sides, sure = _repeated(session, pair.failing, [pair.other], further)
    pair = replace(pair, failing=sides[0], other=sides[1], confidence=sure)
    if sure is None or not (session.certainty.steady and session.certainty.proves):
        return pair
    agreed = agreement(session.prober, sides)
    return replace(pair, confidence=agreed.confidence, agreed=agreed)


def _with_confidence(session: Session, change: Change, pair: Pair, further: Agreement) -> Change:
    """Return the change with how sure it is. A steady failure's figure is told only if it falls short."""
    certainty = session.certainty.counting(further)
    sure = pair.agreed.plus(further).confidence if pair.agreed else pair.confidence
    short = sure is not None and sure < session.settings.confidence
    confidence = sure if short or not certainty.steady else None
    exact = bool(pair.boundary and pair.boundary.after)
    words = certainty.words(pair.sides, exact=exact, doubt=None if confidence is None else 1 - confidence)
    checks = Check("boundary", "held", words), *(check for check in change.checks if check.name != "boundary")
    return replace(change, confidence=confidence, confirmation=words, checks=checks)


def _repeated(
    session: Session, failing: Observation, others: list[Observation], further: Agreement = NO_RUNS
) -> tuple[list[Observation], float | None]:
    """Repeat a boundary's runs, and return them with the confidence.

    Chance can only make a failure pass, so two sides that both fail have nothing to fear from it.
    """
    if any(seen.outcome != Outcome.PASS for seen in others):
        return [failing, *others], None
    return session.certainty.counting(further).repeat(session.prober, failing, others)


def _confirming(session: Session, confirm: Callable[[T], Observation], due: Sequence[T]) -> list[Observation]:
    if due:
        session.journal.stage("Confirming with fresh runs")
    return session.scheduler.map(confirm, due, len(due) if session.shortcuts.granted else 1)
