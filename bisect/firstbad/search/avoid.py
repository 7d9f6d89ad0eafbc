"""Requirements that keep users to the versions that pass."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product

from packaging.version import Version

from firstbad.outcome import Outcome

_WORTH_A_WILDCARD = 3  # fewer versions than this are clearer by name


def avoiding(name: str, outcomes: Mapping[str, Outcome], published: Sequence[str] = ()) -> str | None:
    """The shortest requirement that admits every version that passes, and none of the others.

    `outcomes` is oldest first. `published` may hold more versions, which no wildcard is allowed to catch.
    None if nothing passes or nothing fails.
    """
    if not {Outcome.PASS, Outcome.FAILURE} <= set(outcomes.values()):
        return None
    versions, unsafe = list(outcomes), {version for version in outcomes if outcomes[version] != Outcome.PASS}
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


def working(names: Sequence[str], passed: Mapping[tuple[str, ...], bool]) -> list[tuple[str, ...]]:
    """Alternatives that together admit every cell that passed, and no other. The largest is first.

    `passed` has each cell of one or two axes, oldest first. An alternative has a requirement for each axis.
    """
    axes = [list(dict.fromkeys(place[n] for place in passed)) for n in range(len(names))]
    blocks = [(block, set(product(*block))) for block in _blocks(axes, passed)]
    left, chosen = {place for place in passed if passed[place]}, []
    while left:
        block, cells = max(reversed(blocks), key=lambda item: (len(item[1] & left), len(item[1])))
        chosen.append(tuple(map(_spanning, names, block)))
        left -= cells
    return chosen


def _blocks(axes: list[list[str]], passed: Mapping[tuple[str, ...], bool]) -> Iterator[list[list[str]]]:
    """Stretches of each axis whose cells all pass, and that are as long on the last axis as can be."""
    *rows, columns = axes
    for start in range(len(rows[0])) if rows else [0]:
        good = set(columns)
        for end in range(start, len(rows[0])) if rows else [0]:
            good = {column for column in good if passed[(*(axis[end] for axis in rows), column)]}
            for is_good, stretch in groupby(columns, good.__contains__):
                if is_good:
                    yield [*(axis[start : end + 1] for axis in rows), list(stretch)]


def _spanning(name: str, versions: Sequence[str]) -> str:
    """Return a requirement for these versions, closed on both sides: nothing is known beyond the sweep."""
    first, last = Version(versions[0]), Version(versions[-1])
    if name == "python":
        return f"python>={first},<{last.major}.{last.minor + 1}"
    return f"{name}=={first}" if first == last else f"{name}>={first.public},<={last.public}"


def _series(version: str) -> str:
    number = Version(version)
    return f"{f'{number.epoch}!' if number.epoch else ''}{number.major}.{number.minor}"
