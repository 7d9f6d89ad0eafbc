"""`firstbad run`."""

from argparse import Namespace

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.outcome import Status
from firstbad.report.folder import to_json
from firstbad.report.terminal import summary
from firstbad.store.details import load_details


def main(arguments: Namespace) -> int:
    with progress() as listener:
        result = api.run(
            arguments.script,
            command=arguments.command,
            results=arguments.results,
            listener=listener,
            **arguments.options,
        )
    print(to_json(result) if arguments.json else summary(result, load_details(result)))
    return 0 if result.status == Status.FOUND else 1
