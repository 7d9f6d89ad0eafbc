"""Which of a project's packages come from a folder, a file or a URL, and so never from an index.

Folders and files go by their path from the repository's root. One outside it starts with `..`.
"""

import fnmatch
import functools
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from firstbad.errors import InputError
from firstbad.project.declared import Declared, read_declared
from firstbad.project.files import Files, Table, at
from firstbad.project.lines import ARCHIVES, REQUIREMENTS_FILE, Listed, PathLine, local_path
from firstbad.project.needs import NOTHING_MORE, Chosen, locked_repositories, read_needs
from firstbad.project.poetry import git_address
from firstbad.versions.requirements import applicable, markers_for, name_of

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_INSTALLS = re.compile(
    r"([\w.-]+/)?(environment[\w.-]*\.ya?ml|Makefile|[Jj]ustfile|Dockerfile|noxfile\.py|[\w.-]+\.sh)"
    r"|\.github/workflows/.*|\.gitlab-ci\.yml|tox\.ini"
)
_INSTALLED_FOLDER = re.compile(
    r"""(?:(?<![\w-])-e|--editable|\binstall(?=["', ]+\S*/))["', =]+([\w./][\w./-]*)"""
)
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")


@dataclass
class Sources:
    paths: dict[str, str | None] = field(default_factory=dict)  # None: it is local, but not to be found
    urls: dict[str, str] = field(default_factory=dict)
    unpackaged: set[str] = field(default_factory=set)  # local packages that are imported from their trees
    requires: list[str] = field(default_factory=list)  # the local packages to install, and their tests' needs
    problems: list[str] = field(default_factory=list)  # why that cannot be done


class ProjectLayout:
    """The folders around a project, at one commit."""

    def __init__(self, root: str, files: Files, folder: Callable[[str], Files]) -> None:
        # `files` are the repository's, which lies at `root`. `folder` gives those in any folder.
        self.root, self.files = root, files
        self.folder = functools.cache(folder)
        self.declared = functools.cache(self._declared)
        self.members = functools.cache(self._members)

    def path(self, start: str, written: str) -> str:
        """The path that the folder `start` means by `written`."""
        return posixpath.relpath(posixpath.join(self.root, start, written), self.root)

    def has_package(self, path: str) -> bool:
        if path.endswith(ARCHIVES):
            return path in self.files.paths or posixpath.basename(path) in self.folder(path).paths
        return any(name in self.folder(path).paths for name in _PACKAGING)

    def _declared(self, path: str) -> Declared:
        if path.endswith(ARCHIVES):
            name = re.split(r"-\d", posixpath.basename(path))[0]
            return Declared(name=canonicalize_name(name), packaged=True, backend=True)
        try:
            return read_declared(self.folder(path))
        except InputError as error:
            raise InputError(
                error.cause if path == "." else f"In {path}: {error.cause}", error.advice
            ) from None

    def named(self, name: str) -> str | None:
        """The folder of the repository's package of that name, if it has just one."""
        spelt = re.compile(rf"""(?i)\bname\s*=\s*['"]?{name.replace("-", "[-_.]")}(?![\w.-])""")
        packaging = (path for path in self.files.paths if posixpath.basename(path) in _PACKAGING)
        folders = {posixpath.dirname(p) or "." for p in packaging if spelt.search(self.files.text(p))}
        found = [folder for folder in folders if self.declared(folder).name == name]
        return found[0] if len(found) == 1 else None

    def _members(self, workspace: str) -> list[str]:
        """Return the members of the uv workspace in this folder, its root included, if there is one."""
        declared = self.declared(workspace)
        if not declared.members:
            return []
        folders = [posixpath.dirname(p) for p in self.files.paths if p.endswith("/pyproject.toml")]

        def matching(globs: list[str]) -> set[str]:
            patterns = [self.path(workspace, glob) for glob in globs]
            plain = {path for path in patterns if self.has_package(path)}
            return plain | {folder for folder in folders for glob in patterns if _matches(folder, glob)}

        return [workspace, *sorted(matching(declared.members) - matching(declared.excluded) - {workspace})]

    def workspace_of(self, folder: str) -> str:
        """The root of the uv workspace that a folder is a member of; else the folder."""
        above = (str(parent) for parent in PurePosixPath(folder).parents)
        roots = (root for root in above if "workspace" in self.files.text(f"{root}/pyproject.toml"))
        return next((root for root in roots if folder in self.members(root)), folder)


def read_sources(
    layout: ProjectLayout,
    project: str,
    python: str,
    known: Mapping[str, str | None],
    wanted: Iterable[str] = (),
    chosen: Chosen = NOTHING_MORE,
) -> Sources:
    """Follow the project in this folder to its local packages, and those to theirs.

    `known` has the packages that are local on other evidence, each with its path if that is known too.
    The `wanted` among them are installed whether or not anything requires them.
    """
    reader = _SourcesReader(layout, python, known)
    reader.locate(project)
    own = layout.declared(project)
    for name, path in known.items():
        if name not in reader.sources.paths and name not in reader.sources.urls:
            reader.sources.paths[name] = None
            reader.add(name, path or "")
    paths = reader.sources.paths
    for name in [name for name, path in paths.items() if path is None]:
        reader.add(name, layout.named(name) or "")
    for name in [name for name, path in paths.items() if name == own.name or path == project]:
        del paths[name]
    reader.require_for_tests(project, chosen)
    for name in filter(paths.get, wanted):
        reader.require(name)
    # At a workspace's root, pytest collects the members' tests too.
    for member in layout.members(project)[1:]:
        declared = layout.declared(member)
        has_tests = any(map(_TEST_FILE.search, layout.folder(member).paths))
        if declared.name and (has_tests or not own.packaged):
            reader.require(f"{declared.name}[{','.join(reader.require_for_tests(member, listed=has_tests))}]")
    return reader.sources


@dataclass
class _SourcesReader:
    layout: ProjectLayout
    python: str
    known: Mapping[str, str | None]
    sources: Sources = field(default_factory=Sources)
    _located: set[str] = field(default_factory=set)

    def locate(self, folder: str) -> None:
        """Take in all that a folder says of where packages come from. The first to name one wins."""
        if folder in self._located or folder.endswith(ARCHIVES):
            return
        self._located.add(folder)
        workspace = self.layout.workspace_of(folder)
        before = dict(self.sources.paths)
        for member in self.layout.members(workspace):
            self.add(self.layout.declared(member).name, member)
        for start in dict.fromkeys([folder, workspace]):
            for name, location in self._locations(start):
                if (written := local_path(location)) is not None or not location:
                    path = self.layout.path(start, written) if written else ""
                    self.add(name or self._name_at(path), path)
                elif name not in self.sources.paths:
                    self.sources.urls.setdefault(name, location)
        for name, found in list(self.sources.paths.items()):
            if found and not before.get(name):
                self.locate(found)

    def add(self, name: str, path: str) -> None:
        if not name or name in self.sources.urls or self.sources.paths.setdefault(name):
            return
        if path and self.layout.has_package(path):
            self.sources.paths[name] = path

    def require_for_tests(
        self, folder: str, chosen: Chosen = NOTHING_MORE, *, listed: bool = False
    ) -> tuple[str, ...]:
        """Require the local packages that a folder's tests need. `listed` adds the rest, and its extras."""
        files, declared = self.layout.folder(folder), self.layout.declared(folder)
        needs = read_needs(files, self.python, built=declared.packaged, chosen=chosen)
        self._require_lines(folder, declared, needs.extras)
        for line in needs.requirements:
            self.require(line, anywhere=listed)
        for path_line in needs.paths:
            self._require_path(folder, path_line)
        return needs.extras if listed else ()

    def require(self, line: str, *, anywhere: bool = False) -> None:
        """Note a requirement if it is a local package's, or if it may come from `anywhere`."""
        line, name, sources = line.removesuffix("[]"), name_of(line), self.sources
        if line in sources.requires or not (anywhere or name in sources.paths):
            return
        sources.requires.append(line)
        if path := sources.paths.get(name):
            self.locate(path)
            declared = self.layout.declared(path)
            if unpackaged := not (declared.packaged and declared.backend):
                sources.unpackaged.add(name)
            extras = tuple(map(canonicalize_name, Requirement(line).extras))
            self._require_lines(path, declared, extras, anywhere=unpackaged)
        elif name in sources.paths:
            sources.problems.append(f"{name} is a local package, but its folder or file was not found.")

    def _require_lines(
        self, folder: str, declared: Declared, extras: tuple[str, ...], *, anywhere: bool = False
    ) -> None:
        lines = [
            *declared.dependencies,
            *(line for extra in extras for line in declared.extras.get(extra, [])),
        ]
        listed = Listed().add(lines, "", self.layout.folder(folder))
        for line in applicable(map(str, listed.requirements), declared.name, (), self.python):
            self.require(line, anywhere=anywhere)
        for path_line in listed.paths:
            self._require_path(folder, path_line)
        for tool in Listed().add(declared.build_requires, "", Files((), str)).requirements:
            if canonicalize_name(tool.name) in self.sources.paths:
                self.sources.problems.append(
                    f"{declared.name} is built with the local package {tool.name}, "
                    "and firstbad takes build tools only from an index."
                )

    def _require_path(self, folder: str, line: PathLine) -> None:
        path = self.layout.path(folder, line.path)
        if not line.applies(self.python):
            return
        if name := line.name or self._name_at(path):
            self.require(f"{name}[{','.join(line.extras)}]")
        elif self.layout.has_package(path):
            self.sources.problems.append(
                f"Only a build would tell the name of the package in {line.path}; add #egg=NAME to that line."
            )
        else:
            self.sources.problems.append(f"{line.path} is required, but there is no package there.")

    def _name_at(self, path: str) -> str:
        declared = self.layout.declared(path).name if self.layout.has_package(path) else ""
        return declared or next((name for name, known in self.known.items() if known == path), "")

    def _locations(self, folder: str) -> Iterator[tuple[str, str]]:
        """Names, each with a path or a URL as written. Either may be empty."""
        files, declared = self.layout.folder(folder), self.layout.declared(folder)
        yield from declared.sources_for(markers_for(self.python)).items()
        listed = Listed().add(declared.dependencies, "", files)
        own = tuple(listed.paths)
        for group in (declared.tox.deps, *declared.extras.values(), *declared.groups.values()):
            listed.add(group, "", files)
        main = Listed().include("requirements.txt", files)
        needed = read_needs(files, self.python, built=True).paths
        # Other files may be for other machines, so a path in them counts only if it is there.
        for path in sorted(filter(REQUIREMENTS_FILE.fullmatch, files.paths)):
            listed.include(path, files)
        for path in sorted(filter(_INSTALLS.fullmatch, files.paths)):
            listed.paths += map(PathLine, _INSTALLED_FOLDER.findall(files.text(path)))
        present = (
            line for line in listed.paths if self.layout.has_package(self.layout.path(folder, line.path))
        )
        lines = (*own, *main.paths, *needed, *present)
        yield from ((line.name, line.path) for line in lines if line.applies(self.python))
        direct = map(Requirement, applicable(map(str, main.requirements), "", (), self.python))
        yield from ((canonicalize_name(line.name), line.url) for line in direct if line.url)
        try:
            yield from ((canonicalize_name(name), location) for name, location in _locked(files))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"A lock file or Pipfile is damaged: {error}.", "Write it again.") from None


def _locked(files: Files) -> Iterator[tuple[str, str]]:
    """The paths and URLs in lock files, in a Pipfile and in pixi's tables."""
    packages: list[Table] = []
    for lock in ("uv.lock", "pylock.toml", "poetry.lock", "pdm.lock"):
        table = files.toml(lock)
        yield from ((name, pin.removeprefix("@ ")) for name, pin in locked_repositories(files, lock).items())
        packages += table.get("package") or table.get("packages") or ()
    for pipenv in (files.toml("Pipfile"), json.loads(files.text("Pipfile.lock") or "{}")):
        for category in ("packages", "dev-packages", "default", "develop"):
            entries = at(pipenv, category).items()
            packages += (entry | {"name": name} for name, entry in entries if isinstance(entry, dict))
    for pixi in (files.toml("pixi.toml"), at(at(files.toml("pyproject.toml"), "tool"), "pixi")):
        for feature in (pixi, *at(pixi, "feature").values()):
            entries = at(feature, "pypi-dependencies").items()
            packages += (entry | {"name": name} for name, entry in entries if isinstance(entry, dict))
    for package in packages:
        match package:
            case {"source": {"type": "git" | "legacy"}}:
                continue
            case {"git": str(address)}:
                ref = package.get("revision") or package.get("ref") or "HEAD"
                yield package["name"], git_address({**package, "git": address, "rev": ref})
            case (
                {"source": {"editable": str(location)} | {"directory": str(location)}}
                | {"source": {"virtual": str(location)} | {"path": str(location)} | {"url": str(location)}}
                | {"directory": {"path": str(location)}}
                | {"archive": {"path": str(location)} | {"url": str(location)}}
                | {"path": str(location)}
                | {"file": str(location)}
                | {"url": str(location)}
            ):
                yield package["name"], location


def _matches(folder: str, glob: str) -> bool:
    if "**" in glob:
        return fnmatch.fnmatchcase(folder, glob.replace("**/", "*"))
    return PurePosixPath("/", folder).match(f"/{glob}")
