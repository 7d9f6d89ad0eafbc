"""Functions and statements that only the failing side has.

They have no older version to put back, so a cure can only stop calling them. Yet the fault often lies there.
"""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from firstbad.cause.clues import RunClues, Visit
from firstbad.cause.comparison import Comparison
from firstbad.cause.outline import Function, blocks_of
from firstbad.cause.parts import Granularity, Part

FEW_LINES = 5  # so many are read at a glance, and are not split further
_NAME = re.compile(r"'(\w+)'")  # in a statement's shape, which has no comments
_DEEPEST = 6  # calls, from one added function to the next


class AddedCode:
    def __init__(self, comparison: Comparison, clues: RunClues) -> None:
        self._comparison, self._clues = comparison, clues
        self._callees = functools.cache(self._callees_of)
        self.visit = functools.cache(self._visit)

    @functools.cached_property
    def functions(self) -> list[Part]:
        """Return each added function, also in added classes and files, as the part that deletes it."""
        comparison = self._comparison
        old = {
            definition.name
            for whole in filter(None, map(comparison.passing.outline, comparison.used))
            for definition in whole.walk()
        }
        parts = (
            Part(
                path,
                Granularity.DEFINITION,
                new.name,
                new.lines.start,
                new.lines.stop,
                origin=path,
                failing=new,
            )
            for path in comparison.used
            if (whole := comparison.failing.outline(path))
            for new in whole.walk()
            if isinstance(new.node, Function) and new.name not in old
        )
        return [part for part in parts if not comparison.has_moved(part)]

    def behind(self, parts: Collection[Part]) -> dict[Part, int]:
        """Return the added functions that ran and that these parts lead to, each with the calls it takes."""
        found, callers = dict.fromkeys(parts, 0), list(parts)
        for calls in range(1, _DEEPEST + 1):
            callees = (
                callee for caller in callers for callee in self._callees(caller) if callee not in found
            )
            callers = list(dict.fromkeys(callees))
            found |= dict.fromkeys(callers, calls)
        return {part: calls for part, calls in found.items() if calls and self.visit(part).lines}

    def statements(self, holder: Part, cure: Sequence[Part]) -> list[Part]:
        """Return the parts that each leave out one step, which ran and is not in the cure's old code."""
        if not (holder.failing and holder.is_function):
            return []
        replaced = (old for part in cure for old in (part, *self._comparison.in_file(part.file)))
        old = {statement.action for part in replaced for statement in part.statements[1]}
        new = {statement.lines.start for statement in holder.statements[0] if statement.action not in old}
        source, visit = (self._comparison.failing.get(holder.file) or b"").splitlines(), self.visit(holder)
        ran, found = visit.lines or (holder.lines if self._clues.has_gaps else ()), []
        for node, is_alone in _steps(holder.failing.node, holder.failing.node):
            lines = range(node.lineno - 1, node.end_lineno or node.lineno)
            acting = lines[1:] if isinstance(node, ast.If) and lines.start not in visit.raised_at else lines
            if lines.start in new and lines.stop <= holder.stop and any(line in ran for line in acting):
                indent, head = source[lines.start][: node.col_offset], source[lines.start][node.col_offset :]
                text = indent + b"pass\n" if is_alone and not head.startswith(b"elif") else b""
                place = (holder.name, lines.start, lines.stop)
                found.append(
                    Part(holder.file, Granularity.LINES, *place, text, holder.file, failing=holder.failing)
                )
        return found

    def where_it_raised(self, function: Part) -> Part:
        """Return the function, or only its last line in the traceback."""
        line = max(self.visit(function).raised_at, default=None)
        return function if line is None else replace(function, start=line, stop=line + 1)

    def _visit(self, part: Part) -> Visit:
        return self._clues.visit(part.file, part.failing)

    def _callees_of(self, part: Part) -> list[Part]:
        if not (part.failing and self._by_name):
            return []
        visit = self.visit(part)
        may_have_run = self._clues.has_gaps or not part.is_function
        statements = [s for s in part.statements[0] if may_have_run or visit.ran(s)]
        words = dict.fromkeys(name for statement in statements for name in _NAME.findall(statement.shape))
        return [callee for word in words for callee in self._by_name.get(word, ()) if callee != part]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Part]]:
        """Index the added functions by the name that calls them.

        One that was not seen to run needs a name all of its own.
        """
        found, (_, old_members) = defaultdict(list), self._comparison.members
        for part in self.functions:
            *owner, name = (part.name or "").split(".")
            if self.visit(part).lines or (self._clues.has_gaps and name not in old_members):
                found[owner[-1] if owner and name.endswith("__") else name].append(part)
        return found


def _steps(holder: ast.AST, function: ast.AST) -> Iterator[tuple[ast.stmt, bool]]:
    """Yield the statements that a function could do without, and whether each is all of its block.

    The steps in a long statement come before it.
    """
    for block in blocks_of(holder):
        for node in block:
            if (node.end_lineno or 0) - node.lineno >= FEW_LINES:
                yield from _steps(node, function)
            if not _is_essential(node, function):
                yield node, len(block) == 1


def _is_essential(node: ast.stmt, function: ast.AST) -> bool:
    """Tell whether a statement cannot be deleted alone.

    Without its result a function only turns its caller elsewhere, which says nothing about that line.
    """
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            stored = (
                n for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )
            parameters = (n.arg for n in ast.walk(function) if isinstance(n, ast.arg))
            return [*(n.id for n in stored), *parameters].count(name) == 1
    return isinstance(node, ast.Return | Function | ast.ClassDef | ast.Import | ast.ImportFrom)
