"""Lines in the format of requirements files, which setup.cfg and tox.ini share."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from packaging.requirements import Requirement

from firstbad.project.files import Files

_INCLUDE = re.compile(r"(?:--(r)equirement[ =]|--(c)onstraint[ =]|-([rc]))\s*(.+)")
_OWN = re.compile(r"(?:file:(?://)?)?\.[./]*(?:#egg=[\w.-]+)?(?:\[([\w\s,.-]*)\])?")
_REPOSITORY = re.compile(r"(git\+[^\s#]+?([\w.-]+?)(?:\.git)?/?(?:@[^\s#@]+)?)(?:#(\S*))?")


@dataclass
class Listed:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # of the project itself, as in `-e .[test]`
    skipped: list[str] = field(default_factory=list)  # where a line is that no index can supply
    _included: set[str] = field(default_factory=set)

    def add(self, lines: Iterable[str], origin: str, files: Files, *, constraint: bool = False) -> Self:
        """`origin` is the file that the lines are in."""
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
            elif not line.startswith("-"):
                self.skipped.append(f"{line} in {origin}")
        return self

    def include(self, path: str, files: Files, *, constraint: bool = False) -> Self:
        if (key := f"{constraint} {posixpath.normpath(path)}") not in self._included:
            self._included.add(key)
            self.add(files.text(path).split("\n"), path, files, constraint=constraint)
        return self


def _logical(lines: Iterable[str]) -> Iterator[str]:
    """Without comments, hashes and `-e`, and with continued lines joined."""
    text = re.sub(r"(?m)(^|\s)#.*", "", "\n".join(lines))
    for line in re.sub(r"\\[ \t]*\n", " ", text).split("\n"):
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
    # A local path means nothing outside the user's tree.
    local = requirement.url and (not re.match(r"[\w+]+://", requirement.url) or "${" in requirement.url)
    return None if local or requirement.name.endswith((".whl", ".gz", ".zip")) else requirement
