"""The start of every run of a suite: make the tree, then run the project's own test commands in it."""

from __future__ import annotations

import json
import os
import runpy
import subprocess
import sys
import traceback
from typing import Any

from . import for_unittest
from .plan import EVENTS, HOME, HOOKS, PLAN, LaunchPlan
from .recorder import WAITING, recorder, wait_for_a_runner
from .tree import InstalledCode, apply_changes, site_index

NOT_FOUND = 127  # as a shell exits
# Every Python that the commands start finds the code where this one does, and may be the one with the tests.
_SITECUSTOMIZE = """\
import os, sys
if {site!a} in sys.path:
    sys.path[sys.path.index({site!a}):sys.path.index({site!a})] = {folders!a}
    if {waiting!a} in os.environ:
        from {package} import for_unittest
        for_unittest.install()
"""


def launch(**fields: Any) -> None:
    """Run the `LaunchPlan` with these fields, and exit as its commands do."""
    plan = LaunchPlan(**fields)
    with open(os.path.join(HOME, PLAN), "w", encoding="ascii") as file:
        json.dump(fields, file)
    record = recorder()
    try:
        code = _prepare(plan)
    except Exception:
        record.write(ours=traceback.format_exc())
        sys.exit(1)
    commands = [list(map(plan.moved, words)) for words in plan.commands]
    try:
        if len(commands) == 1 and _can_run_here(commands[0]):
            _run_here(commands[0][1:])
        else:
            codes = [_run_as_child(words, plan.seconds) for words in commands]
            _exit_with(next((code for code in codes if code not in (0, 5)), min(codes)))  # 5: it had no tests
    finally:
        code.keep_bytecode()


def _prepare(plan: LaunchPlan) -> InstalledCode:
    apply_changes(plan)
    code, hooks, at = InstalledCode(plan), os.path.join(HOME, HOOKS), site_index()
    with open(os.path.join(hooks, "sitecustomize.py"), "w", encoding="ascii") as file:
        given = {"site": sys.path[at], "folders": code.folders, "waiting": WAITING, "package": __package__}
        file.write(_SITECUSTOMIZE.format(**given))
    sys.path[at:at] = code.folders
    if os.path.isdir(plan.path(".git")):
        subprocess.run(["git", "read-tree", "HEAD"], cwd=plan.path(), capture_output=True)
    os.chdir(plan.path(plan.start))
    # A variable that leads into the user's clone would bring today's code into every run.
    variables = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), **plan.variables}
    os.environ.update({name: plan.moved(value) for name, value in variables.items()})
    folders = [os.path.abspath(path) for path in os.environ["PYTHONPATH"].split(os.pathsep) if path]
    sys.path[1:1] = folders
    os.environ.update(PYTHONPATH=os.pathsep.join([*folders, hooks]), PWD=os.getcwd())
    os.environ["DJANGO_TEST_PROCESSES"] = "1"
    wait_for_a_runner()
    return code


def _can_run_here(words: list[str]) -> bool:
    """Tell whether a command can run in this process.

    In this process, a run can start from a fork that has its dependencies imported.
    """
    is_module = len(words) > 2 and words[1] == "-m"
    return words[0] == "python" and (is_module or (len(words) > 1 and os.path.isfile(words[1])))


def _run_here(arguments: list[str]) -> None:
    for_unittest.install()
    recorder().limit_time()
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], os.getcwd()
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
        runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


def _run_as_child(words: list[str], seconds: float) -> int:
    """Run a command in a child process, and stop it if it runs too long without reporting a test."""
    try:
        child = subprocess.Popen([sys.executable, *words[1:]] if words[0] == "python" else words)
    except OSError as error:
        print(f"error: {words[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND
    events, size = os.path.join(HOME, EVENTS), -1
    while size != os.path.getsize(events):
        size = os.path.getsize(events)
        try:
            return child.wait(3 * seconds if size else seconds)
        except subprocess.TimeoutExpired:
            pass
    child.kill()
    print("TimeoutError: timeout", file=sys.stderr)
    return 1


def _exit_with(code: int) -> None:
    if code < 0:
        os.kill(os.getpid(), -code)
    sys.exit(code)
