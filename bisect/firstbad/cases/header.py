"""Reading and writing the PEP 723 header of a case."""

import difflib
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from firstbad.errors import InputError

_HEADER_KEYS = ("dependencies", "requires-python", "tool")
_OPENING = re.compile(r"\s*#\s*///\s*script\s*", re.IGNORECASE)
_CLOSING = re.compile(r"\s*#\s*///\s*")
_UNQUOTED = re.compile(r"""^[^"']+""")


def read_header(source: str, script: Path) -> dict[str, Any]:
    """The TOML in a PEP 723 `script` block; empty for a plain script."""
    lines = [line.rstrip() for line in source.split("\n")]
    starts = [n for n, line in enumerate(lines) if _OPENING.fullmatch(line)]
    if not starts:
        if any(re.fullmatch(r"\s*#\s*\[tool\.firstbad\]", line) for line in lines):
            raise InputError(f"{script} has settings but no header.", "Open it with the line '# /// script'.")
        return {}
    if len(starts) > 1:
        raise InputError(f"{script} has a second header on line {starts[1] + 1}.", "Keep only one.")
    toml = [""] * (starts[0] + 1)  # padded, so that TOML errors name the script's own line numbers
    for line in lines[starts[0] + 1 :]:
        if _CLOSING.fullmatch(line):
            return _parse_header("\n".join(toml), script)
        if line and not line.lstrip().startswith("#"):
            break
        # Text copied from a web page may have no-break spaces, which TOML allows only within quotes.
        spaced = _UNQUOTED.sub(lambda found: found[0].replace("\xa0", " "), line.lstrip()[1:])
        toml.append(spaced.removeprefix(" "))
    raise InputError(
        f"The header of {script} is never closed.",
        "Start each of its lines with '#', and end it with '# ///'.",
    )


def _parse_header(toml: str, script: Path) -> dict[str, Any]:
    try:
        header = tomllib.loads(toml, parse_float=str)  # as text, or the version 1.10 would become 1.1
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The header of {script} is not valid TOML: {error}.",
            'Put text in straight quotes, as in bad = "0.7.1".',
        ) from None
    tool = header.get("tool", {})
    if not isinstance(tool, dict) or not isinstance(tool.get("firstbad", {}), dict):
        raise InputError(f"In {script}, tool.firstbad is not a table.", "Write it as [tool.firstbad].")
    if stray := sorted(header.keys() - _HEADER_KEYS):
        close = difflib.get_close_matches(stray[0].lower(), _HEADER_KEYS, n=1, cutoff=0.7)
        raise InputError(
            f"In {script}, the key {stray[0]} is out of place.",
            f"Did you mean {close[0]}?"
            if close
            else "A header takes dependencies and requires-python; options go below [tool.firstbad].",
        )
    if misspelt := [
        n for n in tool if n != "firstbad" and difflib.get_close_matches(n.lower(), ["firstbad"], cutoff=0.75)
    ]:
        raise InputError(f"In {script}, [tool.{misspelt[0]}] is not read.", "Did you mean [tool.firstbad]?")
    return header


def without_header(source: str) -> str:
    """Return the script without its header, which must be one that could be read."""
    lines = source.split("\n")
    for start in (n for n, line in enumerate(lines) if _OPENING.fullmatch(line)):
        end = next(n for n in range(start, len(lines)) if _CLOSING.fullmatch(lines[n]))
        return "\n".join(lines[:start] + lines[end + 1 :])
    return source


def write_header(dependencies: Sequence[str], options: Mapping[str, Any], requires_python: str = "") -> str:
    """Return a PEP 723 header, with every value escaped so that it stays text."""
    rows = [f"requires-python = {_toml(requires_python)}"] if requires_python else []
    rows += [f"dependencies = {_toml(dependencies)}", "", "[tool.firstbad]"]
    rows += [f"{key} = {_toml(value)}" for key, value in options.items()]
    return "\n".join(f"# {row}".rstrip() for row in ["/// script", *rows, "///"])


def _toml(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # a literal string keeps a pattern readable
    return '"' + "".join(map(_toml_character, value.encode(errors="replace").decode())) + '"'


def _toml_character(character: str) -> str:
    if character in '\\"':
        return f"\\{character}"
    return character if character.isprintable() else f"\\U{ord(character):08X}"
