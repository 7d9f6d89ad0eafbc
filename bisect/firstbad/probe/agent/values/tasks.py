"""What the agent can be asked to do. Each task returns the function that gives its answer at exit."""

from __future__ import annotations

import atexit
import json
import os
import random
import sys
from typing import Any

import torch

from . import kernels, modules, replay, watching
from .tensors import Store

TASKS: dict[str, Any] = {
    "record": watching.record,
    "catch": watching.catch,
    "substitute": watching.substitute,
    "replay": replay.replay,
    "modules": modules.sample,
    "kernel": kernels.locate,
}


def begin(task_path: str, answer_path: str) -> None:
    with open(task_path + ".json", encoding="utf-8") as text, open(task_path + ".bin", "rb") as data:
        task, store, pid = json.load(text), Store(data.read()), os.getpid()
    # A script that sets no seed must draw the same numbers on both sides.
    torch.manual_seed(0)
    random.seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)
    finish = TASKS[task.pop("name")](store, **task)

    def answer() -> None:
        text = json.dumps(finish())
        # Of several processes, the one that did the most with torch answers.
        longest = os.path.getsize(answer_path + ".json") if os.path.exists(answer_path + ".json") else 0
        if os.getpid() == pid and os.environ.get("RANK", "0") == "0" and len(text) > longest:
            with open(answer_path + ".json", "w", encoding="ascii") as file:
                file.write(text)
            with open(answer_path + ".bin", "wb") as data:
                data.write(store.written)

    atexit.register(answer)
