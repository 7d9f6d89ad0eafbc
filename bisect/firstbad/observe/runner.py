"""Getting a run for a recipe: from the store if that is allowed, else from the machine."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.envs.layers import Sharing
from firstbad.envs.recipe import Commit, Laid, Recipe, Untestable
from firstbad.observe.session import Session
from firstbad.observe.terms import Shortcut, Shortcuts, Trial
from firstbad.probe.request import Probe, Run
from firstbad.processes import POLL_SECONDS, check_cancelled
from firstbad.requirements import Pins
from firstbad.store.cache import digest

DEFAULT_TIMEOUT = 300.0
_SLOW_ENOUGH_TO_FORK = 0.6  # seconds


@dataclass(frozen=True)
class _Resolution:
    pins: Pins
    required_by: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Stored:
    search: str
    run: Run
    shortcuts: Shortcuts

    def says_more_than(self, repeat: "_Stored") -> bool:
        """A confirmation adds nothing to a traced run of the same search that it agrees with."""
        agrees = self.search == repeat.search and self.run.code == repeat.run.code
        return agrees and Shortcut.TRACED in self.shortcuts


class Runner:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.runs = 0
        self.timeout = session.settings.timeout or DEFAULT_TIMEOUT
        self.watch = session.settings.match
        self.preload: tuple[str, ...] = ()  # what a fork finds imported
        self._hopeless: dict[str, Untestable] = {}  # not stored: tomorrow's index or compiler may do better
        self._company = _Company()
        case, settings = session.case, session.settings
        self._conditions = digest(
            (case.script, case.source, case.command, session.workdir.named),
            (settings.env, settings.match, settings.metric, self.timeout, session.description.key),
        )

    def resolve(self, recipe: Recipe) -> Recipe:
        """The exact recipe. Raises `Untestable`."""
        session = self.session
        if isinstance(recipe.source, Commit):
            session.world.repositories.fetch(recipe.source)
        if recipe.exact:
            return recipe
        settled = recipe.as_of is not None and recipe.as_of < session.world.now()  # the past does not change
        key = digest(recipe.key, session.description.hardware, settled or session.token)
        if recipe.key in self._hopeless:
            raise self._hopeless[recipe.key]
        if known := session.records.get("resolution", key, _Resolution):
            return replace(recipe, pins=known.pins, required_by=known.required_by, exact=True)
        try:
            exact = session.machine.resolve(recipe, session.sharing)
        except Untestable as failure:
            self._hopeless[recipe.key] = failure
            raise
        session.records.put("resolution", key, _Resolution(exact.pins, exact.required_by))
        return exact

    def prepare(self, recipe: Recipe) -> None:
        """Get ready for a run that may follow."""
        with contextlib.suppress(Untestable):
            if self.session.sharing != Sharing.PRIVATE:
                self.session.machine.install(self.resolve(recipe), self.session.sharing)

    def trial(
        self, recipe: Recipe, allowed: Shortcuts, *, timeout: float, reuse: bool = True, repetition: int = 0
    ) -> Trial:
        """Repetitions of one recipe are stored apart, so that a continued search gets each of them back."""
        session = self.session
        laid = frozenset({Shortcut.LAID} if isinstance(recipe.source, Laid) else ())
        try:
            recipe = self.resolve(recipe)
            key = digest(self._conditions, installed(recipe), repetition)
            stored = session.records.get("run", key, _Stored)
            if reuse and stored and session.workdir.unchanged(stored.run.reads):
                taken = (
                    stored.shortcuts | laid | ({Shortcut.STORED} if stored.search != session.token else set())
                )
                if taken <= allowed and not (stored.run.timed_out and stored.run.seconds < timeout):
                    return Trial(recipe, stored.run, taken)
            if recipe.key in self._hopeless:
                raise self._hopeless[recipe.key]
            run, taken = self._run(recipe, allowed, timeout)
        except Untestable as failure:
            self._hopeless[recipe.key] = failure
            return Trial(recipe, Run(untestable=failure.reason, output=failure.log), laid)
        fresh = _Stored(session.token, run, taken)
        if reuse or stored is None or not stored.says_more_than(fresh):
            session.records.put("run", key, fresh)
        return Trial(recipe, run, taken | laid)

    def _run(self, recipe: Recipe, allowed: Shortcuts, timeout: float) -> tuple[Run, Shortcuts]:
        session, case = self.session, self.session.case
        probe = Probe(
            recipe=recipe,
            workdir=session.workdir,
            script=case.script,
            command=case.command,
            env=case.settings.env,
            timeout=timeout,
            watch=self.watch,
            sharing=session.sharing,
            trace=Shortcut.TRACED in allowed,
            preload=self.preload if Shortcut.FORKED in allowed else (),
            timed=bool(case.settings.metric),
        )
        with self._company.join(alone=Shortcut.PARALLEL not in allowed) as overlapped:
            run = session.machine.run(probe)
            self.runs += 1 + run.private
        if run.private and session.sharing != Sharing.PRIVATE:
            session.sharing = Sharing.PRIVATE
            session.journal.note("The script writes into installed packages, so each run got its own copy.")
        if run.seconds >= _SLOW_ENOUGH_TO_FORK:  # other versions import other things
            self.preload = run.dependencies or self.preload
        taken = {
            Shortcut.TRACED: probe.trace,
            Shortcut.FORKED: run.forked,
            Shortcut.PARALLEL: overlapped.is_set(),
            Shortcut.HURRIED: run.timed_out and Shortcut.HURRIED in allowed and timeout < self.timeout,
        }
        return replace(run, dependencies=()), frozenset(shortcut for shortcut in taken if taken[shortcut])


def installed(recipe: Recipe) -> object:
    """The same versions are the same environment, whichever of them is being searched."""
    source = recipe.source.key if isinstance(recipe.source, Commit | Laid) else None
    return recipe.python, recipe.indexes.key, recipe.versions, source


class _Company:
    """A script may need a GPU or a port to itself. This lets a run be alone, or tells it that it was not."""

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
            for each in self._running if len(self._running) > 1 else ():
                each.set()
        try:
            yield overlapped
        finally:
            with self._changed:
                del self._running[overlapped]
                self._changed.notify_all()
