"""An answer and its progress say what the reader needs, once."""

import re
from dataclasses import replace

import pytest

from firstbad import events
from firstbad.cli.progress import Progress
from firstbad.groups import Group, Kind, Suite
from firstbad.minor_notes import MinorNote, is_minor_note
from firstbad.outcome import Status
from firstbad.report import folder, groups, words
from firstbad.report.comment import comment
from firstbad.report.page import page
from firstbad.report.terminal import summary
from firstbad.result import ABSENT, Boundary, Cause, CausePart, Check, Details, Place, Step
from report.samples import ANOTHER, BROKE, CONFIRMED, FAILURE, FIX, HOSTILE, PASS, PLAIN, step

MINOR = MinorNote.NO_FILE.format(python="3.10", releases="tuner 0.1.0")
ADVICE = "Commits were not searched. Give a local clone with --repo."
NOTED = replace(PLAIN, notes=(MINOR, ADVICE))


def suite_of(result):
    group = Group(("test_a.py::test",), result.status, Kind.DEPENDENCY, result.changes, result.notes)
    return Suite(status=result.status, groups=(group,), notes=(MINOR,))


VIEWS = {
    "summary": lambda result, **how: summary(result, Details(), **how),
    "comment": lambda result, **how: comment(result, Details(), **how),
    "suite": lambda result, **how: groups.suite_summary(suite_of(result), Details(), **how),
    "reply": lambda result, **how: groups.suite_comment(suite_of(result), Details(), **how),
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@each_view
def test_asides_and_evidence_are_shown_on_request(view):
    assert ADVICE in view(NOTED) and MINOR not in view(NOTED) and CONFIRMED not in view(NOTED)
    for text in (view(NOTED, verbose=True), page([(NOTED, Details())]), folder.to_json(NOTED)):
        assert all(said in text for said in (ADVICE, MINOR, CONFIRMED))


@each_view
def test_an_answer_that_is_not_settled_says_so_and_keeps_every_note(view):
    shown = view(replace(NOTED, status=Status.NARROWED))
    assert "tuner broke in 0.7.0 (not settled)" in shown and MINOR in shown


@each_view
@pytest.mark.parametrize("name", ["boundary", "revert", "needed"])
def test_a_check_that_was_not_made_is_always_shown(view, name):
    change = replace(BROKE, checks=(Check(name, "not-made", "It was stopped."),))
    shown = view(replace(PLAIN, changes=(change,)))
    assert "It was stopped." in shown and "undoing" not in shown


@each_view
def test_no_release_both_passes_and_fails(view):
    second = replace(BROKE, release=Boundary("0.7.0", "0.7.1"), commit=None)
    assert "0.7.0 (passes)" not in view(replace(PLAIN, changes=(BROKE, second)))
    assert "0.7.0 (fails)" in view(replace(PLAIN, changes=(BROKE, replace(second, package="other"))))


@each_view
@pytest.mark.parametrize("change", [BROKE, FIX])
@pytest.mark.parametrize("release", [Boundary("1.0", ABSENT), Boundary(ABSENT, "1.0")])
def test_a_missing_package_is_no_version(view, change, release):
    assert ABSENT not in view(replace(PLAIN, changes=(replace(change, release=release, commit=None),)))


def test_without_a_workaround_the_lines_are_the_next_step():
    result = replace(PLAIN, changes=(replace(BROKE, cause=Cause("proven", (CausePart("a.py", "f", None),))),))
    assert "--write-patch" in summary(result, Details())
    assert "--write-patch" not in summary(replace(result, workaround="tuner<0.7"), Details())


def test_asides_are_known_by_their_text_also_as_the_first_release_stored_them():
    assert all(is_minor_note(re.sub(r"\{\w+\}", "a (b) 1.0", note)) for note in MinorNote)
    assert is_minor_note("A real run of acme 1.0 disagreed with a laid one.")
    assert is_minor_note(
        "92 of the releases after django 4.0 were not checked for a pass, "
        "which would show that the bug went and came back. firstbad sweep runs them all."
    )
    assert not is_minor_note("The tests ran without data/, which is large. If they read it, add --files.")


def test_a_table_in_the_words_of_an_earlier_release_is_still_replaced(tmp_path):
    cause = Cause("proven", (CausePart("a.py", "f", None),), brings_failure=False)
    removed = replace(BROKE, release=Boundary("1.0", ABSENT), commit=None)
    folder.save(tmp_path, replace(PLAIN, changes=(removed, replace(BROKE, package="dep", cause=cause))))
    (tmp_path / ".firstbad-checksums").unlink()
    former = {
        "tuner is not installed": "broke in absent",
        "not installed": "from absent",
        "with a workaround ": "",
    }
    for path in (tmp_path / "results.md", tmp_path / "results.csv"):
        for now, then in former.items():
            assert now in path.read_text()
            path.write_text(path.read_text().replace(now, then))
    assert folder.write_tables(tmp_path) == []


def test_the_page_lists_each_break_of_a_suite_once_by_its_day():
    late = replace(BROKE, day="2023-09-30", met_at=Place("app.py", 9, HOSTILE))
    early = replace(BROKE, package="web", day="2022-03-28")
    results = [replace(PLAIN, case="a", changes=(late, early)), replace(PLAIN, case="b", changes=(late,))]
    breaks = groups.stored_timeline(results)
    assert [(found.change, found.cases) for found in breaks] == [(early, {1: "a"}), (late, {1: "a", 2: "b"})]
    html = page([(result, Details()) for result in results])
    assert html.count("<time>") == 2 and "app.py:9" in html and "<script" not in html
    assert "<time>" not in page([(PLAIN, Details())])


@pytest.mark.parametrize(
    ("tried", "said"),
    [
        (Step("app", "date", "2022-08-03", PASS), "dependencies of 2022-08-03"),
        (Step("app", "packages", "web<3", PASS, "workaround"), "web<3"),
        (Step("app", "commit", "a" * 40, PASS, "swap", moved={"web": "2.0"}), "app aaaaaaaaaa with web 2.0"),
        (Step("app", "release", "2.0", PASS, repaired=True), "app 2.0 (a change undone)"),
    ],
)
def test_a_step_says_what_was_tried(tried, said):
    assert words.tried(tried) == said


def test_progress_folds_repeats_and_leaves_out_empty_counts():
    said = []
    progress = Progress(lambda line, _: said.append(" ".join(line.split())))
    passes, fails = (events.Observed(step(*ran), 1) for ran in [("1", PASS), ("2", FAILURE)])
    later = [
        events.Observed(step("3", ANOTHER, error="E"), 1),
        events.Observed(step("4", ANOTHER, error="E"), 1),
    ]
    for event in [*later, events.Tested(0, 0, 1), *[passes, fails] * 3, events.Stage("Next"), passes, passes]:
        progress(event)
    progress.close()
    assert said == [
        "tuner 3 other error 1.0s E",
        "tuner 4 other error 1.0s (the same error)",
        "tuner 1 passes 1.0s",
        f"tuner 2 fails 1.0s {PLAIN.error}",
        "tuner 1 passes 2 more times",
        "tuner 2 fails 2 more times",
        "Next",
        "tuner 1 passes 1.0s",
        "tuner 1 passes 1 more time",
    ]
