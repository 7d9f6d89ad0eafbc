"""What a run put out, as values that can be compared: printed lines, JSON leaves and arrays.

The formats hold only data, so reading them needs no torch and unpickles nothing.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from firstbad.probe.printed import COLOUR

Words = tuple[str, ...]
Array = NDArray[Any]

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf|NaN|Infinity)"
NUMBER = re.compile(_NUMBER)
_WORD = re.compile(rf"(?<![\w.]){_NUMBER}(?!\w|\.\w|\+[a-z])|\w+(?:[.+]\w+)*|\S")
# What differs between environments, or may happen to agree in a few runs.
_INCIDENTAL = re.compile(
    r"\b0x[0-9a-fA-F]{6,}\b"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d.,+:Z-]*|\b\d\d:\d\d:\d\d[\d.,]*"
    r"|(?<![\w.])\d+(?:\.\d+)? ?(?:[mµun]?s|secs?|seconds|it/s|s/it)\b"
    r"|(?<![\w:/.>)\]])/(?:[^\s/'\":]+/)+"
)
_PROGRESS_BAR = re.compile(r"\d%\|.*\|")
_SAFETENSORS: dict[str, Any] = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F6_E2M3": ml_dtypes.float6_e2m3fn,
    "F6_E3M2": ml_dtypes.float6_e3m2fn,
    "F4": ml_dtypes.float4_e2m1fn,
    "C64": "<c8",
    "BOOL": "?",
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
# How `numpy.save` describes the types that numpy lacks. All but two of them are `<V1`.
_FOREIGN_NPY = re.compile(rb"(?s)\A(.{10,12}\{'descr': '<)(V1|f1|V2)'")
_ONE_BYTE_TYPE = re.compile(r"\b(?:float[468]_e\w+|u?int[24])\b")


def lines_of(printed: str) -> list[tuple[int, str]]:
    """The lines that say something, with their numbers, as a terminal would leave them."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in COLOUR.sub("", printed).split("\n"))
    numbered = enumerate(map(str.strip, lines), 1)
    return [(number, line) for number, line in numbered if line and not _PROGRESS_BAR.search(line)]


def words_of(text: str) -> Words:
    """Numbers, words and signs. Spaces do not count, as they pad a printed array to its widest number."""
    return tuple(_WORD.findall(_INCIDENTAL.sub("_", text)))


def label_at(words: Words, position: int) -> str:
    """Return the word that a value follows, such as `loss` in `loss: 0.5`. Empty if that is another value."""
    for index in range(position - 1, -1, -1):
        if re.match(r"[-+.]?\w", word := words[index]):
            return word if re.match(r"(?!v\d)[^\W\d]", word) else ""
    return ""


def words_in_name(name: str) -> list[str]:
    """Split `trainLoss`, `train_loss` or `['train']['loss']` into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def values_of(name: str, data: bytes, source: str = "") -> dict[str, str | Array]:
    """Return the values, by key, of a file that this script wrote. Raises `ValueError` if it is damaged."""
    try:
        if name.endswith(".json"):
            return dict(_leaves(json.loads(data), ""))
        if name.endswith(".npy"):
            array = _npy(data, source)
            return {f"[{field!r}]": array[field] for field in array.dtype.names or ()} or {"": array}
        return dict(_tensors(data))
    except (LookupError, TypeError, AttributeError, RecursionError, MemoryError, SyntaxError) as error:
        raise ValueError(f"it is damaged ({type(error).__name__})") from None


def _leaves(value: object, key: str) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{key}[{part!r}]")
    else:
        yield key, json.dumps(value, ensure_ascii=False)


def _npy(data: bytes, source: str) -> Array:
    """Read an array. Where the file says only that an element has one byte, the script may name its type."""
    foreign = _FOREIGN_NPY.match(data)
    if not foreign:
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    named = {name for name in _ONE_BYTE_TYPE.findall(source) if hasattr(ml_dtypes, name)} - {"float8_e5m2"}
    one_byte = named.pop() if len(named) == 1 else "float8_e4m3fn"
    name = {b"V2": "bfloat16", b"f1": "float8_e5m2"}.get(foreign[2], one_byte)
    as_codes = foreign[1] + b"u" + data[foreign.end(1) + 1 :]
    return np.asarray(_npy(as_codes, source).view(getattr(ml_dtypes, name)))


def _tensors(data: bytes) -> Iterator[tuple[str, str | Array]]:
    """Yield the tensors of a safetensors file. Its own package reads the small floats only with torch."""
    start = 8 + int.from_bytes(data[:8], "little")
    for key, about in json.loads(data[8:start]).items():
        if key == "__metadata__":
            continue
        kind, shape, (first, last) = about["dtype"], about["shape"], about["data_offsets"]
        raw = data[start + first : start + last]
        if kind not in _SAFETENSORS:
            yield f"[{key!r}]", f"{kind} {shape} sha256_{hashlib.sha256(raw).hexdigest()[:16]}"
            continue
        if kind in _PACKED_BITS:
            bits = np.unpackbits(np.frombuffer(raw, np.uint8), bitorder="little")
            raw = np.packbits(bits.reshape(-1, _PACKED_BITS[kind]), axis=1, bitorder="little").tobytes()
        yield f"[{key!r}]", np.frombuffer(raw, _SAFETENSORS[kind]).reshape(shape)


def widened(array: Array) -> Array:
    """Return the same values in a type that numpy can compute with, without overflow."""
    if array.dtype.name.startswith(("float", "bfloat")) and array.itemsize < 4:
        with np.errstate(invalid="ignore"):
            return array.astype(np.float32)
    return array.astype(np.int8) if re.fullmatch("u?int[24]", array.dtype.name) else array
