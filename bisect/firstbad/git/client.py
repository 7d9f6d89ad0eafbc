"""Opening a repository and asking git about it. The user's own clone is only ever read."""

import contextlib
import functools
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from firstbad.errors import InputError, OutsideError, UnreachableError
from firstbad.git.addresses import is_remote
from firstbad.git.login import split_login
from firstbad.store.cache import Cache, digest
from firstbad.store.disk import FULL_DISK
from firstbad.system import processes
from firstbad.system.redact import redact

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
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)
_BROKEN = re.compile(r"corrupt|inflate: |does not match index|unable to unpack|not a git repository")
_LACKING = re.compile(
    r"bad (tree )?object|unable to read (tree )?\(?[0-9a-f]{40}|Could not read [0-9a-f]{40}"
    r"|missing \w+ object|from promisor remote"
)
_OLDEST = (2, 31)  # for settings in variables
# By open clone: the variables with which git may reach its server. Credentials stay off the disk that way.
_access: dict[Path, dict[str, str]] = {}


class GitError(OutsideError):
    """Git ran, and exited with an error."""


class _DamagedCloneError(OutsideError):
    pass


def access(clone: Path) -> dict[str, str]:
    return _access.get(clone, {})


class Git:
    """Runs git commands. Unlike a GitPython `Repo`, it keeps no process open, so threads can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fetching = threading.Lock()

    def __call__(self, *arguments: str, lines: Iterable[str] | None = None) -> str:
        return self.raw(*arguments, lines=lines).decode(errors="replace").rstrip("\n")

    def maybe(self, *arguments: str) -> str | None:
        """Run git, and return None where it answers no by its exit code."""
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
        env |= access(self.path)
        command = ["git", f"--git-dir={self.path}", "--literal-pathspecs", *settings, *arguments]
        with tempfile.TemporaryFile() as given:
            given.writelines(os.fsencode(f"{line}\n") for line in lines or ())
            given.seek(0)
            running = (
                _gitpython().Git(self.path.parent).execute(command, istream=given, as_process=True, env=env)
            )
            with running.proc as process, processes.killed_if_cancelled(process):
                complaints: list[bytes] = []
                reader = threading.Thread(target=complaints.extend, args=(process.stderr,), daemon=True)
                reader.start()
                yield from process.stdout
                reader.join()
        if process.returncode != 0:
            raise self._failure(
                arguments[2 if arguments[0] == "-c" else 0],
                process.returncode,
                b"".join(complaints).decode(errors="replace"),
            )

    def _failure(self, verb: str, code: int, complaints: str) -> OutsideError:
        """Return the error for a failed call.

        Only a `GitError` may be taken for an answer, or for a server that is out of reach.
        """
        said = f"{'signal' if code < 0 else 'exit'} {abs(code)}"
        cause = f"git {verb} failed: {_reason(complaints) or said}"
        if FULL_DISK.search(complaints) or code == -signal.SIGXFSZ:
            return OutsideError(
                f"The disk that holds {self.path} is full.", "Free some space, then run the same command."
            )
        if _BROKEN.search(complaints) and verb not in ("clone", "fetch"):
            return _DamagedCloneError(
                cause, f"The repository in {self.path} is damaged. Repair it, or delete it."
            )
        if _LACKING.search(complaints) and verb != "clone":
            return GitError(cause, _complete(self.path))
        return (OutsideError if code < 0 else GitError)(cause, "Run the same command to continue.")

    @functools.cached_property
    def partial(self) -> bool:
        """Whether file contents are still on the server."""
        shared = self.path / "commondir"  # a linked work tree has no objects of its own
        common = self.path / os.fsdecode(shared.read_bytes()).strip() if shared.is_file() else self.path
        return any((common / "objects" / "pack").glob("*.promisor"))

    @functools.cached_property
    def remote(self) -> str:
        """The remote that has what a partial clone lacks; else `origin`, or the first."""
        promises = self.maybe("config", "--bool", "--get-regexp", r"^remote\..*\.promisor$") or ""
        if promised := re.search(r"(?m)^remote\.(.*)\.promisor true$", promises):
            return promised[1]
        if promised_of_old := self.maybe("config", "extensions.partialClone"):
            return promised_of_old
        remotes = self("remote").splitlines()
        return "origin" if "origin" in remotes or not remotes else remotes[0]

    @functools.cached_property
    def address(self) -> str | None:
        """Where it was cloned from."""
        return self.maybe("config", f"remote.{self.remote}.url")

    def fetch_commit(self, sha: str) -> None:
        for _ in range(2):  # a clone without trees learns of its files only once it has the trees
            if self.partial and (missing := self._missing_from(sha)):
                self.fetch_blobs(missing)
            else:
                return

    def _missing_from(self, sha: str) -> list[str]:
        listed = self("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", sha)
        return [line[1:] for line in listed.split()]

    def fetch_blobs(self, blobs: Iterable[str]) -> None:
        """Fetch what a clone without blobs lacks in one request; git would ask for each in turn."""
        if not self.partial or not (missing := set(blobs)):
            return
        with self._fetching:
            # Unlike cat-file, this does not go to the server for what is missing.
            present = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
            missing -= set(self(*present, lines=missing).split())
            if not missing:
                return
            options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none")
            fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", *options, "--stdin")
            try:
                self(*fetch, "--", self.remote, lines=missing)
            except GitError as error:
                if self.path in _access:
                    raise _unreachable(self.address or "its server", error) from None
                cause = (
                    f"The clone lacks files, and its remote {self.remote} did not send them: {error.cause}"
                )
                raise UnreachableError(redact(cause), _complete(self.path)) from None


@contextlib.contextmanager
def open_git(repo: str, folder: Path, cache: Cache, *, offline: bool) -> Iterator[Git]:
    """A path (relative to `folder`) is read where it is. An address is cloned into the cache."""
    if not is_remote(repo):
        yield Git(local_git_folder(repo, folder))
        return
    cloned = False

    def clone(git: Git, address: str) -> None:
        nonlocal cloned
        git("clone", "--quiet", "--bare", "--filter=blob:none", "--", address, str(git.path))
        cloned = True

    with cached_clone(repo, (), clone, cache, offline=offline) as git:
        if not (cloned or offline):
            with cache.lock(git.path.parent / "making"):
                _update(git)
        yield git


@contextlib.contextmanager
def cached_clone(
    repo: str, part: tuple[str, ...], fill: Callable[[Git, str], None], cache: Cache, *, offline: bool
) -> Iterator[Git]:
    """Hold the cache's clone of an address, or of a `part` of it. `fill` makes it, given the bare address."""
    _require_git()
    address, login = split_login(repo)
    variables = {"GIT_ALLOW_PROTOCOL": "none"} if offline else login

    def clone(data: Path) -> None:
        if offline:
            raise UnreachableError(f"{redact(repo)} is not in the cache.", "Run it once without --offline.")
        _access[data] = variables
        try:
            fill(Git(data), address)
        except GitError as error:
            raise _unreachable(repo, error) from None
        # A plain file server sends everything. Asked for more later, git would call itself without end.
        if not Git(data).partial:
            for promise in ("promisor", "partialclonefilter"):
                Git(data).maybe("config", "--unset", f"remote.origin.{promise}")

    def sound(data: Path) -> bool:
        _access[data] = {"GIT_ALLOW_PROTOCOL": "none"}  # or git would fetch what is missing, one by one
        try:
            return _is_intact(Git(data), address)
        finally:
            _access[data] = variables

    with cache.entry("repos", digest(address, *part), clone, sound) as data:
        _access[data] = variables
        yield Git(data)


def _is_intact(git: Git, address: str) -> bool:
    """Whether a clone is whole, as far as can be told quickly."""
    try:
        for pack in git.path.glob("objects/pack/pack-*.pack"):
            index = pack.with_suffix(".idx")  # written after its pack; missing if a fetch was killed
            if index.exists() and pack.stat().st_mtime_ns > index.stat().st_mtime_ns:
                git("verify-pack", str(index))
        return git("config", "remote.origin.url") == address and bool(git("for-each-ref", "--format=%(tree)"))
    except (GitError, _DamagedCloneError):
        return False


def _update(git: Git) -> None:
    for stale in (*git.path.glob("*.lock"), *git.path.glob("refs/**/*.lock")):  # left by a kill
        stale.unlink(missing_ok=True)
    with contextlib.suppress(GitError):  # what it has may be enough
        git("fetch", "--quiet", "--prune", "origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def local_git_folder(repo: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(repo)  # noqa: PTH111 - pathlib raises on an unknown user
    cause, advice = f"{redact(repo)} is not a git repository.", "Give --repo a clone's path, or its address."
    if not os.path.isdir(path):  # noqa: PTH112 - pathlib raises where it may not look
        raise InputError(cause, advice)
    if not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"You have no right to read {repo}.", advice)
    _require_git()
    asked = ["git", "rev-parse", "--absolute-git-dir"]
    done = processes.call(asked, processes.inherited() | {"LC_ALL": "C"}, path)
    if done.code == 0:
        return Path(done.output.strip().splitlines()[-1])
    if "not a git repository (or any" not in done.output:
        cause = f"git refuses to read {redact(repo)}: {_reason(done.output)}"
    if trust := re.search(r"git config .*safe\.directory.*", done.output):
        advice = f"It belongs to another user. If you trust it, run: {trust[0]}"
    raise InputError(cause, advice)


def _reason(complaints: str) -> str:
    """git's own words. Its first complaint is the cause, and the next says what that kept it from."""
    lines = redact(complaints).strip().splitlines()
    errors = dict.fromkeys(line for line in lines if line.startswith(("fatal", "error", "ssh:")))
    return "; ".join(list(errors)[:2] or lines[-1:])


def _complete(clone: Path) -> str:
    return f"The clone in {clone} is incomplete. Fetch what it lacks, or give --repo a full clone."


def _require_git() -> None:
    if (program := shutil.which("git")) is None:
        raise _no_git()
    if (version := _version_of(program)) and version < _OLDEST:
        have, need = (".".join(map(str, number)) for number in (version, _OLDEST))
        raise UnreachableError(
            f"git {have} is too old.", f"Install git {need} or later, or pass --stop-at release."
        )


@functools.cache
def _version_of(program: str) -> tuple[int, int] | None:
    said = processes.call([program, "--version"], processes.inherited(), Path("/")).output
    return (int(found[1]), int(found[2])) if (found := re.search(r"version (\d+)\.(\d+)", said)) else None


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
        f"The repository ({redact(repo)}) is out of reach: {error.cause.rstrip('.')}.",
        "Give a local clone with --repo.",
    )
