"""A cause as edits to files: to show, to write as a patch, and to carry to another version."""

import difflib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from firstbad.cause.comparison import Files, is_text
from firstbad.cause.parts import changed_runs


@dataclass(frozen=True)
class Edit:
    """One file, on the failing side and with the cause's parts put back. None: there is no such file."""

    file: str
    failing: bytes | None
    cured: bytes | None

    @property
    def is_text(self) -> bool:
        return is_text(self.failing or b"") and is_text(self.cured or b"")


@dataclass(frozen=True)
class Cure:
    edits: tuple[Edit, ...]

    @property
    def paths(self) -> list[str]:
        """The files to read from another version, for the methods below."""
        return [edit.file for edit in self.edits]

    @property
    def files(self) -> Files:
        return {edit.file: edit.cured for edit in self.edits}

    @property
    def is_text(self) -> bool:
        return all(edit.is_text for edit in self.edits)

    def carried_to(self, files: Mapping[str, bytes]) -> "Cure | None":
        """The same edits to another version's files; None if they do not fit."""
        try:
            return Cure(
                tuple(Edit(e.file, files.get(e.file), _carried(e, files.get(e.file))) for e in self.edits)
            )
        except _NoFit:
            return None

    def applied_to(self, files: Mapping[str, bytes]) -> Files | None:
        """What to write into another version to cure it in the same way."""
        return cure.files if (cure := self.carried_to(files)) else None

    def is_needed_by(self, files: Mapping[str, bytes]) -> bool:
        """Whether a version holds the failing lines: all that the cure removes, and none that it adds."""
        return all(_is_uncured(edit, files.get(edit.file)) for edit in self.edits)

    def is_in(self, files: Mapping[str, bytes]) -> bool:
        """Whether a version already has these edits."""
        return Cure(tuple(Edit(e.file, e.cured, e.failing) for e in self.edits)).is_needed_by(files)

    def patch(self, context: int = 3) -> bytes:
        """A unified diff for `patch -p1` in site-packages. A binary file is only named."""
        return b"".join(line for edit in self.edits for line in _diff(edit, context))

    def excerpt(self, *, backwards: bool) -> str:
        """A short diff to read. `backwards`, it shows how the failure came in."""
        edits = (Edit(e.file, e.cured, e.failing) if backwards else e for e in self.edits)
        return Cure(tuple(edits)).patch(context=2).decode(errors="replace")


NO_CURE = Cure(())


class _NoFit(Exception):
    pass


def _carried(edit: Edit, other: bytes | None) -> bytes | None:
    if other == edit.failing:
        return edit.cured
    if not (edit.is_text and edit.failing and edit.cured and other and _is_uncured(edit, other)):
        raise _NoFit
    failing, cured, lines = _lines(edit.failing), _lines(edit.cured), _lines(other)
    blocks = difflib.SequenceMatcher(None, failing, lines).get_matching_blocks()
    for ours, theirs in reversed(changed_runs(failing, cured)):
        # Replaced lines must all be there, and added ones must have a neighbour that is.
        shifts = (b - a for a, b, size in blocks if size and a <= ours.start and ours.stop <= a + size)
        if (shift := next(shifts, None)) is None:
            raise _NoFit
        lines[ours.start + shift : ours.stop + shift] = cured[theirs.start : theirs.stop]
    return b"".join(lines)


def _is_uncured(edit: Edit, other: bytes | None) -> bool:
    if not (edit.is_text and edit.failing and edit.cured and other):
        return other == edit.failing
    failing, cured, lines = _lines(edit.failing), _lines(edit.cured), _lines(other)
    text, own = _squeezed(lines), _squeezed(failing)
    for ours, theirs in changed_runs(failing, cured):
        # A short line may stand elsewhere in the file too, so it is the count that tells.
        removed, added = (
            _squeezed(failing[ours.start : ours.stop]),
            _squeezed(cured[theirs.start : theirs.stop]),
        )
        if removed and text.count(removed) < own.count(removed):
            return False
        if added and text.count(added) > own.count(added):
            return False
    return True


def _squeezed(lines: Sequence[bytes]) -> bytes:
    return b"".join(b"\n%b\n" % line.strip() for line in lines if line.strip())


def _lines(data: bytes | None) -> list[bytes]:
    """As `patch` counts them: a lone carriage return ends none."""
    return io.BytesIO(data or b"").readlines()


def _diff(edit: Edit, context: int) -> Iterator[bytes]:
    old, new = (
        b"/dev/null" if data is None else f"{side}/{edit.file}".encode() + b"\t" * (" " in edit.file)
        for side, data in (("a", edit.failing), ("b", edit.cured))
    )
    if not edit.is_text:
        yield b"Binary files %b and %b differ\n" % (old, new)
        return
    # A diff has no way to make an empty file, such as an `__init__.py`.
    cured = b"\n" if (edit.failing, edit.cured) == (None, b"") else edit.cured
    for line in difflib.diff_bytes(
        difflib.unified_diff, _lines(edit.failing), _lines(cured), old, new, n=context
    ):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
