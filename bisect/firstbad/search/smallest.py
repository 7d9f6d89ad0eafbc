"""The smallest set of changes that causes the failure."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

FEW_TIED = 8


def smallest_set(changes: Sequence[T], fails: Callable[[frozenset[T]], bool | None]) -> tuple[T, ...]:
    """Changes, in their given order, that fail together but not with any one of them left out.

    No change at all is known to pass and all of them to fail, so neither is asked, and no set is asked
    twice. `fails` answers None when it cannot tell; the result is always a set that was seen to fail.
    """
    failing = list(dict.fromkeys(changes))
    oracle = _Oracle(fails, frozenset(failing))
    while True:
        failing = _members(failing, oracle)
        smaller = next((rest for rest in _reductions(failing, oracle) if oracle.ask(rest)), None)
        if smaller is None:
            return tuple(failing)
        failing = smaller


class _Oracle(Generic[T]):
    def __init__(self, fails: Callable[[frozenset[T]], bool | None], everything: frozenset[T]) -> None:
        self._fails = fails
        self._known: dict[frozenset[T], bool | None] = {everything: True, frozenset(): False}

    def ask(self, changes: Sequence[T]) -> bool | None:
        key = frozenset(changes)
        if key not in self._known:
            self._known[key] = self._fails(key)
        return self._known[key]


def _reductions(changes: list[T], oracle: _Oracle[T]) -> Iterator[list[T]]:
    """Smaller sets that may still fail. Unlike bisection, this allows for a change that cures."""
    tied = []
    for change in changes:
        rest = [other for other in changes if other != change]
        yield rest
        if oracle.ask(rest) is None:
            tied.append(change)
    # Changes that cannot be left out alone may be able to leave together. Pairs are tried only among a few.
    pairs = combinations(tied, 2) if len(tied) <= FEW_TIED else ()
    for group in (tied, *pairs):
        if len(group) > 1:
            yield [other for other in changes if other not in group]


def _members(rest: list[T], oracle: _Oracle[T]) -> list[T]:
    """Find the members from last to first: each ends the shortest prefix that fails with those found."""
    found: list[T] = []
    while rest and not oracle.ask(found):
        length = _shortest_prefix(rest, found, oracle)
        rest, found = rest[: length - 1], [rest[length - 1], *found]
    return found


def _shortest_prefix(rest: list[T], found: list[T], oracle: _Oracle[T]) -> int:
    """A length at which the prefix fails together with `found`, and one change fewer was not seen to.

    A prefix that cannot be judged counts as not failing. It usually parts two changes that only install
    together; the second is then taken as a member, and the pair is dropped later if it is innocent.
    """
    low, high = 0, len(rest)
    while high - low > 1:
        middle = (low + high) // 2
        if oracle.ask(rest[:middle] + found):
            high = middle
        else:
            low = middle
    return high
