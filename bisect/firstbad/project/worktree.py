"""The working tree as a commit, in a repository that borrows the user's objects and never writes to them."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.errors import InputError, OutsideError
from firstbad.system import processes
from firstbad.system.redact import redact, without_login

MAX_BYTES = 512 * 2**20  # of files that are not committed
_MARKS_A_PROJECT = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "requirements*.txt",
    "requirements/*.txt",
)
_MARKS_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=dirty")
# What tools leave behind, where no .gitignore says so.
_LEFTOVERS = re.compile(
    r"(^|/)(__pycache__|node_modules|[^/]+\.egg-info|\.(tox|nox|hypothesis|\w+_cache))/|(^|/)\.coverage$|^build/"
)


@dataclass(frozen=True)
class WorkingTree:
    root: Path  # of the user's clone, or of a project that has none
    subdirectory: str  # the project's folder below the root; empty if it is the root
    repository: Path  # our own git folder, whose HEAD is `commit`
    commit: str  # with the same files, always the same
    head: str | None  # the user's HEAD, which is `commit` if nothing is uncommitted
    paths: tuple[str, ...]  # the project's files, from its folder
    ignored: tuple[str, ...] = ()  # files and folders that no commit has and tests may read, from the root
    asked: tuple[str, ...] = ()  # those that the user says the tests need, from the root

    def with_files(self, names: Iterable[str]) -> "WorkingTree":
        """Return the tree with these files added, however large they are."""
        paths = []
        for name in names:
            path = Path(os.path.normpath(Path.cwd() / name))
            if not (path.exists() and path.is_relative_to(self.root)):
                raise InputError(f"--files lists {name}, which is not in {self.root}.", "Check the path.")
            paths.append(path.relative_to(self.root).as_posix())
        return replace(self, asked=tuple(paths))

    @property
    def folder(self) -> Path:
        return self.root / self.subdirectory


def project_folder(start: Path) -> Path:
    """The nearest folder that declares a project, without leaving the clone that `start` lies in."""
    folders = (start, *start.parents)
    depth = next((n + 1 for n, folder in enumerate(folders) if (folder / ".git").exists()), 1)
    marked = (
        folder for folder in folders[:depth] if any(any(folder.glob(name)) for name in _MARKS_A_PROJECT)
    )
    # tests/requirements.txt belongs to the project above it.
    if found := sorted(marked, key=lambda folder: folder.name in ("test", "tests")):
        return found[0]
    raise InputError(
        f"{start} is not a Python project: it has no pyproject.toml, setup.py or requirements.txt.",
        "Run firstbad tests in your project's folder. For a single script, use firstbad run.",
    )


def commit_working_tree(
    folder: Path, repository: Path, ignored: Collection[Path] = (), *, alone: bool = False
) -> WorkingTree:
    """Make the empty folder `repository` a git folder whose HEAD has what `git add -A` would take.

    A folder that stands `alone` is not taken for a part of the clone around it.
    """
    clone = None if alone else _clone_around(folder)
    root = clone or folder
    _git(repository, "init", "--quiet", "--bare", "--template=")
    made = _commit_folder(root, repository, ignored, is_clone=bool(clone))
    if clone:
        if (shallow := _git_path(root, "shallow")).exists():
            (repository / "shallow").write_bytes(shallow.read_bytes())
        alternates = "".join(f"{objects}\n" for objects in made.borrowed)
        (repository / "objects" / "info" / "alternates").write_bytes(os.fsencode(alternates))
        _copy_references(root, repository)
    (repository / "HEAD").write_text(f"{made.commit}\n")
    subdirectory = folder.relative_to(root).as_posix().removesuffix(".")
    prefix = f"{subdirectory}/" if subdirectory else ""
    own = (
        path.removeprefix(prefix) for path in made.paths if path.startswith(prefix) and (root / path).exists()
    )
    return WorkingTree(
        root, subdirectory, repository, made.commit, made.head, tuple(sorted(own)), tuple(made.ignored)
    )


@dataclass(frozen=True)
class _Committed:
    commit: str
    head: str | None
    paths: set[str]
    ignored: list[str]
    borrowed: list[Path]  # the object folders of the clone and of its submodules


def _commit_folder(root: Path, repository: Path, left_out: Collection[Path], *, is_clone: bool) -> _Committed:
    """Commit a folder as it is on disk.

    What is not committed in a submodule becomes a commit of that submodule first.
    """
    ours = (f"--git-dir={repository}", f"--work-tree={root}")
    theirs = () if is_clone else ours

    def listed(*arguments: str) -> list[str]:
        return [path for path in _git(root, *theirs, *arguments).split("\0") if path]

    others = listed("ls-files", "-z", "--others", "--exclude-standard")
    clones = [path for path in others if path.endswith("/")]
    untracked = list(_worth_keeping(root, [path for path in others if not path.endswith("/")], left_out))
    _check_size(root, untracked)
    unseen = listed("ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory")
    ignored = [path.removesuffix("/") for path in _worth_keeping(root, [*unseen, *clones], left_out)]
    head = _git(root, *theirs, "rev-parse", "--quiet", "--verify", "HEAD", unless=1) or None
    changed = [line[3:] for line in listed(*_STATUS)]
    staged = {path: about for about, _, path in (row.partition("\t") for row in listed("ls-files", "-sz"))}
    submodules = {
        path: _commit_folder(root / path, repository, left_out, is_clone=True)
        for path, about in staged.items()
        if about.startswith("160000") and (root / path / ".git").exists()
    }
    paths = {*staged, *untracked} - submodules.keys()
    borrowed = [_git_path(root, "objects")] if is_clone else []
    for folder, inner in submodules.items():
        paths.update(f"{folder}/{path}" for path in inner.paths)
        ignored += (f"{folder}/{path}" for path in inner.ignored)
        borrowed += inner.borrowed
    edited = {folder: inner.commit for folder, inner in submodules.items() if inner.commit != inner.head}
    commit = _commit(root, ours, head, next(iter(borrowed), None), [*changed, *untracked], edited)
    return _Committed(commit, head, paths, ignored, borrowed)


def is_ignored(folder: Path) -> bool:
    """Whether the clone around a folder ignores it."""
    clone = _clone_around(folder)
    return bool(clone and clone != folder and _git(clone, "check-ignore", "--", str(folder), unless=1))


def _clone_around(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def head_of(folder: Path) -> str:
    return _git(folder, "rev-parse", "--verify", "HEAD")


def _commit(
    root: Path,
    ours: tuple[str, ...],
    head: str | None,
    borrowed: Path | None,
    paths: list[str],
    submodules: Mapping[str, str],
) -> str:
    """Commit these paths on top of `head`.

    Git touches a borrowed object when asked to write it again, so only reading steps may borrow.
    """
    if head and not (paths or submodules):
        return head
    reading = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{borrowed}"'} if head else {}
    _git(root, *ours, "read-tree", head or "--empty", variables=reading)
    # Deletions go first, since a file may have taken a folder's place.
    given = "\0".join([*sorted(paths, key=lambda path: (root / path).is_file()), ""])
    _git(root, *ours, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=given)
    for path, sha in submodules.items():
        _git(root, *ours, "update-index", "--add", "--cacheinfo", "160000", sha, path)
    tree = _git(root, *ours, "write-tree", "--missing-ok")
    when = _git(root, "log", "-1", "--format=%ct", head) if head else "1000000000"
    identity = {"NAME": "firstbad", "EMAIL": "", "DATE": f"{when} +0000"}
    variables = {f"GIT_{role}_{key}": v for role in ("AUTHOR", "COMMITTER") for key, v in identity.items()}
    parent = ("-p", head) if head else ()
    made = ("commit-tree", "--no-gpg-sign", "-m", "Changes that are not committed", *parent, tree)
    return _git(root, *ours, *made, variables=reading | variables)


def _copy_references(root: Path, repository: Path) -> None:
    """Copy the clone's refs and its origin.

    Ends name branches, version generators ask for tags, and submodules start from the origin.
    """
    (repository / "packed-refs").write_bytes(
        os.fsencode(_git(root, "for-each-ref", "--format=%(objectname) %(refname)", strip=False))
    )
    origin = _git(root, "config", "remote.origin.url", unless=1) or str(root)
    _git(repository, "config", "remote.origin.url", without_login(origin) if origin[:4] == "http" else origin)


def _worth_keeping(root: Path, paths: list[str], ignored: Collection[Path]) -> Iterator[str]:
    """Yield those that are no environment, no litter, and neither hold nor lie in what is `ignored`."""
    venvs = [path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")]
    folders = (path for path in paths if path.endswith("/"))
    venvs += [
        path for path in folders if any((root / path / name).exists() for name in _MARKS_AN_ENVIRONMENT)
    ]
    named = [path.resolve().relative_to(root) for path in ignored if path.resolve().is_relative_to(root)]
    left_out = (*venvs, *(f"{path.as_posix()}/" for path in named))
    above = {f"{folder.as_posix()}/" for path in named for folder in path.parents}
    return (
        path
        for path in paths
        if not (_LEFTOVERS.search(path) or f"{path}/".startswith(left_out) or path in above)
    )


def _check_size(root: Path, paths: list[str]) -> None:
    sizes = {path: (root / path).lstat().st_size for path in paths}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"The files that git does not track take more than {MAX_BYTES // 2**20} MiB; "
            f"the largest is {max(sizes, key=sizes.__getitem__)}.",
            "List in .gitignore what the tests do not need.",
        )


def _git_path(root: Path, name: str) -> Path:
    return (root / _git(root, "rev-parse", "--git-path", name)).resolve()


def _git(
    folder: Path,
    *arguments: str,
    given: str = "",
    unless: int = 0,
    strip: bool = True,
    variables: Mapping[str, str] = {},
) -> str:
    """Run git in a working tree, keeping file names that are not UTF-8."""
    quiet = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "core.splitIndex=false")
    env = processes.inherited() | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"} | dict(variables)
    try:
        done = subprocess.run(
            ["git", *quiet, *arguments], cwd=folder, env=env, input=os.fsencode(given), capture_output=True
        )
    except FileNotFoundError:
        raise OutsideError("git is not installed.", "Install it.") from None
    if done.returncode not in (0, unless):
        complaint = redact(done.stderr.decode(errors="replace").strip().partition("\n")[0])
        raise OutsideError(f"git cannot read {folder}: {complaint}", "Check that git status works there.")
    return os.fsdecode(done.stdout).removesuffix("\n" if strip else "")
