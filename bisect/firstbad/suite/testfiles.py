"""Which of a project's files are its tests, or only there for them. Those are today's at every commit."""

import ast
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from firstbad.cases.case import parse_source
from firstbad.git.layout import folders_of
from firstbad.project.files import Files

_NAMED_FOR_TESTS = re.compile(r"_?_?(\w+_)?(unit|integration)?tests?_?_?|test_\w+")  # a folder, or a module
_BY_NAME = re.compile(r"conftest\.py|run_?tests?\.py|\.?pytest\.(ini|toml)")
_TEST_DATA = re.compile(r"tests?|testing|(unit|integration)[-_]?tests?|tests?[-_]?(data|files|fixtures)")
_ASSERTS = re.compile(r"(?s)\A(?=.*def test).*\b(assert|import (pytest|unittest))")
_WORD = re.compile(r"[\w.-]+")
_TEXT = (".py", ".toml", ".cfg", ".ini", ".yaml", ".yml")


@dataclass(frozen=True)
class TestFiles:
    """The files that are a project's tests. Paths start from the clone's root."""

    files: Files
    modules: frozenset[str]  # those that define tests
    folders: frozenset[str]  # all that is in them is for the tests
    code: frozenset[str]  # the top-level packages and modules

    def __contains__(self, path: str) -> bool:
        named = _BY_NAME.fullmatch(posixpath.basename(path))
        is_named = bool(named and (named[0] == "conftest.py" or not self.is_code(path)))
        return is_named or path in self.modules or not self.folders.isdisjoint(folders_of(path))

    def is_code(self, path: str) -> bool:
        return not self.code.isdisjoint((path, *folders_of(path)))

    def named_by_tests(self, path: str) -> bool:
        return not self._words[True].isdisjoint(_names_of(path))

    def named_by_others(self, path: str) -> bool:
        return not self._words[False].isdisjoint(_names_of(path))

    @functools.cached_property
    def _words(self) -> dict[bool, set[str]]:
        words: dict[bool, set[str]] = {True: set(), False: set()}
        for path in self.files.paths:
            if path.endswith(_TEXT) and (path.endswith(".py") or path.count("/") < 2):
                found = _WORD.findall(self.files.text(path))
                words[path in self].update(found, *(word.split(".") for word in found if "." in word))
        return words


def find_tests(files: Files, code: Collection[str], projects: Collection[str] = ("",)) -> TestFiles:
    """Go by what files hold: `ab_test.py` and `django/test/` are code. `projects` are never test folders."""
    bare = TestFiles(files, frozenset(), frozenset(), frozenset(code))
    python = [path for path in files.paths if path.endswith(".py")]
    named = (
        path
        for path in python
        if _is_named_for_tests(path) or (not bare.is_code(path) and _ASSERTS.search(files.text(path)))
    )
    modules = {path for path in named if _is_surely_a_test(path, bare) or defines_tests(files.text(path))}
    folders = _test_folders(bare, modules, projects)
    found = TestFiles(files, frozenset(modules), frozenset(folders), bare.code)
    doubtful = {path for path in modules if bare.is_code(path) and folders.isdisjoint(folders_of(path))}
    used = _imported_by(
        files, (path for path in python if bare.is_code(path) and path not in found), doubtful
    )
    return TestFiles(files, frozenset(modules - used), found.folders, bare.code)


def defines_tests(source: str) -> bool:
    """Tell whether a file defines tests. One that cannot be parsed is taken to."""
    tree = parse_source(source)
    return tree is None or any(map(_is_test, _top_level(tree.body)))


def _is_test(node: ast.stmt) -> bool:
    """Tell whether a definition is a test. Unlike a function that tests a value, a test returns nothing."""
    if isinstance(node, ast.ClassDef):
        return any(map(_is_test, node.body))
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    returns = any(isinstance(line, ast.Return) and line.value for line in _top_level(node.body))
    return node.name == "load_tests" or (node.name.startswith("test") and not returns)


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield node
        if isinstance(node, ast.If | ast.Try | ast.With | ast.For):
            yield from _top_level([*node.body, *getattr(node, "orelse", ())])


def _is_surely_a_test(path: str, bare: TestFiles) -> bool:
    return posixpath.basename(path).startswith("test_") and not bare.is_code(path)


def _is_named_for_tests(path: str) -> bool:
    *folders, name = path.removesuffix(".py").split("/")
    return name.startswith("test") or any(map(_NAMED_FOR_TESTS.fullmatch, [*folders, name]))


def _test_folders(bare: TestFiles, modules: set[str], projects: Collection[str]) -> set[str]:
    """Return the folders named for tests, and outside the code also those whose modules are mostly tests."""
    held = defaultdict[str, list[bool]](list)  # whether each module is a test
    for path in bare.files.paths:
        counts = path.endswith(".py") and posixpath.basename(path) not in ("__init__.py", "conftest.py")
        for folder in folders_of(path):
            held[folder] += [path in modules] * counts
    taken = {
        folder for path in (*bare.code, *(f"{path}/" for path in projects)) for folder in folders_of(path)
    }

    def is_for_tests(folder: str, tests: list[bool]) -> bool:
        name, is_top = posixpath.basename(folder), folder in bare.code
        if bare.is_code(folder) and not (is_top and name in ("test", "tests")):
            return any(tests) and bool(re.fullmatch(r"_*(unit|integration)?_?tests?_*", name))
        return bool(_TEST_DATA.fullmatch(name)) or 2 * sum(tests) > len(tests)

    return {folder for folder, tests in held.items() if folder not in taken and is_for_tests(folder, tests)}


def _imported_by(files: Files, importers: Iterable[str], modules: Collection[str]) -> set[str]:
    """Return those of the modules that an import at the top level of another file names."""
    texts = (files.text(path) for path in importers) if modules else ()
    lines = (line for text in texts for line in re.findall(r"(?m)^(?:from|import) .*", text))
    names = {
        name
        for line in lines
        if not re.match(r"from (django|unittest)", line)
        for name in re.findall(r"\w+", line)
    }
    return {path for path in modules if posixpath.basename(path).removesuffix(".py") in names}


def _names_of(path: str) -> set[str]:
    name = posixpath.basename(path)
    return {name, name.removesuffix(".py")}
