"""The functions of a Python file, compared by what they do: not by docstrings, annotations or layout."""

import ast
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import decode_source

from firstbad.cases.case import parse_source

MODULE = "<module>"  # all that is in no function, class bodies included

_Def = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_INERT = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"})
_MAY_NOT_BE_TRACED = ("Global(", "Nonlocal(", "Try(", "While(Constant")
_STAMP = re.compile(r"(?i)_*(\w+_)?(version|revision|commit_id)(_info|_tuple|_json)?_*")


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the head of a compound one."""

    shape: str
    place: str  # the blocks around it
    lines: frozenset[str]  # stripped, as a trace holds them
    assigns: frozenset[str]


@dataclass(frozen=True)
class Function:
    """All definitions of one qualified name, such as a property and its setter."""

    nodes: Sequence[_Def | ast.Module]
    source: Sequence[str]  # the file's lines

    @functools.cached_property
    def statements(self) -> list[Statement]:
        return [statement for node in self.nodes for statement in self._walk(node, "")]

    @functools.cached_property
    def shape(self) -> tuple[tuple[str, str], ...]:
        return tuple((statement.place, statement.shape) for statement in self.statements)

    @property
    def lines(self) -> frozenset[str]:
        return frozenset(line for statement in self.statements for line in statement.lines)

    @property
    def entry(self) -> frozenset[str]:
        """Every call runs one of these lines. A trace has bare names, so they tell namesakes apart."""
        lines = set[str]()
        for node in self.nodes:
            body = itertools.islice(self._walk(node, ""), 1, None)
            first = next((each for each in body if not each.shape.startswith(_MAY_NOT_BE_TRACED)), None)
            lines |= first.lines if first else self._text(node.body[0].lineno, node.body[-1].end_lineno or 0)
        return frozenset(lines)

    def _walk(self, node: ast.AST, place: str) -> Iterator[Statement]:
        if not isinstance(node, ast.Module):
            yield self._statement(node, place)
        for block in _BLOCKS:
            for child in getattr(node, block, ()):
                if _does_something(child) and not isinstance(child, _Def):
                    yield from self._walk(child, f"{place}/{block}")

    def _statement(self, node: ast.AST, place: str) -> Statement:
        head = [(name, value) for name, value in ast.iter_fields(node) if name not in _BLOCKS]
        kind, targets = type(node).__name__, getattr(node, "targets", [])
        if isinstance(node, ast.AnnAssign):
            kind, targets = "Assign", [node.target]
            head = [("targets", targets), ("value", node.value)]
        shape = kind + _shape([value for name, value in head if name not in _INERT])
        first = getattr(node, "pattern", node).lineno  # type: ignore[union-attr]
        body = getattr(node, "body", None) or [case.pattern for case in getattr(node, "cases", ())]
        last = max(first, body[0].lineno - 1) if body else getattr(node, "end_lineno", first)
        assigns = frozenset(target.id for target in targets if isinstance(target, ast.Name))
        return Statement(shape, place, self._text(first, last), assigns)

    def _text(self, first: int, last: int) -> frozenset[str]:
        stripped = (line.strip() for line in self.source[first - 1 : last])
        return frozenset(
            line for line in stripped if re.search(r"\w|\.\.\.", line) and not line.startswith("#")
        )


def functions_in(data: bytes) -> dict[str, Function]:
    """By qualified name. Empty for a file that this Python cannot read."""
    try:
        text = decode_source(data)
    except (SyntaxError, UnicodeError, LookupError):
        return {}
    tree = parse_source(text)
    if tree is None:
        return {}
    nodes: dict[str, list[_Def | ast.Module]] = defaultdict(list, {MODULE: [tree]})
    for name, node in _definitions(tree, ""):
        nodes[name].append(node)
    source = text.split("\n")
    return {name: Function(each, source) for name, each in nodes.items()}


def differs(old: Function | None, new: Function | None) -> bool:
    return (old.shape if old else ()) != (new.shape if new else ())


def only_in(function: Function | None, other: Function | None) -> list[Statement]:
    """The statements of one version that the other lacks."""
    theirs = {statement.shape for statement in other.statements} if other else set()
    return [each for each in function.statements if each.shape not in theirs] if function else []


def _definitions(node: ast.AST, prefix: str) -> Iterator[tuple[str, _Def]]:
    for block in _BLOCKS:
        for child in filter(_does_something, getattr(node, block, ())):
            if isinstance(child, _Def):
                yield prefix + child.name, child
            named = isinstance(child, _Def | ast.ClassDef)
            yield from _definitions(child, f"{prefix}{child.name}." if named else prefix)


def _does_something(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
            return False
        case ast.If(test=test, orelse=[]):
            return _last_name(test) != "TYPE_CHECKING"
        case ast.FunctionDef(decorator_list=decorators):
            return "overload" not in map(_last_name, decorators)
        case ast.ImportFrom(module="typing" | "typing_extensions"):
            return False
        case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
            return node.col_offset > 0 or not _STAMP.fullmatch(name)  # each release has another
    return True


def _shape(value: object) -> str:
    match value:
        case ast.Call(func=function, args=[_, inner]) if _is_typing_cast(function):
            return _shape(inner)
        case ast.AST():
            fields = [each for name, each in ast.iter_fields(value) if name not in _INERT]
            return type(value).__name__ + _shape(fields)
        case list():
            return f"({','.join(map(_shape, value))})"
    return repr(value)


def _is_typing_cast(function: ast.expr) -> bool:
    return _last_name(function) == "cast" and ast.unparse(function) in ("typing.cast", "t.cast", "cast")


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
