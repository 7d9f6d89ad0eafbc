from dataclasses import replace

import pytest

from firstbad.outcome import Status
from firstbad.report import links, words
from firstbad.report.comment import comment
from firstbad.report.page import page
from firstbad.report.phrase import to_plain
from firstbad.report.table import csv, markdown
from firstbad.report.terminal import overview, summary
from firstbad.result import Boundary, Newest
from report.samples import (
    ANOTHER,
    APPEARED,
    BROKE,
    DEPENDENCY,
    DETAILS,
    FAILURE,
    FIX,
    FIXED,
    INFERRED,
    NARROWED,
    NEVER,
    NOT_REPRODUCED,
    PASS,
    PLAIN,
    SWEPT,
    UNTESTABLE,
    sha,
)

AGAIN = replace(BROKE, release=Boundary("1.0", "1.1"))
HIDDEN = replace(APPEARED, release=Boundary(None, None, ("0.5", "0.6", "0.7")), commit=None)
VIEWS = {
    "summary": lambda result: summary(result, DETAILS),
    "overview": lambda result: overview([result]),
    "markdown": lambda result: markdown([result]),
    "csv": lambda result: csv([result]),
    "comment": lambda result: comment(result, DETAILS),
    "page": lambda result: page([(result, DETAILS)]),
}


@pytest.mark.parametrize(
    ("changes", "outcome", "state", "versions", "newest"),
    [
        ([BROKE], FAILURE, "regression", "0.7.0 to 2.0", "still fails"),
        ([BROKE], ANOTHER, "regression", "from 0.7.0", "still fails, with another error"),
        ([BROKE], PASS, "regression", "from 0.7.0, but not 2.0", "passes"),
        ([BROKE], UNTESTABLE, "regression", "from 0.7.0", "could not be tested"),
        ([BROKE, FIX], ANOTHER, "fixed", "0.7.0 to 0.7.1", "fails another way"),
        ([BROKE, FIX], FAILURE, "fixed, but fails again", "0.7.0 to 0.7.1", "fails again"),
        ([BROKE, FIX, AGAIN], FAILURE, "regression", "0.7.0 to 0.7.1, 1.1 to 2.0", "still fails"),
        ([FIX], PASS, "fixed", "up to 0.7.1", "passes"),
        ([replace(FIX, release=None)], FAILURE, "fixed", "", "fails"),
        ([replace(FIX, release=Boundary("2.0", "2.1rc1"))], FAILURE, "fixed", "up to 2.0", "fails"),
        ([APPEARED], FAILURE, "never worked", "0.7.0 to 2.0", "still fails"),
        ([APPEARED], PASS, "passes on the newest", "from 0.7.0, but not 2.0", "passes"),
        ([replace(BROKE, package="dep")], FAILURE, "regression", "dep from 0.7.0", "still fails"),
    ],
)
def test_a_row_claims_only_what_was_seen(changes, outcome, state, versions, newest):
    row = words.row(replace(PLAIN, changes=tuple(changes), newest=Newest("2.0", outcome)))
    assert (row.state, row.versions, row.newest) == (state, versions, f"2.0 {newest}")


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (FIXED, "the error appeared in tuner 0.7.0; fixed in 0.8.0"),
        (NEVER, "never worked; the error appeared in tensors 1.12.0"),
        (DEPENDENCY, "proxy: tuner broke in 0.7.0"),
        (NOT_REPRODUCED, "not reproduced on x86_64 CPU"),
        (SWEPT, "reproduced; tuner fails in 1.10 to 1.11"),
        (replace(PLAIN, status=Status.UNFIXED), "tuner broke in 0.7.0; no later version passes"),
        (replace(PLAIN, status=Status.UNFIXED, changes=()), "not fixed"),
        (replace(PLAIN, changes=(replace(BROKE, release=None),)), "tuner broke at 4b7615dce5"),
        (replace(PLAIN, changes=(replace(BROKE, yanked=("0.7.0",)),)), "tuner broke in 0.7.0 (yanked)"),
        (
            replace(PLAIN, changes=(replace(APPEARED, release=Boundary(None, "0.1")),)),
            "never worked; the error appeared in tuner 0.1, the first release",
        ),
        (replace(NARROWED, changes=(HIDDEN,)), "the error appeared in tuner 0.5, 0.6 or 0.7"),
        (
            replace(NARROWED, changes=(replace(BROKE, release=Boundary("0", None, tuple("12345"))),)),
            "tuner broke in one of 5 releases from 1 to 5",
        ),
    ],
)
def test_headline(result, expected):
    assert to_plain(words.headline(result)) == expected


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_view_keeps_the_caveats(view):
    inferred = view(INFERRED)
    assert all(word in inferred for word in (sha("feature")[:10], sha("reword")[:10], "inferred"))
    assert all(sha(name)[:10] in view(NARROWED) for name in ("b", "feature"))
    assert "proxy" in view(DEPENDENCY)
    assert "not reproduced on x86_64 CPU" in view(NOT_REPRODUCED)
    assert "culprit" not in view(NEVER)
    assert "never worked" not in view(replace(NARROWED, changes=(HIDDEN,)))
    assert sha("feature")[:10] not in view(replace(PLAIN, status=Status.INCONCLUSIVE))


def test_confidence_is_never_rounded_up():
    assert [words.confidence(p) for p in (0.95, 0.9499, 0.99996, 1)] == ["95%", "94.9%", "99.9%", "99.9%"]


@pytest.mark.parametrize(
    ("repository", "paths"),
    [
        ("https://github.com/a/b", ["commit/c", "compare/c...d", "pull/7"]),
        ("https://gitlab.com/a/b", ["-/commit/c", "-/compare/c...d", "-/merge_requests/7"]),
        ("https://bitbucket.org/a/b", ["commits/c", "branches/compare/d%0Dc", "pull-requests/7"]),
    ],
)
def test_links_follow_the_host(repository, paths):
    for spelling in (repository, f"{repository}.git", f"{repository}/"):
        made = (
            links.commit(spelling, "c") + links.compare(spelling, "c", "d") + links.pull_request(spelling, 7)
        )
        assert [span.url for span in made] == [f"{repository}/{path}" for path in paths]


@pytest.mark.parametrize(
    "address", [None, "javascript:alert(1)", "file:///a", "/a", "https://u:p@git.example/a"]
)
def test_only_public_web_addresses_are_linked(address):
    assert not any(span.url for span in links.commit(address, "c") + links.issue(address))
