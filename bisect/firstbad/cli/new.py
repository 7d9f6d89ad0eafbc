"""`firstbad new`."""

import contextlib
import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from firstbad.cases.settings import Settings, parse_options
from firstbad.cases.text import MAX_BYTES, decode, read_text
from firstbad.errors import InputError
from firstbad.intake.draft import CaseDraft, draft_case
from firstbad.intake.lookup import Lookup
from firstbad.intake.script import header, script
from firstbad.report.escape import printable, printable_lines
from firstbad.system.redact import redact


def main(arguments: Namespace) -> int:
    report, output = arguments.report, arguments.output
    settings = Settings(**parse_options(arguments.options, "--{}"))
    if os.path.lexists(output):
        raise _exists(output)
    if output.stem == "results":
        raise InputError(f"{output} cannot name a case.", "Give --output another name.")
    piped = str(report) == "-"
    text = decode(sys.stdin.buffer.read(MAX_BYTES + 1), "The input") if piped else read_text(report)
    if not text.strip():
        raise InputError(f"{'The input' if piped else report} is empty.", "Give the text of a bug report.")
    with contextlib.ExitStack() as held:
        draft = draft_case(text, report.name, settings, Lookup(settings, held, _busy))
    _write(output, script(draft))
    print(printable_lines(_summary(draft, output)))
    return 0


def _busy(doing: str) -> None:
    print(printable(redact(f"{doing} ...")), file=sys.stderr)


def _write(output: Path, text: str) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{output.parent} is not a folder.", "Give --output another path.") from None
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _exists(output) from None


def _exists(output: Path) -> InputError:
    return InputError(f"{output} exists already.", "Give --output another name, or delete that file.")


def _summary(draft: CaseDraft, output: Path) -> str:
    parts = [f"Wrote {output}:", header(draft)]
    for heading, notes in (("From the traceback:", draft.findings), ("To check:", draft.doubts)):
        parts += ["\n  ".join([heading, *notes])] if notes else []
    if draft.unfinished:
        advice = f"It exits 125 for now, because {draft.unfinished}. Finish it"
    else:
        advice = "Its code is the reporter's, and has not been run. Read it"
    return "\n\n".join([*parts, f"{advice}, then: firstbad run {shlex.quote(str(output))}"])
