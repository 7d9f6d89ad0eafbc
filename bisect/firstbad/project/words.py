"""A command line as the words that run the same tests in any environment."""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence

Words = tuple[str, ...]
PYTEST = ("python", "-m", "pytest")

_PYTHON = re.compile(r"(.*/)?(python[\d.]*|\{(env_?python|python)\}|\$[({]?PY(THON)?\w*[)}]?)")
_WRAPPERS = ("uv run", "poetry run", "pdm run", "pipenv run", "coverage run", "env")
_WRAPPER_TAKES_A_VALUE = re.compile(
    r"--(with|extra|group|python|package|source|rcfile|include|omit|data-file|context|concurrency)"
)
# Options for measuring and reporting. The first kind takes a value, the second may.
_REPORTING = re.compile(
    r"-n|--(numprocesses|dist|cov-\w+(-under)?|junit-?xml|basetemp|durations|color|tb|maxfail|html)"
)
_MAY_HAVE_A_VALUE = ("--cov", "--parallel")
_COSMETIC = re.compile(r"-[vqxl]+|-r\w+|-n\w+|--(verbose|quiet|cov-branch|cov-append)")
UNKNOWN = re.compile(r"[${}]")  # what only another tool can fill in


def split_line(line: str) -> Iterator[list[str]]:
    """Yield the commands on a line, without what redirects their output."""
    line = re.sub(r"\$\{\{.*?\}\}|\$\((?!PY)[^)]*\)", "${}", line)
    with contextlib.suppress(ValueError):
        words = shlex.split(line.strip().lstrip("@-! "), comments=True)
        for command in re.split(r"\0(?:&&|\|\|?|;)\0", "\0".join(words)):
            yield re.sub(r"\0\d?>.*", "", command).split("\0")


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


def without_reporting(words: Words) -> Iterator[str]:
    """Yield the words that decide which tests run and how they end."""
    rest = list(words)
    while rest:
        word = rest.pop(0)
        option, equals, _ = word.partition("=")
        has_value = bool(rest and not equals and not rest[0].startswith("-"))
        is_cosmetic = _COSMETIC.fullmatch(option) and words[:3] == PYTEST
        takes_unknown = (
            has_value and option in ("-m", "-k", "-p", "-c", "-o", "-W") and UNKNOWN.search(rest[0])
        )
        if not is_cosmetic and (_REPORTING.fullmatch(option) or option in _MAY_HAVE_A_VALUE or takes_unknown):
            del rest[:has_value]
        elif not (is_cosmetic or UNKNOWN.search(word)):
            yield word
