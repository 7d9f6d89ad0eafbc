"""The search for a cause: find a set of parts that cures, shrink it, and prove it.

Most mixtures of two releases fail in some other way, and a single part rarely does. So the search starts from
the likeliest parts and grows, and only in the end starts from everything and shrinks.
"""

import contextlib
import itertools
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from posixpath import basename

from firstbad.cause.clues import frames_in, quoted_in
from firstbad.cause.comparison import Comparison
from firstbad.cause.mixtures import Mixtures, OutOfBudget, Tried
from firstbad.cause.outline import MODULE
from firstbad.cause.parts import Granularity, Part, joined
from firstbad.cause.ranking import Ranking, Reach
from firstbad.cause.ties import Ties
from firstbad.outcome import Outcome
from firstbad.search.smallest import smallest_set

Parts = list[Part]  # likeliest first

_GROUPS = (1, 1, 2, 4, 8, 16, 32)  # sizes, down the ranking
_REPAIRS = 2  # steps, from one attempt
_MOST_OTHER_ERRORS = 4  # errors that one attempt steps around
_LARGEST_PROOF = 10  # parts, where the budget ended the shrinking


class PartSearch:
    """Searches for the parts that cure a failure. The `spared` parts stay as the failing side has them."""

    def __init__(
        self,
        comparison: Comparison,
        ranking: Ranking,
        mixtures: Mixtures,
        jobs: int = 1,
        spared: Collection[Part] = (),
    ) -> None:
        self._comparison, self._ranking, self._mixtures, self._jobs = comparison, ranking, mixtures, jobs
        self._ties, self._spared = Ties(comparison), spared
        self._ranked = self._free(comparison.definitions)
        self._cleared: list[set[Part]] = []  # sets with which the failure stayed
        self._misfits: set[Part] = set()  # parts that made a set fail another way

    def within(self, reach: Reach) -> Parts:
        return [part for part in self._ranked if self._ranking.reach(part) <= reach]

    def likely(self) -> Iterator[Parts]:
        """The extensions in the traceback, and sets of the definitions that the script's calls reached."""
        called = self.within(Reach.CALLED)
        groups = _groups(called)
        yield from ([extension] for extension in self._free(self._ranking.extensions[:2]))
        yield from groups[:3]
        # Where a whole definition does not fit, its likeliest lines may.
        unfit = (part for part in called[:2] if not self.is_cleared([part]))
        yield from (self._split([part])[:1] for part in unfit)
        # Very many parts at once seldom fit, and take long to compile.
        yield from groups[3:6] if len(called) > sum(_GROUPS) else ()
        yield called
        # A refactor that cannot be split may fit as whole files.
        for part in called[:2]:
            if not self.is_cleared([part]):
                yield self._free({Part(tied.file) for tied in self._completed([part], self._ranked)})
        yield from groups[3:]
        # A group that failed in another way says nothing about its parts, so its halves are tried.
        for group in groups:  # which grows
            if len(group) > 1 and not self.is_cleared(group):
                groups += (halves := [group[: len(group) // 2], group[len(group) // 2 :]])
                yield from halves

    def besides_python(self) -> Parts:
        """Data, compiled files and programs that were used."""
        return self._free(Part(path) for path in self._comparison.used if not path.endswith(".py"))

    def unlikely(self) -> Iterator[Parts]:
        """Files that are no Python, what ran on import, whole files, and at last everything."""
        files = self._free(map(Part, self._comparison.changed))
        used = [part for part in files if part.file in self._comparison.used]
        yield self.besides_python()
        yield self.within(Reach.IMPORTED)
        yield from _groups(used)[:2]
        yield used
        yield files

    def cure(self, attempts: Iterable[Parts]) -> Parts | None:
        """The first of these sets that passes, once completed and repaired."""
        fresh = (parts for parts in attempts if not self.is_cleared(parts))
        while batch := list(itertools.islice(fresh, self._jobs)):
            pools = [self._pool(parts) for parts in batch]
            self._mixtures.many(list(map(self._completed, batch, pools)))
            if cured := next(filter(None, map(self._fitted, batch, pools)), None):
                return cured
        return None

    def is_cleared(self, parts: Collection[Part]) -> bool:
        return not parts or any(cleared.issuperset(parts) for cleared in self._cleared)

    def shrunk(self, cure: Parts) -> Parts | None:
        """A smallest set within the cure, as fine as the budget allows."""
        with contextlib.suppress(OutOfBudget):
            cure = self._smallest(cure)
            while finer := self._finer(cure):
                cure = self._smallest(finer)
            cure = self._pruned(cure, real=False)  # ties may have held on to more than it takes
        cure = joined(cure)
        return cure if len(cure) <= _LARGEST_PROOF or not self._mixtures.budget.is_spent else None

    def proven(self, parts: Parts) -> Parts | None:
        """These parts, less any that real runs can do without; None if a real run does not pass."""
        return self._pruned(parts, real=True) if self._mixtures.again(parts).passed else None

    def _pruned(self, parts: Parts, *, real: bool) -> Parts:
        """Leave out one part after another, round and round, until each was needed by what is left."""
        for moved in _moves(parts):
            rest = [part for part in parts if part not in moved]
            parts = rest if self._mixtures.many([rest], real=real)[0].passed else parts
        waiting, needed = deque(reversed(parts)), 0
        while needed < len(waiting):
            part = waiting.popleft()
            if self._mixtures.many([[*waiting]], real=real)[0].passed:
                needed = 0
            else:
                waiting.append(part)
                needed += 1
        return [part for part in parts if part in waiting]

    def _finer(self, parts: Parts) -> Parts | None:
        """A cure in smaller parts: the likeliest alone, or those that ran, or all."""
        finer = self._split(parts)
        if set(finer) == set(parts):
            return None
        reached = [[p for p in finer if self._ranking.reach(p) <= reach or p in parts] for reach in Reach]
        attempts = [finer[:1], reached[Reach.IMPORTED], finer]
        return next(filter(None, (self._repaired(some, finer) for some in attempts if some)), None)

    def _smallest(self, cure: Parts) -> Parts:
        def cures(parts: frozenset[Part]) -> bool | None:
            outcome = self._mixtures.one(self._completed(self._ranking.sorted(parts), cure)).outcome
            return {Outcome.PASS: True, Outcome.FAILURE: False}.get(outcome)

        # The likely parts come first, so a short prefix usually cures. A copy of what moved comes last.
        cure = sorted(cure, key=lambda part: (self._comparison.has_moved(part), self.is_cleared([part])))
        if len(cure) > _LARGEST_PROOF and (prefix := self._repaired(cure[:4], cure)):
            cure = prefix
        return self._completed(list(smallest_set(cure, cures)), cure)

    def _pool(self, parts: Parts) -> Parts:
        if parts[0].grain is Granularity.FILE:
            return self._free(map(Part, self._comparison.used))
        return self._split(self.within(Reach.CALLED)) if parts[0].grain is Granularity.LINES else self._ranked

    def _free(self, parts: Iterable[Part]) -> Parts:
        """The parts in order, but of one that holds a spared part only the finer parts around that."""

        def around(part: Part) -> Parts:
            if not any(part.overlaps(spared) for spared in self._spared):
                return [part]
            finer = self._comparison.finer(part)
            return [] if finer == [part] else [free for piece in finer for free in around(piece)]

        return self._ranking.sorted(free for part in parts for free in around(part))

    def _split(self, parts: Parts) -> Parts:
        return self._ranking.sorted({piece: None for part in parts for piece in self._comparison.finer(part)})

    def _completed(self, parts: Parts, pool: Parts) -> Parts:
        return self._ties.completed(
            parts, [part for part in pool if self._ranking.reach(part) <= Reach.IMPORTED]
        )

    def _repaired(self, parts: Parts, pool: Parts, repairs: int = _REPAIRS) -> Parts | None:
        """The set if it passes, with the parts of the pool that it is tied to or that its errors point to."""
        for _ in range(1 + repairs):
            tried = self._mixtures.one(parts := self._completed(parts, pool))
            if tried.passed:
                return self._ranking.sorted(parts)
            if tried.outcome is Outcome.FAILURE:
                self._cleared.append(set(parts))
            if tried.outcome is not Outcome.ANOTHER:
                return None
            given = set(parts)
            parts = parts + self._pointed_to(tried, [part for part in pool if part not in given])[:2]
        return None

    def _fitted(self, parts: Parts, pool: Parts) -> Parts | None:
        """The set if it passes once repaired, or else without the parts that make it fail another way."""
        if cure := self._repaired(parts, pool):
            return cure
        parts = self._completed(parts, pool)
        for _ in range(_MOST_OTHER_ERRORS):
            if self.is_cleared(parts) or not (misfits := self._blamed(self._mixtures.one(parts), parts)):
                return None
            # Where a file's parts fail one after another, they are one refactor.
            refactored = {part.file for part in misfits} & {part.file for part in self._misfits - {*misfits}}
            if any(part.file not in refactored for part in parts):
                misfits += [part for part in parts if part.file in refactored]
            self._misfits.update(misfits)
            parts = [part for part in parts if self._misfits.isdisjoint(self._completed([part], parts))]
            if not self.is_cleared(parts) and (cure := self._repaired(parts, pool, repairs=0)):
                return cure
        return None

    def _blamed(self, tried: Tried, parts: Parts) -> Parts:
        """What took away a name that the error quotes; or else the innermost part in the traceback."""
        if tried.outcome is not Outcome.ANOTHER:
            return []
        quoted = quoted_in(tried.error)
        if deleted := [part for part in parts if part.bare_name in quoted and not part.passing]:
            return deleted
        printed = set(map(bytes.strip, tried.output.encode(errors="replace").splitlines())) - {b""}
        for file, _, function in reversed(frames_in(tried.output, self._comparison.failing.hashes)):
            here = [
                p for p in parts if p.file == file and function in (*(p.name or function).split("."), MODULE)
            ]
            shown = [p for p in here if not printed.isdisjoint(map(bytes.strip, p.text.splitlines()))]
            if found := shown or [part for part in here if part.bare_name in (function, "")]:
                return found
        return []

    def _pointed_to(self, tried: Tried, pool: Parts) -> Parts:
        """What gives a value to a name that the error quotes; or else the innermost caller that differs."""
        if libraries := [
            p for p in pool if p.grain is Granularity.FILE and f"{basename(p.file)}: " in tried.error
        ]:
            return libraries
        for name in sorted(quoted_in(tried.error)):
            assigns = re.compile(rb"\.%b\b[^\n=(]*=(?!=)" % re.escape(name.encode()))
            defining = [p for p in pool if p.bare_name == name and (p.passing or p.name != name)]
            if found := defining or [part for part in pool if assigns.search(part.text)]:
                return found
        for file, _, function in reversed(frames_in(tried.output, self._comparison.failing.hashes)):
            here = [part for part in pool if part.file == file and part.bare_name in (function, "")]
            if found := [p for p in here if p.grain is Granularity.FILE or (p.passing and any(p.statements))]:
                return found
        return []


def _moves(parts: Parts) -> list[Parts]:
    """Return the sets of parts between which statements moved. Each set is one edit."""
    moves: list[Parts] = []
    for one, other in itertools.permutations(parts if len(parts) <= _LARGEST_PROOF else (), 2):
        if {s.action for s in one.statements[0]} & {s.action for s in other.statements[1]}:
            linked = [move for move in moves if one in move or other in move]
            moves = [move for move in moves if move not in linked]
            moves.append([*itertools.chain(*linked), one, other])
    return moves


def _groups(parts: Parts) -> list[Parts]:
    rest = iter(parts)
    return [group for size in _GROUPS if (group := list(itertools.islice(rest, size)))]
