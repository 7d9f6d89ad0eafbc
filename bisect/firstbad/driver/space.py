"""Where a boundary is looked for, and what is found there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from firstbad.observe.terms import Candidate, Observation
from firstbad.outcome import Direction
from firstbad.result import Boundary
from firstbad.search import Answer

DEAR = 2.0  # a cost from which nothing is fetched on a mere chance


@dataclass(frozen=True)
class Space:
    parents: Mapping[str, tuple[str, ...]]  # oldest first
    candidate: Callable[[str], Candidate]
    fix: bool = False
    weights: Mapping[str, float] = field(default_factory=dict)
    costs: Mapping[str, float] = field(default_factory=dict)
    # Given a break, later candidates where the bug may have gone before it came back.
    second_thoughts: Callable[[str], Iterable[str]] = lambda after: ()
    levels: int = 1  # how many searches, this one included, share the chance of error that is allowed


@dataclass(frozen=True)
class Edge:
    """A boundary, with the runs around it."""

    answer: Answer
    direction: Direction
    before: Observation | None
    after: Observation  # the first on the new side, even if untestable candidates lie before it
    reworded: Observation | None = None  # where the error changed

    @property
    def exact(self) -> bool:
        return self.answer.after is not None

    @property
    def boundary(self) -> Boundary:
        answer = self.answer
        return Boundary(answer.before, answer.after, answer.candidates, answer.error_changed_at)

    @property
    def sides(self) -> list[Observation]:
        return [side for side in (self.before, self.after) if side]

    @property
    def between_releases(self) -> bool:
        return all(side.candidate.level == "release" for side in self.sides)

    @property
    def yanked(self) -> tuple[str, ...]:
        return tuple(side.name for side in self.sides if side.candidate.yanked)


def line(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    listed = list(names)
    return {name: tuple(listed[max(n - 1, 0) : n]) for n, name in enumerate(listed)}
