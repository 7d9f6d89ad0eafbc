"""The Action's own shell line, without GitHub: a green night, then a red one with a dependency from git."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from uv import find_uv_bin

from kit import Library
from kit.planted import BROKEN, dependency, publish_pytest

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
HOSTILE = "$(touch pwned)`touch pwned`"


def test_no_expression_reaches_a_shell_line():
    lines = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert lines and not any("${{" in line or re.search(r'(?<!")\$[A-Z]', line) for line in lines)


def test_the_workflow_to_paste_is_short_and_fits_the_action():
    (text,) = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/ci.md").read_text())
    *_, step = yaml.safe_load(text)["jobs"]["tests"]["steps"]
    assert len(text.splitlines()) <= 15 and step.get("with", {}).keys() <= ACTION["inputs"].keys()


def run_step(name, temp, **variables):
    (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == name]
    env = os.environ | {"RUNNER_TEMP": str(temp), "GITHUB_OUTPUT": str(temp / "output")} | variables
    (temp / "output").write_text("")
    subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env, check=True)
    return (temp / "output").read_text()


def test_a_record_is_named_by_the_workflow_and_the_matrix_values(tmp_path):
    (tmp_path / "firstbad").mkdir()
    (tmp_path / "firstbad/venv").symlink_to(Path(sys.executable).parents[1])

    def names(job, matrix, key=""):
        return run_step("record", tmp_path, JOB=job, MATRIX=matrix, KEY=key)

    usual = names("ci/test", '{"os": "a", "python": "3.12"}')
    assert usual == names("ci/test", '{"python": "3.12", "os": "a"}')
    assert usual not in (names("nightly/test", '{"os": "a", "python": "3.12"}'), names("ci/test", "null"))
    assert "cache=firstbad-mine-run-\n" in names("ci/test", "null", "mine")


@pytest.mark.parametrize(("answer", "downloads"), [("echo 7", True), ("true", False), ("exit 1", False)])
def test_an_artifact_stands_in_for_an_expired_cache(answer, downloads, tmp_path):
    gh = tmp_path / "gh"
    gh.write_text(f'#!/bin/sh\nif [ "$1" = api ]; then {answer}; else echo "$@" >> "$GITHUB_OUTPUT"; fi\n')
    gh.chmod(0o755)
    called = run_step("artifact", tmp_path, PATH=f"{tmp_path}:{os.defpath}", NAME="n")
    assert called == f"run download 7 --name n --dir {tmp_path}/firstbad\n" * downloads


def test_a_red_night_is_searched_from_the_last_green_one(tmp_path, index, world):
    publish_pytest(index)
    tip = dependency(tmp_path, "tip", index)
    tip.commits(2)
    acme = Library(tmp_path / "acme", start=index.next_upload)
    test = f"import pytest, tip\n@pytest.mark.parametrize('x', [{HOSTILE!r}])\n"
    test += "def test(x): import os; assert tip.same(1) == 1 or os.environ['API_TOKEN'] == 'a'"
    acme.commit({"test_it.py": test}, requires=["tip"])
    temp = tmp_path / "temp"
    (temp / "firstbad").mkdir(parents=True)
    (temp / "firstbad/venv").symlink_to(Path(sys.executable).parents[1])
    (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == "firstbad"]
    mine = [temp / "firstbad" / name for name in ("reply.md", "last.green.json")]
    for path in mine:
        path.write_text("my own")
    env = os.environ | {
        "API_TOKEN": "Zq9xT41mWv07KpLs3RbN8cYd52HgJf6AeU0oXi7D",
        "RUNNER_TEMP": str(temp),
        "GITHUB_OUTPUT": str(temp / "output"),
        "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        "FIRSTBAD_JUNIT": f"{HOSTILE}.xml",
        "FIRSTBAD_ENVIRONMENT": "",
        "FIRSTBAD_JOB_STATUS": "success",
        "FIRSTBAD_TIME_LIMIT": ACTION["inputs"]["time-limit"]["default"],
        "FIRSTBAD_ARGUMENTS": f"--stop-at commit --env 'X={HOSTILE}'",
        "VIRTUAL_ENV": str(tmp_path / "job"),
    }

    def night():
        def call(*command, check=True):
            subprocess.run(command, cwd=acme.path, env=env, check=check)

        call(find_uv_bin(), "venv", "-q", "--clear", "--python", sys.executable, tmp_path / "job")
        call(find_uv_bin(), "pip", "install", "-q", "pytest", f"tip @ git+{tip.url}@{tip.sha()}")
        call(tmp_path / "job/bin/python", "-m", "pytest", "-q", f"--junitxml={temp}/r.xml", check=False)
        (temp / "r.xml").rename(acme.path / env["FIRSTBAD_JUNIT"])
        call("bash", "-ec", step["run"])
        return dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())

    assert night() == {"status": "green"}
    culprit = tip.commit(module=BROKEN)
    tip.commits(2)
    acme.commits(2)
    outputs = night()
    reply = Path(outputs["reply"]).read_text()
    assert outputs["status"] == "found" and f"tip broke at `{culprit[:10]}`" in reply
    assert (temp / "summary").read_text().startswith(reply)
    assert not list(tmp_path.rglob("pwned"))
    assert "'***...***' == 'a'" in reply and "Zq9" not in reply
    assert [path.read_text() for path in mine] == ["my own"] * 2
