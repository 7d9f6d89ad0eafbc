"""The test commands that a project states: for tox, a task runner, make, nox or its CI."""

import ast
import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from firstbad.cases.case import parse_source
from firstbad.errors import InputError
from firstbad.project.files import Files, Table, at
from firstbad.project.words import UNKNOWN, Words, plain_command, split_line, without_reporting

_RUNS_TESTS = re.compile(
    r"python (-m (pytest|unittest|nose2|django test|\S*\btests?\b\S*)|\S*manage\.py test"
    r"|(\S*/)?(run_?)?tests?\w*\.py|\S*tests?/(__init__|__main__|run\w*)\.py)( .*)?"
)
_CONDITIONAL = re.compile(r"([\w!,.{} -]+):\s+(.*)")
_POSARGS = re.compile(r"\{posargs(?::((?:[^{}]|\{[^{}]*\})*))?\}|\{args(?::([^{}]*))?\}|(?<!\S)\[\](?!\S)")
_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_SCRIPT_TABLES = (
    ("hatch", "envs", "test", "scripts"),
    ("hatch", "envs", "default", "scripts"),
    ("pdm", "scripts"),
    ("poe", "tasks"),
    ("taskipy", "tasks"),
)


@dataclass(frozen=True)
class StatedCommands:
    lines: tuple[Words, ...]
    source: str = ""  # the file
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = "."  # from the project's


def stated_commands(files: Files, folder: str, arguments: Sequence[str] = ()) -> StatedCommands | None:
    """Return those of the first file that has any, and doctests that only another one runs.

    `folder` is the project's, and `arguments` take the place of tox's `{posargs}`.
    """
    found: list[StatedCommands] = []
    for read in (_tox, _task_runner, _makefile, _noxfile, _workflows, _cibuildwheel):
        with contextlib.suppress(InputError, AttributeError, TypeError):  # the tests may be run without it
            found += filter(None, (_test_commands(said, files, folder, arguments) for said in read(files)))
    if not found:
        return None
    first = found[0]
    for other in () if any(map(_has_doctests, first.lines)) else found:
        if other.folder == first.folder and (more := next(filter(_has_doctests, other.lines), None)):
            sources = " and ".join(dict.fromkeys([first.source, other.source]))
            return replace(first, lines=(*first.lines, more), source=sources)
    return first


def _has_doctests(words: Words) -> bool:
    return any(word.startswith(("--doctest-modules", "--doctest-glob")) for word in words)


@dataclass(frozen=True)
class _CommandLines:
    source: str
    lines: list[str]  # as for a shell
    variables: list[str] = field(default_factory=list)  # NAME=VALUE
    folder: str = "."
    only_first: bool = False  # the others may be for other jobs


def _test_commands(
    said: _CommandLines, files: Files, folder: str, arguments: Sequence[str]
) -> StatedCommands | None:
    def filled(text: str, root: str) -> str:
        text = re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", text.replace("{/}", "/").replace("{:}", ":"))
        return re.sub(
            r"\{(toxinidir|tox_root|root|project|package)\}|\$\(CURDIR\)|\$\(PWD\)", lambda _: root, text
        )

    start = posixpath.normpath(filled(said.folder, "."))
    start = "." if UNKNOWN.search(start) else start
    assigned = (filled(line, folder).partition("=") for line in said.variables)
    variables = {name.strip(): value.strip() for name, equals, value in assigned if equals}
    lines = []
    for line in said.lines:
        line, count = _POSARGS.subn(lambda found: shlex.join(arguments) or found[1] or found[2] or "", line)
        for command in split_line(filled(line, posixpath.relpath("/", f"/{start}"))):
            own, words = plain_command(command)
            if _RUNS_TESTS.fullmatch(" ".join(words)) and _exists(words, files, start):
                variables |= own
                lines.append((*without_reporting(words), *(() if count else arguments)))
    known = {
        name: value for name, value in variables.items() if name.isidentifier() and not UNKNOWN.search(value)
    }
    if said.only_first:
        lines = [*lines[:1], *[words for words in lines if _has_doctests(words)][:1]]
    return StatedCommands(tuple(dict.fromkeys(lines)), said.source, known, start) if lines else None


def _exists(words: Words, files: Files, start: str) -> bool:
    return words[1] == "-m" or posixpath.normpath(posixpath.join(start, words[1])) in files.paths


def _tox(files: Files) -> Iterator[_CommandLines]:
    table = at(files.toml("pyproject.toml"), "tool", "tox")
    legacy = Files({"tox.ini"}, lambda _: table.get("legacy_tox_ini", ""))
    configs = {
        "tox.ini": files.ini("tox.ini"),
        "setup.cfg": files.ini("setup.cfg"),
        "pyproject.toml": legacy.ini("tox.ini"),
    }
    for source, config in configs.items():
        for section in ("testenv", "testenv:test", "testenv:tests"):
            settings = {
                key.replace("_", ""): _tox_lines(text, config)
                for key, text in (config.get("testenv", {}) | config.get(section, {})).items()
            }
            commands, variables = settings.get("commands", []), list(_for_all(settings.get("setenv", [])))
            folder = next(_for_all(settings.get("changedir", [])), ".")
            yield _CommandLines(source, list(_for_all(commands)), variables, folder)
            yield _CommandLines(
                source,
                [
                    _CONDITIONAL.sub(r"\2", line, 1) if _CONDITIONAL.fullmatch(line) else line
                    for line in commands
                ],
                variables,
                folder,
                only_first=True,
            )
    for source, settings in (("pyproject.toml", table), ("tox.toml", files.toml("tox.toml"))):
        base = at(settings, "env_run_base")
        variables = [f"{name}={value}" for name, value in at(base, "set_env").items()]
        lines = [" ".join(map(_tox_word, words)) for words in base.get("commands", [])]
        yield _CommandLines(source, lines, variables, str(base.get("change_dir", ".")))


def _tox_lines(text: str, config: dict[str, dict[str, str]]) -> list[str]:
    text = re.sub(r"\{\[([^]]+)\](\w+)\}", lambda found: config.get(found[1], {}).get(found[2], ""), text)
    return [line.strip() for line in text.replace("\\\n", " ").split("\n") if line.strip()]


def _for_all(lines: Iterable[str]) -> Iterator[str]:
    """Yield those that hold where no factor is chosen."""
    for line in lines:
        if not (found := _CONDITIONAL.fullmatch(line)):
            yield line
        elif any(
            all(factor.strip().startswith("!") for factor in way.split("-")) for way in found[1].split(",")
        ):
            yield found[2]


def _tox_word(word: str | Table) -> str:
    if isinstance(word, str):
        return word if word.startswith("{posargs") else shlex.quote(word)
    default = word.get("default", []) if word.get("replace") == "posargs" else None
    return "${}" if default is None else f"{{posargs:{' '.join(map(_tox_word, default))}}}"


def _task_runner(files: Files) -> Iterator[_CommandLines]:
    for keys in _SCRIPT_TABLES:
        scripts = at(files.toml("pyproject.toml"), "tool", *keys)
        script = scripts.get("test") or scripts.get("tests") or ""
        variables = (
            [f"{name}={value}" for name, value in at(script, "env").items()]
            if isinstance(script, dict)
            else []
        )
        script = (script.get("cmd") or script.get("shell") or "") if isinstance(script, dict) else script
        yield _CommandLines("pyproject.toml", [script] if isinstance(script, str) else script, variables)


def _makefile(files: Files) -> Iterator[_CommandLines]:
    text = files.text("Makefile").replace("\r", "").replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(\w+)[ \t]*[:?]?=[ \t]*(.*)", text))
    for recipe in re.findall(r"(?m)^tests?:(?!=).*\n((?:\t.*\n?|\n)*)", text):
        filled = re.sub(r"\$[({](?!PYTHON\b)(\w+)[)}]", lambda found: values.get(found[1], found[0]), recipe)
        yield _CommandLines("Makefile", _here(filled.split("\n")))


def _noxfile(files: Files) -> Iterator[_CommandLines]:
    for node in (parse_source(files.text("noxfile.py")) or ast.Module([], [])).body:
        if isinstance(node, ast.FunctionDef) and node.name in ("test", "tests"):
            calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
            runs = (
                call.args
                for call in calls
                if isinstance(call.func, ast.Attribute) and call.func.attr == "run"
            )
            lines = [
                shlex.join(str(word.value) if isinstance(word, ast.Constant) else "${}" for word in words)
                for words in runs
            ]
            yield _CommandLines("noxfile.py", lines, only_first=True)


def _workflows(files: Files) -> Iterator[_CommandLines]:
    paths = sorted(filter(_WORKFLOW.fullmatch, files.paths))
    for path in sorted(paths, key=lambda path: not re.search(r"/(tests?|ci|main|python\S*)\.", path)):
        text = files.text(path).replace("\r", "").replace("\\\n", " ")
        blocks = re.findall(r"(?m)^( *(?:- )?)run: *(.*)(?=((?:\n *$|\n +.*)*))", text)
        for margin, first, rest in blocks if "working-directory" not in text else ():
            yield _CommandLines(path, _here([first, *_indented(rest, len(margin))]))


def _cibuildwheel(files: Files) -> Iterator[_CommandLines]:
    stated = at(files.toml("pyproject.toml"), "tool", "cibuildwheel").get("test-command", [])
    yield _CommandLines("pyproject.toml", [stated] if isinstance(stated, str) else stated)
    for path in sorted(filter(_WORKFLOW.fullmatch, files.paths)):
        lines = re.findall(r"CIBW_TEST_COMMAND: *(?:[>|]-?\s*)?(.*\S)", files.text(path))
        yield _CommandLines(
            path, [line[1:-1] if line[0] in "'\"" else line for line in lines], only_first=True
        )


def _indented(text: str, margin: int) -> Iterator[str]:
    for line in filter(str.strip, text.split("\n")):
        if line[: margin + 1].strip():
            return
        yield line


def _here(lines: list[str]) -> list[str]:
    """Return a script's lines up to one that changes the folder."""
    return lines[: next((n for n, line in enumerate(lines) if re.search(r"\b(cd|pushd) ", line)), len(lines))]
