"""The arguments of `setup()`, as far as they can be told without running setup.py."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from firstbad.cases.case import parse_source
from firstbad.project.files import Files

_REQUIREMENTS_FILE = re.compile(r"(?i).*(req|dep).*\.(txt|in|pip)")
_HOLDS_METADATA = re.compile(r"(src/)?(\w+/)?\w*(init|about|version|meta|info)\w*\.py")


class SetupPy:
    """Reads the arguments of `setup()`.

    Names are followed to all that is assigned to them. A list read from a file becomes `-r FILE`.
    """

    def __init__(self, files: Files) -> None:
        self._files = files
        self._assigned = defaultdict[str, list[ast.AST]](list)  # by source text, such as `extras['test']`
        self._given: dict[str, ast.AST] = {}
        for node in ast.walk(parse_source(files.text("setup.py")) or ast.Module([], [])):
            self._take(node)

    def text(self, argument: str) -> str:
        for node in self._values(self._given.get(argument)):
            match node:
                case ast.Constant(str(text)):
                    return text
                case ast.Attribute(attr=key) | ast.Subscript(slice=ast.Constant(str(key))) | ast.Name(key):
                    if text := self._in_the_package(key):
                        return text
        return ""

    def requirements(self, argument: str) -> list[str]:
        return list(self._lines(self._given.get(argument), set()))

    def extras(self) -> dict[str, list[str]]:
        """Return the lines of each extra. An empty list stands where only running would tell."""
        extras = defaultdict[str, list[str]](list)
        for table in self._values(self._given.get("extras_require")):
            for name, value in self._items(table):
                extras[name] += self._lines(value, set())
        return dict(extras)

    def _take(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assigned[ast.unparse(target)].append(value)
            case (
                ast.AugAssign(target, _, value)
                | ast.AnnAssign(target, _, ast.expr() as value)
                | ast.withitem(value, ast.expr() as target)
                | ast.For(target, value)
                | ast.Call(ast.Attribute(target, "update"), [value])
            ):
                self._assigned[ast.unparse(target)].append(value)
            case ast.FunctionDef(name):
                self._assigned[name].append(node)
            case ast.Call(function) if re.search(r"\bsetup$", ast.unparse(function)):
                self._given |= {word.arg: word.value for word in node.keywords if word.arg}
        for key, given in self._items(node):  # as in `setup(**metadata)`
            self._given.setdefault(key, given)

    def _values(self, node: ast.AST | None) -> list[ast.AST]:
        """A node, and all that it may stand for."""
        values = [node] if node else []
        for value in values:
            values += (found for found in self._meanings(value) if found not in values)
        return values

    def _meanings(self, node: ast.AST) -> list[ast.AST]:
        return self._assigned.get(ast.unparse(node), []) if isinstance(node, ast.Name | ast.Subscript) else []

    def _items(self, node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
        match node:
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
            case ast.Call(ast.Name("dict"), _, keywords):
                yield from ((word.arg, word.value) for word in keywords if word.arg)
            case ast.Name(name):
                for target, assigned in self._assigned.items():
                    if found := re.fullmatch(rf"{name}\['(.*)'\]", target):
                        yield from ((found[1], value) for value in assigned)

    def _lines(self, node: ast.AST | None, seen: set[ast.AST]) -> Iterator[str]:
        if node is None or node in seen:
            return
        seen.add(node)
        parts: list[ast.AST]
        match node:
            case ast.Constant(str(text)):
                yield from text.split("\n")
                return
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                parts = [*items]
            case ast.BinOp(left, ast.Add(), right):
                parts = [left, right]
            case ast.Starred(part) | ast.Call(ast.Attribute(ast.Constant() as part, "split" | "splitlines")):
                parts = [part]
            case ast.Name():
                parts = self._meanings(node)
            case ast.Subscript(table, ast.Constant(key)):
                items_of = (item for meant in self._values(table) for item in self._items(meant))
                parts = [value for name, value in items_of if name == key]
            case _:
                yield from (f"-r {path}" for path in self._files_read(node)[:1])
                return
        for inner in parts:
            yield from self._lines(inner, seen)

    def _files_read(self, node: ast.AST) -> list[str]:
        """The requirements files that an expression names, itself or through others, nearest first."""
        reached, words = [node], list[str]()
        for expression in reached:
            for part in ast.walk(expression):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    words.append(part.value)
                reached += (meant for meant in self._meanings(part) if meant not in reached)
        paths = (posixpath.normpath(f"{folder}/{word}") for word in words for folder in (".", "requirements"))
        return [path for path in paths if path in self._files.paths and _REQUIREMENTS_FILE.fullmatch(path)]

    def _in_the_package(self, variable: str) -> str:
        """The text that a module such as `__about__.py` assigns to a variable."""
        assignment = re.compile(rf"""(?m)^_*{re.escape(variable.strip("_"))}_*\s*=\s*["']([^"'\n]+)["']""")
        modules = sorted(filter(_HOLDS_METADATA.fullmatch, self._files.paths))
        return next(
            (found[1] for path in modules if (found := assignment.search(self._files.text(path)))), ""
        )
