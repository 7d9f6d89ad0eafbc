"""The table of all cases: short cells, with the explanations under it."""

import re
from dataclasses import replace

import pytest

from firstbad.outcome import Outcome
from firstbad.report import table, words
from firstbad.report.phrase import to_markdown
from firstbad.result import Newest
from report.samples import ALL, PLAIN


def cells(result):
    header, _, row = (line.strip("| ").split(" | ") for line in table.markdown([result]).split("\n")[2:5])
    return dict(zip(header, row, strict=False))


@pytest.mark.parametrize("result", ALL, ids=lambda result: result.case)
def test_cells_are_short_and_nothing_is_lost(result):
    row = cells(result)
    assert row["Began"] and row["Ended"] and row["Newest"]
    for cell in list(row.values())[1:]:
        assert all(len(line) <= 32 for line in re.sub(r"\]\(\S+\)", "", cell).split("<br>"))
    told = words.row(result)
    for phrase in (*told.began, *told.ended, told.error):
        assert to_markdown(phrase) in table.markdown([result])


@pytest.mark.parametrize(
    ("newest", "ended", "cell", "explained"),
    [
        (None, "unknown", "not run", ""),
        (Newest("2.0", Outcome.FAILURE), "not yet", "2.0<br>✗ fails", ""),
        (Newest("2.0", Outcome.ANOTHER, "KeyError"), "unknown", "2.0<br>**blind**", "`KeyError`"),
        (Newest("2.0", Outcome.UNTESTABLE), "unknown", "2.0<br>**blind**", "could not be tested"),
        (Newest("2.0", Outcome.PASS, moved={"a": "3"}), "by 2.0", "2.0 †<br>✓ passes", "passes with a 3"),
        (Newest("1.0", Outcome.PASS, kept=("a==1",)), "by 1.0", "1.0 †<br>✓ passes", "be tested with a==1"),
    ],
)
def test_the_newest_release_says_whether_the_bug_has_ended(newest, ended, cell, explained):
    result = replace(PLAIN, newest=newest)
    assert (cells(result)["Ended"], cells(result)["Newest"]) == (ended, cell)
    assert explained in table.markdown([result])
