"""Lists in TOML files: pyproject.toml, Pipfile and tox.toml."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name
from tomlkit.items import String
from tomlkit.items import Table as TomlTable

from firstbad.errors import InputError
from firstbad.project.editing.bounds import narrowed, narrowed_for_poetry, read_poetry_line
from firstbad.project.editing.documents import ADVICE, Document
from firstbad.project.editing.lists import (
    Entry,
    ExcludedVersions,
    Purpose,
    RequirementList,
    purpose_of,
    read_entry,
)
from firstbad.project.editing.plain import RequirementsFiles
from firstbad.project.files import Files, Table, at

_LOCATIONS = {"git", "url", "path", "file"}


@dataclass
class _InToml:
    """A list under these keys. Adding to it creates it if need be."""

    document: Document
    purpose: Purpose
    keys: tuple[str, ...]

    def _parse(self) -> tuple[Any, Any]:
        """Return the whole file and this list in it."""
        whole = found = tomlkit.parse(self.document.text)
        for key in self.keys:
            found = found.get(key, {})
        return whole, found

    def _save(self, whole: Any) -> None:
        if tomlkit.dumps(tomlkit.parse(self.document.text)) != self.document.text:
            raise InputError(f"{self.document.path} cannot be edited without changing its layout.", ADVICE)
        self.document.text = tomlkit.dumps(whole)

    def _splice(self, whole: Any, holder: Any, key: str | int, start: int, end: int, text: str) -> None:
        """Replace a stretch of a string, and keep its quotes."""
        quotes, source = _unquoted(holder[key])
        holder[key] = tomlkit.value(quotes + source[:start] + text + source[end:])
        self._save(whole)


class TomlArray(_InToml):
    """An array of standard requirements."""

    def entries(self) -> list[Entry]:
        whole, array = self._parse()
        entries = (
            read_entry(str(line), _unquoted(line)[1], functools.partial(self._splice, whole, array, index))
            for index, line in enumerate(array)
            if isinstance(line, String)
        )
        return list(filter(None, entries))

    def add(self, exclusion: ExcludedVersions) -> None:
        whole, array = self._parse()
        if isinstance(array, list):
            array.append(_quoted_like(array, str(exclusion)))
        else:
            _insert(whole, self.keys, [str(exclusion)])
        self._save(whole)


class NameTable(_InToml):
    """A table from names to versions, or to tables that hold a version, as Poetry and Pipenv have."""

    def entries(self) -> list[Entry]:
        whole, table = self._parse()
        entries = []
        for name, value in table.items():
            for about in value if isinstance(value, list) else [value]:
                holder, key = (about, "version") if isinstance(about, dict) else (table, name)
                details = about if isinstance(about, dict) else {}
                versions = holder.get(key, "*")
                editable = isinstance(versions, str) and not _LOCATIONS & details.keys()
                entry = Entry(
                    canonicalize_name(name),
                    str(versions),
                    functools.partial(self._set, whole, holder, key) if editable else None,
                    marker=_marker(details),
                    narrow=narrowed_for_poetry if "poetry" in self.keys else narrowed,
                )
                entries.append(entry)
        return entries

    def add(self, exclusion: ExcludedVersions) -> None:
        whole, table = self._parse()
        if any(canonicalize_name(name) == exclusion.name for name in table):
            raise InputError(f"{self.document.path} has {exclusion.name} only for other platforms.", ADVICE)
        versions = _quoted_like(list(table.values()), exclusion.versions or "*")
        _insert(whole, (*self.keys, exclusion.spelling), versions)
        self._save(whole)

    def _set(self, whole: Any, holder: Any, key: str, versions: str) -> None:
        holder[key] = _quoted_like([holder.get(key)], versions)
        self._save(whole)


def _marker(details: Table) -> str:
    conditions: dict[str, str] = {key: str(details[key]) for key in ("python", "markers") if key in details}
    return str(read_poetry_line(conditions).marker or "") if conditions else ""


def _unquoted(string: String) -> tuple[str, str]:
    """Split a string's source into its opening quotes and the rest."""
    source = string.as_string()
    rest = source.lstrip("\"'")
    return source.removesuffix(rest), rest


def _quoted_like(neighbours: list[Any], text: str) -> String:
    strings = [neighbour for neighbour in neighbours if isinstance(neighbour, String)]
    return tomlkit.string(text, literal=bool(strings) and strings[-1].as_string().startswith("'"))


def _insert(whole: Any, keys: tuple[str, ...], value: object) -> None:
    """Set a new key, above the comments and empty lines that lead to the next table."""
    table = whole
    while len(keys) > 1 and keys[0] in table:
        table, keys = table[keys[0]], keys[1:]
    for key in reversed(keys[1:]):
        value = {key: value}
    body = table.value.body if isinstance(table, TomlTable) else []
    below = []
    while body and body[-1][0] is None:
        below.append(body.pop())
    table[keys[0]] = value
    body += reversed(below)


def pyproject_lists(document: Document, files: RequirementsFiles) -> Iterator[RequirementList]:
    data = _read(document)
    project, tool = at(data, "project"), at(data, "tool")
    dynamic = at(tool, "setuptools", "dynamic")

    def arrays(*keys: str) -> Iterator[RequirementList]:
        return (TomlArray(document, purpose_of(name), (*keys, name)) for name in at(data, *keys))

    def from_files(paths: str | list[str], purpose: Purpose) -> Iterator[RequirementList]:
        for path in [paths] if isinstance(paths, str) else paths:
            yield from files.lists(files.documents.get(path), purpose)

    if "dependencies" in project:
        yield TomlArray(document, Purpose.RUN, ("project", "dependencies"))
    yield from from_files(at(dynamic, "dependencies").get("file", []), Purpose.RUN)
    hook = at(tool, "hatch", "metadata", "hooks", "requirements_txt")
    yield from from_files(hook.get("files") or hook.get("filename", []), Purpose.RUN)
    poetry = at(tool, "poetry")
    if "dependencies" in poetry:
        yield NameTable(document, Purpose.RUN, ("tool", "poetry", "dependencies"))
    elif project and "dependencies" not in {*project, *project.get("dynamic", [])}:
        yield TomlArray(document, Purpose.RUN, ("project", "dependencies"))
    if "requires" in at(tool, "flit", "metadata"):
        yield TomlArray(document, Purpose.RUN, ("tool", "flit", "metadata", "requires"))

    yield from arrays("dependency-groups")
    yield from arrays("project", "optional-dependencies")
    yield from arrays("tool", "pdm", "dev-dependencies")
    yield from arrays("tool", "flit", "metadata", "requires-extra")
    for name, source in at(dynamic, "optional-dependencies").items():
        yield from from_files(source.get("file", []), purpose_of(name))
    if "dev-dependencies" in at(tool, "uv"):
        yield TomlArray(document, Purpose.TESTS, ("tool", "uv", "dev-dependencies"))
    if "dev-dependencies" in poetry:
        yield NameTable(document, Purpose.TESTS, ("tool", "poetry", "dev-dependencies"))
    for name in at(poetry, "group"):
        yield NameTable(document, purpose_of(name), ("tool", "poetry", "group", name, "dependencies"))
    for name, env in at(tool, "hatch", "envs").items():
        for key in sorted({"dependencies", "extra-dependencies"} & env.keys()):
            purpose = Purpose.TESTS if name == "default" else purpose_of(name)
            yield TomlArray(document, purpose, ("tool", "hatch", "envs", name, key))
    yield from tox_toml_lists(document, files, ("tool", "tox"))


def new_group_for_tests(document: Document) -> RequirementList | None:
    """Return the list that a pyproject.toml without any for its tests would get."""
    data = _read(document)
    if "dependencies" in at(data, "tool", "poetry"):
        return NameTable(document, Purpose.TESTS, ("tool", "poetry", "group", "dev", "dependencies"))
    return TomlArray(document, Purpose.TESTS, ("dependency-groups", "dev")) if "project" in data else None


def has_dynamic_dependencies(document: Document) -> bool:
    return "dependencies" in at(_read(document), "project").get("dynamic", [])


def tox_toml_lists(
    document: Document, files: RequirementsFiles, keys: tuple[str, ...] = ()
) -> Iterator[RequirementList]:
    if deps := at(_read(document), *keys, "env_run_base").get("deps"):
        yield from files.included(map(str, deps), document, Purpose.TESTS)
        yield TomlArray(document, Purpose.TESTS, (*keys, "env_run_base", "deps"))


def pipfile_lists(document: Document, _: RequirementsFiles) -> Iterator[RequirementList]:
    yield NameTable(document, Purpose.RUN, ("packages",))
    yield NameTable(document, Purpose.TESTS, ("dev-packages",))
    for category in _read(document):
        if not re.fullmatch(r"(dev-)?packages|source|requires|scripts|pipenv", category):
            yield NameTable(document, purpose_of(category), (category,))


def _read(document: Document) -> Table:
    return Files({document.path}, lambda _: document.text).toml(document.path)
