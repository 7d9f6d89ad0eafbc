"""Signals, cancelled threads and neighbours. `benchmarks/soak.py` does the same at random moments."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from firstbad.git.client import open_git
from firstbad.index.catalog import Catalog
from firstbad.index.config import Indexes
from firstbad.probe.supervised import AGENT
from firstbad.store.records import Records
from firstbad.system import guardian, processes
from kit.watch import Started, until

# Hangs in the first run that finds the file `hold`, with a daemon that has dropped its environment.
HOLDING = """
    import os, subprocess, time, acme, acme._counter
    with open({folder!r} + "/runs", "a") as log:
        print(acme._counter.COUNT, acme.VALUE, file=log)
    if acme.VALUE == 1 and os.path.exists({folder!r} + "/hold"):
        daemon = subprocess.Popen(["/bin/sleep", "600"], env={{}}, start_new_session=True)
        with open({folder!r} + "/hold", "w") as file:
            print(daemon.pid, file=file)
        time.sleep(600)
    assert acme.VALUE == 1
"""


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds a daemon without its environment")
def test_each_signal_leaves_nothing_and_the_search_continues(arguments, culprit, script, tmp_path, firstbad):
    script(HOLDING.format(folder=str(tmp_path)))
    hold, arguments = tmp_path / "hold", [*arguments, "--jobs=1"]
    for sent, code in ((signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)):
        hold.write_text("")
        with Started(*arguments) as started:
            assert until(hold.read_text)
            started.process.send_signal(sent)
            done = started.finish()
            assert until(lambda: not started.running() and gone(int(hold.read_text())))
        assert done.code == code
        assert ("same command continues" in done.err) == (code == 130)
    assert (tmp_path / "runs").read_text().count(" 2\n") == 1  # the bad end finished, and ran once
    hold.unlink()
    assert firstbad(*arguments).json["changes"][0]["commit"]["after"] == culprit
    assert not list((tmp_path / "cache/scratch").iterdir())


def test_an_interruption_ends_an_install_that_waits_for_the_index(arguments, index):
    index.fail("slow", "/files/", seconds=600)
    with Started(*arguments) as started:
        assert until(lambda: any("/files/" in path for path in index.requests))
        started.process.send_signal(signal.SIGTERM)
        assert started.finish().code == 130
        assert not started.running()


def test_a_kill_ends_a_build_and_its_children(arguments, tmp_path):
    pid = tmp_path / "pid"
    with Started(*arguments, f"--build=env -i /bin/sleep 600 & echo $! > {pid}; wait") as started:
        assert until(lambda: pid.exists() and pid.read_text())
        started.process.kill()
        assert until(lambda: not started.running() and gone(int(pid.read_text())))


@pytest.mark.parametrize(
    "tidying",
    [
        "os.kill(os.getpid(), signal.SIGINT); time.sleep(600)",  # a second Ctrl-C
        "signal.setitimer(signal.ITIMER_REAL, signal.alarm(0) / 1000); time.sleep(600)",  # it takes too long
        "raise ImportError('initialization failed')",  # a library disguises it
    ],
)
def test_whatever_follows_an_interruption_the_exit_is_clean(tidying):
    program = f"""if True:
        import os, signal, sys, time
        from firstbad import cli
        def run(argv):
            try:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(600)
            finally:
                {tidying}
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        cli._run = run
        sys.exit(cli.main())
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.split()[:2]) == (130, ["firstbad:", "Interrupted."])


def cancelled_once(reached, work):
    """Assert that a thread which is stuck in `work` gives up when told to."""
    cancel = threading.Event()

    def task():
        with processes.cancellable(cancel):
            work()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(task)
        assert until(lambda: reached() or future.done())
        cancel.set()
        assert isinstance(future.exception(timeout=20), processes.Cancelled)


def test_a_thread_that_waits_for_the_index_can_be_cancelled(index, cache):
    index.fail("slow", seconds=600)
    with closing(Records(cache)) as records:
        catalog = Catalog(Indexes(default=index.url), records)
        cancelled_once(lambda: index.requests, lambda: catalog.read_all(["kitbuild"]))


def test_a_thread_that_waits_for_git_can_be_cancelled(index, cache):
    index.fail("slow", seconds=600)

    def clone():
        with open_git(f"{index.url}/acme.git", Path(), cache, offline=False):
            pass

    cancelled_once(lambda: index.requests, clone)
    assert until(lambda: not any("git" in child.name() for child in psutil.Process().children(True)))
    assert not list(cache.root.glob("repos/*/data"))


def test_a_supervisor_that_hangs_in_an_import_ends_with_firstbad(tmp_path):
    (tmp_path / "stuck.py").write_text("import time\nopen('importing', 'w').close()\ntime.sleep(600)")
    with subprocess.Popen(
        [sys.executable, AGENT / "supervisor.py"],
        stdin=subprocess.PIPE,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        start_new_session=True,
    ) as supervisor:
        os.write(supervisor.stdin.fileno(), b'{"preload": ["stuck"]}\n')
        assert until((tmp_path / "importing").exists)
        supervisor.stdin.close()
        assert supervisor.wait(60) == -signal.SIGKILL


def test_the_guardian_finds_marked_processes_without_linux_too():
    value = os.urandom(8).hex()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | {"MARK": value}) as marked:
        assert until(lambda: guardian.marked_elsewhere("MARK", value) == [marked.pid])
        guardian.sweep("MARK", value[:-1])
        assert marked.poll() is None
        guardian.sweep("MARK", value)
        assert marked.wait(60) == -signal.SIGKILL


def test_two_searches_share_a_cache_and_a_results_folder(arguments, culprit, script, world):
    script("import acme\nassert acme.VALUE < 2\n", "other.py")
    with Started(*arguments) as one, Started("run", "other.py", *arguments[2:]) as other:
        answers = [started.finish().json["changes"][0]["commit"]["after"] for started in (one, other)]
    assert answers == [culprit, culprit]
    assert (world / "results/results.csv").read_text().count(culprit) == 2


def test_the_release_is_on_stdout_before_the_commits_and_in_the_answer_of_a_signal(arguments, tmp_path):
    building = tmp_path / "building"
    arguments = [*arguments[:-1], f"--build=touch {building}; sleep 600"]
    for output in ([], ["--json"]):
        building.unlink(missing_ok=True)
        with Started(*arguments, *output) as started:
            assert until(building.exists)
            started.process.send_signal(signal.SIGTERM)
            done = started.finish()
        assert done.code == 130
        if output:
            assert (done.json["status"], done.json["workaround"]) == ("narrowed", "acme==1.0")
            assert [change["release"]["after"] for change in done.json["changes"]] == ["1.1"]
        else:
            assert done.out.startswith("So far: acme broke in 1.1. Workaround: acme==1.0\nacme broke in 1.1")
            assert "(not settled)" in done.out and "case: narrowed" in done.out
    assert not list(tmp_path.glob("**/results/*.json"))


def test_the_time_limit_ends_a_search_that_hangs(arguments, script, firstbad):
    script("import time, acme\ntime.sleep(600)\n")
    done = firstbad(*arguments, "--time-limit=0.05m")
    assert (done.code, done.json["status"], done.json["changes"]) == (1, "narrowed", [])
    assert "time limit" in done.json["notes"][0]


@pytest.mark.parametrize("limit", ["0", "soon", "-5", "1h30m", "inf"])
def test_a_time_limit_that_is_no_time_is_refused(firstbad, limit):
    done = firstbad("tests", f"--time-limit={limit}")
    assert (done.code, "90, 10m or 2h" in done.err) == (2, True)
