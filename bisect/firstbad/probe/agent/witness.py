"""Runs inside the script's interpreter, and reports the exception it died of and what it imported.

It is executed from a `.pth` file, so the command stays plain `python SCRIPT`. It must leave no trace that
the script could depend on: it imports nothing new (not even `__future__`), and replaces no hook.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

LINES_PER_FUNCTION = 2000  # then it runs at full speed: a hot loop has nothing more to tell
LONGEST_MESSAGE = 4000


def watch(folder: str, traced_root: str, traced_modules: "list[str]") -> "Callable[[], None]":
    """Arrange for a report at exit, and return the function that writes it."""
    pid = os.getpid()

    def report() -> None:
        sys.settrace(None)
        if os.getpid() == pid:
            with open(os.path.join(folder, "report"), "w", encoding="ascii") as file:
                file.write(ascii({"raised": _last_exception(), "modules": _modules()}))

    was_loaded = "atexit" in sys.modules
    import atexit

    atexit.register(report)
    if not was_loaded and sys.version_info >= (3, 10):  # before that, the callbacks die with the module
        del sys.modules["atexit"]
    if traced_root:
        _trace(folder, traced_root, traced_modules)
    return report


def _last_exception() -> "dict[str, Any] | None":
    error = getattr(sys, "last_value", None)
    if error is None:
        return None
    frames, link = [], error.__traceback__ or getattr(sys, "last_traceback", None)
    while link:
        code = link.tb_frame.f_code
        frames.append((code.co_filename, link.tb_lineno or 0, code.co_name))
        link = link.tb_next
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((str(error.filename), error.lineno or 0, "<module>"))
    try:
        message = str(error)[:LONGEST_MESSAGE]
    except Exception:
        message = ""
    return {"kinds": [kind.__name__ for kind in type(error).__mro__], "message": message, "frames": frames}


def _modules() -> "list[tuple[str, str]]":
    loaded = []
    for name, module in list(sys.modules.items()):
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")  # wakes no lazy module
        except AttributeError:
            continue
        if type(file) is str and type(name) is str:
            loaded.append((name, file))
    return loaded


def _trace(folder: str, root: str, modules: "list[str]") -> None:
    """Note each line of the package when it first runs, at once, since a hang never reaches exit."""
    import threading

    log = os.open(os.path.join(folder, "trace"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    prefixes = tuple(os.path.join(root, name) + end for name in modules for end in (os.sep, ".py"))
    tracers: dict[int, tuple[CodeType, Any]] = {}  # by id, as code from different files can compare equal

    def tracer_for(code: "CodeType") -> "Any":
        seen: set[int] = set()
        label = code.co_filename[len(root) + 1 :] + "\t" + code.co_name
        left = LINES_PER_FUNCTION

        def on_line(frame: "FrameType", event: str, _: object) -> "Any":
            nonlocal left
            left -= 1
            if left < 0:
                tracers[id(code)] = (code, None)
                frame.f_trace_lines = False
            elif event == "line" and frame.f_lineno not in seen:
                seen.add(frame.f_lineno)
                try:
                    os.write(log, os.fsencode(f"{label}\t{frame.f_lineno}\n"))
                except OSError:
                    left = 0  # the script closed every file
            return on_line

        is_function = code.co_flags & 0x1  # neither a module nor a class body
        return on_line if is_function else None

    def on_call(frame: "FrameType", event: str, _: object) -> "Any":
        code = frame.f_code
        if not code.co_filename.startswith(prefixes):
            return None
        if id(code) not in tracers:
            tracers[id(code)] = (code, tracer_for(code))
        return tracers[id(code)][1]

    threading.settrace(on_call)
    sys.settrace(on_call)
