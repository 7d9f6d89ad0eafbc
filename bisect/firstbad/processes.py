"""Starting programs so that none outlives firstbad, and any can be cancelled.

Every program carries a mark in its environment. A guardian process waits for this one to end, however it
ends, and then kills whatever still carries the mark.
"""

import atexit
import contextlib
import functools
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

MARK = "FIRSTBAD_OWNER"
POLL_SECONDS = 0.05
_KEPT_BYTES = 2**20


class Cancelled(BaseException):
    """The work is no longer wanted. Not an `Exception`, so that nothing mistakes it for an outcome."""


_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
_starting = threading.Lock()


@contextlib.contextmanager
def cancellable(event: threading.Event) -> Iterator[None]:
    """Within this block, setting `event` stops the program that this thread waits for."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def check_cancelled() -> None:
    if (event := _cancel.get()) and event.is_set():
        raise Cancelled


def mark() -> dict[str, str]:
    with _starting:
        return {MARK: _guardian()}


def inherited() -> dict[str, str]:
    """This machine's environment, less what would steer Python or uv away from the environment under test."""
    steering = ("PYTHON", "UV_", "VIRTUAL_ENV", "__PYVENV_LAUNCHER__", "GIT_DIR", "GIT_WORK_", "GIT_INDEX_")
    return {name: value for name, value in os.environ.items() if not name.startswith(steering)}


@dataclass(frozen=True)
class Finished:
    code: int
    output: str  # the end of stdout and stderr together


def call(command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> Finished:
    check_cancelled()
    # A file, not a pipe: a daemon that inherits it cannot make us wait, and memory stays flat.
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            env={**env, **mark()},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        waiter = threading.Thread(target=process.wait, daemon=True)  # wakes at once, where wait(timeout) naps
        waiter.start()
        try:
            while waiter.is_alive():
                waiter.join(POLL_SECONDS)
                check_cancelled()
        except BaseException:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        log.seek(max(0, log.tell() - _KEPT_BYTES))
        return Finished(process.returncode, log.read().decode(errors="replace"))


@functools.cache
def _guardian() -> str:
    token = secrets.token_hex(8)
    guardian = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("guardian.py"), MARK, token],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(guardian.communicate)
    return token
