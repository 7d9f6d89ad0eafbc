"""Following each red test back to where it passed. All are judged on the same runs."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.driver.story import explain
from firstbad.groups import Group, Kind
from firstbad.observe.observation import Candidate, Contradiction, Observation
from firstbad.observe.shortcuts import FRESH
from firstbad.outcome import Outcome, Status
from firstbad.store.details import save_details
from firstbad.suite.conclusion import conclude_group
from firstbad.suite.criterion import Pytest
from firstbad.suite.history import History
from firstbad.suite.junit import SESSION
from firstbad.suite.red import Red, flaky
from firstbad.suite.stepping import step_back
from firstbad.suite.today import Selection


@dataclass(frozen=True)
class Follower:
    history: History
    bad: Candidate
    good: Candidate | None
    program: Callable[[Selection], Pytest]
    _real: defaultdict[Selection, list[Observation]] = field(default_factory=lambda: defaultdict(list))

    def groups(self, tests: list[Red]) -> Iterator[Group]:
        """Runs made for a later test may still show an earlier one to be flaky."""
        for group, members in list(self._follow(tests)):
            unsteady = [each for each in members if self._is_flaky(each)]
            yield from (flaky(each.criterion.test, each.criterion.error) for each in unsteady)
            if steady := tuple(each.criterion.test for each in members if each not in unsteady):
                yield replace(group, tests=steady)

    def _is_flaky(self, red: Red) -> bool:
        outcomes = defaultdict[str, set[Outcome]](set)
        for seen in self._real[red.selection]:
            outcomes[seen.recipe.key].add(red.criterion.judge(seen.runs).outcome)
        return any(each >= {Outcome.PASS, Outcome.FAILURE} for each in outcomes.values())

    def _follow(self, waiting: list[Red]) -> Iterator[tuple[Group, list[Red]]]:
        """A test that fares as the searched one does, in every run that the answer rests on, shares it."""
        while waiting:
            red, *others = waiting
            if self._is_flaky(red):
                waiting = others
                yield flaky(red.criterion.test, red.criterion.error), [red]
                continue
            session = self._session(red)
            tried: list[Observation] = []
            known = session.until_not_misled(functools.partial(self._explain, session, tried))
            group = conclude_group(session, self.history, red.criterion.test, known)
            save_details(session.world.records, session.journal.details())
            observed = [seen for seen, _ in session.prober.observed]
            self._real[red.selection] += (seen for seen in observed if seen.shortcuts <= FRESH)
            evidence = [*tried, *(side for finding in known.walk() for side in finding.evidence)]
            alike = [red, *(each for each in others if _fares_alike(each, red, group, evidence))]
            tests = tuple(each.criterion.test for each in alike)
            waiting = [each for each in others if each.criterion.test not in tests]
            # Another test may have taken pytest down before these could run.
            unrun = any(seen.outcome == Outcome.UNTESTABLE for seen in observed)
            if unrun and group.status != Status.FOUND and len(tests) < len(red.selection.only):
                waiting[:0] = [replace(each, selection=Selection(tests)) for each in alike]
            else:
                yield group, alike

    def _session(self, red: Red) -> Session:
        session = self.history.session.asking(self.program(red.selection), red.criterion)
        # A flaky test discredits shortcuts, which should not slow the others down.
        session = replace(session, prober=replace(session.prober, policy=replace(session.shortcuts)))
        session.journal.held = self.bad.recipe
        test = red.criterion.test
        session.journal.stage(f"Following {'the start of pytest' if test == SESSION else test}")
        if red.note:
            session.journal.note(red.note)
        return session

    def _explain(self, session: Session, tried: list[Observation]) -> Finding:
        """`tried` gets the observations in which the test did not pass."""
        bad = session.prober.observe(self.bad, "end")
        if bad.outcome != Outcome.FAILURE or session.prober.chance.flaky:
            return Finding(Pair(bad, None), None, undecided=Contradiction())
        for seen in self._earlier(session):
            if seen.outcome == Outcome.PASS:
                subject = self.history.subject(session, replace(bad.recipe, keep_pins=True))
                return explain(session, Finding(Pair(bad, seen), Between.STATES, subject, prove=True))
            tried.append(seen)
        return Finding(Pair(bad, None), None)

    def _earlier(self, session: Session) -> Iterator[Observation]:
        if self.good:
            yield (seen := session.prober.observe(self.good, "end"))
            session.journal.note(f"At the good end, {seen}, so the search stepped back by itself.")
        yield from step_back(session, self.history, self.bad.recipe)


def _fares_alike(other: Red, red: Red, group: Group, evidence: list[Observation]) -> bool:
    if other.selection != red.selection or group.kind in (Kind.FLAKY, Kind.UNKNOWN):
        return False
    # What is said of a test that never passed names its file.
    if not group.changes and len({each.criterion.test.partition("::")[0] for each in (red, other)}) > 1:
        return False
    runs = (each.runs for side in evidence for each in side.evidence)
    return all(other.criterion.judge(each).outcome == red.criterion.judge(each).outcome for each in runs)
