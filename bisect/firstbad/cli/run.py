"""`firstbad run`."""

from argparse import Namespace

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.outcome import Status
from firstbad.report.folder import to_json
from firstbad.report.terminal import summary
from firstbad.result import Result
from firstbad.store.details import load_details
from firstbad.system.stopping import Stopped


def main(arguments: Namespace) -> int:
    def show(result: Result) -> None:
        text = (
            to_json(result)
            if arguments.json
            else summary(result, load_details(result), verbose=arguments.verbose)
        )
        print(text, flush=True)

    try:
        with progress(answers=not arguments.json) as listener:
            result = api.run(
                arguments.script,
                command=arguments.command,
                results=arguments.results,
                listener=listener,
                **arguments.options,
            )
    except Stopped as stop:
        show(stop.known)
        raise
    show(result)
    return 0 if result.status == Status.FOUND else 1
