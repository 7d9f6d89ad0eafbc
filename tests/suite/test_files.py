"""Breaks in a project's other files, through the whole of `firstbad tests`."""

import pytest

from kit.clones import commit, git, write
from kit.planted import publish_pytest

READS = """\
import pathlib

def read(name):
    return (pathlib.Path(__file__).parents[1] / name).read_text()
"""
TESTS = """\
import unittest
from app import ab_test, read

class Files(unittest.TestCase):
    def test_rates(self): self.assertEqual(read("config/rates.json"), "good")
    def test_split(self): self.assertEqual(ab_test.SPLIT, 50)
    def test_bumped(self): self.assertEqual(read("vendor/bumped"), "good")
    def test_edited(self): self.assertEqual(read("vendor/edited"), "good")
    def test_ignored(self): self.assertEqual(read("local.env"), "here")
"""


def culprits(done):
    groups = done.json["groups"]
    return {
        test.rpartition("::")[2]: group["changes"][0]["commit"]["after"]
        if group["kind"] == "commit"
        else group["kind"]
        for group in groups
        for test in group["tests"]
    }


@pytest.mark.slow
def test_data_submodules_and_code_that_is_named_like_a_test(tmp_path, index, firstbad, monkeypatch):
    publish_pytest(index)
    app = tmp_path / "app"
    commit(tmp_path / "vendor", {"bumped": "good", "edited": "good"})
    commit(app, {"requirements.txt": "", ".gitignore": "local.env"})
    git(app, "submodule", "--quiet", "add", tmp_path / "vendor", "vendor")
    files = {"app/__init__.py": READS, "app/ab_test.py": "SPLIT = 50", "config/rates.json": "good"}
    commit(
        app, files | {"app/test.py": TESTS, "tox.ini": "[testenv]\ncommands = python -m unittest app.test"}
    )
    rates = commit(app, {"config/rates.json": "bad"})
    split = commit(app, {"app/ab_test.py": "SPLIT = 5"})
    commit(app / "vendor", {"bumped": "bad"})
    bumped = commit(app, {})
    write(app, {"vendor/edited": "bad", "local.env": "here"})
    monkeypatch.chdir(app)

    done = firstbad("tests", "--json")

    expected = {"test_rates": rates, "test_split": split, "test_bumped": bumped, "test_edited": "uncommitted"}
    assert culprits(done) == expected
    assert "python -m unittest app.test (from tox.ini) collected 5" in done.out
