"""From the table of operators and the symbols of a wheel to a kernel and its file."""

import pytest

from firstbad.result import Source
from firstbad.values.calls import Buffer, Call, Written
from firstbad.values.source import Located, Symbol, dispatch_key, kernel_in, source_of

TABLE = """\
- func: blur(Tensor self) -> Tensor
  dispatch:
    CPU, CUDA: blur_any
    QuantizedCPU: blur_quantized  # a remark
  tags: core

- func: blur.wide(Tensor self) -> Tensor
  structured_delegate: blur.out
  dispatch:
    SparseCPU: blur_sparse

- func: blur.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
  dispatch:
    CPU: blur_out

- func: blur_twice(Tensor self) -> Tensor

- func: sharpen(Tensor self) -> Tensor
  dispatch:
    CompositeExplicitAutograd: sharpen_by_parts
"""
NATIVE = "aten/src/ATen/native"
LISTED = Symbol("", ("Blur.cpp", f"../{NATIVE}/Blur.cpp", f"../{NATIVE}/quantized/cpu/Blur.cpp"))


def call(source="a", **buffer):
    memory = Buffer(**{"dtype": "float32", "device": "cpu", "tensors": {}, "start": 0, "size": 0} | buffer)
    return Call("aten.blur.default", "", "blur.default", Written(source, (memory,)))


@pytest.mark.parametrize(
    ("operator", "key", "kernel"),
    [
        ("blur.default", "CUDA", "blur_any"),
        ("blur.default", "QuantizedCPU", "blur_quantized"),
        ("blur.default", "Meta", None),
        ("blur.wide", "CPU", "blur_out"),
        ("blur.wide", "SparseCPU", "blur_sparse"),
        ("blur.wide", "QuantizedCPU", None),
        ("blur_twice", "CPU", "blur_twice"),
        ("sharpen.default", "CPU", "sharpen_by_parts"),
        ("absent.default", "CPU", None),
    ],
)
def test_the_table_gives_the_kernel_of_a_backend(operator, key, kernel):
    assert kernel_in(TABLE, operator, key) == kernel


def test_the_inputs_choose_the_backend():
    calls = call(), call(device="cuda:1"), call(device="meta"), call(quantized=(0.1, 0))
    assert [*map(dispatch_key, calls)] == ["CPU", "CUDA", "Meta", "QuantizedCPU"]
    assert dispatch_key(call("torch.sparse_coo_tensor(a, b, [2])")) == "SparseCPU"


def test_of_files_with_one_name_the_backend_picks_one():
    located = Located(listed=(LISTED,))
    assert source_of(call(), "blur_any", located) == Source("blur_any", f"{NATIVE}/Blur.cpp")
    assert source_of(call(quantized=(1, 0)), "q", located).file == f"{NATIVE}/quantized/cpu/Blur.cpp"
    assert source_of(call(device="meta"), None, Located()) is None


def test_the_function_behind_a_stub_is_innermost_and_helpers_are_not():
    helper = Symbol("_ZN2at6native12_GLOBAL__N_111fill_kernelERNS_14TensorIteratorE", ("FillKernel.cpp",))
    own = Symbol("_ZN2at6nativeL16blur_kernel_implEv", ("BlurKernel.cpp", f"/b/{NATIVE}/cpu/BlurKernel.cpp"))
    outer = Source("blur_any", f"{NATIVE}/Blur.cpp")
    assert source_of(call(), "blur_any", Located("", (LISTED,), (helper,))) == outer
    assert source_of(call(), "blur_any", Located("", (LISTED,), (helper, own))) == Source(
        "blur_kernel_impl", f"{NATIVE}/cpu/BlurKernel.cpp", called_from=(outer,)
    )


@pytest.mark.parametrize(
    ("function", "file", "kernel", "callers"),
    [("check_radius", "Checks.h", "check_radius", 1), ("operator()", "Blur.cpp", "blur_any", 0)],
)
def test_an_error_gives_its_frame(function, file, kernel, callers):
    error = f"no\nException raised from {function} at ../{NATIVE}/{file}:12 (most recent call first):"
    found = source_of(call(), "blur_any", Located(error, (LISTED,)))
    assert (found.kernel, found.file, found.line) == (kernel, f"{NATIVE}/{file}", 12)
    assert len(found.called_from) == callers
