"""The local packages that go with each commit of a project: built from that commit, or else from the disk."""

import contextlib
import functools
import os
import posixpath
import shutil
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from firstbad.cases.text import decode, read_text
from firstbad.envs.recipe import Commit
from firstbad.errors import FirstbadError, InputError
from firstbad.git.repository import Repository, Tree
from firstbad.pinned import Pinned, is_pinned_file, read_pinned
from firstbad.pinned.venvs import environment_named, read_environment
from firstbad.project.environment import local_environments
from firstbad.project.files import Files
from firstbad.project.green import SUFFIX, read_green
from firstbad.project.lines import ARCHIVES
from firstbad.project.needs import Chosen
from firstbad.project.sources import ProjectLayout, Sources, read_sources
from firstbad.project.worktree import WorkingTree, commit_working_tree, is_ignored
from firstbad.versions.requirements import Pins, name_of, without

RUNNING = f"{sys.version_info.major}.{sys.version_info.minor}"


class LocalPackages:
    def __init__(
        self,
        tree: WorkingTree,
        repository: Repository,
        ends: tuple[str, str],
        overridden: Collection[str],
        chosen: Chosen,
    ) -> None:
        # The `ends` may be environments or pinned files. Sources are `overridden` by --with.
        self._tree, self._repository, self._overridden, self._chosen = tree, repository, overridden, chosen
        good, bad = map(_packages_in, ends)
        at_hand = sorted(local_environments(tree), key=lambda prefix: not prefix.is_relative_to(tree.root))
        installed = _packages_in(str(at_hand[0]) if at_hand else "").local
        installed |= {
            name: path or installed.get(name, "") for name, path in (good.local | bad.local).items()
        }
        # A wheel that has replaced an index's release, such as a nightly one, is a version of that package.
        installed = {
            name: path
            for name, path in installed.items()
            if not (name in good.pins and path.endswith(ARCHIVES))
        }
        self._wanted = [name for name in bad.local if installed.get(name) and name != "firstbad"]
        self._project = tree.subdirectory or "."
        self._installed = {
            name: os.path.relpath(os.path.realpath(path), tree.root) if path else None
            for name, path in installed.items()
        }
        self._lock = threading.Lock()
        self._text = functools.cache(self._read_blob)
        self._snapshot = functools.cache(self._commit_from_disk)
        self.layout = functools.lru_cache(8)(self._layout)
        self.sources = functools.cache(self._sources)
        listed = tree.root / ".gitmodules"
        lines = (line.partition("=") for line in (read_text(listed) if listed.is_file() else "").split("\n"))
        self._submodules = tuple(f"{path.strip()}/" for key, _, path in lines if key.strip() == "path")

    def check(self, python: str) -> None:
        """Raise `InputError` if today's tests need a local package that cannot be had."""
        if problems := self.sources(self._tree.commit, python).problems:
            raise InputError(
                " ".join(dict.fromkeys(problems)),
                "No index's package is installed in its place. Correct that, or name a source with --with.",
            )

    def completed(self, commit: Commit, python: str) -> Commit:
        """The project's commit, with the packages that it takes from elsewhere than an index."""
        today, sources = (self.sources(sha, python) for sha in (self._tree.commit, commit.sha))
        # Today's tests may need more than that day's did.
        requires = dict.fromkeys([*sources.requires, *_local_lines(today, sources)])
        absent = [name for name, path in sources.paths.items() if path is None]
        local: dict[str, Commit | None] = dict.fromkeys(absent)
        for name, path in sources.paths.items():
            if path:
                member = Commit(commit.sha, commit.date, commit.repository, path)
                if self._on_disk(path, commit.sha):
                    try:
                        with self._lock:
                            member = self._snapshot(path)
                    except FirstbadError:
                        if name in map(name_of, requires):
                            raise
                        local[name] = None
                        continue
                local[name] = replace(member, build="true" if name in sources.unpackaged else None)
        return replace(commit, local=local, urls=sources.urls, requires=without(requires, absent))

    def has_any(self, sha: str, python: str) -> bool:
        return bool(self.sources(sha, python).paths)

    def held(self, pins: Pins, sha: str, python: str) -> Pins:
        """The pins, but for the versions that they would take from an index in place of a source."""
        sources = self.sources(sha, python)
        # An environment shows what came from an archive's URL only by its version.
        archives = {name: url for name, url in sources.urls.items() if not url.startswith("git+")}
        urls = {name: f"@ {url}" for name, url in archives.items() if name in pins}
        return {name: at for name, at in (pins | urls).items() if name not in sources.paths}

    def blobs(self, sha: str) -> Tree:
        """The files of the project and its local packages, and its workspace's lock, from its folder."""
        tree = self._repository.tree(sha)
        folders = [self._project, *filter(None, self.sources(sha, RUNNING).paths.values())]
        prefixes = tuple("" if folder == "." else f"{folder}/" for folder in folders)
        locks = {(above / "uv.lock").as_posix() for above in Path(self._project).parents}
        own = (path for path in tree if f"{path}/".startswith(prefixes) or path in locks)
        return {posixpath.relpath(f"/{path}", f"/{self._project}"): tree[path] for path in own}

    def _sources(self, sha: str, python: str) -> Sources:
        """Return where a commit takes its packages from.

        What is local today is never taken from an index at an older commit either.
        """
        today = None if sha == self._tree.commit else self.sources(self._tree.commit, python)
        known = today.paths if today else self._installed
        try:
            sources = read_sources(self.layout(sha), self._project, python, known, self._wanted, self._chosen)
        except InputError:
            if not today:
                raise
            sources = Sources(dict.fromkeys(known))
        overridden = self._overridden
        return replace(
            sources,
            paths={name: path for name, path in sources.paths.items() if name not in overridden},
            urls={name: url for name, url in sources.urls.items() if name not in overridden},
            requires=list(without(sources.requires, overridden)),
            problems=[text for text in sources.problems if text.split()[0] not in overridden],
        )

    def _layout(self, sha: str) -> ProjectLayout:
        blobs = self._repository.tree(sha)
        files = Files(blobs, lambda path: self._text(blobs[path], path))

        def folder(path: str) -> Files:
            if not (self._on_disk(path, sha) or f"{path}/".startswith(self._submodules)):
                return files.within(path)
            place = self._tree.root / path
            return files_on_disk(place.parent if path.endswith(ARCHIVES) else place)

        return ProjectLayout(str(self._tree.root), files, folder)

    def _on_disk(self, path: str, sha: str) -> bool:
        """Whether git has no say in it: it lies outside the repository, or is ignored."""
        if f"{path}/".startswith(self._submodules):
            return False
        return not any(path in self._tracked(commit) for commit in (self._tree.commit, sha))

    @functools.lru_cache(8)  # noqa: B019 - there is one of these for a whole command
    def _tracked(self, sha: str) -> set[str]:
        paths = set(level := set(self._repository.tree(sha)))
        while level := {posixpath.dirname(path) for path in level} - paths:
            paths |= level
        return paths | {"."}

    def _commit_from_disk(self, path: str) -> Commit:
        """Commit a local package, so that a build writes nothing there and an edit is never missed."""
        source = Path(os.path.normpath(self._tree.root / path))
        folder, repository = source, Path(tempfile.mkdtemp(dir=self._tree.repository))
        if source.is_file():
            folder = Path(tempfile.mkdtemp(dir=self._tree.repository))
            shutil.copy(source, folder)
        tree = commit_working_tree(folder, repository, alone=source.is_file() or is_ignored(folder))
        within = source.name if source.is_file() else tree.subdirectory or "."
        return Commit(tree.commit, self._repository.date(self._tree.commit), str(repository), within)

    def _read_blob(self, blob: str, path: str) -> str:
        return decode(self._repository.blobs([blob]).get(blob, b""), path)


def _packages_in(end: str) -> Pinned:
    """Return the packages of an environment, a pinned file or a green run.

    Other code reports an unreadable end.
    """
    with contextlib.suppress(InputError):
        if end.endswith(SUFFIX):
            green = read_green(Path(end))
            return Pinned(green.pins, local=green.local)
        if end and (prefix := environment_named(end, Path.cwd())):
            return read_environment(prefix)
        if end and is_pinned_file(end, Path.cwd()):
            return read_pinned(end, Path.cwd())
    return Pinned({})


def _local_lines(today: Sources, then: Sources) -> Iterable[str]:
    return (line for line in today.requires if then.paths.get(name_of(line)))


def files_in(tree: WorkingTree) -> Files:
    """The project's files as they are now."""
    return Files(frozenset(tree.paths), lambda path: read_text(tree.folder / path))


def files_on_disk(folder: Path) -> Files:
    """Return the files on disk that may hold packaging.

    Packaging lies at the top of a folder, or one level down.
    """
    found = (path for pattern in ("*", "*/*.txt") for path in folder.glob(pattern) if path.is_file())
    return Files(
        {path.relative_to(folder).as_posix() for path in found}, lambda path: read_text(folder / path)
    )
