"""Finds a hunk's lines in a function that has changed since, and works out what undoes them there."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from firstbad.cause.moves import CodeUnit, renames
from firstbad.cause.source import Line, Match, Scope, names_in

LineEdits = dict[
    tuple[int, bool], str
]  # by line number: text to put before it (False), or in its stead (True)


class Alignment:
    """A function's lines of code: as it failed, with one hunk cured, and as a version has it.

    The hunk puts `text` in the stead of the lines `run` of `origin`; all hunks together make `cured`.
    """

    def __init__(
        self, origin: CodeUnit, run: range, cured: CodeUnit, text: Sequence[Line], place: CodeUnit
    ) -> None:
        names = renames(origin, place, names_in(text))

        def inner(line: Line, home: CodeUnit) -> Scope:
            return tuple(names.get(name, name) for name in line.scope[len(home.scope) :])

        own = (*text, *origin.source.lines[run.start : run.stop])
        opened = {line.scope[len(origin.scope) :] for line in own}  # the defs that the hunk adds or removes
        ours, theirs = origin.outline(opened), cured.outline(opened)
        self._numbers, self._lines = place.outline(inner(line, origin) for line in own), place.source.lines
        self._old = [origin.source.lines[at].renamed(names) for at in ours]
        start, stop = (sum(at < edge for at in ours) for edge in (run.start, run.stop))
        self._run, self._removed = range(start, stop), self._old[start:stop]
        self._text = [line.renamed(names) for line in text]
        self._added = [line for line in self._text if line.is_code]
        match = _loosest_match(self._removed, self._added)

        def keys(lines: Iterable[Line], home: CodeUnit) -> list[Hashable]:
            return [
                (inner(line, home), line.keys[match], match is Match.EXACT and len(line.indent) - home.indent)
                for line in lines
            ]

        self._failing = keys(self._old, origin)
        self._cured = self._failing[:start] + keys(self._added, origin) + self._failing[stop:]
        self._all_cured = keys((cured.source.lines[at].renamed(names) for at in theirs), cured)
        self._current = keys((self._lines[at] for at in self._numbers), place)
        self._has_new_def = any(
            place.scope + scope in place.source.scopes
            for line in text
            if line.scope not in origin.source.scopes and (scope := inner(line, origin))
        )
        matcher = difflib.SequenceMatcher(None, self._failing, self._current, autojunk=False)
        self._aligned = {
            a + step: self._numbers[b + step]
            for a, b, size in matcher.get_matching_blocks()
            for step in range(size)
        }

    def changes(self) -> LineEdits:
        """What undoes the hunk; empty if it does not fit."""
        if self._has_new_def or self._all_cured == self._current:
            return {}
        if numbers := self._only_occurrence():
            return self._replacement(numbers)
        if _distance(self._cured, self._current) <= _distance(self._failing, self._current):
            return {}
        if not self._removed:
            return {} if self._has_new_lines() else self._insertion()
        if all(at in self._aligned for at in self._run):
            return self._replacement([self._aligned[at] for at in self._run])
        return {}

    def is_fixed(self) -> bool:
        """Whether the cured lines are there or, where there are none, the neighbours are adjacent again."""
        start = self._run.start
        wanted = self._cured[start : start + len(self._added)] or self._cured[max(start - 1, 0) : start + 1]
        if len(_occurrences(wanted, self._current)) >= len(_occurrences(wanted, self._cured)) > 0:
            return True
        return not self._added and self._edited_neighbours_meet()

    def _edited_neighbours_meet(self) -> bool:
        """Whether the lines around the hunk are adjacent, if their strings and numbers are left aside."""
        start, stop = self._run.start, self._run.stop
        if not 0 < start <= stop < len(self._old):
            return False
        first = max((number for at, number in self._aligned.items() if at < start), default=0)
        last = min((number for at, number in self._aligned.items() if at >= stop), default=len(self._lines))
        between = [_without_literals(self._lines[at]) for at in self._numbers if first <= at <= last]
        return bool(_occurrences([_without_literals(self._old[at]) for at in (start - 1, stop)], between))

    def has_remains(self) -> bool:
        """Whether some telling line that the culprit added is still there."""
        return any(
            at in self._aligned and self._old[at].names and self._failing[at] not in self._all_cured
            for at in self._run
        )

    def _has_new_lines(self) -> bool:
        wanted, has = Counter(self._cured), Counter(self._current)
        missing = wanted - Counter(self._failing)
        return bool(missing) and all(has[key] >= wanted[key] for key in missing)

    def _only_occurrence(self) -> list[int]:
        """The hunk's lines, wherever in the function they went, if nothing else there is like them."""
        own = self._failing[self._run.start : self._run.stop]
        found = [_occurrences(own, side) for side in (self._all_cured, self._failing, self._current)]
        if list(map(len, found)) != [0, 1, 1] or _only_raise(self._removed) or self._has_new_lines():
            return []
        return self._numbers[found[2][0] :][: len(own)]

    def _replacement(self, numbers: Sequence[int]) -> LineEdits:
        lines = self._lines
        if [line.indent for line in self._removed] == [line.indent for line in self._added]:
            return {
                (at, True): _shifted([line], line, lines[at])
                for at, line in zip(numbers, self._added, strict=True)
            }
        # What was put into a block of the hunk's goes with that block.
        margin = min(len(lines[at].indent) for at in numbers)
        inside = [at for at in range(numbers[0], numbers[-1]) if len(lines[at].indent) > margin]
        text = _shifted(self._text, self._removed[0], lines[numbers[0]])
        return {(at, True): "" for at in (*numbers, *inside)} | {(numbers[0], False): text}

    def _insertion(self) -> LineEdits:
        anchor = next((at for at in (self._run.start - 1, self._run.start) if at in self._aligned), None)
        if anchor is None:
            return {}
        number, first = self._aligned[anchor], self._added[0]
        old, new = self._old[anchor], self._lines[number]
        if anchor < self._run.start:  # after it, and after any deeper lines that now follow it
            number, margin = number + 1, len(first.indent) + len(new.indent) - len(old.indent)
            for at in range(number, len(self._lines)):
                if (line := self._lines[at]).is_code:
                    if len(line.indent) <= margin and line.continues <= first.continues:
                        break
                    number = at + 1
        return {(number, False): _shifted(self._text, old, new)}


def _without_literals(line: Line) -> Hashable:
    return tuple(
        word for word in line.keys[Match.LAYOUT] if not (word[-1] == '"' or word.strip(".").isdigit())
    )


def _only_raise(lines: Iterable[Line]) -> bool:
    return all(line.keys[Match.ERROR_CLASS] == ("raise",) for line in lines)


def _loosest_match(removed: Sequence[Line], added: Sequence[Line]) -> Match:
    """The loosest way to compare lines that still tells a hunk's two sides apart."""
    for match in reversed(Match):
        if [line.keys[match] for line in removed] != [line.keys[match] for line in added]:
            return min(match, Match.MESSAGE) if _only_raise(removed) else match
    return Match.EXACT


def _occurrences(run: list[Hashable], keys: list[Hashable]) -> list[int]:
    return [at for at, key in enumerate(keys) if run and key == run[0] and keys[at : at + len(run)] == run]


def _distance(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> int:
    """The fewest lines to delete and insert, which difflib does not promise. A bit stands for a line."""
    places: dict[Hashable, int] = defaultdict(int)
    for at, key in enumerate(ours):
        places[key] |= 1 << at
    unmatched = everything = (1 << len(ours)) - 1
    for key in theirs:
        hits = unmatched & places[key]
        unmatched = ((unmatched + hits) | (unmatched - hits)) & everything
    return len(theirs) - len(ours) + 2 * unmatched.bit_count()


def _shifted(lines: Iterable[Line], old: Line, new: Line) -> str:
    """Lines, shifted as far as another was."""
    shift = len(new.indent) - len(old.indent)
    return "".join(
        new.indent[: max(shift, 0)] + line.text[min(max(-shift, 0), len(line.indent)) :]
        if line.text.strip()
        else line.text
        for line in lines
    )
