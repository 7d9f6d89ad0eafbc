"""A stop by a signal or at the time limit. On its way out it gathers what each step knew."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_MOST_SECONDS_TO_ANSWER, _SHARE_TO_ANSWER = 3, 0.1

deadline = ContextVar("deadline", default=math.inf)


class Stopped(KeyboardInterrupt):
    """The search was stopped. To code that keeps nothing, this is a Ctrl-C."""

    def __init__(self, known: Any = None, *, at_limit: bool = False) -> None:
        self.known, self.at_limit = known, at_limit

    def __str__(self) -> str:
        how = "reached its time limit" if self.at_limit else "was interrupted"
        return f"The search {how}. The same command continues where it stopped."


@contextlib.contextmanager
def keeping(known: Callable[[Stopped], object]) -> Iterator[None]:
    """Pass on a stop within this block, with what `known` makes of it and of what it holds so far."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, Stopped) else Stopped()
        raise Stopped(known(stop), at_limit=stop.at_limit) from None


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Stop the work in this block, and on the threads that it starts, in time to answer within the limit."""
    left = seconds - min(_MOST_SECONDS_TO_ANSWER, seconds * _SHARE_TO_ANSWER) if seconds else math.inf
    token = deadline.set(time.monotonic() + left)
    try:
        yield
    finally:
        deadline.reset(token)


def seconds_left() -> float:
    return deadline.get() - time.monotonic()
