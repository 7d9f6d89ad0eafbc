"""Reading the text files that people write: UTF-8, or UTF-16 as PowerShell saves it. Nothing is guessed."""

import importlib.util
import json
from pathlib import Path

from firstbad.errors import InputError

MAX_BYTES = 32 * 2**20
STRAY = "\N{REPLACEMENT CHARACTER}"  # stands for a byte that could not be decoded


def read_text(path: Path) -> str:
    """The text of a file that the user named."""
    return decode(_read(path), str(path))


def decode(data: bytes, name: str) -> str:
    """Text with `\\n` line ends and no byte-order mark. `name` says in errors where it came from."""
    _check_size(data, name)
    return _with_plain_ends(data.decode(json.detect_encoding(data), errors="replace"))


def read_source(path: Path) -> str:
    """Read a file of code, which may declare its encoding, and in which no character may be changed."""
    data = _read(path)
    _check_size(data, str(path))
    encoding = json.detect_encoding(data)
    advice = "Save it as UTF-8, or name its encoding on its first line, as in '# coding: cp1252'."
    try:
        source = importlib.util.decode_source(data) if "utf-8" in encoding else data.decode(encoding)
        source.encode()  # escape codecs can yield what is no character
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} has the byte {error.object[error.start]:#x}"
        raise InputError(f"{path} is not {error.encoding.upper()} text: {cause}.", advice) from None
    except (SyntaxError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as UTF-8 or by a declared coding: {error}.", advice
        ) from None
    if "\0" in source:
        raise InputError(f"{path} is not text: it holds a null byte.", "Check that it is the right file.")
    return _with_plain_ends(source)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def _check_size(data: bytes, name: str) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{name} is larger than {MAX_BYTES // 2**20} MiB.", "Check that it is the right file."
        )


def _with_plain_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
