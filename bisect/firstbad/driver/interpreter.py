"""Choosing the Python for a search."""

import sys
from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from firstbad.driver.expense import needs_a_compiler, needs_long_build
from firstbad.driver.session import Session
from firstbad.envs.pythons import downloadable_pythons
from firstbad.errors import InputError
from firstbad.index.releases import Published, find_release
from firstbad.versions.moments import shifted
from firstbad.versions.pythons import admits, minor, released
from firstbad.versions.requirements import exact_version, name_of

_DAYS_UNTIL_WHEELS = 90  # after a Python comes out
_MOST_TRIED = 3


def choose_pythons(
    session: Session, needed: Sequence[Published], since: str | None = None, allowed: str = "", held: str = ""
) -> list[str]:
    """Rank the Pythons to try.

    Best first: with files for all that is needed, then nearest to `held`, or the newest as of `since`.

    Old code breaks on a new Python without saying so, while new code declares what it needs.
    """
    if session.settings.python and not held:
        return [session.settings.python]
    installed = session.runner.description.pythons
    wanted = SpecifierSet("" if held else session.case.requires_python) & SpecifierSet(allowed)
    known = {*installed, *([held] if held else downloadable_pythons())}
    if not (choices := [p for p in sorted(known, key=minor) if admits(wanted, p)]):
        raise InputError(
            f"No installed Python satisfies {wanted}.", "Install one, or choose one with --python."
        )
    pins = list(exact_pins(session).values())

    def merit(python: str) -> tuple[object, ...]:
        own, pinned = ([release.fit(python) for release in releases] for releases in (needed, pins))
        if held:
            return all(own), python == held, sum(map(bool, pinned)), -abs(minor(python) - minor(held))
        if since is None:
            timely = python == f"3.{sys.version_info.minor}", minor(python)
        else:
            existed = released(python) <= shifted(since, days=-_DAYS_UNTIL_WHEELS)
            timely = existed, minor(python) if existed else -minor(python)
        return list(map(bool, own + pinned)), python in installed, sum(own + pinned), timely

    best, *others = sorted(choices, key=merit, reverse=True)
    return [best, *(python for python in others if python in installed)][:_MOST_TRIED]


def other_pythons(session: Session, tried: str) -> list[str]:
    """Return the other installed Pythons that the case allows: older ones, nearest first, then newer."""
    wanted = SpecifierSet(session.case.requires_python)
    newer = [python for python in session.runner.description.pythons if minor(python) > minor(tried)]
    return [python for python in older_pythons(session, tried) + newer if admits(wanted, python)]


def older_pythons(session: Session, python: str) -> list[str]:
    """Return the installed ones, nearest first."""
    return [older for older in reversed(session.runner.description.pythons) if minor(older) < minor(python)]


def pythons_for(session: Session, releases: Sequence[Published], newest: str) -> list[str]:
    """Return the Pythons to try old releases on: `newest` unless it is hopeless, and the next with wheels."""
    known = [newest, *older_pythons(session, newest)]
    with_wheels = (
        python
        for python in known
        if all(release.fit(python) and not needs_a_compiler(release, python) for release in releases)
    )
    hopeless = any(not release.fit(newest) or needs_long_build(release, newest) for release in releases)
    return list(dict.fromkeys([*[newest] * (not hopeless), next(with_wheels, newest)]))


def exact_pins(session: Session) -> dict[str, Published]:
    """The releases that the case's requirements name with `==`."""
    wanted = {
        name_of(line): version for line in session.case.dependencies if (version := exact_version(line))
    }
    wanted.pop(session.settings.package or "", None)
    return {
        name: release
        for name, version in wanted.items()
        if (release := find_release(session.world.catalog.recent(name, [version]), version))
    }


def earliest_moment(session: Session) -> str:
    """Return the latest upload time among the case's exact pins.

    No resolution is dated before the upload of something that the case pins.
    """
    return max((release.uploaded for release in exact_pins(session).values() if release.uploaded), default="")
