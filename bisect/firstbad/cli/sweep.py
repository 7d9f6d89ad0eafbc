"""`firstbad sweep`."""

from argparse import Namespace

from firstbad import api
from firstbad.cases.case import load_case
from firstbad.cli.progress import progress
from firstbad.report.folder import to_json
from firstbad.report.terminal import sweep_summary


def main(arguments: Namespace) -> int:
    for script in arguments.cases:  # a typo in the last case should not wait for the first one's sweep
        load_case(script, (), arguments.options)
    texts: list[str] = []
    for script in arguments.cases:
        with progress() as listener:
            result = api.sweep(script, results=arguments.results, listener=listener, **arguments.options)
        if not arguments.json:
            print("\n" * bool(texts) + sweep_summary(result.case, result.sweeps[-1]), flush=True)
        texts.append(to_json(result))
    if arguments.json:
        print(texts[0] if len(texts) == 1 else "[" + ",\n".join(texts) + "]")
    return 0
