"""Without a GPU, a search runs torch's CPU builds where they will do."""

import sys
from contextlib import closing

import pytest

from firstbad.cases.settings import Settings
from firstbad.driver.ends.builds import ON_THE_CPU_BUILD, ON_THE_DEFAULT_BUILD
from firstbad.index.config import find_indexes
from firstbad.index.cpu_builds import cpu_releases
from firstbad.store.cache import Cache
from firstbad.store.records import Records
from scenes import BROKEN, WORKS, publish, releases, search

SCRIPT = "import torch\ntorch.total([])"
ENDS = {
    "package": "torch",
    "good": "2.1",
    "bad": "2.3",
    "stop_at": "release",
    "python": f"3.{sys.version_info.minor}",
}
ANSWER = [("torch", "broke", "2.1", "2.2")]


@pytest.fixture
def cpu(another, index, monkeypatch):
    """An empty index for CPU builds. The default builds need a CUDA library, and break in 2.2."""
    monkeypatch.setattr("firstbad.probe.machine._hardware", lambda: "Linux x86_64, no CUDA GPU")
    monkeypatch.setattr("firstbad.observe.certainty._INSISTING_RUNS", 1)
    index.metadata = True
    index.publish("nvidia-cublas", "1", {})
    publish(index, {"2.1": WORKS, "2.2": BROKEN, "2.3": BROKEN}, name="torch", requires=["nvidia-cublas"])
    cpu = another(pytorch=True)
    monkeypatch.setenv("FIRSTBAD_TORCH_CPU_INDEX", cpu.url)
    return cpu


def wheels(index):
    return [path.rpartition("/")[2] for path in index.requests if path.endswith(".whl")]


def test_the_cpu_builds_are_run_and_named_without_their_label(cpu, index):
    publish(cpu, {"2.1+cpu": WORKS, "2.2+cpu": BROKEN, "2.3+cpu": BROKEN}, name="torch", uploaded=False)
    publish(index, {"1": ""}, name="torchvision", uploaded="2020-01-01")
    publish(cpu, {"1+cpu": ""}, name="torchvision", uploaded=False)
    result = search(f"import torchvision\n{SCRIPT}", **ENDS, with_=["torchvision"])
    assert (releases(result), result.pins, result.workaround) == (ANSWER, {"torchvision": "1"}, "torch==2.1")
    assert ON_THE_CPU_BUILD in result.notes
    assert not [name for name in wheels(index) if name.startswith(("nvidia", "torchvision"))]


@pytest.mark.parametrize(
    "builds",
    [
        {"2.1+cpu": WORKS, "2.3+cpu": WORKS},
        {"2.1+cpu": WORKS, "2.3+cpu": BROKEN},
        {"2.1+cpu": WORKS, "2.2+cpu": WORKS, "2.3+cpu": "import triton"},
    ],
    ids=["no failure", "a gap", "its own failure"],
)
def test_the_default_builds_are_run_if_the_cpu_builds_give_no_answer(cpu, builds):
    publish(cpu, builds, name="torch", uploaded=False)
    result = search(SCRIPT, **ENDS)
    assert (releases(result), result.pins) == (ANSWER, {"nvidia-cublas": "1"})
    assert ON_THE_DEFAULT_BUILD in result.notes and ON_THE_CPU_BUILD not in result.notes


def test_an_index_without_an_answer_is_asked_once(cpu):
    result = search(SCRIPT, **ENDS | {"bad": "2.2"})
    assert releases(result) == ANSWER and not {ON_THE_CPU_BUILD, ON_THE_DEFAULT_BUILD} & {*result.notes}
    with closing(Records(Cache())) as records:
        assert cpu_releases(find_indexes(Settings()), records) == []
    assert len(cpu.requests) == 1


def test_a_cuda_library_that_is_asked_for_keeps_the_default_build(cpu):
    assert releases(search(SCRIPT, **ENDS | {"bad": "2.2"}, with_=["nvidia-cublas"])) == ANSWER
    assert not cpu.requests


def test_the_users_own_settings_win(world, index, monkeypatch):
    monkeypatch.delenv("FIRSTBAD_TORCH_CPU_INDEX")
    assert find_indexes(Settings()).cpu_index is None
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_CONFIG_FILE", "missing.toml")
    assert find_indexes(Settings()).cpu_index.endswith("/whl/cpu/")
    assert find_indexes(Settings(index=(index.url,))).cpu_index is None
    assert find_indexes(Settings(torch_backend="cu126")).cpu_index is None
