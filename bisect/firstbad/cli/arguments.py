"""The command line. It imports nothing heavy, so help comes at once."""

import argparse
import difflib
import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from firstbad import __version__
from firstbad.cases.settings import OPTIONS
from firstbad.errors import InputError

_EXAMPLES = {
    "": """
  firstbad tests                                            in your project: why is each red test red?
  firstbad run repro.py                                     which package, release and commit broke it?
  firstbad run repro.py --package click --good 8.1.8 --bad 8.2.0
  firstbad run --package mylib --good v1.0 --bad main --repo . --with pytest -- pytest -x""",
    "run": """
  firstbad run repro.py                                     today is bad; step back until it passes
  firstbad run repro.py --package peft --bad 0.7.1 --find both
  firstbad run repro.py --good 2023-09-01 --bad 2023-10-15
  firstbad run repro.py --good HEAD~1:uv.lock --bad uv.lock
  firstbad run bench.py --package markupsafe --good 2.1.3 --metric time
  firstbad run --package mylib --good v1.0 --bad main --repo . --with pytest -- pytest -x""",
    "tests": """
  firstbad tests                                            in your project: why is each red test red?
  firstbad tests --fix                                      and pin what it takes to make them pass
  firstbad tests --junit junit.xml                          the tests that failed in that report
  firstbad tests --good v1.4 -- tests/test_io.py -k csv
  firstbad tests --good ~/venvs/works --bad .venv
  firstbad tests --good python3.11 --bad python3.12""",
    "ci": """
  firstbad ci --state ~/.firstbad-state --junit junit.xml   after pytest, whether it passed or not""",
    "sweep": """
  firstbad sweep case.py --over 'peft>=0.6,<0.9'
  firstbad sweep case.py --over 'peft>=0.7,<0.9' --over 'torch>=1.13,<2.1'
  firstbad sweep case.py --over python""",
    "check": """
  firstbad check                                            every case in repro_cases/
  firstbad check repro_cases/peft_loftq_int_index.py --pre""",
    "verify": """
  firstbad verify repro_cases/click_typed_flag.py
  firstbad verify repro_cases/peft_loftq_int_index.py --repo ~/src/peft --update""",
    "shrink": """
  firstbad shrink train.py --output repro.py --package peft --bad 0.7.1
  firstbad shrink bug.ipynb --output repro.py""",
    "report": """
  firstbad report --html results.html
  firstbad report --markdown peft_loftq_int_index           a comment to paste""",
    "new": """
  firstbad new report.txt --output repro.py
  pbpaste | firstbad new - --output repro.py""",
    "shell": """
  firstbad shell case.py 0.7.1
  firstbad shell case.py 4186c9b -- python -m pdb case.py""",
    "cache": """
  firstbad cache
  firstbad cache prune --budget 10GB""",
    "completion": """
  firstbad completion bash > ~/.local/share/bash-completion/completions/firstbad""",
}
_USAGE = {  # where argparse's own would list every option twice
    "run": "%(prog)s SCRIPT [options]\n       %(prog)s [options] -- COMMAND...",
    "tests": "%(prog)s [options] [--junit FILE] [-- PYTEST_ARGUMENTS]",
    "sweep": "%(prog)s CASE... [--over REQ]... [options]",
    "check": "%(prog)s [CASE...] [options]",
    "verify": "%(prog)s CASE [options]",
    "shrink": "%(prog)s SCRIPT --output MIN.py [options]",
    "shell": "%(prog)s CASE END [options] [-- COMMAND...]",
}
_NOT_FOR_SWEEP = {"find", "stop-at", "flaky", "confidence", "max-runs", "metric", "first-parent"}
_ONLY_FOR_RUN = {"write-patch", "write-repro", "time-limit"}
_NOT_FOR_SWEEP |= _ONLY_FOR_RUN
_ONLY_FOR_SWEEP = {"over", "edges", "newest-patch"}
_NOT_FOR_SHELL = _NOT_FOR_SWEEP | _ONLY_FOR_SWEEP | {"compare", "rtol", "atol", "ranks"}
_NOT_FOR_SHELL |= {"match", "timeout", "jobs", "scheduler", "resource"}
_ONLY_FOR_TESTS = {"extra", "group", "command"}
_FOR_TESTS = {"good", "bad", "stop-at", "pre", "timeout", "with", "python", "as-of", "env", "files", "index"}
_FOR_TESTS |= {"torch-backend", "offline", "repo", "first-parent", "build", "patch"}
_FOR_TESTS |= {"jobs", "scheduler", "resource", "no-shortcuts", "confidence", "time-limit", "write-patch"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}.", f"See {self.prog} --help.")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line.

    `options` holds the settings that were given, and `command` what follows `--`.
    """
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, unknown = build_parser().parse_known_args(argv[:split] or ["--help"])
    if unknown:
        close = difflib.get_close_matches(unknown[0].lstrip("-").partition("=")[0], OPTIONS, n=1)
        guess = (
            f"Did you mean --{close[0]}? " if close and unknown[0] not in (f"--{close[0]}", close[0]) else ""
        )
        raise InputError(
            f"{arguments.action} does not take {unknown[0]}.",
            f"{guess}See firstbad {arguments.action} --help.",
        )
    arguments.command = tuple(argv[split + 1 :])
    if arguments.command and arguments.action not in ("run", "shell", "tests"):
        raise InputError(f"{arguments.action} takes no command after --.", "Put the command in a script.")
    given = vars(arguments)
    arguments.options = {key: given[f"option:{key}"] for key in OPTIONS if f"option:{key}" in given}
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="firstbad", **_help("", "Find the package, the release and the commit that broke your script.")
    )
    parser.add_argument("--version", action="version", version=f"firstbad {__version__}")
    actions = parser.add_subparsers(dest="action", required=True, metavar="COMMAND")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        about = _help(name, f"{summary[0].upper()}{summary[1:]}.")
        return actions.add_parser(name, help=summary, usage=_USAGE.get(name), **about)

    run = action("run", "find the change that broke or fixed a script, or the command after --")
    _path(run, "script", nargs="?", metavar="SCRIPT", help="any Python file, with or without a case header")
    _add_verbose(run)
    _add_search(run, leave_out=_ONLY_FOR_SWEEP)

    tests = action("tests", "find why each failing test of the project in this folder fails")
    _path(tests, "--junit", metavar="FILE", help="take the failing tests from pytest's report")
    _path(tests, "--write-constraints", metavar="FILE", help="write what makes the suite pass, for pip -c")
    tests.add_argument("--fix", action="store_true", help="write that into the project's requirements")
    _path(tests, "--results", metavar="DIR", help="store a result for each group there")
    tests.add_argument("--json", action="store_true", help="print the groups, and nothing else, on stdout")
    _add_verbose(tests)
    _add_options(tests, OPTIONS.keys() - _FOR_TESTS, own=_ONLY_FOR_TESTS)

    ci = action("ci", "remember a green test run, or search from the last one after a red")
    _path(ci, "--state", required=True, metavar="DIR", help="a folder that is kept from job to job")
    _path(ci, "--junit", default=Path("junit.xml"), metavar="FILE", help="default: junit.xml")
    ci.add_argument("--environment", metavar="DIR", help="what the tests ran in (default: the active one)")
    ci.add_argument(
        "--job-status", metavar="TEXT", help="the job's so far: only after success is a run green"
    )
    _add_options(ci, OPTIONS.keys() - {"time-limit"})
    ci.add_argument("--arguments", default="", metavar="TEXT", help="more arguments of firstbad tests")

    sweep = action("sweep", "show the outcome on every version, or on a grid of two packages")
    _path(sweep, "cases", nargs="+", metavar="CASE")
    _add_search(sweep, leave_out=_NOT_FOR_SWEEP)

    check = action("check", "run cases on the newest releases, and bisect whatever changed")
    _path(check, "cases", nargs="*", metavar="CASE", help="default: every file in repro_cases/")
    _add_search(check, leave_out=_ONLY_FOR_SWEEP | _ONLY_FOR_RUN | {"good", "bad", "find"})

    verify = action("verify", "search again, and compare the answer with the stored one")
    _path(verify, "case", metavar="CASE")
    verify.add_argument("--update", action="store_true", help="store the new answer")
    _add_verbose(verify)
    _add_search(verify, leave_out=_ONLY_FOR_SWEEP | _ONLY_FOR_RUN)

    shrink = action("shrink", "cut a script or a notebook down to a case that still shows its bug")
    _path(shrink, "script", metavar="SCRIPT", help="a Python file or a notebook; never changed")
    _path(shrink, "--output", required=True, metavar="MIN.py", help="always holds the smallest script so far")
    _add_search(shrink, leave_out={"over", "time-limit"})

    report = action("report", "show stored results")
    report.add_argument("cases", nargs="*", metavar="CASE", help="default: all of them")
    _path(report, "--results", default=Path("results"), metavar="DIR", help="default: results")
    _path(report, "--html", metavar="FILE", help="write one self-contained page")
    report.add_argument("--markdown", action="store_true", help="print a comment to paste into an issue")
    _add_verbose(report, "show each answer in full, with its evidence and every note")

    new = action("new", "write a case file from a pasted bug report")
    _path(new, "report", metavar="REPORT", help="a text file, or - for standard input")
    _path(new, "--output", required=True, metavar="CASE.py", help="never overwritten")
    _add_options(new, OPTIONS.keys() - {"package", "repo", "index", "offline"})

    shell = action("shell", "open a shell, or run the command after --, in the environment of one version")
    _path(shell, "case", metavar="CASE")
    shell.add_argument("end", metavar="END", help="a release, git ref, date or pinned file")
    _add_options(shell, _NOT_FOR_SHELL)

    cache = action("cache", "show, prune or clear what firstbad keeps between runs")
    cache.add_argument("verb", nargs="?", choices=("size", "prune", "clear"), default="size")
    cache.add_argument("--budget", metavar="SIZE", help="what prune leaves at most, such as 10GB")

    completion = action("completion", "print a completion script for your shell")
    completion.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    return parser


def _help(name: str, description: str) -> dict[str, Any]:
    layout = functools.partial(argparse.RawDescriptionHelpFormatter, max_help_position=30)
    epilog = f"examples:{_EXAMPLES[name]}"
    return {"description": description, "epilog": epilog, "formatter_class": layout, "allow_abbrev": False}


def _path(parser: argparse.ArgumentParser, name: str, **about: Any) -> None:
    parser.add_argument(name, type=Path, **about)


def _add_verbose(
    parser: argparse.ArgumentParser, about: str = "also show the evidence, and every note"
) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help=about)


def _add_search(parser: argparse.ArgumentParser, leave_out: Collection[str]) -> None:
    _path(parser, "--results", default=Path("results"), metavar="DIR", help="default: results")
    parser.add_argument("--json", action="store_true", help="print the result, and nothing else, on stdout")
    _add_options(parser, leave_out)


def _add_options(
    parser: argparse.ArgumentParser, leave_out: Collection[str], own: Collection[str] = ()
) -> None:
    leave_out = {*leave_out, *_ONLY_FOR_TESTS} - {*own}
    group = functools.cache(parser.add_argument_group)
    for key, option in OPTIONS.items():
        about = option.metadata
        if about["group"] and key not in leave_out:
            how = {"action": "append" if option.default == () else "store", "metavar": about["metavar"]}
            group(about["group"]).add_argument(
                f"--{key}",
                dest=f"option:{key}",
                default=argparse.SUPPRESS,
                help=about["help"] + " (repeatable)" * (option.default == ()),
                **(how if about["metavar"] else {"action": "store_true"}),
            )
