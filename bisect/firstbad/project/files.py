"""A project's files as they are at one commit."""

import configparser
import posixpath
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from firstbad.errors import InputError

Table = dict[str, Any]


@dataclass(frozen=True)
class Files:
    """A project's files, by their paths from its folder."""

    paths: Collection[str]
    read: Callable[[str], str]

    def text(self, path: str) -> str:
        """Return a file's text, which is empty if there is no such file."""
        path = posixpath.normpath(path)
        return self.read(path) if path in self.paths else ""

    def within(self, folder: str) -> "Files":
        """The files in one of its folders."""
        prefix = "" if folder == "." else f"{folder}/"
        paths = {path.removeprefix(prefix) for path in self.paths if path.startswith(prefix)}
        return Files(paths, lambda path: self.read(prefix + path))

    def toml(self, path: str) -> Table:
        try:
            return tomllib.loads(self.text(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.", "Correct the file.") from None

    def ini(self, path: str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(self.text(path), path)
        except configparser.Error as error:
            raise InputError(f"Cannot understand {path}: {error}", "Correct the file.") from None
        return {name: dict(section) for name, section in parser.items()}


def at(table: Table, *keys: str) -> Table:
    """A nested table, or an empty one."""
    for key in keys:
        table = table.get(key, {})
    return table
