"""What a sweep's cells say about which versions to use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from firstbad.outcome import Outcome
from firstbad.search.avoid import avoiding, working
from firstbad.tasks.axes import Axis
from firstbad.tasks.cells import Position

Outcomes = Mapping[Position, Outcome]  # a cell that is missing is not known to pass

_FAILING = (Outcome.FAILURE, Outcome.ANOTHER)


def works(axes: Sequence[Axis], outcomes: Outcomes) -> tuple[tuple[str, ...], ...]:
    passed = {place: outcomes.get(place) == Outcome.PASS for place in product(*(a.versions for a in axes))}
    return tuple(working([axis.name for axis in axes], passed))


def avoid(axes: Sequence[Axis], outcomes: Outcomes) -> Iterator[str]:
    """Yield requirements that avoid the failure.

    Each is safe alone: a version that it admits passes beside every version of the other axis.
    """
    for n, axis in enumerate(axes) if Outcome.FAILURE in outcomes.values() else ():
        along = dict.fromkeys(axis.versions, Outcome.PASS)
        for place in product(*(axis.versions for axis in axes)):
            if outcomes.get(place) != Outcome.PASS:
                along[place[n]] = Outcome.FAILURE
        if requirement := avoiding(axis.name, along, list(axis.published)):
            yield requirement


def loose_bounds(
    axes: Sequence[Axis], outcomes: Outcomes, requires: Callable[[Position, int], bool]
) -> list[str]:
    """Where a package allows versions of its requirement that all fail, below or above those that pass.

    `requires` says whether, in a cell that was installed, the package of an axis requires the other's.
    """
    found: dict[tuple[str, str], list[str]] = {}
    for n, (own, other) in enumerate((axes, axes[::-1]) if len(axes) == 2 else ()):
        for version in own.versions:
            row = [
                (version, other_version) if n == 0 else (other_version, version)
                for other_version in other.versions
            ]
            passing = [at for at, place in enumerate(row) if outcomes.get(place) == Outcome.PASS]
            if not passing:
                continue
            first, last = passing[0], passing[-1]
            for beyond, bound in (
                (row[:first], f">={other.versions[first]}"),
                (row[last + 1 :], f"<={other.versions[last]}"),
            ):
                failing = [place for place in beyond if outcomes.get(place) in _FAILING]
                if any(requires(place, n) for place in failing):
                    span = " to ".join(dict.fromkeys(place[1 - n] for place in (failing[0], failing[-1])))
                    told = f"allows {other.name} {span}, but this script needs {other.name}{bound}"
                    found.setdefault((own.name, told), []).append(version)
    return [
        f"{name} {', '.join(versions)}: the declared requirement {told}."
        for (name, told), versions in found.items()
    ]
