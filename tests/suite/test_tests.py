"""`firstbad tests`, as a maintainer runs it: real git, real uv and real pytest."""

import pytest

from kit import Library
from kit.planted import BROKEN, WORKS, plant, publish_pytest


def told(done):
    """Each group's kind, status and culprits, by its tests."""
    return {
        " ".join(group["tests"]): (
            group["kind"],
            group["status"],
            *((c["package"], (c["release"] or c["commit"])["after"]) for c in group["changes"]),
        )
        for group in done.json["groups"]
    }


@pytest.mark.slow
def test_twelve_red_tests_have_three_causes(tmp_path, index, firstbad, monkeypatch):
    planted = plant(tmp_path, index)
    monkeypatch.chdir(planted.acme.path)
    done = firstbad("tests", "--json", "--stop-at", "release")

    def four(name):
        return " ".join(f"tests/test_{name}.py::test_it[{n}]" for n in range(4))

    assert told(done) == {
        four("own"): ("commit", "found", ("acme", planted.own)),
        four("floating"): ("dependency", "found", ("floating", "1.2")),
        four("locked"): ("lock", "found", ("acme", planted.bump), ("locked", "1.2")),
    }
    assert (done.code, done.json["format"], done.json["status"]) == (0, 1, "found")
    assert planted.acme.git("status", "--porcelain", "--ignored") == ""


AWKWARD = """\
import os, pathlib
import app

def test_written_this_morning():
    pathlib.Path("data/x").write_text("spoilt")
    assert app.same(1) == 1

def test_never():
    assert False

def test_flaky():
    with open(os.environ["COUNTER"], "a") as counter:
        counter.write(".")
        assert counter.tell() > 3 and counter.tell() % 2 == 0

def test_crash():
    app.crash()
"""


@pytest.mark.slow
def test_awkward_tests_of_an_application_spoil_no_other(tmp_path, index, firstbad, monkeypatch):
    publish_pytest(index)
    app = Library(tmp_path / "app", "app", backend=None, layout="flat", start=index.next_upload)
    app.commit({"requirements.txt": "", "data/x": "whole"}, module=f"{WORKS}crash = int\n")
    culprit = app.commit(module=f"{BROKEN}crash = int\n")
    monkeypatch.chdir(app.path)
    (app.path / "app/__init__.py").write_text(f"{BROKEN}from os import abort as crash\n")
    (app.path / "test_app.py").write_text(AWKWARD)
    (app.path / "test_typo.py").write_text("def (")

    done = firstbad("tests", "--json", "--stop-at=commit", f"--env=COUNTER={tmp_path}/counter")

    groups = told(done)
    assert groups.pop("test_app.py::test_crash")[:2] == ("uncommitted", "found")
    assert groups == {
        "test_app.py::test_written_this_morning": ("commit", "found", ("app", culprit)),
        "test_app.py::test_never": ("never-passed", "inconclusive"),
        "test_typo.py": ("never-passed", "inconclusive"),
        "test_app.py::test_flaky": ("flaky", "inconclusive"),
    }
    assert done.code == 1 and "pytest cannot collect it" in done.out and "(plus pytest)" in done.out
    assert (app.path / "data/x").read_text() == "whole"


@pytest.mark.parametrize(
    ("files", "arguments", "code", "said"),
    [
        ({}, [], 2, "is not a Python project"),
        ({"pyproject.toml": "[project"}, [], 2, "pyproject.toml is not valid TOML"),
        ({"requirements.txt": ""}, [], 2, "cannot be installed with its tests' requirements"),
        ({"requirements.txt": ""}, ["--junit", "none.xml"], 2, "Cannot read none.xml"),
        ({"requirements.txt": "", "r.xml": "<testsuite/>"}, ["--junit", "r.xml"], 2, "lists no test"),
        ({"requirements.txt": "pytest"}, [], 2, "pytest found no tests"),
        ({"requirements.txt": "pytest"}, ["--", "--nope"], 2, "unrecognized arguments: --nope"),
        ({"requirements.txt": "pytest", "test_a.py": "def test(): pass"}, [], 0, "no test fails"),
    ],
)
def test_a_clear_message(files, arguments, code, said, index, script, firstbad):
    if files.get("requirements.txt"):
        publish_pytest(index)
    for name, text in files.items():
        script(text, name)
    done = firstbad("tests", *arguments)
    assert done.code == code and said in done.out + done.err, done
