"""Reading what the witness (see `agent/witness.py`) left behind."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.envs.layers import Environment
from firstbad.envs.venvs import HOOK_VARIABLE
from firstbad.probe.innermost import Error, innermost
from firstbad.probe.request import Probe, Raised, Ran, Run
from firstbad.probe.statements import statement_at
from firstbad.probe.supervised import AGENT
from firstbad.system import syntax

LineReader = Callable[[str, int], str]
_MOST_FRAMES = 30


def witness_code(
    folder: Path, env: Environment, homes: Sequence[Path], *, trace: bool, inspected: Path | None
) -> str:
    """The source that starts the witness, which will write to `folder`, and hands it on to children.

    `homes` hold copies of the package, whose files it reports as the installed ones.
    `inspected` is the working folder, if that holds a task for `agent/values`.
    """
    roots = [str(root) for root in (env.home, *homes)]
    arguments = ascii(
        (str(folder), str(AGENT), roots, sorted(env.modules), trace, inspected and str(inspected))
    )

    def start(*, is_child: bool) -> str:
        path = str(folder / "witness")
        return f"is_child = {is_child}\nwith open({path!a}, 'rb') as file: exec(file.read())"

    # Python may read a `.pth` file twice, and the hook takes its variable away each time.
    (folder / "witness").write_text(f"""{(AGENT / "witness.py").read_text()}
os.environ[{HOOK_VARIABLE!r}] = {start(is_child=True)!r}
report = sys._firstbad = getattr(sys, "_firstbad", None) or watch(*{arguments}, is_child)
""")
    return start(is_child=False)


def with_report(run: Run, folder: Path, env: Environment, work: Path, probe: Probe) -> Run:
    script = work / probe.script if probe.script else None

    @functools.cache
    def lines_of(file: str) -> list[bytes]:
        path = env.home / file
        return path.read_bytes().splitlines() if path.is_file() else []

    def line_text(file: str, number: int) -> str:
        return b"".join(lines_of(file)[number - 1 : number]).decode(errors="replace").strip()

    log, home, own = folder / "trace", f"{env.home}/", set(env.files)
    rows = log.read_text(errors="replace").splitlines() if log.exists() else []
    trace, opened = _trace(rows), tuple(dict.fromkeys(row for row in rows if row and "\t" not in row))
    run = replace(
        run, trace=trace, trace_has_gaps="" in rows, opened=opened, executed=_executed(trace, line_text)
    )
    reports = _reports(folder)
    loaded = (
        file.removeprefix(home)
        for report in reports
        for _, file in report["modules"]
        if file.startswith(home)
    )
    run = replace(run, imported=tuple(dict.fromkeys(file for file in loaded if file in own)))
    started = [report for report in reports if not report["is_child"]]
    # Of ranks, the first to die takes the others with it. Of a shell's commands, the last decides.
    started = sorted(started, key=lambda report: not report["raised"]) if probe.ranks else started[::-1]
    report = next(iter(started), None)
    if report is None:
        return run  # it crashed, hung or left by os._exit
    elsewhere = tuple(f"{venv}/" for venv in (env.venv, env.base) if venv)
    dependencies = []
    for name, file in report["modules"]:
        if file.startswith(home) and file.removeprefix(home) in own:
            continue
        if _is_shadowed(name, file, env, own):
            return replace(run, untestable=_wrong_copy(name, file, script))
        if file.startswith(elsewhere) and not name.startswith("_"):
            dependencies.append(name)
    run, error = replace(run, dependencies=tuple(dependencies)), report["raised"]
    # `sys.last_value` is also set by test runners, for errors that did not end the run.
    if not (error and run.code == 1 and error["kinds"][0] in run.output):
        return run
    children = [other["raised"] for other in reports[: reports.index(report)] if other["is_child"]]
    errors = innermost(error, children, run.output)
    raised, *inner = (_raised(entry, work, script, home, own, line_text) for entry in (error, *errors))
    if errors != [error]:
        raised = replace(raised, frames=(raised.frames + inner[0].frames)[-_MOST_FRAMES:])
        run = replace(run, innermost=tuple(inner))
    compiled, is_guess = errors[0]["compiled"]
    return replace(run, raised=raised if script else None, compiled=compiled, compiled_is_guess=is_guess)


def _reports(folder: Path) -> list[dict[str, Any]]:
    """Read a report for each Python process that reached its exit, in the order in which they did."""
    reports, order = [], folder / "reports"
    for pid in order.read_text().split() if order.exists() else ():
        with contextlib.suppress(OSError, ValueError, SyntaxError):  # it was killed meanwhile
            reports.append(syntax.literal((folder / f"report-{pid}").read_text()))
    return reports


def _is_shadowed(name: str, file: str, env: Environment, own: set[str]) -> bool:
    """Whether a module that the package provides came from somewhere else."""
    stem = name.replace(".", "/")
    provided = f"{stem}.py" in own or f"{stem}/__init__.py" in own
    if not provided or name.partition(".")[0] not in env.modules:
        return False
    # Some packages put a module of a dependency, or of the standard library, under a name of their own.
    return file.endswith((f"/{stem}.py", f"/{stem}/__init__.py")) and not file.startswith(f"{env.home}/")


def _wrong_copy(name: str, file: str, script: Path | None) -> str:
    if file == str(script):
        return f"imported {name} from the script itself (rename it), not the one under test"
    return f"imported {name} from {file}, not the one under test (take that copy off sys.path)"


def _raised(
    error: Error, work: Path, script: Path | None, home: str, own: set[str], line_text: LineReader
) -> Raised:
    frames = [(os.path.normpath(work / file), line, name) for file, line, name in error["frames"]]
    outer = [
        file for file, _, name in frames if name != "__getattr__" or error["kinds"][0] != "AttributeError"
    ]
    inside = [(file.removeprefix(home), line, name) for file, line, name in frames]
    beside = [(Path(file), line) for file, line, _ in frames if file.startswith(f"{work}/")]
    bodies = [file for file, _, name in frames[1:] if name == "<module>" and file.endswith(".py")]
    return Raised(
        kinds=tuple(error["kinds"]),
        message=error["message"].encode(errors="replace").decode(),
        lines=tuple(line for file, line in beside if file == script)[:20],
        in_script=outer[-1:] == [str(script)],
        in_import="ImportError" in error["kinds"]
        or any(file != str(script) and not file.endswith("/__main__.py") for file in bodies),
        frames=tuple((file, name, line_text(file, line)) for file, line, name in inside if file in own)[
            -_MOST_FRAMES:
        ],
        helpers=tuple(
            statement_at(line, file.read_text(errors="replace"))[0]
            for file, line in list(dict.fromkeys(beside))[:20]
            if file != script and file.is_file()
        ),
        elsewhere=error.get("elsewhere", False),
    )


def _trace(rows: list[str]) -> tuple[Ran, ...]:
    """Parse the rows that `agent/tracer.py` writes."""
    said: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for position, row in enumerate(rows):
        if row.count("\t") == 2:
            file, name, what = row.split("\t")
            said[file, name][what] = position
    return tuple(
        Ran(
            file,
            name,
            lines=tuple(int(what) for what in marks if what.isdecimal() and what != "0"),
            is_body="body" in marks,
            last=max(marks.values()),
            in_import="used" not in marks,
            under=next((what.removeprefix("under ") for what in marks if what.startswith("under ")), ""),
        )
        for (file, name), marks in said.items()
    )


def _executed(trace: tuple[Ran, ...], line_text: LineReader) -> dict[str, dict[str, tuple[str, ...]]]:
    found: dict[str, dict[str, tuple[str, ...]]] = {}
    for ran in trace:
        if ran.lines and not ran.is_body:
            functions, name = found.setdefault(ran.file, {}), ran.name.rpartition(".")[2]
            functions[name] = (*functions.get(name, ()), *(line_text(ran.file, line) for line in ran.lines))
    return found
