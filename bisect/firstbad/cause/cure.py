"""A cause as edits to files: to show, and to write as a patch."""

import difflib
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.cause.comparison import Files, is_text
from firstbad.envs.installed import is_program, short_path


@dataclass(frozen=True)
class FileEdit:
    """One file, on the failing side and with the cause's parts put back. None: there is no such file."""

    file: str
    failing: bytes | None
    cured: bytes | None

    @property
    def is_text(self) -> bool:
        return is_text(self.failing or b"") and is_text(self.cured or b"")


@dataclass(frozen=True)
class Cure:
    edits: tuple[FileEdit, ...]

    @property
    def paths(self) -> list[str]:
        """The files that it edits."""
        return [edit.file for edit in self.edits]

    @property
    def files(self) -> Files:
        return {edit.file: edit.cured for edit in self.edits}

    @property
    def is_text(self) -> bool:
        return all(edit.is_text for edit in self.edits)

    @property
    def fits_a_patch(self) -> bool:
        """Whether all of it is text in site-packages."""
        return self.is_text and not any(map(is_program, self.paths))

    def patch(self, context: int = 3) -> bytes:
        """A unified diff for `patch -p1` in site-packages. A binary file is only named."""
        return b"".join(line for edit in self.edits for line in _diff(edit, context))

    def excerpt(self, *, backwards: bool) -> str:
        """A short diff to read. `backwards`, it shows how the failure came in."""
        edits = (FileEdit(e.file, e.cured, e.failing) if backwards else e for e in self.edits)
        return Cure(tuple(edits)).patch(context=2).decode(errors="replace")


NO_CURE = Cure(())


def _lines(data: bytes | None) -> list[bytes]:
    """Split bytes into lines as `patch` does: a lone carriage return ends none."""
    return io.BytesIO(data or b"").readlines()


def _diff(edit: FileEdit, context: int) -> Iterator[bytes]:
    old, new = (
        b"/dev/null"
        if data is None
        else f"{side}/{short_path(edit.file)}".encode() + b"\t" * (" " in edit.file)
        for side, data in (("a", edit.failing), ("b", edit.cured))
    )
    if not edit.is_text:
        yield b"Binary files %b and %b differ\n" % (old, new)
        return
    if {edit.failing, edit.cured} == {None, b""}:  # a diff needs a line, so one is added and taken out again
        yield from _diff(replace(edit, cured=b"\n"), context)
        yield from _diff(replace(edit, failing=b"\n"), context)
        return
    for line in difflib.diff_bytes(
        difflib.unified_diff, _lines(edit.failing), _lines(edit.cured), old, new, n=context
    ):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
