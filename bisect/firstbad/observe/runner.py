"""Getting a raw run for a recipe: from the store if that is allowed, else from the machine."""

import contextlib
import secrets
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.envs.installed import Contents
from firstbad.envs.layers import Isolation
from firstbad.envs.recipe import Commit, Overlay, Recipe, Untestable
from firstbad.observe.downloads import Downloads
from firstbad.observe.program import Program
from firstbad.observe.shortcuts import Shortcut, Shortcuts
from firstbad.observe.world import World
from firstbad.probe.request import Run
from firstbad.store.cache import digest
from firstbad.system.processes import POLL_SECONDS, check_cancelled
from firstbad.versions.requirements import Pins

_SLOW_ENOUGH_TO_FORK = 0.6  # seconds
_CONTINUABLE_SECONDS = 14 * 86400


@dataclass(frozen=True)
class _Resolution:
    pins: Pins
    required_by: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Stored:
    search: str
    run: Run
    shortcuts: Shortcuts


class Runner:
    def __init__(self, world: World, question: str, sharing: Isolation, downloads: Downloads) -> None:
        # An interrupted search of the same `question` keeps its token, and so knows its own runs.
        self.description = world.machine.describe()
        self.sharing, self.downloads = sharing, downloads
        self.runs = 0
        self.preload: tuple[str, ...] = ()  # what a fork finds imported
        self._world, self._question = world, question
        unfinished = world.records.get("search", question, str, max_age=_CONTINUABLE_SECONDS)
        self.continued = bool(unfinished)
        self.begin(unfinished)
        self._untestable: dict[str, Untestable] = {}  # not stored: tomorrow's index or compiler may do better
        self._warm: set[str] = set()
        self._concurrent = _ConcurrentRuns()

    def begin(self, token: str | None = None) -> None:
        """Start a search. With no `token` of an earlier one, every run made so far counts as stored."""
        self._token = token or secrets.token_hex(8)
        self._world.records.put("search", self._question, self._token)

    def finish(self) -> None:
        """Mark the search as finished.

        The next search of this question starts afresh, and runs its ends again.
        """
        self._world.records.delete("search", self._question)

    def resolve(self, recipe: Recipe) -> Recipe:
        """The exact recipe. Raises `Untestable`."""
        world = self._world
        for source in (recipe.source, *recipe.others.values()):
            if isinstance(source, Commit):
                world.repositories.fetch(source)
        if recipe.exact:
            return recipe
        settled = recipe.as_of is not None and recipe.as_of < world.now()  # the past does not change
        key = digest(self.description.hardware, recipe.key, settled or self._token)
        if known := world.records.get("resolution", key, _Resolution):
            return replace(recipe, pins=known.pins, required_by=known.required_by, exact=True)
        with self._only_once(recipe):
            exact = world.machine.resolve(recipe, self.sharing)
        world.records.put("resolution", key, _Resolution(exact.pins, exact.required_by))
        return exact

    def resolved(self, recipe: Recipe) -> Recipe | None:
        with contextlib.suppress(Untestable):
            return self.resolve(recipe)
        return None

    def prepare(self, recipe: Recipe) -> None:
        """Get ready for a run that may follow."""
        with contextlib.suppress(Untestable):
            if self.sharing != Isolation.PRIVATE:
                self._world.machine.install(self._admitted(self.resolve(recipe)), self.sharing)

    def contents(self, recipe: Recipe) -> Contents:
        sharing = Isolation.FLAT if self.sharing == Isolation.PRIVATE else self.sharing
        return self._world.machine.contents(self._admitted(recipe), sharing)

    def read(self, recipe: Recipe, paths: Sequence[str]) -> dict[str, bytes]:
        return self._world.machine.read(self._admitted(recipe), self.sharing, paths)

    def run(
        self, program: Program, recipe: Recipe, allowed: Shortcuts, timeout: float, sample: int | None = 0
    ) -> tuple[Run, Shortcuts]:
        """A run of an exact recipe, and the shortcuts that it took. Raises `Untestable`.

        Each `sample` is stored apart, so that a continued search gets them all back. None replaces the first.
        """
        records = self._world.records
        laid = frozenset({Shortcut.LAID} if recipe.stands_in else ())
        key = digest(program.key, self.description.key, installed(recipe), sample or 0)
        stored = None if sample is None else records.get("run", key, _Stored)
        if stored and program.workdir.unchanged(stored.run.reads):
            taken = stored.shortcuts | laid | ({Shortcut.STORED} if stored.search != self._token else set())
            if taken <= allowed and not (stored.run.timed_out and stored.run.seconds < timeout):
                return stored.run, taken
        with self._only_once(recipe):
            run, taken = self._run(program, recipe, allowed, timeout)
            if program.warmed and run.passed and recipe.key not in self._warm:
                self._warm.add(recipe.key)
                run, taken = self._run(program, recipe, allowed, timeout)
        records.put("run", key, _Stored(self._token, run, taken))
        return run, taken | laid

    def _run(
        self, program: Program, recipe: Recipe, allowed: Shortcuts, timeout: float
    ) -> tuple[Run, Shortcuts]:
        probe = replace(
            program.probe(self._admitted(recipe)),
            timeout=timeout,
            sharing=self.sharing,
            trace=Shortcut.TRACED in allowed and bool(recipe.package),
            preload=self.preload if Shortcut.FORKED in allowed else (),
        )
        with self._concurrent.join(alone=Shortcut.PARALLEL not in allowed) as overlapped:
            run = self._world.machine.run(probe)
            self.runs += 1 + run.private
        if run.private:
            self.sharing = Isolation.PRIVATE
        if run.seconds >= _SLOW_ENOUGH_TO_FORK:  # other versions import other things
            self.preload = run.dependencies or self.preload
        taken = {
            Shortcut.TRACED: probe.trace,
            Shortcut.FORKED: run.forked,
            Shortcut.PARALLEL: overlapped.is_set(),
            Shortcut.HURRIED: run.timed_out and Shortcut.HURRIED in allowed and timeout < program.timeout,
        }
        return replace(run, dependencies=()), frozenset(shortcut for shortcut in taken if taken[shortcut])

    def _admitted(self, recipe: Recipe) -> Recipe:
        if not self.description.remote:  # each worker has a cache of its own
            self.downloads.admit(recipe)
        return recipe

    @contextlib.contextmanager
    def _only_once(self, recipe: Recipe) -> Iterator[None]:
        """Remember a recipe that does not resolve or install, and raise the same error the next time."""
        if recipe.key in self._untestable:
            raise self._untestable[recipe.key]
        try:
            yield
        except Untestable as failure:
            self._untestable[recipe.key] = failure
            raise


def installed(recipe: Recipe) -> object:
    """Return what identifies a recipe's environment.

    The same versions are the same environment, whichever of them is being searched.
    """
    source = recipe.source.key if isinstance(recipe.source, Commit | Overlay) else None
    return recipe.python, recipe.indexes.key, recipe.versions, source, recipe.other_keys, recipe.written


class _ConcurrentRuns:
    """Lets a run be alone, or tells it that it was not. A script may need a GPU or a port to itself."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: dict[threading.Event, bool] = {}  # whether each runs alone
        self._waiting_alone = 0

    @contextlib.contextmanager
    def join(self, *, alone: bool) -> Iterator[threading.Event]:
        overlapped = threading.Event()
        with self._changed:
            self._waiting_alone += alone
            try:
                while self._running if alone else self._waiting_alone or any(self._running.values()):
                    self._changed.wait(POLL_SECONDS)
                    check_cancelled()
            finally:
                self._waiting_alone -= alone
            self._running[overlapped] = alone
            for event in self._running if len(self._running) > 1 else ():
                event.set()
        try:
            yield overlapped
        finally:
            with self._changed:
                del self._running[overlapped]
                self._changed.notify_all()
