"""The words that the search, the probes and the results share."""

from enum import StrEnum


class Outcome(StrEnum):
    """What one probe showed."""

    PASS = "pass"
    FAILURE = "failure"
    ANOTHER = "another-failure"
    UNTESTABLE = "untestable"


class Direction(StrEnum):
    """What happened at a boundary."""

    BROKE = "broke"
    APPEARED = "appeared"
    FIXED = "fixed"


class Status(StrEnum):
    """How a search ended."""

    FOUND = "found"
    UNFIXED = "unfixed"
    NARROWED = "narrowed"
    NOT_REPRODUCED = "not-reproduced"
    INCONCLUSIVE = "inconclusive"
