"""`firstbad ci`: all the logic of the GitHub Action, which suits any other CI as well."""

import os
import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from firstbad.cases.text import read_text
from firstbad.cli.arguments import parse_arguments
from firstbad.cli.tests import details_of, search
from firstbad.errors import FirstbadError, InputError
from firstbad.pinned.venvs import environment_named, read_environment
from firstbad.project.green import SUFFIX, Green, read_green, write_green
from firstbad.project.worktree import head_of
from firstbad.report.escape import code_block, printable
from firstbad.report.groups import suite_comment, suite_summary
from firstbad.suite.junit import State, read_junit
from firstbad.system.files import own_path, write_own
from firstbad.system.redact import redact


def main(arguments: Namespace) -> int:
    """The tests have already failed the job, so an answer of any kind is a success."""
    try:
        status = _remember_or_search(arguments)
    except FirstbadError as error:
        _append("GITHUB_STEP_SUMMARY", f"### firstbad could not search\n\n{code_block(redact(str(error)))}\n")
        raise
    _append("GITHUB_OUTPUT", f"status={status}\n")
    return 0


def _remember_or_search(arguments: Namespace) -> str:
    record = own_path(arguments.state / f"last{SUFFIX}", _is_record)
    prefix = _environment(arguments.environment)
    # pytest writes no report if it stops at a conftest.py. Then it is run again here.
    junit = arguments.junit if arguments.junit.is_file() else None
    report = read_junit(read_text(junit), str(junit), ()) if junit else {}
    states = {tested.state for tested in report.values()}
    if State.PASSED in states and State.FAILED not in states:
        installed = read_environment(prefix)
        assert installed.python
        local = {name: path and os.path.relpath(path) for name, path in installed.local.items()}
        write_green(record, Green(head_of(Path.cwd()), installed.python, installed.pins, local=local))
        print(f"No test fails. Remembered the commit and {len(installed.pins):,} installed versions.")
        return "green"
    given = [f"--bad={prefix}", *[f"--good={record}"] * _is_usable(record)]
    given += [f"--junit={junit}"] * (State.FAILED in states)
    given += (f"--{key}={value}" for key, value in arguments.options.items())
    try:
        more = shlex.split(arguments.arguments)
    except ValueError as error:
        raise InputError(f"Cannot split the arguments: {error}.", "Quote them as for a shell.") from None
    suite = search(parse_arguments(["tests", *given, *more]))
    details, reply = details_of(suite), own_path(arguments.state.absolute() / "reply.md", _is_reply)
    print(suite_summary(suite, details))
    reply.parent.mkdir(parents=True, exist_ok=True)
    write_own(reply, comment := suite_comment(suite, details))
    to_paste = (
        f"<details><summary>As a reply to paste</summary>\n\n{code_block(comment, 'markdown')}\n\n</details>"
    )
    _append("GITHUB_STEP_SUMMARY", f"{comment}\n{to_paste}\n")
    _append("GITHUB_OUTPUT", f"reply={printable(str(reply))}\n")
    return suite.status.value


def _is_record(text: str) -> bool:
    """By its start, so that a damaged one is written again too."""
    return re.match(r'\{\s*"commit": ?"[0-9a-f]{40}",\s*"python"', text) is not None


def _is_reply(text: str) -> bool:
    return re.fullmatch(r"(?s)### .*\n#### Searched with firstbad\n\n(?: *- [^\n]*\n)+", text) is not None


def _environment(given: str | None) -> Path:
    """That of the job's tests: the one given, the active one, `.venv`, or that of `python`."""
    for name in [given] if given else filter(None, [os.environ.get("VIRTUAL_ENV"), ".venv", _prefix()]):
        if prefix := environment_named(name, Path.cwd()):
            return prefix
    raise InputError(
        f"{given} is not a Python environment." if given else "The tests' environment was not found.",
        "Give its folder with --environment.",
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


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
