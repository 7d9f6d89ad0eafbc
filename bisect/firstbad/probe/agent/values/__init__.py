"""Looks at the values that torch computes. Its task begins as soon as a process has imported torch.

The task comes as `TASK`.json and its tensors' bytes as `TASK`.bin, in the working folder. The answer goes
the same way, under `ANSWER`. Only this file runs before torch is imported.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TASK, ANSWER = ".firstbad-task", ".firstbad-answer"


class AfterTorch:
    """An import hook. It stays until torch is executed, since libraries look for torch without doing so."""

    def __init__(self, folder: str, agent: str) -> None:
        self.folder, self.agent = folder, agent

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_begin(module: Any) -> None:
                sys.meta_path.remove(self)
                execute(module)
                begin(self.folder, self.agent)

            spec.loader.exec_module = execute_and_begin
        return spec  # type: ignore[no-any-return]


def wait_for_torch(folder: str, agent: str) -> None:
    sys.meta_path.insert(0, AfterTorch(folder, agent))


def begin(folder: str, agent: str) -> None:
    """Import this package under a name that no script has, and begin the task."""
    package = sys.modules["_firstbad_values"] = type(sys)("_firstbad_values")
    package.__path__ = [os.path.join(agent, "values")]
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    tasks = importlib.import_module("_firstbad_values.tasks")
    sys.dont_write_bytecode = wrote_bytecode
    tasks.begin(os.path.join(folder, TASK), os.path.join(folder, ANSWER))
