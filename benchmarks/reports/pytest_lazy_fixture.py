"""A test with a lazy fixture cannot be collected."""

import pathlib
import subprocess
import sys

pathlib.Path("test_kettle.py").write_text("""
import pytest

@pytest.fixture
def kettle():
    return 1

@pytest.mark.parametrize("pot", [pytest.lazy_fixture("kettle")])
def test_pot(pot):
    assert pot == 1
""")
subprocess.run([sys.executable, "-m", "pytest", "-q", "test_kettle.py"], check=True)
