"""Probes on a real Dask scheduler and real workers. The tests share one cluster, and use it up in order."""

import contextlib
import gc
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

import firstbad
from dask_cluster import Cluster, wait_for
from firstbad import cluster as package
from firstbad import events
from firstbad.cluster import client, connect, pool
from firstbad.cluster.packing import pack_commit, pack_workdir, unpack_commit
from firstbad.envs.checkout import check_out
from firstbad.envs.layers import Isolation
from firstbad.envs.recipe import Commit, Recipe, Release, Untestable
from firstbad.errors import InputError, OutsideError
from firstbad.index.config import Indexes
from firstbad.probe.request import Probe
from firstbad.probe.workdir import Workdir
from firstbad.store.cache import digest
from firstbad.system import processes
from kit.objects import git

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_worker("a", "--resources", "GPU=1", env={"CUDA_VISIBLE_DEVICES": "0"})
        cluster.start_worker("b", env={"CUDA_VISIBLE_DEVICES": "0"})
        cluster.start_worker("unlike", env={"CUDA_VISIBLE_DEVICES": ""})
        cluster.wait_for_workers("a", "b", "unlike")
        yield cluster


def machine_of(cluster, *resources, notice=lambda text: None):
    return contextlib.closing(connect(cluster.address, resources, notice))


def probe(index, source, recipe=None):
    files = {"case.py": f"import os, time\n{source}".encode()}
    workdir = Workdir(files, frozenset(), {}, {"case.py": digest(source)}, ())
    return Probe(recipe or Recipe(PYTHON, Indexes(default=index.url), exact=True), workdir, "case.py")


def test_bad_input_is_explained(monkeypatch):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for unreachable in (address, address.replace("tcp", "tls")):  # the second lacks certificates too
            with pytest.raises(OutsideError, match="Cannot reach a Dask scheduler"):
                connect(unreachable, (), print)
        gc.collect()  # a client that never connected must go without complaint
        for resource in ("GPU", "GPU=x", "GPU=0", "GPU=nan", "=1"):
            with pytest.raises(InputError, match="positive number"):
                connect(address, [resource], print)
        for wrong in ("tcp://127.0.0.1:port", "carrier-pigeon://127.0.0.1:1"):
            with pytest.raises(InputError, match="not a scheduler's address"):
                connect(wrong, (), print)
        monkeypatch.setattr(package, "find_spec", lambda name: None)
        with pytest.raises(InputError, match="its extra dask"):
            connect(address, (), print)


def test_large_files_do_not_travel():
    workdir = Workdir({}, frozenset(), {"weights": "/weights"}, {}, ())
    assert not pack_workdir(workdir).large
    with pytest.raises(InputError, match="weights, which is too large"):
        pack_workdir(replace(workdir, named=("weights",)))


@pytest.mark.parametrize("depth", [None, 4])
def test_a_commit_arrives_with_its_files_and_its_version(library, tmp_path, depth):
    library.commits(3)
    library.release("1.0", annotated=True)
    library.commit()
    sha = library.commit(module="VALUE = 7")
    library.release("2.0")
    source = library.path
    if depth:
        git(tmp_path, "clone", "--quiet", f"--depth={depth}", library.url, "shallow")
        source = tmp_path / "shallow"
    commit = Commit(sha, "2024-01-01", str(source / ".git"))
    (tmp_path / "received").mkdir()
    unpack_commit(pack_commit(commit), tmp_path / "received")
    check_out(replace(commit, repository=str(tmp_path / "received")), tmp_path / "tree")
    assert (tmp_path / "tree/src/acme/__init__.py").read_text() == "VALUE = 7"
    assert git(tmp_path / "tree", "describe", "--dirty").decode().strip() == library.git("describe", sha)


def test_unfit_workers_are_explained(cluster, monkeypatch):
    with pytest.raises(InputError, match="No worker has the resource GPU=2"):
        connect(cluster.address, ["GPU=2"], print)
    monkeypatch.setattr(pool, "__version__", "99")
    with pytest.raises(InputError, match=f"has firstbad {firstbad.__version__}, and this is 99"):
        connect(cluster.address, (), print)


def test_a_resource_chooses_the_worker_and_cancelling_stops_the_script(cluster, index, tmp_path):
    started, cancel = tmp_path / "pid", threading.Event()
    endless = probe(index, f"open({str(started)!r}, 'w').write(str(os.getpid())); time.sleep(600)")

    def run():
        with processes.cancellable(cancel):
            machine.run(endless)

    with machine_of(cluster, "GPU=1") as machine, ThreadPoolExecutor() as threads:
        assert machine.describe().slots == 1
        running = threads.submit(run)
        try:
            wait_for(lambda: running.done() or (started.exists() and started.read_text()))
        finally:
            cancel.set()
        assert isinstance(running.exception(), processes.Cancelled)
        wait_for(lambda: not psutil.pid_exists(int(started.read_text())))
        assert machine.run(probe(index, "print(os.environ['WORKER'])")).output.strip() == "a"


def test_the_cluster_answers_as_a_machine_does(cluster, library, index):
    notices, sha = [], library.commit(module="VALUE = 7")
    later = Commit(library.commit(module="VALUE = 8"), "2024-01-01", str(library.path / ".git"))
    commit = Commit(sha, "2024-01-01", str(library.path / ".git"))
    recipe = Recipe(PYTHON, Indexes(default=index.url), package="acme", source=commit)
    with machine_of(cluster, notice=notices.append) as machine:
        description = machine.describe()
        assert (description.slots, description.remote) == (2, True)
        assert "CUDA turned off" in notices[0]
        assert f"2 of the cluster's 3 workers: {description.hardware}" in notices[1]

        exact = machine.resolve(recipe, Isolation.LAYERED)
        assert exact.source == commit
        assert machine.read(exact, Isolation.LAYERED, ["acme/__init__.py"]) == {
            "acme/__init__.py": b"VALUE = 7"
        }
        same = probe(index, "print(os.environ['WORKER'], os.urandom(8).hex())", exact)
        first, second = (machine.run(same).output.split() for _ in range(2))
        assert first[1] != second[1]
        assert (
            [name for name in "ab" if (cluster.cache(name) / "builds").exists()] == [first[0]] == [second[0]]
        )

        beside = replace(recipe, package=None, source=None, requirements=("acme",), others={"acme": later})
        beside = machine.resolve(beside, Isolation.LAYERED)
        assert machine.run(probe(index, "import acme; print(acme.VALUE)", beside)).output == "8\n"

        with pytest.raises(Untestable, match="acme"):
            machine.resolve(replace(recipe, source=Release("9")), Isolation.LAYERED)
        with pytest.raises(InputError, match=r"Python 3\.99 is not installed"):
            machine.resolve(replace(recipe, python="3.99"), Isolation.LAYERED)


def test_the_culprit_is_found_while_a_worker_is_killed(cluster, library, script, tmp_path, capfd):
    library.commit(module="VALUE = 1")
    library.release("1.0")
    library.commits(4)
    culprit = library.commit(module="VALUE = 2")
    library.commits(2)
    library.release("1.1")
    armed, victim, notices = tmp_path / "armed", tmp_path / "victim", []
    script("1", "expected.txt")
    case = script(f"""
        import os, time, acme
        if os.path.exists({str(armed)!r}) and os.environ["WORKER"] == "b":
            open({str(victim)!r}, "w").write(str(os.getpid()))
            time.sleep(600)
        while os.path.exists({str(armed)!r}) and not os.path.exists({str(victim)!r}):
            time.sleep(0.02)
        assert acme.VALUE == int(open("expected.txt").read())
    """)

    def listen(event):
        if isinstance(event, events.Remaining) and event.candidates > 2:
            armed.touch()
        elif isinstance(event, events.Notice):
            notices.append(event.text)

    def kill_script_then_worker():
        wait_for(lambda: victim.exists() and victim.read_text())
        doomed = psutil.Process(int(victim.read_text()))
        doomed.terminate()  # as a batch system does, so that the worker may still report a failure
        doomed.wait()
        cluster.kill("b")

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_script_then_worker)
        ends = {"package": "acme", "good": "1.0", "bad": "1.1", "repo": str(library.path)}
        result = firstbad.run(case, **ends, scheduler=cluster.address, listener=listen)
        killing.result()
    assert (result.status, result.changes[0].commit.after) == ("found", culprit)
    assert {step.outcome for step in result.steps} == {"pass", "failure"}
    assert any("is gone" in notice for notice in notices)
    assert "glibc" in result.hardware or sys.platform != "linux"
    assert not (cluster.cache("unlike") / "envs").exists()
    assert not (tmp_path / "cache" / "envs").exists()
    assert "Traceback" not in capfd.readouterr().err


def test_losing_every_worker_or_the_scheduler_is_no_outcome(cluster, index, monkeypatch, capfd):
    with machine_of(cluster, "GPU=1") as machine, machine_of(cluster) as other:
        monkeypatch.setattr(pool, "WORKER_SECONDS", 0.2)
        for name in cluster.processes.keys() - {"scheduler"}:
            cluster.kill(name)
        with pytest.raises(OutsideError, match="No worker is left"):
            machine.run(probe(index, "pass"))
        with pytest.raises(OutsideError, match="has no workers"):
            connect(cluster.address, (), print)

        monkeypatch.setattr(pool, "WORKER_SECONDS", 60)
        monkeypatch.setattr(pool, "SCHEDULER_SECONDS", 0.5)
        cluster.kill("scheduler")
        with pytest.raises(OutsideError, match="no longer answers"):
            other.run(probe(index, "pass"))
    assert "Traceback" not in capfd.readouterr().err
