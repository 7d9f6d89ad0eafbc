"""Opening a repository and asking git about it. The user's own clone is only ever read."""

import contextlib
import functools
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from firstbad import processes
from firstbad.envs.uv import FULL_DISK, full_disk
from firstbad.errors import InputError, OutsideError, UnreachableError
from firstbad.history.addresses import is_remote
from firstbad.redact import redact, remember_url
from firstbad.store.cache import Cache, digest

# The user's settings still choose credentials and proxies, but not what the output looks like.
_SETTINGS = (
    "core.quotePath=false",
    "log.showSignature=false",
    "log.showRoot=true",
    "log.follow=false",
    "color.ui=false",
    "i18n.logOutputEncoding=UTF-8",
    f"core.attributesFile={Path(__file__).with_name('attributes')}",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)


class GitError(OutsideError):
    pass


class Git:
    """Runs git commands. Unlike a GitPython `Repo`, it keeps no process open, so threads can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fetching = threading.Lock()

    def __call__(self, *arguments: str, lines: Iterable[str] | None = None) -> str:
        return self.raw(*arguments, lines=lines).decode(errors="replace").rstrip("\n")

    def maybe(self, *arguments: str) -> str | None:
        """None where git answers no by its exit code."""
        try:
            return self(*arguments)
        except GitError:
            return None

    def raw(self, *arguments: str, lines: Iterable[str] | None = None) -> bytes:
        return b"".join(self.stream(*arguments, lines=lines))

    def stream(self, *arguments: str, lines: Iterable[str] | None = None) -> Iterator[bytes]:
        """The output line by line, so that a long history never sits in memory."""
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **processes.mark()}
        command = ["git", f"--git-dir={self.path}", "--literal-pathspecs", *settings, *arguments]
        with tempfile.TemporaryFile() as given:
            given.writelines(f"{line}\n".encode() for line in lines or ())
            given.seek(0)
            running = (
                _gitpython().Git(self.path.parent).execute(command, istream=given, as_process=True, env=env)
            )
            with running.proc as process:
                complaints: list[bytes] = []
                reader = threading.Thread(target=complaints.extend, args=(process.stderr,), daemon=True)
                reader.start()
                try:
                    yield from process.stdout
                except BaseException:
                    process.kill()
                    raise
                reader.join()
        if process.returncode != 0:
            said = redact(b"".join(complaints).decode(errors="replace")).strip().splitlines()
            fatal = next((line for line in said if line.startswith(("fatal", "error"))), " ".join(said[-1:]))
            raise GitError(f"git {arguments[0]} failed: {fatal}", "Run the same command to continue.")

    @functools.cached_property
    def partial(self) -> bool:
        """Whether file contents are still on the server."""
        return any((self.path / "objects" / "pack").glob("*.promisor"))

    def fetch_commit(self, sha: str) -> None:
        if self.partial:
            listed = (row.split() for row in self("ls-tree", "-r", sha).split("\n") if row)
            self.fetch_blobs(fields[2] for fields in listed if fields[1] == "blob")

    def fetch_blobs(self, blobs: Iterable[str]) -> None:
        """Fetch what a clone without blobs lacks in one request; git would ask for each in turn."""
        if not self.partial:
            return
        with self._fetching:
            missing = set(blobs)
            for line in self.stream(
                "cat-file", "--batch-check=%(objectname)", "--batch-all-objects", "--unordered"
            ):
                missing.discard(line.decode().strip())
            if not missing:
                return
            options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none")
            try:
                self(
                    "-c",
                    "fetch.negotiationAlgorithm=noop",
                    "fetch",
                    *options,
                    "--stdin",
                    "origin",
                    lines=missing,
                )
            except GitError as error:
                raise _unreachable("its server", error) from None


@contextlib.contextmanager
def open_git(repo: str, folder: Path, cache: Cache, *, offline: bool) -> Iterator[Git]:
    """A path (relative to `folder`) is read where it is. An address is cloned into the cache."""
    if not is_remote(repo):
        yield Git(local_git_folder(repo, folder))
        return
    remember_url(repo)
    cloned = False

    def clone(data: Path) -> None:
        nonlocal cloned
        if offline:
            raise UnreachableError(f"{redact(repo)} is not in the cache.", "Run it once without --offline.")
        try:
            Git(data)("clone", "--quiet", "--bare", "--filter=blob:none", "--", repo, str(data))
        except GitError as error:
            raise (full_disk(cache) if FULL_DISK.search(error.cause) else _unreachable(repo, error)) from None
        cloned = True

    with cache.entry("repos", digest(redact(repo)), clone) as data:
        git = Git(data)
        if not (cloned or offline):
            with (
                cache.lock(data.parent / "making"),
                contextlib.suppress(GitError),
            ):  # what it has may be enough
                for stale in (*data.glob("*.lock"), *data.glob("refs/**/*.lock")):
                    stale.unlink()
                git("config", "remote.origin.url", repo)
                git(
                    "fetch",
                    "--quiet",
                    "--prune",
                    "origin",
                    "+refs/heads/*:refs/heads/*",
                    "+refs/tags/*:refs/tags/*",
                )
        yield git


def local_git_folder(repo: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(repo)  # noqa: PTH111 - pathlib raises on an unknown user
    if path.is_dir():
        asked = ["git", "rev-parse", "--absolute-git-dir"]
        try:
            done = processes.call(asked, processes.inherited(), path)
        except FileNotFoundError:
            raise _no_git() from None
        if done.code == 0:
            return Path(done.output.strip().splitlines()[-1])
    raise InputError(
        f"{redact(repo)} is not a git repository.", "Give --repo a clone's path, or its address."
    )


def _gitpython() -> Any:
    try:
        import git  # slow to import
    except ImportError:
        raise _no_git() from None
    return git


def _no_git() -> UnreachableError:
    return UnreachableError("git is not installed.", "Install it, or pass --stop-at release.")


def _unreachable(repo: str, error: GitError) -> UnreachableError:
    return UnreachableError(
        f"The repository ({redact(repo)}) is out of reach: {error.cause}", "Give a local clone with --repo."
    )
