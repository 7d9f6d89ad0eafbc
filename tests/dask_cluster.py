"""A real Dask scheduler and workers on loopback, each worker with a cache of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.02)


class Cluster:
    """A script finds its worker's name in the variable `WORKER`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen] = {}

    def __enter__(self) -> Self:
        file = self.folder / "scheduler.json"
        self._start("scheduler", ["scheduler", "--port", "0", "--scheduler-file", file], {})
        try:
            wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        except BaseException:
            self.kill("scheduler")
            raise
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *exception: object) -> None:
        for name in list(self.processes):
            self.kill(name)

    def start_worker(self, name: str, *options: str, env: Mapping[str, str] = {}) -> None:
        own = {"WORKER": name, "FIRSTBAD_CACHE_DIR": str(self.cache(name)), "UV_PYTHON_DOWNLOADS": "never"}
        arguments = ["worker", self.address, "--no-nanny", "--nthreads", "1", "--local-directory", "."]
        self._start(name, [*arguments, *options], {**own, **env})

    def wait_for_workers(self, *names: str) -> None:
        wait_for(lambda: all("Registered to" in (self.folder / name / "log").read_text() for name in names))

    def cache(self, name: str) -> Path:
        return self.folder / name / "cache"

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _start(self, name: str, arguments: list, env: Mapping[str, str]) -> None:
        home = self.folder / name
        home.mkdir(parents=True)
        with (home / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
                env={**os.environ, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1", **env},
                cwd=home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
