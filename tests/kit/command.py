"""Running firstbad as a user does."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# A script's traceback may be shown on purpose, and may pass through the agent.
_OWN_FRAME = re.compile(r'File "[^"]*/(?:bisect|site-packages)/firstbad/(?!probe/agent/)[^"]*", line \d')


@dataclass(frozen=True)
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        try:
            return json.loads(self.out)
        except ValueError:
            raise AssertionError(f"No JSON on stdout (exit {self.code}):\n{self.out}\n{self.err}") from None


def run_firstbad(
    *arguments: object, env: Mapping[str, str | None] | None = None, input: str | None = None
) -> Finished:
    """`env` adds to this process's environment; None unsets. A traceback of firstbad's own is an error."""
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": None, **(env or {})}
    done = subprocess.run(
        [sys.executable, "-m", "firstbad", *map(str, arguments)],
        env={name: value for name, value in variables.items() if value is not None},
        input=input or "",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    return checked(Finished(done.returncode, done.stdout, done.stderr))


def checked(done: Finished) -> Finished:
    if _OWN_FRAME.search(done.err):
        raise AssertionError(f"firstbad crashed:\n{done.err}")
    return done
