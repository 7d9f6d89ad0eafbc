"""Where a boundary is looked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate

EXPENSIVE = 2.0  # a cost from which nothing is fetched on a mere chance


@dataclass(frozen=True)
class Space:
    parents: Mapping[str, tuple[str, ...]]  # oldest first
    candidate: Callable[[str], Candidate]
    fix: bool = False
    weights: Mapping[str, float] = field(default_factory=dict)
    costs: Mapping[str, float] = field(default_factory=dict)
    # Given a break, later candidates where the bug may have gone before it came back.
    later_candidates: Callable[[str], Iterable[str]] = lambda after: ()
    known_to_fail: Callable[[str], bool] = lambda name: False  # such a later candidate needs no run
    # Given a parent and its child, installs of both that need no build. None: everything needs one.
    unbuilt: Callable[[str, str], Mapping[str, Recipe]] | None = None
    looks_behind: bool = False  # where another error hides a break, find the break of that error
    # Where the failure itself begins is not told, so a lasting error before it ends the search for that.
    stops_at_another_error: bool = False
    levels: int = 1  # how many searches, this one included, share the chance of error that is allowed


def line(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    listed = list(names)
    return {name: tuple(listed[max(n - 1, 0) : n]) for n, name in enumerate(listed)}
