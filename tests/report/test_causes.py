from dataclasses import replace

import pytest

from firstbad.report import terminal, words
from firstbad.report.comment import comment
from firstbad.report.page import page
from firstbad.report.phrase import to_plain
from firstbad.result import Cause, CausePart, Details
from report.samples import BROKE, FIX, PLAIN, sha

PARTS = (
    CausePart("a/b.py", "Box.area", (7, 7)),
    CausePart("a/b.py", "Box.area", (9, 12)),
    CausePart("a/n.bin", None, None),
)
PROVEN = Cause("proven", PARTS, brings_failure=True, diff="key")
DETAILS = Details(
    diffs={"key": "--- a/a/b.py\n+++ b/a/b.py\n@@ -7 +7 @@\n-\treturn a < b\n+\treturn a > b\n"}
)


def with_cause(cause, change=BROKE):
    return replace(PLAIN, changes=(replace(change, commit=None, cause=cause),))


def test_every_view_shows_the_lines_and_does_without_them():
    result = with_cause(PROVEN)
    shown = terminal.summary(result, DETAILS)
    assert "Box.area in a/b.py, lines 7, 9-12\n              a/n.bin\n" in shown
    assert "\n              +       return a > b" in shown
    assert "  ```diff\n  --- a/a/b.py" in comment(result, DETAILS)
    assert "<del>-       return a &lt; b</del>" in page([(result, DETAILS)])
    assert "lines 7, 9-12" in terminal.summary(result, Details())
    assert to_plain(words.row(result).began[0]).endswith("in Box.area, a/n.bin")


@pytest.mark.parametrize(
    ("change", "failing", "passing"), [(BROKE, "0.7.0", "0.6.2"), (FIX, "0.7.1", "0.8.0")]
)
def test_the_proof_says_which_side_was_given_what(change, failing, passing):
    shown = terminal.summary(with_cause(replace(PROVEN, brings_failure=False), change), DETAILS, verbose=True)
    assert f"{failing} passes with these lines taken from {passing}, and not without any one part" in shown
    assert f"{passing} still passes with them taken from {failing}" in shown


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        (
            Cause("compiled", call="a.equal"),
            "compiled code: the failing call goes into a.equal, and undoing",
        ),
        (Cause("unknown", reason="the budget ran out"), "not found: the budget ran out"),
    ],
)
def test_nothing_less_than_a_proof_is_called_one(cause, said):
    shown = terminal.summary(with_cause(cause), DETAILS)
    assert said in shown and "only these lines" not in shown


def test_a_commit_that_was_not_built_is_told_apart():
    shown = terminal.summary(with_cause(replace(PROVEN, commit=sha("x"))), DETAILS)
    assert f"Brought by  {sha('x')[:10]}" in shown and "not built" in shown and "  Commit " not in shown


def test_a_long_diff_is_cut_short():
    shown = terminal.summary(with_cause(PROVEN), Details(diffs={"key": f"+{'x' * 9000}\n" * 500}))
    assert "460 more lines" in shown and len(shown) < 10_000
