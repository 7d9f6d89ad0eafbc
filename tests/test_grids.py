"""What a sweep advises, and which cells it needs to run."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from firstbad.events import Remaining
from firstbad.outcome import Outcome
from firstbad.report.terminal import sweep_summary
from firstbad.search.avoid import working
from firstbad.search.edges import inferred, wanted
from firstbad.system.stopping import Stopped
from firstbad.tasks.sweep import sweep_case
from kit.fakes import FakeWorld

OUTCOMES = {".": Outcome.PASS, "F": Outcome.FAILURE, "a": Outcome.ANOTHER, "?": Outcome.UNTESTABLE}
grids = st.integers(1, 9).flatmap(
    lambda n: st.lists(st.text(".F.a", min_size=n, max_size=n), min_size=1, max_size=4)
)


def passes(grid):
    return {(f"{r}.0", f"{c}.0"): mark == "." for r, row in enumerate(grid) for c, mark in enumerate(row)}


def walk(grid):
    rows = [[None] * len(row) for row in grid]
    while cells := wanted(rows):
        row, column = cells[0]
        assert rows[row][column] is None
        rows[row][column] = OUTCOMES[grid[row][column]]
    return rows


def test_alternatives_hold_together():
    assert working(["a", "b"], passes(["..FF", "..FF", "aa.."])) == [
        ("a>=0.0,<=1.0", "b>=0.0,<=1.0"),
        ("a==2.0", "b>=2.0,<=3.0"),
    ]
    assert working(["python"], {("3.9",): True, ("3.10",): True, ("3.11",): False}) == [
        ("python>=3.9,<3.11",)
    ]


@given(grids)
def test_alternatives_admit_exactly_the_cells_that_passed(grid):
    alternatives = [[Requirement(line).specifier for line in one] for one in working("ab", passes(grid))]
    for (a, b), passed in passes(grid).items():
        assert any(a in first and b in second for first, second in alternatives) == passed


@given(grids)
def test_a_walk_runs_both_sides_of_every_edge_that_it_reports(grid):
    for row in walk(grid):
        passing = [(outcome or inferred(row).get(n)) == Outcome.PASS for n, outcome in enumerate(row)]
        for n, (one, other) in enumerate(itertools.pairwise(passing)):
            assert one == other or (row[n] and row[n + 1])


def test_a_walk_needs_a_third_of_the_runs():
    grid = ["." * 14 + "F" * 9] * 3 + ["a" * 12 + "." * 11]
    rows = walk(grid)
    assert sum(map(bool, itertools.chain(*rows))) <= 30
    assert all(
        OUTCOMES[grid[r][c]] == said for r, row in enumerate(rows) for c, said in inferred(row).items()
    )


def test_a_window_in_one_row_is_looked_for_in_the_others():
    rows = walk(["." * 6 + "FFF" + "." * 14, "." * 7 + "F" + "." * 15, "." * 6 + "FF" + "." * 15][::-1])
    assert [row[7] or inferred(row)[7] for row in rows] == [Outcome.FAILURE] * 3


# A library that stops working with its base at 1.14, and is mended in a release that needs 1.12.
NEEDS = {"0.1": "assert base.V < 14, 'boom'", "0.4": "if base.V < 12: import cache"}
OVER = ["lib", "base"]


@pytest.fixture
def grid_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    world = FakeWorld(seconds=1)
    world.release("heavy", "1")
    for minor in range(23):
        world.release("base", f"1.{minor}", f"import heavy\nV = {minor}", ["heavy"])
    for version in ("0.1", "0.2", "0.3", "0.4"):
        world.release(
            "lib", version, f"import base\ndef f():\n    {NEEDS.get(version, NEEDS['0.1'])}", ["base"]
        )
    return world


def swept(world, over=OVER, source="import lib\nlib.f()", **options):
    with world.session(source, over=over, **options) as session:
        result = sweep_case(session)
        session.runner.finish()
    return result.sweeps[0]


def test_a_grids_advice_is_safe_and_names_wrong_bounds(grid_world):
    sweep = swept(grid_world)
    assert sweep.works == (("lib>=0.1,<=0.3", "base>=1.0,<=1.13"), ("lib==0.4", "base>=1.12,<=1.22"))
    assert sweep.avoid == ("base>=1.12,<1.14",)
    loose = "lib 0.4: the declared requirement allows base 1.0 to 1.11, but this script needs base>=1.12."
    assert loose in sweep.notes
    assert sum(bool(probe.preload) for probe in grid_world.probes) > 80
    assert {probe.recipe.on_top for probe in grid_world.probes} == {("base", "lib")}


def reading(path, versions):
    """A script that fails on the versions of base that a file outside its folder lists."""
    path.write_text(" ".join(map(str, versions)))
    return (
        f"import base\nwith open({str(path)!r}) as file:\n    assert str(base.V) not in file.read().split()"
    )


def failing(sweep):
    return [n for n, cell in enumerate(sweep.cells) if cell.outcome == Outcome.FAILURE]


def interrupting(left):
    def listener(event):
        if isinstance(event, Remaining) and event.candidates == left:
            raise KeyboardInterrupt

    return listener


def test_a_second_sweep_sees_that_a_file_has_changed(grid_world, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "data"
    for versions in ([], [5], [5, 12], [20, 21, 22], []):
        assert failing(swept(grid_world, ["base"], reading(path, versions))) == versions


@pytest.mark.parametrize("first", [5, 8, 10, 23])
def test_an_interrupted_sweep_continues_unless_a_file_has_changed(grid_world, tmp_path_factory, first):
    path = tmp_path_factory.mktemp("elsewhere") / "data"
    with pytest.raises(Stopped):
        swept(grid_world, ["base"], reading(path, range(8, 23)), listener=interrupting(3))
    grid_world.probes.clear()
    assert failing(swept(grid_world, ["base"], reading(path, range(first, 23)))) == [*range(first, 23)]
    assert (len(grid_world.probes) < 15) == (first == 8)


def test_a_walk_gives_the_same_advice_and_marks_what_it_inferred(grid_world):
    walked = swept(grid_world, edges=True)
    runs, ran = len(grid_world.probes), [cell for cell in walked.cells if not cell.inferred]
    assert len(ran) <= 30 and runs <= len(ran) + 5
    assert "(pass)" in sweep_summary("case", walked) and "Inferred" in sweep_summary("case", walked)
    assert walked.works == swept(grid_world).works


def test_forks_that_a_fresh_process_contradicts_are_dropped(grid_world):
    sweep = swept(grid_world, ["lib==0.1", "base<1.4"], "import lib\nassert not probe.preload")
    assert {cell.outcome for cell in sweep.cells} == {Outcome.PASS}


def test_an_interrupted_sweep_shows_what_it_has(grid_world):
    with pytest.raises(Stopped) as caught:
        swept(grid_world, listener=interrupting(92 - 9))
    (sweep,) = caught.value.known.sweeps
    shown = sweep_summary("case", sweep)
    assert (len(sweep.cells), shown.count("  pass")) == (9, 9) and "1.22" in shown and "9 of 92" in shown


def test_only_the_newest_patch_of_each_minor(grid_world):
    grid_world.release("lib", "0.2.1", "def f(): pass")
    sweep = swept(grid_world, ["lib"], newest_patch=True)
    assert sweep.versions == (("0.1", "0.2.1", "0.3", "0.4"),)
