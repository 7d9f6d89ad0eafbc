"""Calls into torch, as the agent writes them down (see `probe/agent/values/`)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from firstbad.result import Values

# How far a result may move by rounding alone, as a share of its size. Any other type must be equal.
TOLERANCES = {
    **dict.fromkeys(("float64", "complex128"), 1e-10),
    **dict.fromkeys(("float32", "complex64"), 1e-5),
    **dict.fromkeys(("float16", "complex32"), 2e-3),
    "bfloat16": 1.6e-2,
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz"), 0.125),
    **dict.fromkeys(("float8_e5m2", "float8_e5m2fnuz"), 0.25),
}

Layout = tuple[tuple[int, ...], tuple[int, ...], int]  # shape, strides and offset


@dataclass(frozen=True)
class Buffer:
    """A stretch of memory. Its bytes are kept apart."""

    dtype: str
    device: str
    tensors: dict[str, Layout]  # those that lie in it, by name
    start: int
    size: int
    quantized: tuple[float, int] | None = None  # scale and zero point
    conjugate: bool = False


@dataclass(frozen=True)
class Written:
    """Values as Python source, such as `a, [b, b], dim=0`, in which each name is a tensor."""

    source: str
    buffers: tuple[Buffer, ...] = ()

    @property
    def tensors(self) -> dict[str, Values]:
        return {
            name: Values(buffer.dtype, shape, strides)
            for buffer in self.buffers
            for name, (shape, strides, _) in buffer.tensors.items()
        }


@dataclass(frozen=True)
class Call:
    name: str  # `aten.equal.default`
    function: str  # the expression for it
    short_name: str  # `equal.default`
    inputs: Written
    outputs: Written | None = None  # the result, then the inputs that it wrote to
    written: tuple[str, ...] = ()  # the names of those
    error: str = ""
    setup: tuple[str, ...] = ()  # statements that must come before it
    chance: Written | None = None  # the state of the random generator, if it drew from that
    module: str | None = None
    line: int | None = None
    backward: bool = False


@dataclass(frozen=True)
class Recording:
    calls: tuple[Call, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)  # how many, by name


@dataclass(frozen=True)
class CallDifference:
    """How a call ends on the failing side, against the passing side."""

    index: int  # of the call in its recording
    kind: Literal["crash", "error", "no-error", "type", "value", "values", "strides"]
    passing: Values | None
    failing: Values
    place: str = "result"  # the expression for what differs, such as `result[0]`
    expected: str | None = None  # the name of that among the recorded outputs, if it is a tensor
    size: float = 1.0  # from 0 to 1: as large as the values themselves
    rtol: float = 0
    atol: float = 0


@dataclass(frozen=True)
class Replay:
    differences: tuple[CallDifference, ...] = ()


def by_operator(
    differences: Iterable[CallDifference], calls: Sequence[Call]
) -> dict[str, list[CallDifference]]:
    """Group the differences by the name of their call: the largest first, and of equals the earliest."""
    grouped: dict[str, list[CallDifference]] = {}
    for difference in sorted(differences, key=lambda difference: (-difference.size, difference.index)):
        grouped.setdefault(calls[difference.index].name, []).append(difference)
    return grouped
