"""Starting firstbad in the background, and seeing what it leaves running."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Self

import psutil

from kit.command import Finished, checked

_TAG = "KIT_TOKEN"  # firstbad reuses outcomes although a variable with such a name changed


def until(condition: Callable[[], object], seconds: float = 60) -> bool:
    """Whether the condition comes true. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Started:
    """firstbad in a process group of its own, as a shell starts it. Leaving the block kills what is left."""

    def __init__(self, *arguments: object) -> None:
        self._tag = secrets.token_hex(8)
        self._logs = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-c", _AS_FROM_A_SHELL, *map(str, arguments)],
            env=os.environ | {_TAG: self._tag, "PYTHONDONTWRITEBYTECODE": ""},
            stdin=subprocess.DEVNULL,
            stdout=self._logs[0],
            stderr=self._logs[1],
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.running():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()
        for log in self._logs:
            log.close()

    def running(self) -> list[psutil.Process]:
        """firstbad and all that it started, known by a variable that they inherit."""
        everyone = psutil.process_iter(["environ"])
        return [process for process in everyone if (process.info["environ"] or {}).get(_TAG) == self._tag]

    def finish(self, seconds: float = 120) -> Finished:
        code = self.process.wait(seconds)
        for log in self._logs:
            log.seek(0)
        return checked(Finished(code, *(log.read() for log in self._logs)))


# A test runner in the background ignores SIGINT, and its children would inherit that.
_AS_FROM_A_SHELL = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
from firstbad.cli import main
sys.exit(main())
"""
