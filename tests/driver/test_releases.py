"""Searching releases, by the rules for failures and for dependencies."""

import functools

import pytest

from scenes import (
    BROKEN,
    REWORDED,
    UNIMPORTABLE,
    WORKS,
    noted,
    probed,
    publish,
    releases,
    runs_without_repeats,
)
from scenes import search as search_all

search = functools.partial(search_all, stop_at="release")
pytestmark = pytest.mark.usefixtures("world")


@pytest.mark.slow
def test_a_window_is_found_from_inside(index):
    modules = [WORKS] * 3 + [BROKEN] * 8 + [WORKS] + [UNIMPORTABLE] * 3
    publish(index, {f"1.{n}": module for n, module in enumerate(modules)})
    result = search(bad="1.9", find="both")
    assert releases(result) == [("acme", "broke", "1.2", "1.3"), ("acme", "fixed", "1.10", "1.11")]
    assert (result.newest.version, result.newest.outcome) == ("1.14", "another-failure")
    assert result.workaround == "acme==1.11"
    assert releases(search(bad="1.9", good="1.11")) == [("acme", "fixed", "1.10", "1.11")]


def test_what_never_worked_appeared_and_is_unfixed(index):
    publish(index, {"0.1": "", "0.2": BROKEN, "0.3": BROKEN, "0.4": REWORDED})
    result = search(bad="0.3", find="both")
    assert (result.status, releases(result)) == ("found", [("acme", "appeared", "0.1", "0.2")])
    assert search(bad="0.3", find="fix").status == "unfixed"  # a new wording is no fix


def test_before_is_null_only_at_the_first_release(index):
    publish(index, {"0.1": BROKEN, "0.2": BROKEN})
    assert releases(search()) == [("acme", "appeared", None, "0.1")]
    publish(index, {"0.0.1": BROKEN}, tag="cp27-cp27m-win32")
    result = search()
    assert (result.status, result.changes[0].release.candidates) == ("narrowed", ("0.0.1", "0.1"))
    assert noted(result, "No file for Python")


@pytest.mark.slow
def test_an_unrelated_failure_is_seen_through_and_a_changed_error_is_followed(index):
    publish(index, {"1.0": WORKS, "1.1": UNIMPORTABLE, "1.2": BROKEN, "2.0": WORKS, "2.1": REWORDED})
    publish(index, {"2.2": BROKEN})
    hidden = search(good="1.0", bad="1.2")
    assert (hidden.status, releases(hidden)) == ("found", [("acme", "broke", "1.1", "1.2")])
    release = search(good="2.0", bad="2.2").changes[0].release
    assert (release.after, release.error_changed_at) == ("2.1", "2.2")


def test_yanked_releases_count_unless_misnumbered_and_prereleases_on_request(index):
    publish(index, {"1.11": UNIMPORTABLE}, yanked=True)
    publish(index, {"1.9": WORKS, "1.10": WORKS, "1.12rc1": BROKEN})
    publish(index, {"1.12": BROKEN}, yanked=True)
    publish(index, {"1.13": BROKEN})
    result = search()
    assert (releases(result), result.changes[0].yanked) == ([("acme", "broke", "1.10", "1.12")], ("1.12",))
    assert releases(search(pre=True)) == [("acme", "broke", "1.10", "1.12rc1")]


def test_the_last_coming_of_a_bug_is_the_answer(index):
    modules = [WORKS] * 2 + [BROKEN] * 3 + [WORKS] + [BROKEN] * 3
    publish(index, {f"1.{n}": module for n, module in enumerate(modules)})
    assert releases(search(good="1.0")) == [("acme", "broke", "1.5", "1.6")]


def test_dependencies_are_those_of_the_bad_ends_day_and_held(index):
    publish(index, {"1": "old = new = 1"}, "dep")
    publish(index, {"1.0": "from dep import old\n" + WORKS}, requires=["dep"])
    publish(index, {"1.1": "from dep import old\n" + WORKS}, requires=["dep"])
    publish(index, {"1.2": "from dep import new\n" + WORKS}, requires=["dep"])
    publish(index, {"2": "new = 1"}, "dep")
    publish(index, {"2.0": "from dep import new\n" + BROKEN, "3.0": WORKS}, requires=["dep"])
    publish(index, {"3": ""}, "dep")
    result = search(good="1.0", bad="2.0")
    assert (releases(result), result.pins) == ([("acme", "broke", "1.2", "2.0")], {"dep": "2"})
    retried = [step.moved for step in result.steps if step.candidate == "1.0" and step.outcome == "pass"]
    assert retried == [{"dep": "1"}]


def test_a_parent_folders_uv_settings_do_not_leak(index, world, monkeypatch):
    publish(index, {"1": WORKS, "2": BROKEN}, "dep")
    publish(index, {"1.0": "from dep import total", "2.0": BROKEN}, requires=["dep"])
    (world / "override.txt").write_text("dep==2")
    (world.parent / "pyproject.toml").write_text('[tool.uv]\noverride-dependencies = ["dep==2"]')
    monkeypatch.setenv("UV_OVERRIDE", str(world / "override.txt"))
    assert releases(search(with_="dep==1")) == [("acme", "broke", "1.0", "2.0")]


def test_no_deps_and_lockstep(index):
    publish(index, {"1.0": "series = '1.0'", "1.1": "series = '1.1'", "1.2": "series = '1.2'"}, "core")
    for version, module in {"1.0": WORKS, "1.1.100": WORKS, "1.2": BROKEN}.items():
        check = f"import core\nif core.series != {version[:3]!r}: raise ImportError\n"
        publish(index, {version: check + module}, requires=["does-not-exist"])
    assert releases(search(no_deps=True, together="core")) == [("acme", "broke", "1.1.100", "1.2")]


@pytest.mark.parametrize(
    ("bug", "error"),
    [
        ("import os\ndef total(items):\n    os.abort()\n", "killed by SIGABRT"),
        ("def total(items):\n    while True: pass\n", "timeout"),
    ],
)
def test_crashes_and_hangs_are_signatures(index, bug, error):
    publish(index, {"1.0": WORKS, "1.1": BROKEN, "1.2": WORKS, "1.3": bug})
    result = search(good="1.0", timeout=1.5)
    assert (result.error, releases(result)) == (error, [("acme", "broke", "1.2", "1.3")])


@pytest.mark.slow
def test_a_slow_good_run_is_no_hang(index, monkeypatch):
    monkeypatch.setattr("firstbad.observe.prober._HURRY", (1, 0.3))
    slow, hang = (f"import time\ntime.sleep({seconds})\n{WORKS}" for seconds in (0.7, 1000))
    publish(index, {"1.0": WORKS, "1.1": slow, "1.2": hang})
    result = search(good="1.0", timeout=2.5)
    assert releases(result) == [("acme", "broke", "1.1", "1.2")]


def test_stored_outcomes_spare_the_search_but_not_the_ends(index):
    publish(index, {f"1.{n}": WORKS if n < 5 else BROKEN for n in range(8)})
    first, again = search(good="1.0"), search(good="1.0")
    assert releases(first) == releases(again)
    assert runs_without_repeats(again) < runs_without_repeats(first)
    assert ["stored" in step.shortcuts for step in probed(again, "release", "end")[:2]] == [False, False]
    assert all("stored" in step.shortcuts for step in probed(again, "release"))


def test_a_repeated_search_lists_the_same_suspects(index):
    publish(index, {"1.0": WORKS, "1.1": WORKS, "1.2": BROKEN, "1.3": BROKEN})
    first, again = (search(good="1.0", stop_at="release").changes[0].suspects for _ in range(2))
    assert first == again != ()
