"""`firstbad tests`."""

import sys
from argparse import Namespace

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.errors import InputError
from firstbad.groups import Suite
from firstbad.outcome import Status
from firstbad.report.folder import to_json
from firstbad.report.groups import suite_summary
from firstbad.result import Details, Result
from firstbad.store.details import load_details
from firstbad.system.stopping import Stopped


def main(arguments: Namespace) -> int:
    suite = search(arguments)
    show(suite, arguments)
    if arguments.fix and suite.green and suite.green.refusal:
        raise InputError(f"--fix changed nothing. {suite.green.refusal}", "Use --write-constraints FILE.")
    if arguments.fix and arguments.json and suite.green:
        print(suite.green.diff, end="", file=sys.stderr)
    is_whole = suite.status != Status.NARROWED and all(group.status == Status.FOUND for group in suite.groups)
    return 0 if is_whole else 1


def search(arguments: Namespace) -> Suite:
    try:
        with progress(answers=not arguments.json) as listener:
            return api.tests(
                arguments.command,
                junit=arguments.junit,
                write_constraints=arguments.write_constraints,
                fix=arguments.fix,
                results=arguments.results,
                listener=listener,
                **arguments.options,
            )
    except Stopped as stop:
        show(stop.known, arguments)
        raise


def show(suite: Suite, arguments: Namespace) -> None:
    text = (
        to_json(suite)
        if arguments.json
        else suite_summary(suite, details_of(suite), verbose=arguments.verbose)
    )
    print(text, flush=True)


def details_of(suite: Suite) -> Details:
    changes = tuple(change for group in suite.groups for change in group.changes)
    return load_details(Result(case=suite.project, status=suite.status, changes=changes))
