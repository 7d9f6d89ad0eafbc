"""Using spare cores for what is likely to be needed next."""

import os
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future

from firstbad.driver.expense import too_expensive
from firstbad.driver.session import Session
from firstbad.driver.space import EXPENSIVE, Space
from firstbad.observe.observation import Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.search import Search
from firstbad.search.terms import sides

_MOST_AT_ONCE = 2


class Lookahead:
    def __init__(self, session: Session, space: Space, search: Search) -> None:
        self._session, self._space, self._search = session, space, search
        self._tasks: dict[str, Future[None]] = {}

    def advance(self, running: Sequence[str], history: Iterable[Observation]) -> None:
        """Prepare the next probes or, while probes need no build, the builds that would confirm the guess."""
        session = self._session
        if not self._usable:
            return
        probes = [seen for seen in history if seen.candidate.laid]
        unbuilt = self._space.weights and Shortcut.LAID in session.shortcuts
        if not (unbuilt := unbuilt and (not probes or Shortcut.LAID in probes[-1].shortcuts)):
            self.keep_only([name for name in self._tasks if self._search.wanted(name)])
        elif self._space.unbuilt:
            return
        busy = sum(not task.done() for task in self._tasks.values())
        spare = min(_MOST_AT_ONCE, (os.cpu_count() or 1) - session.scheduler.jobs()) - busy
        if spare <= 0 or os.getloadavg()[0] > 2 * (os.cpu_count() or 1):  # other programs have the cores
            return
        likely = self._likeliest_pair(probes) if unbuilt else self._search.propose(spare, running)
        self._start(likely, spare)

    def expect(self, boundary: Iterable[str]) -> None:
        """Start the builds that the confirmation will need."""
        names = [name for name in boundary if name in self._space.parents and self._usable]
        self.keep_only(names)
        self._start(names)

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._tasks.keys() - set(names):
            self._session.scheduler.cancel(self._tasks.pop(name))

    @property
    def _usable(self) -> bool:
        session = self._session
        return Shortcut.PARALLEL in session.shortcuts and not session.runner.description.remote

    def _start(self, names: Iterable[str], most: int = _MOST_AT_ONCE) -> None:
        cheap = [
            name for name in names if name not in self._tasks and self._space.costs.get(name, 1) < EXPENSIVE
        ]
        self._tasks |= {name: self._session.scheduler.start(self._prepare, name) for name in cheap[:most]}

    def _likeliest_pair(self, probes: Sequence[Observation]) -> list[str]:
        shown = [seen.name for seen in probes if seen.outcome == sides(self._space.fix)[1]]
        suspects = [*shown[-1:], *filter(self._search.wanted, self._space.parents)]
        likeliest = max(suspects, key=lambda name: self._space.weights.get(name, 0), default=None)
        return [likeliest, *self._space.parents.get(likeliest, ())[:1]] if likeliest else []

    def _prepare(self, name: str) -> None:
        """Install a candidate ahead of its run, unless that is too expensive.

        A small release may require a large one, which only resolving shows.
        """
        session, recipe = self._session, self._space.candidate(name).recipe
        exact = session.runner.resolved(recipe) if recipe.package else None
        if exact and not too_expensive(session, exact, session.journal.held or recipe):
            session.runner.prepare(exact)
