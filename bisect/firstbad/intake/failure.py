"""Which error a report is about, and a pattern that finds it on another machine."""

import html
import re
from collections.abc import Sequence

from firstbad.cases.text import STRAY
from firstbad.intake.names import package_named, package_of
from firstbad.intake.tracebacks import ReportedException, Traceback

_CRASHES = {
    "SIGSEGV": re.compile(r"segmentation fault|segfault|SIGSEGV", re.IGNORECASE),
    "SIGABRT": re.compile(r"Aborted \(core dumped\)|SIGABRT"),
    "SIGILL": re.compile(r"Illegal instruction|SIGILL"),
}
_WARNED = re.compile(r"\b([A-Z]\w*Warning)`?: +([^`\s].*)")
_LOGGED = re.compile(r"\b(?:ERROR|FATAL|CRITICAL)\b\W+(?:[\w. ]{1,40}: ?)?(\w.{15,})")
# What differs between machines and runs, or was rewritten by the page that the report was copied from.
_UNSTEADY = re.compile(
    r"""\w+://\S+ | (?<!\w)\#\d+ | \b0x[0-9a-fA-F]+ | \b[0-9a-f]{12,}\b | \*\*\* | `+$ | \.\.\.$ | …
      | (?<=['"(])(?:[A-Za-z]:\\|~?/)[^'")]* | (?<!\S)(?:[A-Za-z]:\\|[~.]*/)\S+""",
    re.VERBOSE,
)
_DUNDER = """init|post_init|init_subclass|new|call|(?:get|set|del)(?:item|attr|attribute|state)?|iter|next
    |len|enter|exit|hash|eq|repr|str|bool|index|contains|reduce(?:_ex)?|(?:deep)?copy|array\\w*|torch_\\w+
    |version|name|qualname|file|path|spec|module|class|dict|doc|all|main|annotations|fields|args|origin
    |wrapped|r?(?:add|mul|sub)"""
# What a page may have made of a message, and a pattern for what stood there before.
_TYPESET = {
    "[\u2018\u2019\u201c\u201d]": r"\W",
    "[\u2013\u2014]": r"\W+",
    f"{STRAY}+": ".+?",
    r"\b\d+\b": r"\d+",
    r"(?<=\w)\.\.(?=\w)": r"\..*\.",  # f.<locals>.g
}
_RENDERED = {
    rf"(?:(?<=[.'\"\u2018\u201c])|\b(?=\w+\())(?:{_DUNDER})\b": "(__)?{}(__)?",
    r"(?<!\S)[a-z][\w.]*_[\w.=]*\w(?![^\s,.])": "`?{}`?",
    r"\s{2,}": r"\s.*",  # where <class 'int'> was taken for a tag
}
_SHORTEST_MESSAGE = 20  # characters; a shorter message could be anybody's
_LONGEST = 120


def reported_error(tracebacks: Sequence[Traceback], lines: Sequence[str]) -> ReportedException | None:
    """The end of the first whole traceback; or else any exception, crash, logged error or warning."""
    raised = [traceback for traceback in tracebacks if traceback.raised]
    if raised:
        return min(raised, key=lambda traceback: not traceback.frames).raised
    for name, words in _CRASHES.items():
        if any(map(words.search, lines)):
            return ReportedException("", f"killed by {name}")
    if logged := next(filter(None, map(_LOGGED.search, lines)), None):
        return ReportedException("", logged[1])
    # Any output may hold a warning, so one counts only if the reporter speaks of it.
    spoken_of = any(re.search(r"(?i)warn(s|ings?)\b(?![.:]\S|`?: )", line) for line in lines)
    warned = next(filter(None, map(_WARNED.search, lines)), None)
    return ReportedException(warned[1], warned[2]) if warned and spoken_of else None


def packages_in(raised: ReportedException | None) -> dict[str, bool]:
    """What the message's words would be as packages, and whether each is written as a module is."""
    message = raised.message if raised else ""
    modules = re.findall(
        r"""(?:(?<![\w./\\])|(?<=-packages[/\\]))(\w+)(?=\.[A-Za-z_]|[/\\]\w|['"`\u2019])""", message
    )
    words = dict.fromkeys(filter(None, map(package_named, re.findall(r"[\w-]+", message))), False)
    return words | dict.fromkeys(filter(None, map(package_of, modules)), True)


def pattern_for(raised: ReportedException, *, fenced: bool = False) -> str:
    """The steady part of the message's first sentence. What follows is advice, which is often reworded.

    Outside a fence, the message may have lost to Markdown whatever looks like markup.
    """
    message = raised.message
    if not fenced:
        message = re.sub(r"&(?:lt|gt|amp|quot|#39);", lambda entity: html.unescape(entity[0]), message)
        message = re.sub(r"\\(?=[_*`<>\[\]])|(?<=\S)\*\*$", "", message)
    sentence = re.split(rf"(?<=.{{{_SHORTEST_MESSAGE}}})(?:\. +[A-Z]| \([a-z]+ |,? see )", message)[0]
    if len(sentence) > _LONGEST:
        sentence = sentence[:_LONGEST].rpartition(" ")[0] or sentence[:_LONGEST]
    if sentence.count('"') % 2:  # the report itself quoted it
        sentence = sentence.rpartition('"')[0]
    parts = [part.rstrip(" (").lstrip() for part in _UNSTEADY.split(sentence)]
    text = next((part for part in parts if len(part) >= _SHORTEST_MESSAGE), None)
    if text is None:
        text = ": ".join(filter(None, [raised.kind, parts[0]]))
    rendered = not fenced and not re.search("`|__", message)
    return _loosened(text, _TYPESET | (_RENDERED if rendered else {}) | {r"\s{2,}|\t": r"\s+"})


def _loosened(text: str, rules: dict[str, str]) -> str:
    """A pattern for the text as it is, except where a rule says otherwise."""
    patterns = list(rules.values())
    pieces = re.split("|".join(f"({rule})" for rule in rules), text, flags=re.VERBOSE)
    pattern = ""
    for at, piece in enumerate(pieces):
        if piece:
            literal, rule = re.escape(piece).replace("\\ ", " "), at % (len(rules) + 1)
            pattern += patterns[rule - 1].format(literal) if rule else literal
    return pattern
