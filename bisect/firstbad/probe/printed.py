"""Finding errors in what a process printed."""

import itertools
import re

TRACEBACK = "Traceback (most recent call last):"
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
COMPLAINT = re.compile(r"^(.*\b(?:error|fail|failed|fatal|panicked)\b.*)", re.MULTILINE | re.IGNORECASE)
_EXCEPTION = re.compile(
    rf"{re.escape(TRACEBACK)}\n(?:[ \t].*\n)+(?:[\w.<>]+\.)?(\w+)(?:: (.*))?$", re.MULTILINE
)
_IN_THREAD = re.compile(r"^Exception (?:in thread|ignored in thread started by).*\n", re.MULTILINE)
_ANNOUNCES = re.compile(r"(?:[:(\[{]|\b\d+ (?:\w+ )?errors?(?: for \S+| found| occurred)?\.?)\s*$")
_MARGIN = re.compile(r"^(?:E(?: {3}|$)|\[\w+\]: )", re.MULTILINE)  # pytest's, or a rank's
_MOST_LINES = 4


def announces(line: str) -> bool:
    """Tell whether a line leaves it to the next ones to say what is wrong."""
    return bool(_ANNOUNCES.search(line[-200:]))


def gist(message: str) -> str:
    """Return the first line of a message. If it only announces the rest, the first item of that follows."""
    lines = list(itertools.islice(filter(str.strip, message.splitlines()), _MOST_LINES))
    told = lines[:1]
    for above, line in itertools.pairwise(lines):
        belongs_to_item = len(told) == 2 and _indent(line) > _indent(above)
        if not (belongs_to_item or announces(above)):
            break
        told.append(line)
    return " ".join(map(str.strip, told))


def gist_at(found: re.Match[str], group: int = 1) -> str:
    """Return the gist of the printed message whose first line is this group."""
    return gist(found[group] + _MARGIN.sub("", found.string[found.end(group) :])) if found[group] else ""


def last_match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(reversed([*pattern.finditer(COLOUR.sub("", text))]), None)


def last_exception(text: str) -> tuple[str, str] | None:
    """The class and the gist of the message with which the last traceback ends."""
    found = last_match(_EXCEPTION, text)
    return (found[1], gist_at(found, 2)) if found else None


def last_complaint(text: str) -> str:
    return gist_at(found) if (found := last_match(COMPLAINT, text)) else ""


def thread_error(text: str) -> str:
    """Return the error of the first thread that died of one, such as `ValueError: no items`."""
    start = _IN_THREAD.search(text)
    found = start and _EXCEPTION.search(COLOUR.sub("", text[start.end() :]))
    return ": ".join(filter(None, (found[1], gist_at(found, 2)))) if found else ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
