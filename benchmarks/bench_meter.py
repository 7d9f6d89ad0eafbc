"""What a command costs: seconds, memory and disk."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.25


@dataclass
class Metered:
    seconds: float = 0
    memory: int = 0  # the peak of all its processes together, with shared pages counted once
    own_seconds: float = 0  # of CPU, in the first process alone
    own_memory: int = 0
    out: str = ""
    err: str = ""


def metered(command: Sequence[str], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Metered:
    usage, done, started = Metered(), threading.Event(), time.monotonic()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, cwd=cwd, text=True, errors="replace", **pipes) as process:
        sampler = threading.Thread(target=_sample, args=(psutil.Process(process.pid), usage, done))
        sampler.start()
        try:
            usage.out, usage.err = process.communicate()
            usage.seconds = time.monotonic() - started
        finally:
            done.set()
            sampler.join()
    return usage


def disk(folders: Iterable[Path], downloads: Path) -> int:
    """Bytes in the folders, less the files that are hard links into the downloads."""
    own = {inode: size for folder in folders for inode, size in _sizes(folder).items()}
    return sum(own[inode] for inode in own.keys() - _sizes(downloads).keys())


def _sample(root: psutil.Process, usage: Metered, done: threading.Event) -> None:
    while not done.wait(_SAMPLE_SECONDS):
        with contextlib.suppress(psutil.Error):
            usage.own_seconds = sum(root.cpu_times()[:2])
            own, *others = map(_resident, [root, *root.children(recursive=True)])
            usage.own_memory = max(usage.own_memory, own)
            usage.memory = max(usage.memory, own + sum(others))


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0


def _sizes(folder: Path) -> dict[int, int]:
    stats = (Path(parent, name).lstat() for parent, _, names in os.walk(folder) for name in names)
    return {stat.st_ino: stat.st_blocks * 512 for stat in stats}
