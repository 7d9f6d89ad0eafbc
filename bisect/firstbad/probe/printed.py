"""Finding errors in what a process printed."""

import re

TRACEBACK = "Traceback (most recent call last):"
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
COMPLAINT = re.compile(r"^(.*\b(?:error|fail|failed|fatal|panicked)\b.*)", re.MULTILINE | re.IGNORECASE)
_EXCEPTION = re.compile(
    rf"{re.escape(TRACEBACK)}\n(?:[ \t].*\n)+(?:[\w.<>]+\.)?(\w+)(?:: (.*))?$", re.MULTILINE
)
_IN_THREAD = re.compile(r"^Exception (?:in thread|ignored in thread started by).*\n", re.MULTILINE)


def last_exception(text: str) -> tuple[str, str] | None:
    """The class and the first line of the message with which the last traceback ends."""
    return next(reversed(_EXCEPTION.findall(COLOUR.sub("", text))), None)


def last_complaint(text: str) -> str:
    return next(reversed(COMPLAINT.findall(COLOUR.sub("", text))), "")


def thread_error(text: str) -> str:
    """Such as `ValueError: no items`, for the first thread that died of an exception."""
    start = _IN_THREAD.search(text)
    found = start and _EXCEPTION.search(COLOUR.sub("", text[start.end() :]))
    return ": ".join(filter(None, found.groups())) if found else ""
