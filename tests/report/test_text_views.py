import csv
import io
from dataclasses import replace

from firstbad.report import table, terminal
from firstbad.report.comment import comment
from firstbad.result import Details, Sweep
from report.samples import (
    ALL,
    DEPENDENCY,
    DETAILS,
    FIXED,
    GRID,
    NEVER,
    PLAIN,
    REPOSITORY,
    STRIP,
    SWEPT,
    sha,
)


def test_the_summary_of_a_plain_regression():
    assert terminal.summary(PLAIN, DETAILS).splitlines() == [
        "tuner broke in 0.7.0",
        "  Error       IndexError: tensors used as indices must be long, byte or bool tensors",
        "",
        "  Release     0.6.2 (passes) -> 0.7.0 (fails)",
        "  Commit      4b7615dce5 Add quantised initialisation",
        "              Author One, 2023-11-29",
        f"              {REPOSITORY}/commit/{sha('feature')}",
        "  Came in     by pull request 1150",
        f"              {REPOSITORY}/pull/1150",
        "  How sure    confirmed by fresh runs",
        "",
        "  Search      9 runs",
        "  Result      plain: found",
    ]


def test_the_summary_holds_what_the_search_learnt():
    text = "\n".join(
        terminal.summary(result, Details(), verbose=True) for result in (FIXED, DEPENDENCY, NEVER)
    )
    for expected in [
        "0.7.1 (yanked; fails) -> 0.8.0 (passes)",
        f"by merge {sha('merge')[:10]}",
        f"as a cherry-pick of {sha('original')[:10]}",
        "Workaround  tuner==0.8.0",
        "web 2.2.2 -> tuner 0.7.0 -> 4b7615dce5",
        "time 0.5 (0.48 to 0.55, 5 runs) -> 1.25 (1.2 to 1.31, 5 runs), 2.5x",
        f"/compare/{sha('1.11')}...{sha('1.12')}",
        "leads only",
        "empty_like in tensors/ops.py",
        "one build would take hours",
    ]:
        assert expected in text
    assert text.isascii()


def test_a_sweep_of_one_axis_is_a_list():
    lines = terminal.sweep_summary("case", STRIP).splitlines()
    assert lines[5].startswith("  1.11 (yanked)       the failure  IndexError")
    assert lines[6:] == ["  1.20 (Python 3.12)  pass", "", "Avoid it with tuner!=1.10,!=1.11", *STRIP.notes]


def test_a_grid_runs_its_longer_axis_down_and_names_whole_yanked_rows():
    turned = [replace(c, versions=c.versions[::-1], yanked=c.versions[0] == "0.7.1") for c in GRID.cells]
    lines = terminal.sweep_summary("case", Sweep(GRID.axes[::-1], tuple(turned[:-1]))).splitlines()
    assert lines[2].split() == ["tuner", "\\", "tensors", "1.12.1", "1.13.1", "2.0.1", "2.1.0"]
    assert lines[4].split() == ["0.7.0", "FAIL", "FAIL", "pass", "pass"]
    assert lines[7].split() == ["0.9.0", "pass", "pass", "pass"]
    assert lines[-1] == "  yanked: tuner 0.7.1"


def test_nothing_to_show_is_no_error():
    assert terminal.overview([]) == "No results yet."
    assert "No results yet." in table.markdown([])
    assert table.csv([]).count("\n") == 1
    for axes in [("a",), ("a", "b")]:
        assert "sweep over a" in terminal.sweep_summary("case", Sweep(axes, ()))
        assert "|---|" in table.sweep_markdown(Sweep(axes, ()))


def test_the_table_links_commits_and_issues_and_shows_sweeps():
    text = table.markdown([FIXED, SWEPT])
    assert f"| 0.8.0<br>[`99f707ef02`]({REPOSITORY}/commit/{sha('fix')}) |" in text
    assert f"[issue 1307]({FIXED.issue})" in text
    assert "| 0.7.1 | ✗ | ✗ | ✓ | ✓ |" in text
    assert "| 1.10, 1.11 (yanked) | ✗ the failure |" in text


def test_versions_are_never_read_as_numbers():
    assert "\n| 1.10 |" in table.sweep_markdown(replace(STRIP, cells=STRIP.cells[1:3]))


def test_a_new_case_changes_no_other_line():
    assert set(table.markdown([PLAIN]).splitlines()) < set(table.markdown([PLAIN, FIXED]).splitlines())


def test_csv_gives_a_commit_only_where_it_is_exact():
    rows = {row["case"]: row for row in csv.DictReader(io.StringIO(table.csv(ALL)))}
    fixed = rows["tuner_int_index"]
    assert (fixed["began_release"], fixed["ended_release"], fixed["ended_commit"]) == (
        "0.7.0",
        "0.8.0",
        sha("fix"),
    )
    assert rows["tuner_unbuildable"]["began_commit"] == ""


def test_the_comment_lets_a_reader_repeat_the_search():
    text = comment(FIXED, DETAILS)
    assert text.startswith("### the error appeared in tuner 0.7.0; fixed in 0.8.0\n")
    assert f"```sh\n{FIXED.repeat}\n```" in text
    assert "\ntensors==1.13.1\n" in text
    assert "- **Workaround:** `tuner==0.8.0`" in text
    assert "Cast the lookup's indices to long" in text
