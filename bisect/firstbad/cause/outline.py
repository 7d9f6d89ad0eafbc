"""A Python file as a list of definitions, and a definition as a list of statements.

Line ranges count from 0 and leave out their end, as slices do.
"""

import ast
import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import decode_source

from firstbad.cases.case import parse_source

MODULE = "<module>"  # the name of code that defines nothing
FUTURE = "from __future__"  # the key of the imports that must come first

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_INERT = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"})


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the head of a compound one."""

    shape: str  # what it does and in which blocks, whatever its layout and annotations
    lines: range

    @property
    def action(self) -> str:
        """What it does, wherever it stands."""
        return self.shape.partition(" ")[2]


@dataclass(frozen=True, eq=False)
class Definition:
    """A statement of a module or a class: a function, a class, a constant, an import or any other."""

    node: ast.stmt
    scope: str  # the classes around it, as in `Outer.Inner.`
    lines: range
    members: tuple["Definition", ...] = ()  # of a class

    @functools.cached_property
    def binds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_bound(self.node)))

    @property
    def name(self) -> str:
        return self.scope + self.binds[0] if self.binds else self.scope.removesuffix(".") or MODULE

    @property
    def key(self) -> str:
        """What it has in common with its other versions."""
        match self.node:
            case ast.ImportFrom(module=module, level=level):
                return f"from {'.' * level}{module}"
            case ast.Import(names=[first, *_]):
                return f"import {first.name}"
            case ast.Expr(value=ast.Call(func=called)):
                return f"call {_shape(called)}"
            case ast.FunctionDef() | ast.AsyncFunctionDef() if roles := _roles(self.node):
                return f"{roles} {self.node.name}"
        return self.binds[0] if self.binds else type(self.node).__name__

    @property
    def indent(self) -> int:
        return getattr(self.node, "col_offset", 0)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def head(self) -> range:
        """Its lines before its first member."""
        return range(self.lines.start, self.members[0].lines.start) if self.members else self.lines

    @functools.cached_property
    def statements(self) -> list[Statement]:
        if isinstance(self.node, ast.AnnAssign) and self.scope:  # it may be a field, whose type counts
            return [Statement(ast.dump(self.node), self.lines)]
        return list(_statements(self.node, ""))


@dataclass(frozen=True)
class Outline:
    lines: Sequence[bytes]
    definitions: tuple[Definition, ...]

    def text(self, lines: range) -> bytes:
        return b"".join(self.lines[lines.start : lines.stop])

    def binding(self, name: str) -> list[Definition]:
        """The statements of the module that give the name a value."""
        return [definition for definition in self.definitions if name in definition.binds]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for definition in self.definitions for name in definition.binds)

    def meaning(self, name: str) -> list[str]:
        """What the definitions of a name do. For `MODULE`, all that is no function or class."""
        own = [
            definition
            for definition in self.walk()
            if name in (definition.name, *(definition.scope + bound for bound in definition.binds))
            or (name == MODULE and not definition.members and not isinstance(definition.node, Function))
        ]
        return [statement.shape for definition in own for statement in definition.statements]

    def walk(self) -> Iterator[Definition]:
        waiting = list(self.definitions)
        while waiting:
            yield (definition := waiting.pop())
            waiting += definition.members


def parse(data: bytes) -> ast.Module | None:
    """Parse a file, or return None if this Python cannot read it."""
    with contextlib.suppress(SyntaxError, UnicodeError, LookupError):
        return parse_source(decode_source(data))
    return None


def compiles(data: bytes) -> bool:
    """Tell whether a file compiles.

    Stricter than parsing, which lets a parameter or a keyword stand twice.
    """
    with contextlib.suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        return bool((tree := parse(data)) and compile(tree, "", "exec", dont_inherit=True))
    return False


def outline(data: bytes) -> Outline | None:
    tree = parse(data)
    return Outline(data.splitlines(keepends=True), _definitions(tree.body, "")) if tree else None


def line_of(node: ast.AST) -> int:
    """Return a node's line, counted from 0. An attribute's name is on its last line."""
    return getattr(node, "end_lineno" if isinstance(node, ast.Attribute) else "lineno", 0) - 1


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield the lists of statements that lie directly in a statement."""
    for clause in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from filter(None, (getattr(clause, name, []) for name in ("body", "orelse", "finalbody")))


def _definitions(body: Sequence[ast.stmt], scope: str) -> tuple[Definition, ...]:
    found: list[Definition] = []
    for node in body:
        lines = _extent(node)
        if found and lines.start < found[-1].lines.stop:  # after a semicolon: the line is one definition
            earlier = found.pop()
            lines = range(earlier.lines.start, lines.stop)
            node = ast.If(ast.Constant(True), [earlier.node, node], [], lineno=lines.start + 1)
        is_open = isinstance(node, ast.ClassDef) and _has_lines_of_its_own(node)
        members = _definitions(node.body, f"{scope}{node.name}.") if is_open else ()  # type: ignore[attr-defined]
        found.append(Definition(node, scope, lines, members))
    return tuple(found)


def _has_lines_of_its_own(node: ast.ClassDef) -> bool:
    head = [node.lineno, *(_extent(piece).stop for piece in (*node.bases, *node.keywords))]
    return node.body[0].lineno > max(head)


def _extent(node: ast.AST) -> range:
    located = getattr(node, "pattern", node)
    first = min(piece.lineno for piece in (located, *getattr(node, "decorator_list", ())))  # type: ignore[union-attr]
    return range(first - 1, getattr(node, "end_lineno", None) or first)


def _bound(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.Name(ctx=ast.Store()):
            yield node.id
        case ast.Assign():
            for target in node.targets:
                yield from _bound(target)
        case ast.If(test=test, orelse=[]) if _last_name(test) == "TYPE_CHECKING":
            return
        case ast.Call() | ast.comprehension() | ast.Lambda():
            return
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound(child)


def _roles(node: Function) -> list[str]:
    """What tells functions of one name apart."""
    names = map(_last_name, node.decorator_list)
    return [name for name in names if name in ("overload", "setter", "deleter")]


def _statements(node: ast.AST, place: str) -> Iterator[Statement]:
    if not _does_something(node):
        return
    lines = _extent(node)
    inside = [(block, child) for block in _BLOCKS for child in getattr(node, block, ())]
    if inside:
        lines = range(lines.start, max(lines.start + 1, _extent(inside[0][1]).start))
    kind, head = type(node).__name__, [value for name, value in _fields(node) if name not in _BLOCKS]
    if isinstance(node, ast.AnnAssign):
        kind, head = "Assign", [[node.target], node.value]
    yield Statement(f"{place} {kind}{_shape(head)}", lines)
    for block, child in inside:
        yield from _statements(child, f"{place}/{block}")


def _does_something(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
            return False
        case ast.If(test=test, orelse=[]):
            return _last_name(test) != "TYPE_CHECKING"
        case ast.FunctionDef():
            return "overload" not in _roles(node)
        case ast.ImportFrom(module="typing" | "typing_extensions"):
            return False
    return True


def _shape(value: object) -> str:
    match value:
        case ast.Call(func=function, args=[_, inner]) if _is_typing_cast(function):
            return _shape(inner)
        case ast.AST():
            return type(value).__name__ + _shape([item for _, item in _fields(value)])
        case list():
            return f"({','.join(map(_shape, value))})"
    return repr(value)


def _fields(node: ast.AST) -> Iterator[tuple[str, object]]:
    return ((name, value) for name, value in ast.iter_fields(node) if name not in _INERT)


def _is_typing_cast(function: ast.expr) -> bool:
    return _last_name(function) == "cast" and ast.unparse(function) in ("typing.cast", "t.cast", "cast")


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
