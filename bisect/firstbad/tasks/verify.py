"""Whether a fresh result agrees with a stored one."""

from firstbad.outcome import Status
from firstbad.result import Boundary, Change, Result


def disagreements(stored: Result, fresh: Result) -> list[str]:
    """Describe how two results disagree. Only answers count, and only at the levels that both searched.

    What `check` has added may lie beyond the case's ends, so a fresh search need not find it.
    """
    found = [
        f"Only the new result has: {_describe(new)}." for new in fresh.changes if not _among(new, stored)
    ]
    found += (
        f"Only the stored result has: {_describe(old)}."
        for old in stored.changes
        if not old.noticed and not _among(old, fresh)
    )
    statuses = {stored.status, fresh.status}
    # Whether a boundary is exact has been compared with the boundary itself.
    explained = statuses == {Status.FOUND, Status.NARROWED} or (
        any(old.noticed for old in stored.changes) and Status.INCONCLUSIVE not in statuses
    )
    if len(statuses) > 1 and not explained:
        found.insert(0, f"The status was {stored.status}, and is now {fresh.status}.")
    return found


def _among(change: Change, result: Result) -> bool:
    def same(other: Change) -> bool:
        levels = [(change.release, other.release), (change.commit, other.commit)]
        shared = [ours == theirs for ours, theirs in levels if ours and theirs]
        alike = (change.package, change.direction) == (other.package, other.direction)
        return alike and bool(shared) and all(shared)

    return any(map(same, result.changes))


def _describe(change: Change) -> str:
    def between(boundary: Boundary) -> str:
        after = boundary.after or f"one of {len(boundary.candidates)}"
        return f"from {boundary.before or 'the start'} to {after}"

    levels = ", ".join(between(boundary) for boundary in (change.release, change.commit) if boundary)
    return f"{change.package} {change.direction} {levels}"
