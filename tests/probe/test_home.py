"""Runs share downloads and the user's files, and no cache or temp folder."""

from pathlib import Path

import pytest

from firstbad.envs.recipe import Untestable
from firstbad.probe import home as homes
from firstbad.probe.agent import landlock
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


# Each way to change a home, with a check that the run itself sees the change and none from the run before.
WRITES = """
import ctypes, os, pathlib, shutil, sqlite3, subprocess
home = pathlib.Path({home})
assert (home / ".kitrc").read_text() == "mine"
(home / ".kitrc").write_text("reset")
assert (home / ".kitrc").read_text() == (pathlib.Path.home() / ".kitrc").read_text() == "reset"
with open(home / ".kit_x/cache", "a") as file:
    file.write("+")
subprocess.run(["sh", "-c", 'echo + >> "$0"/.kit_x/cache; rm -r "$0"/.old/', home], check=True)
assert (home / ".kit_x/cache").read_text() == "mine++\\n" and not (home / ".old/deep/file").exists()
assert ctypes.CDLL(None).truncate(bytes(home / "project/data/a.csv"), ctypes.c_long(2)) == 0
assert (home / "project/data/a.csv").stat().st_size == 2
(home / "project/data/b.csv").rename(home / "project/c.csv")
assert sorted(os.listdir(home / "project")) == ["c.csv", "data"]
assert (home / "project/c.csv").read_text() == "mine"
(home / "project/c.csv").chmod(0o600)
assert sorted(path.name for path in home.resolve().glob("project/**/*.csv")) == ["a.csv", "c.csv", "d.csv"]
assert not (home / "dotfile").is_symlink()
shutil.rmtree(home / "project/data")
shutil.rmtree(home / ".gone")
(home / ".gone").mkdir()
(home / ".config/kit/settings").resolve().write_text("reset")
(home / ".linked").write_text("reset")
os.chdir(home / ".config")
pathlib.Path("kit/new").touch(exist_ok=False)
sqlite3.connect(home / ".kit_x/db").executescript("create table t (a)")
"""
FILES = (".kitrc", ".kit_x/cache", ".old/deep/file", ".gone/deep/file", ".config/kit/settings", "dotfile")


@pytest.fixture
def home(world, index, tmp_path, monkeypatch):
    """The user's home, with our cache in it. Afterwards all else there must be as it was."""
    publish(index, {"1.0": ""})
    home = tmp_path / "user"
    for name in (*FILES, "project/data/a.csv", "project/data/b.csv", "project/data/more/d.csv"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("mine")
    (home / ".linked").symlink_to(home / "dotfile")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("FIRSTBAD_CACHE_DIR", str(home / ".cache/firstbad"))

    def state():
        paths = [path for path in home.rglob("*") if path.relative_to(home).parts[0] != ".cache"]
        return {path: (path.stat().st_mode, path.is_file() and path.read_text()) for path in paths}

    before = state()
    yield home
    assert state() == before


guarded = pytest.mark.skipif(not homes.can_guard(), reason="needs seccomp")


@guarded
@pytest.mark.parametrize(("spelt_out", "preload"), [(False, ()), (False, ("heavy",)), (True, ("heavy",))])
def test_writes_to_the_home_work_and_stay_with_the_run(home, index, probe, tmp_path, spelt_out, preload):
    place = repr(str(home)) if spelt_out else "os.path.expanduser('~')"
    publish(index, {"1": f"import os, time\ntime.sleep(0.3)\nopen({place} + '/.kit_x/log', 'x')"}, "heavy")
    source = f"import heavy\n{WRITES.format(home=place)}open({str(tmp_path / 'outside')!r}, 'w')"
    runs = [probe(source, pins={"heavy": "1"}, preload=preload) for _ in range(2)]
    assert [(run.output, run.passed, run.forked) for run in runs] == [("", True, bool(preload))] * 2
    assert (tmp_path / "outside").exists()


@guarded
def test_a_paused_call_that_a_signal_interrupts_is_no_failure(home, probe):
    source = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
        while True:
            os.listdir("/")
    """
    with pytest.raises(Untestable, match="a signal interrupted"):
        probe(source)


def test_without_a_guard_what_is_small_is_copied(home, probe, monkeypatch):
    monkeypatch.setattr(homes, "can_guard", lambda: False)
    runs = [probe(WRITES.format(home="os.environ['HOME']")) for _ in range(2)]
    assert [(run.output, run.passed) for run in runs] == [("", True)] * 2


@pytest.mark.skipif(not landlock.available(), reason="needs Landlock")
def test_without_a_guard_landlock_refuses_the_rest(home, probe, monkeypatch):
    monkeypatch.setattr(homes, "can_guard", lambda: False)
    monkeypatch.setattr(homes, "_COPIED_FILES", 0)
    with pytest.raises(Untestable, match=r"kept from using .*/\.kitrc"):
        probe("import os\nopen(os.path.expanduser('~/.kitrc'), 'w')")


@guarded
@pytest.mark.parametrize("spelt_out", [False, True])
def test_a_file_that_is_open_for_reading_is_not_changed(home, probe, spelt_out):
    times = (home / ".kitrc").stat().st_mtime_ns
    source = f"""
import os
path = os.path.expanduser({str(home) if spelt_out else "~"!r} + "/.kitrc")
file = os.open(path, os.O_RDONLY)
os.chmod(f"/proc/self/fd/{{file}}", 0o640)
os.fchmod(file, 0o600)
os.utime(file, (1, 1))
assert (os.stat(path).st_mode & 0o777, os.stat(path).st_mtime) == (0o600, 1)
"""
    run = probe(source)
    assert (run.output, run.passed, (home / ".kitrc").stat().st_mtime_ns) == ("", True, times)


@guarded
def test_links_out_of_the_home_and_the_hubs_login_are_copied_too(home, probe, tmp_path):
    token, settings = home / ".cache/huggingface/token", tmp_path / "dotfiles/settings"
    for path in (token, settings):
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    (home / ".kit").symlink_to(settings.parent)
    run = probe(f"""
import os, pathlib, subprocess
for path in map(pathlib.Path, [os.environ["HF_TOKEN_PATH"], "{home}/.kit/settings"]):
    assert path.read_text() == "mine"
    path.write_text("reset")
    assert path.read_text() == "reset"
(token := pathlib.Path.home() / ".cache/huggingface/token").unlink()
assert not token.exists()
subprocess.run(["cp", "-a", "{home}/project/data", "{home}/copy"], check=True)
""")
    (home / ".kit").unlink()
    assert (run.output, run.passed, token.read_text(), settings.read_text()) == ("", True, "mine", "mine")


@guarded
def test_a_refused_write_is_no_failure_of_the_version(home, probe):
    with pytest.raises(Untestable, match=r"kept from using .*/user/pipe"):
        probe(f"import os\nos.mkfifo({str(home / 'pipe')!r})")


@guarded
def test_downloads_are_shared_by_their_real_path_too(home, probe, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(home / ".cache/models"))
    assert probe("import os\nos.makedirs(os.environ['HF_HOME'] + '/bert')").passed
    assert (home / ".cache/models/bert").is_dir()
