"""Two errors in one wrapper are two failures, and the signature is the innermost."""

from textwrap import dedent

import pytest

from firstbad.probe.signature import outcome_of, signature_of
from scenes import BROKEN, REWORDED, WORKS, publish, releases, search

CALL = "[sys.executable, '-c', 'import acme; acme.total([])']"
HANDLED = "try: acme.total([])\\nexcept Exception: traceback.print_exc(); sys.exit(2)"
WRAPPERS = {
    "check": f"subprocess.run({CALL}, check=True)",
    "silenced": f"subprocess.run({CALL}, check=True, stderr=subprocess.DEVNULL)",
    "exit code": f"assert subprocess.run({CALL}, capture_output=True).returncode == 0",
    "handled": f"subprocess.check_call([sys.executable, '-c', 'import acme, sys, traceback\\n{HANDLED}'])",
    "no variables": f"subprocess.run({CALL}, check=True, capture_output=True, env={{}})",
    "torchrun": f"""
        class ChildFailedError(Exception): pass
        subprocess.run({CALL})
        subprocess.run([sys.executable, '-c', 'raise OSError("connection closed by peer")'])
        raise ChildFailedError("\\n=====\\ntrain.py FAILED")
    """,
    "from": """
        try: acme.total([])
        except Exception as error: raise RuntimeError("the task failed") from error
    """,
    "group": """
        try: acme.total([])
        except Exception as error: raise ExceptionGroup("tasks", [ExceptionGroup("more", [error])])
    """,
    "pool": "import multiprocessing\nmultiprocessing.get_context('fork').Pool(1).map(acme.total, [[]])",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_signature_is_the_innermost_error(index, probe, wrapper):
    publish(index, {"1.0": REWORDED, "2.0": BROKEN})
    source = "import acme, subprocess, sys\n" + dedent(WRAPPERS[wrapper])
    other, failure = (probe(source, version) for version in ("1.0", "2.0"))
    signature = signature_of(failure, source)
    assert signature.text == "ValueError: cannot add these up"
    assert outcome_of(other, source, signature, None) == "another-failure"
    assert outcome_of(failure, source, None, "cannot add") == "failure"


def test_a_commands_error_is_unwrapped_too(index, probe):
    publish(index, {"1.0": BROKEN})
    run = probe(f"import subprocess, sys\n{WRAPPERS['silenced']}", command=("python", "case.py"))
    assert signature_of(run, "").text == "exit 1: ValueError: cannot add these up"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("try: {}['lr']\nexcept KeyError as e: raise ValueError('no option lr') from e", "no option lr"),
        ("try: 1 / 0\nexcept Exception: raise ValueError('no rate')", "no rate"),
        (f"import subprocess, sys\nsubprocess.run({CALL})\nraise ValueError('later')", "later"),
        ("error = ValueError('a loop')\nraise error from error", "a loop"),
    ],
)
def test_an_outer_error_that_means_something_stays(index, probe, source, text):
    publish(index, {"1.0": BROKEN})
    assert signature_of(probe(source), source).text == f"ValueError: {text}"


def test_an_older_error_of_a_child_process_is_not_blamed(index, world):
    publish(index, {"1.0": WORKS, "1.1": REWORDED, "1.2": REWORDED, "1.3": WORKS, "1.4": BROKEN})
    result = search(f"import subprocess, sys\n{WRAPPERS['check']}", good="1.0", bad="1.4", stop_at="release")
    assert releases(result) == [("acme", "broke", "1.3", "1.4")]


def test_two_lines_of_a_helper_module_are_two_statements(index, probe, script):
    publish(index, {"1.0": "a, b = 0, 1", "2.0": "a, b = 1, 0"})
    script("import acme\ndef check():\n    assert acme.a\n    assert acme.b\n", "helper.py")
    source = "import helper\nhelper.check()\n"
    first, second, again = (signature_of(probe(source, version), source) for version in ("1.0", "2.0", "2.0"))
    assert second.same(again) and not second.same(first) and not second.reworded(first)


def test_a_script_may_share_a_name_with_a_standard_module(index, probe, script):
    publish(index, {"1.0": BROKEN})
    script("raise SystemExit('not the standard one')", "linecache.py")
    run = probe("import acme\nacme.total([])")
    assert run.raised.kinds[0] == "ValueError"


def test_a_threads_error_is_known_though_the_run_passed(index, probe):
    publish(index, {"1.0": BROKEN})
    run = probe("import acme, threading\nthreading.Thread(target=acme.total, args=[[]]).start()")
    assert (run.passed, run.thread_error) == (True, "ValueError: cannot add these up")
