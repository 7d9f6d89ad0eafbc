"""Lists in a setup.py, which is read but never run: literal ones, and files that it plainly reads."""

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from firstbad.cases.case import parse_source
from firstbad.errors import InputError
from firstbad.project.editing.documents import ADVICE, Document
from firstbad.project.editing.lists import (
    Entry,
    ExcludedVersions,
    Purpose,
    RequirementList,
    entry_at,
    purpose_of,
)
from firstbad.project.editing.plain import RequirementsFiles

Literal = ast.List | ast.Tuple
_CUTS_VERSIONS = re.compile(r"""(split|partition|sub|match|search|compile)\('[^']*[<>=]""")


class EditableSetupPy:
    def __init__(self, document: Document) -> None:
        self.document = document
        # Bytes that are not UTF-8 can only be in comments and strings, where any character will do.
        self._source = document.text.encode(errors="replace").decode()
        tree = parse_source(self._source)
        self.nodes = list(ast.walk(tree)) if tree else []
        self._line_starts = [0, *(end.end() for end in re.finditer("\n", self._source))]

    def arguments(self) -> list[tuple[Purpose, ast.expr]]:
        """Return each expression that `setup` takes requirements from."""
        found = [(Purpose.RUN, value) for value in self._given("install_requires")]
        for extras in self._given("extras_require"):
            found += ((purpose_of(name), value) for name, value in self._items(extras))
        return found + [(Purpose.TESTS, value) for value in self._given("tests_require")]

    def hides_requirements(self) -> bool:
        """Tell whether `setup` may get requirements in a way that `arguments` does not see."""
        calls = (node for node in self.nodes if isinstance(node, ast.Call))
        setups = [call for call in calls if ast.unparse(call.func).endswith("setup")]
        unpacks = any(keyword.arg is None for call in setups for keyword in call.keywords)
        return not self._given("install_requires") and (unpacks or not setups)

    def strings(self, value: ast.expr) -> list[ast.Constant]:
        """Return the strings that end up in a list, in the order of the file."""
        constants = (part for part in self._reach(value) if isinstance(part, ast.Constant))
        return sorted((part for part in constants if isinstance(part.value, str)), key=self.start)

    def literal(self, value: ast.expr) -> Literal | None:
        """Return a written-out list that is always part of the value."""
        match value:
            case ast.List() | ast.Tuple():
                return value
            case ast.BinOp(left, ast.Add(), right):
                return self.literal(right) or self.literal(left)
            case ast.Name(name):
                match [node for node in self.nodes if _assigns(node, name)]:
                    case [ast.Assign(value=first) | ast.AnnAssign(value=ast.expr() as first) as statement]:
                        always = statement.lineno < value.lineno and not self._is_conditional(statement)
                        return self.literal(first) if always else None
        return None

    def is_written_out(self, value: ast.expr) -> bool:
        """Tell whether all that may end up in a list is among its `strings`."""
        for part in self._reach(value):
            match part:
                case ast.List() | ast.Tuple() | ast.IfExp():
                    pass
                case ast.BinOp(left, ast.Add(), right) if ast.Constant not in (type(left), type(right)):
                    pass
                case ast.Constant(text) if "\n" not in str(text):
                    pass
                case ast.Name(name) if self._assigned(name):
                    pass
                case _:
                    return False
        return True

    def files_read(self, value: ast.expr) -> list[str]:
        """Return the paths that a computed list may come from; none if it cuts their versions off."""
        seen: set[ast.AST] = set()
        waiting: list[ast.AST] = [value]
        while waiting:
            for node in set(ast.walk(waiting.pop())) - seen:
                seen.add(node)
                waiting += self._sources(node) if isinstance(node, ast.Name) else []
        constants = sorted((node for node in seen if isinstance(node, ast.Constant)), key=self.start)
        words = [node.value for node in constants if isinstance(node.value, str)]
        if any(isinstance(node, ast.Call) and _CUTS_VERSIONS.search(ast.unparse(node)) for node in seen):
            return []
        names = [word for word in words if re.fullmatch(r"[\w./-]+\.(txt|in|pip)", word)]
        folders = [word for word in words if re.fullmatch(r"[\w/-]+", word)]
        return [posixpath.join(folder, name.lstrip("/")) for name in names for folder in [*folders, ""]]

    def start(self, node: ast.expr) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        start = self._line_starts[line - 1]
        return start + len(self._source[start : start + column].encode()[:column].decode())

    def _given(self, key: str) -> list[ast.expr]:
        pairs = (pair for node in self.nodes for pair in _named_values(node))
        return [value for name, value in pairs if name == key]

    def _items(self, mapping: ast.expr) -> Iterator[tuple[str, ast.expr]]:
        yield from _named_values(mapping)
        if isinstance(mapping, ast.Name):
            for node in self.nodes:
                match node:
                    case ast.Assign([ast.Subscript(ast.Name(mapping.id))]):
                        yield from _named_values(node)
            for value in self._assigned(mapping.id):
                yield from _named_values(value)

    def _reach(self, value: ast.expr) -> Iterator[ast.expr]:
        """Yield a list's parts, through sums, choices and the names that hold them."""
        seen, waiting = set(), [value]
        while waiting:
            if (part := waiting.pop()) in seen:
                continue
            seen.add(part)
            yield part
            match part:
                case ast.BinOp(left, ast.Add(), right) | ast.IfExp(_, left, right):
                    waiting += [left, right]
                case ast.List(elements) | ast.Tuple(elements):
                    waiting += (e.value if isinstance(e, ast.Starred) else e for e in elements)
                case ast.Name(name):
                    waiting += self._assigned(name)

    def _assigned(self, name: str) -> list[ast.expr]:
        """Return all that is assigned or added to a name."""
        values = []
        for node in self.nodes:
            match node:
                case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) if _assigns(
                    node, name
                ):
                    values.append(value)
                case ast.AugAssign(ast.Name(target), _, value) | ast.Call(
                    ast.Attribute(ast.Name(target), "append" | "extend" | "insert"), [*_, value]
                ) if target == name:
                    values.append(value)
        return values

    def _sources(self, name: ast.Name) -> Iterator[ast.AST]:
        """Yield what a name may stand for where it is used, be it an open file or a function."""
        yield from self._assigned(name.id)
        for node in self.nodes:
            match node:
                case ast.FunctionDef(name.id):
                    yield node
                case ast.For(ast.Name(name.id), lines) if name in ast.walk(node):
                    yield lines
                case ast.With(items) if name in ast.walk(node):
                    yield from items

    def _is_conditional(self, statement: ast.stmt) -> bool:
        """Tell whether a statement is in a branch or a loop that the call of `setup` is not in."""
        blocks = (node for node in self.nodes if isinstance(node, ast.If | ast.Try | ast.For | ast.While))
        return any(statement in ast.walk(block) and "setup(" not in ast.unparse(block) for block in blocks)


def _assigns(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Assign([ast.Name(target), *_]) | ast.AnnAssign(ast.Name(target)):
            return target == name
    return False


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield the keywords of a call, the items of a dictionary, or the key that a statement sets."""
    match node:
        case ast.Call(keywords=keywords):
            yield from ((keyword.arg, keyword.value) for keyword in keywords if keyword.arg)
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
        case ast.Assign([ast.Subscript(slice=ast.Constant(str(key)))], value):
            yield key, value


@dataclass
class PythonList:
    document: Document
    purpose: Purpose
    index: int  # among the file's `arguments`

    def entries(self) -> list[Entry]:
        setup = EditableSetupPy(self.document)
        entries = []
        for string in setup.strings(setup.arguments()[self.index][1]):
            opening = re.compile(r"""\w*["']+""").match(self.document.text, setup.start(string))
            assert opening
            entries.append(entry_at(self.document, opening.end(), str(string.value)))
        return list(filter(None, entries))

    def add(self, exclusion: ExcludedVersions) -> None:
        setup, text = EditableSetupPy(self.document), self.document.text
        literal = setup.literal(setup.arguments()[self.index][1])
        if literal is None or text[setup.start(literal)] not in "[(":
            raise computed(self.document)
        quotes = re.findall("[\"']", text[setup.start(literal) : setup.end(literal)]) or ['"']
        string = f"{quotes[0]}{exclusion}{quotes[0]}"
        if not literal.elts:
            inside = setup.start(literal) + 1
            self.document.splice(inside, inside, string + ("," if isinstance(literal, ast.Tuple) else ""))
            return
        start, end = setup.start(literal.elts[-1]), setup.end(literal.elts[-1])
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        rest = re.compile(r"[ \t]*(,?)[ \t]*(#.*)?(?=\n)").match(text, end)
        if indent.strip():
            self.document.splice(end, end, f", {string}")
        elif rest:
            self.document.splice(rest.end(), rest.end(), f"\n{indent}{string}{rest[1]}")
            self.document.splice(end, end, "" if rest[1] else ",")
        else:
            self.document.splice(end, end, f",\n{indent}{string}")


def computed(document: Document) -> InputError:
    return InputError(f"{document.path} computes its requirements, so it cannot be edited safely.", ADVICE)


def setup_py_lists(document: Document, files: RequirementsFiles) -> Iterator[RequirementList]:
    setup = EditableSetupPy(document)
    for index, (purpose, value) in enumerate(setup.arguments()):
        if setup.is_written_out(value):
            yield PythonList(document, purpose, index)
        else:
            for file in _files_read(setup, value, files):
                yield from files.lists(file, purpose)


def computes_requirements(document: Document, files: RequirementsFiles) -> bool:
    """Tell whether only running a setup.py would show what the project needs at run time."""
    setup = EditableSetupPy(document)
    values = [value for purpose, value in setup.arguments() if purpose == Purpose.RUN]
    readable = (setup.is_written_out(value) or _files_read(setup, value, files) for value in values)
    return setup.hides_requirements() or not all(readable)


def _files_read(setup: EditableSetupPy, value: ast.expr, files: RequirementsFiles) -> list[Document]:
    """Return the one file that a list is read from, if it is just one."""
    found = list(dict.fromkeys(filter(None, map(files.documents.get, setup.files_read(value)))))
    return found if len(found) == 1 else []
