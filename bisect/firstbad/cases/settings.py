"""Every option of a search, declared once for the command line, a case's header and the API."""

import dataclasses
import datetime
import difflib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from firstbad.errors import InputError
from firstbad.system.sizes import bytes_in

Parser = Callable[[Any], Any]  # raises ValueError, saying what was expected

MAX_JOBS = 256
MAX_RANKS = 64
MAX_RUNS = 100_000


def _text(value: Any) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError("some text")
    if "\0" in str(value):
        raise ValueError("text without a NUL character")
    return str(value)


def _word(value: Any) -> str:
    return _text(value).strip()


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _choice(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if _word(value).lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return _word(value).lower()

    return parse


def _number(low: float, high: float, *, whole: bool = False) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = float(_word(value))
        except ValueError:
            number = math.nan
        if not low <= number <= high or (whole and not number.is_integer()):
            raise ValueError(f"a {'whole ' * whole}number from {low:g} to {high:g}")
        return int(number) if whole else number

    return parse


def _each(parse: Parser) -> Parser:
    return lambda value: tuple(map(parse, value if isinstance(value, list | tuple) else [value]))


def _name(value: Any) -> str:
    from packaging.utils import InvalidName, canonicalize_name

    try:
        return canonicalize_name(_word(value), validate=True)
    except InvalidName:
        raise ValueError("a package name, without a version") from None


def _requirement(value: Any) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(_word(value)))
    except InvalidRequirement:
        raise ValueError("a requirement such as numpy or torch==2.4.1") from None


def _version(value: Any) -> str:
    from packaging.version import InvalidVersion, Version

    try:
        Version(_word(value))
    except InvalidVersion:
        raise ValueError("versions such as 1.2.0") from None
    return _word(value)


def _python(value: Any) -> str:
    found = re.fullmatch(r"(?:python ?)?3\.([0-9]{1,2})(?:\.[0-9]+)?", _word(value), re.IGNORECASE)
    if not found or int(found[1]) < 7:
        raise ValueError("a Python version from 3.7 on, such as 3.11")
    return f"3.{int(found[1])}"


def _moment(value: Any) -> str:
    from firstbad.versions.moments import parse_moment

    if parse_moment(_word(value)) is None:
        raise ValueError("a date such as 2024-06-01")
    return _word(value)


def _size(value: Any) -> int:
    if (size := bytes_in(_word(value))) is None:
        raise ValueError("a size such as 10GB or 500MB")
    return size


def _duration(value: Any) -> float:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([smh]?)", _word(value).lower())
    if not found or not float(found[1]):
        raise ValueError("a time such as 90, 10m or 2h")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


def _regex(value: Any) -> str:
    try:
        return re.compile(_text(value)).pattern
    except (re.error, OverflowError, RecursionError, FutureWarning) as error:
        raise ValueError(f"a regular expression ({error})") from None


def _variables(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{name}={'' if text == '' else _text(text)}" for name, text in value.items()]
    entries: tuple[str, ...] = _each(_text)(value)
    if not all(re.match(r"[A-Za-z_]\w*=", entry) for entry in entries):
        raise ValueError("NAME=VALUE")
    return entries


def _option(group: str, parse: Parser, metavar: str, help: str, default: Any = None, key: str = "") -> Any:
    about = {"group": group, "parse": parse, "metavar": metavar, "help": help, "key": key}
    return field(default=default, metadata=about)


def _switch(group: str, help: str) -> Any:
    return _option(group, _flag, "", help, False)


WHAT, FAILURE, ENVIRONMENT, COMMITS, SPEED = (
    "what to search",
    "the failure",
    "the environment",
    "commits",
    "speed",
)
HEADER_ONLY = ""


@dataclass(frozen=True)
class Settings:
    """The options of a search. A field whose default is `()` is repeatable."""

    package: str | None = _option(WHAT, _name, "NAME", "the package to search (default: find it)")
    good: str | None = _option(WHAT, _word, "END", "where it works: a release, git ref, date or pinned file")
    bad: str | None = _option(
        WHAT, _word, "END", "where it fails (default: this checkout, the newest release, or today)"
    )
    find: str | None = _option(
        WHAT, _choice("break", "fix", "both"), "break|fix|both", "what to look for from the bad end"
    )
    stop_at: str | None = _option(
        WHAT,
        _choice("release", "commit", "cause"),
        "release|commit|cause",
        "search this deep, however long it takes (default: to the lines, within a budget)",
    )
    write_patch: str | None = _option(WHAT, _text, "FILE", "write the cause as a patch for site-packages")
    write_repro: str | None = _option(WHAT, _text, "FILE", "write the operator's call alone as a script")
    pre: bool = _switch(WHAT, "search pre-releases and nightlies too")
    over: tuple[str, ...] = _option(
        WHAT, _each(_requirement), "REQ", "an axis of a sweep: a package and its range, or python", ()
    )
    edges: bool = _switch(WHAT, "run only the edges of the passing region, and infer the other cells")
    newest_patch: bool = _switch(WHAT, "sweep only the newest patch of each minor release")

    match: str | None = _option(
        FAILURE, _regex, "REGEX", "the failure, as text in the error or output (default: the bad end's error)"
    )
    command: str | None = _option(
        FAILURE, _text, "TEXT", "how the tests are run (default: as the project states, or pytest)"
    )
    timeout: float | None = _option(FAILURE, _number(0.01, 1e7), "SECONDS", "for one run (default 300)")
    flaky: bool = _switch(FAILURE, "the failure shows only in some runs (found out if not given)")
    confidence: float = _option(
        FAILURE, _number(0.5, 0.999999), "P", "how sure an answer must be (default 0.95)", 0.95
    )
    max_runs: int = _option(
        FAILURE, _number(2, MAX_RUNS, whole=True), "N", "when a flaky search gives up (default 400)", 400
    )
    metric: str | None = _option(
        FAILURE, _word, "NAME", "search for a shift in time, memory, or a number printed as NAME: 0.65"
    )
    compare: bool = _switch(FAILURE, "the failure is any difference from the good end's output")
    rtol: float | None = _option(
        FAILURE, _number(0, 1e9), "X", "--compare's relative tolerance (default 1e-5)"
    )
    atol: float | None = _option(
        FAILURE, _number(0, 1e30), "X", "--compare's absolute tolerance (default 1e-8)"
    )

    with_: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_requirement), "REQ", "another requirement", (), key="with"
    )
    extra: tuple[str, ...] = _option(ENVIRONMENT, _each(_name), "NAME", "an extra that the tests need", ())
    group: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_name), "NAME", "a dependency group that the tests need", ()
    )
    python: str | None = _option(ENVIRONMENT, _python, "X.Y", "the interpreter (default: one that fits)")
    as_of: str | None = _option(ENVIRONMENT, _moment, "DATE", "resolve dependencies as they were on this day")
    no_deps: bool = _switch(ENVIRONMENT, "install the package without its declared dependencies")
    together: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_name), "NAME", "a package kept at the same X.Y as the one searched", ()
    )
    keep: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_name), "NAME", "a pinned package that the bug needs, so check never moves it", ()
    )
    env: tuple[str, ...] = _option(ENVIRONMENT, _variables, "NAME=VALUE", "a variable for the script", ())
    ranks: int | None = _option(
        ENVIRONMENT, _number(1, MAX_RANKS, whole=True), "N", "run N processes on the CPU, as torchrun would"
    )
    files: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_text), "PATH", "a file beside the script that it needs", ()
    )
    prepare: str | None = _option(
        ENVIRONMENT, _text, "SCRIPT", "run once at the good end; every run gets the files that it writes"
    )
    index: tuple[str, ...] = _option(
        ENVIRONMENT, _each(_word), "URL", "an index tried before the default", ()
    )
    torch_backend: str | None = _option(ENVIRONMENT, _word, "NAME", "passed to uv, such as cpu")
    max_download: int | None = _option(ENVIRONMENT, _size, "SIZE", "download no more than this, such as 2GB")
    offline: bool = _switch(ENVIRONMENT, "use only what is in the cache")

    repo: str | None = _option(COMMITS, _word, "URL_OR_PATH", "the repository (default: from the metadata)")
    first_parent: bool = _switch(COMMITS, "treat each merge as one change")
    subdirectory: str | None = _option(COMMITS, _word, "PATH", "the package's folder (default: find it)")
    build: str | None = _option(COMMITS, _text, "COMMAND", "a shell command that builds a commit")
    patch: tuple[str, ...] = _option(COMMITS, _each(_text), "FILE", "applied to each commit that it fits", ())

    time_limit: float | None = _option(
        SPEED, _duration, "SECONDS", "end by then with what is known; 10m and 2h are read too"
    )
    jobs: int | None = _option(SPEED, _number(1, MAX_JOBS, whole=True), "N", "how many runs at once")
    scheduler: str | None = _option(SPEED, _word, "ADDRESS", "make the runs on this Dask cluster")
    resource: tuple[str, ...] = _option(SPEED, _variables, "NAME=N", "a Dask resource that a run needs", ())
    no_shortcuts: bool = _switch(SPEED, "build, install and start afresh for every run")

    candidates: tuple[str, ...] = _option(
        HEADER_ONLY, _each(_version), "VERSION", "releases to try as the ends, if those given do not hold", ()
    )
    issue: str | None = _option(HEADER_ONLY, _word, "URL", "the bug report")
    proxy: bool = _switch(HEADER_ONLY, "the script watches a stand-in for the reported bug")


OPTIONS = {f.metadata["key"] or f.name.replace("_", "-"): f for f in dataclasses.fields(Settings)}


def parse_options(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Checked values by field name. `where` turns a key into the place that errors name, as in `--{}`."""
    values = {}
    for spelling, value in given.items():
        key = spelling.lower().rstrip("_").replace("_", "-")
        if key not in OPTIONS:
            close = difflib.get_close_matches(key, OPTIONS, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"The options are: {', '.join(OPTIONS)}."
            raise InputError(f"{where.format(spelling)} is not an option.", advice)
        if value is None:
            continue
        try:
            values[OPTIONS[key].name] = OPTIONS[key].metadata["parse"](value)
        except ValueError as expected:
            raise InputError(f"{where.format(key)} cannot be {value!r}.", f"It takes {expected}.") from None
    return values
