"""Runs jobs one after another, and leaves nothing of them behind.

It reads a job as a line of JSON and answers with another. When its input closes, because the job was
cancelled or firstbad died, it kills whatever runs and exits. A job may instead ask it to import modules;
later jobs can then run their script in a fork of this process, and skip those imports.
"""

from __future__ import annotations

import json
import os
import re
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LINUX = sys.platform == "linux"
HEAD_BYTES, TAIL_BYTES, LINES_WATCHED = 16_384, 49_152, 20
PRINTED_BYTES = 8 * 2**20


class Output:
    """The start and the end of what a job prints, and the lines between them that match a pattern."""

    def __init__(self, pattern: str | None) -> None:
        self.head = self.tail = b""
        self.skipped = 0
        self.watched: list[str] = []
        try:
            self.pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        except re.error:  # syntax that this Python does not have yet
            self.pattern = None

    def add(self, data: bytes) -> None:
        room = HEAD_BYTES - len(self.head)
        self.head, self.tail = self.head + data[:room], self.tail + data[room:]
        if len(self.tail) > 2 * TAIL_BYTES:
            cut = self.tail.rfind(b"\n", 0, -TAIL_BYTES) + 1 or len(self.tail) - TAIL_BYTES
            self._watch(self.tail[:cut].decode(errors="replace"))
            self.skipped, self.tail = self.skipped + cut, self.tail[cut:]

    def _watch(self, text: str) -> None:
        if self.pattern and self.pattern.search(text):
            matches = filter(None, map(self.pattern.search, text.splitlines()))
            lines = [found.string[max(found.start() - 500, 0) :][:1500] for found in matches]
            self.watched = (self.watched + lines)[-LINES_WATCHED:]

    def text(self) -> str:
        gap = "\n".join(["", f"[{self.skipped} bytes left out]", *self.watched, ""]) if self.skipped else ""
        return (self.head + gap.encode() + self.tail).decode(errors="replace")


class Rank:
    """One process of a job, and what it prints."""

    def __init__(self, job: dict[str, Any], variables: dict[str, str]) -> None:
        self.output, self.printed = Output(job["watch"]), bytearray()
        self.pipes = [os.pipe() for _ in range(2 if job["keep_printed"] else 1)]  # stderr, then stdout
        self.pid = os.fork()
        if self.pid == 0:
            run_job({**job, "env": {**job["env"], **variables}}, self.pipes[-1][1], self.pipes[0][1])
        for _, writing in self.pipes:
            os.close(writing)
        self.open = [reading for reading, _ in self.pipes]

    def read(self, ready: list[int]) -> None:
        for pipe in [stream for stream in reversed(self.open) if stream in ready]:
            data = os.read(pipe, 65_536)
            self.output.add(data)
            if pipe != self.pipes[0][0] and len(self.printed) <= PRINTED_BYTES:
                self.printed += data
            if not data:
                self.open.remove(pipe)

    def drain(self) -> None:
        for _ in range(64):  # bounded, in case a writer escaped
            self.read(select.select(self.open, [], [], 0)[0])
        for reading, _ in self.pipes:
            os.close(reading)


def supervise(job: dict[str, Any]) -> dict[str, Any]:
    """Run a process for each rank, until all have ended or one has failed."""
    started = time.monotonic()
    ranks = [Rank(job, variables) for variables in job["ranks"]]
    running, status, memory, timed_out, failed = list(ranks), 0, 0, False, None
    while True:
        for rank in list(running):
            ended, its_status, usage = os.wait4(rank.pid, os.WNOHANG)
            if ended:
                running.remove(rank)
                memory += usage.ru_maxrss * (1024 if LINUX else 1)
                if its_status and (not status or os.WIFSIGNALED(its_status)):
                    status, failed = its_status, rank
        if status or not running:
            break
        left = started + job["timeout"] - time.monotonic()
        if left <= 0 and not timed_out:
            timed_out = True
            os.kill(running[0].pid, signal.SIGKILL)
        sources = [0, WAKE_UP, *(pipe for rank in ranks for pipe in rank.open)]
        ready = select.select(sources, [], [], min(max(left, 0.01), 1))[0]
        if 0 in ready:
            kill_all([rank.pid for rank in ranks])
            os._exit(0)
        if WAKE_UP in ready:
            os.read(WAKE_UP, 4096)
        for rank in ranks:
            rank.read(ready)
    seconds = time.monotonic() - started
    kill_all([rank.pid for rank in ranks])
    for rank in ranks:
        rank.drain()

    def titled(rank: Rank, text: str) -> str:
        return f"[rank {ranks.index(rank)}]\n{text.rstrip()}\n" if text and len(ranks) > 1 else text

    failed_last = sorted(ranks, key=lambda rank: rank is failed)
    return {
        "code": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status),
        "timed_out": timed_out,
        "seconds": seconds,
        "memory": memory,
        "output": "".join(titled(rank, rank.output.text()) for rank in failed_last),
        "printed": "".join(titled(rank, rank.printed.decode(errors="replace")) for rank in ranks),
        "too_large": ["standard output"] * any(len(rank.printed) > PRINTED_BYTES for rank in ranks),
    }


def run_job(job: dict[str, Any], stdout: int, stderr: int) -> None:
    """In the child: turn into the job. Never returns."""
    code = 127
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.close(ANSWERS.fileno())
        os.chdir(job["folder"])
        os.environ.clear()
        os.environ.update(job["env"])
        raise_oom_score()
        if job["fork"]:
            code = run_here(job["command"], **job["fork"])
        else:
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's own choice, which exec would pass on
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(job["command"][0], job["command"])
    except OSError as error:
        os.write(2, f"{job['command'][0]}: {error.strerror}\n".encode())
    finally:
        os._exit(code)


def run_here(command: list[str], base: str, venv: str, witness: str) -> int:
    """Do what `python SCRIPT` or `python -m MODULE` would do in `venv`. This is the Python of `base`."""
    import importlib
    import runpy
    import site
    import threading
    import traceback

    sites = [venv + entry[len(base) :] for entry in sys.path if entry.startswith(base + os.sep)]
    module = command[2] if command[1] == "-m" else None
    first = os.getcwd() if module else os.path.dirname(os.path.realpath(command[1]))
    sys.path[:] = [first, *(entry for entry in sys.path if not entry.startswith(base + os.sep))]
    for folder in sites:
        site.addsitedir(folder)
    importlib.invalidate_caches()
    sys.prefix = sys.exec_prefix = venv
    sys.executable, sys.argv = command[0], command[2 if module else 1 :]
    scope: dict[str, Any] = {}
    exec(witness, scope)
    code = 0
    try:
        if module:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(command[1], run_name="__main__")
    except SystemExit as leaving:
        code = leaving.code & 0xFF if isinstance(leaving.code, int) else int(leaving.code is not None)
        if not isinstance(leaving.code, (int, type(None))):
            print(leaving.code, file=sys.stderr)
    except BaseException as error:
        code, sys.last_value = 1, error
        link = error.__traceback__
        while link and link.tb_frame.f_code.co_name != "<module>":
            link = link.tb_next
        traceback.print_exception(type(error), error.with_traceback(link), link)
    threading._shutdown()  # type: ignore[attr-defined]
    scope["report"]()
    sys.stdout.flush()
    sys.stderr.flush()
    return code


def preload(modules: list[str]) -> dict[str, Any]:
    import gc
    import importlib
    import resource
    import threading

    watcher = os.fork()
    if watcher == 0:  # an import may hang, and then only another process notices that firstbad is gone
        os.close(ANSWERS.fileno())
        select.select([0], [], [])
        os.killpg(0, signal.SIGKILL)
    started = time.monotonic()
    for name in modules:
        try:
            importlib.import_module(name)
        except BaseException:  # it needs the package under test, which is not here
            continue
    sys.stdout.flush()
    os.kill(watcher, signal.SIGKILL)
    os.waitpid(watcher, 0)
    # A fork keeps only the calling thread, and locks that another one held stay locked for ever.
    # Daemons are watchers that sleep; if one does hang a fork, a real run shows that.
    workers = [thread for thread in threading.enumerate() if not thread.daemon]
    gc.freeze()  # or each fork's collector would copy every page
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if LINUX else 1)
    return {"seconds": time.monotonic() - started, "safe": len(workers) == 1, "memory": memory}


def kill_all(leaders: list[int]) -> None:
    """Kill a job's process groups and then, on Linux, every orphan that it left to us."""
    for leader in leaders:
        try:
            os.killpg(leader, signal.SIGKILL)
        except OSError:
            pass
    while LINUX:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        try:
            for orphan in linux_children():
                os.kill(orphan, signal.SIGKILL)
        except PermissionError:  # it became another user, as through sudo
            return
        time.sleep(0.001)


def linux_children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(pid))
        except (OSError, IndexError):
            continue
    return children


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants.

    On Linux, daemons become our children instead of init's. Elsewhere the guardian finds them later.
    """
    if LINUX:
        try:
            import ctypes
        except ImportError:
            return
        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def raise_oom_score() -> None:
    try:
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
    except OSError:
        pass


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    ANSWERS = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a preloaded module prints is not an answer
    WAKE_UP, wakes = os.pipe()
    os.set_blocking(wakes, False)
    adopt_orphans()
    for line in iter(sys.stdin.readline, ""):
        request = json.loads(line)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # or a call that the guard holds would fail
        signal.set_wakeup_fd(wakes, warn_on_full_buffer=False)
        answer = preload(request["preload"]) if "preload" in request else supervise(request)
        print(json.dumps(answer), file=ANSWERS, flush=True)
    os._exit(0)
