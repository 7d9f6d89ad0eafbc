"""Turning the copy of today's files into the tree under test, with the installed code in its place."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import stat
import sys
import sysconfig

from .plan import CHANGES, HOME, LaunchPlan


def apply_changes(plan: LaunchPlan) -> None:
    """Write and delete the files in which the commit differs. Each change is git's mode and the content."""
    with open(os.path.join(HOME, CHANGES), "rb") as file:
        changes: dict[str, tuple[int, bytes] | None] = pickle.load(file)
    for name in changes:
        _remove(plan.path(name), plan.path())
    # Links come last, so that nothing is written through one.
    written = [(name, *change) for name, change in changes.items() if change]
    for name, mode, content in sorted(written, key=lambda change: stat.S_ISLNK(change[1])):
        path = plan.path(name)
        with contextlib.suppress(FileExistsError, NotADirectoryError):  # one of today's tests is in the way
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if stat.S_ISLNK(mode):
                os.symlink(os.fsdecode(content), path)
            else:
                with open(path, "xb") as target:
                    target.write(content)
                os.chmod(path, stat.S_IMODE(mode))
    os.makedirs(plan.path(plan.start), exist_ok=True)


def _remove(path: str, root: str) -> None:
    """Delete a path. An emptied folder goes too, or it would import as a namespace package."""
    with contextlib.suppress(OSError):
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
        path = os.path.dirname(path)
        while path != root:
            os.rmdir(path)
            path = os.path.dirname(path)


class InstalledCode:
    """Copies the installed code into the tree, which is then like an editable install of just that code."""

    def __init__(self, plan: LaunchPlan) -> None:
        self.folders: list[str] = []  # of the tree, to import from
        self._tests = set(map(plan.path, plan.tests))
        self._sources: list[tuple[str, str]] = []  # each installed module, and its copy
        # An install is in site-packages, or in a folder that a .pth file puts after it.
        entries = sys.path[: site_index() - 1 : -1]
        for target in filter(os.path.exists, map(plan.path, plan.code)):
            folder, name = os.path.split(target)
            source = next(filter(os.path.exists, (os.path.join(entry, name) for entry in entries)), None)
            if source:
                self._copy(source, target, shared=True)
                self.folders += [folder] if folder not in self.folders else []

    def _copy(self, source: str, target: str, shared: bool) -> None:
        """Copy installed code into the tree.

        Other packages install into a `shared` folder too, as into that of a namespace package.
        """
        if target in self._tests or os.path.islink(target):
            return
        if os.path.isfile(source):
            shutil.copy2(source, target)  # with its time, for which its bytecode is valid
            if source.endswith(".py"):
                self._sources.append((source, target))
                _copy_bytecode(source, target)
        elif os.path.isdir(source) and (os.path.isdir(target) or not shared):
            os.makedirs(target, exist_ok=True)
            shared = shared and not os.path.exists(os.path.join(source, "__init__.py"))
            for name in set(os.listdir(source)) - {"__pycache__"}:
                self._copy(os.path.join(source, name), os.path.join(target, name), shared)

    def keep_bytecode(self) -> None:
        """Leave it where an import from the install would have, for later runs."""
        for source, target in self._sources:
            _copy_bytecode(target, source)


def site_index() -> int:
    """Return the place of site-packages in `sys.path`."""
    site = os.path.join(sys.prefix, "lib", f"python{sysconfig.get_python_version()}", "site-packages")
    return sys.path.index(site)


def _copy_bytecode(source: str, target: str) -> None:
    old, new = map(_bytecode_of, (source, target))
    with contextlib.suppress(OSError):
        if os.path.exists(old) and not os.path.exists(new):
            os.makedirs(os.path.dirname(new), exist_ok=True)
            shutil.copyfile(old, f"{new}.{os.getpid()}")
            os.replace(f"{new}.{os.getpid()}", new)


def _bytecode_of(source: str) -> str:
    folder, name = os.path.split(source)
    return os.path.join(folder, "__pycache__", f"{name[:-2]}{sys.implementation.cache_tag}.pyc")
