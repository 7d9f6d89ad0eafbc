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

Words = tuple[str, ...]
PYTEST = ("python", "-m", "pytest")

_PYTHON = re.compile(r"(.*/)?(python[\d.]*|\{(env_?python|python)\}|\$[({]?PY(THON)?\w*[)}]?)")
_WRAPPERS = ("uv run", "poetry run", "pdm run", "pipenv run", "coverage run", "env")
_WRAPPER_TAKES_A_VALUE = re.compile(
    r"--(with|extra|group|python|package|source|rcfile|include|omit|data-file|context|concurrency)"
)
_RUNS_TESTS = re.compile(
    r"python (-m (pytest|unittest|nose2|django test|\S*\btests?\b\S*)|\S*manage\.py test"
    r"|(\S*/)?(run_?)?tests?\w*\.py|\S*tests?/(__init__|__main__|run\w*)\.py)( .*)?"
)
# Options for measuring and reporting. The first kind takes a value, the second may.
_REPORTING = re.compile(
    r"-n|--(numprocesses|dist|cov-\w+(-under)?|junit-?xml|basetemp|durations|color|tb|maxfail|html)"
)
_MAY_HAVE_A_VALUE, _COSMETIC = (
    ("--cov", "--parallel"),
    re.compile(r"-[vqxl]+|-r\w+|-n\w+|--(verbose|quiet|cov-branch|cov-append)"),
)
_UNKNOWN = re.compile(r"[${}]")  # what only another tool can fill in
_CONDITIONAL = re.compile(r"([\w!,.{} -]+):\s+(.*)")
_POSARGS = re.compile(r"\{posargs(?::((?:[^{}]|\{[^{}]*\})*))?\}|\{args(?::([^{}]*))?\}|(?<!\S)\[\](?!\S)")
_SCRIPT_TABLES = (
    ("hatch", "envs", "test", "scripts"),
    ("hatch", "envs", "default", "scripts"),
    ("pdm", "scripts"),
    ("poe", "tasks"),
    ("taskipy", "tasks"),
)


@dataclass(frozen=True)
class Stated:
    lines: tuple[Words, ...]
    source: str = ""  # the file
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = "."  # from the project's


def stated_commands(files: Files, folder: str, arguments: Sequence[str] = ()) -> Stated | None:
    """Return those of the first file that has any, and doctests that only another one runs.

    `folder` is the project's, and `arguments` take the place of tox's `{posargs}`.
    """
    found: list[Stated] = []
    for read in (_tox, _task_runner, _makefile, _noxfile, _workflows):
        with contextlib.suppress(InputError, AttributeError, TypeError):  # the tests may be run without it
            found += filter(None, (_test_commands(said, files, folder, arguments) for said in read(files)))
    if not found:
        return None
    first = found[0]
    doctests = (
        words
        for other in found
        if other.folder == first.folder
        for words in other.lines
        if _has_doctests(words)
    )
    if not any(map(_has_doctests, first.lines)) and (more := next(doctests, None)):
        return replace(first, lines=(*first.lines, more))
    return first


def plain_command(words: Sequence[str]) -> tuple[dict[str, str], Words]:
    """Return the variables that a command sets, and its words as they run in any environment."""
    variables, rest = {}, list(words)
    while rest:
        if found := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", rest[0]):
            variables[found[1]] = found[2]
            del rest[0]
            continue
        rest[0] = "python" if _PYTHON.fullmatch(rest[0]) else re.sub(r".*(venv/bin|bin_?dir\})/", "", rest[0])
        wrapper = next(
            (name.split() for name in _WRAPPERS if rest[: name.count(" ") + 1] == name.split()), None
        )
        if not wrapper:
            break
        del rest[: len(wrapper)]
        while rest and rest[0].startswith("-") and rest[0] != "-m":
            del rest[: 2 if _WRAPPER_TAKES_A_VALUE.fullmatch(rest[0]) else 1]
        rest[:0] = ["python"] * ("coverage" in wrapper or rest[:1] == ["-m"])
    return variables, _as_python(rest, variables) if rest else ()


def _as_python(words: list[str], variables: dict[str, str]) -> Words:
    program, *rest = words
    if program != "python":
        modules = {"pytest": "pytest", "py.test": "pytest", "django-admin": "django", "nose2": "nose2"}
        return (
            ("python", "-m", modules[program], *rest)
            if program in modules
            else ("python",) * program.endswith(".py") + tuple(words)
        )
    options: list[str] = []
    while rest and re.fullmatch(r"-(?!m$|c$).+", rest[0]):
        count = 2 if rest[0] in ("-W", "-X") else 1
        options, rest = [*options, *rest[:count]], rest[count:]
    if options and re.fullmatch(r"-[bBEIsu]+m", options[-1]):
        rest.insert(0, "-m")
    if rest[:3] == ["-m", "coverage", "run"] or (rest[1:2] == ["run"] and rest[0].endswith("/coverage")):
        rest = list(plain_command(["coverage", *rest[rest.index("run") :]])[1][1:])
    warnings = re.findall(r"-W ?(\S+)", " ".join(options))
    if any(action.startswith("e") for action in warnings):
        if rest[:2] == ["-m", "pytest"]:
            rest += [f"-W{action}" for action in warnings]
        else:
            variables["PYTHONWARNINGS"] = ",".join(warnings)
    return ("python", *("pytest" if word == "py.test" else word for word in rest))


def _has_doctests(words: Words) -> bool:
    return any(word.startswith(("--doctest-modules", "--doctest-glob")) for word in words)


@dataclass(frozen=True)
class _Said:
    source: str
    lines: list[str]  # as for a shell
    variables: list[str] = field(default_factory=list)  # NAME=VALUE
    folder: str = "."
    only_first: bool = False  # the others may be for other jobs


def _test_commands(said: _Said, files: Files, folder: str, arguments: Sequence[str]) -> Stated | None:
    def filled(text: str, root: str) -> str:
        text = re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", text.replace("{/}", "/").replace("{:}", ":"))
        return re.sub(r"\{(toxinidir|tox_root|root)\}|\$\(CURDIR\)|\$\(PWD\)", lambda _: root, text)

    start = posixpath.normpath(filled(said.folder, "."))
    start = "." if _UNKNOWN.search(start) else start
    assigned = (filled(line, folder).partition("=") for line in said.variables)
    variables = {name.strip(): value.strip() for name, equals, value in assigned if equals}
    lines = []
    for line in said.lines:
        line, count = _POSARGS.subn(lambda found: shlex.join(arguments) or found[1] or found[2] or "", line)
        for command in _split(filled(line, posixpath.relpath("/", f"/{start}"))):
            own, words = plain_command(command)
            if _RUNS_TESTS.fullmatch(" ".join(words)) and _exists(words, files, start):
                variables |= own
                lines.append((*_without_reporting(words), *(() if count else arguments)))
    known = {
        name: value for name, value in variables.items() if name.isidentifier() and not _UNKNOWN.search(value)
    }
    if said.only_first:
        lines = [*lines[:1], *[words for words in lines if _has_doctests(words)][:1]]
    return Stated(tuple(dict.fromkeys(lines)), said.source, known, start) if lines else None


def _split(line: str) -> Iterator[list[str]]:
    """Yield the commands on a line, without what redirects their output."""
    line = re.sub(r"\$\{\{.*?\}\}|\$\((?!PY)[^)]*\)", "${}", line)
    with contextlib.suppress(ValueError):
        words = shlex.split(line.strip().lstrip("@-! "), comments=True)
        for command in re.split(r"\0(?:&&|\|\|?|;)\0", "\0".join(words)):
            yield re.sub(r"\0\d?>.*", "", command).split("\0")


def _exists(words: Words, files: Files, start: str) -> bool:
    return words[1] == "-m" or posixpath.normpath(posixpath.join(start, words[1])) in files.paths


def _without_reporting(words: Words) -> Iterator[str]:
    """Yield the words that decide which tests run and how they end."""
    rest = list(words)
    while rest:
        word = rest.pop(0)
        option, equals, _ = word.partition("=")
        has_value = bool(rest and not equals and not rest[0].startswith("-"))
        is_cosmetic = _COSMETIC.fullmatch(option) and words[:3] == PYTEST
        takes_unknown = (
            has_value and option in ("-m", "-k", "-p", "-c", "-o", "-W") and _UNKNOWN.search(rest[0])
        )
        if not is_cosmetic and (_REPORTING.fullmatch(option) or option in _MAY_HAVE_A_VALUE or takes_unknown):
            del rest[:has_value]
        elif not (is_cosmetic or _UNKNOWN.search(word)):
            yield word


def _tox(files: Files) -> Iterator[_Said]:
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
            yield _Said(source, list(_for_all(commands)), variables, folder)
            yield _Said(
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
        yield _Said(source, lines, variables, str(base.get("change_dir", ".")))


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


def _task_runner(files: Files) -> Iterator[_Said]:
    for keys in _SCRIPT_TABLES:
        scripts = at(files.toml("pyproject.toml"), "tool", *keys)
        script = scripts.get("test") or scripts.get("tests") or ""
        variables = (
            [f"{name}={value}" for name, value in at(script, "env").items()]
            if isinstance(script, dict)
            else []
        )
        script = (script.get("cmd") or script.get("shell") or "") if isinstance(script, dict) else script
        yield _Said("pyproject.toml", [script] if isinstance(script, str) else script, variables)


def _makefile(files: Files) -> Iterator[_Said]:
    text = files.text("Makefile").replace("\r", "").replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(\w+)[ \t]*[:?]?=[ \t]*(.*)", text))
    for recipe in re.findall(r"(?m)^tests?:(?!=).*\n((?:\t.*\n?|\n)*)", text):
        filled = re.sub(r"\$[({](?!PYTHON\b)(\w+)[)}]", lambda found: values.get(found[1], found[0]), recipe)
        yield _Said("Makefile", _here(filled.split("\n")))


def _noxfile(files: Files) -> Iterator[_Said]:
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
            yield _Said("noxfile.py", lines, only_first=True)


def _workflows(files: Files) -> Iterator[_Said]:
    paths = sorted(path for path in files.paths if re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml", path))
    for path in sorted(paths, key=lambda path: not re.search(r"/(tests?|ci|main|python\S*)\.", path)):
        text = files.text(path).replace("\r", "").replace("\\\n", " ")
        blocks = re.findall(r"(?m)^( *(?:- )?)run: *(.*)(?=((?:\n *$|\n +.*)*))", text)
        lines = [
            line for margin, first, rest in blocks for line in _here([first, *_indented(rest, len(margin))])
        ]
        if "working-directory" not in text:
            yield _Said(path, lines, only_first=True)


def _indented(text: str, margin: int) -> Iterator[str]:
    for line in filter(str.strip, text.split("\n")):
        if line[: margin + 1].strip():
            return
        yield line


def _here(lines: list[str]) -> list[str]:
    """Return a script's lines up to one that changes the folder."""
    return lines[: next((n for n, line in enumerate(lines) if re.search(r"\b(cd|pushd) ", line)), len(lines))]
