"""`firstbad ci`: all the logic of the GitHub Action, which suits any other CI as well."""

import os
import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from firstbad.cases.text import read_text
from firstbad.cli import job
from firstbad.cli.arguments import parse_arguments
from firstbad.cli.tests import details_of, search
from firstbad.errors import FirstbadError, InputError
from firstbad.pinned import Pinned
from firstbad.pinned.venvs import environment_named, is_ordinary, read_environment
from firstbad.project.green import SUFFIX, GreenRecord, read_green, write_green
from firstbad.project.worktree import head_of
from firstbad.report.escape import code_block, printable
from firstbad.report.groups import suite_comment, suite_summary
from firstbad.suite.junit import State, is_cut_short, read_junit
from firstbad.system.files import own_path, write_own


def main(arguments: Namespace) -> int:
    """Run the CI step. The tests decide whether the job passes. Only wrong arguments fail this step."""
    try:
        more = shlex.split(arguments.arguments)
    except ValueError as error:
        raise InputError(f"Cannot split the arguments: {error}.", "Quote them as for a shell.") from None
    parse_arguments(["tests", *more])
    if arguments.environment and not Path(arguments.environment).expanduser().exists():
        raise InputError(
            f"There is no {arguments.environment}.", "Give the folder of the tests' environment."
        )
    try:
        status = _remember_or_search(arguments, more)
    except FirstbadError as error:
        status = job.skip(str(error))
    job.set_output("status", status)
    return 0


def _remember_or_search(arguments: Namespace, more: list[str]) -> str:
    record = own_path(arguments.state / f"last{SUFFIX}", _is_record)
    prefix, installed = _environment(arguments.environment)
    # pytest writes no report if it stops at a conftest.py. Then it is run again here.
    junit = arguments.junit if arguments.junit.is_file() else None
    xml = read_text(junit) if junit else ""
    states = {tested.state for tested in read_junit(xml, str(junit), ()).values()} if junit else set()
    if State.PASSED in states and State.FAILED not in states and not is_cut_short(xml):
        if arguments.job_status not in (None, "", "success"):
            return job.skip(
                f"No test in {junit} fails, but the job has failed. "
                "pytest may have stopped early, so the run is not remembered as green."
            )
        assert installed.python
        local = {name: path and os.path.relpath(path) for name, path in installed.local.items()}
        write_green(record, GreenRecord(head_of(Path.cwd()), installed.python, installed.pins, local=local))
        print(f"No test fails. Remembered the commit and {len(installed.pins):,} installed versions.")
        return "green"
    given = [f"--bad={prefix}", *[f"--good={record}"] * _is_usable(record)]
    given += [f"--junit={junit}"] * (State.FAILED in states)
    given += (f"--{key}={value}" for key, value in arguments.options.items())
    suite = search(asked := parse_arguments(["tests", *given, *more]))
    details, reply = details_of(suite), own_path(arguments.state.absolute() / "reply.md", _is_reply)
    print(suite_summary(suite, details, verbose=asked.verbose))
    reply.parent.mkdir(parents=True, exist_ok=True)
    write_own(reply, comment := suite_comment(suite, details, verbose=asked.verbose))
    to_paste = (
        f"<details><summary>As a reply to paste</summary>\n\n{code_block(comment, 'markdown')}\n\n</details>"
    )
    job.add_to_summary(f"{comment}\n{to_paste}\n")
    job.set_output("reply", printable(str(reply)))
    return suite.status.value


def _is_record(text: str) -> bool:
    """Tell whether a text starts like a green record, so that a damaged one is written again too."""
    return re.match(r'\{\s*"commit": ?"[0-9a-f]{40}",\s*"python"', text) is not None


def _is_reply(text: str) -> bool:
    return re.fullmatch(r"(?s)### .*\n#### Searched with firstbad\n\n(?: *- [^\n]*\n)+", text) is not None


def _environment(given: str | None) -> tuple[Path, Pinned]:
    """The one given, or else the first with pytest of the active one, `.venv` and that of `python`."""
    names = [given] if given else [os.environ.get("VIRTUAL_ENV"), ".venv", _prefix()]
    for name in filter(None, names):
        prefix = environment_named(name, Path.cwd())
        if prefix and not is_ordinary(prefix):
            raise InputError(
                f"{name} is not an environment of CPython with its GIL, and only those are searched."
            )
        if prefix and ("pytest" in (installed := read_environment(prefix)).pins or given):
            return prefix, installed
    raise InputError(
        f"{given} is not a virtual environment." if given else "No environment with pytest was found.",
        "Run the tests in a virtual environment of CPython, and name its folder if it is not .venv.",
    )


def _prefix() -> str:
    python = shutil.which("python") or shutil.which("python3")
    asked = [python or "", "-Ic", "import sys; print(sys.prefix)"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip() if python else ""


def _is_usable(record: Path) -> bool:
    try:
        read_green(record)
    except InputError:
        print("No green run is on record, so the search steps back by itself.")
        return False
    return True
