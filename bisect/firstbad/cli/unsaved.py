"""The answer of a search is printed even if it could not be stored."""

from argparse import Namespace

from firstbad.errors import OutsideError
from firstbad.report.folder import UnsavedError, to_json
from firstbad.report.terminal import summary, sweep_summary
from firstbad.store.details import load_details


def print_answer_in(error: OutsideError, arguments: Namespace) -> None:
    if not isinstance(error, UnsavedError):
        return
    result = error.result
    if arguments.json:
        text = to_json(result)
    elif arguments.action == "sweep":
        text = sweep_summary(result.case, result.sweeps[-1])
    else:
        text = summary(result, load_details(result), verbose=getattr(arguments, "verbose", False))
    print(text, flush=True)
