"""What goes into a search and what comes out."""

from dataclasses import dataclass

from firstbad.outcome import Direction, Outcome, Status


@dataclass(frozen=True)
class Judgement:
    """What a probe showed."""

    outcome: Outcome
    reworded: bool = False  # another failure from the same statement of the script, and not in an import
    error: str = ""  # tells one stretch from the next


@dataclass(frozen=True)
class Flaky:
    """The failure shows only in some runs."""

    confidence: float = 0.95  # in the whole answer, which includes that the two sides differ at all
    max_runs: int = 400
    aim: float = 0  # a higher confidence to go on to, while runs are left


@dataclass(frozen=True)
class Answer:
    """Where the boundary is.

    When it is found, `before` is the first parent of `after`. When it is narrowed, `after` is None,
    `candidates` lists all that it could be, oldest first, and `before` is the old side just below them.
    """

    status: Status
    direction: Direction | None = None
    before: str | None = None
    after: str | None = None
    candidates: tuple[str, ...] = ()
    error_changed_at: str | None = None
    confidence: float | None = None


def sides(fix: bool) -> tuple[Outcome, Outcome]:
    """The outcomes of the old side and of the new."""
    return (Outcome.FAILURE, Outcome.PASS) if fix else (Outcome.PASS, Outcome.FAILURE)
