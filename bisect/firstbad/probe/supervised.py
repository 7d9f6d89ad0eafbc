"""The client of a supervisor (see `agent/supervisor.py`)."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from firstbad.errors import OutsideError
from firstbad.probe.home import new_home
from firstbad.store.cache import Cache, fingerprint
from firstbad.system.processes import POLL_SECONDS, check_cancelled, inherited

AGENT = Path(__file__).with_name("agent")
_WORTH_FORKING = 0.25  # seconds of imports
_LONGEST_PRELOAD = 300
_IDLE_MEMORY = 2**30  # bytes, for those that wait in case their environment comes up again


class Supervisor:
    """A supervisor process. It carries no mark of ours, so that the guardian leaves it alive to clean up."""

    def __init__(
        self, cache: Cache, extra: Mapping[str, str], venv: Path | None, *, real_paths: bool
    ) -> None:
        # Not isolated, since forks must follow the case's own variables, such as PYTHONHASHSEED.
        python: list[str | Path] = [venv / "bin" / "python"] if venv else [sys.executable, "-IS"]
        self._held = contextlib.ExitStack()
        # All its jobs have their home at one path, since preloaded modules remember where it is.
        self.home = self._held.enter_context(new_home(cache, inherited()))
        self.real_paths = real_paths
        self._process = subprocess.Popen(
            self.home.guarded([*python, AGENT / "supervisor.py"], real_paths=real_paths),
            env=inherited() | self.home.variables | dict(extra),
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._loaded: set[str] = set()
        self._saving = 0.0
        self.memory = 0

    def preload(self, modules: Sequence[str]) -> bool:
        """Import those that it lacks, and say whether forks of it are safe and pay."""
        if wanted := [name for name in modules if name not in self._loaded]:
            try:
                with self.home.in_use():
                    answer = self.ask({"preload": wanted}, _LONGEST_PRELOAD)
                    self.home.save()
            except OutsideError:
                return False
            self._loaded.update(wanted)
            self.memory = answer["memory"]
            self._saving = self._saving + answer["seconds"] if answer["safe"] else 0
        return self._saving >= _WORTH_FORKING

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
        if not line.endswith(b"\n") or self._process.poll() is not None:  # without its guard, any write fails
            raise OutsideError(
                "The process that watches the script was killed.", "Run the same command to continue."
            )
        answer: dict[str, Any] = json.loads(line)
        return answer

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self._process.communicate(timeout=2)
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
        self._held.close()


class Supervisors:
    """Idle supervisors: plain ones, and those that have imported a base environment's modules."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._plain: list[Supervisor] = []
        self._forking: dict[object, list[Supervisor]] = {}
        self._refused: set[object] = set()
        self._lock = threading.Lock()
        self.real_paths = False  # see `Home.guarded`

    @contextlib.contextmanager
    def plain(self) -> Iterator[Supervisor]:
        with self._borrowed(self._take(self._plain, {}, None), self._plain) as supervisor:
            yield supervisor

    def seeing_reads(self) -> contextlib.AbstractContextManager[Supervisor]:
        """Provide a supervisor for a single job, whose guard is also shown the files that are only read."""
        return contextlib.closing(Supervisor(self._cache, {}, None, real_paths=True))

    @contextlib.contextmanager
    def forking(
        self, base: Path, modules: Sequence[str], env: Mapping[str, str]
    ) -> Iterator[Supervisor | None]:
        """Provide a supervisor to fork from.

        None where forking is unsafe or does not pay. `env` holds the variables that are not inherited.
        """
        key = (base, fingerprint(base / "bin"), tuple(sorted(env.items())))
        if key in self._refused:
            yield None
            return
        with self._lock:
            self._forking[key] = idle = self._forking.pop(key, [])  # the latest used comes last
            others, held = list(self._forking.values())[-2::-1], 0
        for other in others:
            if (held := held + sum(supervisor.memory for supervisor in other)) > _IDLE_MEMORY:
                self._close(other)
        with self._borrowed(self._take(idle, env, base), idle) as supervisor:
            if supervisor.preload(modules):
                yield supervisor
                return
        self._refused.add(key)
        self._close(idle)
        yield None

    def close(self) -> None:
        for idle in (self._plain, *self._forking.values()):
            self._close(idle)

    @contextlib.contextmanager
    def _borrowed(self, supervisor: Supervisor, idle: list[Supervisor]) -> Iterator[Supervisor]:
        try:
            yield supervisor
        except BaseException:
            supervisor.close()
            raise
        idle.append(supervisor)

    def _take(self, idle: list[Supervisor], env: Mapping[str, str], base: Path | None) -> Supervisor:
        while supervisor := self._pop(idle):
            if supervisor.real_paths == self.real_paths:
                return supervisor
            supervisor.close()
        return Supervisor(self._cache, env, base, real_paths=self.real_paths)

    def _pop(self, idle: list[Supervisor]) -> Supervisor | None:
        with self._lock:
            return idle.pop() if idle else None

    def _close(self, idle: list[Supervisor]) -> None:
        while supervisor := self._pop(idle):
            supervisor.close()
