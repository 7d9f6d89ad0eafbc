"""What the driver tells whoever listens. It knows no terminal; a listener may be called from any thread."""

from collections.abc import Callable
from dataclasses import dataclass

from firstbad.groups import Green
from firstbad.result import Change, Step


@dataclass(frozen=True)
class Stage:
    """A new part of the search begins."""

    text: str


@dataclass(frozen=True)
class Notice:
    """Something the user should know now, not at the end."""

    text: str


@dataclass(frozen=True)
class Busy:
    """Work on a candidate starts or, with `active` off, ends."""

    label: str
    active: bool


@dataclass(frozen=True)
class Observed:
    step: Step
    seconds: float


@dataclass(frozen=True)
class Remaining:
    candidates: int
    rounds: int  # of probes; an estimate


@dataclass(frozen=True)
class Tested:
    """How far a run of a test suite has got."""

    collected: int
    done: int
    failed: int  # with the files that could not be collected


@dataclass(frozen=True)
class Confirmed:
    """A boundary is known, and the search goes on below it."""

    change: Change
    workaround: str | None = None


@dataclass(frozen=True)
class Passed:
    """The exclusions for a suite are known, and the search goes on into the dependencies."""

    green: Green
    python: str  # the bad end's


Event = Confirmed | Passed | Stage | Notice | Busy | Observed | Remaining | Tested
Listener = Callable[[Event], None]
