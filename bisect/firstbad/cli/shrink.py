"""`firstbad shrink`."""

import json
import shlex
from argparse import Namespace
from dataclasses import asdict

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.report.escape import printable_lines
from firstbad.report.phrase import count
from firstbad.system.redact import redact


def main(arguments: Namespace) -> int:
    with progress() as listener:
        shrunk = api.shrink(
            arguments.script,
            arguments.output,
            results=arguments.results,
            listener=listener,
            **arguments.options,
        )
    size = f"{count(shrunk.lines, 'line')} of {shrunk.lines_before}"
    lines = [
        shrunk.source,
        f"{shrunk.output}: {size}, after {count(shrunk.runs, 'run')}",
        f"  Fails   {shrunk.fails}: {shrunk.error}",
        f"  Passes  {shrunk.passes}",
        *(f"  Note    {note}" for note in shrunk.notes),
        f"  Next    firstbad run {shlex.quote(shrunk.output)}",
    ]
    print(
        redact(json.dumps(asdict(shrunk), indent=2) if arguments.json else printable_lines("\n".join(lines)))
    )
    return 0
