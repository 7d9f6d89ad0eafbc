"""Files with an entry on each line: requirements, `pip freeze`, and the lists of pip, uv and conda."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from firstbad.errors import InputError
from firstbad.pinned.conda import CondaRow, add_conda_rows
from firstbad.pinned.entries import NAME, Entries, SkipReason
from firstbad.pinned.environments import conda_rows, is_report, read_report, split_conda_file
from firstbad.pinned.pasted import without_noise
from firstbad.pinned.pipenv import read_pipfile_lock
from firstbad.pinned.source import PinnedFile

MAX_FILES = 100
MAX_ENTRY = 2000  # characters, without hashes; keeps the patterns' backtracking harmless

_ADVICE = (
    "Fix or remove it. An end may be a lock file, requirements, or what pip, conda or collect_env lists."
)

_PYTHON = re.compile(
    r"(?:pip-compile with|Using) Python (\d+\.\d+)|^# .*--python-version[ =](\d+\.\d+)", re.I | re.M
)
_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(
    r"""(?<!\S)(
        --(pre|no-index|prefer-binary|require-hashes)(?!\S)
      | (-[if]\s*|--(hash|(extra-)?index-url|find-links|trusted-host|(no|only)-binary|use-feature
          |config-settings|(global|install)-option|all-releases|only-final)(\s*=\s*|\s+))("[^"]*"|'[^']*'|\S)+
    )""",
    re.X,
)
_INCLUDE = re.compile(r"(?:--(r)equirement[ =]|--(c)onstraint[ =]|-([rc]))\s*(.+)")
_EDITABLE = re.compile(r"-e|--editable\b")
_LOCATION = re.compile(
    r"[\w+.-]+://|file:|git\+|\.\.?(?![\w.])|[~/\\$]|[a-z]:[/\\]|[\w.-]+/|[^\s=@]+\.(whl|zip|tar\.gz)$", re.I
)
_EGG = re.compile(rf"[#&]egg=({NAME})|(?:^|\s)({NAME})(?:\[[^]]*\])?\s*@\s|(?:^|[/\\])(\w+)-\d[^/\\\s]*\.whl")
_FROZEN_EDITABLE = re.compile(rf"# Editable .*\(({NAME})==", re.I)
_FROZEN = re.compile(rf"({NAME})===?(\d[\w.+~:!-]*)")
_HEADER = re.compile(r"(#\s*)?(package|name)\s+version(\s+[a-z ]+)?", re.I)
_ROW = re.compile(r"([\w.-]+)\s+\(?(v?\d[\w.+!~:-]*|custom)[,)]?(?:\s+(.*))?", re.I | re.A)
_PATH_CELL = re.compile(r"(?<!\S)([/~.]|[a-z]:[/\\]|\\\\)", re.I)
_CONDA_CELLS = re.compile(r"([\w.+]*[\d_][\w.+]*|main|mkl|openblas|<pip>)(?:\s+(\S+))?", re.I)
_CONDA_EXPORT = re.compile(r"(?:\S+::)?([\w.-]+)==?([\w.+!]+)=([\w.+<>]+)", re.A)
_CONDA_URL = re.compile(r"\w+://\S*/([\w.-]+)-([^-/\s]+)-([^-/\s]+)\.(?:conda|tar\.bz2)(?:#\w+)?", re.A)
_CONDA_SPECS = re.compile(r"^(# \$ conda create|python=\d[\d.]*$)", re.M)
# conda's packages name the folder that they were built in.
_CONDA_BUILD = re.compile(r"_\d{10,}/work\b|/(conda-bld|croot|feedstock_root)/")
_BUILDLESS = re.compile(r"[\w.-]+=[\w.+!]+", re.A)


@dataclass
class _ListingReader:
    """Reads one file. Its includes get readers of their own, which share `entries` and `seen`."""

    source: PinnedFile
    entries: Entries
    seen: set[tuple[str, bool]]
    constraint: bool = False
    header: str = ""
    editable: str = ""  # `pip freeze` names an editable install in the comment above it
    conda: list[CondaRow] = field(default_factory=list)

    def read(self, text: str) -> None:
        if found := _PYTHON.search(text):
            self.entries.python = self.entries.python or found[1] or found[2]
        text = without_noise(text)
        if text.lstrip().startswith(("[", "{")) and not is_report(text):
            self._json(text)
        elif parts := split_conda_file(text):
            self.conda += conda_rows({self._where(number): spec for number, spec in parts[0]}, self.entries)
            self._lines(parts[1])
        elif is_report(text):
            read_report(text, str(self.source), self.entries)
        else:
            self._lines(text)
        add_conda_rows(self.conda, self.entries)

    def _lines(self, text: str) -> None:
        of_conda = _CONDA_SPECS.search(text)  # anywhere else, `flask=2` is a typo
        for number, line in _logical_lines(text):
            try:
                if of_conda and _BUILDLESS.fullmatch(line):
                    name, _, version = line.partition("=")
                    self._conda(name, version, "", "", self._where(number))
                elif line != "@EXPLICIT":
                    self._line(line, number)
            except (ValueError, KeyError, RecursionError):
                shown = re.sub(r"\S*(://|@)\S*", "<address>", line[:200])[:80]
                raise InputError(f"Cannot understand {self._where(number)}: {shown!r}.", _ADVICE) from None

    def _where(self, number: int) -> str:
        return f"line {number} of {self.source}"

    def _line(self, line: str, number: int) -> None:
        where = self._where(number)
        if _HEADER.fullmatch(line):
            self.header = line.lower()
        elif found := _FROZEN_EDITABLE.match(line):
            self.editable = found[1]
        elif line.startswith("#") or not (line := _OPTION.sub("", line).strip()):
            pass
        elif len(line) > MAX_ENTRY:
            raise ValueError("too long")
        elif found := _INCLUDE.fullmatch(line):
            self._include(found[4].strip("\"'"), "c" in found.groups()[:3], where)
        elif found := _CONDA_URL.fullmatch(line) or _CONDA_EXPORT.fullmatch(line):
            self._conda(found[1], found[2], found[3], "", where)
        elif _EDITABLE.match(line) or _LOCATION.match(line):
            self._location(line, number)
        elif found := _ROW.fullmatch(line):
            self._row(found[1], found[2], found[3] or "", where)
        elif found := _FROZEN.fullmatch(
            line
        ):  # unlike `Requirement`, takes the odd versions of Linux distributions
            self.entries.pin(found[1], found[2], where, constraint=self.constraint)
        else:
            self._requirement(Requirement(line), where)

    def _requirement(self, requirement: Requirement, where: str) -> None:
        if requirement.marker and not self.entries.holds(str(requirement.marker)):
            return
        exact = [
            s.version for s in requirement.specifier if s.operator in ("==", "===") and "*" not in s.version
        ]
        for version in sorted(exact):
            self.entries.pin(requirement.name, version, where, constraint=self.constraint)
        if requirement.url:
            self.entries.skip(requirement.name, _why_not(requirement.url))
        elif not exact and not self.constraint:
            self.entries.skip(requirement.name, SkipReason.UNPINNED)

    def _location(self, line: str, number: int) -> None:
        why = SkipReason.EDITABLE if _EDITABLE.match(line) else _why_not(line)
        found = _EGG.search(line)
        name = next(filter(None, found.groups())) if found else self.editable
        self.editable = ""
        if re.fullmatch(NAME, name):
            self.entries.skip(name, why)
        else:
            self.entries.leave_out(
                f"The entry on line {number} of {posixpath.basename(self.source.path)}", why
            )

    def _row(self, name: str, version: str, rest: str, where: str) -> None:
        """Read a row of a table, whose header may have been cut off, as by grep."""
        paths = len(_PATH_CELL.findall(rest))
        if self.header.startswith("package") or paths:
            # `pip list -v` gives every package a location, and an editable one a second.
            if paths > ("installer" in self.header):
                self.entries.skip(name, SkipReason.EDITABLE)
            elif rest and len(self.header.split()) == 2:
                raise ValueError("more cells than columns")
            else:
                self.entries.pin(name, version, where)
        elif _CONDA_CELLS.fullmatch(rest) or ("build" in self.header and len(rest.split()) <= 2):
            build, channel, *_ = *rest.split(), "", ""
            self._conda(name, version, build, channel, where)
        elif rest:
            raise ValueError("neither a build nor a path")
        elif name.lower() == "python":
            self._conda(name, version, "", "", where)
        else:
            self.entries.pin(name, version, where)

    def _conda(self, name: str, version: str, build: str, channel: str, where: str) -> None:
        if not re.fullmatch(rf"_*{NAME}", name):
            raise ValueError("not a name")
        self.conda.append(CondaRow(name, version, build, channel, where))

    def _include(self, path: str, constraint: bool, where: str) -> None:
        if "://" in path:
            raise InputError(
                f"A URL is included in {where}.", "Download that file and include it by its path."
            )
        source, constraint = self.source.beside(path), constraint or self.constraint
        if (source.path, constraint) in self.seen:
            return
        self.seen.add((source.path, constraint))
        if len(self.seen) > MAX_FILES:
            raise InputError(
                f"More than {MAX_FILES} files are included, the last in {where}.", "Join them into one."
            )
        try:
            text = source.read()
        except InputError as error:
            raise InputError(f"{error.cause} It is included in {where}.", error.advice) from None
        _ListingReader(source, self.entries, self.seen, constraint).read(text)

    def _json(self, text: str) -> None:
        try:
            rows = json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"Cannot understand {self._where(error.lineno)}: {error.msg}.", _ADVICE
            ) from None
        except (ValueError, RecursionError):
            rows = None
        match rows:
            case {"_meta": _}:
                read_pipfile_lock(rows, str(self.source), self.entries)
                return
            case {"packages": listed} | {"installed": listed} | {"install": listed}:
                rows = listed  # micromamba, `pip inspect` and `pip install --report` wrap the list
        if not isinstance(rows, list):
            raise InputError(f"{self.source} is JSON, but not a list of packages.", _ADVICE)
        for number, row in enumerate(rows, 1):
            where = f"entry {number} of {self.source}"
            try:
                self._json_row(row, where)
            except ValueError:
                raise InputError(
                    f"Cannot understand {where}: it needs a valid name and a version.", _ADVICE
                ) from None

    def _json_row(self, row: object, where: str) -> None:
        match row:
            case {"metadata": {"name": str(name)}, "direct_url": {"url": str(url)}}:
                self.entries.skip(name, _why_not(url))
            case {"metadata": {"name": str(name)}, "is_direct": True, "download_info": {"url": str(url)}}:
                self.entries.skip(name, _why_not(url))
            case {"metadata": dict(metadata)}:
                self._json_row(metadata, where)
            case {"name": str(name), "editable_project_location": str()}:
                self.entries.skip(name, SkipReason.EDITABLE)
            case {"name": str(name), "version": str(version), "build_string": str(build)}:
                self._conda(name, version, build, "", where)
            case {"name": str(name), "version": str(version)}:
                self.entries.pin(name, version, where)
            case _:
                raise ValueError("not a package")


def read_listing(text: str, source: PinnedFile, entries: Entries) -> None:
    _ListingReader(source, entries, {(source.path, False)}).read(text)


def _why_not(location: str) -> SkipReason:
    remote = re.match(r"(?!(\w+\+)?file:)([\w+.-]+://|git\+)", location, re.I)
    return (
        SkipReason.URL
        if remote
        else SkipReason.CONDA_BUILD
        if _CONDA_BUILD.search(location)
        else SkipReason.LOCAL
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Continued lines joined, with the number of the first. Only comments on lines of their own remain."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if parts or not line.startswith("#"):
            line = _COMMENT.sub("", line).rstrip()
            if line.endswith("\\"):
                parts.append(line[:-1])
                continue
        yield number - len(parts), " ".join([*parts, line]).strip()
        parts = []
