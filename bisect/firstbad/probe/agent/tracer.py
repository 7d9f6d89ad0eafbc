"""Notes what runs of the package. All threads and processes append to one file, which keeps the order.

A row is a file, a qualified name and a line. In place of a line, `body` marks a module or class body,
`entered` a call, and `used` a call outside any import. A file alone was opened. Rows are written at once,
since a hang never reaches exit.
"""

import os
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

LINES_PER_FUNCTION = 2000  # then it runs at full speed: a hot loop has nothing more to tell


def trace(folder: str, root: str, modules: "list[str]") -> "Callable[[], None]":
    """Start tracing, and return the function that stops it."""
    path = os.path.join(folder, "trace")
    prefixes = tuple(os.path.join(root, name) + end for name in modules for end in (os.sep, ".py"))
    # By id, as code from different files can compare equal. Holding the code keeps its id taken.
    tracers: dict[int, tuple[CodeType, str, Any]] = {}
    names: dict[int, str] = {}
    recent: dict[str, None] = {}  # labels, the latest call last
    used: set[str] = set()
    foreign: set[str] = set()  # other packages' modules whose body has begun
    imports: list[FrameType] = []  # the module bodies that are running
    try:
        log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    except OSError:  # a child that runs as another user
        return lambda: None

    def write(rows: str) -> None:
        try:
            os.write(log, os.fsencode(rows))
        except OSError:  # the script closed every file
            pass

    def meet(code: "CodeType") -> "tuple[CodeType, str, Any]":
        name = getattr(code, "co_qualname", None) or names.get(id(code), code.co_name)
        is_function = code.co_flags & 0x1
        # Before Python 3.11 code lacks its qualified name, but whatever encloses it has run first.
        prefix = "" if name == "<module>" else name + (".<locals>." if is_function else ".")
        names.update((id(each), prefix + each.co_name) for each in code.co_consts if type(each) is type(code))
        label = f"{code.co_filename[len(root) + 1 :]}\t{name}\t"
        seen: set[int] = set()
        left = LINES_PER_FUNCTION

        def on_line(frame: "FrameType", event: str, _: object) -> "Any":
            nonlocal left
            left -= is_function
            if left < 0:
                tracers[id(code)] = (code, label, None)
                frame.f_trace_lines = False
            elif event == "line" and frame.f_lineno not in seen:
                seen.add(frame.f_lineno)
                write(f"{label}{frame.f_lineno}\n")
            elif event == "return" and not is_function:
                on_import(frame, event, None)
            return on_line

        write(label + ("entered\n" if is_function else "body\n"))
        known = tracers[id(code)] = (code, label, on_line)
        return known

    def on_import(frame: "FrameType", event: str, _: object) -> "Any":
        if event == "return" and frame in imports:
            imports.remove(frame)
        return on_import

    def on_call(frame: "FrameType", event: str, _: object) -> "Any":
        file = frame.f_globals.get("__file__")
        if type(file) is str and file in foreign:  # reading `f_code` is audited, which costs more than this
            return None
        code = frame.f_code
        is_import = code.co_name == "<module>" and file == code.co_filename
        if is_import and frame.f_globals.get("__name__") not in ("__main__", "__mp_main__"):
            imports.append(frame)
        if not code.co_filename.startswith(prefixes):
            if type(file) is str and not file.startswith(prefixes):
                foreign.add(file)
            return on_import if is_import else None
        _, label, on_line = tracers.get(id(code)) or meet(code)
        recent[label] = recent.pop(label, None)
        if not imports and label not in used:
            used.add(label)
            write(f"{label}used\n")
        return on_line

    def on_audit(event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "open" and not isinstance(arguments[0], int):
            file = os.path.normpath(os.fsdecode(arguments[0]))
            if file.startswith(prefixes) and not file.endswith(".py") and "__pycache__" not in file:
                write(f"{file[len(root) + 1 :]}\n")

    def stop() -> None:
        sys.settrace(None)
        write("".join(f"{label}entered\n" for label in list(recent)))

    if hasattr(sys, "addaudithook"):
        sys.addaudithook(on_audit)
    threading.settrace(on_call)
    sys.settrace(on_call)
    return stop
