"""`firstbad shell`."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from firstbad.cases.case import load_case
from firstbad.cli.progress import progress
from firstbad.report.escape import printable
from firstbad.tasks.shell import prepare_shell

# Start-up files tend to put another Python first on PATH.
_WITHOUT_START_UP_FILES = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"], "tcsh": ["-f"]}


def main(arguments: Namespace) -> int:
    case, command = load_case(arguments.case, (), arguments.options), list(arguments.command)
    with contextlib.ExitStack() as held:
        with progress() as listener:
            place = held.enter_context(
                prepare_shell(case, arguments.end, next(iter(command), None), listener)
            )
        variables = place.variables
        if not command:
            shell = os.environ.get("SHELL") or "/bin/sh"
            command = [shell, *_WITHOUT_START_UP_FILES.get(Path(shell).name, [])]
            variables = variables | {"PS1": "(firstbad) $ "}
            greeting = (
                f"{place.seen} on Python {place.seen.recipe.python}.",
                f"Try: python {shlex.quote(case.script or '')}. All here is a copy, deleted when you exit.",
            )
            print(*map(printable, greeting), sep="\n", file=sys.stderr)
        for key in (signal.SIGINT, signal.SIGQUIT):
            # Ctrl-C is for the command to handle. This is a handler, since it would inherit SIG_IGN.
            held.callback(signal.signal, key, signal.signal(key, lambda *_: None))
        code = subprocess.call(place.home.guarded(command, real_paths=True), cwd=place.folder, env=variables)
    return code if code >= 0 else 128 - code
