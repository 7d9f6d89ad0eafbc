"""Which parts changed together, such as a signature and its calls. Apart, they only fail in another way.

Ties are guessed from names. They shape the sets that are tried, and a proof takes no notice of them.
"""

import ast
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firstbad.cause.comparison import Comparison
from firstbad.cause.outline import Definition, Function, Statement, line_of
from firstbad.cause.parts import Granularity, Part

Name = tuple[str, str]  # where it lives, and its spelling

_ATTRIBUTE, _GLOBAL, _SIGNATURE = ".", "<global>", "()"  # a local variable lives in its function


@dataclass(frozen=True)
class _Names:
    """What the changed statements of one side do with names."""

    provided: frozenset[Name]  # and not by the other side
    used: frozenset[Name]


class Ties:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._names = functools.cache(self._names_of)

    def completed(self, parts: Sequence[Part], pool: Sequence[Part]) -> list[Part]:
        """The parts, and those of the pool that they are tied to."""
        found, given = list(parts), set(parts)
        rest = {part: self._names(part) for part in pool if part not in given}
        for part in found:  # which grows
            failing, passing = self._names(part)
            tied = [
                other
                for other, (ours, theirs) in rest.items()
                if not (failing.provided.isdisjoint(ours.used) and passing.used.isdisjoint(theirs.provided))
            ]
            found += tied
            for other in tied:
                del rest[other]
        return found

    def _names_of(self, part: Part) -> tuple[_Names, _Names]:
        if part.grain is Granularity.FILE:
            inside = self._comparison.in_file(part.file) if part.file in self._comparison.used else []
            return _merged([self._names(part)[0] for part in inside]), _merged(
                [self._names(part)[1] for part in inside]
            )
        added, removed = part.statements
        return _side(part, part.failing, part.passing, added), _side(
            part, part.passing, part.failing, removed
        )


def _merged(names: Sequence[_Names]) -> _Names:
    return _Names(
        frozenset(name for side_names in names for name in side_names.provided),
        frozenset(name for side_names in names for name in side_names.used),
    )


def _side(part: Part, own: Definition | None, other: Definition | None, changed: list[Statement]) -> _Names:
    if own is None:
        return _Names(frozenset(), frozenset())
    local = f"{part.file} {part.name}"
    lines = {line for statement in changed for line in statement.lines}
    nodes = [node for node in ast.walk(own.node) if line_of(node) in lines]
    provided = {name for node in nodes for name in _provides(node, local)}
    if other:
        provided -= {name for node in ast.walk(other.node) for name in _provides(node, local)}
        if own.node in nodes and _parameters(own) != _parameters(other):
            is_constructor = part.bare_name in ("__init__", "__new__")
            provided.add((_SIGNATURE, own.name.split(".")[-1 - (is_constructor and bool(own.scope))]))
    elif own is part.failing:  # what only the passing side defines comes along as a need
        provided |= {(_ATTRIBUTE if own.scope else _GLOBAL, name) for name in own.binds}
    return _Names(frozenset(provided), frozenset(name for node in nodes for name in _uses(node, local)))


def _parameters(definition: Definition) -> list[str]:
    arguments = ast.walk(definition.node.args) if isinstance(definition.node, Function) else ()
    return [argument.arg for argument in arguments if isinstance(argument, ast.arg)]


def _provides(node: ast.AST, local: str) -> Iterator[Name]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.FunctionDef(name=name):
            yield local, name
        case ast.Attribute(attr=name, ctx=ast.Store()):
            yield _ATTRIBUTE, name


def _uses(node: ast.AST, local: str) -> Iterator[Name]:
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            yield from ((local, name), (_GLOBAL, name))
        case ast.alias(name=name):
            yield _GLOBAL, name
        case ast.Attribute(attr=name, ctx=ast.Load()):
            yield _ATTRIBUTE, name
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            yield _SIGNATURE, name
