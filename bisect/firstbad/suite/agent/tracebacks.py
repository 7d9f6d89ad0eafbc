"""An exception in the form that pytest gives it."""

from __future__ import annotations

import os
import traceback


def describe(error: BaseException) -> tuple[str, str]:
    """Return its message, and its traceback in pytest's short style."""
    kind, here = type(error), os.getcwd() + os.sep
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    try:
        message = f"{name}: {error}" if str(error) else name
    except Exception:
        message = name
    frames = [
        f"{frame.filename.replace(here, '', 1)}:{frame.lineno}: in {frame.name}\n    {frame.line}\n"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line
    ]
    return message, "".join([*frames, *(f"E   {line}\n" for line in message.splitlines())])
