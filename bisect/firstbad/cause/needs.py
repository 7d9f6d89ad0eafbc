"""A part brings along the names that it uses and that the failing side lacks.

Only what is missing comes along. Whatever would replace or override something is a part in its own right,
which has to earn its place in a cause.
"""

import ast
import functools
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from firstbad.cause.comparison import Comparison, Files
from firstbad.cause.outline import Function, line_of
from firstbad.cause.parts import NOWHERE, Granularity, Part
from firstbad.envs.installed import module_of


class PartDependencies:
    """Finds the definitions that a part needs, except for `named`, the names that the error is about."""

    def __init__(self, comparison: Comparison, named: Collection[str] = ()) -> None:
        self.comparison = comparison
        self._failing, self._passing = comparison.failing, comparison.passing
        self._of = functools.cache(
            lambda part: [piece for piece in self._find(part) if piece.bare_name not in named]
        )

    def files(self, parts: Iterable[Part]) -> Files:
        """What to write into the failing side, to put these parts back with all that they need."""
        mixture = self.comparison.mixture(self._with_needs(parts))
        return {path: data for path, data in mixture.items() if data != self._failing.get(path)}

    def _with_needs(self, parts: Iterable[Part]) -> set[Part]:
        found = set(parts)
        waiting = list(found)
        while waiting:
            needed = set(self._of(waiting.pop())) - found
            found |= needed
            waiting += needed
        return found

    def _find(self, part: Part) -> Iterator[Part]:
        origin = part.origin or part.file
        for node in self._nodes(part):
            match node:
                case ast.Name(id=name, ctx=ast.Load()) if part.grain is not Granularity.FILE:
                    yield from self._global(part, name)
                    yield from self._of_its_class(part, node)
                case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()) | ast.AnnAssign():
                    yield from self._lacking(part.file, "annotations")  # from `__future__`
                case ast.Attribute(attr=name, value=owner):
                    holder = getattr(owner, "attr", None) or getattr(owner, "id", "")
                    yield from self._attributes.get(("", name), ())
                    yield from self._attributes.get((holder, name), ())
                case ast.Import():
                    for alias in node.names:
                        yield from self._module(alias.name)
                case ast.ImportFrom():
                    module = _absolute(node, origin)
                    yield from self._module(module)
                    for alias in node.names:
                        yield from self._module(f"{module}.{alias.name}")
                        for path in _paths(module):
                            yield from self._lacking(path, alias.name)

    def _nodes(self, part: Part) -> Iterator[ast.AST]:
        if part.grain is Granularity.FILE:
            whole = self._passing.outline(part.file)
            return (
                node
                for definition in (whole.definitions if whole else ())
                for node in ast.walk(definition.node)
            )
        if not part.passing:
            return iter(())
        node = part.passing.node
        if isinstance(node, ast.ImportFrom):
            names = [alias for alias in node.names if (alias.asname or alias.name) in part.binds]
            return iter([ast.ImportFrom(node.module, names, node.level)])
        return (child for child in ast.walk(node) if line_of(child) in part.origin_lines)

    def _global(self, part: Part, name: str) -> Iterator[Part]:
        if part.origin == part.file:
            yield from self._lacking(part.file, name)
            return
        versions = self.comparison.versions(part.file, part.origin)
        if not versions or name in versions.failing.names:
            return
        # The part moved, so the names of its old file follow it, and go before the statement that holds it.
        starts = (definition.lines.start for definition in versions.failing.definitions)
        at = max((start for start in starts if start <= part.start), default=0)
        for theirs in versions.passing.binding(name):
            if isinstance(node := theirs.node, ast.ImportFrom):
                theirs = replace(
                    theirs, node=ast.ImportFrom(_absolute(node, part.origin), node.names, 0, col_offset=0)
                )
            added = (part for part in versions.addition(theirs, at) if name in part.binds)
            yield from map(self._imported_if_moved, added)

    def _of_its_class(self, part: Part, name: ast.Name) -> Iterator[Part]:
        """Yield the missing member of the part's class that a name refers to.

        A class's body, with its methods' decorators and defaults, sees the members above.
        """
        assert part.passing
        node, scope = part.passing.node, part.passing.scope
        if scope and not (isinstance(node, Function) and name.lineno >= node.body[0].lineno):
            for member in self.comparison.in_file(part.file):
                if name.id in member.binds and not member.failing and member.name == scope + name.id:
                    yield member

    def _lacking(self, path: str, name: str) -> Iterator[Part]:
        ours = self._failing.outline(path) if self.comparison.in_file(path) else None
        if ours and name not in ours.names:
            parts = self.comparison.in_file(path)
            yield from (
                self._imported_if_moved(part)
                for part in parts
                if name in part.binds and part.passing and not part.passing.scope
            )

    def _imported_if_moved(self, part: Part) -> Part:
        """Import a definition that only moved, unless the import could be circular. A copy would drift."""
        home = self.comparison.moved_to(part.passing) if part.passing and not part.failing else None
        if not home or self._imports(home, part.file):
            return part
        module = home.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        text = f"from {module} import {', '.join(part.binds)}\n"
        return replace(part, text=text.encode(), origin_lines=NOWHERE, passing=None)

    def _imports(self, start: str, target: str) -> bool:
        """Whether importing one of the failing side's files imports another, however indirectly."""
        files = [start]
        for file in files:  # which grows
            whole = self._failing.outline(file)
            for definition in whole.definitions if whole else ():
                nodes = () if isinstance(definition.node, Function) else ast.walk(definition.node)
                paths = {path for node in nodes for module in _modules(node, file) for path in _paths(module)}
                files += (paths & self._failing.hashes.keys()).difference(files)
        return target in files

    def _module(self, module: str) -> Iterator[Part]:
        while module:
            if not any(path in self._failing.hashes for path in _paths(module)):
                yield from (Part(path) for path in _paths(module) if path in self._passing.hashes)
                yield from self._lost_extensions.get(module, ())
            module = module.rpartition(".")[0]

    @functools.cached_property
    def _lost_extensions(self) -> dict[str, list[Part]]:
        compiled = self.comparison.compiled - self.comparison.left_out
        kept = {module_of(path) for path in compiled if path in self._failing.hashes}
        return {module_of(path): [Part(path)] for path in compiled if module_of(path) not in kept}

    @functools.cached_property
    def _attributes(self) -> dict[tuple[str, str], list[Part]]:
        """What the failing side lacks, by its module's last name (empty for a class's member) and its own."""
        members, _ = self.comparison.members
        found = defaultdict[tuple[str, str], list[Part]](list)
        for part in self.comparison.definitions:
            if part.failing or not part.passing:
                continue
            module = posixpath.basename(part.file.removesuffix(".py").removesuffix("/__init__"))
            for name in part.binds:
                if not part.passing.scope:
                    found[module, name] += self._lacking(part.file, name)
                elif name not in members and not name.endswith("__"):
                    found["", name].append(part)
        return found


def _modules(node: ast.AST, file: str) -> list[str]:
    """Return the modules that a statement may import."""
    if isinstance(node, ast.ImportFrom):
        module = _absolute(node, file)
        return [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _paths(module: str) -> tuple[str, str]:
    stem = module.replace(".", "/")
    return f"{stem}.py", f"{stem}/__init__.py"


def _absolute(node: ast.ImportFrom, file: str) -> str:
    package = file.split("/")[: -node.level] if node.level else []
    return ".".join([*package, *filter(None, [node.module])])
