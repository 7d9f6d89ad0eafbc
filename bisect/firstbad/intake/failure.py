"""Which error a report is about, and a pattern that finds it on another machine."""

import re
from collections.abc import Sequence

from firstbad.intake.tracebacks import Raised, Traceback

_CRASHES = {
    "SIGSEGV": re.compile(r"segmentation fault|segfault|SIGSEGV", re.IGNORECASE),
    "SIGABRT": re.compile(r"Aborted \(core dumped\)|SIGABRT"),
    "SIGILL": re.compile(r"Illegal instruction|SIGILL"),
}
_LOGGED = re.compile(r"\b(?:ERROR|FATAL|CRITICAL)\b\W+(?:[\w. ]{1,40}: ?)?(\w.{15,})")
# What differs between machines and runs, or was rewritten by the page that the report was copied from.
_UNSTEADY = re.compile(
    r"""\w+://\S+ | (?<!\w)\#\d+ | \b0x[0-9a-fA-F]+ | \b[0-9a-f]{12,}\b | \*\*\* | `+$ | \.\.\.$ | …
      | (?<=['"(])(?:[A-Za-z]:\\|~?/)[^'")]* | (?<!\S)(?:[A-Za-z]:\\|[~.]*/)\S+""",
    re.VERBOSE,
)
_TELLING = 20  # characters; a shorter message could be anybody's
_LONGEST = 120


def reported_error(tracebacks: Sequence[Traceback], lines: Sequence[str]) -> Raised | None:
    """The end of the first whole traceback; or else any exception, crash or logged error."""
    raised = [each for each in tracebacks if each.raised]
    if raised:
        return min(raised, key=lambda each: not each.frames).raised
    for name, words in _CRASHES.items():
        if any(map(words.search, lines)):
            return Raised("", f"killed by {name}")
    logged = next(filter(None, map(_LOGGED.search, lines)), None)
    return Raised("", logged[1]) if logged else None


def pattern_for(raised: Raised) -> str:
    """The steady part of the message's first sentence. What follows is advice, which is often reworded."""
    sentence = re.split(rf"(?<=.{{{_TELLING}}})(?:\. +[A-Z]| \([a-z]+ |,? see )", raised.message)[0]
    if len(sentence) > _LONGEST:
        sentence = sentence[:_LONGEST].rpartition(" ")[0] or sentence[:_LONGEST]
    if sentence.count('"') % 2:  # the report itself quoted it
        sentence = sentence.rpartition('"')[0]
    parts = [part.rstrip(" (").lstrip() for part in _UNSTEADY.split(sentence)]
    text = next((part for part in parts if len(part) >= _TELLING), None)
    if text is None:
        text = ": ".join(filter(None, [raised.kind, parts[0]]))
    literal = re.sub(r"(?:\\\s){2,}|\\\t", r"\\s+", re.escape(text)).replace("\\ ", " ")
    return re.sub(r"\b\d+\b", r"\\d+", literal)
