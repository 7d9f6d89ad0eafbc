"""Values as plain data that another release of torch can read: Python source, and the tensors that it names.

Tensors keep their strides, and those that share memory still do. See `firstbad.values.calls` for the format.
"""

from __future__ import annotations

import ctypes
import hashlib
import math
from typing import Any

import torch

LARGEST_BUFFER = 16 * 2**20
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_NAMED = (torch.dtype, torch.layout, torch.memory_format, torch.qscheme)


class LeftOut(Exception):
    """A value cannot be written down."""


class Store:
    """The bytes of tensors: those that came with the task, and those that go with the answer, each once."""

    def __init__(self, given: bytes) -> None:
        self.given, self.written = given, bytearray()
        self._starts: dict[bytes, int] = {}

    def put(self, data: bytes) -> int:
        start = self._starts.setdefault(hashlib.sha1(data).digest(), len(self.written))
        if start == len(self.written):
            self.written += data
        return start

    def clear(self) -> None:
        self.written, self._starts = bytearray(), {}


class ValueWriter:
    """Arguments or results as Python source, in which each tensor is a name."""

    def __init__(self, args: Any, kwargs: dict[str, Any]) -> None:
        self.tensors: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        parts = [self._source(value) for value in args]
        self.source = ", ".join(parts + [f"{name}={self._source(value)}" for name, value in kwargs.items()])

    def read(self) -> list[tuple[dict[str, Any], bytes]]:
        """Return each stretch of memory, with the tensors that lie in it."""
        sharing: dict[object, dict[str, Any]] = {}
        for name, tensor in self.tensors.items():
            start = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
            is_alone = tensor.is_meta or not tensor.numel()
            key = name if is_alone else (start, tensor.dtype, tensor.is_conj())
            sharing.setdefault(key, {})[name] = tensor
        return [_buffer(tensors) for tensors in sharing.values()]

    def dump(self, buffers: list[tuple[dict[str, Any], bytes]], store: Store) -> dict[str, Any]:
        stored = [{**buffer, "start": store.put(data), "size": len(data)} for buffer, data in buffers]
        return {"source": self.source, "buffers": stored}

    def _source(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, (list, tuple)):
            inside = ", ".join(map(self._source, value))
            return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, complex):
            return f"complex({self._source(value.real)}, {self._source(value.imag)})"
        if isinstance(value, slice):
            return f"slice{self._source((value.start, value.stop, value.step))}"
        if isinstance(value, torch.device):
            return f"torch.device('{value}')"
        if value is None or value is ... or type(value) in (bool, int, str) or isinstance(value, _NAMED):
            return repr(value)
        raise LeftOut

    def _tensor(self, tensor: Any) -> str:
        if type(tensor) not in _PLAIN or getattr(tensor, "is_nested", False) or tensor.is_neg():
            raise LeftOut
        if tensor.layout == torch.sparse_coo:
            parts = self._source((tensor._indices(), tensor._values(), list(tensor.shape)))
            return f"torch.sparse_coo_tensor{parts}" + ("._coalesced_(True)" if tensor.is_coalesced() else "")
        if tensor.layout == torch.sparse_csr:
            indices = tensor.crow_indices(), tensor.col_indices()
            return f"torch.sparse_csr_tensor{self._source((*indices, tensor.values(), list(tensor.shape)))}"
        if tensor.layout != torch.strided:
            raise LeftOut
        number = len(self._names)
        name: str = self._names.setdefault(id(tensor), "abcdefgh"[number] if number < 8 else f"t{number}")
        self.tensors[name] = tensor
        return name


def _buffer(tensors: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    first = next(iter(tensors.values()))
    low = min(tensor.storage_offset() for tensor in tensors.values())
    length = max(map(_end, tensors.values())) - low
    layouts = {
        name: (tuple(tensor.shape), tensor.stride(), tensor.storage_offset() - low)
        for name, tensor in tensors.items()
    }
    buffer: dict[str, Any] = {"dtype": dtype_of(first), "device": str(first.device), "tensors": layouts}
    if first.is_meta or not length:
        return buffer, b""
    if length * first.element_size() > LARGEST_BUFFER:
        raise LeftOut
    if first.is_quantized:  # this raises if it has a scale for each channel
        buffer["quantized"] = first.q_scale(), first.q_zero_point()
    if first.is_conj():
        buffer["conjugate"] = True
    skipped = (first.storage_offset() - low) * first.element_size()
    if first.device.type != "cpu":
        first, skipped = first.detach().as_strided((length,), (1,), low).cpu(), 0
    if not first.data_ptr():  # it has no memory, as under vmap
        raise LeftOut
    return buffer, ctypes.string_at(first.data_ptr() - skipped, length * first.element_size())


def _end(tensor: Any) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return int(tensor.storage_offset() + (last + 1 if tensor.numel() else 0))


def rebuilt(value: dict[str, Any], store: Store) -> dict[str, Any]:
    """Return the names that a value's source uses."""
    names = {"torch": torch}
    for buffer in value["buffers"]:
        dtype, device = getattr(torch, buffer["dtype"]), buffer["device"]
        if not buffer["size"]:
            for name, (shape, strides, _) in buffer["tensors"].items():
                names[name] = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            continue
        data = bytearray(store.given[buffer["start"] : buffer["start"] + buffer["size"]])
        if "quantized" in buffer:
            codes = torch.frombuffer(data, dtype=getattr(torch, buffer["dtype"][1:]))
            flat = torch._make_per_tensor_quantized_tensor(codes, *buffer["quantized"])
        else:
            flat = torch.frombuffer(data, dtype=dtype).clone().to(device)
        flat = flat.conj() if buffer.get("conjugate") else flat
        names.update((name, flat.as_strided(*layout)) for name, layout in buffer["tensors"].items())
    return names


def leaves(value: Any, place: str) -> list[tuple[str, Any]]:
    """Return all that is in nested lists and tuples, each with the expression that reaches it."""
    if not isinstance(value, (list, tuple)):
        return [(place, value)]
    return [leaf for index, inner in enumerate(value) for leaf in leaves(inner, f"{place}[{index}]")]


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def numbers(tensor: Any) -> Any:
    """Return a tensor's values as one row of real numbers on the CPU."""
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    exact = tensor.dtype in (torch.float64, torch.int64, torch.int32)
    return tensor.reshape(-1).to("cpu", torch.float64 if exact else torch.float32)


def summary(value: Any) -> dict[str, Any]:
    """Return the fields of `firstbad.result.Values`."""
    if not isinstance(value, torch.Tensor):
        return {"text": repr(value)[:200]}
    told: dict[str, Any] = {"dtype": dtype_of(value), "shape": tuple(value.shape)}
    told["strides"] = value.stride() if value.layout == torch.strided else ()
    if value.is_meta:
        return told
    row = numbers(value)
    is_finite = row.isfinite()
    finite = row if is_finite.all() else row[is_finite]
    told["nans"] = int(row.isnan().sum())
    told["infinities"] = len(row) - len(finite) - told["nans"]
    if len(finite):
        mean = float(finite.sum(dtype=torch.float64)) / len(finite)
        told.update(low=float(finite.min()), high=float(finite.max()))
        told["mean"] = mean if math.isfinite(mean) else None
    return told
