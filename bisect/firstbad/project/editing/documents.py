"""Files that are edited in memory, and saved again as their owner saved them."""

import codecs
import difflib
import json
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from firstbad.errors import InputError
from firstbad.system.redact import redact

ADVICE = "Use --write-constraints FILE instead, and install with 'pip install -c FILE'."
_BOM = "\ufeff"


class Document:
    """A file whose `text` has plain line ends and no byte-order mark."""

    def __init__(self, file: Path, path: str) -> None:
        self.file, self.path = file, path
        try:
            self.data = file.read_bytes()
            self._encoding = json.detect_encoding(self.data).removesuffix("-sig")
            if self._encoding in ("utf-16", "utf-32"):
                big_endian = self.data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
                self._encoding += "-be" if big_endian else "-le"
            self._saved = self.data.decode(self._encoding, "surrogateescape")
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {error}.", ADVICE) from None
        self.text = self._original = re.sub(r"\r\n?", "\n", self._saved.removeprefix(_BOM))

    @property
    def changed(self) -> bool:
        return self.text != self._original

    def splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def edited_data(self) -> bytes:
        return self._edited().encode(self._encoding, "surrogateescape")

    def diff(self) -> str:
        lines = difflib.unified_diff(
            _lines(self._saved), _lines(self._edited()), f"a/{self.path}", f"b/{self.path}"
        )
        unended = "\n\\ No newline at end of file\n"
        text = "".join(line if line.endswith(("\n", "\r")) else line + unended for line in lines)
        return text.encode(errors="surrogateescape").decode(errors="replace")

    def _edited(self) -> str:
        """Return the text with its mark and each line's own end. A new line ends like the one above it."""
        ends = re.findall(r"\r\n?|\n", self._saved) or ["\n"]
        old, new = _lines(self._original), _lines(self.text)
        lines = []
        for _, start, stop, first, last in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            for position, line in enumerate(new[first:last], start):
                lines.append(line.replace("\n", ends[min(position, stop - 1, len(ends) - 1)]))
        return (_BOM if self._saved.startswith(_BOM) else "") + "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


class Documents:
    """The files in a project's folder. Each is read once, by whatever name or link it is reached."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._read: dict[Path, Document] = {}

    def get(self, path: str) -> Document | None:
        """Return the file, or None if it is missing or lies outside the folder."""
        if not os.path.isfile(self.folder / path):  # noqa: PTH113 (it takes any text for a path)
            return None
        file = (self.folder / path).resolve()
        if not file.is_relative_to(self.folder):
            return None
        if file not in self._read:
            self._read[file] = Document(file, file.relative_to(self.folder).as_posix())
        return self._read[file]

    def beside(self, document: Document, written: str) -> Document | None:
        """Return the file that a path in another file means."""
        path = written.strip("\"' ").replace("\\", "/")
        return self.get(posixpath.join(posixpath.dirname(document.path), path))

    def matching(self, *globs: str) -> Iterator[Document]:
        for glob in globs:
            paths = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.glob(glob))
            yield from filter(None, map(self.get, paths))

    def changed(self) -> tuple[Document, ...]:
        return tuple(document for _, document in sorted(self._read.items()) if document.changed)


@dataclass(frozen=True)
class Fix:
    """Edits that are planned but not yet written."""

    documents: tuple[Document, ...]
    notes: tuple[str, ...]  # what the owner must still do, such as updating a lock file

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(document.path for document in self.documents)

    @property
    def diff(self) -> str:
        """A unified diff, with paths from the project's folder and secrets hidden."""
        return redact("".join(document.diff() for document in self.documents))

    def write(self) -> None:
        """Replace each file whole. None is replaced before all are known to be unchanged and are drafted."""
        try:
            with ExitStack() as cleanup:
                drafts = [(_draft(document, cleanup), document.file) for document in self.documents]
                for draft, file in drafts:
                    draft.replace(file)
        except OSError as error:
            raise InputError(f"Cannot write {', '.join(self.paths)}: {error.strerror}.", ADVICE) from None


def _draft(document: Document, cleanup: ExitStack) -> Path:
    if not document.file.is_file() or document.file.read_bytes() != document.data:
        raise InputError(
            f"{document.path} has changed since it was read, so nothing was written.",
            "Run the same command again.",
        )
    with tempfile.NamedTemporaryFile(dir=document.file.parent, prefix=".firstbad-", delete=False) as file:
        draft = Path(file.name)
        cleanup.callback(draft.unlink, missing_ok=True)
        file.write(document.edited_data())
        file.flush()
        os.fsync(file.fileno())
    shutil.copymode(document.file, draft)
    return draft
