"""What a run put out, as values that can be compared: printed lines, JSON leaves and arrays.

The formats hold only data, so reading them needs no torch and unpickles nothing.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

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
_SAFETENSORS = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "C64": "<c8",
    "BOOL": "?",
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def lines_of(printed: str) -> list[tuple[int, str]]:
    """The lines that say something, with their numbers, as a terminal would leave them."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in COLOUR.sub("", printed).split("\n"))
    numbered = enumerate(map(str.strip, lines), 1)
    return [(number, line) for number, line in numbered if line and not _PROGRESS_BAR.search(line)]


def words_of(text: str) -> Words:
    """Numbers, words and signs. Spaces do not count, as they pad a printed array to its widest number."""
    return tuple(_WORD.findall(_INCIDENTAL.sub("_", text)))


def values_of(name: str, data: bytes) -> dict[str, str | Array]:
    """A file's values by key. Raises `ValueError` if it cannot be read."""
    try:
        if name.endswith(".json"):
            return dict(_leaves(json.loads(data), ""))
        if name.endswith(".npy"):
            array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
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


def _tensors(data: bytes) -> Iterator[tuple[str, Array]]:
    """The `safetensors` package reads bfloat16 only with torch, and most models are saved in it."""
    start = 8 + int.from_bytes(data[:8], "little")
    for key, about in json.loads(data[8:start]).items():
        if key == "__metadata__":
            continue
        raw = data[start + about["data_offsets"][0] : start + about["data_offsets"][1]]
        if about["dtype"] not in _SAFETENSORS:  # floats of 8 bits or fewer, whose every step is a change
            yield f"[{key!r}]", np.frombuffer(raw, np.uint8)
            continue
        array = np.frombuffer(raw, _SAFETENSORS[about["dtype"]]).reshape(about["shape"])
        yield (
            f"[{key!r}]",
            (array.astype(np.uint32) << 16).view(np.float32) if about["dtype"] == "BF16" else array,
        )
