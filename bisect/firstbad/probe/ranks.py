"""The variables with which `torchrun` would start each process of a script, on this machine's CPU."""

import contextlib
import socket
import sys
from collections.abc import Iterator

_LOOPBACK = "127.0.0.1"


def shared_variables(ranks: int) -> tuple[str, ...]:
    """Return the variables that are the same for every rank and every run."""
    if not ranks:
        return ()
    return (
        *(f"{name}={ranks}" for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE")),
        *("GROUP_RANK=0", "GROUP_WORLD_SIZE=1", "ROLE_NAME=default", f"MASTER_ADDR={_LOOPBACK}"),
        *("TORCHELASTIC_RUN_ID=none", "TORCHELASTIC_RESTART_COUNT=0", "TORCHELASTIC_MAX_RESTARTS=0"),
        *("OMP_NUM_THREADS=1", "CUDA_VISIBLE_DEVICES="),
        f"GLOO_SOCKET_IFNAME={'lo' if sys.platform == 'linux' else 'lo0'}",
    )


@contextlib.contextmanager
def own_variables(ranks: int) -> Iterator[list[dict[str, str]]]:
    """Provide the variables of each process to start.

    Without ranks there is one process, and it gets none.
    """
    if not ranks:
        yield [{}]
        return
    with _free_port() as port:
        names = ("RANK", "LOCAL_RANK", "ROLE_RANK")
        yield [dict.fromkeys(names, str(rank)) | {"MASTER_PORT": str(port)} for rank in range(ranks)]


@contextlib.contextmanager
def _free_port() -> Iterator[int]:
    """Reserve a free TCP port.

    The script needs the TCP port free, so the UDP port of that number is held to keep other probes off it.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as claim:
        while not claim.getsockname()[1]:
            with socket.socket() as free:
                free.bind((_LOOPBACK, 0))
                with contextlib.suppress(OSError):
                    claim.bind(free.getsockname())
        yield claim.getsockname()[1]
