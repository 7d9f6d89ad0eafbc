"""Tasks that see every call into torch while the script runs.

At the level `operator` these are the calls that reach the dispatcher, those of the backward pass included.
At the level `function` they are what Python calls, which compiled code may take apart into many operators.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import sys
from collections import Counter
from typing import Any, Callable

import torch

from .places import Places
from .replay import are_close, first_line, outputs_of
from .tensors import LeftOut, Store, ValueWriter, leaves, rebuilt

MOST_CALLS, MOST_BYTES = 10_000, 24 * 2**20  # a last call may add its own bytes
# Their results are uninitialised memory or mere handles, or they stand for much other work.
_SKIPPED = re.compile(
    r"profiler\.|c10d|empty|\.(resize_|resize_as_|set_|detach|lift_fresh|new|backward|grad)(\.|$)"
    r"|__(get|set|repr|format|hash|deepcopy|reduce_ex)__|data_ptr|_hook|storage"
)
_LOOKED_AHEAD = 16  # recorded calls, since the script may leave some out
Finish = Callable[[], Any]


def record(store: Store, level: str, only: list[str]) -> Finish:
    """Write down calls with their inputs and results. Past half the room, only calls of a rare kind."""
    calls: list[dict[str, Any]] = []
    places, kinds, left_out = Places(), Counter(), Counter()  # type: ignore[var-annotated]

    def is_wanted(name: str, inputs: ValueWriter) -> bool:
        used = max(len(calls) / MOST_CALLS, len(store.written) / MOST_BYTES)
        if only or not 0.5 < used < 1:
            return used < 1
        kind = name, *((t.shape, t.dtype, _is_finite(t)) for t in inputs.tensors.values())
        kinds[kind] += 1
        return not kinds[kind] & (kinds[kind] - 1)

    def recorded(name: str, function: Any, args: Any, kwargs: Any) -> Any:
        if _SKIPPED.search(name) or (only and name not in only):
            return function(*args, **kwargs)
        left_out[name] += 1
        try:
            inputs = ValueWriter(args, kwargs)
            before = inputs.read() if is_wanted(name, inputs) else None
        except Exception:
            before = None
        if before is None:
            return function(*args, **kwargs)
        chance = torch.get_rng_state()

        def keep(**ending: Any) -> None:
            call = {**_described(name, function, level), **places.now(), **ending}
            if not torch.equal(chance, torch.get_rng_state()):
                state = ValueWriter([chance], {})
                call["chance"] = state.dump(state.read(), store)
            calls.append({**call, "inputs": inputs.dump(before, store)})
            left_out[name] -= 1

        try:
            result = function(*args, **kwargs)
        except Exception as error:
            keep(error=first_line(error))
            raise
        with contextlib.suppress(Exception):
            changed = (buffer for (buffer, was), (_, now) in zip(before, inputs.read()) if was != now)
            written = [name for buffer in changed for name in buffer["tensors"]]
            outputs = ValueWriter([result, *(inputs.tensors[name] for name in written)], {})
            keep(written=written, outputs=outputs.dump(outputs.read(), store))
        return result

    return _watch(level, recorded, lambda: {"calls": calls, "left_out": +left_out})


def catch(store: Store, level: str) -> Finish:
    """Write down the last call that raised."""
    calls: list[dict[str, Any]] = []
    places = Places()

    def caught(name: str, function: Any, args: Any, kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            with contextlib.suppress(Exception):  # the script must get its own error
                inputs = ValueWriter(args, kwargs)
                buffers, place = inputs.read(), places.now()
                store.clear()
                call = {**_described(name, function, level), **place, "error": first_line(error)}
                calls[:] = [{**call, "inputs": inputs.dump(buffers, store)}]
            raise

    return _watch(level, caught, lambda: {"calls": calls})


def substitute(store: Store, level: str, calls: list[Any]) -> Finish:
    """Give the script these calls' recorded results, wherever it makes them with the same inputs.

    Each call comes with its difference. Inputs may be off by much less than that, as rounding leaves them
    after many steps. Any more, and the recorded result might hide another operator's fault.
    """
    waiting: dict[str, list[dict[str, Any]]] = {}
    for call, difference in calls:
        slack = min(max(difference["size"] / 10, 1e-6), 0.05)
        waiting.setdefault(call["name"], []).append({**call, "slack": slack, "kind": difference["kind"]})

    def substituted(name: str, function: Any, args: Any, kwargs: Any) -> Any:
        try:
            inputs = ValueWriter(args, kwargs) if waiting.get(name) else None
        except (LeftOut, RuntimeError):
            inputs = None
        call = inputs and next(
            (c for c in waiting[name][:_LOOKED_AHEAD] if _has_inputs(c, inputs, store)), None
        )
        if not (inputs and call):
            return function(*args, **kwargs)
        waiting[name].remove(call)
        if call.get("error"):
            raise RuntimeError(call["error"])
        expected, *written = outputs_of(call, store)
        result = expected
        with contextlib.suppress(Exception):
            if call["kind"] != "crash" and not _only_returns(function, call):
                result = _filled(function(*args, **kwargs), expected)
        for tensor_name, tensor in zip(call["written"], written):
            _filled(inputs.tensors[tensor_name], tensor)
        return result

    return _watch(level, substituted, dict)


def _only_returns(function: Any, call: dict[str, Any]) -> bool:
    """Tell whether an operator's result is all that it gives. A faulty one may also corrupt memory."""
    schema = str(getattr(function, "_schema", ""))
    return bool(schema) and not (re.search(r"Tensor\(\w", schema) or call.get("chance"))


def _has_inputs(call: dict[str, Any], inputs: ValueWriter, store: Store) -> bool:
    if call["inputs"]["source"] != inputs.source:
        return False
    recorded = rebuilt(call["inputs"], store)
    return all(are_close(tensor, recorded[name], call["slack"]) for name, tensor in inputs.tensors.items())


def _filled(result: Any, expected: Any) -> Any:
    """Return the result with the expected values: in place where it can be, since it may be an argument."""
    if isinstance(result, (list, tuple)) and len(leaves(result, "")) == len(leaves(expected, "")):
        return type(result)([_filled(*pair) for pair in zip(result, expected)])
    with contextlib.suppress(AttributeError, RuntimeError):
        if (result.shape, result.dtype, result.stride()) == (
            expected.shape,
            expected.dtype,
            expected.stride(),
        ):
            result.data.copy_(expected)
            return result
    return expected


def _is_finite(tensor: Any) -> bool:
    is_plain = tensor.dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16)
    return not is_plain or tensor.is_meta or math.isfinite(tensor.sum(dtype=torch.float64))


def _described(name: str, function: Any, level: str) -> dict[str, Any]:
    library = name.partition(".")[0]
    setup = [f"import {library}"] if library != "torch" and library in sys.modules else []
    if torch.get_default_dtype() != torch.float32:
        setup.append(f"torch.set_default_dtype({torch.get_default_dtype()})")
    if torch.are_deterministic_algorithms_enabled():
        setup.append("torch.use_deterministic_algorithms(True)")
    expression = f"torch.ops.{name}" if level == "operator" else name
    return {"name": name, "function": expression, "short_name": function.__name__, "setup": setup}


def _watch(level: str, handle: Callable[..., Any], answer: Finish) -> Finish:
    pid = os.getpid()
    names: dict[Any, str] = {}

    def seen(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in names:
            names[function] = str(function) if level == "operator" else torch.overrides.resolve_name(function)
        if os.getpid() != pid or not names[function]:
            return function(*args, **(kwargs or {}))
        return handle(names[function], function, args, kwargs or {})

    if level == "operator":
        from torch.utils import _python_dispatch as modes

        base, method = modes.TorchDispatchMode, "__torch_dispatch__"
    else:
        base, method = torch.overrides.TorchFunctionMode, "__torch_function__"
    # Torch would otherwise wrap the method to hide it from its compiler, which takes seconds to import.
    kind: Any = type(base)("Watcher", (base,), {method: seen, "_should_skip_dynamo": staticmethod(bool)})
    held = contextlib.ExitStack()
    held.enter_context(kind() if hasattr(base, "__enter__") else kind.push())  # the second for torch 1.12

    def finish() -> Any:
        held.close()
        return answer()

    return finish
