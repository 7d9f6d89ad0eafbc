"""All that one command holds open: the cache, the indexes, the machine, and its threads."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from firstbad import events, processes
from firstbad.case import Case
from firstbad.envs.layers import Sharing
from firstbad.errors import InputError
from firstbad.observe.journal import Journal
from firstbad.observe.terms import Shortcut, Shortcuts, Verdict
from firstbad.observe.world import World, open_world
from firstbad.settings import MAX_JOBS
from firstbad.store.cache import digest

T = TypeVar("T")

_CONTINUABLE_SECONDS = 14 * 86400


class Session:
    def __init__(self, case: Case, world: World, emit: events.Listener, held: contextlib.ExitStack) -> None:
        self.case = case
        self.settings = settings = case.settings
        self.held = held  # closed, in reverse, when the command ends
        self.journal = Journal(emit)
        self.world = world
        self.indexes, self.records, self.catalog = world.indexes, world.records, world.catalog
        self.workdir, self.machine = world.workdir, world.machine
        self.description = self.machine.describe()
        self.sharing = Sharing.FLAT if settings.no_shortcuts else Sharing.LAYERED
        self.shortcuts = self._usable_shortcuts()
        self._question = digest(case.source, case.command, case.dependencies, settings)
        # An interrupted search keeps its token, and so knows its own runs when the command is repeated.
        unfinished = self.records.get("search", self._question, str, max_age=_CONTINUABLE_SECONDS)
        self.token = unfinished or secrets.token_hex(8)
        self.records.put("search", self._question, self.token)
        self._cancels: dict[Future[Any], threading.Event] = {}
        self._threads = held.enter_context(ThreadPoolExecutor(MAX_JOBS + 8))
        held.callback(lambda: self.cancel(*self._cancels))

    @property
    def jobs(self) -> int:
        """How many probes to run at once."""
        if Shortcut.PARALLEL not in self.shortcuts:
            return 1
        return self.settings.jobs or self.description.slots

    def start(self, work: Callable[..., T], *arguments: object) -> Future[T]:
        """Do work on another thread, until it is done or cancelled."""
        cancel = threading.Event()

        def task() -> T:
            with processes.cancellable(cancel):
                return work(*arguments)

        future = self._threads.submit(task)
        self._cancels[future] = cancel
        future.add_done_callback(self._cancels.pop)
        return future

    def cancel(self, *futures: Future[Any]) -> None:
        for cancel in filter(None, map(self._cancels.get, futures)):
            cancel.set()

    def finish(self) -> None:
        """The next search of this case starts afresh, and runs its ends again."""
        self.records.delete("search", self._question)

    def _usable_shortcuts(self) -> Shortcuts:
        settings, remote = self.settings, self.description.remote
        asked_for_many = (settings.jobs or 0) > 1 or remote
        if settings.metric:
            return frozenset()
        if settings.flaky or settings.no_shortcuts:  # under --flaky every run is evidence, so each is real
            return frozenset({Shortcut.PARALLEL} if asked_for_many else ())
        unusable = {Shortcut.PARALLEL} if settings.jobs == 1 else set()
        return frozenset(Shortcut) - unusable - ({Shortcut.LAID} if settings.patch else set())


@contextlib.contextmanager
def open_session(case: Case, world: World, emit: events.Listener) -> Iterator[Session]:
    try:
        with contextlib.ExitStack() as held:
            yield Session(case, world, emit, held)
    except Verdict as verdict:  # a command with no status to put it in
        raise InputError(verdict.reason) from None


@contextlib.contextmanager
def real_session(case: Case, results: Path | None, listener: events.Listener | None) -> Iterator[Session]:
    emit = listener or (lambda event: None)
    with open_world(case, results, emit) as world, open_session(case, world, emit) as session:
        yield session
