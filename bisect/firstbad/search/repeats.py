"""Which fresh runs are due at a boundary where no run has disagreed yet, and how sure it then is.

Such a boundary is wrong if its passing side passed by chance, or its failing side failed by chance. Nobody
knows how often failures are flaky, or at what rates, so nothing is assumed: the doubt is the chance of the
runs that were made, at the rate that makes them likeliest.
"""

import operator
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

from firstbad.outcome import Outcome

# Cheap runs go on to this, whatever was asked: one wrong culprit in twenty is too many.
AMPLE = 0.999
# Repeats may take this share of the time that the search has taken, or else so many seconds.
SHARE = 0.2
LEAST_SECONDS = 0.5
# A repeat must leave less than this part of the doubt. Those of one side alone soon leave more.
WORTHWHILE = 0.9


@dataclass(frozen=True)
class Agreement:
    """The fresh runs that bear a boundary out.

    A run that led the search to the boundary is not among them: whatever it had shown, the search would
    have ended beside such a run. The ends' runs are, as they could have refuted it, and so is each later
    run whose outcome the boundary foretold.
    """

    failures: int  # of the failing side
    passes: int  # of the passing side; where a merge has several, of the one that ran least
    other_failures: int = 0  # further from the boundary, such as the bad end's
    other_passes: int = 0

    @property
    def confidence(self) -> float:
        return 1 - max(self.doubts)

    @property
    def doubts(self) -> tuple[float, float]:
        """Return the chances that the passing side passed by luck, and that the other failed by luck."""
        return (
            _likeliest(self.failures + self.other_failures, self.passes),
            _likeliest(self.failures, self.passes + self.other_passes),
        )

    def plus(self, other: "Agreement") -> "Agreement":
        return Agreement(*map(operator.add, astuple(self), astuple(other)))

    def after(self, outcome: Outcome) -> "Agreement":
        if outcome is Outcome.PASS:
            return replace(self, passes=self.passes + 1)
        return replace(self, failures=self.failures + 1)


NO_RUNS = Agreement(0, 0)


def allowance(searching: float, repeating: float = 0) -> float:
    """The seconds for one boundary's repeats, after so many of searching and of other boundaries' repeats."""
    return max(SHARE * searching - repeating, LEAST_SECONDS)


def due(agreed: Agreement, costs: Mapping[Outcome, float], seconds: float, goal: float) -> list[Outcome]:
    """The sides to run again, the most telling first, until `goal` is reached or `seconds` are spent.

    `costs` holds the seconds that a run of the passing side takes, and of the failing side.
    """
    sides: list[Outcome] = []
    while agreed.confidence < goal:
        doubt = sum(agreed.doubts)
        left = {side: sum(agreed.after(side).doubts) / doubt for side in costs if costs[side] <= seconds}
        worth = {
            side: (1 - part) / max(costs[side], 1e-6) for side, part in left.items() if part < WORTHWHILE
        }
        if not worth:
            break
        sides.append(side := max(worth, key=worth.__getitem__))
        agreed, seconds = agreed.after(side), seconds - costs[side]
    return sides


def _likeliest(failures: int, passes: int) -> float:
    """The chance of these runs, at the rate that makes it highest."""
    rate = failures / (failures + passes or 1)
    return rate**failures * (1 - rate) ** passes
