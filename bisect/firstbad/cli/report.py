"""`firstbad report`."""

from argparse import Namespace
from pathlib import Path

from firstbad.errors import InputError
from firstbad.report import folder
from firstbad.report.comment import comment
from firstbad.report.terminal import overview
from firstbad.store.details import load_details


def main(arguments: Namespace) -> int:
    stored = {result.case: result for result in folder.load_all(arguments.results)}
    if not stored:
        raise InputError(
            f"There are no results in {arguments.results}.", "Run a case first, or give --results."
        )
    names = [name if name in stored else Path(name).stem for name in arguments.cases] or list(stored)
    if unknown := [name for name in names if name not in stored]:
        raise InputError(f"There is no result for {unknown[0]}.", f"There are: {', '.join(stored)}.")
    results = [stored[name] for name in names]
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
        print("\n".join(comment(result, load_details(result)) for result in results), end="")
    else:
        folder.write_tables(arguments.results)  # result files may have been copied in from other machines
        print(overview(results))
    return 0
