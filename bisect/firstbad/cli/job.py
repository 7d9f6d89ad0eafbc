"""What `firstbad ci` tells the job that runs it. This much works on any system."""

import os
from pathlib import Path

from firstbad.report.escape import code_block, printable_lines
from firstbad.system.redact import redact


def skip(reason: str) -> str:
    """Say why there is neither a search nor a record, and return that status."""
    print(printable_lines(redact(f"firstbad: {reason}")))
    add_to_summary(f"### firstbad could not search\n\n{code_block(redact(reason))}\n")
    return "skipped"


def add_to_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def set_output(name: str, value: str) -> None:
    _append("GITHUB_OUTPUT", f"{name}={value}\n")


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
