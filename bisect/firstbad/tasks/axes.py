"""The axes of a sweep, and the candidate at each of its cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.driver.interpreter import choose_pythons
from firstbad.driver.session import Session
from firstbad.envs.pythons import downloadable_pythons
from firstbad.envs.recipe import Recipe, Release
from firstbad.errors import InputError
from firstbad.index.releases import Availability, Published, candidates_among, find_release, last_moment
from firstbad.observe.observation import Candidate
from firstbad.tasks.holding import Held
from firstbad.versions.moments import shifted
from firstbad.versions.pythons import PYTHON, admits, minor, released
from firstbad.versions.requirements import from_index, name_of, without

_HEAVY = 50e6  # bytes of a wheel that deserves a base for each of its versions
_DAYS_UNTIL_ALL_WHEELS = 365  # after a Python comes out


@dataclass(frozen=True)
class Axis:
    name: str
    versions: tuple[str, ...]  # oldest first
    published: Mapping[str, Published] = field(default_factory=dict)  # all of a package's, by version

    def weight(self, python: str) -> float:
        """How much is fetched when this axis moves on. Another Python replaces everything."""
        if self.name == PYTHON:
            return math.inf
        return max(self.published[version].size(python) for version in self.versions)


def read_axes(session: Session, package: str | None) -> list[Axis]:
    over = session.settings.over or tuple(filter(None, [package]))
    names = list(map(name_of, over))
    if not over:
        raise InputError(f"{session.case.name} names no package to sweep.", "Give one with --over.")
    if len(names) > 2 or len(set(names)) < len(names):
        raise InputError(
            f"A sweep cannot go over {' and '.join(names)}.",
            "Give one axis or two different ones, as in --over 'peft>=0.6,<0.9' --over torch.",
        )
    if not session.settings.over:
        return [_releases(session, names[0], _within_ends(session, names[0]))]
    return [
        _pythons(session, wanted) if name == PYTHON else _releases(session, name, wanted)
        for name, wanted in zip(names, (Requirement(line).specifier for line in over), strict=True)
    ]


def candidate_at(session: Session, held: Held, axes: Sequence[Axis], versions: Sequence[str]) -> Candidate:
    """The bad end with each axis moved, and all else held as far as that allows."""
    place = dict(zip((axis.name for axis in axes), versions, strict=True))
    releases = {axis.name: axis.published[place[axis.name]] for axis in axes if axis.name != PYTHON}
    candidate = _starting_point(held, place)
    recipe = candidate.recipe
    needed = dict(releases)
    if held.subject and isinstance(recipe.source, Release):
        needed[held.subject.name] = held.subject.project.by_version[recipe.source.version]
    python = place.get(PYTHON) or choose_pythons(session, list(needed.values()), held=recipe.python)[0]
    moved = [axis for axis in axes if axis.name not in (PYTHON, recipe.package)]
    # No resolution may be dated before what it must install, or before this Python had wheels.
    days = [last_moment(releases[axis.name], list(axis.published.values())) for axis in moved]
    if python != recipe.python:
        days.append(shifted(released(python), days=_DAYS_UNTIL_ALL_WHEELS))

    def placed(recipe: Recipe) -> Recipe:
        moments = [recipe.as_of, *([] if session.settings.as_of else days)]
        requirements = without(recipe.requirements, [axis.name for axis in moved])
        requirements += tuple(_pinned_at(recipe, axis.name, place[axis.name]) for axis in moved)
        return replace(
            recipe,
            python=python,
            requirements=requirements,
            pins=recipe.pins if python == recipe.python else _with_wheels(session, recipe, python),
            as_of=max(filter(None, moments)) if all(moments) else None,
            exact=False,
        )

    fileless = [f"{name} {release.version}" for name, release in needed.items() if not release.fit(python)]
    beside = [f"{name} {version}" for name, version in place.items() if name != recipe.package]
    return Candidate(
        name=", ".join([candidate.name, *beside] if recipe.package else beside),
        level="packages" if beside else "release",
        recipe=placed(recipe),
        own_day=candidate.own_day and placed(candidate.own_day),
        unfit=f"{fileless[0]} has no file for Python {python} on this platform" if fileless else "",
        yanked=any(release.yanked for release in releases.values()),
    )


def sharing_a_base(
    session: Session, axes: Sequence[Axis], candidates: dict[tuple[str, ...], Candidate]
) -> dict[tuple[str, ...], Candidate]:
    """Whatever moves within the grid goes on top of one base, so that torch is compiled and imported once."""
    corners = [candidates[place] for place in product(*((a.versions[0], a.versions[-1]) for a in axes))]
    if len(axes) < 2 or any(axis.weight(corners[0].recipe.python) > _HEAVY for axis in axes):
        return candidates
    recipes = session.scheduler.map(
        session.runner.resolved, [candidate.recipe for candidate in corners if not candidate.unfit]
    )
    pins = [set(recipe.pins.items()) for recipe in recipes if recipe]
    moving = {name for one in pins for other in pins for name, _ in one - other}
    on_top = tuple(sorted(moving | {axis.name for axis in axes}))
    return {
        place: replace(
            candidate,
            recipe=replace(candidate.recipe, on_top=on_top),
            own_day=candidate.own_day and replace(candidate.own_day, on_top=on_top),
        )
        for place, candidate in candidates.items()
    }


def _starting_point(held: Held, place: Mapping[str, str]) -> Candidate:
    subject, bad = held.subject, held.bad
    if subject and subject.name in place:
        return subject.candidate(place[subject.name])
    if subject and bad.recipe.package:
        return subject.candidate(bad.name)
    return replace(bad, own_day=replace(bad.recipe, pins={}))


def _pinned_at(recipe: Recipe, name: str, version: str) -> str:
    own = (Requirement(line) for line in recipe.requirements if name_of(line) == name)
    extras = ",".join(sorted({extra for requirement in own for extra in requirement.extras}))
    return f"{name}[{extras}]=={version}" if extras else f"{name}=={version}"


def _with_wheels(session: Session, recipe: Recipe, python: str) -> dict[str, str]:
    """The pins that another Python can keep. The rest would have to be compiled, so they may move."""
    pages = session.world.catalog.read_all(from_index(recipe.pins))
    found = {name: find_release(pages[name], recipe.pins[name]) for name in pages}
    lost = {name for name, release in found.items() if release and release.fit(python) != Availability.WHEEL}
    return {name: version for name, version in recipe.pins.items() if name not in lost}


def _releases(session: Session, name: str, wanted: SpecifierSet) -> Axis:
    published = session.world.catalog.require(name)
    pre = session.settings.pre or bool(wanted.prereleases)
    builds = candidates_among(published, pre=pre, like=[session.settings.bad or ""])
    chosen = [r.version for r in builds if wanted.contains(r.number, True)]
    if not chosen:
        raise InputError(
            f"No release of {name} is {wanted}.",
            f"They go from {published[0].version} to {published[-1].version}.",
        )
    if session.settings.newest_patch:
        chosen = list({Version(version).release[:2]: version for version in chosen}.values())
    return Axis(name, tuple(chosen), {release.version: release for release in published})


def _within_ends(session: Session, name: str) -> SpecifierSet:
    """Two releases as ends close the range, except on the side where `find` looks beyond them."""
    settings, published = session.settings, session.world.catalog.require(name)
    good, bad = (find_release(published, end or "") for end in (settings.good, settings.bad))
    if not (good and bad):
        return SpecifierSet()
    if good.number < bad.number:
        low, high, open_ended = f">={good.number.public}", f"<={bad.number.public}", ("fix", "both")
        return SpecifierSet(low if settings.find in open_ended else f"{low},{high}")
    low, high = f">={bad.number.public}", f"<={good.number.public}"
    return SpecifierSet(high if settings.find in ("break", "both") else f"{low},{high}")


def _pythons(session: Session, wanted: SpecifierSet) -> Axis:
    declared = SpecifierSet("" if wanted else session.case.requires_python)
    available = sorted({*session.runner.description.pythons, *downloadable_pythons()}, key=minor)
    chosen = [python for python in available if python in wanted and admits(declared, python)]
    if not chosen:
        raise InputError(f"No Python here is {wanted or declared}.", f"There are: {', '.join(available)}.")
    return Axis(PYTHON, tuple(chosen))
