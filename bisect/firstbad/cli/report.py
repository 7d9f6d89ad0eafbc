"""`firstbad report`."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.cases.settings import Settings
from firstbad.errors import InputError
from firstbad.report import folder
from firstbad.report.comment import comment
from firstbad.report.escape import printable_lines
from firstbad.report.terminal import overview, summary
from firstbad.result import Result
from firstbad.store.details import load_details


def main(arguments: Namespace) -> int:
    results = _chosen(arguments.results, arguments.cases)
    if arguments.html:
        from firstbad.report.page import page

        try:
            arguments.html.parent.mkdir(parents=True, exist_ok=True)
            arguments.html.write_text(page([(result, load_details(result)) for result in results]), "utf-8")
        except (IsADirectoryError, NotADirectoryError, FileExistsError) as error:
            raise InputError(
                f"Cannot write {arguments.html}: {error.strerror}.", "Give a file's path."
            ) from None
    if arguments.markdown:
        print(
            "\n".join(comment(result, load_details(result), verbose=arguments.verbose) for result in results),
            end="",
        )
    else:
        answers = (summary(result, load_details(result), verbose=True) for result in results)
        print("\n\n\n".join(answers) if arguments.verbose else overview(results))
        for note in folder.write_tables(arguments.results):  # results may have been copied in from elsewhere
            print(f"firstbad: {note}", file=sys.stderr)
    return 0


def _chosen(results: Path, cases: Sequence[str]) -> list[Result]:
    """Load the results to report.

    A file that cannot be read stops the report only if it was asked for, or is all that there is.
    """
    readable, unreadable = folder.read_all(results)
    stored = {result.case: result for result in readable}
    if not stored:
        nothing = InputError(f"There are no results in {results}.", "Run a case first, or give --results.")
        raise next(iter(unreadable.values()), nothing)
    chosen = []
    for name in cases:
        path = Path(name).absolute()
        if name not in stored and path.suffix in (".py", ".ipynb") and os.path.lexists(path):
            found = folder.load_for(results, Case(path.stem, path.parent, Settings(), path.name))
        else:
            found = stored.get(name) or stored.get(path.stem)
        if not found:
            unknown = InputError(f"There is no result for {name}.", f"There are: {', '.join(stored)}.")
            raise unreadable.get(f"{name}.json") or unreadable.get(f"{path.stem}.json") or unknown
        chosen.append(found)
    for error in () if cases else unreadable.values():
        print(printable_lines(f"firstbad: left out: {error.cause} {error.advice}"), file=sys.stderr)
    return chosen or readable
