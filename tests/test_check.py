"""`firstbad check`: red once for each change, and green otherwise."""

from dataclasses import replace

import pytest
from packaging.version import Version

from firstbad import InputError, check, run
from firstbad.cases.header import write_header
from firstbad.outcome import Direction, Outcome, Status
from firstbad.report import folder
from firstbad.result import Boundary, Change, Newest, Result, Step
from firstbad.tasks.baseline import Baseline, baseline_of

WORKS, FAILS = "def f(): pass", "def f(): raise ValueError('boom')"


@pytest.fixture
def case(script):
    def write(name="case", **settings):
        settings = {"package": "acme", "bad": "1.1", "stop-at": "release"} | settings
        keys = "".join(f'# {key} = "{value}"\n' for key, value in settings.items())
        header = f"# /// script\n# [tool.firstbad]\n{keys}# ///\n"
        return script(f"{header}import acme\nacme.f()\n", f"repro_cases/{name}.py")

    return write


@pytest.fixture
def publish(index):
    def publish(version, module, name="acme", **options):
        index.publish(name, version, {f"{name}/__init__.py": module}, **options)

    publish("1.0", WORKS)
    publish("1.1", FAILS)
    return publish


def story(changes):
    return [f"{change.package} {change.direction} {change.release.after}" for change in changes]


def checked(**options):
    (one,) = check(**options)
    return one.state, story(one.changes)


def test_a_new_broken_release_turns_it_red_once(library, case, firstbad, world):
    for version, module in [("1.0", WORKS), ("1.1", FAILS), ("1.2", WORKS)]:
        library.commit(module=module)
        library.release(version)
    case(find="both", repo=library.path)
    assert checked() == ("new", ["acme broke 1.1", "acme fixed 1.2"])
    library.release("1.3")
    culprit = library.commit(module=FAILS)
    library.release("1.4")
    library.release("1.5")

    red = firstbad("check", "--stop-at", "commit")
    assert red.code == 1
    assert "acme broke in 1.4" in red.out and culprit[:7] in red.out
    assert "1.4" in (world / "results/results.md").read_text()
    green = firstbad("check", "--json")
    assert (green.code, green.json[0]["newest"]["version"]) == (0, "1.5")
    assert story(folder.load(world / "results", "case").changes) == [
        "acme broke 1.1",
        "acme fixed 1.2",
        "acme broke 1.4",
    ]


def test_an_open_bug_is_green_until_it_is_fixed(publish, case):
    publish("1.2", FAILS)
    assert run(case()).newest is None
    assert checked() == ("unchanged", [])
    publish("1.3rc1", WORKS)
    assert checked(pre=True) == ("changed", ["acme fixed 1.3rc1"])
    assert checked() == checked(pre=True) == ("unchanged", [])
    publish("1.3", FAILS, tag="py3-none-win_amd64")
    (one,) = check()
    assert (one.state, one.result.newest.outcome) == ("blind", Outcome.UNTESTABLE)


def test_a_fix_and_another_break_between_two_checks(publish, case):
    run(case())
    publish("1.2", WORKS)
    publish("1.3", "def f(): raise KeyError('other')")
    (one,) = check()
    assert (one.state, story(one.changes)) == ("changed", ["acme fixed 1.2", "acme broke 1.3"])
    assert (one.result.error, one.result.newest.outcome) == ("ValueError: boom", Outcome.ANOTHER)
    assert "KeyError" in one.result.notes[-1]
    assert {step.outcome for step in one.result.steps if step.candidate == "1.3"} == {Outcome.ANOTHER}
    assert checked() == ("blind", [])


@pytest.mark.slow
def test_a_dependency_is_followed_while_the_package_stands_still(publish, case):
    publish("1", WORKS, "base")
    publish("1.2", "from base import f", requires=["base"])
    run(case(find="both"))
    publish("2", WORKS, "base")
    publish("3", "", "base")
    assert checked() == ("changed", ["base broke 3"])
    assert checked() == ("blind", [])
    publish("4", WORKS, "base")
    assert checked() == ("changed", ["base fixed 4"])


def test_a_floor_in_a_dependencys_extra_moves_a_pin_and_a_blind_case_is_red(publish, case, firstbad, world):
    for version in "1234":
        publish(version, "", "tensors")
    publish("1", "", "models", requires=["tensors>=3; extra == 'tensors'"])
    run(case(**{"with": "tensors==1"}))
    needy = "import importlib.metadata as m\nif m.version('tensors') < '2': raise ImportError\n"
    publish("2.0", needy + FAILS, requires=["models"])
    done = firstbad("check")
    assert (done.code, "unchanged" in done.out, "tensors==3" in done.out) == (0, True, True)
    assert "still fails with tensors 3" in (world / "results/results.md").read_text()
    publish("3.0", FAILS, requires=["tensors>=5"])
    done = firstbad("check")
    assert (done.code, done.out.split(".")[0]) == (1, "case: blind")
    assert "3.0<br>**blind**" in (world / "results/results.md").read_text()


def test_a_changed_output_that_returns_is_found(publish, script):
    for version, number in {"2.0": 1, "2.1": 2, "2.2": 1}.items():
        publish(version, f"NUMBER = {number}")
    path, options = script("import acme\nprint(acme.NUMBER)", "repro_cases/case.py"), {"stop_at": "release"}
    path.write_text(write_header(["acme"], {"good": "2.0", "compare": True}) + "\n" + path.read_text())
    run(path, bad="2.1", find="both", **options)
    assert checked(**options) == ("unchanged", [])
    publish("2.3", "NUMBER = 3")
    assert checked(**options) == ("changed", ["acme broke 2.3"])


def test_noise_in_the_error_is_no_change(publish, case):
    publish("1.2", "import os\ndef f(): raise ValueError(f'lost {os.getpid()} rows')")
    run(case(bad="1.2", find="fix"))
    assert checked() == ("unchanged", [])


def test_one_broken_case_stops_no_other(publish, case, script, firstbad, index, world):
    index.fail(404, "gone")
    script("# /// script\n# [tool.firstbad\n# ///\n", "repro_cases/a_broken.py")
    away = {"bad": "main", "repo": f"{index.url}gone.git"}
    case("b_new", **away)
    case("c_known", **away)
    known = Change("acme", Direction.BROKE, commit=Boundary("a" * 40, "b" * 40))
    stored = Result(case="c_known", status=Status.FOUND, changes=(known,), error="ValueError: boom")
    folder.save(world / "results", stored)
    done = firstbad("check")
    assert (done.code, "a_broken: broken" in done.err) == (2, True)
    assert "b_new: skipped" in done.out and "c_known: unchanged" in done.out
    folder.save(world / "results", stored)
    publish("1.2", WORKS)
    (one,) = check("repro_cases/c_known.py")
    assert (one.state, one.result.changes, "not bisected" in one.reason) == ("changed", (known,), True)


def test_no_cases_is_bad_input(world):
    with pytest.raises(InputError, match="no cases"):
        check()


def test_the_baseline():
    fixed = Change("acme", Direction.FIXED, Boundary("1.1", "1.2"))
    stored = Result(case="case", status=Status.FOUND, changes=(fixed,), pins={"a": "1", "b": "1"})
    assert baseline_of(stored, "acme", Version("2")) == Baseline("1.2", Outcome.PASS)
    stored = replace(stored, newest=Newest("1.5", Outcome.ANOTHER))
    assert baseline_of(stored, "acme", Version("2")) == Baseline("1.2", Outcome.PASS)
    traced = Change("acme", Direction.BROKE, Boundary("1.4", "1.5"), noticed="2025-01-01")
    stored = replace(stored, changes=(fixed, traced))
    assert baseline_of(stored, "acme", Version("2")) == Baseline("1.5", Outcome.ANOTHER)
    steps = (
        Step("acme", "release", "1.5", Outcome.ANOTHER, python="3.9", moved={"a": "2", "b": None}),
        Step("acme", "release", "1.5", Outcome.PASS, "swap"),
        Step("acme", "release", "1.6", Outcome.UNTESTABLE),
        Step("acme", "release", "3rc1", Outcome.PASS),
    )
    expected = Baseline("1.5", Outcome.ANOTHER, "3.9", {"a": "2"})
    assert baseline_of(replace(stored, steps=steps), "acme", Version("2")) == expected
