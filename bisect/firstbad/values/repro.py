"""A recorded call as a script of a few lines, which needs only torch."""

import base64
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

from firstbad.values.calls import Buffer, Call, CallDifference, Layout, Written

_MOST_LITERALS, _MOST_LINES = 24, 7  # numbers in a tensor; lines that make tensors
_FORMATS = {
    "float64": "d",
    "float32": "f",
    "float16": "e",
    "bfloat16": "H",
    "bool": "?",
    "int64": "q",
    "int32": "i",
    "int16": "h",
    "int8": "b",
    "uint8": "B",
}
_UNPACK = (
    "def unpack(text, dtype): return torch.frombuffer(bytearray(zlib.decompress(base64.b85decode(text))), "
    "dtype=dtype).clone()"
)


def script(call: Call, difference: CallDifference, data: bytes) -> str:
    """Return a script that fails where the call ends as on the failing side."""
    tensors = [line for buffer in call.inputs.buffers for line in _statements(buffer, data)]
    if len(tensors) > _MOST_LINES:
        tensors = ["; ".join(tensors)]
    if call.chance:
        tensors.append(f"torch.set_rng_state({_only(call.chance, 'a', data)})")
    made = f"{call.function}({call.inputs.source})"
    body = [*call.setup, *tensors, *_checked(made, call, difference, data)]
    is_packed = any("unpack(" in line for line in body)
    return "\n".join(
        [*(["import base64, zlib, torch", _UNPACK] if is_packed else ["import torch"]), *body, ""]
    )


def _checked(made: str, call: Call, difference: CallDifference, data: bytes) -> list[str]:
    place, passing = difference.place, difference.passing
    if difference.kind in ("error", "crash") or not passing:
        return [made]
    if difference.kind == "no-error":
        return [f"try: {made}", "except Exception: pass", "else: raise AssertionError('no error was raised')"]
    if difference.kind == "values":
        assert call.outputs and difference.expected
        tolerance = f"rtol={difference.rtol:g}, atol={difference.atol:.3g}"
        check = [
            f"expected = {_only(call.outputs, difference.expected, data)}",
            f"torch.testing.assert_close({place}, expected, {tolerance}, equal_nan=True)",
        ]
    else:
        got, wanted = {
            "type": (f"({place}.dtype, {place}.shape)", f"(torch.{passing.dtype}, {passing.shape})"),
            "strides": (f"{place}.stride()", str(passing.strides)),
            "value": (f"repr({place})", repr(passing.text)),
        }[difference.kind]
        if difference.kind == "value" and (passing.dtype or passing.text in ("True", "False", "None")):
            got, wanted = (f"type({place})", "torch.Tensor") if passing.dtype else (place, passing.text)
        check = [f"assert {got} == {wanted}, {got}"]
    return [f"result = {made}", *check]


def _only(written: Written, name: str, data: bytes) -> str:
    """Return the expression for one of the tensors."""
    buffer = next(buffer for buffer in written.buffers if name in buffer.tensors)
    (statement,) = _statements(replace(buffer, tensors={name: buffer.tensors[name]}), data)
    return statement.removeprefix(f"{name} = ")


def _statements(buffer: Buffer, data: bytes) -> Iterator[str]:
    """Yield the statements that make a buffer's tensors."""
    (first, layout), *others = buffer.tensors.items()
    if not buffer.size:
        kind = f"dtype=torch.{buffer.dtype}, device={buffer.device!r}"
        yield f"{first} = torch.empty_strided({layout[0]}, {layout[1]}, {kind})"
        return
    flat, length = _flat(buffer, data[buffer.start : buffer.start + buffer.size])
    if others:
        yield f"{first}_memory = {flat}"
        flat = f"{first}_memory"
    for name, layout in buffer.tensors.items():
        yield f"{name} = {flat}{_viewed(layout, None if others else length)}"


def _flat(buffer: Buffer, data: bytes) -> tuple[str, int | None]:
    """Return the expression for all of the memory as one row, and its length if that is known."""
    dtype = buffer.dtype.removeprefix("q") if buffer.quantized else buffer.dtype
    width = struct.calcsize(_FORMATS[dtype]) if dtype in _FORMATS else None
    length = width and len(data) // width
    if width and length and length <= _MOST_LITERALS:
        flat = f"torch.tensor([{', '.join(_literals(data, dtype))}], dtype=torch.{dtype})"
    elif width and length and data == data[:width] * length:
        flat = f"torch.full(({length},), {_literals(data[:width], dtype)[0]}, dtype=torch.{dtype})"
    else:
        flat = f"unpack({base64.b85encode(zlib.compress(data)).decode()!r}, torch.{dtype})"
    if buffer.quantized:
        flat = (
            f"torch._make_per_tensor_quantized_tensor({flat}, {buffer.quantized[0]}, {buffer.quantized[1]})"
        )
    return flat + f".to({buffer.device!r})" * (buffer.device != "cpu") + ".conj()" * buffer.conjugate, length


def _literals(data: bytes, dtype: str) -> list[str]:
    numbers = [number for (number,) in struct.iter_unpack(f"<{_FORMATS[dtype]}", data)]
    if dtype == "bfloat16":  # the upper half of a float32
        numbers = [struct.unpack("<f", struct.pack("<I", bits << 16))[0] for bits in numbers]
    return [repr(number) if math.isfinite(number) else f"float('{number}')" for number in numbers]


def _viewed(layout: Layout, length: int | None) -> str:
    shape, strides, offset = layout
    contiguous = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if (strides, offset, length) == (contiguous, 0, math.prod(shape)):
        return "" if len(shape) == 1 else f".view({shape})"
    return f".as_strided({shape}, {strides}, {offset})"
