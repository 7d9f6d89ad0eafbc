"""Shortcuts propose, and only a real run decides. One policy grants and withdraws them."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from firstbad.result import Level, Purpose

_STRIKES = 2  # other failures that a shortcut may invent before it is withdrawn


class Shortcut(StrEnum):
    """Ways in which a run is less than `python SCRIPT`, alone, in a real install."""

    STORED = "stored"  # by an earlier search
    LAID = "laid"  # the commit was not built
    FORKED = "forked"
    TRACED = "traced"
    PARALLEL = "parallel"  # another run overlapped it
    HURRIED = "hurried"  # it was given up on before the full timeout


Shortcuts = frozenset[Shortcut]
REAL: Shortcuts = frozenset()
# Runs with only these were made in this search, in a real install and a process of their own.
FRESH = frozenset({Shortcut.TRACED, Shortcut.PARALLEL})


class StartOver(Exception):
    """Runs have shown that the work must be done in another way. The session catches it."""


class Disagreement(StartOver):
    """Real runs of one candidate differ, so the failure is flaky."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.label = label


class SeedFound(StartOver):
    """With this hash seed, a flaky failure is steady."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.seed = seed


class ShortcutFailed(StartOver):
    """A real run contradicted one that took these shortcuts."""

    def __init__(self, shortcuts: Shortcuts, label: str) -> None:
        super().__init__(shortcuts, label)
        self.shortcuts = shortcuts
        self.label = label


@dataclass
class Policy:
    granted: Shortcuts
    everywhere: Shortcuts = REAL  # allowed even where an answer would rest on the run
    traces_ahead: bool = True  # else a trace takes a run of its own, once it is needed
    contradicted: bool = False
    disturbed: bool = False  # a run ended otherwise beside another than alone
    _strikes: Counter[Shortcut] = field(default_factory=Counter)

    def __contains__(self, shortcut: Shortcut) -> bool:
        return shortcut in self.granted

    @property
    def allows_concurrency(self) -> bool:
        """Whether two runs may be made at once, though the search itself makes one at a time."""
        return Shortcut.PARALLEL in self.granted and not (self.contradicted or self.disturbed)

    def allowed(self, purpose: Purpose, level: Level) -> Shortcuts:
        barred = set()
        if purpose in ("end", "newest", "swap", "workaround"):
            barred = {Shortcut.STORED, Shortcut.FORKED, Shortcut.HURRIED}
        # Traces guide the commit search, so only its ends need one.
        if not (self.traces_ahead and (purpose == "end" or (purpose, level) == ("search", "release"))):
            barred.add(Shortcut.TRACED)
        return self.granted - (barred - self.everywhere)

    def strike(self, taken: Shortcuts) -> None:
        """Count a run whose shortcuts caused another failure, and withdraw those that do so too often."""
        self._strikes.update(_likeliest(taken - {Shortcut.STORED}))
        self.granted -= {shortcut for shortcut, strikes in self._strikes.items() if strikes >= _STRIKES}

    def withdraw(self, mistake: ShortcutFailed) -> Shortcuts:
        withdrawn = _likeliest(mistake.shortcuts)
        self.granted -= withdrawn
        self.contradicted = True
        return withdrawn


def _likeliest(shortcuts: Shortcuts) -> Shortcuts:
    """Which of a misleading run's shortcuts to give up first: those that save the least."""
    return shortcuts & {Shortcut.STORED} or shortcuts - {Shortcut.LAID} or shortcuts
