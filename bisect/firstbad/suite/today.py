"""The copy of today's files that every run of a suite starts from."""

import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from firstbad.envs.installed import is_compiled
from firstbad.git.layout import folders_of
from firstbad.git.repository import SUBMODULE, Repository
from firstbad.probe.copies import FileEntry, copy_file, size_of, walk, within
from firstbad.project.files import Files
from firstbad.project.worktree import MAX_BYTES, WorkingTree
from firstbad.suite.testfiles import TestFiles, find_tests

# Bytes and files, for all that lies beside the project or that git ignores.
_IF_NAMED, _IF_NOT_NAMED = (MAX_BYTES, 20_000), (16 * 2**20, 1000)
_BUILT = ("build", "dist", "target", "htmlcov", "site", "_build")


@dataclass(frozen=True)
class Selection:
    """Which tests a run has. With nothing in `only`, it has all that the test command chooses."""

    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Today:
    """The copy of today's files. Paths start from the clone's root."""

    tree: WorkingTree
    tests: TestFiles
    left_out: frozenset[str]  # files and folders that were too large to copy unasked
    links: dict[str, str]  # those within the clone, which each run makes anew

    def has_place_for(self, path: str) -> bool:
        return self.left_out.isdisjoint((path, *folders_of(path)))

    @property
    def missed(self) -> list[str]:
        """What was left out, though the tests name it."""
        in_part = {folder for path in self.tree.asked for folder in folders_of(path)}
        return sorted(filter(self.tests.named_by_tests, self.left_out - in_part))


def copy_today(
    tree: WorkingTree, repository: Repository, code: Collection[str], projects: Collection[str], target: Path
) -> Today:
    """Copy the `projects`, and as much of the rest of the clone as is small or named by their files."""
    entries = repository.entries(tree.commit)
    committed = [path for path, (mode, _) in entries.items() if mode != SUBMODULE]
    prefixes = tuple(f"{folder}/" if folder else "" for folder in projects)
    own = {path for path in committed if path.startswith(prefixes)}
    tests = find_tests(Files(own, lambda path: _text(tree.root / path)), code, projects)
    above = {folder for prefix in prefixes for folder in folders_of(prefix)}
    beside = {
        next(name for name in (*folders_of(path), path) if name not in above)
        for path in committed
        if path not in own
    }
    # Today's compiled modules would stand in for those of the commit under test.
    ignored = {
        path
        for path in tree.ignored
        if not (is_compiled(path) and tests.is_code(path) and _has_source(path, own))
    }
    chosen = set(_affordable(tree.root, beside | ignored, tests))
    today = Today(tree, tests, frozenset((beside | ignored) - chosen - {*tree.asked}), {})
    for path in filter(today.has_place_for, committed):
        if stat.S_ISLNK(entries[path][0]) and (link := _link_within(tree.root, path)):
            today.links[path] = link
        else:
            _copy(tree.root, path, target)
    for path in {*filter(today.has_place_for, chosen & ignored), *tree.asked} - today.links.keys():
        _copy(tree.root, path, target)
    target.mkdir(parents=True, exist_ok=True)
    return today


def leads_outside(path: str, link: str) -> bool:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link)).startswith(("/", ".."))


def _link_within(root: Path, path: str) -> str | None:
    link = str((root / path).readlink()) if (root / path).is_symlink() else "/"
    return None if leads_outside(path, link) else link


def _has_source(compiled: str, paths: Collection[str]) -> bool:
    """Whether a module of that name is Python, as with mypyc."""
    folder, name = posixpath.split(compiled)
    return posixpath.join(folder, f"{name.partition('.')[0]}.py") in paths


def _affordable(root: Path, paths: Iterable[str], tests: TestFiles) -> Iterator[str]:
    """Yield the paths that fit within the copy's limits, the smallest first."""

    def is_named(path: str) -> bool:
        by_others = posixpath.basename(path) not in _BUILT and tests.named_by_others(path)
        return path in tests or tests.is_code(path) or tests.named_by_tests(path) or by_others

    named = set(filter(is_named, paths))
    for group, (size, count) in ((named, _IF_NAMED), ({*paths} - named, _IF_NOT_NAMED)):
        listed = {path: within(root / path, (), size, count) for path in sorted(group)}
        fitting = {path: found for path, found in listed.items() if found is not None}
        for path, found in sorted(fitting.items(), key=lambda item: size_of(item[1])):
            if size_of(found) <= size and len(found) <= count:
                size, count = size - size_of(found), count - len(found)
                yield path


def _copy(root: Path, path: str, target: Path) -> None:
    """Copy a path, following links so that no test can write through one."""
    for entry in _entries(root / path):
        copy = target / entry.path.relative_to(root)
        (copy if entry.is_folder else copy.parent).mkdir(parents=True, exist_ok=True)
        if stat.S_ISREG(entry.mode):
            copy_file(entry.path, copy)


def _entries(path: Path) -> Iterable[FileEntry]:
    leads_up = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    return () if leads_up else walk(path, ())


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
