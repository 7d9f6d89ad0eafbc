"""What a search has seen and said so far, for its result and for its listener."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from firstbad import events
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation
from firstbad.result import CommitInfo, Details, Patch, Purpose, Step
from firstbad.store.cache import digest
from firstbad.system.redact import redact
from firstbad.versions.requirements import Pins, is_url

_LOG_CHARACTERS = 20_000


@dataclass
class Journal:
    emit: events.Listener
    notes: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    commits: dict[str, CommitInfo] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)
    diffs: dict[str, str] = field(default_factory=dict)  # by `Cause.diff`
    patches: dict[str, Patch] = field(default_factory=dict)  # likewise
    repros: dict[str, str] = field(default_factory=dict)  # by `Operator.repro`
    held: Recipe | None = None  # the bad end's; steps list their pins against it
    _noticed: set[str] = field(default_factory=set)

    def stage(self, text: str) -> None:
        self.emit(events.Stage(redact(text)))

    def notice(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self.emit(events.Notice(redact(text)))

    def note(self, text: str) -> None:
        """A sentence for the result."""
        if (text := redact(text)) not in self.notes:
            self.notes.append(text)

    @contextlib.contextmanager
    def busy(self, label: str) -> Iterator[None]:
        self.emit(events.Busy(label, True))
        try:
            yield
        finally:
            self.emit(events.Busy(label, False))

    def record(self, observation: Observation, purpose: Purpose, seconds: float) -> None:
        self.steps.append(step := self.step(observation, purpose))
        self.emit(events.Observed(step, seconds))

    def step(self, observation: Observation, purpose: Purpose) -> Step:
        candidate, recipe, output = observation.candidate, observation.recipe, observation.run.output
        log = digest(output) if output.strip() else ""
        if log:
            self.logs[log] = output[-_LOG_CHARACTERS:]
        held = self.held.pins if self.held else recipe.pins
        names = sorted((held.keys() | recipe.pins.keys()) - {recipe.package}) if recipe.exact else []
        shown = storable(recipe.pins)
        return Step(
            package=recipe.package or "",
            level=candidate.level,
            candidate=candidate.name,
            outcome=observation.outcome,
            purpose=purpose,
            error=observation.error,
            python=recipe.python,
            moved={name: shown.get(name) for name in names if recipe.pins.get(name) != held.get(name)},
            shortcuts=tuple(sorted(map(str, observation.shortcuts))),
            yanked=candidate.yanked,
            log=log,
            repaired=bool(recipe.put_back) and candidate.level != "cause",
        )

    def details(self) -> Details:
        return Details(dict(self.commits), dict(self.logs), dict(self.diffs))


def storable(pins: Pins) -> Pins:
    """Return the pins without the addresses of direct requirements, which may be private."""
    return {name: "direct" if is_url(version) else version for name, version in pins.items()}
