"""Finding the commit that a release was made from: by its tag, checked against its files, or by its files."""

import re
from collections import defaultdict
from dataclasses import dataclass

from packaging.version import Version

from firstbad.git.layout import learn_layout
from firstbad.git.repository import Repository, Tree
from firstbad.index.releases import Published, as_version
from firstbad.versions.moments import shifted

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_FULL = 10**6  # what a file counts against an empty one, which only breaks ties
_ENOUGH = 0.5  # of a release's files; the rest may be generated


@dataclass(frozen=True)
class Placed:
    sha: str
    tag: str | None  # None: found by its files
    wrong_tag: str | None = None


def place(repository: Repository, release: Published, installed: Tree) -> Placed | None:
    """Find the commit that a release was made from.

    `installed` holds the blob hash of each file that the release installs.
    """
    files = {path: blob for path, blob in installed.items() if blob and blob != _EMPTY_BLOB}
    tagged = [
        (_unmatched(files, repository.tree(sha)), name, sha)
        for name, sha in repository.tags().items()
        if tag_version(name) == Version(release.number.public)
        and _holds_the_package(files, repository.tree(sha))
    ]
    unmatched, tag, sha = min(tagged, key=lambda item: len(item[0]), default=(files, None, ""))
    if tag and not _any_in_history(repository, unmatched):
        return Placed(sha, tag)
    matched, best = _best_match(repository, installed, release.uploaded)
    if best and matched > len(files) - len(unmatched) and matched >= _ENOUGH * len(files):
        return Placed(best, None, wrong_tag=tag)
    return Placed(sha, tag) if tag else None


def made_from(repository: Repository, release: Published, files: Tree) -> bool:
    """Whether most of these files of a release are in the history. Names and tags prove nothing."""
    files = {path: blob for path, blob in files.items() if blob and blob != _EMPTY_BLOB}
    tagged = [sha for name, sha in repository.tags().items() if tag_version(name) == release.public]
    needed = max(_ENOUGH * len(files), 1)
    if any(len(files) - len(_unmatched(files, repository.tree(sha))) >= needed for sha in tagged):
        return True
    return _best_match(repository, files, release.uploaded)[0] >= needed


def tag_version(tag: str) -> Version | None:
    """The version in `v0.7.1`, `core_r0.8.0`, `rel_1_4_32`, `jinja2-2.8` or `releases/1.0`."""
    for start in re.finditer(r"(?:^|[-_/@])[a-zA-Z]?\.?(?=\d)", tag):
        if version := as_version(re.sub(r"(?<=\d)[-_](?=\d)", ".", tag[start.end() :])):
            return version
    return None


def _holds_the_package(files: Tree, tree: Tree) -> bool:
    """Tell whether a tree holds the package's files. Any project may have a tag `v1.0`."""
    return (
        not files
        or bool(learn_layout(files, tree).prefixes)
        or not set(files.values()).isdisjoint(tree.values())
    )


def _unmatched(files: Tree, tree: Tree) -> Tree:
    sources, blobs = learn_layout(files, tree).sources, set(tree.values())
    return {
        path: blob
        for path, blob in files.items()
        if (sources[path] != blob if path in sources else blob not in blobs)
    }


def _any_in_history(repository: Repository, files: Tree) -> bool:
    """Tell whether any commit holds one of these files.

    A generated file is in no commit, so only the others can show a tag to be wrong.
    """
    if repository.git.partial:  # asking would make git look on the server
        return any(not re.search(r"version|about|build", path, re.IGNORECASE) for path in files)
    return bool(files) and " blob " in repository.git("cat-file", "--batch-check", lines=files.values())


def _best_match(repository: Repository, files: Tree, uploaded: str | None) -> tuple[int, str | None]:
    """The earliest commit that holds the most files. One pass: a commit's count is its parent's, adjusted."""
    paths = defaultdict(list)
    for path, blob in files.items():
        paths[blob].append(f"/{path}")

    def holds(path: str, blob: str | None) -> int:
        if blob is None or blob not in paths or not f"/{path}".endswith(tuple(paths[blob])):
            return 0
        return 1 if blob == _EMPTY_BLOB else _FULL

    until = [f"--until={shifted(uploaded, days=30)}"] if uploaded else []  # some tag and commit afterwards
    counts: dict[str, int] = {}
    for header, changes in repository.changes("--all", *until, merges=True):
        sha, *parents = header.split()
        gained = sum(holds(change.path, change.new) - holds(change.path, change.old) for change in changes)
        counts[sha] = counts.get(parents[0], 0) + gained if parents else gained
    most = max(counts.values(), default=0)
    tied = [sha for sha, count in counts.items() if count == most and most]
    if not tied:
        return 0, None
    dated = repository.git("log", "--no-walk", "--stdin", "--format=%ct %H", lines=tied).splitlines()
    return most // _FULL, min(dated, key=lambda row: int(row.split()[0])).split()[1]
