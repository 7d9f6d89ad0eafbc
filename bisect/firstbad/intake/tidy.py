"""Undoing what terminals, loggers and web pages do to text."""

import html
import re
from collections import Counter

from firstbad.system.redact import redact

_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
_WIDE_SPACE = re.compile(r"[^\S\n\t ]")
_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|nbsp|#39|#34);")
_PROGRESS = re.compile(r".{0,200}?\d%\|[^|]{0,400}\| *\S{1,20}/\S{1,20} \[[^]]{0,200}\]")
_QUOTE = re.compile(r"(?:>(?: |$)){1,9}")
_RANK = re.compile(r" *\[(?:rank|default)(\d+)\]: ?")
_TIME = r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,+:Z]*\]?"
_STAMP = re.compile(rf"{_TIME}(?: |$)")
_ANCHOR = re.compile(r'(.{1,200}?)(?:Traceback \(most recent call|(?:  )?File "[^"]+", line \d)')
# Colab, Jupyter and VS Code turn a traceback's paths and line numbers into links.
_LINK = re.compile(
    r"\[([^][\n]{1,300})\]\((?:https?://(?:localhost|127\.|[\w.-]*(?:colab|vscode))|vscode|file:|~?/)[^)\n]{0,999}\)"
    r"|<a href=[^>\n]{1,999}>([^<\n]{1,300})</a>"
)
_BOLD_DUNDER = re.compile(r"(?<![\w)])\*\*([a-z_]+)\*\*(?=\(|\.py\b)|\\_\\_([a-z\\_]+?)\\_\\_")
_CODE_LINE = re.compile(r"^`((?:import |from |[\w.]+ ?[(=])[^`\n]*)` *$", re.MULTILINE)
_MOST_PREFIXES = 8


def tidy(text: str) -> list[str]:
    """The lines without colours, links, progress bars, quotation marks, log prefixes and credentials."""
    text = _WIDE_SPACE.sub(" ", _INVISIBLE.sub("", redact(text)))
    if "File &quot;" in text or "&gt;&gt;&gt;" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace("\xa0", " ")
    text = _LINK.sub(lambda link: link[0] if "/issues/" in link[0] else link[1] or link[2], text)
    text = _BOLD_DUNDER.sub(lambda name: "__{}__".format(name[1] or name[2].replace("\\", "")), text)
    text = _CODE_LINE.sub(r"\1", text)
    lines = [_without(_QUOTE, line.rstrip()) for line in text.split("\n")]
    lines = _one_rank([_without(_PROGRESS, line) if "%|" in line else line for line in lines])
    for prefix in _log_prefixes(lines):
        lines = _unlogged(lines, prefix)
    return [_without(_STAMP, line) for line in lines]


def _without(prefix: re.Pattern[str], line: str) -> str:
    found = prefix.match(line)
    return line[found.end() :] if found else line


def _one_rank(lines: list[str]) -> list[str]:
    """Keep the lines of one rank.

    Processes of one job write over each other, so only the first to show a traceback is kept.
    """
    ranks = [found[1] if (found := _RANK.match(line)) else None for line in lines]
    ranked = [(rank, line) for rank, line in zip(ranks, lines, strict=True) if rank]
    kept = min(ranked, key=lambda item: 'File "' not in item[1], default=(None,))[0]
    return [_without(_RANK, line) for rank, line in zip(ranks, lines, strict=True) if rank in (None, kept)]


def _log_prefixes(lines: list[str]) -> list[re.Pattern[str]]:
    """Return patterns for the prefixes of log lines.

    Every logger has its own format, so it is learnt from what stands before a traceback's lines.
    """
    seen = Counter(
        re.sub(r"\d+", r"\\d+", re.escape(found[1].rstrip()))
        for line in lines
        if (found := _ANCHOR.match(line)) and found[1].strip()
    )
    prefixes = (re.compile(rf"{shape}(?: |$|(?<=\W))") for shape, _ in seen.most_common(_MOST_PREFIXES))
    return [prefix for prefix in prefixes if sum(bool(prefix.match(line)) for line in lines) > 2]


def _unlogged(lines: list[str], prefix: re.Pattern[str]) -> list[str]:
    """Strip a log prefix from the lines.

    What other loggers write between a frame and its source line is dropped.
    """
    kept: list[str] = []
    after_frame = False
    for line in lines:
        if prefix.match(line):
            kept.append(_without(prefix, line))
            after_frame = kept[-1].lstrip().startswith('File "')
        elif not after_frame or not line.strip() or line.lstrip().startswith("```"):
            kept.append(line)
            after_frame = False
    return kept
