"""How a tree maps to installed files, learnt from one real install. It lets other commits go unbuilt."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass

from firstbad.git.repository import Tree

NATIVE_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|cu|cuh|f|f90|go|zig)(\.in|\.tp|\.src)?$")
PACKAGING = re.compile(
    r"(^|/)(setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|meson\.build|\.gitignore|\w*(build|hatch)\w*\.(py|toml))$"
    r"|^requirements"
)


@dataclass(frozen=True)
class InstallLayout:
    installed: Tree
    prefixes: dict[str, str]  # top-level installed name -> the folder of the tree that holds it
    sources: Tree  # what its own commit had under those names, by installed path; some of it is left out
    native: Tree  # its commit's sources of compiled code

    def equals_tree(self, other: "InstallLayout") -> bool:
        """Whether nothing installed was generated or compiled, nor anything left out that the other has."""
        left_out = self.sources.keys() - self.installed.keys()
        return self.installed.items() <= self.sources.items() and left_out.isdisjoint(other.installed)

    def holds(self, path: str) -> bool:
        """Whether a path of the tree lies in the package."""
        return any(f"{path}/".startswith(f"{prefix}{top}/") for top, prefix in self.prefixes.items())

    def changes_for(self, tree: Tree) -> dict[str, str | None] | None:
        """What to write (a blob) or delete (None) to make the install that of `tree`; None if unclear."""
        prefixes = {top: _moved(top, prefix, tree) for top, prefix in self.prefixes.items()}
        sources = _sources(tree, {top: prefix for top, prefix in prefixes.items() if prefix is not None})
        if not sources:
            return None
        changes: dict[str, str | None] = {
            path: None for path in self.sources if path in self.installed and path not in sources
        }
        packed = {folder for path in self.installed for folder in folders_of(path)}
        unpacked = {folder for path in self.sources for folder in folders_of(path)} - packed
        left_out = {_suffix(path) for path in self.sources} - {_suffix(path) for path in self.installed}
        for path, blob in sources.items():
            if path in self.sources or path in self.installed:
                wanted = path in self.installed and blob != self.sources.get(path)
            else:
                wanted = _suffix(path) not in left_out and unpacked.isdisjoint(folders_of(path))
            if wanted:
                changes[path] = blob
        return changes


def learn_layout(installed: Tree, tree: Tree) -> InstallLayout:
    tops = {path.split("/")[0] for path in installed}
    prefixes = {top: prefix for top in tops if (prefix := _prefix_of(top, installed, tree)) is not None}
    return InstallLayout(installed, prefixes, _sources(tree, prefixes), native_sources(tree))


def native_sources(tree: Tree) -> Tree:
    return {path: blob for path, blob in tree.items() if NATIVE_SOURCE.search(path)}


def _prefix_of(top: str, installed: Tree, tree: Tree) -> str | None:
    """The folder (`src/`, or the root) that holds the most of the files installed under `top`."""
    votes = Counter[str]()
    for path in tree:
        start = f"/{path}/".find(f"/{top}/")
        while start >= 0:
            if path[start:] in installed:
                votes[path[:start]] += 2 if installed[path[start:]] == tree[path] else 1
            start = f"/{path}/".find(f"/{top}/", start + 1)
    return max(votes, key=lambda prefix: (votes[prefix], -len(prefix)), default=None)


def _moved(top: str, prefix: str, tree: Tree) -> str | None:
    """Return the folder of a tree that holds `top`. Projects move their code into and out of `src/`."""
    for folder in (prefix, "", "src/", "lib/"):
        if folder + top in tree or any(path.startswith(f"{folder}{top}/") for path in tree):
            return folder
    return None


def _sources(tree: Tree, prefixes: dict[str, str]) -> Tree:
    return {
        path.removeprefix(prefix): blob
        for top, prefix in prefixes.items()
        for path, blob in tree.items()
        if path == prefix + top or path.startswith(f"{prefix}{top}/")
        if ".." not in path.split("/")
    }


def folders_of(path: str) -> list[str]:
    """Return the folders that hold a relative path, outermost first."""
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1]
