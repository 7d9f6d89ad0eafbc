"""Samples what goes into each module and what comes out, in bounded memory."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
from typing import Any, Callable

import torch

from .places import Modules, tensors_in
from .tensors import Store, numbers, summary

MOST_CALLS, MOST_BYTES = 4000, 32 * 2**20
MOST_VALUES, FEWEST_VALUES, MOST_TENSORS = 2**15, 64, 4
_STEP = 2_147_483_647  # a prime, so the positions are spread out, and a longer sample only adds to them


def sample(store: Store, number: int) -> Callable[[], Any]:
    """List the calls in the order in which they end. `number` only tells repeated runs apart."""
    calls: list[dict[str, Any]] = []
    counts = {"left_out": 0}

    def samples(value: Any) -> list[dict[str, Any]]:
        taken = []
        for tensor in tensors_in(value)[:MOST_TENSORS]:
            with contextlib.suppress(Exception):  # it has no values that could be read
                taken.append(_sampled(tensor, store))
        return taken

    def around(call: Any, module: Any, args: Any, kwargs: Any) -> Any:
        if len(calls) >= MOST_CALLS:
            counts["left_out"] += 1
            return call(module, *args, **kwargs)
        inputs = {name: samples(value) for name, value in _by_name(module, args, kwargs).items()}
        weights = {name: samples(value) for name, value in module._parameters.items()}
        result = call(module, *args, **kwargs)
        calls.append({"name": modules.running[-1], "inputs": inputs, "weights": weights})
        calls[-1]["outputs"] = samples(result)
        return result

    modules = Modules(around)
    return lambda: {"calls": calls, **counts}


def _by_name(module: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Return a call's arguments by name. One release may pass by position what the next passes by name."""
    try:
        return dict(inspect.signature(module.forward).bind_partial(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {"args": args, **kwargs}


def _sampled(tensor: Any, store: Store) -> dict[str, Any]:
    row, room = numbers(tensor), (MOST_BYTES - len(store.written)) // 8
    count = min(len(row), MOST_VALUES, max(FEWEST_VALUES, room // 100))
    chosen = row[torch.arange(count, device="cpu") * _STEP % max(len(row), 1)].double()
    start = store.put(ctypes.string_at(chosen.data_ptr(), count * 8))
    return {"values": summary(tensor), "start": start, "count": count}
