"""`firstbad sweep`, and the requirement that it advises."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from firstbad import InputError, run, sweep
from firstbad.envs.pythons import installed_pythons
from firstbad.index.releases import File, Published
from firstbad.outcome import Outcome, Status
from firstbad.report import folder
from firstbad.search.avoid import avoiding
from firstbad.tasks.axes import Axis
from firstbad.tasks.sweep import probing_order

OUTCOMES = {".": Outcome.PASS, "F": Outcome.FAILURE, "a": Outcome.ANOTHER, "?": Outcome.UNTESTABLE}
MARKS = {outcome: mark for mark, outcome in OUTCOMES.items()}
VERSIONS = ["0.6", "0.7.0", "0.7.1", "0.8.0", "0.8.1", "0.8.2", "0.9", "1.0rc1", "1.0", "1.0.post1", "1.1"]
WORKS, FAILS = "def f(): pass", "def f(): raise ValueError('boom')"
CALL = "import acme\nacme.f()\n"


def strip(swept):
    return "".join(MARKS[cell.outcome] for cell in swept.cells)


def publish(index, version, module, name="acme", **options):
    index.publish(name, version, {f"{name}/__init__.py": module}, **options)


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("aFF.", "x>=0.8.0"),
        ("...FFF.", "x!=0.8.*"),
        ("FF..", "x>=0.7.1"),
        ("..Faa", "x<0.7.1"),
        (".?F.", "x!=0.7.0,!=0.7.1"),
        ("F.F.F", "x>=0.7.0,!=0.7.1,<0.8.1"),
        ("........F", "x<=1.0rc1"),
        ("..a?", None),
        ("aFF", None),
    ],
)
def test_the_requirement_that_avoids_a_failure(marks, expected):
    assert avoiding("x", dict(zip(VERSIONS, map(OUTCOMES.get, marks), strict=False))) == expected


def test_a_wildcard_spares_versions_that_were_not_swept():
    outcomes = dict(zip(VERSIONS, map(OUTCOMES.get, "...FFF."), strict=False))
    assert avoiding("x", outcomes, ["0.8.3"]) == "x!=0.8.0,!=0.8.1,!=0.8.2"


@given(st.dictionaries(st.sampled_from(VERSIONS), st.sampled_from(list(Outcome))))
def test_the_requirement_admits_every_pass_and_nothing_else(drawn):
    outcomes = {version: drawn[version] for version in VERSIONS if version in drawn}
    advice = avoiding("x", outcomes)
    assert bool(advice) == ({Outcome.PASS, Outcome.FAILURE} <= {*outcomes.values()})
    for version, outcome in outcomes.items():
        if advice:
            assert Requirement(advice).specifier.contains(version, True) == (outcome == Outcome.PASS)


def test_the_heavier_axis_changes_least_often():
    def axis(size, *versions):
        return Axis("x", versions, {v: Published(v, (File("x.tar.gz", size=size),)) for v in versions})

    order = probing_order([axis(10, "1", "2"), axis(10**9, "8", "9")], "3.11")
    assert order == [("1", "8"), ("2", "8"), ("1", "9"), ("2", "9")]


def test_a_sweep_finds_the_window_that_both_ends_miss(index, script, firstbad, world):
    for version, module in [("0.9", ""), ("1.0", WORKS), ("1.1", FAILS), ("1.2", FAILS), ("1.3", WORKS)]:
        publish(index, version, module, yanked=version == "1.2")
    publish(index, "1.4", WORKS, tag="py3-none-win_amd64")
    done = firstbad("sweep", script(CALL), "--over", "acme", "--json")
    assert (done.code, done.json["status"], done.json["changes"]) == (0, "found", [])
    (swept,) = folder.load(world / "results", "case").sweeps
    assert (strip(swept), swept.avoid) == ("a.FF.?", ("acme>=1.0,!=1.1,!=1.2,<1.4",))
    assert [cell.versions for cell in swept.cells if cell.yanked] == [("1.2",)]
    assert "no file" in swept.cells[-1].error

    again = sweep("case.py", over="acme==1.0")
    assert (again.status, list(map(strip, again.sweeps))) == (Status.NOT_REPRODUCED, ["."])


def test_a_grid_overrides_a_pin_and_leaves_the_search_alone(index, script):
    publish(index, "1", "OLD = True", "base")
    publish(index, "1.0", WORKS, requires=["base"])
    publish(index, "1.1", "import base\ndef f(): assert not base.OLD, 'boom'", requires=["base"])
    publish(index, "2", "OLD = False", "base")
    options = {"package": "acme", "good": "1.0", "bad": "1.1", "with_": "base==1"}
    searched = run(script(CALL), stop_at="release", **options)
    sweep("case.py", **options)
    result = sweep("case.py", over=["acme", "base"], **options)
    assert replace(result, sweeps=()) == searched
    assert [(sweep.axes, strip(sweep)) for sweep in result.sweeps] == [
        (("acme",), ".F"),
        (("acme", "base"), "..F."),
    ]
    assert result.sweeps[-1].avoid == ("acme<1.1", "base>=2")


def test_pins_are_held_and_an_old_release_gets_those_of_its_day(index, script):
    publish(index, "1", "OLD = 1", "base")
    publish(index, "1.0", f"from base import OLD\n{WORKS}", requires=["base"])
    publish(index, "1.1", "import base\ndef f(): assert base.OLD, 'boom'", requires=["base"])
    publish(index, "1.2", WORKS, requires=["base"])
    publish(index, "2", "def __getattr__(name): import sys; return sys.modules['acme'].f and 0", "base")
    publish(index, "1.3", "def f(): assert False, 'boom'", requires=["base"])
    (swept,) = sweep(script(CALL), package="acme", bad="1.3", results=None).sweeps
    assert strip(swept) == ".F.F"


def test_a_failure_that_shows_only_in_company_does_not_count(index, script, tmp_path):
    for version in ("1.0", "1.1"):
        publish(index, version, "")
    (tmp_path / "met").mkdir()
    case = script("""
        import os, pathlib, time, acme
        met = pathlib.Path(os.environ["MET"])
        (met / str(os.getpid())).touch()
        first_two = len(list(met.iterdir())) <= 2
        while len(list(met.iterdir())) < 2:
            time.sleep(0.01)
        assert not first_two, "the port is taken"
    """)
    result = sweep(case, over="acme", jobs=2, env=f"MET={tmp_path / 'met'}", timeout=60)
    assert (result.status, strip(result.sweeps[0])) == (Status.NOT_REPRODUCED, "..")


@pytest.mark.skipif(len(installed_pythons()) < 2, reason="needs two Pythons")
def test_other_pythons(index, script):
    old, new = installed_pythons()[-2:]
    publish(index, "1.0", f"import sys\ndef f(): assert not sys.version.startswith('{new}.'), 'boom'")
    publish(index, "2.0", WORKS, requires_python=f">={new}")
    options = {"package": "acme", "bad": "1.0", "python": old, "results": None}
    (swept,) = sweep(script(CALL), **options).sweeps
    assert [(cell.outcome, cell.python) for cell in swept.cells] == [("pass", old), ("pass", new)]
    assert f"Python {new}" in swept.notes[-1] and "acme 2.0" in swept.notes[-1]
    (swept,) = sweep("case.py", over=f"python>={old}", **options).sweeps
    assert (strip(swept), swept.avoid) == (".F", (f"python<{new}",))


@pytest.mark.parametrize(
    ("source", "over", "cause"),
    [
        (CALL, ["acme>9"], "No release of acme"),
        (CALL, ["acme", "ACME<2"], "cannot go over"),
        (CALL, ["acne"], "No index has"),
        (CALL, ["python<3"], "No Python here"),
        ("pass", [], "names no package"),
        ("import acme\nprnt()", ["acme"], "script itself"),
    ],
)
def test_bad_input_is_explained_and_stores_nothing(index, script, world, source, over, cause):
    publish(index, "1.0", WORKS)
    with pytest.raises(InputError, match=cause):
        sweep(script(source), over=over)
    assert not (world / "results").exists()
