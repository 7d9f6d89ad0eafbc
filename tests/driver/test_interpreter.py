"""Interpreters and virtual environments as ends of any search."""

import pytest

from firstbad.tasks.check import check_case
from kit.fakes import FakeWorld

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13")
SCRIPT = "import acme\nassert acme.works"
UNTIL_3_11 = "works = probe.recipe.python in ('3.9', '3.10', '3.11')"


@pytest.fixture(autouse=True)
def venvs(tmp_path, monkeypatch):
    """Each is named after its Python and its version of acme, as `3.9-1.0`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    for python in ("3.9", "3.13"):
        for version in ("1.0", "1.2"):
            info = tmp_path / f"on-{python}-{version}/lib/python{python}/site-packages/acme.dist-info"
            info.mkdir(parents=True)
            (info / "METADATA").write_text(f"Name: acme\nVersion: {version}\n")


def search(modules, script=SCRIPT, files=({}, {}, {}), **ends):
    world = FakeWorld(PYTHONS)
    for n, (module, file) in enumerate(zip(modules, files, strict=True)):
        world.release("acme", f"1.{n}", module, **file)
    result = world.search(script, with_=["acme"] * ("acme" in script), stop_at="release", **ends)
    changes = (f"{c.package} {c.direction} {c.release.before}..{c.release.after}" for c in result.changes)
    return ", ".join([result.status, *changes]), " ".join(result.notes)


@pytest.mark.parametrize(
    "ends",
    [
        {"good": "python3.9", "bad": "python3.13"},
        {"good": "python3.10"},
        {"bad": "python3.13"},
        {"good": "on-3.9-1.0", "bad": "on-3.13-1.2"},
        {"good": "on-3.9-1.2", "bad": "on-3.13-1.2"},
    ],
    ids=str,
)
def test_the_interpreter_is_blamed(ends):
    answer, notes = search([UNTIL_3_11] * 3, **ends)
    assert answer == "found, python broke 3.11..3.12" and "The interpreter is to blame" in notes


def test_a_script_needs_no_requirements_for_that():
    answer, _ = search([""] * 3, f"{UNTIL_3_11}\nassert not works", good="python3.13", bad="python3.9")
    assert answer == "found, python fixed 3.11..3.12"


@pytest.mark.parametrize("good", ["on-3.9-1.0", "on-3.13-1.0"])
def test_a_package_is_blamed_though_the_pythons_differ(good):
    answer, _ = search(["works = 1", "works = 0", "works = 0"], good=good, bad="on-3.13-1.2")
    assert answer == "found, acme broke 1.0..1.1"


def test_a_release_that_only_the_newer_python_gets_is_blamed():
    files = ({}, {}, {"requires_python": ">=3.12"})
    answer, _ = search(
        ["works = 1", "works = 1", "works = 0"], files=files, good="python3.9", bad="python3.13"
    )
    assert answer == "found, acme broke 1.1..1.2"


def test_neither_is_blamed_where_they_cannot_be_changed_apart():
    files = ({"requires_python": "<3.12"}, *[{"requires_python": ">=3.12"}] * 2)
    answer, notes = search([UNTIL_3_11] * 3, files=files, good="python3.9", bad="python3.13")
    assert answer == "inconclusive" and "cannot run the same versions of acme" in notes


def checked(world, stored, script=SCRIPT, **options):
    with world.session(script, stop_at="release", **options) as session:
        one = check_case(session, stored)
        session.runner.finish()
    return one, [f"{change.package} {change.direction} {change.release.after}" for change in one.changes]


@pytest.mark.parametrize("mended", ["acme", "base"])
@pytest.mark.parametrize("ends", [("python3.9", "python3.13"), ("python3.13", "python3.9")], ids=str)
def test_a_check_follows_the_packages_on_the_python_that_failed(ends, mended):
    world, (good, bad) = FakeWorld(PYTHONS), ends
    world.release("base", "2.0", f"works = probe.recipe.python != {bad.removeprefix('python')!r}")
    world.release("acme", "1.0", "from base import works", ["base"])
    stored = world.search(SCRIPT, with_=["acme"], good=good, bad=bad)
    assert [change.package for change in stored.changes] == ["python"]
    assert checked(world, stored, with_=["acme"])[0].state == "unchanged"
    world.release(mended, "3.0", "works = True")
    one, changes = checked(world, stored, with_=["acme"])
    assert (one.state, changes) == ("changed", [f"{mended} fixed 3.0"])
    again, _ = checked(world, one.result, with_=["acme"])
    assert (again.state, again.result.newest) == ("unchanged", one.result.newest)


def test_a_check_of_the_interpreter_alone_is_skipped():
    world, script = FakeWorld(PYTHONS), f"{UNTIL_3_11}\nassert works"
    one, _ = checked(world, world.search(script, good="python3.9", bad="python3.13"), script)
    assert (one.state, "requires no package" in one.reason) == ("skipped", True)
