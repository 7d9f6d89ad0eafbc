"""Lines in the format of requirements files, which setup.cfg and tox.ini share."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from firstbad.pinned.entries import NAME
from firstbad.project.files import Files
from firstbad.versions.requirements import markers_for

_INCLUDE = re.compile(r"(?:--(r)equirement[ =]|--(c)onstraint[ =]|-([rc]))\s*(.+)")
_OWN = re.compile(r"(?:file:(?://)?)?\.[./]*(?:#egg=[\w.-]+)?(?:\[([\w\s,.-]*)\])?")
_REPOSITORY = re.compile(r"(git\+[^\s#]+?([\w.-]+?)(?:\.git)?/?(?:@[^\s#@]+)?)(?:#(\S*))?")
_PATH = re.compile(
    rf"(?:(?P<name>{NAME})\s*(?:\[(?P<before>[\w\s,.-]*)\])?\s*@\s*)?(?P<path>[^#\[;]+?)"
    rf"(?:#egg=(?P<egg>{NAME}))?(?:\[(?P<after>[\w\s,.-]*)\])?\s*(?:;(?P<marker>.+))?"
)
# How PDM and Hatch write the project's own folder.
_PROJECT_ROOT = re.compile(r"^(file:/*)?(\$\{(PROJECT_ROOT|PWD)\}|\{root(:\w+)?\})")

REQUIREMENTS_FILE = re.compile(r"([\w.-]+/)?[\w.-]*(requirements|constraints)[\w./-]*\.(txt|in|lock)")
ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class PathLine:
    """A requirement of a folder or a file, such as `-e ./core[fast]`."""

    path: str  # from the project's folder
    name: str = ""  # if the line gives it
    extras: tuple[str, ...] = ()
    marker: str = ""

    def applies(self, python: str) -> bool:
        return not self.marker or Marker(self.marker).evaluate(markers_for(python) | {"extra": ""})


@dataclass
class Listed:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # of the project itself, as in `-e .[test]`
    paths: list[PathLine] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # where a line is that cannot be followed
    _included: set[str] = field(default_factory=set)

    def add(self, lines: Iterable[str], origin: str, files: Files, *, constraint: bool = False) -> Self:
        """Add the lines of the requirements file `origin`."""
        for line in _logical(lines):
            if found := _INCLUDE.fullmatch(line):
                path = posixpath.join(posixpath.dirname(origin), found[4].strip("\"'").replace("\\", "/"))
                if posixpath.normpath(path) not in files.paths:
                    self.skipped.append(f"{found[4]} in {origin}")
                self.include(path, files, constraint=constraint or "c" in found.groups()[:3])
            elif found := _OWN.fullmatch(line):
                self.extras += re.findall(r"[\w.-]+", found[1] or "")
            elif requirement := _requirement(line):
                (self.constraints if constraint else self.requirements).append(requirement)
            elif path_line := _path_line(line):
                self.paths.append(path_line)
            elif not line.startswith("-"):
                self.skipped.append(f"{line} in {origin}")
        return self

    def include(self, path: str, files: Files, *, constraint: bool = False) -> Self:
        if (key := f"{constraint} {posixpath.normpath(path)}") not in self._included:
            self._included.add(key)
            self.add(files.text(path).split("\n"), path, files, constraint=constraint)
        return self


def local_path(location: str) -> str | None:
    """The path that a location names, or None if it is on another machine."""
    location = _PROJECT_ROOT.sub(".", location)
    if location.startswith("file:"):
        return unquote(re.sub(r"^file:(//(localhost)?)?", "", location))
    return None if re.match(r"[\w+]+://|git\+", location) else location.replace("\\", "/")


def _path_line(line: str) -> PathLine | None:
    found = _PATH.fullmatch(line)
    path = found and local_path(found["path"].strip("\"' "))
    if not (found and path) or line.startswith("-"):
        return None
    if not (
        found["name"]
        or found["egg"]
        or re.search(r"^\.|/", path)
        or path.endswith(ARCHIVES)
        or "file:" in line
    ):
        return None
    extras = tuple(re.findall(NAME, found["before"] or found["after"] or ""))
    name = canonicalize_name(found["name"] or found["egg"] or "")
    try:
        Marker(found["marker"] or "extra == ''").evaluate({"extra": ""})
    except (ValueError, LookupError):
        return None
    return PathLine(path, name, extras, found["marker"] or "")


def _logical(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines without comments, hashes and `-e`, and with continued lines joined."""
    text = re.sub(r"(?m)(^|\s)#.*", "", "\n".join(lines))
    for line in re.sub(r"\\[ \t]*\n", " ", text).split("\n"):
        line = re.sub(r"^\s*(-e|--editable)[ =]+([\w.-]+(\[.*\])?)\s*$", r"./\2", line)  # a folder
        if line := re.sub(r"^(-e|--editable)[ =]*|\s--.*", "", line.strip()).strip():
            yield line


def _requirement(line: str) -> Requirement | None:
    if found := _REPOSITORY.fullmatch(line):
        options = dict(option.partition("=")[::2] for option in (found[3] or "").split("&"))
        within = f"#subdirectory={options['subdirectory']}" if "subdirectory" in options else ""
        line = f"{options.get('egg') or found[2]} @ {found[1]}{within}"
    try:
        requirement = Requirement(line)
        if requirement.marker:
            requirement.marker.evaluate({"extra": ""})
    except (ValueError, LookupError):
        return None
    local = requirement.url and (local_path(requirement.url) is not None or "${" in requirement.url)
    return None if local or requirement.name.endswith(ARCHIVES) else requirement
