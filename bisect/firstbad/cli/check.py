"""`firstbad check`."""

import sys
from argparse import Namespace

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.report import words
from firstbad.report.escape import printable_lines
from firstbad.report.folder import to_json
from firstbad.report.phrase import to_plain
from firstbad.system.redact import redact
from firstbad.tasks.check import Checked


def main(arguments: Namespace) -> int:
    with progress() as listener:
        cases = api.check(*arguments.cases, results=arguments.results, listener=listener, **arguments.options)
    for case in cases:
        print(_summary(case), file=sys.stderr if arguments.json or case.error else sys.stdout)
    if arguments.json:
        print("[" + ",\n".join(to_json(case.result) for case in cases if case.result) + "]")
    if any(case.state in ("changed", "blind") for case in cases):
        return 1
    return max((case.error.exit_code for case in cases if case.error), default=0)


def _summary(checked: Checked) -> str:
    lines = [f"{checked.case}: {checked.state}. {checked.reason}"]
    for change in checked.changes:
        commit = change.release and change.commit and words.commit_after(change, change.commit)
        lines.append(
            f"  {to_plain(words.what_happened(change))}" + (f", at {to_plain(commit)}" if commit else "")
        )
        lines += (f"  {to_plain(inference)}" for inference in words.inferences(change))
    return printable_lines(redact("\n".join(lines)))
