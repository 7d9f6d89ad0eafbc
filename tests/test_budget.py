"""The disk budget, with real uv and wheels of a known size."""

import contextlib
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from firstbad import cli
from firstbad.envs.bytecode import Bytecode
from firstbad.envs.layers import Isolation, environment
from firstbad.envs.recipe import Recipe, Release
from firstbad.envs.uv import Uv
from firstbad.errors import InputError, OutsideError
from firstbad.index.config import Indexes
from firstbad.store import budget as budgets
from firstbad.store.budget import DiskBudget, parse_size
from firstbad.store.cache import Cache, digest
from firstbad.store.records import Records

MB = 10**6
WEIGHT = random.Random(0).randbytes(2 * MB)


@pytest.fixture
def cache(world):
    return Cache()


@pytest.fixture
def heavy(index, cache):
    """Holds the environment of one release of a 2 MB package."""
    indexes, published = Indexes(default=index.url), set()

    def hold(version, pins={}, offline=False):  # noqa: B006
        if version not in published:
            published.add(version)
            index.publish("heavy", str(version), {"heavy/__init__.py": "", "heavy/weight": WEIGHT})
        python = "{}.{}".format(*sys.version_info)
        recipe = Recipe(python, indexes, package="heavy", source=Release(str(version)), pins=pins, exact=True)
        uv = Uv(cache, replace(indexes, offline=offline))
        return environment(recipe, Isolation.LAYERED, uv, Bytecode(cache))

    return hold


def use(holding):
    with holding as env:
        assert (env.site / "heavy/weight").read_bytes() == WEIGHT
        return env


def unpacked(cache):
    return sorted(path.stem for path in cache.root.glob("uv/archive-*/*/*.dist-info"))


def on_disk(folder):
    return sum({path.lstat().st_ino: path.lstat().st_blocks * 512 for path in folder.rglob("*")}.values())


def test_the_least_recently_used_goes_with_its_download_and_comes_back(cache, heavy):
    envs = {version: use(heavy(version)) for version in (1, 2, 3)}
    use(heavy(1))
    assert DiskBudget(cache).usage().total == pytest.approx(on_disk(cache.root), rel=0.03)

    assert DiskBudget(cache, 5 * MB).prune().freed > 2 * MB
    assert on_disk(cache.root) < 5 * MB
    assert [version for version, env in envs.items() if env.venv.exists()] == [1, 3]
    assert unpacked(cache) == ["heavy-1", "heavy-3"]

    with pytest.raises(OutsideError):  # never the candidate's fault
        use(heavy(2, offline=True))
    use(heavy(2))


def test_downloads_that_nothing_links_to_go_by_age(cache, heavy):
    for version in (1, 2, 3, 1):
        shutil.rmtree(use(heavy(version)).venv.parent)
    DiskBudget(cache, 5 * MB).prune()
    assert unpacked(cache) == ["heavy-1", "heavy-3"]
    use(heavy(3, offline=True))


def test_a_base_stays_for_its_layers_and_what_is_held_stays(cache, heavy, index):
    index.publish("ballast", "1", {"ballast/weight": WEIGHT})
    old, new = (use(heavy(version, {"ballast": "1"})) for version in (1, 2))
    DiskBudget(cache, 5 * MB).prune()
    assert not old.venv.exists()
    assert (new.site / "ballast/weight").exists()

    with heavy(2, {"ballast": "1"}):
        assert DiskBudget(cache, 0).prune().total > 4 * MB
        assert (new.site / "ballast/weight").exists()
    assert unpacked(cache) == ["ballast-1", "heavy-2"]
    assert DiskBudget(cache, 0).prune().total == 0


def test_nothing_goes_while_uv_runs(cache, heavy, monkeypatch):
    monkeypatch.setattr(budgets, "_PATIENCE", 0.1)
    use(heavy(1))
    with cache.lock("uv", shared=True):
        assert DiskBudget(cache, 0).prune().freed == 0
    assert unpacked(cache) == ["heavy-1"]


def test_a_sweep_never_exceeds_the_budget_and_measures_only_near_it(cache, heavy, monkeypatch):
    measured, measure = [], budgets.measure
    monkeypatch.setattr(budgets, "measure", lambda root: measured.append(root) or measure(root))
    monkeypatch.setenv("FIRSTBAD_CACHE_BUDGET", "8MB")
    budget = DiskBudget(cache)
    for version in range(1, 7):
        with budget.room():
            env = use(heavy(version))
            assert on_disk(cache.root) < 8 * MB
        assert env.venv.exists()
        assert bool(measured) == (version > 2)

    measured.clear()
    with DiskBudget(cache).room():
        use(heavy(6))
    assert not measured

    with DiskBudget(cache, 1 * MB).room():  # room is made first, but the newest environment always stays
        assert unpacked(cache) == ["heavy-6"]


def test_threads_install_while_others_prune(cache, heavy):
    budget = DiskBudget(cache, 4 * MB)

    def probe(holding):
        with budget.room():
            return use(holding)

    with ThreadPoolExecutor(3) as threads:
        assert len(list(threads.map(probe, [heavy(version) for version in (1, 2, 3, 4, 1, 2)]))) == 6
    assert len(unpacked(cache)) < 4


def test_a_short_disk_lowers_the_budget(cache, monkeypatch):
    short = shutil.disk_usage(cache.root)._replace(free=6 * MB)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: short)
    assert DiskBudget(cache).limit(used=4 * MB) == 8 * MB


def test_old_records_go_once_they_outgrow_their_share(cache):
    with contextlib.closing(Records(cache)) as records:
        for number in range(300):
            records.put("log", str(number), "x" * 10_000)
        assert DiskBudget(cache, 2 * MB).prune().total < MB
        assert records.get("log", "299", str)
        assert not records.get("log", "0", str)


def test_clear_deletes_all_of_its_own_and_nothing_else(cache, heavy, tmp_path, capsys):
    use(heavy(1))
    outside = tmp_path / "clone"
    names = ("notes.txt", "repos/mine/code.py", "envs/mine/x", "compiler/main.c", "pythons/x/y", "uv/src/x")
    foreign = [outside / "code.py", *(cache.root / name for name in names)]
    interpreter = cache.root / "pythons/cpython-3.9.1-linux/bin/python3.9"
    for path in (*foreign, interpreter):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x")
    (cache.root / "repos" / digest("link")).symlink_to(outside)
    with cache.entry("builds", digest("build"), lambda data: (data / "link").symlink_to(outside)) as build:
        pass

    assert cli.main(["cache"]) == 0
    assert "30.0 GB" in capsys.readouterr().out
    assert cli.main(["cache", "clear", "--budget", "1GB"]) == 2
    assert cli.main(["cache", "clear"]) == 0
    assert "Freed 2." in capsys.readouterr().out
    assert all(path.exists() for path in foreign)
    assert not (unpacked(cache) or build.exists() or interpreter.exists())
    use(heavy(1))


def test_sizes():
    sizes = {"10GB": 10**10, "1.5 g": 15 * 10**8, "2MiB": 2**21, "0": 0, "12B": 12}
    assert {text: parse_size(text, "it") for text in sizes} == sizes
    for text in ("", "30", "-1GB", "lots", "1e9GB", "9" * 400 + "GB"):
        with pytest.raises(InputError):
            parse_size(text, "it")
