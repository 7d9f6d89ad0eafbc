"""Where wheels equal their trees, a boundary is confirmed without a build. Anything else is built."""

import pytest

import firstbad
from kit import Library
from scenes import BROKEN, GENERATED, SCRIPT, WORKS, culprit, plant, probed, publish, search

VERSIONED = """\
from importlib.metadata import version
def total(items):
    if version("acme") >= "1.5": raise ValueError("cannot add these up")
    return sum(items)
"""


def builds(tmp_path):
    return len(list(tmp_path.glob("cache/builds/*")))


def test_pure_trees_are_confirmed_in_fresh_processes_without_a_build(library, tmp_path):
    planted = plant(library, 2, 2)
    result = search(good="1.0")
    assert (culprit(result), result.changes[0].cause.status, builds(tmp_path)) == (planted, "proven", 0)
    assert "by copying their files" in result.changes[0].confirmation
    assert all({*step.shortcuts} <= {"parallel"} for step in probed(result, purpose="confirmation"))


@pytest.mark.parametrize("reason", ["a generated file", "new packaging", "a new module", "no shortcuts"])
def test_anything_else_is_built(tmp_path, index, world, reason):
    library = Library(tmp_path / "acme", index=index)
    library.commit(module=WORKS)
    generated = GENERATED if reason == "a generated file" else {}
    library.release("1.0", files=generated)
    also = {
        "new packaging": {library.pyproject: library.read(library.pyproject) + "# tidied\n"},
        "a new module": {"src/acme/more.py": "MORE = 1"},
    }
    planted = library.commit(also.get(reason, {}), module=BROKEN)
    library.release("2.0", files=generated)
    result = search(good="1.0", repo=library.url, stop_at="commit", no_shortcuts=reason == "no shortcuts")
    assert culprit(result) == planted and "built and installed" in result.changes[0].confirmation


def test_code_that_waits_for_its_version_is_not_blamed_for_the_metadata_under_it(library):
    library.commit(module=WORKS)
    library.release("1.0")
    library.commit(module=VERSIONED)
    library.commit({f"src/acme/part{n}.py": f"N = {n}" for n in range(4)})  # now nearer to 2.0 than to 1.0
    library.commits(3)
    bump = library.commit({library.pyproject: library.read(library.pyproject).replace('"1.0"', '"1.5"')})
    library.commits(2)
    library.release("2.0")
    assert culprit(search(good="1.0", repo=library.url, stop_at="commit")) == bump


@pytest.mark.parametrize("command", [["python", "case.py"], ["python", "-m", "case"], ["launch"]])
def test_a_command_shares_a_slow_import_too(library, index, script, command):
    heavy = "import time\ntime.sleep(0.7)\ndef main():\n    exec(open('case.py').read())\n"
    publish(index, {"1": heavy}, "heavy", scripts={"launch": "heavy:main"})
    script(f"import heavy\n{SCRIPT}")
    planted = plant(library, 1, 1)
    ends = {"package": "acme", "good": "1.0", "stop_at": "commit"}
    result = firstbad.run(command=command, with_=["heavy"], results=None, **ends)
    assert culprit(result) == planted
    assert probed(result) and all("forked" in step.shortcuts for step in probed(result))
