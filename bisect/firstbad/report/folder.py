"""The results folder: one JSON file a case, and the tables of them all.

Every file is replaced whole, so readers need no lock. Writers take turns on the folder itself.
The folder may be the user's too, so only what firstbad wrote is ever replaced.
"""

import dataclasses
import errno
import fcntl
import functools
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from firstbad.cases.case import Case
from firstbad.errors import FirstbadError, InputError, OutsideError
from firstbad.groups import Suite
from firstbad.report import table
from firstbad.report.places import ResultSlot, free_name, place_of
from firstbad.result import FORMAT, Cell, Result, Step
from firstbad.system.files import own_path, write_own, write_whole
from firstbad.system.redact import redact_json, redactor

_WIDTH = 110
_MAX_BYTES = 256 * 2**20  # a larger file is somebody's data set
_ROWS: dict[str, type[Step | Cell]] = {"steps": Step, "cells": Cell}  # one a line, without their defaults
_START = re.compile(rb'[^{]{0,200}\{\s*"format": \d+,\s*"case": "')  # of every result as it is written
_TABLES = ("results.md", "results.csv")
_WRONG_PATH = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.EISDIR, errno.ENOTDIR}
_WRONG_PATH |= {errno.ENOENT, errno.ENAMETOOLONG, errno.ELOOP}


class _DamagedResultError(InputError):
    """A result that cannot be read."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged: {reason}.", "Restore it, or delete it and run its case again.")


class UnsavedError(OutsideError):
    """A search has its answer, but the folder does not take it."""

    def __init__(self, reason: FirstbadError, result: Result) -> None:
        super().__init__(f"The answer could not be stored in full. {reason.cause}", reason.advice)
        self.result = result


def to_json(result: Result | Suite) -> str:
    """The result as it is stored and printed, without a final newline."""
    data = msgspec.to_builtins(result)
    if isinstance(result, Suite):  # a test's id holds its parameters, and one may be a secret
        data = redact_json(data, redactor())
    text = _layout(data, "", "")
    # Lone surrogates, left by undecodable bytes, are not valid in JSON.
    text = text.encode(errors="replace").decode()
    # Spelt as escapes, no character can act on a terminal or a CI log.
    return re.sub(r"[^\n -~]", lambda match: json.dumps(match[0])[1:-1], text).replace("##[", r"#\u0023[")


def load(folder: Path, case: str) -> Result | None:
    """The stored result of a case, if there is one."""
    path = _path(folder, case)
    with _explained("read", path):
        return _read(path)


def load_for(folder: Path, case: Case) -> Result | None:
    """The stored result of this very case, and not of another that has the same name."""
    return _place_of(folder, case).stored


def check_writable(folder: Path) -> None:
    """Fail now, if that would otherwise come after a search. Nothing is left behind."""
    with _explained("write to", folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()


def save_for(folder: Path, case: Case, result: Result) -> Result:
    """Like `save`, under another name if the case's own is taken. Returns the result as it was stored."""
    try:
        with _writing(folder):
            place = _place_of(folder, case)
            tables = _table_paths(folder)
            notes = tuple(dict.fromkeys(filter(None, [*result.notes, place.note, *_moved(tables)])))
            result = dataclasses.replace(result, case=place.name, source=place.source, notes=notes)
            _store(folder, result, tables)
    except FirstbadError as error:
        raise UnsavedError(error, result) from None
    return result


def _place_of(folder: Path, case: Case) -> ResultSlot:
    with _explained("read", folder):
        return place_of(case, folder, functools.partial(load, folder))


def read_all(folder: Path) -> tuple[list[Result], dict[str, FirstbadError]]:
    """The results, and by file name the reason for each that cannot be read."""
    results: list[Result] = []
    unreadable = {}
    with _explained("read", folder):
        paths = sorted(folder.iterdir()) if folder.exists() else []
    for path in paths:
        # macOS leaves `._NAME` beside each file that it copies to a foreign disk.
        if not path.name.endswith(".json") or path.name.startswith("._"):
            continue
        try:
            with _explained("read", path):
                results += filter(None, [_read(path)])
        except FirstbadError as error:
            unreadable[path.name] = error
    return sorted(results, key=lambda result: result.case), unreadable


def save(folder: Path, result: Result) -> Path:
    """Store the result, under another name if its own is the user's, and bring the tables up to date."""
    _path(folder, result.case)
    with _writing(folder):
        name = free_name([result.case], folder, lambda name: load(folder, name) is not None)
        _store(folder, dataclasses.replace(result, case=name), _table_paths(folder))
    return _path(folder, name)


def write_tables(folder: Path) -> list[str]:
    """Rewrite `results.md` and `results.csv`. Returns a note for each that had to go elsewhere."""
    with _writing(folder):
        tables = _table_paths(folder)
        _write_tables(folder, tables)
    return _moved(tables)


def _table_paths(folder: Path) -> dict[str, Path]:
    """Where each table goes. One without a checksum is firstbad's if the stored results give its text."""

    def follows_from_results(name: str, text: str) -> bool:
        results, _ = read_all(folder)
        listed = [result for result in results if table.lists(text, result.case)]
        left_out = [file.name for file in sorted(folder.glob("*.json")) if table.leaves_out(text, file.name)]
        return table.same(
            text, table.csv(listed) if name.endswith(".csv") else table.markdown(listed, left_out)
        )

    return {name: own_path(folder / name, functools.partial(follows_from_results, name)) for name in _TABLES}


def _moved(tables: dict[str, Path]) -> list[str]:
    return [
        f"The table is in {path.name}, since {name} holds text that firstbad did not write."
        for name, path in tables.items()
        if path.name != name
    ]


def _store(folder: Path, result: Result, tables: dict[str, Path]) -> None:
    write_whole(_path(folder, result.case), to_json(result) + "\n")
    _write_tables(folder, tables)


def _write_tables(folder: Path, tables: dict[str, Path]) -> None:
    results, unreadable = read_all(folder)
    write_own(tables["results.md"], table.markdown(results, list(unreadable)))
    write_own(tables["results.csv"], table.csv(results))


def _path(folder: Path, case: str) -> Path:
    if not case or "/" in case or "\0" in case:
        raise InputError(f"{case!r} cannot name a result's file.", "Give the case a plain file name.")
    return folder / f"{case}.json"


def _read(path: Path) -> Result | None:
    """None if there is no such file, or it is somebody else's."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES or not os.access(path, os.R_OK):
        return None
    content = path.read_bytes()
    try:
        # Unlike msgspec's parser, this one takes a byte-order mark, and the NaN that a metric can be.
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        if _START.match(content):
            raise _DamagedResultError(path, error) from None
        return None
    if not (isinstance(data, dict) and {"format", "case", "status", "changes"} <= data.keys()):
        return None
    if isinstance(number := data["format"], int) and number > FORMAT:
        cause = f"{path} has format {number}, and this firstbad reads up to {FORMAT}."
        raise InputError(cause, "Upgrade firstbad.")
    try:
        return msgspec.convert(data, Result)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _DamagedResultError(path, error) from None


def _layout(value: Any, key: str, indent: str) -> str:
    """JSON in which whatever fits on a line takes one."""
    inner = indent + "  "
    line = json.dumps(value, ensure_ascii=False)
    if isinstance(value, list | tuple) and value and key in _ROWS:
        items = [json.dumps(_without_defaults(row, _ROWS[key]), ensure_ascii=False) for row in value]
    elif not value or not isinstance(value, dict | list | tuple) or len(indent + key + line) <= _WIDTH:
        return line
    elif isinstance(value, dict):
        items = [f"{json.dumps(k, ensure_ascii=False)}: {_layout(v, k, inner)}" for k, v in value.items()]
    else:
        items = [_layout(item, "", inner) for item in value]
    return line[0] + "\n" + ",\n".join(inner + item for item in items) + "\n" + indent + line[-1]


def _without_defaults(row: dict[str, Any], kind: type[Step | Cell]) -> dict[str, Any]:
    defaults = {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(kind)
    }
    return {name: value for name, value in row.items() if value != defaults[name]}


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    with _explained("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
        try:
            # Some network disks have no locks. There, files are still whole, but the tables may lag.
            with suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_EX)
            for leftover in folder.glob(".firstbad-*.tmp"):
                leftover.unlink(missing_ok=True)
            yield
        finally:
            os.close(handle)


@contextmanager
def _explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"Cannot {action} {path}: {error.strerror}."
        problem: FirstbadError
        if error.errno in _WRONG_PATH:
            problem = InputError(cause, "Check the path, or choose another folder with --results.")
        else:
            problem = OutsideError(
                cause, "Make room on that disk or repair it; the same command then continues."
            )
        raise problem from None
