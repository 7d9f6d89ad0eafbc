"""The agent, on every Python that this machine has."""

import subprocess

import pytest

from firstbad.cases.case import load_case
from firstbad.envs.layers import Isolation
from firstbad.envs.pythons import installed_pythons
from firstbad.envs.recipe import Recipe, Release
from firstbad.index.config import find_indexes
from firstbad.probe.machine import LocalMachine
from firstbad.probe.request import Probe
from firstbad.probe.workdir import snapshot
from firstbad.store.cache import Cache
from scenes import BROKEN, publish

SOURCE = "import sys\nprint(*sorted(sys.modules))\nimport acme, heavy\nacme.total([])\n"


@pytest.mark.parametrize("python", installed_pythons())
def test_plain_traced_and_forked_runs_agree(index, script, python):
    publish(index, {"1.0": BROKEN})
    publish(index, {"1": "import time\ntime.sleep(0.3)"}, "heavy")
    case = load_case(script(SOURCE), (), {})
    recipe = Recipe(
        python,
        find_indexes(case.settings),
        package="acme",
        source=Release("1.0"),
        pins={"heavy": "1"},
        exact=True,
    )
    machine = LocalMachine(Cache())
    ways = ({}, {"trace": True}, {"preload": ("heavy",)})
    plain, traced, forked = (machine.run(Probe(recipe, snapshot(case), case.script, **way)) for way in ways)
    machine.close()
    assert plain.raised == traced.raised == forked.raised
    assert (plain.raised.kinds[0], plain.raised.lines) == ("ValueError", (4,))
    assert (plain.imported, plain.dependencies, forked.forked) == (("acme/__init__.py",), ("heavy",), True)
    assert traced.executed == {"acme/__init__.py": {"total": ("raise ValueError('cannot add these up')",)}}

    with machine.environment(recipe, Isolation.LAYERED) as env:
        bare = subprocess.run([env.venv / "bin/python", case.script], capture_output=True, text=True).stdout
    loaded = next(line for line in plain.output.splitlines() if "builtins" in line)
    assert set(loaded.split()) - set(bare.split()) <= (
        {"atexit"} if python in ("3.7", "3.8", "3.9") else set()
    )
