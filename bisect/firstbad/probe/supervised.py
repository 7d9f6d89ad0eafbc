"""Our end of the conversation with a supervisor (see `agent/supervisor.py`)."""

import contextlib
import json
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstbad.errors import OutsideError
from firstbad.processes import POLL_SECONDS, check_cancelled
from firstbad.store.cache import fingerprint

AGENT = Path(__file__).with_name("agent")
_WORTH_FORKING = 0.25  # seconds of imports
_LONGEST_PRELOAD = 300


class Supervisor:
    """It carries no mark of ours, so that the guardian leaves it alive to clean up."""

    def __init__(self, env: Mapping[str, str], venv: Path | None = None) -> None:
        python = [venv / "bin" / "python", "-I"] if venv else [sys.executable, "-IS"]
        self._process = subprocess.Popen(
            [*python, AGENT / "supervisor.py"],
            env=env,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ask(self, job: Mapping[str, Any], patience: float) -> dict[str, Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        deadline, line = time.monotonic() + patience, b""
        with contextlib.suppress(BrokenPipeError), selectors.DefaultSelector() as waiting:
            waiting.register(answers, selectors.EVENT_READ)
            requests.write(json.dumps(job).encode() + b"\n")
            requests.flush()
            while time.monotonic() < deadline and not line:
                check_cancelled()
                if waiting.select(POLL_SECONDS):
                    line = answers.readline() or b"?"
        if not line.endswith(b"\n"):
            raise OutsideError(
                "The process that watches the script was killed.", "Run the same command to continue."
            )
        answer: dict[str, Any] = json.loads(line)
        return answer

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self._process.communicate(timeout=2)
        if self._process.poll() is None:
            self._process.kill()
            self._process.communicate()


@dataclass
class Forks:
    """Supervisors that have imported a base environment's modules, each waiting for its next probe."""

    idle: dict[object, list[Supervisor]] = field(default_factory=dict)
    refused: set[object] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @contextlib.contextmanager
    def borrow(
        self, base: Path, modules: tuple[str, ...], env: Mapping[str, str]
    ) -> Iterator[Supervisor | None]:
        """None where forking is unsafe or does not pay."""
        key = (base, fingerprint(base / "bin"), modules, tuple(sorted(env.items())))
        with self.lock:
            if key not in self.idle:
                self._close_idle()  # each may hold gigabytes
            waiting = self.idle.setdefault(key, [])
            supervisor = waiting.pop() if waiting else None
        if supervisor is None and key not in self.refused:
            supervisor = _preloaded(base, modules, env)
        if supervisor is None:
            self.refused.add(key)
            yield None
            return
        try:
            yield supervisor
        except BaseException:
            supervisor.close()
            raise
        with self.lock:
            self.idle.setdefault(key, []).append(supervisor)

    def close(self) -> None:
        with self.lock:
            self._close_idle()

    def _close_idle(self) -> None:
        while self.idle:
            for supervisor in self.idle.popitem()[1]:
                supervisor.close()


def _preloaded(base: Path, modules: tuple[str, ...], env: Mapping[str, str]) -> Supervisor | None:
    supervisor = Supervisor(env, base)
    with contextlib.ExitStack() as cleanup, contextlib.suppress(OutsideError):
        cleanup.callback(supervisor.close)
        loaded = supervisor.ask({"preload": modules}, _LONGEST_PRELOAD)
        if loaded["safe"] and loaded["seconds"] >= _WORTH_FORKING:
            cleanup.pop_all()
            return supervisor
    return None
