"""Telling a run of the user's suite from one that only looks like it."""

import posixpath
import re
from collections.abc import Collection, Iterator

from firstbad.errors import InputError, OutsideError
from firstbad.probe.request import Run
from firstbad.probe.signature import denoise
from firstbad.suite.command import Command
from firstbad.suite.junit import SESSION, Report, State
from firstbad.suite.recorded import died, own_error, recorded

_USAGE_ERROR, _NOT_FOUND = 4, 127  # the exit codes of pytest and of a shell
_LISTED = 3  # folders
_HOW = "Say how the tests are run with --command"


def check_started(run: Run, command: Command) -> None:
    """Raise an error if a run at the bad end failed for a reason that no commit or release can have."""
    if run.untestable:
        raise InputError(f"The tests cannot be run: {run.untestable}", "Check the project's requirements.")
    if error := own_error(run):
        raise OutsideError(
            f"firstbad's own launcher failed, and not your tests: {denoise(error)}", "Please report that."
        )
    if run.passed or recorded(run).report:
        return
    # A complaint about anything else, such as the settings, may be a new pytest's doing.
    said = denoise("".join([line for line in run.output.splitlines() if "error:" in line.lower()][-1:]))
    named = {word.strip("'\"").rpartition("/")[2] for word in said.split()}
    words = (word.rpartition("/")[2] for line in command.lines for word in line[3:])
    if run.code == _USAGE_ERROR and not named.isdisjoint(words):
        advice = "Check what follows --" if command.arguments else _HOW
        raise InputError(
            f"pytest refused its arguments: {said}", f"{advice}. If a plugin is missing, add it with --with."
        )
    if not recorded(run).has_runner and (lacking := _lacking(run, command)):
        raise InputError(
            f"{command} cannot be run: {lacking}", f"{_HOW}, or add what is missing with --with."
        )


def check_green(run: Run, command: Command) -> None:
    """Raise an error unless a run of the whole suite, in which no test failed, shows that none does."""
    said = recorded(run)
    if not said.has_runner:
        return
    if not said.collected and not said.report:
        raise InputError(f"{command} found no tests.", f"{_HOW}, or name their folder after --.")
    if said.done < said.collected:
        raise InputError(
            f"{command} stopped after {said.done:,} of {said.collected:,} tests{_because(said.stopped)}.",
            "Take out the option or the plugin that stops it.",
        )
    if not any(tested.state == State.PASSED for tested in said.report.values()):
        raise InputError(
            f"{command} skipped every test, so the run says nothing.",
            "Give the tests what they ask for, with --with, --extra or --env.",
        )


def doubts_about(run: Run) -> Iterator[str]:
    said = recorded(run)
    if said.dropped:
        options = " ".join(dict.fromkeys(said.dropped))
        yield f"The tests ran without {options}, which no installed plugin knows."
    if said.done < said.collected and not died(run):
        yield f"Only {said.done:,} of {said.collected:,} tests ran{_because(said.stopped)}."


def left_out(command: Command, report: Report, paths: Collection[str]) -> Iterator[str]:
    """Yield a note if the command that the project states passes over whole folders of tests."""
    ran = {posixpath.dirname(test.partition("::")[0]) for test in report}
    held = {posixpath.dirname(path) for path in paths if re.search(r"(^|/)test_[^/]*\.py$", path)}
    if command.source and SESSION not in report and (others := sorted(held - ran)):
        listed = ", ".join(f"{folder or '.'}/" for folder in others[:_LISTED]) + " and others" * bool(
            others[_LISTED:]
        )
        yield f"The tests in {listed} were not run. To run them, name them after --."


def _because(reason: str) -> str:
    return f" ({denoise(reason)})" if reason else ""


def _lacking(run: Run, command: Command) -> str:
    """Return the complaint about a program, a script or a module that the command starts."""
    last = denoise("".join(run.output.strip().splitlines()[-1:]))
    modules = {line[2].partition(".")[0] for line in command.lines if line[1:2] == ("-m",) and line[2:]}
    module = re.search(r"No module named '?(\w+)", last)
    is_lacking = run.code == _NOT_FOUND or "can't open file" in last or (module and module[1] in modules)
    return last if is_lacking else ""
