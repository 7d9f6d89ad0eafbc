"""Bytecode follows the contents of its source, and nothing else."""

import os
import subprocess
import sys

import pytest

from firstbad.envs.bytecode import Bytecode, name_for
from firstbad.store.cache import Cache

PYTHON = f"3.{sys.version_info.minor}"


@pytest.fixture
def bytecode(tmp_path):
    return Bytecode(Cache(tmp_path / "cache"))


def installed(site, source, time, recorded=None):
    (site / "acme-1.dist-info").mkdir(parents=True)
    (site / "acme-1.dist-info/RECORD").write_text(f"acme.py,sha256={name_for(recorded or source)},1\n")
    (site / "acme.py").write_bytes(source)
    os.utime(site / "acme.py", (time, time))
    return site


def imported(site):
    """What it prints, and whether it had to be compiled."""
    done = subprocess.run([sys.executable, "-ESvc", "import acme"], cwd=site, capture_output=True, text=True)
    return done.stdout.strip(), f"code object from {site}/acme.py" in done.stderr


def test_a_module_is_compiled_once_whenever_it_was_unpacked(bytecode, tmp_path):
    first, second = (installed(tmp_path / str(time), b"print(1)", time) for time in (10**9, 11**9))
    assert imported(first) == ("1", True)
    bytecode.used(first, PYTHON)
    bytecode.restore(second, PYTHON)
    assert imported(second) == ("1", False)


@pytest.mark.parametrize("liar", [0, 1])
def test_a_record_that_lies_never_brings_other_code(bytecode, tmp_path, liar):
    sources = [b"print(0)", b"print(1)"]
    sites = [installed(tmp_path / str(n), sources[n], 10**9, sources[1 - liar]) for n in (0, 1)]
    imported(sites[0])
    bytecode.used(sites[0], PYTHON)
    bytecode.restore(sites[1], PYTHON)
    assert imported(sites[1]) == ("1", True)
