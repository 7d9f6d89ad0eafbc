"""The scripts that make one call. numpy stands in for torch, so what they build can be looked at."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.result import Values
from firstbad.values.calls import Buffer, Call, CallDifference, Written
from firstbad.values.repro import script


class Tensor(np.ndarray):
    def as_strided(self, shape, strides, offset):
        return np.lib.stride_tricks.as_strided(self[offset:], shape, [4 * stride for stride in strides])

    def view(self, shape):
        return self.reshape(shape)

    def clone(self):
        return self.copy()


def run(source, function):
    def tensor(array):
        return np.ndarray.view(array, Tensor)

    torch = SimpleNamespace(
        float32=np.float32,
        tensor=lambda numbers, dtype: tensor(np.array(numbers, dtype)),
        full=lambda shape, number, dtype: tensor(np.full(shape, number, dtype)),
        frombuffer=lambda data, dtype: tensor(np.frombuffer(data, dtype)),
        function=function,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        exec(source, {})


def call_with(source, *buffers):
    return Call("function", "torch.function", "function", Written(source, buffers))


RAISES = CallDifference(0, "error", None, Values(text="RuntimeError: no"))


@given(st.lists(st.floats(width=32), min_size=1, max_size=20), st.integers(1, 30), st.booleans())
def test_values_and_strides_come_back(numbers, rows, transposed):
    memory, columns = np.array(numbers * rows, np.float32), len(numbers)
    layout = ((columns, rows), (1, columns), 0) if transposed else ((rows, columns), (columns, 1), 0)
    buffer = Buffer("float32", "cpu", {"a": layout}, 3, memory.nbytes)
    seen = []
    run(script(call_with("a", buffer), RAISES, b"xyz" + memory.tobytes()), seen.append)
    expected = memory.reshape(rows, columns)
    assert np.array_equal(np.asarray(seen[0]), expected.T if transposed else expected, equal_nan=True)


def test_one_tensor_in_two_places_stays_one_and_views_share_their_memory():
    buffer = Buffer("float32", "cpu", {"a": ((3,), (1,), 0), "b": ((2,), (1,), 1)}, 0, 12)
    seen = []
    data = np.arange(3, dtype=np.float32).tobytes()
    run(script(call_with("a, a, other=b", buffer), RAISES, data), lambda *a, other: seen.extend([*a, other]))
    assert seen[0] is seen[1] and np.shares_memory(seen[0], seen[2]) and list(seen[2]) == [1, 2]


def test_many_tensors_still_take_few_lines():
    buffers = [Buffer("float32", "cpu", {f"t{n}": ((1,), (1,), 0)}, 0, 4) for n in range(40)]
    assert len(script(call_with("t0", *buffers), RAISES, bytes(4)).splitlines()) < 15


@pytest.mark.parametrize(
    ("difference", "as_it_was", "as_it_is"),
    [
        (CallDifference(0, "value", Values(text="False"), Values(text="True")), lambda: False, lambda: True),
        (CallDifference(0, "value", Values(text="nan"), Values(text="0.0")), lambda: np.nan, lambda: 0.0),
        (CallDifference(0, "no-error", Values(text="Error"), Values(text="1")), lambda: 1 / 0, lambda: 1),
    ],
)
def test_it_fails_only_with_the_failing_result(difference, as_it_was, as_it_is):
    source = script(call_with(""), difference, b"")
    run(source, as_it_was)
    with pytest.raises(AssertionError):
        run(source, as_it_is)
