"""Tracebacks as Python, IPython, pytest and Rich print them, with or without their indentation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_FUNCTION = r"(?P<function><?[\w.]+>?)"
_PLAIN = re.compile(
    rf'File ["“](?P<path>[^"”]+)["”], line (?P<line>\d{{1,7}})(?:,? in\b ?{_FUNCTION}?)?(?P<rest>.*)'
)
_PYTEST = re.compile(rf"(?P<path>\S+\.py):(?P<line>\d{{1,7}}): in {_FUNCTION}$")
_ARROWED = (  # an arrow marks the frame's line among its neighbours
    re.compile(rf"File (?P<path>[^\"]+\.py):(?P<line>\d{{1,7}})(?:, in {_FUNCTION}.*)?$"),
    re.compile(rf"(?P<path>(?:[~/]|[A-Za-z]:\\).*\.py)(?::(?P<line>\d{{1,7}}))? in {_FUNCTION}(?:\(.*)?$"),
)
_ARROW = re.compile(r"(?:-*>|❱) *(\d{1,7})(?: +|$)[│ ]*(.*)")
_KIND = r"(?:\w+\.)*(\w*(?:Error|Exception|Interrupt|Exit))"
_RAISED = re.compile(rf"(?:E +|[-*#`\"' ]*){_KIND}(?:\*\*)?(?::(?:\*\* )? *(.*)|$)")
_RAISED_WITHIN = re.compile(rf"(?<![\w.]){_KIND}: +(\S.*)")
_ANY_RAISED = re.compile(r"(?:\w+\.)*([A-Z]\w*[a-z]\w*)(?:: +(.*)|$)")  # only a traceback's end can tell
_PROSE_AFTER = re.compile(r"(?<=['\")\]])[ ,]+(?:error|exception|which|when|after|since)\b")
_DEBUGGER = re.compile(rf"Exception has occurred: {_KIND}")
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct cause")
_START = "Traceback (most recent call last)"
_JOINT = re.compile(r'(?=File "[^"]{1,300}", line \d)|(?=Traceback \(most)')
_LONGEST = 2000  # characters of a line; keeps the patterns' backtracking harmless
_MOST_CONTEXT = 12  # lines between one frame and the next


@dataclass(frozen=True)
class Frame:
    path: str  # with forward slashes
    line: int
    function: str = ""  # empty where the report lost it, as is the source
    source: str = ""


@dataclass(frozen=True)
class ReportedException:
    kind: str  # empty for a crash
    message: str


@dataclass(frozen=True)
class Traceback:
    """A traceback in a report.

    A chain of exceptions counts as one, with the last of them. An error quoted alone has no frames.
    """

    frames: tuple[Frame, ...]
    raised: ReportedException | None


def read_tracebacks(lines: Sequence[str]) -> tuple[list[Traceback], set[int]]:
    """The tracebacks, and the numbers of the lines that belong to them."""
    numbered = list(_pieces(lines))
    pieces = [piece for _, piece in numbered]
    found: list[Traceback] = []
    frames: list[Frame] = []
    used: set[int] = set()
    last_frame = sourced = -1

    def close(raised: ReportedException | None) -> None:
        if frames or raised:
            found.append(Traceback(tuple(frames), raised))
        frames.clear()

    chained = False
    for at, (number, piece) in enumerate(numbered):
        following = pieces[at + 1 : at + _MOST_CONTEXT]
        if frames and not chained and at - last_frame > _MOST_CONTEXT:
            close(None)
        if frame := _frame(piece, following):
            frames.append(frame)
            last_frame, chained = at, False
            sourced = at + 1 if following and following[0] == frame.source else at
        elif _CHAINED.match(piece):
            frames[:] = found.pop().frames if found and not frames else frames
            chained = True
        elif piece.startswith(_START):
            if not chained:
                close(None)
        elif raised := _raised(
            piece, following, ending=bool(frames) and at == sourced + 1, source=at == sourced
        ):
            close(raised)
        elif at != sourced and not _ARROW.match(piece):
            continue
        used.add(number)
    close(None)
    return found, used


def _pieces(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Lines that say something, split again where a page has run a traceback's lines together."""
    for number, line in enumerate(lines):
        for piece in _JOINT.split(line):
            piece = piece[:_LONGEST].strip(" \t│|")
            joined = _PLAIN.match(piece) and _RAISED_WITHIN.search(piece)
            parts = (piece[: joined.start()], joined[0]) if joined else (piece,)
            yield from ((number, part.strip()) for part in parts if part.strip("^~ "))


def _frame(piece: str, following: Sequence[str]) -> Frame | None:
    if found := _PLAIN.match(piece) or _PYTEST.match(piece):
        line, source = int(found["line"]), found.groupdict().get("rest", "").strip()
        if not source and following and _may_be_source(following[0]):
            source = following[0]
    elif found := _ARROWED[0].match(piece) or _ARROWED[1].match(piece):
        arrow = next(filter(None, map(_ARROW.match, following)), None)
        line = int(found["line"] or (arrow[1] if arrow else 0))
        source = arrow[2] if arrow and int(arrow[1]) == line else ""
    else:
        return None
    function = (found["function"] or "").rpartition(".")[2]
    if function in ("init", "call", "getattr", "getitem"):  # Markdown may have stripped its underscores
        function = ""
    return Frame(re.sub(r"\\+", "/", found["path"]), line, function, source)


def _may_be_source(piece: str) -> bool:
    other = (_PLAIN, _PYTEST, _RAISED, _CHAINED)
    return not piece.startswith((_START, "```", "...")) and not any(pattern.match(piece) for pattern in other)


def _raised(piece: str, following: Sequence[str], *, ending: bool, source: bool) -> ReportedException | None:
    if source:
        return None
    if found := _DEBUGGER.match(piece):
        return ReportedException(found[1], following[0] if following else "")
    found = _RAISED.match(piece) or (_ANY_RAISED.match(piece) if ending else None)
    if not found and not re.search(r"\b(except|raise|class)\b|^\d+ ", piece):
        found = _RAISED_WITHIN.search(piece)
    if not found or (following and following[0].startswith(_START) and not found[2] and not ending):
        return None  # IPython names the exception above its traceback, too
    if found[1] in ("Error", "Exit") and not ending:
        return None  # a heading, or a shell's complaint
    message = (found[2] or "").strip()
    if ending:
        return ReportedException(found[1], message)
    if piece[: found.start(1)].count("`") % 2:  # quoted in a sentence
        message = message.partition("`")[0]
    return ReportedException(found[1], _PROSE_AFTER.split(message)[0]) if message else None
