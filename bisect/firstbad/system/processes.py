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
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from firstbad.system.jobfiles import job_variables
from firstbad.system.stopping import Stopped, seconds_left

T = TypeVar("T")

MARK = "FIRSTBAD_OWNER"
POLL_SECONDS = 0.05
_KEPT_BYTES = 2**20


class Cancelled(BaseException):
    """The work is no longer wanted. Not an `Exception`, so that nothing mistakes it for an outcome."""


_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
_starting = threading.Lock()


@contextlib.contextmanager
def cancellable(event: threading.Event) -> Iterator[None]:
    """Let `event` stop the program that this thread waits for within the block."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def check_cancelled() -> None:
    if (event := _cancel.get()) and event.is_set():
        raise Cancelled
    if seconds_left() <= 0:
        raise Stopped(at_limit=True)


def pause(seconds: float) -> None:
    (_cancel.get() or threading.Event()).wait(min(seconds, seconds_left()))
    check_cancelled()


def abandonable(work: Callable[[], T]) -> T:
    """Do work that cannot be interrupted, such as reading a socket, on a thread that nobody need wait for."""
    future = Future[T]()

    def task() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    check_cancelled()
    threading.Thread(target=task, daemon=True).start()
    while wait([future], POLL_SECONDS).not_done:
        check_cancelled()
    return future.result()


@contextlib.contextmanager
def killed_if_cancelled(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Kill a process if the work is cancelled. It shares our terminal and group, and this thread reads it."""
    over = threading.Event()

    def watch() -> None:
        try:
            while not over.wait(POLL_SECONDS):
                check_cancelled()
        except (Cancelled, Stopped):
            _kill_family(process)

    threading.Thread(target=copy_context().run, args=[watch], daemon=True).start()
    try:
        yield
    except GeneratorExit:  # its reader has seen enough
        process.kill()
        raise
    except BaseException:
        _kill_family(process)
        raise
    finally:
        over.set()
    check_cancelled()


def _kill_family(process: subprocess.Popen[bytes]) -> None:
    import psutil  # slow to import

    family = []
    with contextlib.suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True) if process.returncode is None else []
    process.kill()
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()


def mark() -> dict[str, str]:
    with _starting:
        return {MARK: _guardian()}


def inherited() -> dict[str, str]:
    """This machine's environment, less what would steer Python or uv away from the environment under test.

    What a program writes to a CI job's files is discarded.
    """
    steering = ("PYTHON", "UV_", "VIRTUAL_ENV", "__PYVENV_LAUNCHER__", "GIT_DIR", "GIT_WORK_", "GIT_INDEX_")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    return variables | dict.fromkeys(job_variables(), os.devnull)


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
        waiter = threading.Thread(
            target=process.wait, daemon=True
        )  # wakes at once, whereas wait(timeout) polls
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
    flags = "-IS" if sys.platform == "linux" else "-P"  # elsewhere it needs psutil
    guardian = subprocess.Popen(
        [sys.executable, flags, Path(__file__).with_name("guardian.py"), MARK, token],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(guardian.communicate, b".")
    return token
