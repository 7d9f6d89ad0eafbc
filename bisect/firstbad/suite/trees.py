"""The files that a run finds: a commit's own tree, with today's tests laid over it."""

import functools
import pickle
import posixpath
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from firstbad.git.layout import folders_of
from firstbad.git.repository import SUBMODULE, Repository
from firstbad.suite.today import Today, leads_outside

TreeChange = tuple[int, bytes] | None  # git's mode and the content; None deletes the file

_FILE = 0o100644
_PICKLE = 4  # the newest protocol of Python 3.7
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_SECTION = re.compile(
    rb"(?ms)^\[(?:tool[.:])?pytest(?:\.ini_options)?\].*?(?=^\[\[?[\w.:\"' -]+\]\]?[ \t]*(?:#[^\n]*)?\r?$|\Z)"
)
_FOR_READING = re.compile(r"docs?|\.github|.*\.(md|rst)")
_IN_LFS = b"version https://git-lfs"


class Trees:
    """Says how each commit's tree differs from the copy of today's. Paths start from the clone's root."""

    def __init__(self, today: Today, repository: Repository, from_wheel: Collection[str] = ()) -> None:
        # Of the packages `from_wheel`, a run gets only what is installed.
        self.today, self._repository, self.from_wheel = today, repository, frozenset(from_wheel)
        self._entries = repository.entries(today.tree.commit)
        self._submodules = {path for path, (mode, _) in self._entries.items() if mode == SUBMODULE}
        self._changes = functools.lru_cache(4)(self._changes_at)
        self._was_edited = functools.cache(self._has_edits)

    def packed(self, sha: str, deleted: list[str]) -> bytes:
        """Return the changes for the launcher. `deleted` files are missing from the install, on purpose."""
        code = self.today.tests.code
        homes = {posixpath.basename(path): posixpath.dirname(path) for path in code}
        gone = (posixpath.join(homes[top], path) for path in deleted if (top := path.split("/")[0]) in homes)
        removed = dict.fromkeys(path for path in gone if not self.is_todays(path))
        return pickle.dumps(self._changes(sha) | removed, _PICKLE)

    def is_todays(self, path: str) -> bool:
        """Tell whether a path is taken from today's tests.

        A submodule is the commit's wherever it lies, so that its bump can be found.
        """
        return path in self.today.tests and self._submodules.isdisjoint((path, *folders_of(path)))

    def are_alike(self, old: str, new: str, test: str) -> bool:
        """Whether two commits differ only in files that have no part in a run of this test."""
        differing = self._repository.entries(old).items() ^ self._repository.entries(new).items()
        return all(self._is_inert(path, test) for path, _ in differing)

    def _is_inert(self, path: str, test: str) -> bool:
        own, tests = posixpath.relpath(path, self.today.tree.subdirectory or "."), self.today.tests
        is_read = test.partition("::")[0] == own or any(map(tests.named_by_tests, (path, *folders_of(path))))
        is_for_reading = _FOR_READING.fullmatch(own.partition("/")[0]) and not (
            is_read or tests.is_code(path)
        )
        return bool(is_for_reading) or self.is_todays(path)

    def _changes_at(self, sha: str) -> dict[str, TreeChange]:
        today, theirs = self.today, self._laid_out_as_today(self._repository.entries(sha))
        differing = {path for path, (mode, _) in theirs.items() ^ self._entries.items() if mode != SUBMODULE}
        paths = [path for path in differing if today.has_place_for(path) and not self.is_todays(path)]
        written = {path: theirs[path] for path in paths if path in theirs and theirs[path][0] != SUBMODULE}
        blobs = self._repository.blobs(blob for _, blob in written.values())
        changes: dict[str, TreeChange] = {
            path: (stat.S_IFLNK, to.encode()) for path, to in today.links.items()
        }
        changes |= {path: None for path in paths if path not in written and not self._came_for_tests(path)}
        for path, (mode, blob) in written.items():
            content = blobs.get(blob, _IN_LFS)  # where a file cannot be had, today's stays
            is_outside = stat.S_ISLNK(mode) and leads_outside(path, content.decode(errors="replace"))
            if not (content.startswith(_IN_LFS) or is_outside):
                changes[path] = mode, content
        for path in paths:
            if posixpath.basename(path) in _SHARED_SETTINGS and path in changes:
                changes[path] = _with_todays_settings(changes[path], today.tree.root / path)
        changes |= dict.fromkeys(filter(self._must_be_installed, {*theirs, *self._entries}))
        return changes | (dict(self._git_folder(sha)) if today.tests.named_by_tests("git") else {})

    def _must_be_installed(self, path: str) -> bool:
        """Tell whether a path is taken only from the wheel.

        A package's own `__init__.py` keeps its place in the tree.
        """
        is_first = path.removesuffix("/__init__.py") in self.from_wheel
        return not (is_first or self.from_wheel.isdisjoint(folders_of(path)) or self.is_todays(path))

    def _laid_out_as_today(self, entries: Mapping[str, tuple[int, str]]) -> dict[str, tuple[int, str]]:
        """Move a commit's code to where it lies today.

        Projects move their code into and out of `src/`, and today's tests know only its place of today.
        """
        entries, present = dict(entries), {name for path in entries for name in (path, *folders_of(path))}
        for place in self.today.tests.code - present:
            folder, top = posixpath.split(place)
            base = re.sub(r"(^|/)(src|lib)$", "", folder)
            earlier = (posixpath.join(base, within, top) for within in ("", "src", "lib"))
            if old := next((path for path in earlier if path in present), None):
                for path in [path for path in entries if f"{path}/".startswith(f"{old}/")]:
                    entries[place + path.removeprefix(old)] = entries.pop(path)
        return entries

    def _came_for_tests(self, path: str) -> bool:
        """Whether a file that the commit lacks stays. One that was edited since may be what broke."""
        tests = self.today.tests
        if path in tests:
            return True
        only_for_tests = tests.named_by_tests(path) and not (
            tests.named_by_others(path) or tests.is_code(path)
        )
        return only_for_tests and not self._was_edited(path)

    def _has_edits(self, path: str) -> bool:
        return len(self._repository.git("rev-list", self.today.tree.commit, "--", path).split()) > 1

    def _git_folder(self, sha: str) -> Iterator[tuple[str, TreeChange]]:
        """Yield a `.git` folder for tests that ask git about the project. It only borrows the objects."""
        repository = self.today.tree.repository
        files = {
            "HEAD": f"{sha}\n".encode(),
            "refs/heads/.keep": b"",
            "objects/info/alternates": bytes(repository / "objects"),
        }
        files |= {
            name: (repository / name).read_bytes()
            for name in ("packed-refs", "shallow")
            if (repository / name).exists()
        }
        return ((f".git/{name}", (_FILE, content)) for name, content in files.items())


def _with_todays_settings(change: TreeChange, todays: Path) -> TreeChange:
    """Put today's pytest section into a commit's file.

    pytest's section of a file that other tools share belongs to the tests.
    """
    mode, content = change or (_FILE, b"")
    sections = _PYTEST_SECTION.findall(todays.read_bytes()) if todays.is_file() else []
    if stat.S_ISLNK(mode) or sections == _PYTEST_SECTION.findall(content):
        return change
    return mode, b"\n".join([_PYTEST_SECTION.sub(b"", content), *sections])
