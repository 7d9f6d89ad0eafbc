"""The driver's nouns."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from firstbad.envs.recipe import Recipe
from firstbad.history.guess import Executed
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.probe.signature import Signature
from firstbad.result import Level
from firstbad.search import Seen


class Shortcut(StrEnum):
    """Ways in which a run is less than `python SCRIPT`, alone, in a real install. They only propose."""

    STORED = "stored"  # by an earlier search
    LAID = "laid"  # the commit was not built
    FORKED = "forked"
    TRACED = "traced"
    PARALLEL = "parallel"  # another run overlapped it
    HURRIED = "hurried"  # it was given up on before the full timeout


Shortcuts = frozenset[Shortcut]
REAL: Shortcuts = frozenset()


@dataclass(frozen=True)
class Candidate:
    name: str  # a version, a commit hash, a day, or a description of a mixed environment
    level: Level
    recipe: Recipe
    own_day: Recipe | None = None  # with the dependencies of its own day, if that is worth a try
    laid: Callable[[], Recipe | None] | None = None
    unfit: str = ""  # why it cannot be installed here, known without trying
    yanked: bool = False

    @property
    def label(self) -> str:
        name = self.name[:10] if self.level == "commit" else self.name
        return f"{self.recipe.package} {name}" if self.recipe.package else name


@dataclass(frozen=True)
class Trial:
    """A run, and how it came about."""

    recipe: Recipe  # exact, unless it did not resolve
    run: Run
    shortcuts: Shortcuts = REAL

    @property
    def crowded(self) -> bool:
        return Shortcut.PARALLEL in self.shortcuts


@dataclass(frozen=True)
class Observation:
    """A judged trial."""

    candidate: Candidate
    trial: Trial
    seen: Seen
    signature: Signature | None = None
    of_own_day: bool = False
    confirmed: bool = False  # a real run that bore out what earlier runs had pointed to
    trace: Executed | None = None  # of this run, or of the one that it confirmed

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def outcome(self) -> Outcome:
        return self.seen.outcome

    @property
    def recipe(self) -> Recipe:
        return self.trial.recipe

    @property
    def run(self) -> Run:
        return self.trial.run

    def __str__(self) -> str:
        verb = {Outcome.PASS: "passes", Outcome.UNTESTABLE: "cannot be tested"}.get(self.outcome, "fails")
        return f"{self.candidate.label} {verb}" + (f" ({self.seen.error})" if self.seen.error else "")


class Verdict(Exception):
    """The search ends here, and names no culprit."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason


class NoCommit(Exception):
    """The commits cannot answer, and the message says why. The releases' answer stands."""


class Misled(Exception):
    """A real run contradicted one that took these shortcuts. The search starts over without them."""

    def __init__(self, shortcuts: Shortcuts, label: str) -> None:
        super().__init__(shortcuts, label)
        self.shortcuts = shortcuts
        self.label = label
