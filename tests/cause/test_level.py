"""The cause as a user meets it: through the whole story, on fakes and then on real installs."""

import json
import os
import subprocess
import sysconfig
import zipfile

import pytest

import firstbad
from firstbad import events
from firstbad.driver.levels import cause as level
from firstbad.driver.story import investigate
from firstbad.errors import InputError
from kit import Library
from kit.fakes import FakeWorld
from scenes import GENERATED

SOURCE = "def price():\n    return {price}\n\n\ndef label():\n    return {label!r}\n"
SCRIPT = "import acme\nacme.label()\nassert acme.price() == 1, 'wrong price'\n"
ENDS = {"package": "acme", "good": "1.0", "bad": "1.1"}
INIT = "acme/__init__.py"


def module(price, label="a"):
    return SOURCE.format(price=price, label=label)


def places(change):
    assert change.cause.status == "proven", change.cause
    return [(part.file, part.name, part.lines) for part in change.cause.parts]


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """1.1 breaks the price, and 1.2 repairs it."""
    monkeypatch.chdir(tmp_path)
    world = FakeWorld()
    for version, source in (("1.0", module(1)), ("1.1", module(2, "b")), ("1.2", module("2 - 1", "c"))):
        world.release("acme", version, source)
    return world


def test_a_break_and_its_fix_each_have_a_cause_and_no_suspects(fake):
    result = fake.search(SCRIPT, package="acme", bad="1.1", find="both")
    assert [places(change) for change in result.changes] == [[(INIT, "price", (2, 2))]] * 2
    assert all(change.cause.brings_failure and not change.suspects for change in result.changes)
    assert 0 < sum(change.cause.runs for change in result.changes) < result.runs == len(fake.probes)


@pytest.mark.parametrize("stop_at", ["release", "commit"])
def test_it_is_not_searched_where_the_search_stops_above(fake, stop_at):
    (change,) = fake.search(SCRIPT, **ENDS, stop_at=stop_at).changes
    assert change.cause is None and not any(probe.recipe.put_back for probe in fake.probes)


def test_a_spent_budget_leaves_the_answer_and_its_leads_unless_the_user_insists(fake, monkeypatch):
    monkeypatch.setattr(level, "LEAST_RUNS", 0)
    monkeypatch.setattr(level, "SECONDS", 0)
    result = fake.search(SCRIPT, **ENDS)
    (change,) = result.changes
    assert (result.status, change.cause.status, change.cause.parts) == ("found", "unknown", ())
    assert "price" in [suspect.function for suspect in change.suspects]
    assert places(fake.search(SCRIPT, **ENDS, stop_at="cause").changes[0])


@pytest.mark.parametrize(("seconds", "status"), [(0.3, "proven"), (30, "unknown")])
def test_quick_runs_get_more_mixtures_than_slow_ones(nowhere, seconds, status):
    world, names = FakeWorld(seconds=seconds), [f"f{n}" for n in range(24)]
    for version, value in (("1.0", 0), ("1.1", 1)):
        world.release("acme", version, "".join(f"def {name}():\n    return {value}\n" for name in names))
    script = f"import acme\nassert not any([getattr(acme, name)() for name in {names[::2]}])"
    script += f" + 0 * sum(getattr(acme, name)() for name in {names})"
    cause = world.search(script, **ENDS).changes[0].cause
    assert cause.status == status
    assert cause.runs > 44 if status == "proven" else level.LEAST_RUNS <= cause.runs < level.LEAST_RUNS + 5


def test_the_boundary_is_told_first_and_a_killed_search_repeats_no_mixture(fake):
    heard = []

    def listener(event):
        heard.append(event)
        if isinstance(event, events.Observed) and event.step.purpose == "proof":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), fake.session(SCRIPT, listener, **ENDS) as session:
        investigate(session)
    first = next(
        n
        for n, event in enumerate(heard)
        if isinstance(event, events.Observed) and event.step.level == "cause"
    )
    told = [event.change for event in heard[:first] if isinstance(event, events.Confirmed)]
    assert {change.release.after for change in told} == {"1.1"}
    before = {probe.recipe.key for probe in fake.probes if probe.recipe.put_back}
    fake.probes.clear()
    assert places(fake.search(SCRIPT, **ENDS).changes[0])
    assert len([probe for probe in fake.probes if probe.recipe.key in before]) <= 1  # the proof's own


@pytest.mark.parametrize("in_a_fork", ["a()", "2", "1 / 0"])
def test_a_fork_that_cures_or_fails_by_itself_is_seen_through(tmp_path, monkeypatch, in_a_fork):
    monkeypatch.chdir(tmp_path)
    world = FakeWorld(seconds=1)
    source = "import dep\ndef a():\n    return {0}\ndef b():\n    return {0}\n"
    source += f"def price():\n    return {in_a_fork} if probe.preload and probe.recipe.put_back else b()\n"
    world.release("dep", "1")
    world.release("acme", "1.0", source.format(1), ["dep"])
    world.release("acme", "1.1", source.format(2), ["dep"])
    (change,) = world.search("import acme\nassert acme.price() == 1", **ENDS).changes
    assert places(change) == [(INIT, "b", (5, 5))]
    assert any(probe.preload and probe.recipe.put_back for probe in world.probes)


@pytest.mark.parametrize(("in_a_fork", "unforked"), [("{0}", 0), ("1 / 0", 2)])
def test_the_two_sides_are_traced_in_forks_unless_that_changes_the_outcome(
    tmp_path, monkeypatch, in_a_fork, unforked
):
    monkeypatch.chdir(tmp_path)
    world = FakeWorld(seconds=1, traces=False)  # or the traces of the ends would do
    source = f"import dep\ndef price():\n    return {in_a_fork} if probe.preload and probe.trace else {{0}}\n"
    world.release("dep", "1")
    for version, price in (("1.0", 1), ("1.1", 2)):
        world.release("acme", version, source.format(price), ["dep"])
    result = world.search("import acme\nassert acme.price() == 1", **ENDS)
    assert places(result.changes[0]) == [(INIT, "price", (3, 3))]
    assert sum(probe.trace and not probe.preload for probe in world.probes[2:]) == unforked


def test_a_flaky_failure_has_a_cause_only_on_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = FakeWorld()
    world.release("acme", "1.0", module(1))
    world.release("acme", "1.1", module("1 + (chance.random() < 0.5)", "b"))
    assert world.search(SCRIPT, **ENDS, flaky=True).changes[0].cause is None
    assert places(world.search(SCRIPT, **ENDS, flaky=True, stop_at="cause").changes[0])[0][1] == "price"


def test_the_lines_are_shown_but_not_stored_and_the_patch_cures_the_release(library, index, script, firstbad):
    library.commit(module=module(1))
    library.release("1.0")
    culprit = library.commit(module=module("1 + 41", "b"))
    library.commit(module="import os\n\n\n" + module("1 + 41", "c"))
    library.release("1.1", repository=library.url)
    case = script(SCRIPT)
    done = firstbad(
        "run",
        case,
        "--package",
        "acme",
        "--good",
        "1.0",
        "--repo",
        library.path,
        "--write-patch",
        "fix.patch",
    )
    assert done.code == 0 and "+    return 1 + 41" in done.out and "It cures acme 1.1" in done.err
    assert done.err.index(f"broke in 1.1, at {culprit[:10]}") < done.err.index("for the cause")
    stored = (case.parent / "results" / "case.json").read_text()
    (change,) = json.loads(stored)["changes"]
    assert change["cause"]["parts"] == [{"file": INIT, "name": "price", "lines": [2, 2]}]
    assert (change["commit"]["after"], change["cause"]["commit"]) == (culprit, None)
    assert "1 + 41" not in stored and "fix.patch" not in stored
    assert "+    return 1 + 41" in firstbad("report", "--markdown", "case").out

    site = case.parent.parent / "site"
    with zipfile.ZipFile(next(index.folder.rglob("acme-1.1-*.whl"))) as wheel:
        wheel.extractall(site)
    printed = done.err[done.err.index("patch -p1") :].splitlines()[0]
    subprocess.run(f"python() {{ echo '{site}'; }}; {printed} --fuzz=0", shell=True, cwd="/", check=True)
    assert (site / INIT).read_text() == "import os\n\n\n" + module(1, "c")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"write_patch": "fix.patch", "stop_at": "release"}, "--stop-at cause"),
        ({"write_patch": "nowhere/fix.patch"}, "folder that exists"),
        ({"write_patch": "case.py"}, "over the script"),
    ],
)
def test_a_patch_that_cannot_be_written_is_refused_at_once(script, options, advice):
    with pytest.raises(InputError, match=advice):
        firstbad.run(script(SCRIPT), **ENDS, **options)


def test_a_command_finds_a_data_file_and_leaves_the_cached_installs_alone(index, script):
    reader = "import pkgutil\nprice = lambda: int(pkgutil.get_data('acme', 'price'))\nlabel = str\n"
    for version, price in (("1.0", "1"), ("1.1", "2")):
        index.publish("acme", version, {INIT: reader, "acme/price": price, "acme/notes": version})
    script(SCRIPT)
    for _ in range(2):  # the ends are run again, in the same installs
        result = firstbad.run(command=["python", "case.py"], **ENDS, jobs=2)
        assert (places(result.changes[0]), result.notes[1:]) == ([("acme/price", None, (1, 1))], ())


def test_a_c_extension_is_a_part_and_its_call_is_named(tmp_path, index, script):
    source = """#include <Python.h>
    static PyObject *price(PyObject *self, PyObject *none) { return PyLong_FromLong(PRICE); }
    static PyMethodDef methods[] = {{"price", price, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "acme._c", 0, -1, methods};
    PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&module); }"""
    for version, price in (("1.0", 1), ("1.1", 2)):
        flags = [f"-DPRICE={price}", f"-I{sysconfig.get_path('include')}", "-shared", "-fPIC", "-xc", "-"]
        subprocess.run(
            [os.environ.get("CC", "cc"), *flags, "-o", tmp_path / "c.so"], input=source.encode(), check=True
        )
        files = {
            INIT: f"from ._c import price\ndef label():\n    return {price}\n",
            "acme/_c.so": (tmp_path / "c.so").read_bytes(),
        }
        index.publish("acme", version, files)
    heard = []
    python = sysconfig.get_python_version()
    (change,) = firstbad.run(
        script(SCRIPT), **ENDS, python=python, write_patch="fix.patch", listener=heard.append
    ).changes
    assert (places(change), change.cause.call, change.suspects) == (
        [("acme/_c.so", None, None)],
        "acme._c.price",
        (),
    )
    assert "binary file" in heard[-1].text and not os.path.exists("fix.patch")  # noqa: PTH110


@pytest.mark.parametrize("find", ["break", "fix"])
def test_a_repository_that_never_builds_still_names_the_commit(tmp_path, index, script, find):
    library = Library(tmp_path / "acme", index=index)
    broken = library.read(library.pyproject).replace('build-backend = "kitbuild"', 'build-backend = "absent"')
    was, now = (1, 2) if find == "break" else (2, 1)
    library.commit({library.pyproject: broken}, module=module(was))
    library.release("1.0", files=GENERATED)
    for price, label in ((f"{was} + 0", "a"), (f"{was} + 0", "b"), (f"{was} * 1", "b")):
        library.commit(module=module(price, label))
    culprit = library.commit(module=module(now, "c"))
    library.commit(module=module(f"{now} + 0", "d"))
    library.release("1.1", files=GENERATED)
    good, bad = ("1.0", "1.1") if find == "break" else ("1.1", "1.0")
    result = firstbad.run(script(SCRIPT), package="acme", good=good, bad=bad, repo=str(library.path))
    (change,) = result.changes
    assert (places(change), change.cause.commit) == ([(INIT, "price", (2, 2))], culprit)
    assert not (change.commit and change.commit.after)


def test_commits_with_no_packaging_have_a_cause(tmp_path, script):
    library = Library(tmp_path / "acme", backend=None, layout="flat")
    good, bad = library.commit(module=module(1)), library.commit(module=module(2, "b"))
    result = firstbad.run(script(SCRIPT), package="acme", good=good, bad=bad, repo=str(library.path))
    assert places(result.changes[0]) == [(INIT, "price", (2, 2))]
