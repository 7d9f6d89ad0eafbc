"""Running sets of parts: each mixture once, and within a budget."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from firstbad.cause.comparison import Files
from firstbad.cause.needs import PartDependencies
from firstbad.cause.parts import Part
from firstbad.outcome import Outcome

_LEAST_SECONDS = 0.2  # that a mixture is charged, since it is also written into a copy of the install


@dataclass(frozen=True)
class Mixture:
    files: Files
    label: str  # names its parts, for progress


@dataclass(frozen=True)
class Tried:
    outcome: Outcome
    error: str = ""
    output: str = ""
    real: bool = True  # no shortcut was taken
    seconds: float = 0  # as its run recorded them
    requires: tuple[str, ...] = ()  # pins that it was given, since it imports what its side lacks

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS


class MixtureRunner(Protocol):
    def __call__(self, mixtures: Sequence[Mixture], *, real: bool) -> Sequence[Tried]:
        """Run the script on one side with each mixture written into it. `real` asks for fresh, plain runs."""


class OutOfBudget(Exception):
    pass


@dataclass
class RunBudget:
    """A limit on the script's total time, with a minimum number of mixtures however slow they are.

    No clock is read: a stored run is charged like a new one, so a continued search takes the same path.
    """

    runs: float = math.inf
    seconds: float = 0
    _runs_spent: int = 0
    _seconds_spent: float = 0

    def more(self, share: float) -> "RunBudget":
        """Return a new budget that is this share of the whole of this one."""
        return RunBudget(self.runs * share, self.seconds * share)

    def spend(self, tried: Sequence[Tried]) -> None:
        self._runs_spent += len(tried)
        self._seconds_spent += sum(max(mixture.seconds, _LEAST_SECONDS) for mixture in tried)

    @property
    def share_spent(self) -> float:
        amounts = (self._runs_spent, self.runs), (self._seconds_spent, self.seconds)
        return min((spent / allowed for spent, allowed in amounts if allowed), default=1)

    @property
    def is_spent(self) -> bool:
        return self.share_spent >= 1


class Mixtures:
    def __init__(
        self,
        needs: PartDependencies,
        oracle: MixtureRunner,
        budget: RunBudget,
        unmixed: Outcome = Outcome.FAILURE,
    ) -> None:
        self._needs, self._oracle, self.budget = needs, oracle, budget
        self._known: dict[object, Tried] = {_key({}): Tried(unmixed)}

    @contextlib.contextmanager
    def allowance(self, share: float) -> Iterator[None]:
        """Run a step that may be cut short, on a budget of its own."""
        budget, self.budget = self.budget, self.budget.more(share)
        try:
            with contextlib.suppress(OutOfBudget):
                yield
        finally:
            self.budget = budget

    def one(self, parts: Sequence[Part]) -> Tried:
        return self.many([parts])[0]

    def many(self, sets: Sequence[Sequence[Part]], *, real: bool = False) -> list[Tried]:
        mixtures = [Mixture(self._needs.files(parts), _label(parts)) for parts in sets]
        for parts, mixture in zip(sets, mixtures, strict=True):
            key = _key(mixture.files)
            if key not in self._known and self._needs.comparison.is_garbled(parts, mixture.files):
                self._known[key] = Tried(Outcome.UNTESTABLE)
        return self.run(mixtures, real=real)

    def run(self, mixtures: Sequence[Mixture], *, real: bool = False) -> list[Tried]:
        """Run the mixtures concurrently, but for those that are known.

        A proof, once begun, is finished whatever the budget.
        """
        wanted = {}
        for mixture in mixtures:
            known = self._known.get(key := _key(mixture.files))
            if known is None or (real and not known.real):
                wanted[key] = mixture
        if wanted:
            if self.budget.is_spent and not real:
                raise OutOfBudget
            tried = self._oracle([*wanted.values()], real=real)
            self.budget.spend(tried)
            self._known.update(zip(wanted, tried, strict=True))
        return [self._known[_key(mixture.files)] for mixture in mixtures]

    def again(self, parts: Sequence[Part]) -> Tried:
        """Make a new, real run of a mixture, whatever is known of it."""
        self._known.pop(_key(self._needs.files(parts)), None)
        return self.many([parts], real=True)[0]


def _key(files: Files) -> object:
    return frozenset((path, data if data is None else hash(data)) for path, data in files.items())


def _label(parts: Sequence[Part]) -> str:
    first = "".join(part.name or part.file for part in parts[:1])
    if len(parts) == 1 and parts[0].name and parts[0].lines:
        first += f", line {parts[0].start + 1}"
    more = f" and {len(parts) - 1} more part{'s' * (len(parts) > 2)}" * (len(parts) > 1)
    return f"with the passing side's {first}{more}" if parts else "as it is"
