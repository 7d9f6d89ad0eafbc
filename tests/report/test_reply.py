"""The reply stands alone."""

import subprocess
import sys
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from firstbad.outcome import Direction, Outcome, Status
from firstbad.report.comment import comment
from firstbad.report.regression import regression_test
from firstbad.result import Boundary, Cell, Change, Details, Result, Script, Sweep
from scenes import BROKEN, SCRIPT, WORKS, publish

FOUND = Result(case="my case", status=Status.FOUND, error="ValueError: cannot add these up")
INLINED = {
    "plain": f'"""A title."""\n{SCRIPT}',
    "helper": "import acme\n@staticmethod\ndef add(x): return acme.total(x)\n# why\nadd.__func__([1])\n",
}
APART = {
    "a later name": "import acme\ndef add(): return acme.total(items)\nitems = [1]\nadd()\n",
    "main": "import acme\nif __name__ == '__main__':\n    acme.total([1])\n",
    "star": "x = [1]\nfrom acme import *\ntotal(x)",
    "long string": "import acme\ntext = '''a\n\\\\b'''\nassert len(text) == 4\nacme.total([1])\n",
}


@pytest.mark.parametrize("name", [*INLINED, *APART])
def test_the_regression_test_fails_with_the_bug_and_passes_without(name, tmp_path, monkeypatch):
    test = regression_test(FOUND, Script("case.py", (INLINED | APART)[name]))
    assert ("subprocess" in test) == (name in APART)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(module):
        (tmp_path / "acme.py").write_text(module)
        exec(test, scope := {})
        sys.modules.pop("acme", None)
        scope["test_my_case"](*[tmp_path] * (name in APART))

    run(WORKS)
    with pytest.raises((ValueError, subprocess.CalledProcessError)):
        run(BROKEN)


def test_how_the_script_was_run_carries_over_to_the_test():
    test = regression_test(FOUND, Script("case.py", SCRIPT, ranks=2, env=("A=1",)))
    assert "--nproc_per_node=2" in test and "{'A': '1'}" in test and compile(test, "test.py", "exec")
    assert "timeout=300" in regression_test(replace(FOUND, error="timeout"), Script("case.py", SCRIPT))
    assert regression_test(FOUND, Script("case.py", SCRIPT, fails=False)) == ""


def test_the_reply_holds_the_script_as_it_was_searched(index, script, firstbad):
    publish(index, {"1.0": WORKS, "2.0": BROKEN})
    case = script(source := f"{SCRIPT}# ``` @someone\n")
    firstbad("run", case, "--package", "acme", "--good", "1.0", "--stop-at", "release")
    case.unlink()
    reply = firstbad("report", "--markdown", "case").out
    shown, test = (token.content for token in MarkdownIt().parse(reply) if token.info == "python")
    assert shown == source and test.startswith("import acme\n\n\ndef test_case():\n    assert acme.total")
    assert "passes this script" in reply


def test_a_sweeps_reply_says_what_it_found():
    cells = (Cell(("1", "7"), Outcome.PASS), Cell(("1", "8"), Outcome.FAILURE))
    swept = replace(FOUND, sweeps=(Sweep(("a", "b"), cells, works=(("a==1", "b==7"),)),))
    heading = comment(swept, Details()).partition("\n")[0]
    assert "1 of 2 combinations of a and b show the failure; it passes with `a==1` and `b==7`" in heading


def test_a_commit_from_an_earlier_search_says_so_where_it_is_shown():
    change = Change("acme", Direction.BROKE, commit=Boundary("a" * 40, "b" * 40), carried_over=True)
    lines = comment(replace(FOUND, changes=(change,)), Details()).splitlines()
    assert any("**Commit:**" in line and "earlier search" in line for line in lines)
