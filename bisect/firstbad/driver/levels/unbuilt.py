"""Commits without builds: their files are laid over a real install, whose compiled parts they reuse."""

import functools
import itertools
import threading
from dataclasses import dataclass, replace

from firstbad.driver.project import Project
from firstbad.envs.installed import NATIVE_SUFFIXES
from firstbad.envs.recipe import Commit, Overlay, Recipe, Release, Untestable
from firstbad.git.layout import PACKAGING, InstallLayout, learn_layout, native_sources


@dataclass(frozen=True)
class _Template:
    source: Release | Commit
    layout: InstallLayout


class Unbuilt:
    def __init__(self, project: Project, held: Recipe, *, loads_native: bool) -> None:
        # `loads_native` is whether the script may use the package's compiled code at all.
        self._project = project
        self._repository = project.history
        exact = Recipe(held.python, held.indexes, (), project.name, pins=held.pins, exact=True)
        self._exact = functools.partial(replace, exact, others=held.others)
        self._loads_native = loads_native
        self._templates: list[_Template] = []
        self._built: list[Commit] = []  # those that had to be built, and so can serve as templates
        self._blobs: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def learn(self, source: Release | Commit, sha: str, installed: dict[str, str]) -> None:
        layout = learn_layout(installed, self._repository.tree(sha))
        if layout.prefixes:
            self._templates.append(_Template(source, layout))

    def recipe(self, commit: Commit) -> Recipe | None:
        """Return a recipe that overlays a commit on an install, or None if the commit needs a build."""
        if commit.members:  # a template would bring its own commit's local packages
            return None
        tree = self._repository.tree(commit.sha)
        native = native_sources(tree)
        with self._lock:
            if not self._templates:
                return None
            if not any(self._fits(template, native) for template in self._templates):
                self._learn_from_builds(commit, native)
            fitting = [template for template in self._templates if self._fits(template, native)]
            laid = [
                (template, files)
                for template in fitting
                if (files := template.layout.changes_for(tree)) is not None
            ]
            if not laid:
                return None
            sha = commit.sha if self._project.runs_in_its_tree else None
            return self._laid(*min(laid, key=lambda item: len(item[1])), sha=sha)

    @functools.cached_property
    def releases(self) -> list[_Template]:
        """Return the two releases, the older first, if each wheel equals its tree. Else none."""
        two = [template for template in self._templates if isinstance(template.source, Release)][::-1]
        pairs = itertools.permutations(template.layout for template in two)
        return two if len(two) == 2 and all(one.equals_tree(other) for one, other in pairs) else []

    def whole(self, parent: str, commit: str) -> dict[str, Recipe]:
        """Both sides of a commit that only edits files which both releases install; else nothing.

        Each lies over the release of the other side, so its metadata cannot be what makes the change.
        """
        (old, new), before, after = self.releases, *map(self._repository.tree, (parent, commit))
        changed = {path for path, _ in before.items() ^ after.items()}
        inside = {path for path in changed if old.layout.holds(path) or new.layout.holds(path)}
        shipped = {
            prefix + path
            for template in (old, new)
            for path in old.layout.installed.keys() & new.layout.installed.keys()
            if (prefix := template.layout.prefixes.get(path.partition("/")[0])) is not None
        }
        if (
            any(map(PACKAGING.search, changed - inside))
            or not inside <= shipped & before.keys() & after.keys()
        ):
            return {}
        with self._lock:
            recipes = {
                sha: recipe
                for sha, tree, template in ((parent, before, new), (commit, after, old))
                if (files := template.layout.changes_for(tree)) is not None
                if (recipe := self._laid(template, files, whole=True))
            }
        return recipes if len(recipes) == 2 else {}

    def _laid(
        self,
        template: _Template,
        files: dict[str, str | None],
        *,
        whole: bool = False,
        sha: str | None = None,
    ) -> Recipe | None:
        wanted = {blob for blob in files.values() if blob}
        self._blobs |= self._repository.blobs(wanted - self._blobs.keys())
        if not wanted <= self._blobs.keys():
            return None
        blobs = {blob: self._blobs[blob] for blob in wanted}
        if len(self._blobs) > 4 * len(blobs) + 1000:
            self._blobs = dict(blobs)
        return self._exact(source=Overlay(template.source, files, blobs, whole, sha))

    def _fits(self, template: _Template, native: dict[str, str]) -> bool:
        compiled = any(path.endswith(NATIVE_SUFFIXES) for path in template.layout.installed)
        return not (self._loads_native and compiled) or template.layout.native == native

    def _learn_from_builds(self, commit: Commit, native: dict[str, str]) -> None:
        for built in self._built:
            if built.sha != commit.sha and native_sources(self._repository.tree(built.sha)) == native:
                self._built.remove(built)
                try:
                    self.learn(built, built.sha, self._project.contents(self._exact(source=built)).files)
                except Untestable:
                    break
                return
        self._built.append(commit)
