"""Merging an exclusion into the versions that a line asks for, in that line's own spelling."""

import re
from collections.abc import Callable, Iterable

import tomlkit
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.project.declared import read_declared
from firstbad.project.files import Files

CLAUSE = r"[<>=!~^]+[ \t]*\d[\w.*+!-]*"


def narrowed(versions: str, exclusion: str) -> str | None:
    """Return specifiers that allow only what both allow, or None if that is nothing. A pin replaces a pin."""
    return _merged(versions, re.findall(CLAUSE, versions), exclusion, SpecifierSet)


def narrowed_for_poetry(versions: str, exclusion: str) -> str | None:
    """Apply an exclusion to a Poetry constraint, such as `^1.2 || ~2.0`.

    An alternative that is left with nothing goes.
    """
    separator = re.search(r"\s*\|+\s*", versions)
    alternatives = (
        _merged(choice, re.findall(rf"{CLAUSE}|\d[\w.*+!-]*", choice), exclusion, _from_poetry)
        for choice in re.split(r"\s*\|+\s*", versions)
    )
    left = dict.fromkeys(choice for choice in alternatives if choice is not None)
    return (separator[0] if separator else "").join(left) if left else None


def _merged(versions: str, old: list[str], exclusion: str, read: Callable[[str], SpecifierSet]) -> str | None:
    new = re.findall(CLAUSE, exclusion)
    meaning = {clause: read(clause) for clause in old} | {clause: SpecifierSet(clause) for clause in new}
    samples = _samples(meaning.values())

    def allowed(*clauses: str) -> set[Version]:
        return {v for v in samples if all(meaning[c].contains(v, prereleases=True) for c in clauses)}

    if allowed(*old) <= allowed(*new):
        return versions
    if not allowed(*old, *new):
        both_pin = all(any(_is_pin(meaning[clause]) for clause in side) for side in (old, new))
        if not both_pin:
            return None
        old = []
    added = [clause for clause in new if not allowed(*old) <= allowed(clause)]
    kept = [clause for clause in old if not allowed(*added) <= allowed(clause)]
    if re.search(r"[<>=]\s", versions):
        added = [re.sub(r"(?<=[<>=])(?=\d)", " ", clause) for clause in added]
    comma = re.search(r"\s*,\s*", versions)
    return (comma[0] if comma else ", " if " " in versions else ",").join([*kept, *added])


def _is_pin(specifiers: SpecifierSet) -> bool:
    return any(clause.operator in ("==", "===") and "*" not in clause.version for clause in specifiers)


def _samples(specifiers: Iterable[SpecifierSet]) -> set[Version]:
    """Return a version at and just above every point where one of the specifiers may start or stop."""
    samples = {Version("0")}
    for clause in (clause for specifier in specifiers for clause in specifier):
        version = Version(clause.version.removesuffix(".*"))
        parts = version.release
        successors = [(*parts[:place], part + 1) for place, part in enumerate(parts)]
        for release in (parts, *successors):
            text = f"{version.epoch}!{'.'.join(map(str, release))}"
            samples |= {version, Version(text), Version(f"{text}.0.0.0.1")}
    return samples


def read_poetry_line(details: dict[str, str]) -> Requirement:
    """Return the standard requirement for one of Poetry's tables, such as `{version = "^1.2"}`."""
    pyproject = tomlkit.dumps({"tool": {"poetry": {"dependencies": {"package": details}}}})
    (line,) = filter(None, read_declared(Files({"pyproject.toml"}, lambda _: pyproject)).dependencies)
    return Requirement(line)


def _from_poetry(clause: str) -> SpecifierSet:
    return read_poetry_line({"version": clause}).specifier
