"""Running probes on a Dask cluster whose workers share no disk with the driver."""

import math
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from firstbad.errors import InputError
from firstbad.probe.machine import Machine


def connect(address: str, resources: Sequence[str], notice: Callable[[str], None]) -> Machine:
    """The alike workers of an existing cluster, as one machine. Each of `resources` is `NAME=N`."""
    needs = dict(map(_resource, resources))
    if find_spec("distributed") is None:
        raise InputError(
            "--scheduler needs Dask, which is not installed.",
            "Install firstbad with its extra dask, or add it: pip install distributed.",
        )
    from firstbad.cluster.machine import ClusterMachine

    return ClusterMachine(address, needs, notice)


def _resource(text: str) -> tuple[str, float]:
    name, _, amount = text.partition("=")
    try:
        if name and 0 < float(amount) < math.inf:
            return name, float(amount)
    except ValueError:
        pass
    raise InputError(f"--resource {text} is not a name and a positive number.", "Give one such as GPU=1.")
