"""`firstbad sweep`."""

from argparse import Namespace

from firstbad import api
from firstbad.cases.case import load_case
from firstbad.cli.progress import progress
from firstbad.report.folder import to_json
from firstbad.report.terminal import sweep_summary
from firstbad.result import Result
from firstbad.system.stopping import Stopped


def main(arguments: Namespace) -> int:
    for script in arguments.cases:  # a typo in the last case should not wait for the first one's sweep
        load_case(script, (), arguments.options)
    results: list[Result] = []

    def show(result: Result) -> None:
        if not arguments.json:
            print("\n" * bool(results) + sweep_summary(result.case, result.sweeps[-1]), flush=True)
        results.append(result)

    try:
        for script in arguments.cases:
            with progress() as listener:
                result = api.sweep(script, results=arguments.results, listener=listener, **arguments.options)
            show(result)
    except Stopped as stop:
        show(stop.known)
        raise
    finally:
        if arguments.json and results:
            texts = list(map(to_json, results))
            print(texts[0] if len(arguments.cases) == 1 else "[" + ",\n".join(texts) + "]", flush=True)
    return 0
