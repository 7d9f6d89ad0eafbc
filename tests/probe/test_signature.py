from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.probe.request import Raised, Run
from firstbad.probe.signature import Signature, denoise, outcome_of, signature_of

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
    assert failure.reworded(signature_of(raised("that"), SOURCE))
    assert not failure.reworded(signature_of(raised("that", in_import=True), SOURCE))
    assert not failure.reworded(signature_of(raised("that", line=3), SOURCE))


def test_a_match_ignores_source_that_a_traceback_quotes():
    output = 'Traceback:\n  File "case.py", line 2\n    assert go(), "too slow"\nKeyError: 1\n'
    run = Run(code=1, output=output)
    assert (outcome(run, run, "too slow"), outcome(run, run, "KeyError")) == ("another-failure", "failure")


def test_pytests_internal_error_tells_more_than_its_summary():
    output = "INTERNALERROR> KeyError: 'items'\n\n=== 1 warning in 0.01s ===\n"
    assert signature_of(Run(3, output=output), SOURCE).text == "exit 3: KeyError: 'items'"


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


MOVED = "`Settings` has moved. See https://docs.acme.example/{}/migration/#settings for more."


def lacks_an_argument(function):
    return raised(f"{function}() missing 1 required argument: 'intents'", kind="TypeError")


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (raised(MOVED.format("2.0")), raised(MOVED.format("latest"), kind="AcmeError"), "failure"),
        (raised("acme 2.0.1 lacks it"), raised("acme 2.1.0rc1 lacks it", line=3), "failure"),
        (raised("gone in v2.0" + " a word" * 40), raised("gone in v2.10.11" + " a word" * 40), "failure"),
        (raised("no total"), raised("no total", kind="AssertionError"), "failure"),
        (raised("'x'"), raised("'x'", line=3, kind="KeyError"), "another-failure"),
        (raised(""), raised("", kind="KeyError"), "another-failure"),
        (raised("no total in 2.0.1"), raised("no mean in 2.0.1"), "another-failure"),
        (lacks_an_argument("__init__"), lacks_an_argument("Client.__init__"), "failure"),
        (lacks_an_argument("Server.__init__"), lacks_an_argument("Client.__init__"), "another-failure"),
    ],
)
def test_a_version_an_address_or_a_class_makes_no_other_failure(one, other, expected):
    assert outcome(one, like=other) == outcome(other, like=one) == expected


@given(st.lists(st.sampled_from(["x = 1", "", "# note", "assert go()"]), max_size=6), st.data())
def test_a_signature_survives_the_deletion_of_lines_above(above, data):
    def signature(lines, offset=0):
        source = "\n".join([*lines, "assert go()", "assert go()"])
        return signature_of(raised("", len(lines) + 1 + offset, "AssertionError"), source)

    fewer = [line for line in above if data.draw(st.booleans())]
    assert signature(above) == signature(fewer)
    assert not signature(above).same(signature(fewer, offset=1))


def test_any_error_of_a_group_may_be_the_failure():
    def group(*messages):
        inner = tuple(Raised(("ValueError",), message) for message in messages)
        return Run(code=1, raised=Raised(("ExceptionGroup",), "tasks", (2,)), innermost=inner)

    assert outcome(group("other", "this"), like=group("this")) == "failure"
    assert outcome(group("other"), like=group("this")) == "another-failure"
    assert outcome(raised("this"), like=group("this")) == "failure"


def test_the_wrapper_of_another_process_says_nothing():
    wrapper = Raised(("CalledProcessError",), "exit status 1", (2,), helpers=())
    inner = Raised(("ValueError",), "this", helpers=(), elsewhere=True)
    fresh = Run(code=1, raised=wrapper)
    failure = replace(fresh, innermost=(inner,))
    assert outcome(fresh, like=failure) == "another-failure"


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("backend='x' raised:\nKeyError: 'meta'\n\nSet LOGS=1", "backend='x' raised: KeyError: 'meta'"),
        ("Errors in Net:\n\tbad size of a\n\tbad size of b", "Errors in Net: bad size of a"),
        ("\nIt failed:\r\n\r\nin this step:\r\n  no  room\r\nbye", "It failed: in this step: no room"),
        ("2 validation errors for A\nage\n  is no int\nname", "2 validation errors for A age is no int"),
        ("no room\n  in the inn", "no room"),
    ],
)
def test_a_first_line_that_only_announces_the_rest_brings_it_along(message, told):
    assert signature_of(raised(message), SOURCE).text == f"ValueError: {told}"


@pytest.mark.parametrize("margin", ["", "E   ", "[rank0]: "])
def test_so_does_a_printed_one(margin):
    output = f"{margin}RuntimeError: Errors in Net:\n{margin}\tbad size of a\n"
    assert (
        signature_of(Run(code=1, output=output), "").text
        == "exit 1: RuntimeError: Errors in Net: bad size of a"
    )


def test_what_is_announced_tells_errors_apart_but_a_stored_announcement_fits_any():
    size, key = raised("Errors in Net:\n\tbad size"), raised("Errors in Net:\n\tno such key")
    assert outcome(key, like=size) == "another-failure"
    assert outcome_of(key, SOURCE, Signature("ValueError: Errors in Net:"), None) == "failure"


@pytest.mark.parametrize("end", [".", "!", "...", "?!", ":", ";", ". Did you mean: 'roof'?"])
def test_trailing_punctuation_makes_no_other_error(end):
    plain, marked = raised("no room"), raised(f"no room{end}", line=3)
    assert outcome(plain, like=marked) == outcome(marked, like=plain) == "failure"
    assert signature_of(plain, SOURCE).key == signature_of(marked, SOURCE).key
    assert outcome(raised(f"unexpected {end}"), like=raised("unexpected ,")) == "another-failure"
