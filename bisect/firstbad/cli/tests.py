"""`firstbad tests`."""

from argparse import Namespace

from firstbad import api
from firstbad.cli.progress import progress
from firstbad.groups import Suite
from firstbad.outcome import Status
from firstbad.report.folder import to_json
from firstbad.report.groups import suite_summary
from firstbad.result import Details, Result
from firstbad.store.details import load_details


def main(arguments: Namespace) -> int:
    suite = search(arguments)
    print(to_json(suite) if arguments.json else suite_summary(suite, details_of(suite)))
    return 0 if all(group.status == Status.FOUND for group in suite.groups) else 1


def search(arguments: Namespace) -> Suite:
    with progress() as listener:
        return api.tests(
            arguments.command,
            junit=arguments.junit,
            results=arguments.results,
            listener=listener,
            **arguments.options,
        )


def details_of(suite: Suite) -> Details:
    changes = tuple(change for group in suite.groups for change in group.changes)
    return load_details(Result(case=suite.project, status=suite.status, changes=changes))
