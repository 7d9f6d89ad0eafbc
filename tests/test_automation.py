"""`firstbad verify`, the nox sessions that call it, and the workflows."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from firstbad.cli import verify
from firstbad.cli.arguments import parse_arguments
from firstbad.outcome import Direction, Status
from firstbad.result import Boundary, Change, Result
from firstbad.tasks.verify import disagreements

ROOT = Path(__file__).parent.parent
BROKE = Change("acme", Direction.BROKE, Boundary("1.0", "1.1"), Boundary("a", "b"))
FIXED = Change("acme", Direction.FIXED, Boundary("1.1", "1.2"))
STORED = Result(case="case", status=Status.FOUND, changes=(BROKE,))


@pytest.mark.parametrize(
    ("stored", "fresh", "agrees"),
    [
        ({}, {"runs": 9, "date": "2030-01-01"}, True),
        ({}, {"changes": (replace(BROKE, commit=None),)}, True),
        ({}, {"changes": (replace(BROKE, commit=Boundary("b", "c")),)}, False),
        ({}, {"changes": (replace(BROKE, release=Boundary("1.1", "1.2")),)}, False),
        ({}, {"changes": (replace(BROKE, package="base"),)}, False),
        ({}, {"changes": (BROKE, FIXED)}, False),
        ({"changes": (BROKE, FIXED)}, {}, False),
        ({"changes": (BROKE, replace(FIXED, noticed="2030-01-01"))}, {}, True),
        (
            {"status": Status.NOT_REPRODUCED, "changes": ()},
            {"status": Status.NOT_REPRODUCED, "changes": ()},
            True,
        ),
        (
            {"status": Status.NOT_REPRODUCED, "changes": ()},
            {"status": Status.INCONCLUSIVE, "changes": ()},
            False,
        ),
    ],
)
def test_which_results_agree(stored, fresh, agrees):
    assert (not disagreements(replace(STORED, **stored), replace(STORED, **fresh))) == agrees


def nox(*arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [sys.executable, "-m", "nox", "--script-mode=none", "--no-venv", "--no-install", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})


def test_a_new_case_file_is_a_session_that_compares_with_the_stored_result(index, script, world, capsys):
    shutil.copy(ROOT / "noxfile.py", world)
    header = '# /// script\n# [tool.firstbad]\n# package = "acme"\n# bad = "{}"\n# ///\n'
    script(header.format("1.1") + '"""It is not OK."""\nimport acme\nassert acme.OK\n', "repro_cases/near.py")
    script(header.format("main"), "repro_cases/far.py")
    for version in ("1.0", "1.1"):
        index.publish("acme", version, {"acme.py": f"OK = {version == '1.0'}"})
    listed = json.loads(nox("--list", "--json", "--tags", "case").stdout)
    assert [(entry["name"], entry["description"]) for entry in listed][1:] == [("near", "It is not OK.")]

    first = nox("--tags", "case", "--", "--stop-at", "release")
    assert first.returncode == 0, first.stderr
    assert re.search("far (was )?skipped.*names no repository", first.stderr)
    stored = world / "results/near.json"

    def verified(*options):
        return verify.main(parse_arguments(["verify", "repro_cases/near.py", "--stop-at=release", *options]))

    assert verified() == 0
    stored.write_text(wrong := stored.read_text().replace('"before": "1.0"', '"before": "0.9"'))
    assert (verified(), "from 0.9 to 1.1" in capsys.readouterr().out, stored.read_text()) == (1, True, wrong)
    assert (verified("--update"), '"0.9"' in stored.read_text()) == (0, False)


@pytest.mark.parametrize("path", sorted(ROOT.glob(".github/workflows/*.yml")), ids=lambda path: path.name)
def test_a_workflow_can_only_read_and_pastes_no_text_into_a_shell(path):
    workflow = yaml.safe_load(path.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    for job in workflow["jobs"].values():
        assert "permissions" not in job
        assert not any("${{" in step.get("run", "") for step in job["steps"])
