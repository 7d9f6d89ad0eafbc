"""The command with which a project's tests are run: the user's, the project's own, or one that fits them."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from firstbad.errors import InputError
from firstbad.git.layout import folders_of
from firstbad.project.commands import StatedCommands, stated_commands
from firstbad.project.files import Files
from firstbad.project.words import PYTEST, plain_command
from firstbad.suite.testfiles import TestFiles
from firstbad.suite.today import Today

_MAKES_ENVIRONMENTS = ("tox", "nox", "hatch")
_FOR_A_SHELL = re.compile(r"[|&;<>$`*\n]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_WRAPPER = re.compile(r"\b(uv|poetry|pdm|pipenv) run +(?!-)|(?<!\S)\S*venv/bin/")
_PYTEST_SETTINGS = {"pyproject.toml": "[tool.pytest", "setup.cfg": "[tool:pytest]", "tox.ini": "[pytest]"}
SETTINGS = ("pytest.ini", "pytest.toml", *_PYTEST_SETTINGS)  # the files that may hold pytest's
_ONLY_PYTESTS = re.compile(r"::|^--(doctest|deselect|ignore|pyargs|import-mode)|^-[mo]$")
_COLLECTED = ("test_*.py", "*_test.py")  # by pytest, unless it is told otherwise
_LISTS_TOOLS = re.compile(r"^(setup\.py|Pipfile|[^/]+\.(toml|cfg|ini|ya?ml))$|requirements.*\.(txt|in)$")
_SCRIPTS = ("runtests.py", "run_tests.py", "tests/runtests.py")


@dataclass(frozen=True)
class Command:
    lines: tuple[tuple[str, ...], ...]  # run one after the other
    folder: str  # where, from the clone's root
    source: str = ""  # the file that states it
    variables: dict[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()  # pytest's options that the user did not type
    arguments: tuple[str, ...] = ()  # those that the user did

    def __str__(self) -> str:
        shown = (("pytest", *words[3:]) if words[:3] == PYTEST else words for words in self.lines)
        return "; ".join(words[2] if words[:2] == ("sh", "-c") else shlex.join(words) for words in shown)

    @property
    def is_pytest(self) -> bool:
        return all(words[:3] == PYTEST for words in self.lines)

    def reaching(self, tests: Collection[str], project: str, paths: Collection[str]) -> "Command":
        """Return the command so that it collects these tests too. A report may be of another job's."""
        if not (tests and self.source and self.is_pytest):
            return self
        lines = [
            (*PYTEST, *(word for before, word in pairwise(words[2:]) if not {before, word} & {"-m", "-k"}))
            for words in self.lines
        ]
        named = {
            posixpath.normpath(posixpath.join(self.folder, word)) for words in lines for word in words[3:]
        }
        files = {posixpath.normpath(posixpath.join(project, test.partition("::")[0])) for test in tests}
        has_paths = any(
            not named.isdisjoint((path, *folders_of(path))) for path in paths if path.endswith(".py")
        )
        beyond = [
            path
            for path in sorted(files)
            if path in paths and named.isdisjoint((".", path, *folders_of(path)))
        ]
        more = (
            posixpath.relpath(path, self.folder)
            for path in beyond
            if has_paths and "test" in posixpath.basename(path)
        )
        return replace(self, lines=((*lines[0], *more), *lines[1:]))


def choose_command(today: Today, given: str | None, arguments: Sequence[str], start: Path) -> Command:
    """Choose the test command.

    The user's `arguments` go to the command. For pytest, they replace those that the project states.
    """
    tree, typed = today.tree, tuple(arguments)
    here = start.relative_to(tree.root).as_posix()
    if given:
        return _given(given, typed, here)
    files = today.tests.files.within(tree.subdirectory or ".")
    stated = stated_commands(files, str(tree.folder), typed)
    if not stated or all(words == PYTEST for words in stated.lines):
        stated = _fitting(files, today.tests, tree.subdirectory, typed, stated)
    folder = posixpath.normpath(posixpath.join(tree.subdirectory, stated.folder))
    command = Command(stated.lines, folder, stated.source, stated.variables, arguments=typed)
    if typed and not command.is_pytest and _are_for_pytest(typed, stated.lines[0]):
        return replace(command, lines=((*PYTEST, *typed),), folder=here, source="")
    if not command.is_pytest:
        return command
    if typed or start != tree.folder:
        settings = stated.lines[0] if not stated.source else PYTEST
        return replace(command, lines=((*settings, *typed),), folder=here, source="")
    options = (word for words in command.lines for word in words[3:] if word.startswith("--"))
    return replace(command, optional=tuple(word for word in options if "doctest" not in word))


def _are_for_pytest(arguments: Sequence[str], instead: Sequence[str]) -> bool:
    """Tell whether the user's arguments call for pytest.

    pytest can stand in for unittest's own runner, but not for one that sets things up first.
    """
    return tuple(instead[1:3]) == ("-m", "unittest") or any(map(_ONLY_PYTESTS.search, arguments))


def _given(text: str, arguments: tuple[str, ...], folder: str) -> Command:
    try:
        variables, words = plain_command(shlex.split(text))
    except ValueError as error:
        raise InputError(f"Cannot split --command: {error}.", "Quote it as for a shell.") from None
    if not words:
        raise InputError("--command names no program.", "Give one such as 'python runtests.py'.")
    if tool := next((name for name in _MAKES_ENVIRONMENTS if name in (words[0], *words[2:3])), None):
        raise InputError(
            f"{tool} would install other packages than those that are searched.",
            "Give --command what it runs for the tests, or leave the option out.",
        )
    if _FOR_A_SHELL.search(_QUOTED.sub("", text)):
        line = " ".join([_WRAPPER.sub("", text), *map(shlex.quote, arguments)])
        return Command((("sh", "-c", line),), folder, arguments=(*words, *arguments))
    return Command(((*words, *arguments),), folder, "", variables, arguments=(*words[1:], *arguments))


def _fitting(
    files: Files,
    tests: TestFiles,
    subdirectory: str,
    arguments: tuple[str, ...],
    stated: StatedCommands | None,
) -> StatedCommands:
    """Return what suits the project's files, if it states no command or just pytest."""
    plain = replace(stated, lines=(PYTEST,)) if stated else StatedCommands((PYTEST,))
    prefix = f"{subdirectory}/" if subdirectory else ""
    modules = sorted(path.removeprefix(prefix) for path in tests.modules if path.startswith(prefix))
    if stated or _is_set_up_for_pytest(files):
        return plain
    is_written_for_pytest = any(
        re.search(r"(?m)^((import|from) pytest|def test)", files.text(path)) for path in modules
    )
    if not is_written_for_pytest and (own := next(_own_runners(files, modules), None)):
        return StatedCommands(((*own, *arguments),))
    names = (posixpath.basename(path) for path in modules if "unittest" in files.text(path))
    missed = sorted({name for name in names if not any(map(Path(name).match, _COLLECTED))})
    return (
        StatedCommands(((*PYTEST, "-o", f"python_files={' '.join([*_COLLECTED, *missed])}"),))
        if missed
        else plain
    )


def _is_set_up_for_pytest(files: Files) -> bool:
    own = any(
        re.search(r"(^|/)\.?pytest\.(ini|toml)$|^(tests?/)?conftest\.py$", path) for path in files.paths
    )
    return own or any(header in files.text(name) for name, header in _PYTEST_SETTINGS.items())


def _own_runners(files: Files, modules: list[str]) -> Iterator[tuple[str, ...]]:
    yield from (("python", script) for script in _SCRIPTS if script in files.paths)
    if "manage.py" in files.paths:
        yield "python", "manage.py", "test"
    # pytest would drop the tests that this hook adds, which are mostly doctests.
    hooked = [path for path in modules if "def load_tests" in files.text(path)]
    if hooked or _needs_only_unittest(files, modules):
        top = _import_root(files, (hooked or modules)[0])
        yield "python", "-m", "unittest", "discover", *(("-s", top) if top else ())


def _needs_only_unittest(files: Files, modules: list[str]) -> bool:
    """Tell whether unittest finds all tests of a project that has no pytest, which must not get the blame."""
    return (
        len({_import_root(files, path) for path in modules}) == 1
        and all(Path(path).match("test*.py") and "TestCase" in files.text(path) for path in modules)
        and not any(re.search(r"(?m)^class Test\w*(\((object)?\))?:", files.text(path)) for path in modules)
        and not any("pytest" in files.text(path) for path in files.paths if _LISTS_TOOLS.search(path))
    )


def _import_root(files: Files, module: str) -> str:
    top = posixpath.dirname(module)
    while top and f"{top}/__init__.py" in files.paths:
        top = posixpath.dirname(top)
    return top
