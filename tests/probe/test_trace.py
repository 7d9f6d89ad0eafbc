"""What a run tells about the package's code, and the files that it brings back."""

import pytest

from firstbad.envs.pythons import installed_pythons
from scenes import publish

ENDS = sorted({installed_pythons()[0], installed_pythons()[-1]})
MODULE = """
class Box:
    class Lid:
        def open(self):
            def hinge():
                return 1
            return hinge()
def threaded(): pass
def spawned(): pass
def forked(): pass
"""
EVERYWHERE = """
import acme, os, subprocess, sys, threading
acme.Box.Lid().open()
thread = threading.Thread(target=acme.threaded)
thread.start()
thread.join()
subprocess.run([sys.executable, "-c", "import acme; acme.spawned()"], env=dict(os.environ))
if os.fork() == 0:
    acme.forked()
    os._exit(0)
os.wait()
acme.Box.Lid().open()
"""


@pytest.mark.parametrize("python", ENDS)
@pytest.mark.parametrize("how", [{}, {"command": ("sh", "-c", "python case.py")}])
def test_the_trace_is_ordered_qualified_and_reaches_everywhere(index, probe, python, how):
    publish(index, {"1.0": MODULE})
    run = probe(EVERYWHERE, python=python, trace=True, **how)
    bodies = ["<module>", "Box", "Box.Lid"]
    functions = ["Box.Lid.open", "Box.Lid.open.<locals>.hinge", "threaded", "spawned", "forked"]
    assert [ran.name for ran in run.trace] == bodies + functions
    assert [ran.name for ran in run.trace if ran.is_body] == bodies
    assert [ran.name for ran in run.trace if ran.in_import] == bodies
    assert len(run.trace[3].lines) == 2
    assert max(run.trace, key=lambda ran: ran.last).name == "Box.Lid.open.<locals>.hinge"


@pytest.mark.parametrize("python", ENDS)
def test_calls_through_another_package_are_traced_and_told_from_its_import(index, probe, python):
    publish(index, {"1.0": MODULE})
    other = "import acme\ndef call(work):\n    work()\ncall(acme.threaded)\n"
    script = (
        f"open('other.py', 'w').write({other!r})\n"
        "import importlib\nimportlib.invalidate_caches()\nimport acme, other\nother.call(acme.forked)"
    )
    run = probe(script, python=python, trace=True)
    calls = {ran.name: ran.in_import for ran in run.trace if not ran.is_body}
    assert calls == {"threaded": True, "forked": False}


def test_data_files_that_were_opened_are_noted(index, probe):
    index.publish("acme", "1.0", {"acme/__init__.py": "", "acme/a.txt": "", "acme/b.txt": ""})
    run = probe("import pkgutil\npkgutil.get_data('acme', 'b.txt')", trace=True)
    assert run.opened == ("acme/b.txt",)


# A compiled function needs no compiler: one of the standard library's can be given a new home.
COMPILED = "from math import sqrt as root\nroot.__module__ = 'acme'\ndef twice(x): return 2 * root(x)\n"


@pytest.mark.parametrize("python", ENDS)
def test_a_call_straight_into_compiled_code_is_named(index, probe, python):
    publish(index, {"1.0": COMPILED})
    expected = {
        "print(acme.root(-1))": "acme.sqrt",
        "acme.twice(-1)": "acme.sqrt",
        "assert acme.root(4) == 3": "acme.sqrt",
        "assert acme.root(acme.twice(4)) == 3": "",
        "acme.twice()": "",
        "{}[acme.root(4)]": "",
        "raise ValueError(acme.root(4))": "",
    }
    assert {line: probe(f"import acme\n{line}\n", python=python).compiled for line in expected} == expected
    guesses = {"assert acme.root(4) == 3": False, "x = 4; assert acme.root(x) == 3": True}
    assert {
        line: probe(f"import acme\n{line}", python=python).compiled_is_guess for line in guesses
    } == guesses


def test_files_that_the_run_wrote_come_back_within_a_bound(index, probe, script):
    publish(index, {"1.0": ""})
    script("[]", "given.json")
    source = """
        import os
        os.mkdir("out")
        os.symlink(os.__file__, "outside.json")
        for name, size in {"a.json": 4, "big.json": 9, "out/b.json": 2, "c.txt": 1}.items():
            open(name, "w").write("1" * size)
    """
    run = probe(source, keep=("*.json",), keep_bytes=10)
    assert (run.kept, run.too_large) == ({"a.json": b"1111", "out/b.json": b"11"}, ("big.json",))


BUSY = """
import sys
traced = []
def fib(n):
    if n == 12:
        traced.append(sys.gettrace() is not None)
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def between(): pass
def work():
    fib(28)
    between()
    fib(27)
    return sum(traced) / len(traced)
def late(share):
    return share < 0.3
"""


@pytest.mark.parametrize("python", installed_pythons())
def test_busy_code_runs_untraced_and_what_follows_it_is_seen(index, probe, python):
    publish(index, {"1.0": BUSY})
    run = probe("import acme\nshare = acme.work()\nassert acme.late(share), share", python=python, trace=True)
    assert run.passed, run.output
    lines = {ran.name: len(ran.lines) for ran in run.trace if not ran.in_import}
    assert lines == {"work": 4, "fib": 3, "between": 1, "late": 1}
    assert run.trace_has_gaps == (int(python.split(".")[1]) < 12)
