"""`firstbad shrink`: its sides and its header on fakes, and a few real runs of the command."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstbad as api
from firstbad.cases.case import load_case
from firstbad.cases.header import read_header, without_header, write_header
from firstbad.errors import FirstbadError, InputError
from firstbad.tasks.shrink import shrink_case
from kit.fakes import FakeWorld
from kit.notebooks import write_notebook
from scenes import BROKEN, UNIMPORTABLE, WORKS, publish, releases

LONG = "import acme\nimport extra\nitems = [1, 2, 3]\nprint(items)\nacme.total(items)\nprint('done')\n"


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = FakeWorld()
    world.release("extra", "1", "")
    return world


def shrink(world, source, **options):
    """The shrunk case, and what a search of it finds."""
    result = world.search(source, stop_at="release", **options)
    with world.session(source, **options) as session:
        assert shrink_case(session, result, Path("min.py"))
    case = load_case(Path("min.py"), (), {})
    table = read_header(case.source, Path("min.py"))["tool"]["firstbad"]
    again = world.search(case.source, with_=case.dependencies, stop_at="release", **table)
    assert releases(again) == releases(result)
    return case


def test_the_header_names_the_sides_and_only_the_requirements_that_matter(fake):
    for name in ("runtime", "unused"):
        fake.release(name, "1", "")
    for number, module in enumerate([WORKS, WORKS, BROKEN, BROKEN]):
        fake.release("acme", f"1.{number}", module, ["runtime"])
    case = shrink(fake, LONG, package="acme", with_=["acme", "extra", "runtime==1", "unused==1"])
    assert (case.settings.good, case.settings.bad) == ("1.1", "1.2")
    assert case.dependencies == ("acme", "runtime==1")
    assert without_header(case.source) == "import acme\nitems = []\nacme.total(items)\n"


def test_every_boundary_keeps_its_sides(fake):
    older = "def total(items):\n    assert not items, 'only empty ones'\n"
    for number, module in enumerate([UNIMPORTABLE, older, BROKEN, WORKS]):
        fake.release("acme", f"1.{number}", module)
    source = "import acme\nacme.total([1, 2])\nacme.total([])\n"
    case = shrink(fake, source, package="acme", bad="1.2", find="both")
    assert (case.settings.good, case.settings.find) == ("1.3", "both")
    assert "acme.total([1])" in case.source


def test_the_shrunk_script_has_the_same_cause(fake):
    """1.1 changes the default on purpose, and also stops heeding the option."""
    module = "DEFAULT = {!r}\ndef join(items, sep=None):\n    return {}.join(items)\n"
    fake.release("acme", "1.0", module.format(",", "(sep or DEFAULT)"))
    fake.release("acme", "1.1", module.format(";", "DEFAULT"))
    source = "import acme\nprint(1)\nassert ';' not in acme.join('ab', sep='-'), 'wrong mark'\n"
    shrunk = shrink(fake, source, package="acme").source
    assert "sep='-'" in shrunk and "print" not in shrunk


def test_a_dependency_to_blame_is_searched_beside_what_was_held(fake):
    fake.release("dep", "1", WORKS)
    fake.release("acme", "1.0", "from dep import total", ["dep"])
    fake.release("dep", "2", BROKEN)
    fake.release("dep", "3", BROKEN)
    fake.release("acme", "1.1", "from dep import total", ["dep"])
    case = shrink(fake, LONG, with_=["acme", "extra"])
    assert (case.settings.package, case.settings.bad, case.dependencies) == ("dep", "2", ("acme", "dep"))


def test_what_only_holds_in_a_fork_is_taken_back(fake):
    fake.seconds = 1
    body = "def total(items):\n    if probe.preload or len(items) > 1:\n        raise ValueError('no')\n"
    fake.release("acme", "1.0", f"import extra\n{WORKS}", ["extra"])
    fake.release("acme", "1.1", f"import extra\n{body}", ["extra"])
    assert "items = [1, 1]" in shrink(fake, LONG, package="acme", good="1.0").source


def test_a_hang_is_not_waited_out(fake):
    fake.release("acme", "1.0", WORKS)
    fake.release("acme", "1.1", "def total(items):\n    raise Hang")
    result = fake.search(LONG, stop_at="release", **(options := {"package": "acme", "with_": ["extra"]}))
    fake.probes.clear()
    with fake.session(LONG, **options) as session:
        assert shrink_case(session, result, Path("min.py")).error == "timeout"
    assert max(probe.timeout for probe in fake.probes if probe.recipe.source.version == "1.1") <= 30


def test_a_flaky_failure_is_repeated(fake):
    fake.release("acme", "1.0", WORKS)
    fake.release("acme", "1.1", "def total(items):\n    assert len(items) < 2 or chance.random() < 0.5, 'no'")
    case = shrink(fake, LONG, package="acme", good="1.0", with_=["extra"], flaky=True)
    assert ("items = [1, 1]" in case.source, case.settings.flaky) == (True, True)


@given(st.text().filter(lambda text: text.strip() and "\0" not in text), st.booleans(), st.integers(2, 99))
def test_a_written_header_reads_back(text, flag, number):
    options = {"build": text, "files": [text], "flaky": flag, "max-runs": number}
    source = write_header(["acme"], options) + "\nprint()"
    assert read_header(source, Path("case.py"))["tool"]["firstbad"] == options
    assert without_header(source) == "print()"


@pytest.mark.slow
def test_a_notebook_shrinks_to_a_case_with_the_same_answer(index, firstbad, script):
    publish(index, {"1.0": UNIMPORTABLE, "2.0": BROKEN, "3.0": WORKS})
    script("[1, 2]", "data.txt")
    cells = [
        "!pip install acme==2.0",
        "import acme\n%time data = open('data.txt').read()",
        "acme.total(eval(data))",
    ]
    before = write_notebook("bug.ipynb", *cells).read_bytes()
    Path("out").mkdir()
    done = firstbad("shrink", "bug.ipynb", "--output", "out/min.py", "--env", "MY_TOKEN=hunter22", "--json")
    assert (done.code, done.json["fails"], done.json["passes"]) == (0, "acme 2.0", "acme 3.0"), done.err
    written = Path("out/min.py").read_text()
    assert (done.json["source"], Path("bug.ipynb").read_bytes()) == (written, before)
    assert "data.txt" not in written and "TOKEN" not in written
    found = releases(api.run("out/min.py", stop_at="release", results=None))
    assert found == [("acme", "appeared", "1.0", "2.0"), ("acme", "fixed", "2.0", "3.0")]


@pytest.mark.slow
def test_it_starts_from_a_stored_result_and_an_interruption_leaves_the_smallest_so_far(index, script):
    publish(index, {"1.0": WORKS, "2.0": BROKEN})
    script(LONG.replace("import extra", "import json"))
    api.run("case.py", package="acme", good="1.0", stop_at="release")
    told = []

    def interrupt(event):
        told.append(getattr(event, "text", ""))
        if Path("min.py").exists() and "done" not in Path("min.py").read_text():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.shrink("case.py", "min.py", listener=interrupt)
    assert "Reproducing the failure" not in told
    case = load_case(Path("min.py"), (), {})
    assert (case.settings.good, "acme.total(items)" in case.source) == ("1.0", True)


def test_a_script_that_passes_nowhere_is_left_alone(index, script):
    publish(index, {"1.0": BROKEN})
    with pytest.raises(FirstbadError, match="passes nowhere"):
        api.shrink(script("import acme\nacme.total([])"), "min.py", package="acme")
    assert not Path("min.py").exists()


def test_wrong_input_is_refused_before_any_run(script):
    path = script("print()")
    Path("link.py").symlink_to(path)
    for output, message in [
        (path, "itself"),
        ("link.py", "itself"),
        ("no/min.py", "Cannot"),
        (".", "Cannot"),
    ]:
        with pytest.raises(InputError, match=message):
            api.shrink(path, output)
    with pytest.raises(InputError, match="metric"):
        api.shrink(path, "min.py", metric="time", good="1")
    with pytest.raises(InputError, match="line 1"):
        api.shrink(script("print("), "min.py")
