"""`firstbad shell`."""

import os
import signal
import subprocess
import sys

import pytest

from firstbad import InputError, sweep
from firstbad.cases.case import load_case
from firstbad.store.budget import DiskBudget
from firstbad.store.cache import Cache
from firstbad.tasks.shell import prepare_shell

CASE = """
    # /// script
    # dependencies = ["acme"]
    # [tool.firstbad]
    # package = "acme"
    # bad = "1.2"
    # env = ["COLOUR=teal"]
    # ///
    import acme
    acme.f()
"""
VERSIONS = "import acme, base; print(acme.NAME, base.VERSION)"


@pytest.fixture
def history(library, index, script):
    """acme 1.0 works only with base 1, and the bad end's day has base 2. Returns an unreleased commit."""

    def release(version, module):
        library.commit(module=f"NAME = {version!r}\n{module}", requires=["base"])
        library.release(version)

    index.publish("base", "1", {"base.py": "VERSION = OLD = 1"}, uploaded="2024-01-01")
    release("1.0", "from base import OLD\ndef f(): pass")
    release("1.1", "def f(): pass")
    index.publish("base", "2", {"base.py": "VERSION = 2"}, uploaded="2024-02-01")
    release("1.2", "def f(): raise ValueError('boom')")
    release("1.3", "def f(): pass")
    index.publish("base", "3", {"base.py": "VERSION = 3"}, uploaded="2024-03-01")
    script(CASE)
    return library.commit(module="NAME = 'tip'\ndef f(): pass")


def test_each_kind_of_end_gets_what_its_probe_gets(history, library, script, world):
    script("acme==1.1\nbase==3\n", "pins.txt")
    script("import acme\nacme.f()", "plain.py")

    def installed(name, end, **options):
        with prepare_shell(load_case(world / name, (), options), end, "python", None) as place:
            command = ["python", "-c", VERSIONS]
            return subprocess.check_output(command, cwd=place.folder, env=place.variables, text=True).strip()

    assert installed("case.py", "1.1") == "1.1 2"  # held
    assert installed("case.py", "1.0") == "1.0 1"  # of its own day
    assert installed("case.py", history[:10], repo=library.url) == "tip 2"
    assert installed("case.py", "pins.txt") == "1.1 3"
    assert installed("plain.py", "2024-01-20", with_="acme") == "1.1 1"
    with pytest.raises(InputError, match="no release named 7"):
        installed("case.py", "7.0")


def test_a_shell_works_on_copies_and_passes_on_its_exit_code(history, firstbad, world):
    typed = """
        python case.py 2>&1 | tail -1
        echo "def f(): pass" > "$(python -c 'import acme; print(acme.__file__)')"
        python case.py && echo "mended in $COLOUR"
        echo spoilt > case.py
        exit 7
    """
    done = firstbad("shell", "case.py", "1.2", input=typed, env={"SHELL": "/bin/sh"})
    assert (done.code, done.out) == (7, "ValueError: boom\nmended in teal\n")
    (cell,) = sweep("case.py", over="acme==1.2", results=None, match="boom").sweeps[0].cells
    assert cell.outcome == "failure"
    case = load_case(world / "case.py", (), {})
    with pytest.raises(InputError, match="no command nothing"), prepare_shell(case, "1.2", "nothing", None):
        pass


def test_ctrl_c_belongs_to_the_command(history):
    code = (
        "import time\ntry: print(flush=True); time.sleep(60)\n"
        "except KeyboardInterrupt: print('caught', flush=True); print(input())"
    )
    command = [sys.executable, "-m", "firstbad", "shell", "case.py", "1.2", "--", "python", "-c", code]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as shell:
        shell.stdout.readline()
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.stdout.readline() == "caught\n"
        assert shell.communicate("still here\n")[0] == "still here\n"
    assert shell.returncode == 0


@pytest.mark.parametrize("command", [["sweep", "case.py"], ["shell", "case.py", "1.0"]])
def test_a_syntax_error_is_named_by_every_command(firstbad, script, command):
    script("import acme\ndef broken(:\n")
    done = firstbad(*command)
    assert (done.code, "SyntaxError" in done.err) == (2, True)


def test_a_dependency_is_copied_but_for_its_large_files(index, script, world, tmp_path):
    index.publish("base", "1", {"base/__init__.py": "N = 1", "base/weights": bytes(2**21)})
    index.publish("acme", "1.2", {"acme.py": "import base\ndef f(): assert base.N == 1"}, requires=["base"])
    case = load_case(script(CASE), (), {})
    for _ in range(2):
        with prepare_shell(case, "1.2", None, None) as place:
            (folder,) = tmp_path.glob("cache/scratch/*/lib/*/site-packages/base")
            assert (folder / "weights").stat().st_nlink > 1
            assert DiskBudget(Cache()).usage().sizes["scratch"] > 0
            assert subprocess.call(["python", "case.py"], cwd=place.folder, env=place.variables) == 0
            (folder / "__init__.py").write_text("N = 22")
            assert subprocess.call(["python", "case.py"], cwd=place.folder, env=place.variables) == 1
