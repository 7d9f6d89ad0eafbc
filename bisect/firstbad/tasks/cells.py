"""Getting the outcome of a sweep's cells. Each is kept, for any later sweep that includes it."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from firstbad import events
from firstbad.driver.session import Session
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import Shortcut, Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.store.cache import digest
from firstbad.versions.requirements import Pins

Place = tuple[str, ...]  # a version on each axis

_KEPT_SECONDS = 14 * 86400  # a cell is kept with the dependencies that it got, and those age
_COUNTED_EVERY = 10


@dataclass(frozen=True)
class _Kept:
    pins: Pins
    required_by: dict[str, tuple[str, ...]]
    run: Run
    shortcuts: Shortcuts
    retried: bool  # it counted as another failure then, so the dependencies of its own day were tried


@dataclass
class Cells:
    candidates: Mapping[Place, Candidate]
    seen: dict[Place, Observation] = field(default_factory=dict)
    _seconds: list[float] = field(default_factory=list)

    def observe(self, session: Session, wanted: Callable[[], Iterable[Place]]) -> None:
        """Until `wanted`, which is asked again after each outcome, has no cell that is not in `seen`."""
        jobs = session.scheduler.jobs

        def propose(free: int, running: list[Place]) -> list[Place]:
            left = [place for place in wanted() if place not in self.seen]
            session.journal.emit(events.Remaining(len(left), len(left) // jobs()))
            return list(islice((place for place in left if place not in running), free))

        def record(place: Place, seen: Observation) -> None:
            self.seen[place] = seen
            left = len(self.candidates) - len(self.seen)
            if left and self._seconds and len(self.seen) % _COUNTED_EVERY == 0:
                minutes = left * sum(self._seconds) / len(self._seconds) / jobs() / 60
                session.journal.notice(
                    f"{len(self.seen)} of {len(self.candidates)} cells. "
                    f"All the others would take about {max(minutes, 1):.0f} min."
                )

        session.scheduler.drive(
            propose,
            lambda place: self._observed(session, place),
            lambda place, done: record(place, done.result()),
        )

    def confirm(self, session: Session) -> None:
        """Forks stand only if a fresh process has ended in each way that they did. Raises `Misled`."""
        endings: dict[tuple[Outcome, str], list[Place]] = {}
        for place, each in self.seen.items():
            endings.setdefault((each.outcome, each.error), []).append(place)
        for places in endings.values():
            forked = [place for place in places if Shortcut.FORKED in self.seen[place].shortcuts]
            if forked == places:
                last = self.seen[places[-1]]
                session.prober.confirm(last.candidate, last)
            for place in forked:
                each = self.seen[place]
                self._keep(session, place, replace(each, shortcuts=each.shortcuts - {Shortcut.FORKED}))

    def _observed(self, session: Session, place: Place) -> Observation:
        if kept := self._kept(session, place):
            return kept
        started, candidate = time.monotonic(), self.candidates[place]
        seen = session.certainty.decide(session.prober, candidate, "sweep")
        # The script may need a port or a GPU to itself, so a failure counts only if it shows alone.
        if seen.outcome != Outcome.PASS and Shortcut.PARALLEL in seen.shortcuts:
            seen = session.prober.confirm(candidate, None)
        self._seconds.append(time.monotonic() - started)
        self._keep(session, place, seen)
        return seen

    def _keep(self, session: Session, place: Place, seen: Observation) -> None:
        if not seen.run.untestable:  # tomorrow's index or compiler may do better
            recipe, taken = seen.recipe, seen.shortcuts & {Shortcut.FORKED}
            retried = seen.unclear or seen.of_own_day
            kept = _Kept(recipe.pins, recipe.required_by, seen.run, taken, retried)
            session.world.records.put("cell", self._key(session, place), kept)

    def _kept(self, session: Session, place: Place) -> Observation | None:
        prober, candidate = session.prober, self.candidates[place]
        kept = session.world.records.get("cell", self._key(session, place), _Kept, max_age=_KEPT_SECONDS)
        if not kept or not prober.program.workdir.unchanged(kept.run.reads):
            return None
        taken = kept.shortcuts | {Shortcut.STORED}
        is_unclear = prober.criterion.judge([kept.run]).outcome == Outcome.ANOTHER
        if not taken <= session.shortcuts.granted or (is_unclear and not kept.retried):
            return None
        recipe = replace(candidate.recipe, pins=kept.pins, required_by=kept.required_by, exact=True)
        return prober.record(candidate, recipe, [kept.run], "sweep", taken)

    def _key(self, session: Session, place: Place) -> str:
        """Without the versions held, which follow from the range of the sweep that came first."""
        recipe, settings = self.candidates[place].recipe, session.settings
        asked = replace(recipe, pins={}, as_of=settings.as_of).key, settings.good, settings.bad
        return digest(session.prober.program.key, session.runner.description.key, asked)
