"""What is known so far: a tree of ever narrower pairs. A step that cannot decide loses nothing above it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from firstbad.cause.cure import Cure
from firstbad.driver.subject import Subject
from firstbad.observe.criterion import Criterion
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change


@dataclass(frozen=True)
class Pair:
    """Two observations that differ."""

    failing: Observation
    other: Observation | None  # it passes, unless the bug appeared. None: there is no other side, yet
    direction: Direction = Direction.BROKE
    boundary: Boundary | None = None  # if a search brought them together
    confidence: float | None = None
    reworded: Observation | None = None  # where the error changed, if `failing` shows another one

    @classmethod
    def of(cls, one: Observation, other: Observation) -> "Pair":
        return cls(other, one) if one.outcome == Outcome.PASS else cls(one, other)

    @property
    def fix(self) -> bool:
        return self.direction == Direction.FIXED

    @property
    def sides(self) -> list[Observation]:
        """The old side first."""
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


class Between(Enum):
    """What may still lie between the sides of a pair. Each has its level."""

    ENDS = auto()
    PYTHONS = auto()
    DAYS = auto()
    PACKAGES = auto()
    RELEASES = auto()
    REQUIREMENTS = auto()
    COMMITS = auto()
    FILES = auto()
    BAD_END = auto()  # not between the sides, but from there to where the user stands


@dataclass(frozen=True)
class Finding:
    pair: Pair
    between: Between | None  # None: nothing is left to search
    subject: Subject | None = None  # the package that differs, once that is known
    line: tuple[str, ...] = ()  # its releases, with the ends among them
    change: Change | None = None  # what may be told of this pair, because it is confirmed
    cure: Cure | None = None  # the edits of the change's cause, if that is proven
    unreachable: bool = False  # the subject's repository
    criterion: Criterion | None = None  # for one of several changes of output: it judges all below
    known: tuple[Observation, ...] = ()  # on the line, besides the pair
    within: Pair | None = None  # the releases around a pair of commits
    anew: bool = False  # its failing side needs explaining, whatever was found above
    above: "Finding | None" = field(default=None, repr=False)
    below: tuple["Finding", ...] = ()
    undecided: Undecided | None = None  # why there is no more below

    @property
    def lineage(self) -> list["Finding"]:
        return [self, *(self.above.lineage if self.above else ())]

    @property
    def bad_end(self) -> Observation | None:
        """What an answer here must explain. None for a fix, and for one of several changes of output."""
        if self.pair.fix or self.criterion:
            return None
        return self.above.bad_end if self.above and not self.anew else self.pair.failing

    def walk(self) -> Iterator["Finding"]:
        yield self
        for each in self.below:
            yield from each.walk()

    @property
    def answers(self) -> list["Finding"]:
        """The deepest on each branch that have a change."""
        return [answer for each in self.below for answer in each.answers] or ([self] if self.change else [])

    @property
    def changes(self) -> list[Change]:
        return [each.change for each in self.answers if each.change]

    @property
    def doubts(self) -> list[Undecided]:
        return [each.undecided for each in self.walk() if each.undecided]

    @property
    def working(self) -> list[Observation]:
        """Releases that pass, each beside a boundary of its own package."""
        sides = (
            each.pair.passing for each in self.walk() if each.between == Between.COMMITS and each.answers
        )
        return [
            side for side in sides if side and side.candidate.level == "release" and not side.recipe.put_back
        ]
