"""Reading what the witness (see `agent/witness.py`) left behind."""

import ast
import functools
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.envs.layers import Environment
from firstbad.probe.request import Raised, Run
from firstbad.probe.supervised import AGENT
from firstbad.redact import redact

LineReader = Callable[[str, int], str]
_WITNESS = (AGENT / "witness.py").read_text()


def witness_code(folder: Path, env: Environment, *, trace: bool) -> str:
    """The source that starts the witness, which will write to `folder`."""
    arguments = ascii((str(folder), str(env.home) if trace else "", sorted(env.modules)))
    return f"{_WITNESS}\nreport = watch{arguments}"


def with_testimony(run: Run, folder: Path, env: Environment, script: Path | None) -> Run:
    @functools.cache
    def lines_of(file: str) -> list[bytes]:
        path = env.home / file
        return path.read_bytes().splitlines() if path.is_file() else []

    def line_text(file: str, number: int) -> str:
        return b"".join(lines_of(file)[number - 1 : number]).decode(errors="replace").strip()

    run = replace(run, executed=_executed(folder / "trace", line_text))
    try:
        report = ast.literal_eval((folder / "report").read_text())
    except (OSError, ValueError, SyntaxError):
        return run  # it crashed, hung or left by os._exit
    home, own = f"{env.home}/", set(env.files)
    elsewhere = tuple(f"{venv}/" for venv in (env.venv, env.base) if venv)
    imported, dependencies = [], []
    for name, file in report["modules"]:
        if file.startswith(home) and file.removeprefix(home) in own:
            imported.append(file.removeprefix(home))
        elif _stands_in(name, file, env, own):
            return replace(run, untestable=_wrong_copy(name, file, script))
        elif file.startswith(elsewhere) and not name.startswith("_"):
            dependencies.append(name)
    # `sys.last_value` is also set by test runners, for errors that did not end the run.
    died = report["raised"] and run.code == 1 and report["raised"]["kinds"][0] in run.output
    raised = _raised(report["raised"], script, home, own, line_text) if died and script else None
    return replace(run, raised=raised, imported=tuple(imported), dependencies=tuple(dependencies))


def _stands_in(name: str, file: str, env: Environment, own: set[str]) -> bool:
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


def _raised(error: dict[str, Any], script: Path, home: str, own: set[str], line_text: LineReader) -> Raised:
    frames = [(os.path.normpath(script.parent / file), line, name) for file, line, name in error["frames"]]
    outer = [
        file for file, _, name in frames if name != "__getattr__" or error["kinds"][0] != "AttributeError"
    ]
    inside = [(file.removeprefix(home), line, name) for file, line, name in frames]
    return Raised(
        kinds=tuple(error["kinds"]),
        message=redact(error["message"].encode(errors="replace").decode()),
        lines=tuple(line for file, line, _ in frames if file == str(script))[:20],
        in_script=outer[-1:] == [str(script)],
        in_import="ImportError" in error["kinds"]
        or any(
            name == "<module>" and file != str(script) and file.endswith(".py") for file, _, name in frames
        ),
        frames=tuple((file, name, line_text(file, line)) for file, line, name in inside if file in own)[-30:],
    )


def _executed(trace: Path, line_text: LineReader) -> dict[str, dict[str, tuple[str, ...]]]:
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in trace.read_text(errors="replace").splitlines() if trace.exists() else ():
        fields = row.split("\t")
        if len(fields) == 3 and fields[2].isdecimal():
            found[fields[0]][fields[1]].append(line_text(fields[0], int(fields[2])))
    return {file: {name: tuple(lines) for name, lines in each.items()} for file, each in found.items()}
