"""The connection to a scheduler."""

import contextlib
import logging
import pkgutil
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import dask.config
from distributed import Client
from distributed.comm.addressing import get_address_host_port

from firstbad.errors import InputError, OutsideError

CONNECT_SECONDS = 10
CLOSE_SECONDS = 5
# Asks for the version in words that any Python understands, whichever firstbad it has, or none.
VERSION_QUESTION = (pkgutil.resolve_name, "firstbad:__version__")
INSTALL_ADVICE = "Install the same firstbad[dask] for the scheduler, on every worker and here."
_SILENCED = ("distributed", "tornado", "asyncio")


class _Client(Client):
    def __del__(self) -> None:
        """Do nothing.

        Dask's would close a client that never connected, hang for 20 s, and print a traceback.
        """


@contextlib.contextmanager
def open_client(address: str) -> Iterator[Any]:
    with _silence(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        client = _connect(address)
        try:
            _check_scheduler(client, address)
            yield client
        finally:
            in_background(client.close, CLOSE_SECONDS).join(CLOSE_SECONDS)


def in_background(call: Callable[..., object], *arguments: object) -> threading.Thread:
    """Make a call on a daemon thread, ignoring its errors.

    Any call to Dask may hang along with its peer, so it must not keep this process from ending.
    """

    def attempt() -> None:
        with contextlib.suppress(Exception):
            call(*arguments)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    return thread


def _connect(address: str) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of every package whose version differs, numpy included
            get_address_host_port(address, strict=True)
            return _Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise InputError(
            f"{address} is not a scheduler's address: {error}.", "Give one such as tcp://HOST:8786."
        ) from None
    except Exception as error:
        why = error.__cause__ or error
        raise OutsideError(
            f"Cannot reach a Dask scheduler at {address}: {str(why) or type(why).__name__}",
            "Check the address and, for tls://, the certificates in Dask's configuration.",
        ) from None


def _check_scheduler(client: Any, address: str) -> None:
    """Check that the scheduler can import firstbad.

    It runs nothing of firstbad's, but imports the function that a task names.
    """
    try:
        client.run_on_scheduler(pkgutil.resolve_name, "firstbad.cluster.worker:serve")
    except (ImportError, AttributeError):
        raise InputError(f"The scheduler at {address} cannot import firstbad.", INSTALL_ADVICE) from None
    except Exception as error:
        raise OutsideError(f"The scheduler at {address} failed: {error}", INSTALL_ADVICE) from None


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Turn off Dask's logging within the block.

    Dask logs a traceback for each broken connection. What matters reaches the user as an error.
    """
    names = [name for name in list(logging.root.manager.loggerDict) if name.split(".")[0] in _SILENCED]
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
