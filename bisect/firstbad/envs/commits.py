"""What a recipe takes from commits: the package, the others it names, their local packages and siblings.

A sibling is a project in the same commit, of which a version is required that no index has.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from firstbad.envs.build import Built, built
from firstbad.envs.checkout import has_project
from firstbad.envs.recipe import Commit, Recipe, Untestable
from firstbad.envs.uv import Uv
from firstbad.versions.requirements import applicable, name_of, without


@dataclass(frozen=True)
class Builds:
    by_package: dict[str, Built]
    requires: tuple[str, ...]  # what they require of packages from the indexes
    local: frozenset[str]  # what no index may supply, whether or not it is installed


@contextlib.contextmanager
def builds(recipe: Recipe, uv: Uv, lacking: Callable[[str], bool], *, share: bool) -> Iterator[Builds]:
    """Hold them. A sibling is looked for where a requirement is `lacking`."""
    commits = dict(recipe.others)
    wanted = [*commits]
    if recipe.package and isinstance(recipe.source, Commit):
        commits[recipe.package] = recipe.source
        wanted.append(f"{recipe.package}[{','.join(recipe.extras)}]")
    local: dict[str, Commit | None] = {}
    urls: dict[str, str] = {}
    for commit in commits.values():
        local |= commit.local | commit.members
        urls |= commit.urls
        wanted += commit.requires
    commits = {name: commit for name, commit in local.items() if commit and name != recipe.package} | commits
    wanted += (line for line in recipe.requirements if name_of(line) in commits)
    found: dict[str, Built] = {}
    with contextlib.ExitStack() as held:
        for line in wanted:  # grows by what each build requires
            if (name := name_of(line)) not in commits:
                continue
            if name not in found:
                own = replace(recipe, package=name)
                found[name] = held.enter_context(built(own, commits[name], uv, share=share))
            if not found[name].wheel or (recipe.no_deps and name == recipe.package):
                continue
            for need in applicable(found[name].requires(), name, Requirement(line).extras, recipe.python):
                other = name_of(need)
                if other in local and not local[other]:
                    raise Untestable(f"{name} requires the local package {other}, which was not found")
                taken = other in commits or other == recipe.package or Requirement(need).url
                if not taken and lacking(need) and has_project(commits[name], other):
                    commits[other] = replace(commits[name], subdirectory=None, build=None, build_with={})
                    wanted += [line for line in wanted if name_of(line) == other]  # passed over before
                wanted += [need] if need not in wanted else []
        requires = without(wanted, commits)
        # A requirement that gives a URL of its own keeps it.
        lines = (*requires, *recipe.requirements)
        by_name = {*map(name_of, lines)} - {name_of(line) for line in lines if Requirement(line).url}
        direct = (f"{name} @ {url}" for name, url in urls.items() if name in by_name)
        yield Builds(found, (*requires, *direct), frozenset(local))


def builds_of_exact(recipe: Recipe, uv: Uv, *, share: bool) -> contextlib.AbstractContextManager[Builds]:
    """Provide the builds that an exact recipe needs. Resolving has left the siblings out of the pins."""
    return builds(recipe, uv, lambda line: name_of(line) not in recipe.pins, share=share)
