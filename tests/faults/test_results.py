"""No answer is lost on its way into the results folder."""

import errno
import json
import shlex
import tempfile
from pathlib import Path

import pytest

import firstbad as api
from firstbad.errors import InputError


def test_a_folder_that_takes_nothing_is_refused_before_the_search(search, index, monkeypatch):
    def refuse(**_):  # root may write anywhere
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    for command in (search, lambda: api.sweep("case.py", over=["acme"])):
        with pytest.raises(InputError, match="Cannot write to results: Read-only"):
            command()
    assert not index.requests


def test_an_answer_that_cannot_be_stored_is_printed(arguments, firstbad):
    Path("results/.firstbad-checksums").mkdir(parents=True)
    done = firstbad(*arguments, "--stop-at=release")
    assert (done.code, done.json["changes"][0]["release"]["after"]) == (3, "1.1")
    assert "Cannot write to results" in done.err


def test_scripts_of_one_name_keep_their_results_and_can_be_repeated(search, script):
    paths = {"repro": "one/repro.py", "my two-repro": "my two/repro.py"}
    for path in paths.values():
        search(script(Path("case.py").read_text(), path), stop_at="release")
    for name, path in paths.items():
        stored = json.loads(Path("results", f"{name}.json").read_text())
        assert shlex.split(stored["repeat"])[:3] == ["firstbad", "run", path]
