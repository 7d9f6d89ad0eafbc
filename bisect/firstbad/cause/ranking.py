"""Which parts to try first. This only orders them: runs decide, and no part is left out for good."""

import functools
import math
import re
from collections.abc import Iterable
from enum import IntEnum

from firstbad.cause.added import AddedCode
from firstbad.cause.clues import LOOKING, RunClues, Visit, distinctive_words, extensions_in, quoted_in
from firstbad.cause.comparison import Comparison
from firstbad.cause.outline import MODULE
from firstbad.cause.parts import Granularity, Part
from firstbad.probe.request import Run

# A part weighs 1, and the sum of what holds for it.
IN_THE_TRACEBACK = 3.0  # in its innermost frame; less, the further out
ON_A_LINE_OF_THE_TRACEBACK = 2.0
RAISED_THE_ERROR = 6.0
NAMED_BY_THE_ERROR = 4.0
NAMED_BY_THE_SCRIPT = 1.0  # grows slowly with the number of shared words
CHANGED_LINES_RAN = 0.5  # grows slowly with their number
TOOK_ANOTHER_PATH = 2.0  # lines that both sides have ran on one of them only
RAN_LAST = 2.0  # less, the earlier it ran
ON_ONE_SIDE = 0.6  # a factor, for a definition that the other side lacks
ONE_CALL_FURTHER = 0.9  # a factor, for the weight that a part takes over from an added function that it calls
RAN_ONLY_WHERE_IT_PASSES = 0.3  # a factor: most such code comes after the point of failure

_VERSION = re.compile(r"(?i)_*(\w+_)?(version|revision|commit_id)(_info|_tuple|_json)?_*")


class Reach(IntEnum):
    """How close the script came to what changed in a part."""

    CALLED = 0  # it ran under the script's calls, is read by a line that did, or is named by the error
    IMPORTED = 1  # it ran while modules were imported
    NEARBY = 2  # its function ran, but not the changed lines; or it only serves other parts
    NONE = 3  # it did not run, or only docstrings, annotations, layout and version numbers differ


class Ranking:
    def __init__(self, comparison: Comparison, failing: Run, passing: Run, error: str, script: str) -> None:
        self.is_traced = bool(failing.trace or passing.trace)
        self._comparison = comparison
        self._fails, self._passes = (
            RunClues(comparison.failing, failing),
            RunClues(comparison.passing, passing),
        )
        self._quoted = quoted_in(error)
        script = re.sub(r"(?m)^#.*", "", script)
        self._script_words = distinctive_words(script)
        self._read = {*re.findall(r"\w+", script), *self._fails.names_read(), *self._passes.names_read()}
        self._rank, self._weight = functools.cache(self._rank_of), functools.cache(self._weight_of)
        self.added = AddedCode(comparison, self._fails)
        self.extensions = [
            Part(path) for path in extensions_in(failing, comparison.compiled - comparison.left_out)
        ]

    def sorted(self, parts: Iterable[Part]) -> list[Part]:
        """Sort the parts, the likeliest to cure the failure first."""
        return sorted(parts, key=lambda part: (self._rank(part), part.file, part.start, part.text))

    def reach(self, part: Part) -> Reach:
        return self._rank(part)[0]

    def as_leads(self, parts: Iterable[Part]) -> list[Part]:
        """Sort the parts, the likeliest to hold the fault first.

        An added function may, though deleting it cures nothing.
        """

        def rank(part: Part) -> tuple[Reach, float]:
            is_added = part.is_function and not part.passing
            reach = Reach.CALLED if is_added and self.is_in_traceback(part) else self.reach(part)
            return reach, -self._weight(part)

        return sorted(self.sorted(parts), key=rank)

    def is_in_traceback(self, part: Part) -> bool:
        """Tell whether the error passed through a line of the part that only the failing side has."""
        raised_at = self.added.visit(part).raised_at
        return any(not raised_at.isdisjoint(statement.lines) for statement in part.statements[0])

    def _rank_of(self, part: Part) -> tuple[Reach, float]:
        """Return a part's sort key, which is lower for a likelier one."""
        if part in self.extensions:
            return Reach.CALLED, -IN_THE_TRACEBACK
        if part.grain is Granularity.FILE:
            if part.file not in self._comparison.used:
                return Reach.NONE, 0
            return min(map(self._rank, self._comparison.in_file(part.file)), default=(Reach.IMPORTED, -1))
        if not (part.failing or part.passing):  # lines of a data file
            return Reach.CALLED, -1
        if not any(part.statements) or (not part.is_function and _VERSION.fullmatch(part.bare_name)):
            return Reach.NONE, 0
        # A part stands for the added functions that it calls, since it is what can be put back.
        reach, weight, here = self._reach(part), self._weight(part), self.added.visit(part)
        for callee, calls in self.added.behind([part]).items() if self._stands_alone(part) else ():
            if self.is_in_traceback(callee) and self.added.visit(callee).focus > LOOKING:
                reach = Reach.CALLED
            elif not here.is_called:
                continue
            weight = max(weight, self._weight(callee) * here.focus * ONE_CALL_FURTHER**calls)
        return reach, -weight

    def _visits(self, part: Part) -> tuple[Visit, Visit]:
        return self.added.visit(part), self._passes.visit(part.origin, part.passing)

    def _reach(self, part: Part) -> Reach:
        (added, removed), (here, there) = part.statements, self._visits(part)
        if self._is_missed(part) or (here.depth and part.passing and any(map(here.ran, added))):
            return Reach.CALLED
        if not part.is_function:  # a constant, an import, or a class's head or attribute
            is_read = not self._read.isdisjoint((part.name or MODULE).split(".")[-2:])
            if self._stands_alone(part):
                return Reach.CALLED if is_read else Reach.IMPORTED
            return Reach.NEARBY if is_read else Reach.NONE
        if not self.is_traced:
            return Reach.CALLED if self._stands_alone(part) else Reach.NEARBY
        if not (here.lines or there.lines):
            return Reach.NONE
        if not (self._stands_alone(part) and (any(map(here.ran, added)) or any(map(there.ran, removed)))):
            return Reach.NEARBY
        if here.focus == LOOKING and not there.lines:  # it only put the failure into words
            return Reach.IMPORTED
        return Reach.CALLED if here.is_called or there.is_called else Reach.IMPORTED

    def _weight_of(self, part: Part) -> float:
        (added, removed), (here, there) = part.statements, self._visits(part)
        ran_here, ran_there = [*filter(here.ran, added)], [*filter(there.ran, removed)]
        ran = (
            f"{part.name} {self._fails.text(part.file, ran_here)} {self._passes.text(part.origin, ran_there)}"
        )
        ours, theirs = self._fails.text(part.file, added), self._passes.text(part.origin, removed)
        names_differ = self._quoted & (set(re.findall(r"\w+", ours)) ^ set(re.findall(r"\w+", theirs)))
        weight = (
            1
            + IN_THE_TRACEBACK * here.depth
            + ON_A_LINE_OF_THE_TRACEBACK * self.is_in_traceback(part)
            + RAISED_THE_ERROR * any(self._fails.raised_in(part.file, statement) for statement in added)
            + NAMED_BY_THE_ERROR * (self._is_missed(part) + bool(names_differ))
            + NAMED_BY_THE_SCRIPT * math.log2(1 + len(self._script_words & distinctive_words(ran)))
            + CHANGED_LINES_RAN * math.log2(1 + len(ran_here) + len(ran_there))
            + TOOK_ANOTHER_PATH * _took_another_path(part, here, there)
            + RAN_LAST * here.lateness
        )
        if self._is_missed(part):
            return weight
        weight *= (here if here.lines else there).focus
        weight *= 1 if (part.failing and part.passing) or here.depth else ON_ONE_SIDE
        return weight * (RAN_ONLY_WHERE_IT_PASSES if there.lines and not here.lines else 1)

    def _is_missed(self, part: Part) -> bool:
        """Whether the error names it, and the failing side lacks it."""
        return part.bare_name in self._quoted and not part.failing

    def _stands_alone(self, part: Part) -> bool:
        """Tell whether a part can matter by itself.

        A definition that one side lacks matters only through its users, unless it works unnamed.
        """
        if part.failing and part.passing:
            return True
        definition = part.failing or part.passing
        if definition is None or self._comparison.has_moved(part):
            return False
        if not definition.scope:
            return not definition.binds
        may_override = part.bare_name in self._comparison.members[bool(part.failing)]
        return not part.is_function or part.bare_name.endswith("__") or may_override


def _took_another_path(part: Part, here: Visit, there: Visit) -> bool:
    if not (here.lines and there.lines):
        return False
    ran = {(here.ran(ours), there.ran(theirs)) for ours, theirs in part.common}
    # In the traceback, it is the error that kept the rest from running.
    return (True, False) in ran or ((False, True) in ran and not here.depth)
