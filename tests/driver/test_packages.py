"""Which package broke it? Days, pinned files, and following a dependency."""

import functools

import pytest

from firstbad.envs.pythons import installed_pythons
from scenes import BROKEN, SCRIPT, WORKS, culprit, noted, plant, publish, releases, runs_without_repeats
from scenes import search as search_acme

search = functools.partial(search_acme, package=None)
pytestmark = pytest.mark.usefixtures("world")
APP = "import app\nassert app.total([1, 2]) == 3\n"


def freeze(path, **versions):
    path.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
    return path.name


def test_from_days_files_or_nothing_to_the_dependencys_commit(library, index, world):
    publish(index, {"1": ""}, "other", uploaded="2023-06-01")
    publish(
        index, {"5.0": "from acme import total"}, "app", requires=["acme", "other"], uploaded="2023-07-01"
    )
    planted = plant(library, 2, 2)
    publish(index, {"2": "", "3": ""}, "other")
    library.release("2.1", repository=library.url)
    files = {
        "good": freeze(world / "old.txt", app="5.0", acme="1.0", other="1"),
        "bad": freeze(world / "new.txt", app="5.0", acme="2.1", other="3"),
    }
    day = next(iter(library.git("log", "-1", "--format=%cs", "v1.0").split()))
    for ends in ({}, {"good": day, "bad": "2024-03-01", "with_": "app==5.0"}, files):
        result = search(APP, **ends)
        assert (releases(result), culprit(result)) == ([("acme", "broke", "1.0", "2.0")], planted)
        assert (result.changes[0].required_by, result.workaround) == (("app 5.0",), "acme<2.0")


@pytest.mark.slow
def test_two_packages_that_fail_only_together(index, world):
    publish(index, {"1": "N = 0", "2": "N = 1", "3": "N = 1"}, "left")
    publish(index, {"1": "N = 1", "2": "N = 0"}, "right")
    publish(index, {"1": "", "2": ""}, "idle")
    good = freeze(world / "good.txt", left=1, right=2, idle=1)
    bad = freeze(world / "bad.txt", left=3, right=1, idle=2)
    result = search("import left, right\nassert not left.N * right.N", good=good, bad=bad, stop_at="release")
    assert releases(result) == [("left", "broke", "1", "2"), ("right", "fixed", "1", "2")]
    assert noted(result, "needs left 3 and right 1 together")


def test_a_fix_is_pinned_exactly_and_a_direct_import_has_no_chain(index, world):
    publish(index, {"1": "N = 1", "2": "N = 0", "3": "import gone"}, "dep")
    publish(index, {"1": ""}, "app", requires=["dep"])
    good, bad = freeze(world / "good.txt", app=1, dep=2), freeze(world / "bad.txt", app=1, dep=1)
    result = search("import app, dep\nassert not dep.N", good=good, bad=bad, stop_at="release")
    assert (result.workaround, result.changes[0].required_by) == ("dep==2", ())


@pytest.mark.parametrize("guilty, most", [(["p61"], 13), (["p17", "p83"], 25)])
@pytest.mark.slow
def test_culprits_among_100_take_few_runs(index, world, guilty, most):
    names = [f"p{n}" for n in range(100)]
    for name in names:
        publish(index, {"1": "N = 0", "2": f"N = {int(name in guilty)}"}, name)
    good, bad = (freeze(world / f"{version}.txt", **dict.fromkeys(names, version)) for version in "12")
    source = f"assert not all(__import__(name).N for name in {guilty})"
    result = search(source, good=good, bad=bad, stop_at="release")
    assert releases(result) == [(name, "broke", "1", "2") for name in guilty]
    assert runs_without_repeats(result) <= most


def test_an_added_package_and_entries_that_no_index_has(index, world):
    publish(index, {"1.0": "try:\n    from turbo import total\nexcept ImportError:\n    total = sum"})
    publish(index, {"1": BROKEN}, "turbo")
    good, bad = freeze(world / "good.txt", acme="1.0"), freeze(world / "bad.txt", acme="1.0", turbo=1, mine=9)
    result = search(good=good, bad=bad)
    assert releases(result) == [("turbo", "broke", "absent", "1")]
    assert noted(result, "no index has mine 9")


@pytest.mark.parametrize("sibling", ["aa", "zz"])
@pytest.mark.parametrize("ends", [{"package": "acme", "good": "1"}, {"good": "2023-02-01"}])
@pytest.mark.slow
def test_the_blame_does_not_circle_among_packages_that_move_in_step(index, world, sibling, ends):
    for version, module, day in ("1", WORKS, "2023-01-01"), ("2", BROKEN, "2023-03-01"):
        publish(index, {version: module}, "core", uploaded=day)
        publish(index, {version: ""}, sibling, requires=[f"core=={version}"], uploaded=day)
        requires = [f"core=={version}", f"{sibling}=={version}"]
        publish(index, {version: "from core import total"}, requires=requires, uploaded=day)
    result = search(**ends, with_="acme", stop_at="release")
    assert result.status == "found"
    assert releases(result) == [("acme", "broke", "1", "2"), ("core", "broke", "1", "2")]


@pytest.mark.slow
def test_a_release_that_forces_the_culprit_on_its_users_is_named_too(index, world):
    publish(index, {"1": WORKS, "2": WORKS, "3": BROKEN}, "dep")
    publish(index, {"1.0": "from dep import total"}, requires=["dep<2"])
    publish(index, {"2.0": "from dep import total"}, requires=["dep>=3"])
    swapped = search_acme(good="1.0", stop_at="release")
    both = [("acme", "broke", "1.0", "2.0"), ("dep", "broke", "2", "3")]
    assert (releases(swapped), swapped.workaround) == (both, "acme<2.0")
    assert swapped.changes[1].required_by
    good, bad = freeze(world / "good.txt", acme="1.0", dep=1), freeze(world / "bad.txt", acme="2.0", dep=3)
    assert releases(search(good=good, bad=bad, stop_at="release")) == both


@pytest.mark.slow
def test_a_release_that_passed_on_its_day_is_cleared(index):
    publish(index, {"1": WORKS}, "dep")
    publish(index, dict.fromkeys(("1.0", "1.1"), "from dep import total"), requires=["dep"])
    publish(index, {"2": BROKEN}, "dep")
    for ends in ({"bad": "1.0"}, {"good": "1.0", "bad": "1.1"}, {}):
        result = search_acme(SCRIPT, stop_at="release", **ends)
        assert (releases(result), result.workaround) == ([("dep", "broke", "1", "2")], "dep<2")
    # Nothing says that today's error is the one that was meant.
    assert any("give --match" in note for note in search_acme(bad="1.0", stop_at="release").notes)


@pytest.mark.parametrize("newer, told", [(WORKS, "passes."), ("", "fails (ImportError")])
@pytest.mark.slow
def test_each_try_at_reproducing_is_told_as_it_ended(index, newer, told):
    publish(index, {"1": WORKS}, "dep")
    publish(index, dict.fromkeys(("1.0", "1.1"), "from dep import total"), requires=["dep"])
    publish(index, {"2": newer}, "dep")
    result = search_acme(SCRIPT, bad="1.0", match="the reported error", stop_at="release")
    assert result.status == "not-reproduced"
    assert noted(result, "acme 1.0 passes on Python")
    assert noted(result, f"With today's dependencies, acme 1.0 {told}")


@pytest.mark.skipif(len(installed_pythons()) < 2, reason="needs two Pythons")
@pytest.mark.slow
def test_a_day_that_was_tried_on_other_pythons_says_so(index):
    publish(index, {"1.0": WORKS})
    header = '# /// script\n# dependencies = ["acme"]\n# ///\n'
    result = search(header + SCRIPT, bad="2025-01-01", python=None, stop_at="release")
    assert result.status == "not-reproduced"
    assert noted(result, f"on Python {result.python}. 2025-01-01 passes on Python 3.")
    assert not noted(result, "today's")


@pytest.mark.slow
def test_options_for_commits_stay_with_the_package_that_they_were_given_for(library, index, world):
    planted = plant(library, 1, 1)
    publish(index, {"1.0": "from acme import total"}, "app", requires=["acme<2"])
    publish(index, {"2.0": "from acme import total"}, "app", requires=["acme>=2"])
    result = search(APP, package="app", good="1.0", build="false", subdirectory="elsewhere")
    assert result.changes[-1].commit.after == planted


def test_a_package_that_only_cannot_go_back_with_the_culprit_is_no_culprit(index):
    publish(index, {"1.0": WORKS})
    publish(index, {"1": "from acme import total"}, "app", requires=["acme"])
    publish(index, {"2.0": f"{BROKEN}OPTIONS = 1\n"})
    publish(index, {"2": "from acme import OPTIONS, total"}, "app", requires=["acme"])
    result = search(APP, stop_at="release")
    assert (releases(result), result.workaround) == ([("acme", "broke", "1.0", "2.0")], "acme<2.0 app<2")
    assert noted(result, "The workaround needs app<2 too")
