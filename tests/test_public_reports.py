"""The benchmark on public reports must not flatter the product."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

reports = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "reports.py")))
CASE = reports.Case("first", "toy", "", "toy", "", "acme-core", "1.9", "2.0", also=["acme==5.0"])


def change(package, after, direction="broke"):
    return {"package": package, "direction": direction, "release": {"after": after}}


@pytest.mark.parametrize(
    ("status", "changes", "verdict"),
    [
        ("found", [change("Acme_Core", "2.0.0")], "right"),
        ("found", [change("acme", "5.0"), change("acme-core", "2.0")], "right"),
        ("found", [change("acme-core", "2.1")], "wrong"),
        ("found", [change("acme-core", "2.0", "fixed")], "wrong"),
        ("found", [change("acme-core", "2.0"), change("other", "2.0")], "wrong"),
        ("found", [change("acme", "5.0")], "no answer"),
        ("narrowed", [change("acme-core", None)], "no answer"),
        ("inconclusive", [change("acme-core", "2.0")], "no answer"),
    ],
)
def test_verdict(status, changes, verdict):
    assert reports.judge(CASE, {"status": status, "changes": changes}) == verdict


def test_scripts_and_answers_match():
    scripts = {path.stem for path in reports.FOLDER.glob("*.py")}
    assert {case.script for case in reports.read_cases()} == scripts
