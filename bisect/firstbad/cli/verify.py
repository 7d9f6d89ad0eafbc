"""`firstbad verify`."""

import sys
from argparse import Namespace

from firstbad.api import run_case
from firstbad.cases.case import load_case
from firstbad.cli.progress import progress
from firstbad.errors import UnreachableError
from firstbad.outcome import Status
from firstbad.report import folder
from firstbad.report.escape import printable_lines
from firstbad.report.terminal import summary
from firstbad.store.details import load_details
from firstbad.system.redact import redact
from firstbad.tasks.sweep import was_searched
from firstbad.tasks.verify import disagreements


def main(arguments: Namespace) -> int:
    def tell(text: str) -> None:
        print(printable_lines(redact(text)), file=sys.stderr if arguments.json else sys.stdout)

    case = load_case(arguments.case, (), arguments.options)
    stored = folder.load_for(arguments.results, case)
    stored = stored if stored and was_searched(stored) else None
    if stored and (stored.good or stored.bad) and not (case.settings.good or case.settings.bad):
        # The stored search had its ends from the command line.
        asked = {"package": case.settings.package or stored.package, "good": stored.good, "bad": stored.bad}
        case = load_case(arguments.case, (), asked | arguments.options)
    storing = arguments.update or stored is None
    try:
        with progress() as listener:
            fresh = run_case(case, arguments.results if storing else None, listener)
    except UnreachableError as failure:  # only an end raises this; a commit search leaves a note
        tell(f"{case.name}: skipped. {' '.join(str(failure).split())}")
        return 0
    answer = summary(fresh, load_details(fresh), verbose=arguments.verbose)
    print(folder.to_json(fresh) if arguments.json else f"{answer}\n")
    differences = disagreements(stored, fresh) if stored else []
    if storing:
        tell("\n  ".join([f"{case.name}: stored.", *differences]))
        return int(fresh.status == Status.INCONCLUSIVE)
    if differences:
        advice = "If the new one is right, store it with --update."
        tell("\n  ".join([f"{case.name}: disagrees with the stored result.", *differences, advice]))
    else:
        tell(f"{case.name}: agrees with the stored result.")
    return int(bool(differences))
