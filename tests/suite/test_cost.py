"""What a suite with many red tests costs, and what it says meanwhile."""

from collections import Counter

import pytest

from firstbad import api
from firstbad.cli.progress import Progress
from firstbad.probe.signature import Signature
from kit import Library
from kit.planted import publish_pytest

CODE = """\
def one(n):
    {}

def two(n):
    {}
"""
WORKS, FAILS = "return n", "raise ValueError('no good')"
TESTS = """\
import os, pytest, app

@pytest.mark.parametrize("n", range(40))
def test_it(n):
    with open(os.environ["LOG"], "a") as log:
        print(os.getpid(), file=log)
    assert {} == n
"""


def test_a_final_full_stop_makes_no_other_error():
    one, other = Signature("ValueError: no good"), Signature("ValueError: no good.")
    assert one.same(other) and other.same(one) and one.key == other.key
    assert not one.same(Signature("ValueError: no good ..."))


@pytest.mark.slow
def test_few_tests_are_followed_and_none_inherits_a_culprit(tmp_path, index, world, monkeypatch):
    publish_pytest(index)
    app = Library(tmp_path / "app", "app", backend=None, layout="flat", start=index.next_upload)
    calls = {"one": "app.one(n)", "two": "app.two(n)", "green": "n"}
    files = {f"tests/test_{name}.py": TESTS.format(call) for name, call in calls.items()}
    files |= {f"data/{n}.txt": "" for n in range(300)}  # so many that one copy serves run after run
    app.commit(files | {"requirements.txt": "pytest"}, module=CODE.format(WORKS, WORKS))
    two = app.commit(module=CODE.format(WORKS, FAILS))
    one = app.commit(module=CODE.format(FAILS, FAILS))
    monkeypatch.chdir(app.path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (app.path / "notes.md").write_text("not committed")
    log, said = tmp_path / "log", []
    options = {"stop_at": "commit", "env": [f"LOG={log}"]}
    progress = Progress(lambda line, _: said.append(line))

    def interrupt(event):
        progress(event)
        if "again" in getattr(event, "text", ""):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.tests(listener=interrupt, **options)
    suite = api.tests(**options)

    assert "The first to fail is tests/test_one.py::test_it[0]: ValueError: no good" in said
    assert "  120 of 120 tests run, 80 failed" in said
    assert {group.changes[0].commit.after: set(group.tests) for group in suite.groups} == {
        culprit: {f"tests/test_{name}.py::test_it[{n}]" for n in range(40)}
        for name, culprit in {"one": one, "two": two}.items()
    }
    whole, *probes = Counter(log.read_text().split()).values()
    assert whole == 120 and max(probes) < 80
    assert sum(count > 2 for count in probes) <= 12 and sum(count > 40 for count in probes) == 1
