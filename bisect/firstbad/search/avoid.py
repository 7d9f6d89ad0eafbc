"""The requirement that keeps users away from a failure."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from packaging.version import Version

from firstbad.outcome import Outcome

_WORTH_A_WILDCARD = 3  # fewer versions than this are clearer by name


def avoiding(name: str, outcomes: Mapping[str, Outcome], published: Sequence[str] = ()) -> str | None:
    """The shortest requirement that admits every version that passes, and none that may have the bug.

    `outcomes` is oldest first. `published` may hold more versions, which no wildcard is allowed to catch.
    None if nothing passes or nothing fails.
    """
    if not {Outcome.PASS, Outcome.FAILURE} <= set(outcomes.values()):
        return None
    versions, unsafe = list(outcomes), _unsafe(outcomes)
    safe = [n for n, version in enumerate(versions) if version not in unsafe]
    first, last = safe[0], safe[-1]
    # A stretch that reaches an edge of the sweep may go on beyond it, so it needs a bound.
    clauses = [f">={Version(versions[first]).public}"] if first else []
    between = [version for version in versions[first:last] if version in unsafe]
    for series, group in groupby(between, _series):
        members = list(group)
        whole = {version for version in (*versions, *published) if _series(version) == series} <= unsafe
        if name == "python" or (whole and len(members) >= _WORTH_A_WILDCARD):
            clauses.append(f"!={series}.*")
        else:
            clauses += (f"!={version}" for version in members)
    if last + 1 < len(versions):
        newest, next_up = Version(versions[last]), Version(versions[last + 1])
        # `<2.0` would shut out 2.0rc1 as well.
        alike = newest.is_prerelease and newest.base_version == next_up.base_version
        clauses.append(f"<={newest.public}" if alike else f"<{next_up.public}")
    return name + ",".join(clauses)


def _unsafe(outcomes: Mapping[str, Outcome]) -> set[str]:
    """Only a pass ends a bug, and untestable versions just before one may hide its beginning."""
    unsafe: set[str] = set()
    unknown: list[str] = []
    failing = False
    for version, outcome in outcomes.items():
        failing = outcome == Outcome.FAILURE or (failing and outcome != Outcome.PASS)
        if failing:
            unsafe.update(unknown, [version])
        unknown = [*unknown, version] if outcome == Outcome.UNTESTABLE else []
    return unsafe


def _series(version: str) -> str:
    number = Version(version)
    return f"{f'{number.epoch}!' if number.epoch else ''}{number.major}.{number.minor}"
