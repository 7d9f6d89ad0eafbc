"""What `firstbad tests` found. These classes are its JSON format, field for field."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from firstbad.outcome import Status
from firstbad.result import FORMAT, Change


class Kind(StrEnum):
    """What a group's tests have in common."""

    COMMIT = "commit"  # of the project itself
    UNCOMMITTED = "uncommitted"
    DEPENDENCY = "dependency"
    LOCK = "lock"  # a commit that did nothing to them but move a dependency
    PYTHON = "python"
    ENVIRONMENT = "environment"  # they lack a module or a setting
    NEVER_PASSED = "never-passed"
    FLAKY = "flaky"
    NOT_REPRODUCED = "not-reproduced"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Group:
    tests: tuple[str, ...]  # pytest's ids; also of files that cannot be collected, and `.` for the command
    status: Status
    kind: Kind
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    error: str = ""  # the signature of the first test's failure
    workaround: str | None = None


@dataclass(frozen=True)
class Green:
    """A run of the whole suite, with the fewest exclusions that make the most of it pass."""

    requirements: tuple[str, ...]
    python: str
    passed: int
    still_red: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # those of their packages that nothing requires, so they must be installed
    replaced_pins: tuple[str, ...] = ()  # in place of the project's own `==` lines
    updates_kept: tuple[str, ...] = ()  # of the pins that were raised since the tests passed
    updates_held_back: tuple[str, ...] = ()  # the others, at the versions with which it ran
    for_tests: tuple[str, ...] = ()  # those of their packages that only the tests need
    diff: str = ""  # what --fix changes in the project
    fixed: bool = False  # it has
    refusal: str = ""  # why it cannot
    notes: tuple[str, ...] = ()  # what is left to do after it


@dataclass(frozen=True, kw_only=True)
class Suite:
    format: int = FORMAT
    status: Status
    groups: tuple[Group, ...] = ()
    green: Green | None = None  # None where no exclusion helps
    runs: int = 0
    project: str = ""
    notes: tuple[str, ...] = ()
    python: str = ""
    hardware: str = ""

    @property
    def is_unfinished(self) -> bool:
        """Whether it was stopped before any test was seen to fail."""
        return self.status == Status.NARROWED and not self.groups


def merged(groups: Iterable[Group]) -> tuple[Group, ...]:
    """One group for each culprit, the largest first, and those without a culprit last."""
    by_culprit: dict[object, Group] = {}
    for group in groups:
        places = [change.place for change in group.changes]
        key = (group.status, group.kind, *(places or group.notes))
        known = by_culprit.get(key)
        by_culprit[key] = _joined(known, group) if known else group
    return tuple(sorted(by_culprit.values(), key=lambda group: (not group.changes, -len(group.tests))))


def status_of(groups: Iterable[Group]) -> Status:
    statuses = {group.status for group in groups}
    if statuses <= {Status.NOT_REPRODUCED}:
        return Status.NOT_REPRODUCED
    if statuses <= {Status.FOUND, Status.NARROWED}:
        return Status.NARROWED if Status.NARROWED in statuses else Status.FOUND
    return Status.INCONCLUSIVE


def _joined(one: Group, other: Group) -> Group:
    return replace(
        one,
        tests=one.tests + other.tests,
        notes=tuple(dict.fromkeys(one.notes + other.notes)),
        workaround=one.workaround if one.workaround == other.workaround else None,
    )
