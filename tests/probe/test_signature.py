import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.probe.request import Raised, Run
from firstbad.probe.signature import denoise, outcome_of, signature_of

SOURCE = "import acme\nassert acme.one()\nassert acme.two(\n    1,\n)\n"


def raised(message, line=2, kind="ValueError", **more):
    return Run(code=1, raised=Raised((kind,), message, (line,), **more))


def outcome(run, like, match=None):
    return outcome_of(run, SOURCE, signature_of(like, SOURCE), match)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("<Node at 0x7f3a2c> is stale", "<Node at 0x55d0aa10> is stale"),
        ("cannot import 'x' (/a/b c/site/acme.py)", "cannot import 'x' (/d/site/acme.py)"),
        ("no file /tmp/tmpab12cd34/out.txt", "no file /var/tmp/tmpzz98yy76/out.txt"),
        ("pid 1234 died at 2024-01-01 10:00:00 after 1.5s", "pid 99 died at 2025-02-02 11:11:11 after 12s"),
        ("assert failed at foo.cpp:120", "assert failed at foo.cpp:131"),
    ],
)
def test_noise_is_no_difference(one, other):
    assert denoise(one) == denoise(other)


def test_numbers_differ_freely_only_within_one_statement():
    assert outcome(raised("off by 0.31"), like=raised("off by 0.72")) == "failure"
    assert outcome(raised("step 1 failed", line=3), like=raised("step 2 failed")) == "another-failure"
    assert outcome(raised("no float32 here"), like=raised("no float64 here")) == "another-failure"


def test_the_statement_stands_in_for_a_missing_message():
    first, second, same = (raised("", line, "AssertionError") for line in (2, 3, 4))
    assert signature_of(first, SOURCE).text == "AssertionError: assert acme.one()"
    assert (outcome(first, like=second), outcome(same, like=second)) == ("another-failure", "failure")


def test_an_import_is_never_the_same_bug():
    failure = signature_of(raised("this"), SOURCE)
    assert failure.kin(signature_of(raised("that"), SOURCE))
    assert not failure.kin(signature_of(raised("that", in_import=True), SOURCE))
    assert not failure.kin(signature_of(raised("that", line=3), SOURCE))


def test_a_match_ignores_source_that_a_traceback_quotes():
    output = 'Traceback:\n  File "case.py", line 2\n    assert go(), "too slow"\nKeyError: 1\n'
    run = Run(code=1, output=output)
    assert (outcome(run, run, "too slow"), outcome(run, run, "KeyError")) == ("another-failure", "failure")


def test_without_an_exception_the_exit_code_and_output_tell():
    output = "E   AttributeError: no runTest\nERROR test_x.py\n1 error in 0.12s\n"
    assert signature_of(Run(code=2, output=output), "").text == "exit 2: AttributeError: no runTest"
    assert outcome(Run(code=125), like=Run(code=1)) == "untestable"


@given(st.text(max_size=400))
def test_any_message_becomes_one_short_line(message):
    assert "\n" not in denoise(message) and len(denoise(message)) <= 204


def by_pytest(*tests):
    listed = "".join(f"\x1b[31mFAILED\x1b[0m tests/test_a.py::{test}\n" for test in tests)
    return Run(code=1, output=f"E       assert False\n{listed}{len(tests)} failed, 1 passed in 0.02s\n")


def by_unittest(*tests):
    block = "=====\nFAIL: {} (a.Tests)\n-----\nTraceback:\n  File 'a.py'\nAssertionError: {}\n\n"
    return Run(code=1, output="".join(block.format(*test.split(" - ")) for test in tests) + "FAILED (n=1)\n")


@pytest.mark.parametrize("runner", [by_pytest, by_unittest])
def test_a_test_runner_shows_the_failure_only_in_the_same_test(runner):
    bad = runner("test_2 - assert 5 == 6")
    assert "test_2" in signature_of(bad, "").text
    assert outcome(runner("test_1 - assert 5 == 6"), like=bad) == "another-failure"
    assert outcome(runner("test_2 - no such name"), like=bad) == "another-failure"
    assert outcome(runner("test_1 - assert 0", "test_2 - assert 4 == 6"), like=bad) == "failure"


def test_a_commands_bare_asserts_are_told_apart():
    def printed(line):
        return Run(code=1, output=f'  File "a.py", line 2\n    {line}\n           ^^^\nAssertionError\n')

    assert outcome(printed("assert one()"), like=printed("assert one()")) == "failure"
    assert outcome(printed("assert two()"), like=printed("assert one()")) == "another-failure"
