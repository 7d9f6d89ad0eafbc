"""Scripts that misbehave, and outcomes that must not outlive what they depended on."""

import os
import signal
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import firstbad as api
from firstbad.cases.case import load_case
from firstbad.driver.session import real_session
from firstbad.envs.recipe import Recipe, Release
from firstbad.errors import InputError
from firstbad.git import repository
from firstbad.git.client import Git
from firstbad.observe.shortcuts import Shortcut
from firstbad.probe.signature import signature_of
from firstbad.store.cache import digest
from firstbad.store.records import Records
from kit.watch import Started, until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def trial(culprit, script):
    """Runs a script on acme 1.0, or reuses a stored outcome, in a session of its own."""

    def run(source=None, timeout=120, **options):
        case = load_case(script(source) if source else Path("case.py"), (), options)
        with real_session(case, None, None) as session:
            python = f"3.{sys.version_info.minor}"
            recipe = Recipe(python, session.world.indexes, package="acme", source=Release("1.0"), exact=True)
            _, run, shortcuts = session.prober.run(recipe, frozenset({Shortcut.STORED}), timeout)
            session.runner.finish()
            return SimpleNamespace(run=run, shortcuts=shortcuts)

    return run


def test_however_a_script_ends_the_outcome_is_right(trial):
    endings = {
        "input()": "EOFError: EOF when reading a line",
        "import os; os._exit(7)": "exit 7",
        "import os; os.write(2, b'bad \\xff\\0'); os._exit(1)": "exit 1: bad \ufffd\0",
        "raise ValueError('\\udcff')": "ValueError: ?",
        "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)": "killed by SIGSEGV",
        "import os; os.killpg(0, 15)": "killed by SIGTERM",
        "import os; os.closerange(0, 99); os._exit(3)": "exit 3",
    }
    for source, text in endings.items():
        assert signature_of(trial(source).run, source).text == text
    assert trial("import os; os._exit(0)").run.passed
    assert trial(f"import os; os.kill(os.getpid(), {signal.SIGSTOP:d})", timeout=0.3).run.timed_out


def test_a_gigabyte_of_output_costs_no_memory_and_hides_no_match(trial):
    trial("pass")  # what is imported once does not count
    source = """
        import os
        for n in range(1024):
            os.write(1, b"the needle" * (n == 500) + b"x" * 2**20)
        raise SystemExit("the end")
    """
    tracemalloc.start()
    try:
        run = trial(source, match="needle").run
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "the needle" in run.output and run.output.endswith("the end\n")
    assert len(run.output) < 200_000 and peak < 50 * 2**20


@linux_only
def test_a_script_that_eats_memory_is_the_one_to_go(trial):
    run = trial("""
        import resource
        print("score", open("/proc/self/oom_score_adj").read())
        resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
        eaten = []
        while True:
            eaten.append(b"x" * 2**24)
    """).run
    assert run.raised.kinds[0] == "MemoryError" and run.memory > 2**27
    assert "score 1000" in run.output


@linux_only
def test_a_daemon_neither_holds_up_nor_outlives_its_probe(trial):
    run = trial("""
        import subprocess
        print(subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True).pid)
    """).run
    assert run.passed and not psutil.pid_exists(int(run.output))


def test_a_script_reads_its_folder_and_writes_only_to_a_copy(search, script, world, tmp_path):
    script("1", "données/value.txt")
    script("""
        import os, pathlib, shutil, acme
        assert not os.path.exists("litter")
        expected = int((pathlib.Path(__file__).parent / "données/value.txt").read_text())
        shutil.rmtree("données")
        os.makedirs("litter/locked")
        os.chmod("litter", 0)
        assert acme.VALUE == expected
    """)
    assert search(stop_at="release") == "1.1"
    assert (world / "données/value.txt").read_text() == "1"
    assert not (world / "litter").exists() and not list((tmp_path / "cache/scratch").iterdir())


VANDAL = """
    import os, time, acme, helper
    assert helper.STATE == "clean", "spoilt"
    with open(helper.__file__, "r+") as file:
        file.write('STATE = "dirty"')
    if os.path.exists({hold!r}):
        os.remove({hold!r})
        time.sleep(600)
    assert acme.VALUE == 1
"""


def test_writing_into_packages_harms_no_later_probe_even_after_a_kill(
    search, arguments, culprit, index, script, tmp_path
):
    index.publish("helper", "1.0", {"helper.py": 'STATE = "clean"'}, uploaded="2020-01-01")
    script(VANDAL.format(hold=str(tmp_path / "hold")))
    (tmp_path / "hold").touch()
    with Started(*arguments, "--with=helper", "--jobs=1") as started:
        assert until(lambda: not (tmp_path / "hold").exists())
        started.process.kill()
        assert until(lambda: not started.running())
    assert "dirty" in next(tmp_path.glob("cache/uv/archive-*/*/helper.py")).read_text()
    assert search(with_="helper") == culprit
    assert not (tmp_path / "user-uv-cache").exists()


def test_an_outcome_is_reused_only_while_nothing_changed(trial, script, monkeypatch):
    def reused(**options):
        return Shortcut.STORED in trial(**options).shortcuts

    source = "import subprocess\nsubprocess.run('cat d*/*', shell=True)\n"  # not even read by Python
    script("1", "data/one.txt")
    trial(source)
    script("unread", "notes.txt")
    assert reused()
    changes = [
        lambda: script("2", "data/one.txt"),
        lambda: script("3", "data/two.txt"),
        lambda: monkeypatch.setenv("OMP_NUM_THREADS", "7"),
        lambda: script(f"{source}import glob\nglob.glob('*.csv')"),
        lambda: script("4", "new.csv"),
    ]
    for change in changes:
        change()
        assert [reused(), reused()] == [False, True]
    assert not reused(env="MODE=fast") and not reused(match="text")


@linux_only
def test_bytes_that_are_no_text_may_be_in_names_and_variables(search, culprit, script, monkeypatch, world):
    odd = os.fsdecode(b"caf\xe9")
    script("1", f"{odd}/{odd}.txt")
    source = """
        import glob, os, acme
        assert os.environb[b"ODD"] == os.environb[b"GIVEN"] == b"caf\\xe9"
        assert acme.VALUE == int(open(glob.glob("*.txt")[0]).read())
    """
    monkeypatch.setenv("ODD", odd)
    assert search(script(source, f"{odd}/{odd}.py"), env=f"GIVEN={odd}") == culprit


def test_keys_and_records_take_any_text(cache):
    assert len({digest("\udce9"), digest("\udce8"), digest("?")}) == 3
    with closing(Records(cache)) as records:
        records.put("kind", "key", {"\udce9": [b"\xff", "\udce9"]})
        assert records.get("kind", "key", dict) == {"\\udce9": [b"\xff", "\\udce9"]}


def test_text_that_looks_like_an_option_is_never_one(culprit, library, tmp_path):
    planted = tmp_path / "planted"
    ends = {"package": "acme", "good": "1.0", "bad": "1.1", "repo": library.url}
    for option, text in [
        ("good", f"--output={planted}"),
        ("good", f"$(touch {planted})"),
        ("repo", f"--upload-pack=touch {planted}"),
        ("with_", f"--output-file={planted}"),
        ("with_", f"acme\n--output-file={planted}"),
        ("package", "--help"),
        ("torch_backend", "--help"),
    ]:
        with pytest.raises(InputError):
            api.run("case.py", **ends | {option: text})
    assert not planted.exists()


def test_too_long_a_history_is_refused(library, monkeypatch):
    monkeypatch.setattr(repository, "MAX_COMMITS", 10)
    tip = library.commits(20)[-1]
    with pytest.raises(InputError, match="more than 10 commits"):
        repository.Repository(Git(library.path / ".git")).graph(tip, [library.root])
