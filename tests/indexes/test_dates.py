"""A dated resolution gives what was there on that day."""

import tarfile

import pytest

from firstbad.envs.recipe import Untestable
from scenes import BROKEN, WORKS, publish, releases, search


def list_all(index, name, uploads, yanked=()):
    for version, day in uploads.items():
        index.publish(name, version, {}, uploaded=day, yanked=version in yanked)


@pytest.mark.parametrize(
    ("day", "wanted", "version"),
    [
        ("2023-02-15", "dep", "1.0"),
        ("2023-03-01", "dep", "2.0"),
        ("2023-03-20", "dep", "2.1"),
        ("2023-03-20", "dep<2.1", "2.0"),
        ("2023-03-20", "dep<2", "1.1"),
        ("2023-04-02", "dep", "2.2"),
        ("2023-04-02", "dep<2.2", "1.1"),  # replaced, and so yanked by then
        ("2023-04-02", "dep>=2,<2.2", "2.1"),  # but nothing else will do
        ("2023-05-02", "dep", "3.0"),
        ("2024-05-02", "dep", "2.2"),  # never replaced, but hardly left for a year
        (None, "dep", "2.2"),
    ],
)
def test_a_release_that_was_yanked_since_was_there_on_its_day(index, resolved, day, wanted, version):
    days = {"1.0": "01-01", "2.0": "03-01", "2.1": "03-10", "1.1": "03-15", "2.2": "04-01", "3.0": "05-01"}
    list_all(index, "dep", {v: f"2023-{d}" for v, d in days.items()}, yanked=("2.0", "2.1", "3.0"))
    index.publish("app", "1", {}, requires=[wanted], uploaded="2023-01-01")
    assert resolved("app", day=day) == {"app": "1", "dep": version}


def test_a_release_that_needed_a_yanked_one_is_not_passed_over(index, resolved):
    list_all(index, "dep", {"1": "2023-01-01"}, yanked=["1"])
    list_all(index, "app", {"1": "2023-01-01"})
    index.publish("app", "2", {}, requires=["dep[fast]; python_version > '3'"], uploaded="2023-01-02")
    assert resolved("app", day="2023-01-05") == {"app": "2", "dep": "1"}


def test_only_pages_in_doubt_are_read_beside_uv(index, resolved):
    list_all(index, "dep", {"1": "2023-01-01", "2": "2023-02-01"})
    assert (resolved("dep", day="2023-01-05"), index.requests.count("/simple/dep/")) == ({"dep": "1"}, 1)


def test_a_conflict_among_many_packages_is_reported(index, resolved):
    names = [f"dep{n}" for n in range(12)]
    for name, following in zip(names, [*names[1:], "kitbuild>=2"], strict=True):
        index.publish(name, "1", {}, requires=[following], uploaded="2023-01-01")
    with pytest.raises(Untestable, match="No solution"):
        resolved("dep0", "kitbuild" + ",".join(f"!={n}" for n in range(2, 60)), day="2023-01-05")


def test_a_numbering_mistake_stays_yanked(index, resolved):
    list_all(index, "dep", {"0.1": "2023-01-01", "9.0": "2023-01-02", "0.2": "2023-01-03"}, yanked=["9.0"])
    assert resolved("dep", day="2023-01-05") == {"dep": "0.2"}


@pytest.mark.parametrize("day", [None, "2025-01-01"])
def test_a_held_pin_stays_although_it_is_yanked(index, resolved, day):
    list_all(index, "dep", {"1": "2023-01-01", "2": "2023-01-02", "3": "2023-01-03"}, yanked=["2"])
    list_all(index, "new", {"1": "2023-01-01"})
    assert resolved("dep", "new", day=day, held={"dep": "2"}) == {"dep": "2", "new": "1"}


def test_a_yanked_dependency_is_found_guilty(index, world):
    index.publish("dep", "1.0", {"dep.py": WORKS}, uploaded="2024-01-01")
    index.publish(
        "acme", "1.0", {"acme.py": "from dep import total"}, requires=["dep"], uploaded="2024-01-02"
    )
    index.publish("dep", "2.0", {"dep.py": BROKEN}, uploaded="2024-02-01", yanked="It cannot add")
    index.publish("dep", "2.1", {"dep.py": WORKS}, uploaded="2024-03-01")
    header = '# /// script\n# dependencies = ["acme"]\n# ///\nimport acme\nacme.total([])\n'
    result = search(header, package=None, good="2024-01-15", bad="2024-02-15", stop_at="release")
    assert releases(result)[0] == ("dep", "broke", "1.0", "2.0")


def test_packages_without_upload_times_resolve_as_of_today_and_the_others_do_not(index, another, resolved):
    private = another(html=True)
    index.publish("app", "1", {}, uploaded="2022-01-01")  # uv would fall back on this one
    index.publish("app", "2", {}, requires=["My.Dep"], uploaded="2023-01-01")
    list_all(index, "dated", {"1": "2023-01-01", "2": "2024-01-01"})
    for version in ("1", "2"):
        private.publish("My.Dep", version, {}, requires=["deeper", "dated"])
    private.publish("deeper", "1", {})
    pins = {"app": "2", "my-dep": "2", "deeper": "1", "dated": "1"}
    assert resolved("app", day="2023-06-01", index=(private.url,)) == pins
    assert resolved("app", day="2023-06-01", index=(private.url,), offline=True) == pins
    assert resolved("app", day="2023-06-01", index=(private.url,), held={"my-dep": "1"})["my-dep"] == "1"


@pytest.mark.parametrize(("day", "version"), [("01", "1+cpu"), ("02", "2+cpu"), ("04", "4+cpu")])
def test_where_some_files_have_upload_times_they_date_the_others(index, resolved, day, version):
    index.pytorch = True
    list_all(index, "dep", {"1+cpu": False, "2+cpu": False, "3+cpu": "2024-03-01", "4+cpu": False})
    index.publish("dep", "2", {}, tag="py3-none-win32", uploaded="2024-02-01")
    assert resolved("dep", day=f"2024-{day}-15") == {"dep": version}


def test_a_search_has_a_dependency_without_upload_times(index, another, world):
    private = another(html=True)
    private.publish("dep", "1", {"dep.py": ""})
    publish(index, {"1.0": WORKS, "1.1": BROKEN, "1.2": BROKEN}, requires=["dep"])
    result = search(good="1.0", bad="1.1", index=[private.url], as_of="2024-06-01", stop_at="release")
    assert releases(result) == [("acme", "broke", "1.0", "1.1")]


def test_a_source_archive_that_uv_cannot_read_is_no_outage(tmp_path, index, resolved):
    with tarfile.open(archive := tmp_path / "old-1.0.tar.gz", "w:gz") as tar:
        for name in ("one/setup.py", "two/setup.py"):
            tar.addfile(tarfile.TarInfo(name))
    index.publish_file(archive)
    with pytest.raises(Untestable):
        resolved("old")
