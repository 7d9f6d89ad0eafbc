"""What is known of chance's part in one program's failure. It outlasts a search that starts over."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from firstbad.cases.settings import Settings
from firstbad.observe.observation import Observation
from firstbad.observe.runner import installed
from firstbad.observe.shortcuts import Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.search.rates import Tally, chance_of_bad, patience
from firstbad.store.cache import digest

HASH_SEED = "PYTHONHASHSEED"
# Telling a candidate's side takes this part of the allowed doubt, as a search asks about several.
_DOUBT_FOR_A_SIDE = 0.2


@dataclass
class Samples:
    """Numbers the runs of each environment as they are stored, so that none is counted twice."""

    _numbers: dict[str, Iterator[int]] = field(
        default_factory=lambda: defaultdict(lambda: itertools.count(1))
    )
    _kept: dict[str, dict[int, tuple[Run, Shortcuts]]] = field(default_factory=lambda: defaultdict(dict))

    def next(self, environment: str) -> int:
        return next(self._numbers[environment])

    def keep(self, environment: str, number: int, run: Run, taken: Shortcuts) -> None:
        self._kept[environment][number] = run, taken

    def take(self, environment: str) -> list[tuple[Run, Shortcuts]]:
        """Take the runs that were kept. Each is given once."""
        return list(self._kept.pop(environment, {}).values())


@dataclass
class Chance:
    settings: Settings
    flaky: bool = False  # as the case says, or as runs have shown
    seed: str | None = None  # the hash seed with which the failure is steady
    seed_tested: bool = False
    starts_over: bool = False  # whether the work at hand can
    trusted: Shortcuts = frozenset()  # runs with these, made before it proved flaky, are evidence too
    samples: Samples = field(default_factory=Samples)
    repeating: float = 0  # seconds spent on repeats that nobody asked for
    _started: float = field(default_factory=time.monotonic)
    _sides: dict[str, tuple[bool, Tally]] = field(default_factory=dict)  # by environment; True: the bad side

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def tries(self) -> int:
        """The passes in a row that show that there is no failure, if nothing is known of its rate."""
        return min(patience(self.settings.confidence), self.settings.max_runs)

    def learn(self, observation: Observation, *, bad: bool) -> None:
        """Count an observation's runs towards the failure rate on its side."""
        self._sides[digest(installed(observation.recipe))] = bad, observation.tally

    def side(self, observations: Sequence[Observation]) -> Outcome | None:
        """The side that one candidate's runs belong to. None: run it again."""
        runs = Tally.of(seen.outcome for seen in observations)
        if not runs.runs:  # what is not the failure is taken for steady
            return observations[-1].outcome
        bad = chance_of_bad(runs, self._rate(bad=False), self._rate(bad=True))
        sure = min(bad, 1 - bad) <= (1 - self.settings.confidence) * _DOUBT_FOR_A_SIDE
        if not sure and len(observations) < self.tries:
            return None
        return Outcome.FAILURE if runs.failures and (bad > 0.5 or not runs.passes) else Outcome.PASS

    def side_of_good_end(self, observations: Sequence[Observation]) -> Outcome | None:
        """Return the good end's side, or None to run it again.

        It may fail too. One pass will do, as the search goes on to compare the rates.
        """
        last = observations[-1].outcome
        return None if last == Outcome.FAILURE and len(observations) < self.tries else last

    def _rate(self, *, bad: bool) -> Tally:
        tallies = [tally for side, tally in list(self._sides.values()) if side == bad]
        return functools.reduce(Tally.plus, tallies, Tally())
