"""What every format has in common: lists of requirements, each with a purpose."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from firstbad.pinned.entries import NAME
from firstbad.project.editing.bounds import CLAUSE, narrowed
from firstbad.project.editing.documents import Document

_REQUIREMENT = re.compile(
    rf"(?P<name>{NAME})(?P<extras>\s*\[[^\]]*\])?"
    rf"(?:\s*\(?\s*(?P<versions>{CLAUSE}(?:\s*,\s*{CLAUSE})*))?"
)
_TESTS = re.compile(r"(?<![a-z])((py|unit)?test(s|ing)?|dev|devel|develop|development)(?![a-z])")
_UNRELATED = re.compile(
    r"(?<![a-z])(docs?|documentation|rtd|lint|linting|style|format|typing|mypy|release|build|publish"
    r"|examples?|bench|benchmarks?|min|minimum|oldest|lowest|constraints)(?![a-z])"
)


class Purpose(Enum):
    RUN = auto()
    TESTS = auto()
    OPTIONAL = auto()  # a feature, which the tests may install
    UNRELATED = auto()  # such as the manual's: it does not say what the tests get


def purpose_of(name: str) -> Purpose:
    """Tell by its name what an extra, a group or a file is for."""
    if _UNRELATED.search(name.lower()):
        return Purpose.UNRELATED
    return Purpose.TESTS if _TESTS.search(name.lower()) else Purpose.OPTIONAL


@dataclass(frozen=True)
class ExcludedVersions:
    name: str  # canonical
    spelling: str
    versions: str

    def __str__(self) -> str:
        return self.spelling + self.versions


@dataclass(frozen=True)
class Entry:
    """One line of a list."""

    name: str  # canonical
    versions: str  # as written
    set_versions: Callable[[str], None] | None  # None if there are none to set, as with a URL
    marker: str = ""
    conditional: bool = False  # on something that no marker says, such as a tox factor
    narrow: Callable[[str, str], str | None] = narrowed


class RequirementList(Protocol):
    document: Document
    purpose: Purpose

    def entries(self) -> Sequence[Entry]:
        """Return the lines as they are now. Editing one outdates those after it."""

    def add(self, exclusion: ExcludedVersions) -> None:
        """Add a line, or raise `InputError` if that cannot be done safely."""


def read_entry(
    line: str, source: str, splice: Callable[[int, int, str], None], *, conditional: bool = False
) -> Entry | None:
    """Return the entry for a standard requirement, or None if the line is something else.

    `source` is the file's text from where the line starts, and `splice` replaces a stretch of that.
    """
    try:
        requirement = Requirement(line)
    except ValueError:
        egg = re.search(rf"[#&]egg=({NAME})", line)
        return Entry(canonicalize_name(egg[1]), "", None) if egg else None
    found = _REQUIREMENT.match(line)
    assert found
    versions, end = found["versions"] or "", found.end()
    plain = source.startswith(found[0]) and not requirement.url and "===" not in versions
    plain &= bool(versions) == bool(requirement.specifier) and "()" not in line
    return Entry(
        canonicalize_name(requirement.name),
        versions,
        (lambda text: splice(end - len(versions), end, text)) if plain else None,
        str(requirement.marker or ""),
        conditional,
    )


def entry_at(document: Document, start: int, line: str, *, conditional: bool = False) -> Entry | None:
    """Return the entry for a line that starts at this place in a file."""
    return read_entry(
        line,
        document.text[start : start + len(line)],
        lambda first, last, text: document.splice(start + first, start + last, text),
        conditional=conditional,
    )
