"""An operator's kernel and source file, from what a wheel of torch holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from firstbad.result import Source, Values
from firstbad.values.calls import Call

TABLE = "torchgen/packaged/ATen/native/native_functions.yaml"
CPP_FRAMES = ("TORCH_SHOW_CPP_STACKTRACES=1", "TORCH_DISABLE_ADDR2LINE=1")

_RAISED = re.compile(r"Exception raised from (\S+) at (\S+):(\d+)")
_IN_THE_REPOSITORY = re.compile(r"(?:^|/)((?:aten/src|c10|torch/csrc|third_party)/\S+)$")
_FOLDERS = ("quantized", "sparse", "mkldnn", "nested")  # in which files have namesakes
_PLAIN_WORDS = {"kernel", "impl", "cpu", "out", "stub", "default", "tensor", "native", "structured", ""}


@dataclass(frozen=True)
class Symbol:
    symbol: str  # mangled
    files: tuple[str, ...] = ()  # the name of its file, then every path that ends in that name


@dataclass(frozen=True)
class Located:
    """What the agent learnt by making the call."""

    error: str = ""
    listed: tuple[Symbol, ...] = ()  # of the kernels in the table
    ran: tuple[Symbol, ...] = ()  # those that the call reached through a stub
    inputs: dict[str, Values] = field(default_factory=dict)


def dispatch_key(call: Call) -> str:
    """Return the backend that gets the call, as the table spells it."""
    buffers = call.inputs.buffers
    devices = {buffer.device.partition(":")[0] for buffer in buffers}
    device = "Meta" if "meta" in devices else next(iter(devices - {"cpu"}), "cpu").upper()
    kinds = {
        "Quantized": any(buffer.quantized for buffer in buffers),
        "SparseCsr": "sparse_csr_tensor" in call.inputs.source,
        "Sparse": "sparse_coo_tensor" in call.inputs.source,
    }
    return next((kind for kind, holds in kinds.items() if holds), "") + device


def kernel_in(table: str, operator: str, key: str) -> str | None:
    """Look up the function that implements an operator, such as `add.Tensor`, for a backend."""
    name = operator.removesuffix(".default")
    found = re.search(rf"(?ms)^- func: {re.escape(name)}\(.*?(?=^- func:|\Z)", table)
    if not found:
        return None
    entry, kernels = found[0], {}
    if listed := re.search(r"(?m)^  dispatch:.*\n((?:    .*\n?)+)", entry):
        rows = re.findall(r"(?m)^ +([\w, ]+): *([\w:]+)", listed[1])
        kernels = {backend.strip(): kernel for backends, kernel in rows for backend in backends.split(",")}
    if key in kernels:
        return str(kernels[key])
    if (delegate := re.search(r"structured_delegate: *(\S+)", entry)) and key in ("CPU", "CUDA", "Meta"):
        return kernel_in(table, delegate[1], key)
    if not (kernels or delegate):
        return name.partition(".")[0]
    return next((kernel for backend, kernel in kernels.items() if backend.startswith("Composite")), None)


def source_of(call: Call, kernel: str | None, located: Located) -> Source | None:
    """Return the innermost function that is known to do the call's work, with those that lead to it."""
    key, chain = dispatch_key(call), []
    if kernel:
        chain.append(Source(kernel, _path(located.listed[0].files, key) if located.listed else None))
    if raised := _RAISED.search(located.error):
        function, file = raised[1].partition("<")[0], _in_the_repository(raised[2])
        if function == "operator()":  # a lambda, in the kernel if the file is the same
            function = next((outer.kernel for outer in chain if outer.file == file), None)
        if function != "reportError":  # the dispatcher's own: there is no kernel
            chain = [outer for outer in chain if outer.kernel != function]
            chain.append(Source(function, file, int(raised[3])))
    else:
        # Helpers such as `fill` and `copy` run too, and are told apart by their names.
        words = _words(f"{call.short_name} {kernel or ''}")
        ran = [(_words(_demangled(symbol.symbol)) & words, symbol) for symbol in located.ran]
        shared, symbol = max(ran, key=lambda pair: len(pair[0]), default=(set(), None))
        if symbol and shared:
            chain.append(Source(_demangled(symbol.symbol), _path(symbol.files, key)))
    return replace(chain[-1], called_from=tuple(chain[:-1])) if chain else None


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.lower())) - _PLAIN_WORDS


def _demangled(symbol: str) -> str:
    """Return the function's own name in `_ZN2at6native12_GLOBAL__N_19my_kernelE...`."""
    rest, name = symbol.lstrip("_ZNL"), symbol
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:]
    return name


def _path(files: Sequence[str], key: str) -> str | None:
    """Return the file's path where only one fits the backend, and else its name."""
    paths = set(map(_in_the_repository, files[1:]))
    if len(paths) > 1:
        wanted = [folder in key.lower() for folder in _FOLDERS]
        paths = {path for path in paths if [f"/{folder}/" in path for folder in _FOLDERS] == wanted}
        paths = {path for path in paths if path.startswith("aten/src/ATen/native/")}
    return paths.pop() if len(paths) == 1 else next(iter(files), None)


def _in_the_repository(path: str) -> str:
    found = _IN_THE_REPOSITORY.search(path)
    return found[1] if found else path.rpartition("/")[2]
