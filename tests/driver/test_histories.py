"""Messy histories: the right commit, or exactly what could not be decided."""

import pytest

from firstbad import InputError
from firstbad.git.client import Git
from firstbad.git.placing import place
from firstbad.git.repository import Repository
from firstbad.index.releases import Published
from kit import Library
from scenes import (
    BROKEN,
    REWORDED,
    UNIMPORTABLE,
    WORKS,
    culprit,
    noted,
    plant,
    probed,
    publish,
    releases,
    runs_without_repeats,
    search,
)


def test_a_steady_failure_in_128_commits_takes_11_runs(library):
    good = library.commit(module=WORKS)
    library.commits(90)
    planted = library.commit(module=BROKEN)
    library.commits(37)
    result = search(good=good, bad="main", repo=str(library.path), stop_at="commit")
    assert (culprit(result), result.changes[0].release) == (planted, None)
    assert runs_without_repeats(result) <= 11


@pytest.mark.slow
def test_a_release_and_a_branch_mix(library):
    library.commit(module=WORKS)
    for version in ("1.0", "1.1", "1.2"):
        library.release(version, repository=library.url)
    planted = library.commit(module=BROKEN)
    library.commits(2)
    result = search(good="1.0", bad="main")
    assert (culprit(result), result.changes[0].release) == (planted, None)
    assert culprit(search(bad=planted[:9])) == planted


@pytest.mark.slow
def test_the_merge_is_named_and_first_parent_stops_there(library):
    library.commit(module=WORKS)
    library.release("1.0", tag="rel_1_0", annotated=True, repository=library.url)
    library.branch("topic")
    library.commits(3, "topic")
    planted = library.commit(module=BROKEN, branch="topic")
    library.commits(2, "topic")
    library.commits(4)
    merge = library.merge("topic", "Merge pull request #7 from someone/topic")
    library.release("2.0", tag="acme-2.0", repository=library.url)
    result = search()
    origin = result.changes[0].origin
    assert (culprit(result), origin.merge, origin.pull_request) == (planted, merge, 7)
    assert culprit(search(first_parent=True)) == merge


def test_a_merge_of_two_passing_parents(library):
    module = "from acme import a, b\ndef total(items):\n    return sum(items) + a.N * b.N\n"
    library.commit({"src/acme/a.py": "N = 0", "src/acme/b.py": "N = 0"}, module=module)
    library.release("1.0")
    library.branch("topic")
    parents = {
        library.commit({"src/acme/a.py": "N = 1"}),
        library.commit({"src/acme/b.py": "N = 1"}, branch="topic"),
    }
    merge = library.merge("topic")
    library.release("2.0")
    result = search(repo=library.url)
    assert culprit(result) == merge
    assert {step.candidate for step in probed(result, purpose="confirmation")} == {merge, *parents}


def test_a_bad_merge_base_is_run_not_assumed(library):
    library.commit(module=WORKS)
    library.commits(3)
    planted = library.commit(module=BROKEN)
    library.commits(3)
    library.branch("stable")
    library.commit(module=WORKS, branch="stable")
    library.release("1.0", branch="stable")
    library.commits(3)
    library.release("2.0")
    assert culprit(search(repo=str(library.path))) == planted


def test_a_cherry_pick_names_its_original_and_its_fix_is_found_on_main(library):
    library.commit(module=WORKS)
    library.release("1.0")
    library.branch("stable")
    library.commits(2)
    original = library.commit(module=BROKEN)
    picked = library.cherry_pick(original, "stable")
    library.release("1.1", branch="stable")
    library.commits(2)
    fix = library.commit(module=WORKS)
    library.release("2.0")
    broke, fixed = search(bad="1.1", find="both", repo=str(library.path)).changes
    assert (broke.commit.after, broke.origin.picked_from) == (picked, original)
    assert (fixed.direction, fixed.commit.after) == ("fixed", fix)


@pytest.mark.slow
def test_a_bug_that_came_went_and_came_back(library):
    library.commit(module=WORKS)
    library.release("1.0")
    library.commit(module=BROKEN)
    library.commits(12)
    library.commit(module=WORKS)
    planted = library.commit(module=BROKEN)
    library.release("2.0")
    assert culprit(search(repo=str(library.path))) == planted
    assert culprit(search(repo=str(library.path), no_shortcuts=True)) == planted


@pytest.mark.parametrize("repairable", [True, False])
@pytest.mark.slow
def test_a_broken_stretch_over_the_culprit_is_seen_through_or_narrows(library, repairable):
    library.commit(module=WORKS)
    library.release("1.0")
    last_good = library.commits(4)[-1]
    damage = UNIMPORTABLE if repairable else "import sys\nsys.exit(125)\n"
    stretch = [library.commit(module=damage + WORKS), *library.commits(20)]
    planted = library.commit(module=damage + BROKEN)
    stretch += [planted, *library.commits(20), library.commit(module=BROKEN)]
    library.commits(4)
    library.release("2.0")
    result = search(repo=str(library.path), stop_at="commit")
    if repairable:
        assert culprit(result) == planted
        return
    commit = result.changes[0].commit
    assert (result.status, commit.before, commit.after) == ("narrowed", last_good, None)
    assert list(commit.candidates) == stretch
    assert runs_without_repeats(result) < 25


@pytest.mark.slow
def test_an_error_that_changes_on_the_way_names_both_releases(library):
    planted = plant(library, 2, 2, bug=REWORDED)
    library.commits(2)
    library.commit(module=BROKEN)
    library.release("3.0", repository=library.url)
    result = search(good="1.0")
    assert (culprit(result), result.changes[0].release.error_changed_at) == (planted, "3.0")
    assert releases(result) == [("acme", "broke", "1.0", "2.0")]


def test_a_feature_that_never_worked(library):
    library.release("1.0")
    library.commits(3)
    planted = library.commit(module=BROKEN)
    library.release("2.0")
    result = search(repo=str(library.path))
    assert (culprit(result), result.changes[0].direction) == (planted, "appeared")


def test_releases_with_no_tag_or_a_wrong_one(library):
    library.commit(module=WORKS)
    library.release("1.0", tag=None)
    library.commits(3)
    library.tag("v2.0")
    planted = library.commit(module=BROKEN)
    library.commits(2)
    library.release("2.0", tag=None)
    result = search(repo=str(library.path))
    assert culprit(result) == planted
    assert noted(result, "acme 1.0 has no tag") and noted(result, "does not match its tag v2.0")


@pytest.mark.slow
def test_a_wheel_that_fails_while_its_commit_passes(library):
    library.commit({"src/acme/sums.py": WORKS}, module="from acme.sums import total")
    library.release("1.0")
    library.commits(3)
    library.release("2.0", files={"acme/sums.py": None})
    result = search(repo=str(library.path))
    assert (result.status, result.changes[0].commit) == ("found", None)
    assert noted(result, "packaging fault")


def test_the_users_clone_is_not_touched(library):
    plant(library, 2, 2)

    def state():
        return {path: path.stat().st_mtime_ns for path in library.path.rglob("*")}

    before = state()
    assert culprit(search(repo=str(library.path)))
    assert state() == before


def test_a_maintainers_own_checkout_needs_no_package_or_repo(library, monkeypatch):
    library.commit(module=WORKS)
    library.release("1.0")
    planted = library.commit(module=BROKEN)
    library.commits(2)
    monkeypatch.chdir(library.path)
    assert culprit(search(package=None, good="1.0")) == planted


def test_an_empty_file_breaks_the_tie_between_untagged_commits(library):
    library.commit(module=WORKS)
    released = library.commit({f"{library.package}/extra/__init__.py": ""})
    repository = Repository(Git(library.path / ".git"))
    files = {path[4:]: blob for path, blob in repository.tree(released).items() if path.startswith("src/")}
    assert place(repository, Published("1.0", ()), files).sha == released


def test_a_commit_is_never_stored_as_a_release(library):
    library.commit(module=WORKS)
    tagged = library.release("1.0")
    shas = [*library.commits(2), library.commit(module=BROKEN), *library.commits(2)]
    result = search(good="1.0", bad="main", repo=str(library.path), stop_at="release")
    (change,) = result.changes
    assert (result.status, change.release) == ("narrowed", None)
    assert (change.commit.before, change.commit.candidates) == (tagged, tuple(shas))


@pytest.mark.parametrize("asked", [{"good": "first"}, {"good": "1.0"}, {}])
def test_a_strangers_package_of_the_checkouts_name_is_never_run(index, world, tmp_path, monkeypatch, asked):
    mark, own = tmp_path / "ran", Library(tmp_path / "own")
    publish(index, dict.fromkeys(("1.0", "9.9"), f"open({str(mark)!r}, 'w')\n{BROKEN}"))
    own.commit(module=WORKS)
    own.tag("first", own.release("1.0"))
    planted = own.commit(module=BROKEN)
    monkeypatch.chdir(own.path)
    assert culprit(search(package=None, stop_at="commit", **asked)) == planted
    assert not mark.exists()


def test_a_package_that_only_has_an_imports_name_is_not_installed(index, world):
    index.publish("acme", "1.0", {"something_else.py": ""})
    with pytest.raises(InputError, match="with acme in it"):
        search(package=None)
