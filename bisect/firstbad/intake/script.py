"""A draft as the text of a case. Whatever the report holds stays text in the header and the comments."""

import re
import textwrap

from firstbad.cases.header import write_header
from firstbad.intake.code import CodeBlock, compiles
from firstbad.intake.draft import CaseDraft
from firstbad.probe.request import UNTESTABLE_CODE
from firstbad.report.escape import printable

_WIDTH = 100
_HEADER_MARK = re.compile(r"^(\s*#\s*)///", re.MULTILINE)
_OWN_HEADER = re.compile(r"^# /// script\n(?:#.*\n)*?# ///$\n*", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$\n?", re.MULTILINE)


def header(draft: CaseDraft) -> str:
    return write_header(draft.dependencies, draft.options, draft.requires_python)


def script(draft: CaseDraft) -> str:
    title = textwrap.shorten(printable(draft.title), _WIDTH - 6, placeholder=" ...") or "A reported bug."
    docstring = '"""' + re.sub(r'[\\"]', r"\\\g<0>", title) + '"""'
    notes = [
        line
        for note in (*draft.findings, *draft.doubts)
        for line in textwrap.wrap(printable(note), _WIDTH, initial_indent="# - ", subsequent_indent="#   ")
    ]
    code = "\n\n".join(_code(block) for block in draft.blocks)
    futures = "".join(dict.fromkeys(f"{line.strip()}\n" for line in _FUTURE.findall(code))).strip()
    guard = _guard(draft.unfinished) if draft.unfinished else ""
    body = _joined(futures, guard, _FUTURE.sub("", code))
    if not compiles(body):
        body = _joined(guard or _guard("the report's code blocks do not fit together"), _commented(code))
    # A case may have one header only, and a pasted script may bring its own.
    rest = _HEADER_MARK.sub(r"\1//", _joined(docstring, "\n".join(notes), body))
    return f"{header(draft)}\n{rest}\n"


def _code(block: CodeBlock) -> str:
    source = _OWN_HEADER.sub("", block.source)
    return source if block.valid and not block.left_out else _commented(source)


def _guard(reason: str) -> str:
    message = f"This case is a draft: {reason}. Finish it, then delete this exit."
    return f"import sys\n\nprint({message!r}, file=sys.stderr)\nsys.exit({UNTESTABLE_CODE})"


def _commented(source: str) -> str:
    return "\n".join(f"# {printable(line.expandtabs())}".rstrip() for line in source.split("\n"))


def _joined(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())
