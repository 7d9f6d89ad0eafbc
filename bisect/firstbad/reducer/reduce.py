"""The reducer. It does no I/O: an oracle says whether a smaller script still shows the bug."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from firstbad.reducer import expressions, models, statements
from firstbad.reducer.layout import tidied
from firstbad.reducer.script import Cut, ParsedScript, parsed
from firstbad.reducer.values import Ask

# The user's functions and variables are inlined only while the script has more lines than this.
SHORT_ENOUGH = 12

Cuts = Callable[[ParsedScript], Iterator[Cut]]


@dataclass(frozen=True)
class ScriptDraft:
    source: str
    requirements: tuple[str, ...]


def reduce(start: ScriptDraft, holds: Callable[[ScriptDraft], bool], ask: Ask) -> Iterator[ScriptDraft]:
    """Ever smaller drafts that hold, given that `start` does. No single cut makes the last one smaller."""
    reducer, ask = _Reducer(start, holds), cache(ask)
    # What removes the most, and makes runs faster, comes first.
    removing: list[Cuts] = [
        statements.statements,
        statements.wrappers,
        expressions.arguments,
        expressions.parameters,
        partial(expressions.computations, ask=ask),
        expressions.parts,
    ]
    inlining: list[Cuts] = [
        statements.functions,
        partial(expressions.variables, ask=ask),
        statements.assignments,
    ]
    yield from reducer.sweep(partial(models.tiny_models, ask=ask))
    while True:
        before, thorough = reducer.script, not reducer.refused
        for cuts in removing:
            yield from reducer.sweep(statements.unused)
            yield from reducer.sweep(cuts)
        for cuts in inlining:
            if reducer.script is before and reducer.draft().source.count("\n") > SHORT_ENOUGH:
                yield from reducer.sweep(cuts)
        if reducer.script is before:
            yield from reducer.sweep(expressions.numbers)
        if reducer.script is before:
            if thorough:
                break
            reducer.refused.clear()
    yield from reducer.drop_requirements()


class _Reducer:
    def __init__(self, start: ScriptDraft, holds: Callable[[ScriptDraft], bool]) -> None:
        self.script, self.requirements = ParsedScript(start.source), start.requirements
        # A cut that failed will most likely fail again, so it waits until nothing else is left to try.
        self.refused: set[Hashable] = set()
        self._original, self._holds = self.script, holds
        self._tried = {start.source}

    def draft(self) -> ScriptDraft:
        return ScriptDraft(tidied(self.script, self._original.source), self.requirements)

    def sweep(self, cuts_of: Cuts) -> Iterator[ScriptDraft]:
        """Try each cut once. While they succeed, twice as many are tried at a time."""
        cuts, place, stride = list(cuts_of(self.script)), 0, 1
        while place < len(cuts):
            batch = [cut for cut in cuts[place : place + stride] if self._key(cut) not in self.refused]
            script = self._plausible(self.script.edited(batch))
            if script and self._holds(ScriptDraft(script.source, self.requirements)):
                self.script = script
                yield self.draft()
                cuts, stride = list(cuts_of(self.script)), stride * 2
                continue
            if script and len(batch) == 1:
                self.refused.add(self._key(batch[0]))
            place, stride = (place, stride // 2) if stride > 1 else (place + 1, 1)

    def drop_requirements(self) -> Iterator[ScriptDraft]:
        for dropped in self.requirements:
            rest = tuple(line for line in self.requirements if line != dropped)
            if self._holds(ScriptDraft(self.script.source, rest)):
                self.requirements = rest
                yield self.draft()

    def _plausible(self, source: str) -> ParsedScript | None:
        """Parse a new draft, unless it is plainly broken.

        Most cuts break the syntax or leave a name undefined, which takes no run to see.
        """
        if source in self._tried:
            return None
        self._tried.add(source)
        script = parsed(source)
        return script if script and script.undefined <= self._original.undefined else None

    def _key(self, cut: Cut) -> Hashable:
        return tuple((self.script.data[slice(*edit.span)].strip(), edit.text) for edit in cut)
