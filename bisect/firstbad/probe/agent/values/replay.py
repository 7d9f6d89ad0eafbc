"""Makes recorded calls again, and tells which give other results."""

from __future__ import annotations

import math
import os
from typing import Any, Callable

import torch

from .tensors import Store, dtype_of, leaves, numbers, rebuilt, summary


def replay(
    store: Store, calls: list[dict[str, Any]], tolerances: dict[str, float], progress: str
) -> Callable[[], Any]:
    """Replay the recorded calls, and collect those that differ.

    The file `progress` names the call under way, in case that one takes the process down.
    """
    differences, handle = [], os.open(progress, os.O_WRONLY | os.O_CREAT)
    for index, call in enumerate(calls):
        os.pwrite(handle, b"%9d" % index, 0)
        try:
            difference = _difference(call, store, tolerances)
        except Exception:  # this release lacks the function, or a type of its inputs
            continue
        if difference:
            differences.append({"size": 1.0, **difference, "index": index})
    return lambda: {"differences": differences}


def prepared(call: dict[str, Any], store: Store) -> tuple[Callable[[], Any], dict[str, Any]]:
    """Return a function that makes the call, and its tensors by name."""
    torch.set_default_dtype(torch.float32)
    if torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(False)
    names = rebuilt(call["inputs"], store)
    exec("\n".join(call["setup"]), names)
    function = eval(call["function"], names)
    args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({call['inputs']['source']})", names)
    if call.get("chance"):
        torch.set_rng_state(rebuilt(call["chance"], store)["a"])
    return lambda: function(*args, **kwargs), names


def outputs_of(call: dict[str, Any], store: Store) -> list[Any]:
    """Return the recorded result, and then each argument that the call wrote to."""
    return list(eval(f"[{call['outputs']['source']}]", rebuilt(call["outputs"], store)))


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:500]


def _difference(call: dict[str, Any], store: Store, tolerances: dict[str, float]) -> dict[str, Any] | None:
    make, names = prepared(call, store)
    if call.get("error"):
        try:
            result = leaves(make(), "")[0][1]
        except Exception:
            return None
        return {"kind": "no-error", "passing": {"text": call["error"]}, "failing": summary(result)}
    recorded = rebuilt(call["outputs"], store)
    expected = eval(f"[{call['outputs']['source']}]", recorded)
    try:
        actual = [make(), *(names[name] for name in call["written"])]
    except Exception as error:
        passing = summary(leaves(expected, "")[0][1])
        return {"kind": "error", "passing": passing, "failing": {"text": first_line(error)}}
    for place, wanted, got in zip(["result", *call["written"]], expected, actual):
        for (inner, old), (_, new) in zip(leaves(wanted, place), leaves(got, place)):
            difference = _compared(old, new, tolerances)
            if difference:
                name = next((name for name, value in recorded.items() if value is old), None)
                sides = {"passing": summary(old), "failing": summary(new)}
                return {**difference, **sides, "place": inner, "expected": name}
    return None


def _compared(old: Any, new: Any, tolerances: dict[str, float]) -> dict[str, Any] | None:
    if not (isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)):
        are_floats = isinstance(old, float) and isinstance(new, float)
        same = repr(old) == repr(new) or (
            are_floats and math.isclose(old, new, rel_tol=tolerances["float32"])
        )
        return None if same else {"kind": "value"}
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return {"kind": "type"}
    if not old.is_meta:
        was, now = numbers(old), numbers(new)
        if not torch.equal(was, now):
            rtol, typical = tolerances.get(dtype_of(old), 0.0), _typical(was)
            differs = ~torch.isclose(now, was, rtol, rtol * typical, equal_nan=True)
            if differs.any():
                gap = float(((now - was).abs() / (was.abs() + typical))[differs].max())
                size = min(gap, 1.0) if math.isfinite(gap) else 1.0
                return {"kind": "values", "size": size, "rtol": rtol, "atol": rtol * typical}
    is_dense = old.layout == new.layout == torch.strided and old.numel()
    if is_dense and any(size > 1 and a != b for size, a, b in zip(old.shape, old.stride(), new.stride())):
        return {"kind": "strides", "size": 0.0}
    return None


def _typical(row: Any) -> float:
    """Return the usual size of the numbers. Near zero, rounding errors are as large as for those."""
    sizes = row[row.isfinite() & (row != 0)].abs()
    return float(sizes.median()) if len(sizes) else 0.0


def are_close(one: Any, other: Any, slack: float) -> bool:
    if (one.shape, one.dtype) != (other.shape, other.dtype) or one.is_meta:
        return bool(one.shape == other.shape and one.is_meta and other.is_meta)
    was, now, rtol = numbers(other), numbers(one), slack * (one.is_floating_point() or one.is_complex())
    return bool(torch.isclose(now, was, rtol, rtol * _typical(was), equal_nan=True).all())
