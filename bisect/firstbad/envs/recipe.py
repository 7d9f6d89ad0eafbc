"""What goes into an environment, as plain data that can travel to another machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from firstbad.envs.installed import blob_hash
from firstbad.index.config import Indexes
from firstbad.store.cache import digest
from firstbad.versions.requirements import Pins


class Reason(StrEnum):
    """Why a candidate is untestable. The reason is stored and sent as text, which starts with its kind."""

    NO_BUILD = "does not build"
    NO_FOLDER = "has no folder"
    NO_CPU_BUILD = "has no CPU build"

    @classmethod
    def of(cls, text: str) -> "Reason | None":
        return next((kind for kind in cls if text.startswith(kind)), None)


class Untestable(Exception):
    """A candidate does not resolve, build or install, through its own fault."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason, log)
        self.reason = reason
        self.log = log


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def key(self) -> str:
        return self.version


@dataclass(frozen=True)
class Commit:
    sha: str
    date: str
    repository: str  # a git folder on this machine that holds all of the commit's files
    subdirectory: str | None = None
    build: str | None = None
    build_with: Pins = field(default_factory=dict)  # what the `build` command finds installed
    patches: tuple[bytes, ...] = ()
    # The packages that its project takes from elsewhere than an index, wherever they are required.
    local: "dict[str, Commit | None]" = field(default_factory=dict)  # None: this commit lacks it
    urls: dict[str, str] = field(default_factory=dict)
    requires: tuple[str, ...] = ()  # besides what its wheel does

    @property
    def key(self) -> str:
        local = {name: commit and commit.key for name, commit in self.local.items()}
        sources = [local, self.urls, self.requires] if local or self.urls or self.requires else []
        return digest(self.sha, self.subdirectory, self.build, self.build_with, self.patches, *sources)

    @property
    def members(self) -> dict[str, "Commit"]:
        """The local packages that lie in this very commit."""
        own = ((name, commit) for name, commit in self.local.items() if commit and commit.sha == self.sha)
        return {
            name: replace(commit, repository=self.repository, patches=self.patches) for name, commit in own
        }


@dataclass(frozen=True)
class Overlay:
    """A commit that is not built: its files, laid over a real install of a nearby version."""

    template: Release | Commit
    files: dict[str, str | None]  # installed path -> git blob, or None to delete it
    blobs: dict[str, bytes]
    whole: bool = False  # these are known to be the files that a build would install, so it is no shortcut
    sha: str | None = None  # the commit, where a run also gets its files outside the package

    @property
    def key(self) -> str:
        return digest(self.template.key, self.files, *filter(None, [self.sha]))


PackageSource = Release | Commit | Overlay


@dataclass(frozen=True)
class PutBack:
    """Files written into a copy of the install. That stands in for nothing, so a run of it is real."""

    files: dict[str, str | None]  # as in `Overlay`
    blobs: dict[str, bytes]


@dataclass(frozen=True)
class Recipe:
    """What goes into an environment.

    Resolving a recipe makes it `exact`: then `pins`, `source` and `others` are all that is installed.
    """

    python: str
    indexes: Indexes
    requirements: tuple[str, ...] = ()  # besides the package
    package: str | None = None  # the one under test
    source: PackageSource | None = None
    extras: tuple[str, ...] = ()
    no_deps: bool = False
    pins: Pins = field(default_factory=dict)  # held unless a requirement forces a move; never the package
    as_of: str | None = None  # None: today
    keep_pins: bool = False  # install the pins that nothing requires, too
    exact: bool = False
    required_by: dict[str, tuple[str, ...]] = field(default_factory=dict)  # known once resolved
    put_back: PutBack | None = None
    others: dict[str, Commit] = field(default_factory=dict)  # packages besides it that come from commits
    patched: dict[str, PutBack] = field(default_factory=dict)  # packages besides it, as `put_back` is for it
    constraints: tuple[str, ...] = ()  # they bound whatever is required, and require nothing
    on_top: tuple[str, ...] = ()  # pins to install in the layer, so that more recipes share a base

    @property
    def key(self) -> str:
        if self.put_back or self.patched:
            return digest(replace(self, put_back=None, patched={}).key, self.written)
        source = self.source and self.source.key
        installed = (self.python, self.indexes.key, self.package, source, self.pins, *self.other_keys)
        if self.exact:
            return digest(installed)
        asked = (self.requirements, self.extras, self.no_deps, self.as_of, self.keep_pins)
        return digest(installed, *asked, *self.indexes.withheld, *self.constraints)

    @property
    def patches(self) -> dict[str, PutBack]:
        """What is written over each package, the one under test included."""
        return self.patched | ({self.package or "": self.put_back} if self.put_back else {})

    @property
    def written(self) -> dict[str, str | None]:
        return {path: blob for patch in self.patches.values() for path, blob in patch.files.items()}

    @property
    def stands_in(self) -> bool:
        """Whether a build might install something else."""
        return isinstance(self.source, Overlay) and not self.source.whole

    @property
    def other_keys(self) -> list[tuple[str, str]]:
        return [(name, commit.key) for name, commit in sorted(self.others.items())]

    @property
    def versions(self) -> Pins:
        """The pins, and the package too if it is a release."""
        if self.package and isinstance(self.source, Release):
            return self.pins | {self.package: self.source.version}
        return self.pins

    @property
    def roots(self) -> Pins:
        """The pins that no other pin is known to require."""
        return {
            n: v for n, v in self.pins.items() if self.pins.keys().isdisjoint(self.required_by.get(n, ()))
        }

    def dependencies_alone(self) -> "Recipe":
        """Return an empty request, to resolve dependencies apart from the packages under test."""
        commits = [source for source in (self.source, *self.others.values()) if isinstance(source, Commit)]
        local = (name for commit in commits for name in commit.local)
        withheld = {*self.indexes.withheld, *self.others, *local, *filter(None, [self.package])}
        return Recipe(self.python, replace(self.indexes, withheld=tuple(sorted(withheld))))

    def with_files(self, files: Mapping[str, bytes | None]) -> "Recipe":
        """This install with these files written, or deleted where they are None."""
        names = {path: None if data is None else blob_hash(data) for path, data in files.items()}
        blobs = {name: files[path] or b"" for path, name in names.items() if name}
        if self.put_back:
            names, blobs = self.put_back.files | names, self.put_back.blobs | blobs
        return replace(self, put_back=PutBack(names, blobs) if names else None)
