"""A script with its syntax tree, and edits to its text. Editing the text is what keeps the user's layout."""

import ast
import bisect
import builtins
import itertools
import re
import symtable
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from firstbad.system import syntax

PositionedNode = ast.stmt | ast.expr | ast.keyword | ast.arg | ast.alias | ast.ExceptHandler
ByteSpan = tuple[int, int]  # in bytes of UTF-8, as `ast` counts

_GIVEN = frozenset({*dir(builtins), "__file__", "__class__", "__annotations__"})
_REST_OF_LINE = re.compile(rb"[ \t]*[,;]?[ \t]*(#.*)?(\n|\Z)")
_SEPARATOR = re.compile(rb"\s*[,;][ \t]*")


@dataclass(frozen=True)
class TextEdit:
    span: ByteSpan
    text: str = ""


Cut = Sequence[TextEdit]  # one simplification, whose edits only make sense together


class ParsedScript:
    def __init__(self, source: str) -> None:
        """Parse a script.

        Raises `SyntaxError`, also for what only the compiler refuses, such as a stray `break`.
        """
        self.source, self.data = source, source.encode()
        with warnings.catch_warnings(action="ignore"):
            self.tree = syntax.parse(source)
            compile(self.tree, "script", "exec", dont_inherit=True)
            self._symbols = symtable.symtable(source, "script", "exec")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.data.split(b"\n"))]

    @cached_property
    def undefined(self) -> frozenset[str]:
        tables = [self._symbols]
        for table in tables:
            tables += table.get_children()
        symbols = [symbol for table in tables for symbol in table.get_symbols() if symbol.is_global()]
        bound = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
        return frozenset(symbol.get_name() for symbol in symbols if symbol.is_referenced()) - bound - _GIVEN

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Return all nodes in the order of the text, but for those inside f-strings.

        What is inside an f-string has no reliable place before Python 3.12.
        """
        found, pending = [], list[ast.AST]([self.tree])
        while pending:
            found.append(node := pending.pop())
            if not isinstance(node, ast.JoinedStr):
                pending += reversed(list(ast.iter_child_nodes(node)))
        return found

    def span(self, node: PositionedNode) -> ByteSpan:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._starts[node.lineno - 1] + node.col_offset
        for decorator in getattr(node, "decorator_list", [])[:1]:
            start = self.decorator_span(decorator)[0]
        return start, self._starts[node.end_lineno - 1] + node.end_col_offset

    def decorator_span(self, decorator: ast.expr) -> ByteSpan:
        start, end = self.span(decorator)
        return self.data.rindex(b"@", 0, start), end

    def text(self, node: PositionedNode) -> str:
        return self.data[slice(*self.span(node))].decode()

    def indent(self, node: PositionedNode) -> str:
        line = self.data[self._starts[node.lineno - 1] : self._starts[node.lineno]].decode()
        return line[: len(line) - len(line.lstrip())]

    def dedented(self, block: Sequence[ast.stmt]) -> str:
        text = self.data[self.span(block[0])[0] : self.span(block[-1])[1]].decode()
        return re.sub(rf"\n{self.indent(block[0])}", "\n", text)

    def replaced(self, node: PositionedNode, text: str) -> TextEdit:
        """Return an edit that replaces a node. Further lines of `text` are indented like the node."""
        first, newline, rest = text.partition("\n")
        return TextEdit(self.span(node), first + newline + textwrap.indent(rest, self.indent(node)))

    def removed(self, spans: Sequence[ByteSpan], place: int) -> TextEdit:
        """One of a row of statements or items, with its separator, or with its lines and their comments."""
        start, end = spans[place]
        line = bisect.bisect(self._starts, start) - 1
        rest = _REST_OF_LINE.match(self.data, end)
        if rest and not self.data[self._starts[line] : start].strip():
            floor = spans[place - 1][1] if place else 0
            while line and self._starts[line - 1] >= floor and self._line(line - 1).startswith(b"#"):
                line -= 1
            return TextEdit((self._starts[line], rest.end()))
        if place + 1 < len(spans) or not place:
            separator = _SEPARATOR.match(self.data, end)
            return TextEdit((start, separator.end() if separator else end))
        return TextEdit((spans[place - 1][1], end))

    def edited(self, cuts: Iterable[Cut]) -> str:
        """The text after these cuts, less any that overlaps an earlier one."""
        taken: list[TextEdit] = []
        for cut in cuts:
            if not any(_overlaps(taken, edit.span) for edit in cut):
                for edit in cut:
                    bisect.insort(taken, edit, key=lambda edit: edit.span)
        pieces, position = [], 0
        for edit in taken:
            pieces += [self.data[position : edit.span[0]], edit.text.encode()]
            position = max(position, edit.span[1])
        return b"".join([*pieces, self.data[position:]]).decode()

    def _line(self, number: int) -> bytes:
        return self.data[self._starts[number] : self._starts[number + 1]].strip()


def parsed(source: str) -> ParsedScript | None:
    try:
        return ParsedScript(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def blocks_in(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The bodies of a compound statement's clauses."""
    clauses = [node, *getattr(node, "handlers", []), *getattr(node, "cases", [])]
    bodies = [getattr(clause, field, None) for clause in clauses for field in ("body", "orelse", "finalbody")]
    return (body for body in bodies if body and isinstance(body, list))


def names_read(node: ast.AST) -> list[str]:
    names = (child for child in ast.walk(node) if isinstance(child, ast.Name))
    return [name.id for name in names if not isinstance(name.ctx, ast.Store)]


def called_name(call: ast.Call) -> str:
    """`Linear` for both `Linear(...)` and `nn.Linear(...)`."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None) or ""


def _overlaps(taken: Sequence[TextEdit], span: ByteSpan) -> bool:
    place = bisect.bisect(taken, span, key=lambda edit: edit.span)
    neighbours = taken[max(place - 1, 0) : place + 1]
    return any(other.span[0] < span[1] and span[0] < other.span[1] for other in neighbours)
