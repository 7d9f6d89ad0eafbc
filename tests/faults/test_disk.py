"""A full disk, a damaged cache, and caches of other formats."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from firstbad.envs.venvs import make_venv, site_of
from firstbad.errors import InputError
from firstbad.git.client import open_git
from firstbad.git.repository import Repository
from firstbad.index.releases import Published
from firstbad.observe.runner import _Resolution, _Stored
from firstbad.report import folder
from firstbad.store.cache import Cache, fingerprint
from firstbad.store.details import load_details
from firstbad.store.records import Records

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"
PYTHON = f"3.{sys.version_info.minor}"
# In a mount namespace of its own, so the disk is nobody else's and vanishes with it.
ON_A_SMALL_DISK = """
mount -t tmpfs -o size=1m disk "$FIRSTBAD_CACHE_DIR" || exit 125
for size in $SIZES; do
    mount -o remount,size=$size "$FIRSTBAD_CACHE_DIR"
    "$@" > $size.out 2> $size.err; echo $?
done
"""


def test_a_full_disk_stops_the_search_and_spoils_nothing(arguments, culprit, tmp_path):
    (tmp_path / "cache").mkdir()
    sizes = ["40k", "200k", "500k", "50m"]
    command = ["unshare", "-Urm", "sh", "-c", ON_A_SMALL_DISK, "sh", sys.executable, "-m", "firstbad"]
    if not shutil.which("unshare"):
        pytest.skip("no unshare, so no disk of its own")
    env = os.environ | {"SIZES": " ".join(sizes), "TMPDIR": str(tmp_path / "cache")}
    done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
    if not done.stdout:
        pytest.skip(f"cannot mount a small disk: {done.stderr}")
    errors = [Path(f"{size}.err").read_text() for size in sizes]
    assert done.stdout.split() == ["3", "3", "3", "0"], errors
    assert all("space" in error and "Traceback" not in error for error in errors[:-1]), errors
    result = json.loads(Path("50m.out").read_text())
    assert result["changes"][0]["commit"]["after"] == culprit
    assert {step["outcome"] for step in result["steps"]} == {"pass", "failure"}


def test_a_limit_on_file_size_is_no_outcome(search, arguments, library):
    library.release("1.2", files={"acme/large.bin": bytes(3 * 2**20)})
    limited = ["sh", "-c", 'ulimit -f 2048; exec "$@"', "sh", sys.executable, "-m", "firstbad"]
    done = subprocess.run([*limited, *arguments, "--bad=1.2"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr
    assert search(bad="1.2", stop_at="release") == "1.1"


def test_every_part_of_a_damaged_cache_is_made_again(search, culprit, cache):
    assert search() == culprit
    (cache.root / "records.sqlite").write_bytes(b"junk" * 5000)
    damage = {
        "builds/*/data/*.whl": lambda path: os.truncate(path, 100),
        "repos/*/data/objects/pack/*.pack": lambda path: path.unlink(),
        "uv/archive-*/*/acme/__init__.py": lambda path: path.write_text("VALUE = 3"),  # as long as it was
        "uv/archive-*/*/kitbuild.py": lambda path: path.unlink(),
        "envs/*/data/bin/python": lambda path: path.unlink(),
    }
    for pattern, spoil in damage.items():
        assert [spoil(path) for path in list(cache.root.glob(pattern))]
    assert search() == culprit


@pytest.mark.parametrize("name", ["kitbuild.py", "*/RECORD", "*/METADATA"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"\xff" * path.stat().st_size)])
def test_damage_in_uvs_cache_reaches_no_environment(uv, tmp_path, name, spoil):
    make_venv(tmp_path / "first", PYTHON, ["kitbuild==1.0"], uv)
    (file,) = uv.cache.root.glob(f"uv/archive-*/*/{name}")
    spoil(file)
    make_venv(tmp_path / "second", PYTHON, ["kitbuild==1.0"], uv)
    (installed,) = site_of(tmp_path / "second", PYTHON).glob(name)
    assert installed.read_bytes().isascii()


def test_checking_a_download_changes_no_environment_that_links_to_it(uv, tmp_path):
    make_venv(tmp_path / "first", PYTHON, ["kitbuild==1.0"], uv)
    (site_of(tmp_path / "first", PYTHON) / "kitbuild.py").touch()
    before = fingerprint(tmp_path / "first")
    make_venv(tmp_path / "second", PYTHON, ["kitbuild==1.0"], uv)
    assert fingerprint(tmp_path / "first") == before


def test_a_wheel_that_misdescribes_itself_is_fetched_again_only_once(uv, index, tmp_path):
    honest = index.publish("odd", "1.0", {"odd.py": "A = 1"})
    with zipfile.ZipFile(honest) as source, zipfile.ZipFile(tmp_path / honest.name, "w") as target:
        for name in reversed(source.namelist()):
            target.writestr(name, source.read(name).replace(b"A = 1", b"A = 22"))
    index.publish_file(tmp_path / honest.name)
    make_venv(tmp_path / "first", PYTHON, ["odd==1.0"], uv)
    index.requests.clear()
    make_venv(tmp_path / "second", PYTHON, ["odd==1.0"], uv)
    assert (site_of(tmp_path / "second", PYTHON) / "odd.py").read_text() == "A = 22"
    assert index.requests == []


def overwrite_the_middle(path):
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"junk")


@pytest.mark.parametrize(
    ("pattern", "spoil"),
    [
        ("objects/pack/*.pack", overwrite_the_middle),
        ("objects/pack/*.idx", Path.unlink),
        ("HEAD", Path.unlink),
        ("config", lambda path: path.write_text("")),
        ("packed-refs", lambda path: path.write_text("junk")),
        ("packed-refs", lambda path: path.with_suffix(".lock").touch()),
    ],
)
def test_a_damaged_clone_is_mended(library, cache, pattern, spoil):
    library.commits(5)
    with open_git(library.url, Path(), cache, offline=False) as git:
        spoil(next(git.path.glob(pattern)))
    newest = library.commit()
    with open_git(library.url, Path(), Cache(), offline=False) as git:
        assert Repository(git).resolve("main") == newest
        git("fsck")


def test_junk_in_the_place_of_an_entry_gives_way(cache):
    for junk in ("envs/one", "envs/other/data"):
        (cache.root / junk).parent.mkdir(exist_ok=True)
        (cache.root / junk).write_text("junk")
    for key in ("one", "other"):
        with cache.entry("envs", key, lambda data: (data / "made").touch()) as data:
            assert (data / "made").exists()


def test_a_newer_cache_is_refused_and_left_alone(cache):
    (cache.root / "format").write_text("2\n")
    with pytest.raises(InputError, match=r"has format 2(.|\n)*Upgrade"):
        Cache()
    assert (cache.root / "format").read_text() == "2\n"


def test_format_1_stays_readable(tmp_path, world):
    (tmp_path / "cache").mkdir()
    shutil.copy(FORMAT_1 / "format", tmp_path / "cache")
    with closing(sqlite3.connect(tmp_path / "cache/records.sqlite")) as database:
        database.executescript((FORMAT_1 / "records.sql").read_text())
        rows = database.execute("SELECT kind, key FROM records").fetchall()
    with closing(Records(Cache())) as records:

        def stored(wanted, shape):
            return [records.get(kind, key, shape) for kind, key in rows if kind == wanted]

        assert {record.run.code for record in stored("run", _Stored)} == {0, 1}
        assert all(record.pins == {"helper": "1.0"} for record in stored("resolution", _Resolution))
        assert ["1.0", "1.1"] in [[r.version for r in page] for page in stored("page", list[Published])]
    result = folder.load(FORMAT_1, "case")
    details = load_details(result)
    assert details.commits[result.changes[0].commit.after].subject == "Change the value"
    assert "AssertionError" in "".join(details.logs.values())
