"""Which packages a failure names. That chooses where to look first, and decides nothing."""

import re
from collections.abc import Iterable
from enum import IntEnum

from firstbad.observe.observation import Observation

_TEST_RUNNER = {"pytest", "pluggy"}  # they are in every output of a suite


class Mentioned(IntEnum):
    NOWHERE = 0
    IN_THE_OUTPUT = 1
    IN_THE_ERROR = 2


def mention(package: str, failing: Observation) -> Mentioned:
    """Return where a failure names the package, or a module that is named like it."""
    module = re.sub(r"^(python_|py(?=\w{3}))|_py(thon)?$", "", package.replace("-", "_"))
    named = re.compile(rf"\b(py|python_)?{re.escape(module)}\b", re.IGNORECASE)
    if package in _TEST_RUNNER:
        return Mentioned.IN_THE_ERROR if package in failing.error else Mentioned.NOWHERE
    if named.search(failing.error):
        return Mentioned.IN_THE_ERROR
    return Mentioned.IN_THE_OUTPUT if named.search(failing.run.output) else Mentioned.NOWHERE


def likeliest(packages: Iterable[str], failing: Observation) -> str:
    return max(packages, key=lambda package: mention(package, failing))
