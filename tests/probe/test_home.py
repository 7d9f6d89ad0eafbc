"""Runs share downloads and the user's files, and no cache or temp folder."""

from pathlib import Path

import pytest

from scenes import publish

# A dependency that notes its folders when it is imported, which for a fork is before the run.
HEAVY = """
import os, pathlib, tempfile, time
time.sleep(0.3)
home = pathlib.Path.home()
FOLDERS = [home / ".cache/jit", home / ".triton", home / ".acme", home / ".local/share/acme"]
FOLDERS += [pathlib.Path(each) for each in (tempfile.gettempdir(), tempfile.mkdtemp())]
FOLDERS += [pathlib.Path(os.environ[each], "jit") for each in ("XDG_CACHE_HOME", "TRITON_CACHE_DIR")]
for folder in FOLDERS:
    folder.mkdir(parents=True, exist_ok=True)
"""
SOURCE = """
import acme, heavy, multiprocessing.connection, pathlib
home = pathlib.Path.home()
for folder in heavy.FOLDERS:
    (folder / "kernel").touch(exist_ok=False)
multiprocessing.connection.Listener().close()
assert (home / "data.csv").read_text() == (home / ".cache/mine/data.csv").read_text() == "1"
for name in ("huggingface", "torch/hub"):
    (home / ".cache" / name).mkdir(parents=True, exist_ok=True)
    with open(home / ".cache" / name / "model", "a") as file:
        file.write("x")
"""


@pytest.mark.parametrize("preload", [(), ("heavy",)])
def test_runs_share_downloads_and_nothing_else(index, probe, tmp_path, monkeypatch, preload):
    publish(index, {"1.0": ""})
    publish(index, {"1": HEAVY}, "heavy")
    home = tmp_path / "home"
    stale = (".cache/jit/kernel", ".triton/kernel", "xdg/jit/kernel", "triton/jit/kernel")
    for name in (*stale, "data.csv", ".cache/mine/data.csv", ".local/share/a", ".cache/huggingface/a"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("1")
    for name, path in {"HOME": "", "XDG_CACHE_HOME": "xdg", "TRITON_CACHE_DIR": "triton"}.items():
        monkeypatch.setenv(name, str(home / path))
    before = set(home.rglob("*"))
    runs = [probe(SOURCE, pins={"heavy": "1"}, preload=preload) for _ in range(2)]
    assert [(run.output, run.passed, run.forked) for run in runs] == [("", True, bool(preload))] * 2
    made = {
        str(path.relative_to(home)): path.read_text()
        for path in set(home.rglob("*")) - before
        if path.is_file()
    }
    assert made == {".cache/huggingface/model": "xx", ".cache/torch/hub/model": "xx"}


def test_the_case_may_choose_its_own_folders(index, probe, tmp_path):
    publish(index, {"1.0": ""})
    run = probe("import tempfile\nprint(tempfile.gettempdir())", env=(f"TMPDIR={tmp_path}",))
    assert Path(run.output.strip()) == tmp_path
