"""From red to green: follow the red tests, exclude their culprits, and follow whatever is red then."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from firstbad import events
from firstbad.groups import Green, Group, Kind
from firstbad.observe.observation import Candidate
from firstbad.outcome import Status
from firstbad.suite.exclusions import Exclusions, can_be_avoided, exclusions_for
from firstbad.suite.following import Follower
from firstbad.suite.green import describe_green
from firstbad.suite.history import History
from firstbad.suite.junit import holders_of
from firstbad.suite.pinning import PinnedRun, Pinning, id_of
from firstbad.suite.red import BadEnd, Red

_MOST_ROUNDS = 6


@dataclass(frozen=True)
class _Round:
    exclusions: Exclusions  # with which its tests are red
    follower: Follower
    unfollowed: tuple[Group, ...]


class Rounds:
    def __init__(self, history: History, bad: BadEnd, good: Candidate | None) -> None:
        self._history, self._bad, self._good = history, bad, good
        self._pinning = Pinning(bad)
        self._rounds: list[_Round] = []
        self._passes: list[Candidate] = []
        self._best: PinnedRun | None = None

    def search(self, failing: Iterable[Red | Group]) -> None:
        """Find every culprit and the exclusions first, and only then the dependencies' commits and lines."""
        self._follow(Exclusions(), self._bad, list(failing))
        while (wanted := self._wanted()) != self._rounds[-1].exclusions:
            if not (pinned := self._pinning.run(wanted)):
                break
            self._offer(pinned)
            settled = {
                test for group in self.groups if not self._can_be_pinned(group) for test in group.tests
            }
            unexplained = [found for found in pinned.failing if id_of(found) not in settled]
            if not unexplained or len(self._rounds) == _MOST_ROUNDS:
                break
            self._follow(wanted, pinned.end, unexplained)
        self._settle()
        for round_ in self._rounds:
            round_.follower.deepen()
        # A closer look may have moved a culprit to a later release.
        if (deeper := self._wanted()) != wanted and (pinned := self._pinning.run(deeper)):
            self._offer(pinned)
            self._settle()

    @property
    def groups(self) -> list[Group]:
        """What is known by now. A test that earlier culprits hid has those too."""
        known: list[Group] = []
        for round_ in self._rounds:
            later = [*round_.follower.groups, *round_.unfollowed]
            behind = [part for group in later for part in _behind(known, group, round_.exclusions)]
            again = {test for group in later for test in group.tests}
            rest = (replace(group, tests=tuple(t for t in group.tests if t not in again)) for group in known)
            known = [*(group for group in rest if group.tests), *behind]
        return known

    @property
    def green(self) -> Green | None:
        """Return the best run of the whole suite, or None unless the exclusions help."""
        best = self._best
        if not (best and best.exclusions):
            return None
        passing = self._passes[0].recipe if self._passes else None
        return describe_green(self._history, self._bad.candidate.recipe, best, passing)

    def _follow(self, exclusions: Exclusions, end: BadEnd, failing: list[Red | Group]) -> None:
        follower = Follower(self._history, end, self._good, self._passes)
        unfollowed = tuple(found for found in failing if isinstance(found, Group))
        self._rounds.append(_Round(exclusions, follower, unfollowed))
        follower.survey([found for found in failing if isinstance(found, Red)])

    def _wanted(self) -> Exclusions:
        found = (group for round_ in self._rounds for group in round_.follower.groups)
        return exclusions_for(found, self._history.name)

    def _can_be_pinned(self, group: Group) -> bool:
        culprits = group.changes[1:] if group.kind == Kind.LOCK else group.changes
        return bool(culprits) and all(map(can_be_avoided, culprits))

    def _offer(self, pinned: PinnedRun) -> None:
        if self._best is None or len(pinned.passed) >= len(self._best.passed):
            self._best = pinned

    def _settle(self) -> None:
        """Make the best exclusions as few and as loose as is true, and tell of them."""
        if not (best := self._best):
            return
        # The proof of one test has already put each of its culprits back alone.
        proofs = (
            exclusions_for([group], self._history.name)
            for group in self._rounds[0].follower.groups
            if best.passed.issuperset(test for test in group.tests if "::" in test)
        )
        is_proven = best.passed and best.exclusions in proofs
        proven = [change.package for group in self.groups for change in group.changes if is_proven]
        self._best = self._pinning.fewest(best, proven)
        self._best = self._pinning.loosest(self._best)
        if green := self.green:
            self._history.session.journal.emit(events.Passed(green, self._bad.candidate.recipe.python))


def _behind(earlier: list[Group], group: Group, exclusions: Exclusions) -> Iterator[Group]:
    """Split a later round's group by the earlier group that each of its tests had to get past."""
    hidden_by = defaultdict[Group | None, list[str]](list)
    for test in group.tests:
        hidden_by[next((other for other in earlier if _hides(other, test)), None)].append(test)
    for first, tests in hidden_by.items():
        part = replace(group, tests=tuple(tests))
        if first and first.changes and part.changes:
            places = [change.place for change in first.changes]
            more = (change.of_error(part.error) for change in part.changes if change.place not in places)
            yield replace(
                first,
                tests=part.tests,
                status=first.status if part.status == Status.FOUND else part.status,
                changes=(*first.changes, *more),
                notes=tuple(dict.fromkeys(first.notes + part.notes)),
                workaround=first.workaround and part.workaround and f"{first.workaround} {part.workaround}",
            )
        elif first and first.changes and not set(tests).isdisjoint(first.tests):
            yield replace(first, tests=part.tests)  # why it is still red was not found
        elif exclusions and not first:
            pins = [*exclusions.requirements, *[f"Python {exclusions.python}"] * bool(exclusions.python)]
            yield replace(part, notes=(f"This shows only with {' and '.join(pins)}.", *part.notes))
        else:
            yield part


def _hides(group: Group, test: str) -> bool:
    """Tell whether a group has the test, or a file that kept it from being collected."""
    holders = {test, *holders_of(test)}
    return any(red in holders or red.endswith("conftest.py") for red in group.tests)
