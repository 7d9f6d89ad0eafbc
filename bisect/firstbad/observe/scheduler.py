"""Doing work on threads, as many pieces at once as are allowed, until it is done or no longer wanted."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import islice
from typing import Any, TypeVar

from firstbad.cases.settings import MAX_JOBS
from firstbad.system import processes

K = TypeVar("K")
R = TypeVar("R")


class Scheduler:
    def __init__(self, jobs: Callable[[], int]) -> None:
        self.jobs = jobs
        self._cancels: dict[Future[Any], threading.Event] = {}
        self._threads = ThreadPoolExecutor(MAX_JOBS + 8)

    def drive(
        self,
        propose: Callable[[int, list[K]], Iterable[K]],
        work: Callable[[K], R],
        record: Callable[[K, Future[R]], object],
        *,
        wanted: Callable[[K], bool] = lambda key: True,
        jobs: int | None = None,
        stragglers: float = 0,
    ) -> None:
        """Ask `propose` for so many keys, given those that are running, until there are none of either.

        `stragglers` is the share of a round's time to wait for the rest, to choose the next ones together.
        """
        running: dict[Future[R], K] = {}
        try:
            while True:
                started, free = time.monotonic(), max(0, (jobs or self.jobs()) - len(running))
                running |= {self.start(work, key): key for key in propose(free, list(running.values()))}
                if not running:
                    return
                wait(running, return_when=FIRST_COMPLETED)
                done, _ = wait(running, timeout=stragglers * (time.monotonic() - started))
                for future in [future for future in running if future in done]:
                    record(running.pop(future), future)
                for future in [future for future, key in running.items() if not wanted(key)]:
                    self.cancel(future)
                    del running[future]
        finally:
            self.cancel(*running)

    def map(self, work: Callable[[K], R], keys: Sequence[K], jobs: int | None = None) -> list[R]:
        """Do the work for each key concurrently. Results, and errors, come in the order of the keys."""
        waiting, done, results = iter(range(len(keys))), dict[int, Future[R]](), list[R]()

        def record(n: int, future: Future[R]) -> None:
            done[n] = future
            while len(results) in done:
                results.append(done[len(results)].result())

        self.drive(lambda free, _: islice(waiting, free), lambda n: work(keys[n]), record, jobs=jobs)
        return results

    def start(self, work: Callable[..., R], *arguments: object) -> Future[R]:
        cancel = threading.Event()

        def task() -> R:
            with processes.cancellable(cancel):
                return work(*arguments)

        future = self._threads.submit(copy_context().run, task)
        self._cancels[future] = cancel
        future.add_done_callback(self._cancels.pop)
        return future

    def cancel(self, *futures: Future[Any]) -> None:
        for cancel in filter(None, map(self._cancels.get, futures)):
            cancel.set()

    def close(self) -> None:
        self.cancel(*self._cancels)
        self._threads.shutdown()
