"""The driver's end: each call becomes a task for one worker, and again for another if that one is lost."""

import concurrent.futures
import contextlib
import pickle
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from distributed import KilledWorker

from firstbad.cases.settings import MAX_JOBS
from firstbad.cluster.client import CLOSE_SECONDS, INSTALL_ADVICE, in_background, open_client
from firstbad.cluster.packing import commit_of, pack_commit, pack_workdir
from firstbad.cluster.pool import Member, WorkerPool
from firstbad.cluster.worker import Job, LacksCommit, LacksWorkdir, release_memory, serve
from firstbad.envs.installed import Contents
from firstbad.envs.layers import Isolation
from firstbad.envs.recipe import Reason, Recipe, Untestable
from firstbad.errors import OutsideError
from firstbad.probe.machine import Description
from firstbad.probe.redacted import redacted
from firstbad.probe.request import Probe, Run
from firstbad.probe.workdir import Workdir
from firstbad.store.cache import digest
from firstbad.system.processes import POLL_SECONDS, Cancelled, check_cancelled

_MOST_LOSSES = 5
# A batch system ends a worker together with its children, and a child's death may be reported first.
_DYING_SECONDS = 2.0
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_NO_FILES = Workdir({}, frozenset(), {}, {}, ())


class _Lost(Exception):
    """The worker is gone, and what it said last, if anything, does not count."""


class ClusterMachine:
    def __init__(self, address: str, needs: dict[str, float], notice: Callable[[str], None]) -> None:
        self._needs, self._notice = needs, notice
        self._said: set[str] = set()
        with contextlib.ExitStack() as held:
            self._client = held.enter_context(open_client(address))
            self._pool = held.enter_context(contextlib.closing(WorkerPool(self._client, needs, notice)))
            self._description = _description(self._pool.assemble())
            self._held = held.pop_all()

    def describe(self) -> Description:
        return self._description

    def resolve(self, recipe: Recipe, sharing: Isolation) -> Recipe:
        exact = cast(Recipe, self._call(Job("resolve", recipe, (sharing,))))
        # The worker's commits name repositories in its own cache.
        return replace(exact, source=recipe.source, others=recipe.others)

    def install(self, recipe: Recipe, sharing: Isolation) -> None:
        self._call(Job("install", recipe, (sharing,)))

    def contents(self, recipe: Recipe, sharing: Isolation) -> Contents:
        return cast(Contents, self._call(Job("contents", recipe, (sharing,))))

    def read(self, recipe: Recipe, sharing: Isolation, paths: Sequence[str]) -> dict[str, bytes]:
        return cast(dict[str, bytes], self._call(Job("read", recipe, (sharing, tuple(paths)))))

    def run(self, probe: Probe) -> Run:
        workdir = probe.workdir
        key = digest(workdir.marks, sorted(workdir.executable))
        sent = replace(probe, workdir=_NO_FILES, watcher=None)
        run = cast(Run, self._call(Job("run", sent, workdir_key=key), workdir))
        # The worker does not know all of our secrets.
        return redacted(run, probe.keep)

    def close(self) -> None:
        with self._held:
            if addresses := [member.address for member in self._pool.usable()]:
                resting = in_background(
                    lambda: self._client.run(release_memory, workers=addresses, on_error="ignore")
                )
                resting.join(CLOSE_SECONDS)

    def _call(self, job: Job, workdir: Workdir | None = None) -> object:
        for _ in range(_MOST_LOSSES):
            with self._pool.slot(job) as member, contextlib.suppress(_Lost):
                answer = self._supply(member, job, workdir)
                if _may_be_dying(answer):
                    self._wait_while_alive(member)
                if isinstance(answer, Exception):
                    raise answer
                return answer
        raise OutsideError(
            f"{_MOST_LOSSES} workers in a row were lost on the same probe.",
            "See their logs: it may need more memory. The same command continues where this one stopped.",
        )

    def _supply(self, member: Member, job: Job, workdir: Workdir | None) -> object:
        """Send the job, and again with whatever the worker says that it lacks."""
        while True:
            answer = self._send(member, job)
            if isinstance(answer, LacksWorkdir) and workdir:
                job = replace(job, workdir=pack_workdir(workdir))
            elif isinstance(answer, LacksCommit):
                commits = (commit_of(job.recipe), *job.recipe.others.values())
                commit = next(commit for commit in commits if commit and commit.sha == answer.args[0])
                job = replace(job, commits=(*job.commits, packed := pack_commit(commit)))
                if packed.submodules and commit.repository not in self._said:
                    self._said.add(commit.repository)
                    self._notice("The repository has submodules, which each worker must be able to fetch.")
            else:
                return answer

    def _send(self, member: Member, job: Job) -> object:
        check_cancelled()
        place = {"workers": [member.address], "resources": self._needs or None}
        try:
            # Not pure, or Dask would answer a repeated probe with the earlier run.
            future = self._client.submit(serve, pickle.dumps(job), pure=False, **place)
            try:
                answer = pickle.loads(self._result(member, future))
            finally:
                future.release()  # which stops the job, if it still runs
        except (_Lost, OutsideError):
            raise
        except (KilledWorker, concurrent.futures.CancelledError, OSError):
            answer = Cancelled()
        except Exception as error:
            raise OutsideError(f"The cluster failed: {error}", INSTALL_ADVICE) from None
        if isinstance(answer, Cancelled):  # and not by us: the worker or the scheduler is going down
            self._wait_while_alive(member)
            raise _Lost
        return answer

    def _result(self, member: Member, future: Any) -> bytes:
        done, patience = threading.Event(), 2
        future.add_done_callback(lambda _: done.set())
        while True:
            if done.wait(POLL_SECONDS):
                with contextlib.suppress(
                    TimeoutError
                ):  # the answer is still on the worker, and may die there
                    return cast(bytes, future.result(timeout=patience))
                patience *= 2
            self._check(member)

    def _wait_while_alive(self, member: Member) -> None:
        deadline = time.monotonic() + _DYING_SECONDS
        while time.monotonic() < deadline:
            self._check(member)
            time.sleep(POLL_SECONDS)

    def _check(self, member: Member) -> None:
        check_cancelled()
        self._pool.check_scheduler()
        if member.lost:
            raise _Lost


def _may_be_dying(answer: object) -> bool:
    if isinstance(answer, Run):
        return not answer.timed_out and any(
            answer.code in (-number, 128 + number) for number in _FROM_OUTSIDE
        )
    if isinstance(answer, Untestable):
        return Reason.of(answer.reason) == Reason.NO_BUILD
    return isinstance(answer, OutsideError)


def _description(members: list[Member]) -> Description:
    surveys = [member.survey for member in members if member.survey]
    first = surveys[0]
    return Description(
        hardware=first.hardware,
        pythons=tuple(
            python for python in first.pythons if all(python in survey.pythons for survey in surveys)
        ),
        slots=min(sum(member.slots for member in members), MAX_JOBS),
        key=digest(first.hardware, sorted({survey.key for survey in surveys})),
        remote=True,
    )
