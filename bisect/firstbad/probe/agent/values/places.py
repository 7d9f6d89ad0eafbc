"""Where in the script, and in which module, something happens."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Callable

import torch

_KEY = "firstbad"


class Modules:
    """Follows the calls of every `torch.nn.Module`."""

    def __init__(self, around: Callable[..., Any]) -> None:
        """Wrap every call of a module in `around(call, module, args, kwargs)`."""
        self.running: list[str] = []  # outermost first, each as `Model.layers.0 (Linear)`
        self._paths: dict[int, str] = {}
        call = torch.nn.Module.__call__

        def followed(*args: Any, **kwargs: Any) -> Any:
            self.running.append(self._name(args[0]))
            try:
                return around(call, args[0], args[1:], kwargs)
            finally:
                self.running.pop()

        torch.nn.Module.__call__ = followed

    def _name(self, module: Any) -> str:
        kind = type(module).__name__
        if not self.running:
            self._paths = {id(inner): path for path, inner in module.named_modules(prefix=kind)}
        path = self._paths.get(id(module), kind)
        return kind if path == kind else f"{path} ({kind})"


class Places:
    """Tells where an operator is called. For the backward pass, that is where its forward pass was."""

    def __init__(self) -> None:
        self._modules = Modules(self._marking)
        self._script = getattr(sys.modules["__main__"], "__file__", None)

    def now(self) -> dict[str, Any]:
        node = getattr(torch._C, "_current_autograd_node", lambda: None)()
        module = node.metadata.get(_KEY) if node else None
        line, backward, frame = None, bool(node), sys._getframe()
        while frame and line is None:
            file = frame.f_code.co_filename
            backward = backward or file.endswith(os.path.join("torch", "autograd", "__init__.py"))
            line = frame.f_lineno if file == self._script else None
            frame = frame.f_back  # type: ignore[assignment]
        running = self._modules.running
        return {"module": running[-1] if running else module, "line": line, "backward": backward}

    def _marking(self, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
        *_, caller, own = [None, *self._modules.running]
        _mark((args, kwargs), caller)
        result = call(module, *args, **kwargs)
        _mark(result, own)
        return result


def _mark(value: Any, module: str | None) -> None:
    """Give this module's name to the nodes of the autograd graph that have none yet."""
    with contextlib.suppress(Exception), torch._C.DisableTorchFunction():
        waiting = [tensor.grad_fn for tensor in tensors_in(value)]
        while waiting:
            node = waiting.pop()
            if node is not None and _KEY not in node.metadata:
                node.metadata[_KEY] = module
                waiting += [earlier for earlier, _ in node.next_functions]


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for inner in value for tensor in tensors_in(inner)]
    return [value] if isinstance(value, torch.Tensor) else []
