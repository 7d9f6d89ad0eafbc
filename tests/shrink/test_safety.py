"""Real runs of `shrink` beside a user's files and secrets."""

import base64
import os
import random
import sys
from pathlib import Path

import pytest

import firstbad as api
from firstbad.errors import OutsideError
from scenes import BROKEN, WORKS, publish

FAILS = "acme.total([])\n"
IMPORTS = "import acme\nimport ctypes, os, shutil, subprocess\nlibc = ctypes.CDLL(None)\n"
KEY = "zq81-Vh3kPw9xTn27LmB4"


@pytest.fixture
def user(world, index, tmp_path, monkeypatch):
    """A folder for the script, a home and a folder of data, each with an input."""
    reads = "import os\nkey = os.environ.get('SHOP')\n"
    publish(index, {"1.0": reads + WORKS, "2.0": reads + BROKEN})
    root = tmp_path / "user"
    for name in ("project", "home", "data"):
        (root / name).mkdir(parents=True)
        (root / name / "input").write_text(f"all of {name}")
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.chdir(root / "project")
    return root


def shrink(user, source, without=()):
    """`without` names cuts that would remove a call before any other could change it."""
    Path("case.py").write_text(source)
    with pytest.MonkeyPatch.context() as patch:
        for cuts in without:
            patch.setattr(f"firstbad.reducer.expressions.{cuts}", lambda script, ask=None: ())
        return api.shrink("case.py", user.with_name("min.py"), package="acme", good="1.0", results=None)


def state(user):
    paths = (path for path in user.rglob("*") if path.name != "case.py")
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in paths}


def run_as_the_user(source):
    Path("case.py").write_text(source.replace("import acme", "").replace("acme.total", "id"))
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "case.py"])


WAYS = {
    "open": "open({} + '.out', 'w')",
    "child": "subprocess.call(['cp', os.devnull, {} + '.out'])",
    "compiled": "libc.unlink(os.fsencode({} + '.out'))",
    "chmod": "libc.chmod(os.fsencode({} + '.out'), 0)",
    "move": "subprocess.call(['mv', {} + '.old', DATA + '.moved'])",
    "rmtree": "shutil.rmtree(os.path.dirname({}) + '/out', True)",
}
PLACES = {"beside": "os.path.abspath('input')", "home": "os.path.expanduser('~/input')", "absolute": "DATA"}


@pytest.mark.parametrize(("way", "place"), [("open", "beside"), ("child", "home"), ("compiled", "absolute")])
def test_no_cut_harms_an_input_even_if_it_hides_the_error(user, way, place):
    call = WAYS[way].format(PLACES[place].replace("DATA", repr(str(user / "data/input"))))
    before = state(user)
    source = f"{IMPORTS}print('noise')\nacme.total([not {call}])\n"
    shrunk = shrink(user, source, without=("arguments", "computations"))
    assert "noise" not in shrunk.source and "rejected" in shrunk.notes[-1]
    run_as_the_user(shrunk.source)
    assert before.items() <= state(user).items()


def test_a_script_that_needs_its_writes_outside_still_shrinks(user):
    shrunk = shrink(
        user,
        f"import acme, os, shutil, tempfile\nout = {str(user / 'data/out')!r}\nprint('noise')\n"
        "shutil.rmtree(out, ignore_errors=True)\nos.mkdir(out)\n"
        "acme.total([not os.unlink(tempfile.mkstemp(dir=out)[1])])\n",
        without=("arguments", "computations", "parts"),
    )
    assert "noise" not in shrunk.source and "mkstemp" in shrunk.source


@pytest.mark.parametrize("folder", ["project", "data"])
def test_no_cut_leaves_half_of_a_rewrite(user, folder):
    path = "input" if folder == "project" else str(user / "data/input")
    before = state(user)
    rewrite = f"text = open({path!r}).read()\nfile = open({path!r}, 'w')\nfile.write(text)\n"
    shrunk = shrink(user, f"import acme\n{rewrite}acme.total([not file])\n", without=("arguments",))
    run_as_the_user(shrunk.source)
    assert state(user) == before


@pytest.mark.parametrize("seed", range(2))
def test_generated_scripts_leave_every_file_outside_unchanged(user, seed):
    chance, before = random.Random(seed), state(user)
    calls = []
    for way in chance.sample(sorted(WAYS), 3):
        place = PLACES[chance.choice(["absolute", *PLACES])]
        calls += [f"not {WAYS[way].format(place)}"]
    data = f"DATA = {str(user / 'data/input')!r}"
    source = f"{IMPORTS}{data}\nacme.total([{', '.join(calls)}])\n"
    run_as_the_user(source)
    after_the_original = state(user)
    assert before.items() <= after_the_original.items()
    shrunk = shrink(user, source, without=("arguments", "computations"))
    assert state(user) == after_the_original
    run_as_the_user(shrunk.source)
    assert before.items() <= state(user).items()


@pytest.mark.parametrize("file_last", [False, True])
def test_nothing_from_the_environment_or_a_file_of_secrets_is_written_out(user, monkeypatch, file_last):
    monkeypatch.setenv("SHOP", KEY)
    monkeypatch.setenv("PIN", "73914")
    Path(".env").write_text("CODE=55207")
    values = [
        "acme.key[2:9]",
        "base64.b64encode(acme.key.encode())",
        "{'auth': f'Bearer {acme.key}'}",
        *sorted(["int(os.environ['PIN']) * 2", "int(open('.env').read()[5:])"], reverse=file_last),
    ]
    source = f"import acme, base64, os\nacme.total([not [{', '.join(values)}]])\n"
    source = shrink(user, source, without=("arguments", "numbers", "parts")).source
    for secret in (KEY[2:9], base64.b64encode(KEY.encode()).decode()[:8], "55207", "73914", "147828"):
        assert secret not in source


def test_where_the_kernel_cannot_watch_no_cut_is_run(user, monkeypatch):
    monkeypatch.setattr("firstbad.probe.changes.can_guard", lambda: False)
    with pytest.raises(OutsideError, match="cannot stop it"):
        shrink(user, f"import acme\n{FAILS}")
    assert not user.with_name("min.py").exists()
