"""What runs on a worker: the same `LocalMachine` as anywhere, with the worker's own cache."""

import contextlib
import functools
import os
import pickle
import platform
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import distributed
from distributed.core import Status

from firstbad.cluster.packing import PackedCommit, commit_of, unpack_commit, with_commit
from firstbad.envs.recipe import Commit, Recipe, Untestable
from firstbad.errors import FirstbadError, OutsideError
from firstbad.probe.machine import LocalMachine
from firstbad.probe.request import Probe
from firstbad.probe.workdir import Workdir
from firstbad.store.cache import Cache, digest
from firstbad.system import processes
from firstbad.system.redact import redact, remember_url

_IDLE_SECONDS = 600  # a driver that was killed never says that its search has ended


@dataclass(frozen=True)
class Survey:
    hardware: str
    pythons: tuple[str, ...]
    key: str
    threads: int
    resources: dict[str, float]
    has: frozenset[str]  # see `traces`


@dataclass(frozen=True)
class Job:
    """A call of one of the machine's methods. What is large is named, and enclosed only on request."""

    method: str
    subject: Recipe | Probe  # the first argument
    rest: tuple[object, ...] = ()
    workdir_key: str | None = None  # stands in for the probe's working folder
    workdir: Workdir | None = None
    commits: tuple[PackedCommit, ...] = ()

    @property
    def recipe(self) -> Recipe:
        return self.subject.recipe if isinstance(self.subject, Probe) else self.subject


class LacksCommit(Exception):
    """The worker does not have a commit, whose hash is the argument."""


class LacksWorkdir(Exception):
    pass


@dataclass
class _WorkerState:
    """What outlives a job."""

    machine: LocalMachine
    has: set[str] = field(default_factory=set)
    workdirs: dict[str, Workdir] = field(default_factory=dict)
    timer: threading.Timer | None = None


_lock = threading.Lock()


def traces(job: Job) -> tuple[str, ...]:
    """Names for what a job leaves in a worker's cache, slowest first: a build, a base, an environment."""
    recipe, commit = job.recipe, commit_of(job.recipe)
    installs = recipe.exact and job.method != "resolve"
    return (
        digest(recipe.python, commit.key) if commit else "",
        digest(recipe.python, recipe.pins) if installs and recipe.pins else "",
        recipe.key if installs else "",
    )


def survey(dask_worker: distributed.Worker) -> Survey:
    shared, state = _worker_state(), dask_worker.state
    own = shared.machine.describe()
    # Wheels are chosen by the C library, and one machine's workers may see different devices.
    parts = [own.hardware, " ".join(platform.libc_ver()).strip()]
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        parts.append("CUDA turned off")
    hardware, resources = ", ".join(filter(None, parts)), dict(state.total_resources)
    return Survey(hardware, own.pythons, own.key, state.nthreads, resources, frozenset(shared.has))


def serve(request: bytes) -> bytes:
    """The pickled answer to a pickled job. An error is an answer too, so Dask neither logs nor wraps it."""
    answer: object
    try:
        with _while_wanted():
            answer = _do(pickle.loads(request))
    except (Untestable, FirstbadError, LacksCommit, LacksWorkdir, processes.Cancelled) as error:
        answer = error
    except Exception as error:
        answer = OutsideError(
            redact(f"The worker on {platform.node()} failed: {type(error).__name__}: {error}"),
            "Put that right, then run the same command to continue.",
        )
    return pickle.dumps(answer)


def release_memory() -> None:
    """Give back the memory of forked supervisors and working folders. A later job makes them again."""
    shared = _worker_state()
    shared.workdirs.clear()
    shared.machine.close()


def _do(job: Job) -> object:
    shared, recipe = _worker_state(), job.recipe
    for url in re.findall(r"https?://\S+", " ".join([*recipe.indexes.extra, recipe.indexes.default or ""])):
        remember_url(url)
    if job.workdir_key and job.workdir:
        shared.workdirs[job.workdir_key] = job.workdir

    def receive(sha: str, folder: Path) -> None:
        packed = next((commit for commit in job.commits if commit.sha == sha), None)
        if packed is None:
            raise LacksCommit(sha)
        unpack_commit(packed, folder)

    def here(commit: Commit) -> Commit:
        entry = shared.machine.cache.entry(
            "repos", digest(commit.sha), functools.partial(receive, commit.sha)
        )
        return replace(commit, repository=str(held.enter_context(entry)))

    with contextlib.ExitStack() as held:
        held.callback(_release_when_idle, shared)
        recipe = replace(recipe, others={name: here(commit) for name, commit in recipe.others.items()})
        if commit := commit_of(recipe):
            recipe = with_commit(recipe, here(commit))
        subject: Recipe | Probe = recipe
        if isinstance(job.subject, Probe):
            workdir = job.workdir or shared.workdirs.get(job.workdir_key or "")
            if workdir is None:
                raise LacksWorkdir
            subject = replace(job.subject, recipe=recipe, workdir=workdir)
        answer = getattr(shared.machine, job.method)(subject, *job.rest)
    shared.has.update(filter(None, traces(job)))
    return answer


@contextlib.contextmanager
def _while_wanted() -> Iterator[None]:
    """Cancel the block's processes once its task is cancelled.

    Dask cannot stop a running task. It only marks it, when its driver lets go of it or vanishes.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    unwanted, ended = threading.Event(), threading.Event()

    def watch() -> None:
        while not ended.wait(processes.POLL_SECONDS):
            if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
                unwanted.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        with processes.cancellable(unwanted):
            yield
    finally:
        ended.set()


def _release_when_idle(shared: _WorkerState) -> None:
    with _lock:
        if shared.timer:
            shared.timer.cancel()
        shared.timer = threading.Timer(_IDLE_SECONDS, release_memory)
        shared.timer.daemon = True
        shared.timer.start()


def _worker_state() -> _WorkerState:
    with _lock:
        return _new_worker_state()


@functools.cache
def _new_worker_state() -> _WorkerState:
    cache = Cache()
    cache.sweep_scratch()
    return _WorkerState(LocalMachine(cache))
