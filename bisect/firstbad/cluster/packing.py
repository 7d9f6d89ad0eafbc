"""What lies on the driver's disk, packed for a worker: a commit, and the script's folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.envs.recipe import Commit, Overlay, Recipe
from firstbad.errors import InputError
from firstbad.git.addresses import is_remote
from firstbad.git.client import Git
from firstbad.probe.workdir import LISTED_BYTES, Workdir
from firstbad.system.redact import redact


@dataclass(frozen=True)
class PackedCommit:
    """One commit's files, and its ancestors and tags without theirs: version generators count those."""

    sha: str
    pack: bytes
    tags: bytes  # lines of an object and a ref
    shallow: bytes  # where the history ends, if the driver's clone is shallow
    origin: str | None  # an address, from which submodules are found
    submodules: bool


def commit_of(recipe: Recipe) -> Commit | None:
    """The commit that must be built for a recipe."""
    source = recipe.source.template if isinstance(recipe.source, Overlay) else recipe.source
    return source if isinstance(source, Commit) else None


def with_commit(recipe: Recipe, commit: Commit) -> Recipe:
    source = replace(recipe.source, template=commit) if isinstance(recipe.source, Overlay) else commit
    return replace(recipe, source=source)


def pack_commit(commit: Commit) -> PackedCommit:
    git, sha = Git(Path(commit.repository)), commit.sha
    git.fetch_commit(sha)
    ends = git.path / git("rev-parse", "--git-path", "shallow")
    shallow = ends.read_bytes() if ends.exists() else b""
    tags = git.raw("for-each-ref", f"--merged={sha}", "--format=%(objectname) %(refname)", "refs/tags")
    tagged = [line.split()[0].decode() for line in tags.splitlines()]
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin")
    # git clones a shallow repository only if it has the files of every commit.
    objects = git(*listing, *([] if shallow else ["--no-walk"]), lines=[sha]).split()
    objects += git(*listing, "--filter=tree:0", lines=[sha, *tagged]).split()
    origin = git.address
    return PackedCommit(
        sha=sha,
        pack=git.raw("pack-objects", "--quiet", "--stdout", lines=dict.fromkeys(objects)),
        tags=tags,
        shallow=shallow,
        origin=_without_password(origin) if origin and is_remote(origin) else None,
        submodules=bool(git("ls-tree", sha, ".gitmodules")),
    )


def unpack_commit(packed: PackedCommit, folder: Path) -> None:
    """Make an empty folder a repository from which the commit can be checked out."""
    git = Git(folder)
    hashes = "sha1" if len(packed.sha) == 40 else "sha256"
    git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
    pack = folder / "objects" / "pack" / f"pack-{packed.sha}.pack"
    pack.write_bytes(packed.pack)
    git("index-pack", str(pack))
    (folder / "packed-refs").write_bytes(packed.tags)
    if packed.shallow:
        (folder / "shallow").write_bytes(packed.shallow)
    git("update-ref", "HEAD", packed.sha)
    if packed.origin:
        git("config", "remote.origin.url", packed.origin)


def pack_workdir(workdir: Workdir) -> Workdir:
    """The folder with the content of its files, less the large entries, which stay on the driver."""
    if stranded := [name for name in workdir.large if name in workdir.named]:
        raise InputError(
            f"The script uses {stranded[0]}, which is too large to travel to the cluster.",
            f"List it under files in the case's header (up to {LISTED_BYTES // 2**20} MiB in all), "
            "or put it on the workers and read it by its full path.",
        )
    files: dict[str, bytes | Path] = {name: _content(file) for name, file in workdir.files.items()}
    return Workdir(files, workdir.executable, {}, workdir.marks, workdir.named)


def _content(content: bytes | Path) -> bytes:
    if isinstance(content, bytes):
        return content
    try:
        return content.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {content}: {error.strerror}.", "Put it back, and run again.") from None


def _without_password(origin: str) -> str:
    return redact(origin) if origin.startswith("http") else origin  # ssh needs its user name
