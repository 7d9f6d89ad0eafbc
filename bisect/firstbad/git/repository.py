"""Questions about a history. Each takes one git command, however many commits it covers."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from firstbad.errors import InputError
from firstbad.git.client import Git
from firstbad.result import CommitInfo, Origin
from firstbad.versions.moments import moment

MAX_COMMITS = 1_000_000
Parents = dict[str, tuple[str, ...]]  # oldest first
Tree = dict[str, str]  # path -> blob

SUBMODULE = 0o160000  # its mode
_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class FileChange:
    path: str
    old: str | None  # blobs
    new: str | None


@dataclass
class Diff:
    """What one commit did to one file. Lines are stripped."""

    path: str
    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)  # those that its hunks lie in or define
    top_level: bool = False  # it changed an unindented line


class Repository:
    def __init__(self, git: Git, *, first_parent: bool = False) -> None:
        self.git = git
        self._walk = ("--first-parent",) if first_parent else ()
        self.tree = functools.lru_cache(maxsize=8)(self._tree)
        self.entries = functools.lru_cache(maxsize=8)(self._entries)
        # A partial clone would ask its server.
        self._has_commit = functools.cache(
            lambda sha: not git.partial and git.maybe("cat-file", "-e", sha) == ""
        )
        self.date = functools.cache(self._date)

    def resolve(self, ref: str) -> str | None:
        for spelling in (ref, f"{self.git.remote}/{ref}"):
            asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{spelling}^{{commit}}")
            if re.fullmatch(r"[0-9a-f]{40,}", sha := self.git.maybe(*asked) or ""):
                return sha
        return None

    def is_branch(self, ref: str) -> bool:
        full = self.git.maybe(
            "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", ref
        )
        return full is None or full.startswith(("refs/heads/", "refs/remotes/"))

    def tags(self) -> dict[str, str]:
        listed = self.git(
            "for-each-ref", "--format=%(refname:strip=2) %(objectname) %(*objectname)", "refs/tags"
        )
        return {fields[0]: fields[-1] for fields in map(str.split, listed.splitlines())}

    def _date(self, sha: str) -> str:
        return moment(datetime.fromtimestamp(int(self.git("log", "-1", "--format=%ct", sha)), UTC))

    def describe(self, shas: Iterable[str]) -> dict[str, CommitInfo]:
        names = list(shas)
        shape = ("--no-walk", "--ignore-missing", "--stdin", "--format=%H%x00%s%x00%an%x00%cs")
        rows = self.git("log", *shape, lines=names) if names else ""
        return {sha: CommitInfo(*rest) for sha, *rest in (row.split("\0") for row in rows.split("\n") if row)}

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def merge_bases(self, one: str, other: str) -> list[str]:
        return (self.git.maybe("merge-base", "--all", one, other) or "").split()

    def first_parents(self, sha: str) -> list[str]:
        """Return the first parents, from the commit back to the root."""
        return self.git("rev-list", "--first-parent", sha).split()

    def graph(self, tip: str, floor: Sequence[str]) -> Parents:
        """The ancestors of `tip` that are not ancestors of the floor."""
        parents = {}
        order = ("--topo-order", "--reverse", "--parents", *self._walk)
        for line in self.git.stream("rev-list", *order, tip, "--not", *floor):
            sha, *rest = line.decode().split()
            parents[sha] = tuple(rest[:1] if self._walk else rest)
            if len(parents) > MAX_COMMITS:
                raise InputError(f"The range has more than {MAX_COMMITS:,} commits.", "Give closer ends.")
        return parents

    def changes(self, *revisions: str, merges: bool = False) -> Iterator[tuple[str, list[FileChange]]]:
        """Each commit's header (`SHA PARENT...`) and files, oldest first. Needs no blobs."""
        against_first_parent = ("--diff-merges=first-parent",) if merges else self._walk
        shape = ("--raw", "--no-renames", "--no-abbrev", "--format=%H %P", "--topo-order", "--reverse")
        header, files = "", list[FileChange]()
        for raw in self.git.stream("log", *shape, *against_first_parent, *revisions, "--"):
            line = raw.decode(errors="replace").rstrip("\n")
            if line.startswith(":"):
                about, _, path = line.partition("\t")
                old_mode, new_mode, old, new, _ = about[1:].split()
                blobs = (b if mode in _FILE_MODES else None for b, mode in ((old, old_mode), (new, new_mode)))
                files.append(FileChange(path, *blobs))
            elif line:
                if header:
                    yield header, files
                header, files = line.strip(), []
        if header:
            yield header, files

    def diffs(self, *revisions: str, paths: Iterable[str]) -> Iterator[tuple[str, list[Diff]]]:
        """The commits that changed these paths, newest first."""
        shape = (
            "-p",
            "-U0",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
            "--no-prefix",
            "--format=%x00%H",
        )
        sha, diffs = "", list[Diff]()
        asked = ("log", *shape, "--full-history", *self._walk, "--stdin", *revisions)
        in_hunks = False
        for raw in self.git.stream(*asked, lines=["--", *paths]):
            line = raw.decode(errors="replace")
            if line[0] in "+-" and in_hunks:
                diff = diffs[-1]
                (diff.added if line[0] == "+" else diff.removed).add(line[1:].strip())
                diff.top_level |= not line[1:2].isspace()
                if "def " in line:
                    diff.functions.update(re.findall(r"\bdef (\w+)", line))
            elif line.startswith("@@"):
                in_hunks = True
                diffs[-1].functions.update(re.findall(r"\bdef (\w+)", line))
            elif line.startswith("diff --git "):
                both = line.removeprefix("diff --git ").rstrip("\n")
                diffs.append(Diff(both[: len(both) // 2]))
                in_hunks = False
            elif line[0] == "\0":
                if sha:
                    yield sha, diffs
                sha, diffs = line[1:].strip(), []
        if sha:
            yield sha, diffs

    def _tree(self, sha: str) -> Tree:
        return {path: blob for path, (mode, blob) in self.entries(sha).items() if mode != SUBMODULE}

    def _entries(self, sha: str) -> dict[str, tuple[int, str]]:
        """The mode and hash of each file and submodule, and of the files in submodules that are at hand."""
        rows = (row.partition("\t") for row in self.git("ls-tree", "-r", "-z", sha).split("\0") if row)
        entries = {path: (int(about[:6], 8), about[-40:]) for about, _, path in rows}
        for folder, (mode, commit) in list(entries.items()):
            if mode == SUBMODULE and self._has_commit(commit):
                entries |= {f"{folder}/{path}": entry for path, entry in self._entries(commit).items()}
        return entries

    def blobs(self, wanted: Iterable[str]) -> dict[str, bytes]:
        """Read those of the blobs that the repository has."""
        names = sorted(set(wanted))
        self.git.fetch_blobs(names)
        data, found, at = self.git.raw("cat-file", "--batch", lines=names) if names else b"", {}, 0
        while at < len(data):
            start = data.index(b"\n", at) + 1
            name, *_, size = data[at:start].decode().split()
            at = start if size == "missing" else start + int(size) + 1
            if size != "missing":
                found[name] = data[start : at - 1]
        return found

    def origin(self, sha: str, graph: Parents) -> Origin | None:
        """How a commit reached the graph's tip, and where it was picked from."""
        descendants = {sha}
        for commit, parents in graph.items():
            if descendants.intersection(parents):
                descendants.add(commit)
        arrival = next(reversed(graph))
        while graph[arrival] and graph[arrival][0] in descendants:
            arrival = graph[arrival][0]
        message = self.git("log", "-1", "--format=%B", arrival)
        pull = re.search(r"\AMerge pull request #(\d+)|\A.*\(#(\d+)\)$", message, re.M)
        origin = Origin(
            merge=None if arrival == sha else arrival,
            pull_request=int(pull[pull.lastindex or 0]) if pull else None,
            picked_from=self.picked_from(sha, "HEAD"),
        )
        return None if origin == Origin() else origin

    def picked_from(self, sha: str, mainline: str) -> str | None:
        """The original of a cherry-pick: named in its message, or its twin in author, time and subject."""
        identity = "--format=%at %ae %s"
        own, _, body = self.git("log", "-1", f"{identity}%n%b", sha).partition("\n")
        if named := re.findall(r"\(cherry picked from commit ([0-9a-f]{40})\)", body):
            return str(named[0])
        during = (f"--max-age={own.split()[0]}", f"--until={self.date(sha)}")
        listed = self.git.maybe("log", f"{identity}%x00%H", *during, mainline, "--not", sha, "--") or ""
        twins = (row.partition("\0") for row in listed.split("\n"))
        return next((twin for theirs, _, twin in twins if theirs == own), None)
