"""The history between two releases, of a repository that is too large to clone.

Only that range's commits come with their trees. A file's contents come when something asks for them.
"""

import re
from contextlib import AbstractContextManager

from firstbad.errors import UnreachableError
from firstbad.git.client import Git, cached_clone
from firstbad.git.placing import tag_version
from firstbad.index.releases import as_version
from firstbad.store.cache import Cache

OLD, NEW = "refs/heads/old", "refs/heads/new"

_FIRST_DEPTH = 256  # commits; it doubles until the two ends have met
_FETCH = ("fetch", "--quiet", "--no-tags", "--recurse-submodules=no")


def open_range(
    repo: str, ends: tuple[str, str], cache: Cache, *, offline: bool
) -> AbstractContextManager[Git]:
    """Clone only the commits between two ends.

    Each end is a commit's full hash or a release's version. They become `OLD` and `NEW`.
    """

    def fill(git: Git, address: str) -> None:
        git("init", "--quiet", "--bare", "--template=")
        git("config", "remote.origin.url", address)
        old, new = (_commit_of(git, end) for end in ends)
        depth = _FIRST_DEPTH
        while depth == _FIRST_DEPTH or not _is_complete(git):
            git(*_FETCH, "--filter=tree:0", f"--depth={depth}", "origin", f"{old}:{OLD}", f"{new}:{NEW}")
            depth *= 2
        git("config", "remote.origin.partialclonefilter", "blob:none")
        commits = git("rev-list", "--boundary", NEW, "--not", OLD).replace("-", "").split()
        git.fetch_blobs(git("log", "--no-walk", "--stdin", "--format=%T", lines=[old, *commits]).split())

    return cached_clone(repo, ends, fill, cache, offline=offline)


def _commit_of(git: Git, end: str) -> str:
    if re.fullmatch(r"[0-9a-f]{40,}", end):
        return end
    version, tagged = as_version(end.partition("+")[0]), None
    for sha, ref in map(str.split, git("ls-remote", "--tags", "origin").splitlines()):
        # An annotated tag is followed by its commit.
        if version and tag_version(ref.removeprefix("refs/tags/").removesuffix("^{}")) == version:
            tagged = sha
    if tagged is None:
        raise UnreachableError(f"The repository has no tag for {end}.", "Give a local clone with --repo.")
    return tagged


def _is_complete(git: Git) -> bool:
    """Tell whether every commit of the range has its parents."""
    cut_off = git.path / "shallow"
    return not cut_off.exists() or {*cut_off.read_text().split()}.isdisjoint(
        git("rev-list", NEW, "--not", OLD).split()
    )
