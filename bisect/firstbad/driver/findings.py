"""What is known so far: a tree of ever narrower pairs. A step that cannot decide loses nothing above it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from firstbad.driver.subject import Subject
from firstbad.driver.undo import Exclusion, Undo
from firstbad.observe.criterion import Criterion
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change, Check
from firstbad.search.repeats import Agreement


@dataclass(frozen=True)
class Pair:
    """Two observations that differ."""

    failing: Observation
    other: Observation | None  # it passes, unless the bug appeared. None: there is no other side, yet
    direction: Direction = Direction.BROKE
    boundary: Boundary | None = None  # if a search brought them together
    confidence: float | None = None
    agreed: Agreement | None = None  # the runs behind a steady boundary's confidence, if more can add to them

    @classmethod
    def of(cls, one: Observation, other: Observation) -> "Pair":
        return cls(other, one) if one.outcome == Outcome.PASS else cls(one, other)

    @property
    def fix(self) -> bool:
        return self.direction == Direction.FIXED

    @property
    def sides(self) -> list[Observation]:
        """Return the two observations, the old side first."""
        return list(filter(None, (self.failing, self.other) if self.fix else (self.other, self.failing)))

    @property
    def passing(self) -> Observation | None:
        return self.other if self.other and self.other.outcome == Outcome.PASS else None

    @property
    def neighbours(self) -> bool:
        """Whether there are two sides, with no candidate between them."""
        return bool(self.other and self.boundary and self.boundary.after)

    @property
    def of_releases(self) -> bool:
        return all(side.candidate.level == "release" for side in self.sides)

    @property
    def has_other_error(self) -> bool:
        """Whether this is the break of an earlier error, which stands between a pass and the failure."""
        return bool(self.boundary and self.boundary.error_changed_at and not self.fix)

    def judged_by(self, criterion: Criterion) -> "Pair":
        other = self.other and self.other.judged_by(criterion)
        return replace(self, failing=self.failing.judged_by(criterion), other=other)


class Between(Enum):
    """What may still lie between the sides of a pair. Each has its level."""

    ENDS = auto()
    STATES = auto()  # anything: the Python, the day, the package and its dependencies
    PYTHONS = auto()
    DAYS = auto()
    PACKAGES = auto()
    DEPENDENCY = auto()  # its first bad release is known. It is searched once the bad end passes
    VERSIONS = auto()  # of one package, in either direction
    RELEASES = auto()
    REQUIREMENTS = auto()
    COMMITS = auto()
    FILES = auto()
    VALUES = auto()  # what the two sides compute


@dataclass(frozen=True)
class Finding:
    pair: Pair
    between: Between | None  # None: nothing is left to search
    subject: Subject | None = None  # the package that differs, once that is known
    line: tuple[str, ...] = ()  # its releases, with the ends among them
    change: Change | None = None  # what may be told of this pair, because it is confirmed
    criterion: Criterion | None = None  # for one of several changes of output: it judges all below
    known: tuple[Observation, ...] = ()  # on the line, besides the pair
    unreachable: bool = False  # the subject's repository
    prove: bool = False  # its failing side is a bad end, where every culprit below must be proven
    undo: Undo | None = None  # takes its culprit out of the bad end above
    undone: Observation | None = None  # that end without it
    at_end: Pair | None = None  # once it is proven: the bad end with only its culprit left in, and without
    continues: Undo | None = None  # its culprit only rewrote the earlier one that this takes out
    checks: tuple[Check, ...] = ()  # they hold for every change below
    error: str = ""  # what its culprit brings at the bad end, if that is not the reported failure
    also_needed: Exclusion | None = None  # by the workaround, though it is no culprit's
    workaround: str | None = None  # once one was run
    notes: tuple[str, ...] = ()
    above: "Finding | None" = field(default=None, repr=False)
    below: tuple["Finding", ...] = ()
    undecided: Undecided | None = None  # why there is no more below

    def then(self, between: Between | None, **differences: Any) -> "Finding":
        """Return a finding below this one, about the same pair and package unless told otherwise."""
        same = Finding(self.pair, between, self.subject, self.line, self.change, above=self)
        return replace(same, **differences)

    def checked(self, *checks: Check) -> "Finding":
        return replace(self, checks=(*self.checks, *checks))

    @property
    def lineage(self) -> list["Finding"]:
        return [self, *(self.above.lineage if self.above else ())]

    @property
    def question(self) -> "Finding | None":
        """The nearest finding above that must be proven. None below a fix, or one of several outputs."""
        for finding in self.lineage:
            if finding.pair.fix or finding.criterion:
                break
            if finding.prove:
                return finding
        return None

    def walk(self) -> Iterator["Finding"]:
        yield self
        for finding in self.below:
            yield from finding.walk()

    def within(self) -> Iterator["Finding"]:
        """Yield those below it, but not below one that has a proof of its own."""
        for finding in self.below:
            yield finding
            yield from () if finding.prove else finding.within()

    @property
    def is_deferred(self) -> bool:
        """Whether a dependency below it is known only by its release, so far."""
        return any(finding.between == Between.DEPENDENCY and not finding.below for finding in self.walk())

    @property
    def answers(self) -> list["Finding"]:
        """The deepest findings on each branch that have a change, with the checks of all above."""
        deepest = [answer for finding in self.below for answer in finding.answers] or [self]
        by_place: dict[object, Finding] = {}
        for answer in deepest:
            if change := answer.change:
                checks = {(check.name, check.outcome): check for check in change.checks + self.checks}
                change = replace(change, checks=tuple(checks.values()))
                change = change.of_error(self.error) if self.error else change
                by_place.setdefault(change.place, replace(answer, change=change))
        return list(by_place.values())

    @property
    def changes(self) -> list[Change]:
        return [answer.change for answer in self.answers if answer.change]

    @property
    def of_releases(self) -> Change | None:
        """The boundary that a search of releases brought it, which the levels below have yet to confirm."""
        pair, subject = self.pair, self.subject
        if not (subject and pair.boundary and pair.of_releases and pair.passing) or pair.has_other_error:
            return None
        return Change(subject.name, pair.direction, pair.boundary, required_by=subject.required_by or ())

    @property
    def evidence(self) -> list[Observation]:
        """The runs that it rests on."""
        return [*self.pair.sides, *filter(None, [self.undone])]

    @property
    def all_notes(self) -> list[str]:
        return [note for finding in self.walk() for note in finding.notes]

    @property
    def doubts(self) -> list[Undecided]:
        return [finding.undecided for finding in self.walk() if finding.undecided]

    @property
    def working(self) -> list[Observation]:
        """Releases that pass, each beside a boundary of its own package."""
        sides = (f.pair.passing for f in self.walk() if f.between == Between.COMMITS and f.answers)
        return [
            side for side in sides if side and side.candidate.level == "release" and not side.recipe.put_back
        ]
