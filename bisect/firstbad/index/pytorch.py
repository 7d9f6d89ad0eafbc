"""PyTorch's own indexes."""

import functools
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from uv import find_uv_bin

from firstbad.errors import InputError
from firstbad.index.config import uv_variables
from firstbad.system import processes


def is_pytorchs(address: str) -> bool:
    return (urlsplit(address).hostname or "").endswith(".pytorch.org")


@functools.cache
def backend_indexes(backend: str, package: str) -> tuple[str, ...]:
    """Where `--torch-backend` sends uv for this package, best first. Empty if it leaves the package alone.

    Only uv knows which packages it redirects and what `auto` means here, so it is asked what it would fetch.
    """
    dry = ("--verbose", "--offline", "--no-cache", "--no-config", "--index-strategy=unsafe-best-match")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.txt").write_text(package, "utf-8")
        command = [find_uv_bin(), "pip", "compile", "in.txt", *dry, "--python", sys.executable]
        variables = uv_variables() | {"UV_TORCH_BACKEND": backend, "NO_COLOR": "1", "RUST_LOG": "uv=debug"}
        said = processes.call(command, variables, Path(folder)).output
    if "invalid value" in said:
        raise unknown_backend(backend)
    asked = re.findall(r"request for: (\S+/)[^/\s]+/$", said, re.MULTILINE)
    return tuple(dict.fromkeys(filter(is_pytorchs, asked)))


def unknown_backend(backend: str | None) -> InputError:
    return InputError(
        f"uv knows no torch backend named {backend}.",
        "Give --torch-backend or UV_TORCH_BACKEND a value that uv knows, such as cpu, cu126 or auto.",
    )
