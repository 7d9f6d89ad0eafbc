"""Reading the text files that people write, whatever saved them."""

import contextlib
import importlib.util
from pathlib import Path

from firstbad.errors import InputError

MAX_BYTES = 32 * 2**20


def read_text(path: Path) -> str:
    """The text of a file that the user named."""
    return decode(_read(path), str(path))


def read_source(path: Path) -> str:
    """Likewise for a script, which may declare its encoding."""
    data = _read(path)
    if len(data) <= MAX_BYTES and b"\0" not in data:
        with contextlib.suppress(SyntaxError, ValueError, LookupError):
            data = importlib.util.decode_source(data).encode()
    return decode(data, str(path))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def decode(data: bytes, name: str) -> str:
    """Text with `\\n` line ends and no byte-order mark. `name` says in errors where it came from."""
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{name} is larger than {MAX_BYTES // 2**20} MiB.", "Check that it is the right file."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        from charset_normalizer import from_bytes  # slow to import, and rarely needed

        guess = from_bytes(data).best()
        if guess is None:
            raise InputError(f"{name} is not text.", "Save it as UTF-8.")
        text = str(guess).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")
