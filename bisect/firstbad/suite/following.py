"""Following each red test back to where it passed. A few at a time are judged on the same runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from firstbad import events
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.driver.story import announce, deepen, survey
from firstbad.groups import Group, Kind
from firstbad.observe.observation import Candidate, Contradiction, Observation
from firstbad.observe.shortcuts import FRESH
from firstbad.outcome import Outcome, Status
from firstbad.store.details import save_details
from firstbad.suite.conclusion import conclude_group, group_so_far
from firstbad.suite.history import History
from firstbad.suite.junit import SESSION
from firstbad.suite.red import BadEnd, Red, flaky
from firstbad.suite.sharing import Sharing, choose_few
from firstbad.suite.stepping import step_back
from firstbad.suite.today import Selection
from firstbad.system.stopping import Stopped, keeping

_GROWTH = 4  # of the number of tests that are followed at a time, when no other test shared their answers
_NOT_REACHED = "The search stopped before it had an answer for this."


@dataclass(frozen=True)
class _Survey:
    session: Session
    known: Finding
    members: list[Red]  # the one that was followed is the first


@dataclass(frozen=True)
class Follower:
    history: History
    bad: BadEnd
    good: Candidate | None
    passes: list[Candidate] = field(default_factory=list)  # earlier states in which a red test has passed
    _real: defaultdict[Selection, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    _answers: dict[str, tuple[Group, Red]] = field(default_factory=dict)  # the latest for each test
    _surveys: dict[str, _Survey] = field(default_factory=dict)  # by the test that was followed

    def survey(self, tests: list[Red]) -> None:
        """Find the culprits of every test. A dependency is named only by its release."""
        for red in tests:
            self._answer(Group((), Status.NARROWED, Kind.UNKNOWN, notes=(_NOT_REACHED,)), [red])
        self._follow(tests, deep=False)

    def deepen(self) -> None:
        """Go on to the commits and lines of the dependencies. Tests may still part ways there."""
        for surveyed in list(self._surveys.values()):
            self._follow(surveyed.members, deep=True)

    @property
    def groups(self) -> Iterator[Group]:
        """What is known by now. Runs made for a later test may show an earlier one to be flaky."""
        members = defaultdict[int, list[str]](list)
        for test, (group, red) in self._answers.items():
            if self._is_flaky(red):
                yield flaky(test, red.criterion.error)
            else:
                members[id(group)].append(test)
        for tests in members.values():
            group, red = self._answers[tests[0]]
            yield replace(group, tests=tuple(tests), error=group.error or red.criterion.error)

    def _answer(self, group: Group, members: list[Red]) -> None:
        self._answers.update((red.criterion.test, (group, red)) for red in members)

    def _is_flaky(self, red: Red) -> bool:
        outcomes = defaultdict[str, set[Outcome]](set)
        for seen in self._real[red.selection]:
            outcomes[seen.recipe.key].add(red.criterion.judge(seen.runs).outcome)
        return any(shown >= {Outcome.PASS, Outcome.FAILURE} for shown in outcomes.values())

    def _follow(self, tests: list[Red], *, deep: bool) -> None:
        """Repeat and follow a few tests at a time, until every other has shared an answer or had its turn."""
        waiting = [red for red in tests if red.steady]
        rest, scale = {red.criterion.test: red for red in tests if not red.steady}, 1
        while rest or waiting:
            few = {red.criterion.test: red for red in choose_few([*rest.values()], scale)}
            rest = {test: red for test, red in rest.items() if test not in few}
            for found in self.bad.repeated([*few.values()]) if few else ():
                if isinstance(found, Red):
                    waiting.append(found)
                else:
                    self._answer(found, [few[found.tests[0]]])
            count = len(rest)
            self._follow_few(waiting, rest, deep=deep)
            waiting, scale = [], scale * _GROWTH if len(rest) == count else scale

    def _follow_few(self, waiting: list[Red], rest: dict[str, Red], *, deep: bool) -> None:
        """Search for each waiting test's culprit.

        A test that fares as the searched one does, wherever the answer rests, shares it.

        Those of the `rest` that do are taken out of it.
        """
        while waiting:
            red, *others = waiting
            if self._is_flaky(red):
                waiting = others
                self._answer(flaky(red.criterion.test, red.criterion.error), [red])
                continue
            tried: list[Observation] = []
            session, known, group = self._search(red, others, tried, deep=deep)
            observed = [seen for seen, _ in session.prober.observed]
            self._real[red.selection] += (seen for seen in observed if seen.shortcuts <= FRESH)
            evidence = [*tried, *(side for finding in known.walk() for side in finding.evidence)]
            alike = [red, *(other for other in others if _has_same_outcomes(other, red, group, evidence))]
            tests = tuple(other.criterion.test for other in alike)
            settled = set(tests)
            waiting = [other for other in others if other.criterion.test not in settled]
            # Another test may have taken pytest down before these could run.
            unrun = any(seen.outcome == Outcome.UNTESTABLE for seen in observed)
            if unrun and group.status != Status.FOUND and len(tests) < len(red.selection.only):
                waiting[:0] = [replace(other, selection=Selection(tests)) for other in alike]
                continue
            self._answer(group, alike)
            for change in group.changes if waiting or rest or self._surveys else ():
                session.journal.emit(events.Confirmed(change, group.workaround))
            if rest and _can_be_shared(group) and not session.prober.chance.flaky:
                session.journal.stage(f"Checking whether {len(rest):,} more have the same cause")
                evidence += (side for found in known.walk() if found.at_end for side in found.at_end.sides)
                sharing = Sharing(session.prober, self.bad.program, red.criterion, evidence)
                alike += [rest.pop(other.criterion.test) for other in sharing.alike([*rest.values()], alike)]
            self._answer(group, alike)
            if known.is_deferred and not deep:
                self._surveys[red.criterion.test] = _Survey(session, known, alike)
            # What is said of a test that never passed names its file.
            for members in _by_file(alike) if group.kind == Kind.NEVER_PASSED else ():
                first = members[0].criterion
                self._answer(conclude_group(session.judging(first), self.history, first.test, known), members)

    def _search(
        self, red: Red, others: list[Red], tried: list[Observation], *, deep: bool
    ) -> tuple[Session, Finding, Group]:
        test, earlier = red.criterion.test, self._surveys.pop(red.criterion.test, None)
        session, surveyed = (earlier.session, [earlier.known]) if earlier else (self._session(red), [])

        def search() -> Finding:
            known = surveyed.pop() if surveyed else announce(session, self._survey(session, tried))
            return deepen(session, known) if deep else known

        def keep(stop: Stopped) -> None:
            if stop.known and stop.known.changes:
                group = group_so_far(session, self.history, test, stop)
                evidence = [side for finding in stop.known.walk() for side in finding.evidence]
                self._answer(
                    group,
                    [red, *(other for other in others if _has_same_outcomes(other, red, group, evidence))],
                )

        try:
            with keeping(keep):
                known = session.with_restarts(search)
            with keeping(lambda stop: keep(Stopped(known, at_limit=stop.at_limit))):
                group = conclude_group(session, self.history, test, known)
        finally:
            save_details(session.world.records, session.journal.details())
        is_provisional = known.is_deferred and group.status == Status.FOUND
        return session, known, replace(group, status=Status.NARROWED) if is_provisional else group

    def _session(self, red: Red) -> Session:
        session = self.history.session.asking(self.bad.program(red.selection), red.criterion)
        # A flaky test turns shortcuts off, which should not slow the others down.
        session = replace(session, prober=replace(session.prober, policy=replace(session.shortcuts)))
        session.journal.patches = self.history.session.journal.patches
        session.journal.held = self.bad.candidate.recipe
        test = red.criterion.test
        session.journal.stage(
            f"Searching for what broke {'the start of pytest' if test == SESSION else test}"
        )
        if red.note:
            session.journal.note(red.note)
        return session

    def _survey(self, session: Session, tried: list[Observation]) -> Finding:
        """Find a state in which a test passes, and survey that pair.

        `tried` gets the observations in which the test did not pass.
        """
        bad = session.prober.observe(self.bad.candidate, "end")
        if bad.outcome != Outcome.FAILURE or session.prober.chance.flaky:
            return Finding(Pair(bad, None), None, undecided=Contradiction())
        for seen in self._earlier(session):
            if seen.outcome == Outcome.PASS:
                self.passes[:] = self.passes or [seen.candidate.using(seen.real_recipe)]
                subject = self.history.subject(session, replace(bad.recipe, keep_pins=True))
                return survey(session, Finding(Pair(bad, seen), Between.STATES, subject, prove=True))
            tried.append(seen)
        return Finding(Pair(bad, None), None)

    def _earlier(self, session: Session) -> Iterator[Observation]:
        if self.good:
            yield (seen := session.prober.observe(self.good, "end"))
            session.journal.note(f"At the good end, {seen}, so the search stepped back by itself.")
        if self.bad.candidate.recipe.constraints:  # the recent commits fail as the first bad end did
            yield from (session.prober.observe(candidate, "end") for candidate in self.passes)
        yield from step_back(session, self.history, self.bad.candidate.recipe)


def _can_be_shared(group: Group) -> bool:
    return group.kind not in (Kind.FLAKY, Kind.UNKNOWN)


def _by_file(tests: list[Red]) -> list[list[Red]]:
    by_file = defaultdict[str, list[Red]](list)
    for red in tests:
        by_file[red.criterion.test.partition("::")[0]].append(red)
    return list(by_file.values())


def _has_same_outcomes(other: Red, red: Red, group: Group, evidence: list[Observation]) -> bool:
    if other.selection != red.selection or not _can_be_shared(group):
        return False
    runs = (seen.runs for side in evidence for seen in side.evidence)
    return all(other.criterion.judge(run).outcome == red.criterion.judge(run).outcome for run in runs)
