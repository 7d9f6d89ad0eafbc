import sys

import pytest

from firstbad.cases.case import load_case
from firstbad.envs.recipe import Recipe, Release
from firstbad.index.config import find_indexes
from firstbad.probe.machine import LocalMachine
from firstbad.probe.request import Probe
from firstbad.probe.workdir import snapshot
from firstbad.store.cache import Cache

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def probe(script):
    """Runs a script, or a command beside it, with a published release of acme."""
    machine = LocalMachine(Cache())

    def run(source, version="1.0", python=PYTHON, pins=None, **options):
        case = load_case(script(source), (), {})
        indexes = find_indexes(case.settings)
        recipe = Recipe(python, indexes, package="acme", source=Release(version), pins=pins or {}, exact=True)
        name = None if "command" in options else case.script
        return machine.run(Probe(recipe, snapshot(case), name, **options))

    yield run
    machine.close()
