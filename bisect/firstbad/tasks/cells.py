"""Getting the outcome of a sweep's cells."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from firstbad import events
from firstbad.driver.session import Session
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import Shortcut, Shortcuts
from firstbad.outcome import Outcome

Position = tuple[str, ...]  # a version on each axis

_COUNTED_EVERY = 10
_DOUBTED = frozenset({Shortcut.FORKED, Shortcut.STORED})


@dataclass
class Cells:
    candidates: Mapping[Position, Candidate]
    seen: dict[Position, Observation] = field(default_factory=dict)
    _seconds: list[float] = field(default_factory=list)

    def observe(self, session: Session, wanted: Callable[[], Iterable[Position]]) -> None:
        """Run the cells that `wanted` names, asking it again after each outcome, until all are in `seen`."""
        jobs = session.scheduler.jobs

        def propose(free: int, running: list[Position]) -> list[Position]:
            left = [place for place in wanted() if place not in self.seen]
            session.journal.emit(events.Remaining(len(left), len(left) // jobs()))
            return list(islice((place for place in left if place not in running), free))

        def record(place: Position, seen: Observation) -> None:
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
        """Check each outcome of forked and stored runs against a fresh process. Raises `ShortcutFailed`.

        What the script reads may have changed since a run was stored. That moves the first or last of a kind.
        """
        kinds: dict[tuple[Outcome, str, Shortcuts], list[Observation]] = {}
        for place in self.candidates:
            if (cell := self.seen.get(place)) and (taken := cell.shortcuts & _DOUBTED):
                kinds.setdefault((cell.outcome, cell.error, taken), []).append(cell)
        for (_, _, taken), (*others, last) in kinds.items():
            for cell in (*others[:1], last) if Shortcut.STORED in taken else (last,):
                session.prober.confirm(cell.candidate, cell)

    def _observed(self, session: Session, place: Position) -> Observation:
        started, candidate = time.monotonic(), self.candidates[place]
        seen = session.certainty.decide(session.prober, candidate, "sweep")
        # The script may need a port or a GPU to itself, so a failure counts only if it shows alone.
        if seen.outcome != Outcome.PASS and Shortcut.PARALLEL in seen.shortcuts:
            seen = session.prober.confirm(candidate, None)
        self._seconds.append(time.monotonic() - started)
        return seen
