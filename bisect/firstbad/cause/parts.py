"""One difference between two installs, and the differences between two versions of a file."""

import ast
import difflib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from firstbad.cause.outline import FUTURE, Definition, Function, Outline, Statement

NOWHERE = range(0)


class Granularity(Enum):
    FILE = auto()
    DEFINITION = auto()
    LINES = auto()


@dataclass(frozen=True)
class Part:
    """One difference between two installs.

    To put it back is to replace the lines from `start` to `stop` of the failing side's file by `text`.
    """

    file: str
    grain: Granularity = Granularity.FILE
    name: str | None = None
    start: int = 0
    stop: int = 0
    text: bytes = b""
    origin: str = ""  # the passing side's file: another one, if the definition moved
    origin_lines: range = field(default=NOWHERE, compare=False)
    failing: Definition | None = field(default=None, compare=False, repr=False)
    passing: Definition | None = field(default=None, compare=False, repr=False)
    binds: tuple[str, ...] = field(default=(), compare=False)  # the names that `text` defines

    @property
    def lines(self) -> range:
        return range(self.start, self.stop)

    @property
    def bare_name(self) -> str:
        return (self.name or "").rpartition(".")[2]

    @property
    def is_function(self) -> bool:
        return any(
            definition and isinstance(definition.node, Function)
            for definition in (self.failing, self.passing)
        )

    def overlaps(self, other: "Part") -> bool:
        if self.file != other.file or Granularity.FILE in (self.grain, other.grain):
            return self.file == other.file
        return self.name == other.name and self.start <= other.stop and other.start <= self.stop

    @property
    def common(self) -> list[tuple[Statement, Statement]]:
        """The statements of its definition that both sides have."""
        ours, theirs = _changed_statements(self.failing, self.passing)
        if not (self.failing and self.passing) or self.failing.members:
            return []
        kept = [statement for statement in self.failing.statements if statement not in ours]
        return list(
            zip(
                kept,
                (statement for statement in self.passing.statements if statement not in theirs),
                strict=False,
            )
        )

    @functools.cached_property
    def statements(self) -> tuple[list[Statement], list[Statement]]:
        """Return the statements that only the failing side has, and those that only the passing side has."""
        ours, theirs = _changed_statements(self.failing, self.passing)
        return (
            [
                definition
                for definition in ours
                if overlap(definition.lines, self.lines, self.grain is Granularity.LINES)
            ],
            [
                definition
                for definition in theirs
                if overlap(definition.lines, self.origin_lines, self.grain is Granularity.LINES)
            ],
        )


def overlap(statement: range, lines: range, gaps: bool = True) -> bool:
    """Tell whether lines overlap a statement.

    With `gaps`, no lines at all overlap a statement if their place is inside it.
    """
    return (gaps or bool(lines)) and statement.start < lines.stop and lines.start < statement.stop


@functools.lru_cache(maxsize=64)
def _changed_statements(
    failing: Definition | None, passing: Definition | None
) -> tuple[list[Statement], list[Statement]]:
    is_head = failing and passing and failing.members and passing.members
    ours, theirs = (
        definition.statements[: 1 if is_head else None] if definition else []
        for definition in (failing, passing)
    )
    runs = changed_runs([statement.shape for statement in ours], [statement.shape for statement in theirs])
    return [ours[n] for lines, _ in runs for n in lines], [theirs[n] for _, lines in runs for n in lines]


def changed_runs(ours: Sequence[object], theirs: Sequence[object]) -> list[tuple[range, range]]:
    edits = difflib.SequenceMatcher(None, ours, theirs).get_opcodes()
    return [(range(a, b), range(c, d)) for kind, a, b, c, d in edits if kind != "equal"]


def _edited_lines(ours: Sequence[bytes], theirs: Sequence[bytes]) -> Iterator[tuple[range, range]]:
    """Each two lines that begin alike, and each run of other lines between them."""
    starts = ([re.split(rb"(?<=\w)\b", line, maxsplit=1)[0] for line in side] for side in (ours, theirs))
    for kind, a, b, c, d in difflib.SequenceMatcher(None, next(starts), next(starts)).get_opcodes():
        if kind == "equal":
            yield from ((range(a + n, a + n + 1), range(c + n, c + n + 1)) for n in range(b - a))
        else:
            yield range(a, b), range(c, d)


def runs_of_lines(part: Part, failing: Sequence[bytes]) -> list[Part]:
    """The part in runs of changed lines, or a run in shorter ones. `failing` is the whole file."""
    lines, found = part.text.splitlines(keepends=True), []
    split = _edited_lines if part.grain is Granularity.LINES else changed_runs
    for ours, theirs in split(failing[part.start : part.stop], lines):
        origin = part.origin_lines[theirs.start : theirs.stop]
        start, stop, text = (
            part.start + ours.start,
            part.start + ours.stop,
            b"".join(lines[theirs.start : theirs.stop]),
        )
        found.append(
            replace(part, grain=Granularity.LINES, start=start, stop=stop, text=text, origin_lines=origin)
        )
    return found


def joined(parts: Sequence[Part]) -> list[Part]:
    """The same edits, with runs of lines that touch on both sides as one."""
    for first, second in itertools.permutations(
        (part for part in parts if part.grain is Granularity.LINES), 2
    ):
        end = (first.file, first.name, first.stop, first.origin_lines.stop)
        if end == (second.file, second.name, second.start, second.origin_lines.start):
            origin = range(first.origin_lines.start, second.origin_lines.stop)
            both = replace(first, stop=second.stop, text=first.text + second.text, origin_lines=origin)
            return joined([both if part is first else part for part in parts if part is not second])
    return list(parts)


def put_back(data: bytes, parts: Iterable[Part]) -> bytes:
    lines, written, at = data.splitlines(keepends=True), list[bytes](), 0
    for part in sorted(parts, key=lambda part: (part.start, part.stop, part.origin_lines.stop, part.text)):
        if part.start >= at:  # else it lies in lines that are replaced already
            written += [*lines[at : part.start], *part.text.splitlines(keepends=True)]
            at = part.stop
    *body, last = [*written, *lines[at:]] or [b""]
    return b"".join(line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in body) + last


@dataclass(frozen=True)
class FileVersions:
    """A Python file on both sides. `origin` is its path on the passing side."""

    file: str
    origin: str
    failing: Outline
    passing: Outline

    def parts(self) -> list[Part]:
        return list(self._scope(self.failing.definitions, self.passing.definitions, 0))

    def between(self, ours: Definition, theirs: Definition) -> Iterator[Part]:
        """The differences between two versions of a definition."""
        if self.failing.text(ours.lines) == self.passing.text(theirs.lines):
            return
        if ours.members and theirs.members and ours.members[0].indent == theirs.members[0].indent:
            if self.failing.text(ours.head) != self.passing.text(theirs.head):
                yield self._part(ours.head, theirs.head, ours, theirs)
            yield from self._scope(ours.members, theirs.members, ours.head.stop)
        elif isinstance(ours.node, ast.ImportFrom) and isinstance(theirs.node, ast.ImportFrom):
            yield from self._imports(ours, theirs)
        else:
            yield self._part(ours.lines, theirs.lines, replace(ours, members=()), theirs)

    def addition(self, theirs: Definition, at: int) -> Iterator[Part]:
        """What only the passing side has, to go before line `at`."""
        at = max(
            [
                at,
                *(
                    definition.lines.stop
                    for definition in self.failing.definitions
                    if definition.key == FUTURE
                ),
            ]
        )
        part = self._part(range(at, at), theirs.lines, None, theirs)
        if isinstance(theirs.node, ast.ImportFrom):
            for alias in theirs.node.names:
                name, text = alias.asname or alias.name, _importing(theirs.node, [alias])
                yield replace(part, name=theirs.scope + name, text=text, binds=(name,))
        elif isinstance(theirs.node, Function | ast.ClassDef):
            yield replace(
                part, text=b"\n" + part.text, origin_lines=range(theirs.lines.start - 1, theirs.lines.stop)
            )
        else:
            yield part

    def _scope(self, ours: Sequence[Definition], theirs: Sequence[Definition], at: int) -> Iterator[Part]:
        partners = self._partners(ours, theirs)
        unpaired = set(ours) - set(partners.values())
        bound_until = {
            name: definition.lines.stop
            for definition in ours
            if definition in unpaired
            for name in definition.binds
        }
        for definition in theirs:
            if partner := partners.get(definition):
                yield from self.between(partner, definition)
                at = partner.lines.stop
            else:  # of two definitions of a name, the later one holds
                yield from self.addition(
                    definition, max([at, *(bound_until.get(name, 0) for name in definition.binds)])
                )
        for definition in unpaired:
            yield self._part(definition.lines, NOWHERE, definition, None)

    def _partners(
        self, ours: Sequence[Definition], theirs: Sequence[Definition]
    ) -> dict[Definition, Definition]:
        """Our version of each of theirs: one with the same text, or else the next with the same key."""
        partners: dict[Definition, Definition] = {}
        likenesses: list[Callable[[Outline, Definition], object]] = [
            lambda outline, definition: outline.text(definition.lines),
            lambda _, definition: definition.key,
        ]
        for likeness in likenesses:
            taken, free = set(partners.values()), defaultdict[object, list[Definition]](list)
            for definition in reversed(ours):
                if definition not in taken:
                    free[likeness(self.failing, definition)].append(definition)
            for definition in theirs:
                if definition not in partners and (alike := free[likeness(self.passing, definition)]):
                    partners[definition] = alike.pop()
        return partners

    def _imports(self, ours: Definition, theirs: Definition) -> Iterator[Part]:
        """Yield a part for each name of a changed import.

        Each name apart, so that one can come back while the failing side keeps those that it added.
        """
        assert isinstance(ours.node, ast.ImportFrom)
        yield from (
            part for part in self.addition(theirs, ours.lines.stop) if part.binds[0] not in ours.binds
        )
        if added := [name for name in ours.binds if name not in theirs.binds]:
            kept = [alias for alias in ours.node.names if (alias.asname or alias.name) not in added]
            part = self._part(ours.lines, NOWHERE, ours, None)
            yield replace(part, name=ours.scope + added[0], text=_importing(ours.node, kept) if kept else b"")

    def _part(self, lines: range, origin: range, ours: Definition | None, theirs: Definition | None) -> Part:
        named = ours or theirs
        assert named
        text, binds = self.passing.text(origin), theirs.binds if theirs else ()
        where = (named.name, lines.start, lines.stop)
        return Part(self.file, Granularity.DEFINITION, *where, text, self.origin, origin, ours, theirs, binds)


def _importing(node: ast.ImportFrom, names: list[ast.alias]) -> bytes:
    return f"{' ' * node.col_offset}{ast.unparse(ast.ImportFrom(node.module, names, node.level))}\n".encode()
