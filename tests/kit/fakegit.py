"""A git history in memory, which answers as `Repository` does."""

import difflib
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from firstbad.envs.installed import blob_hash
from firstbad.git.repository import Diff, FileChange, Repository


@dataclass(frozen=True)
class Build:
    """A release or a commit."""

    package: str
    module: str  # its `__init__.py`
    requires: tuple[str, ...]
    date: str
    stamp: str  # so that no two have the same files
    parents: tuple[str, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict)  # its other files, by path in the package
    besides: Mapping[str, str] = field(default_factory=dict)  # files of the commit that are not installed

    @functools.cached_property
    def files(self) -> dict[str, bytes]:
        top = self.package.replace("-", "_")
        texts = {"__init__.py": self.module, "stamp.txt": self.stamp, **self.modules}
        return {f"{top}/{path}": text.encode() for path, text in texts.items()}

    @functools.cached_property
    def committed(self) -> dict[str, bytes]:
        return self.files | {path: text.encode() for path, text in self.besides.items()}

    @functools.cached_property
    def tree(self) -> dict[str, str]:
        return {path: blob_hash(data) for path, data in self.committed.items()}


class FakeRepository(Repository):
    def __init__(self, package):
        self.commits: dict[str, Build] = {}  # oldest first
        self.refs: dict[str, str] = {}
        self.git = _Git(self, Path(package))

    def resolve(self, ref):
        if ref.endswith("^"):
            return next(iter(self.commits[self.resolve(ref[:-1])].parents), None)
        return ref if ref in self.commits else self.refs.get(ref)

    def is_branch(self, ref):
        return ref in ("main", "HEAD")

    def tags(self):
        return {name: sha for name, sha in self.refs.items() if not self.is_branch(name)}

    def date(self, sha):
        return self.commits[sha].date

    def tree(self, sha):
        return dict(self.commits[sha].tree)

    def entries(self, sha):
        return {path: (0o100644, blob) for path, blob in self.commits[sha].tree.items()}

    def blobs(self, wanted):
        wanted = set(wanted)
        return {
            blob: build.committed[path]
            for build in self.commits.values()
            for path, blob in build.tree.items()
            if blob in wanted
        }

    def describe(self, shas):
        return {}

    def is_ancestor(self, older, newer):
        return older in self._ancestors([newer])

    def merge_bases(self, one, other):
        common = self._ancestors([one]) & self._ancestors([other])
        return sorted(common - self._ancestors(p for sha in common for p in self.commits[sha].parents))

    def first_parents(self, sha):
        return [sha, *(self.first_parents(parents[0]) if (parents := self.commits[sha].parents) else ())]

    def graph(self, tip, floor):
        return {sha: self.commits[sha].parents for sha in self.walk(tip, "--not", *floor)}

    def changes(self, *revisions, merges=False):
        for sha in self.walk(*revisions):
            parents = self.commits[sha].parents
            yield " ".join([sha, *parents]), self.changed(sha) if merges or len(parents) < 2 else []

    def diffs(self, *revisions, paths):
        paths = set(paths)
        for sha in reversed(self.walk(*revisions)):
            build = self.commits[sha]
            if touched := [change.path for change in self.changed(sha) if change.path in paths]:
                old = self.commits[build.parents[0]].committed if build.parents else {}
                shown = touched if len(build.parents) < 2 else []
                yield sha, [_diff(path, old.get(path, b""), build.committed.get(path, b"")) for path in shown]

    def picked_from(self, sha, mainline):
        return None

    def changed(self, sha) -> list[FileChange]:
        """The files in which a commit differs from its first parent."""
        build = self.commits[sha]
        old = self.commits[build.parents[0]].tree if build.parents else {}
        paths = sorted({path for path, _ in old.items() ^ build.tree.items()})
        return [FileChange(path, old.get(path), build.tree.get(path)) for path in paths]

    def walk(self, *revisions) -> list[str]:
        """The commits that `git rev-list` gives for these arguments, oldest first."""
        tips, floor = [], []
        side = tips
        for word in revisions:
            if word == "--all":
                tips += self.refs.values()
            elif word == "--not":
                side = floor
            elif word.startswith("-"):
                assert re.fullmatch(_KNOWN_OPTION, word), f"The fake git does not know {word}."
            elif ".." in word:
                floor.append(self.resolve(word.partition("..")[0]))
                tips.append(self.resolve(word.partition("..")[2]))
            else:
                (floor if word[0] == "^" else side).append(self.resolve(word.removeprefix("^")))
        inside = self._ancestors(tips) - self._ancestors(floor)
        if "--first-parent" in revisions:
            inside &= {sha for tip in tips for sha in self.first_parents(tip)}
        if "--ancestry-path" in revisions:
            inside &= self._descendants(floor)
        until = next((word.partition("=")[2] for word in revisions if word.startswith("--until=")), "9999")
        found = [sha for sha, build in self.commits.items() if sha in inside and build.date <= until]
        return found[-1:] if "-1" in revisions else found

    def _ancestors(self, shas):
        found = set(shas)
        for sha in reversed(self.commits):
            found.update(self.commits[sha].parents if sha in found else ())
        return found

    def _descendants(self, shas):
        found = set(shas)
        found.update(sha for sha, build in self.commits.items() if found.intersection(build.parents))
        return found


_KNOWN_OPTION = r"-1|--(ancestry-path|first-parent|topo-order|reverse|stdin|until=.*)"


@dataclass(frozen=True)
class _Git:
    """It knows `rev-list`, and says nothing to any other command."""

    history: FakeRepository
    path: Path
    partial = False
    address = None

    def __call__(self, command, *arguments, lines=None):
        if command == "log" and "--format=%ct %H" in arguments:
            return "\n".join(f"{n} {sha}" for n, sha in enumerate(self.history.commits) if sha in lines)
        if command != "rev-list":
            return ""
        words = [*arguments, *(lines or ())]
        end = words.index("--") if "--" in words else len(words)
        shas = self.history.walk(*(word for word in words[:end] if word != "-1"))
        if paths := set(words[end + 1 :]):
            shas = [sha for sha in shas if paths & {change.path for change in self.history.changed(sha)}]
        shas = shas[-1:] if "-1" in words else shas
        return "\n".join(shas if "--reverse" in words else reversed(shas))

    def maybe(self, *arguments):
        return None

    def fetch_blobs(self, blobs):
        pass


@functools.lru_cache(maxsize=1024)
def _diff(path: str, before: bytes, after: bytes) -> Diff:
    old, new, diff = before.decode().splitlines(), after.decode().splitlines(), Diff(path)
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if tag != "equal":
            removed, added = old[start:end], new[new_start:new_end]
            heading = [line for line in old[:start] if re.match(r"\s*(def|class) ", line)][-1:]
            diff.removed.update(line.strip() for line in removed)
            diff.added.update(line.strip() for line in added)
            diff.functions.update(re.findall(r"\bdef (\w+)", "\n".join([*heading, *removed, *added])))
            diff.top_level |= any(line[:1].strip() for line in (*removed, *added))
    return diff
