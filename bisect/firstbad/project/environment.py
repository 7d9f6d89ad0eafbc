"""The environment in which a project's owner runs its tests."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from firstbad.pinned import Pinned
from firstbad.pinned.venvs import environment_named, is_ordinary, read_environment
from firstbad.project.worktree import WorkingTree

ANOTHERS = "does not have the project"


def folders_around(tree: WorkingTree) -> list[Path]:
    """The project's folder, and those above it in the repository."""
    return [folder for folder in (tree.folder, *tree.folder.parents) if folder.is_relative_to(tree.root)]


def local_environments(tree: WorkingTree) -> Iterator[Path]:
    """Return the active environment, and then those in the repository."""
    active = (os.environ.get(variable) for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    names = (os.environ.get("UV_PROJECT_ENVIRONMENT"), ".venv", "venv", "env")
    usual = (str(folder / name) for folder in folders_around(tree) for name in names if name)
    for name in dict.fromkeys(filter(None, [*active, *usual])):
        if prefix := environment_named(name, tree.folder):
            yield prefix


def why_unused(prefix: Path, tree: WorkingTree, name: str | None, needed: Collection[str]) -> str | None:
    """Say why the tests cannot have been run in an environment, if so.

    `name` is None for a project that cannot be installed. Without the project, it takes all that is `needed`.
    """
    if not is_ordinary(prefix):
        return "is not an environment of CPython with its GIL"
    installed = read_environment(prefix)
    missing = sorted(set(needed) - {*installed.pins, *installed.local})
    has_project = _has_project(installed, tree, name)
    if "pytest" in missing or (name and not has_project and "pytest" not in installed.pins):
        return "has no pytest" if has_project or prefix.is_relative_to(tree.root) else ANOTHERS
    if has_project:
        return None
    if prefix.is_relative_to(tree.root):
        return f"has no {missing[0]}" if missing else None if installed.pins else "is empty"
    has_all = not name and not missing and set(needed) - {"pytest"}
    return None if has_all else ANOTHERS


def _has_project(installed: Pinned, tree: WorkingTree, name: str | None) -> bool:
    """Tell whether an environment has the project installed from a folder.

    A release from an index is not the project: many an environment has click or requests.
    """
    folders = (Path(path).resolve() for path in installed.local.values())
    return name in installed.local or tree.folder.resolve() in folders
