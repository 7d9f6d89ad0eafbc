"""Where uv's own choice of a version is not the one that a search needs, and what to tell it instead.

uv sees an index as it is today: it passes over what has been yanked since, drops every file without an
upload time from a dated resolution, and takes `2.2+cu118` for `2.2`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from firstbad.envs.recipe import Recipe
from firstbad.history.catalog import Catalog
from firstbad.history.releases import Published, as_version, find_release, not_yet_yanked, uploaded_after
from firstbad.requirements import Pins, exact_version, name_of

_UNDATED = re.compile(r"`(\w[\w.-]*?)-\d[^`]*` is missing an upload date")
_CUT_OFF = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer")
_YANKED = re.compile(r"([A-Za-z0-9][\w.-]*)(?:\[\S*\])?(?:[<>=!~]\S*\s+|\s+)+w(?:as|ere) yanked")


@dataclass(frozen=True)
class Corrections:
    preferred: frozenset[str] = frozenset()  # pins; uv takes the highest that fits, even if it is yanked
    constraints: frozenset[str] = frozenset()
    exempt: frozenset[str] = frozenset()  # packages that the constraints date, and not uv

    def __or__(self, other: "Corrections") -> "Corrections":
        return Corrections(
            self.preferred | other.preferred, self.constraints | other.constraints, self.exempt | other.exempt
        )


def corrections(
    recipe: Recipe, wanted: Sequence[str], chosen: Pins, log: str, catalog: Catalog
) -> Corrections:
    """What one try teaches. It chose nothing if it failed."""
    exact = {name_of(line): version for line in wanted if (version := exact_version(line))}
    named, day = recipe.pins | exact, recipe.as_of
    moved = {name: v for name, v in chosen.items() if v[0] != "@" and v != named.get(name)}
    relabelled = {
        name for name, v in moved.items() if "+" in v and _public(v) == as_version(named.get(name, ""))
    }
    undated, yanked = _named_in(log, _UNDATED), _named_in(log, _YANKED)
    in_doubt = {*moved, *undated, *yanked, *_named_in(log, _CUT_OFF)} - exact.keys() if day else set()
    pages = catalog.recent_all(
        {name: [moved[name]] if name in moved else [] for name in in_doubt | relabelled}
    )

    builds = {name: find_release(pages[name], named[name]) for name in relabelled}
    found = Corrections(
        constraints=frozenset(f"{n}==={b.version}" for n, b in builds.items() if b and b.fit(recipe.python))
    )
    for name in in_doubt:
        assert day
        releases = pages[name]
        if name in undated or any(release.out_since for release in releases):
            later = frozenset(f"{name}!={release.version}" for release in uploaded_after(releases, day))
            found |= Corrections(constraints=later, exempt=frozenset({name}))
        if name in yanked or name in moved:
            offered = _offered_then(releases, day, above=moved.get(name))
            fitting = (f"{name}=={release.version}" for release in offered if release.fit(recipe.python))
            found |= Corrections(preferred=frozenset(fitting))
    return found


def _offered_then(releases: Sequence[Published], day: str, above: str | None) -> Iterator[Published]:
    """The releases that may have won over uv's choice, if one of them is yanked.

    Where uv found nothing to choose, any yanked release will do, however long ago it was replaced.
    """
    floor = as_version(above or "")
    higher = [r for r in releases if not r.number.is_prerelease and not (floor and r.number <= floor)]
    there = [release for release in higher if (release.uploaded or "") <= day]
    there = [r for r in there if not (r.yanked and floor) or not_yet_yanked(r, releases, day)]
    if any(release.yanked for release in there):
        yield from there


def _public(version: str) -> object:
    return as_version(version.partition("+")[0])


def _named_in(log: str, complaint: re.Pattern[str]) -> set[str]:
    return set(map(canonicalize_name, complaint.findall(log)))
