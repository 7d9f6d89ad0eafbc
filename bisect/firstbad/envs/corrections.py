"""Where uv's own choice of a version is not the one that a search needs, and what to tell it instead.

uv sees an index as it is today: it passes over what has been yanked since, drops every file without an
upload time from a dated resolution, and takes `2.2+cu118` for `2.2`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from firstbad.envs.recipe import Recipe
from firstbad.index.catalog import Catalog
from firstbad.index.releases import Published, as_version, find_release, not_yet_yanked, uploaded_after
from firstbad.versions.requirements import Pins, exact_version, from_index, name_of

# Reading every package's page would cost ten times the resolution, so uv's log says which to read.
TELL_CHOICES = {"RUST_LOG": "uv_resolver=debug"}
_SOUGHT = re.compile(r"Searching for a compatible version of ([\w.-]+)")
_SELECTED = re.compile(r"Selecting: ([\w.-]+)")
_UNDATED = re.compile(r"`(\w[\w.-]{0,200}?)-\d[^`\s]*+` is missing an upload date")
_CUT_OFF = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer")
_YANKED = re.compile(r"(?<!\S)(\w[\w.-]*+)\S*+\s++w(?:as|ere) yanked")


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
    chosen = from_index(chosen)
    found = _as_named(recipe.pins | exact, chosen, recipe.python, catalog)
    if recipe.as_of is None:
        return found
    undated, stuck = _named_in(log, _UNDATED), _named_in(log, _YANKED)
    passed_over = set(Counter(_SOUGHT.findall(log)) - Counter(_SELECTED.findall(log)))
    pytorchs = {name for name, version in chosen.items() if "+" in version or "torch" in name}
    doubtful = (undated | stuck | passed_over | pytorchs | _named_in(log, _CUT_OFF)) - exact.keys()
    pages = catalog.recent_all({name: [chosen[name]] if name in chosen else [] for name in doubtful})
    for name, releases in pages.items():
        if name in undated or any(release.out_since for release in releases):
            later = (f"{name}!={release.version}" for release in uploaded_after(releases, recipe.as_of))
            found |= Corrections(constraints=frozenset(later), exempt=frozenset({name}))
        if name in stuck | passed_over:
            offered = _from_first_yanked(releases, recipe.as_of, chosen.get(name), stuck=name in stuck)
            fitting = (f"{name}=={release.version}" for release in offered if release.fit(recipe.python))
            found |= Corrections(preferred=frozenset(fitting))
    return found


def _as_named(named: Pins, chosen: Pins, python: str, catalog: Catalog) -> Corrections:
    """Where uv chose `2.2+cu118` for `2.2`, although that very build fits."""
    labelled = {name: as_version(version.split("+")[0]) for name, version in chosen.items() if "+" in version}
    others = {name: [chosen[name]] for name in labelled if labelled[name] == as_version(named.get(name, ""))}
    builds = {name: find_release(page, named[name]) for name, page in catalog.recent_all(others).items()}
    fitting = (f"{name}==={build.version}" for name, build in builds.items() if build and build.fit(python))
    return Corrections(constraints=frozenset(fitting))


def _from_first_yanked(
    releases: Sequence[Published], day: str, chosen: str | None, *, stuck: bool
) -> list[Published]:
    """The yanked releases that would have won over uv's choice on that day, and those that would beat them.

    Where uv is `stuck` without one, any will do, however long ago it was replaced.
    """
    floor = as_version(chosen or "")
    higher = [r for r in releases if not r.number.is_prerelease and not (floor and r.number <= floor)]
    there = [release for release in higher if (release.uploaded or "") <= day]
    offered = (r for r in there if stuck or not r.yanked or not_yet_yanked(r, releases, day))
    return list(itertools.dropwhile(lambda release: not release.yanked, offered))


def _named_in(log: str, complaint: re.Pattern[str]) -> set[str]:
    return set(map(canonicalize_name, complaint.findall(log)))
