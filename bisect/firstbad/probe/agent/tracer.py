"""Notes what runs of the package. All threads and processes append to one file, which keeps the order.

A row is a file, a qualified name and a line. In place of a line, `body` marks a module or class body,
`entered` a call, and `used` a call outside any import; `under NAME` is the outermost function on the way to
the first of those. A file alone was opened, and an empty row stands for calls that were missed. Rows are
written at once, since a hang never reaches exit.

Code that shows nothing new runs at full speed. From Python 3.12, each function and line is switched off by
itself. Before, only a whole thread can be, so its tracing pauses until a function that is running returns.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

EVENTS_PER_FUNCTION = 2000  # a hot loop has nothing more to tell
# The calls that are traced before a pause: at first, for each new function, and after each pause.
FIRST_CALLS, CALLS_PER_FUNCTION, CALLS_AFTER_PAUSE = 60_000, 100, 200
# The pauses that a return may end, at each depth of the stack: at first, and for each second since.
FIRST_PAUSES, PAUSES_PER_SECOND, DEEPEST = 12, 3, 100
NESTED = 0x10  # a flag of code
TOOL = 4  # an id of `sys.monitoring` that is not reserved
IMPORTS = sys.modules["_frozen_importlib"]._module_locks  # empty unless a module is being imported


class Code:
    """A function or a body of the package, and what has been written of it."""

    def __init__(self, code: "CodeType", label: str) -> None:
        self.code, self.label = code, label  # holding the code keeps its id taken
        self.is_function = code.co_flags & 0x1
        self.is_used = False
        self.lines: set[int] = set()
        self.events = 0


class Log:
    def __init__(self, folder: str, roots: "list[str]", modules: "list[str]") -> None:
        self._file = os.open(os.path.join(folder, "trace"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        starts = [name + end for name in modules for end in (os.sep, ".py")]
        self._roots = {os.path.join(root, start): root for root in roots for start in starts}
        self.prefixes = tuple(self._roots)
        self.known: dict[int, Code] = {}  # by id, as code from different files can compare equal
        self._names: dict[int, str] = {}
        self._recent: dict[str, None] = {}  # labels, the latest call last

    def call(self, code: "CodeType") -> Code:
        known = self.known.get(id(code)) or self._register(code)
        self._recent[known.label] = self._recent.pop(known.label, None)
        if not (known.is_used or IMPORTS):
            known.is_used = True
            self._write(f"{known.label}used\n{known.label}under {self._outermost()}\n")
        return known

    def line(self, known: Code, number: int) -> None:
        if number not in known.lines:
            known.lines.add(number)
            self._write(f"{known.label}{number}\n")

    def opened(self, path: "str | bytes") -> None:
        file = os.path.normpath(os.fsdecode(path))
        if file.startswith(self.prefixes) and not file.endswith(".py") and "__pycache__" not in file:
            self._write(f"{self._name(file)}\n")

    def missed(self) -> None:
        self._write("\n")

    def finish(self) -> None:
        self._write("".join(f"{label}entered\n" for label in list(self._recent)))

    def _name(self, file: str) -> str:
        return next(file[len(root) + 1 :] for prefix, root in self._roots.items() if file.startswith(prefix))

    def _outermost(self) -> str:
        """The function by which the script entered the package. A decorator's wrapper does not count."""
        name, frame = "", sys._getframe().f_back
        while frame:
            code, frame = frame.f_code, frame.f_back
            if code.co_filename.startswith(self.prefixes) and not code.co_flags & NESTED:
                name = code.co_name
        return name

    def _register(self, code: "CodeType") -> Code:
        name = getattr(code, "co_qualname", None) or self._names.get(id(code), code.co_name)
        known = self.known[id(code)] = Code(code, f"{self._name(code.co_filename)}\t{name}\t")
        # Before Python 3.11 code lacks its qualified name, but whatever encloses it has run first.
        prefix = "" if name == "<module>" else name + (".<locals>." if known.is_function else ".")
        for inner in code.co_consts:
            if type(inner) is type(code):
                self._names[id(inner)] = prefix + inner.co_name
        self._write(known.label + ("entered\n" if known.is_function else "body\n"))
        return known

    def _write(self, rows: str) -> None:
        try:
            os.write(self._file, os.fsencode(rows))
        except OSError:  # the script closed every file
            pass


class Monitor:
    """Follows the package with `sys.monitoring`."""

    def __init__(self, log: Log) -> None:
        self._log, self._api = log, vars(sys)["monitoring"]
        self._api.use_tool_id(TOOL, "firstbad")
        self._api.register_callback(TOOL, self._api.events.PY_START, self._on_call)
        self._api.register_callback(TOOL, self._api.events.LINE, self._on_line)
        self._api.set_events(TOOL, self._api.events.PY_START)

    def resume(self) -> None:
        """Do nothing, since it never pauses."""

    def stop(self) -> None:
        self._api.set_events(TOOL, 0)
        self._api.register_callback(TOOL, self._api.events.LINE, None)

    def _on_call(self, code: "CodeType", _: int) -> object:
        if not code.co_filename.startswith(self._log.prefixes):
            return self._api.DISABLE
        known = self._log.call(code)
        if not known.events:
            self._api.set_local_events(TOOL, code, self._api.events.LINE)
        known.events += 1
        return (
            self._api.DISABLE
            if known.events > (EVENTS_PER_FUNCTION if known.is_used else FIRST_CALLS)
            else None
        )

    def _on_line(self, code: "CodeType", number: int) -> object:
        self._log.line(self._log.known[id(code)], number)
        return self._api.DISABLE


class Tracer:
    """Follows the package with `sys.settrace`."""

    def __init__(self, log: Log) -> None:
        import threading

        self._log, self._started, self._is_stopped = log, os.times().elapsed, False
        self._foreign: set[str] = set()  # other packages' files
        self._calls_left = [FIRST_CALLS, FIRST_CALLS]  # in imports, and outside them
        self._pauses = [0] * DEEPEST
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def resume(self) -> None:
        if not self._is_stopped and sys.gettrace() is None:
            self._calls_left = [max(left, CALLS_AFTER_PAUSE) for left in self._calls_left]
            sys.settrace(self._on_call)

    def stop(self) -> None:
        self._is_stopped = True
        sys.settrace(None)

    def _on_call(self, frame: "FrameType", event: str, _: object) -> "Any":
        self._calls_left[not IMPORTS] -= 1
        if self._calls_left[not IMPORTS] < 0:
            return self._pause(frame)
        file = frame.f_globals.get("__file__")
        if type(file) is str and file in self._foreign:  # reading `f_code` is audited, which costs more
            return None
        code, log = frame.f_code, self._log
        if not code.co_filename.startswith(log.prefixes):
            if type(file) is str and not file.startswith(log.prefixes):
                self._foreign.add(file)
            return None
        known = log.call(code)
        if not known.lines:
            self._calls_left[not IMPORTS] += CALLS_PER_FUNCTION
        if known.events > EVENTS_PER_FUNCTION or isinstance(frame.f_trace, OnReturn):
            return None

        def on_line(frame: "FrameType", event: str, _: object) -> None:
            known.events += known.is_function
            if known.events > EVENTS_PER_FUNCTION:
                frame.f_trace_lines = False
            elif event == "line":
                log.line(known, frame.f_lineno)

        return on_line

    def _pause(self, frame: "FrameType") -> None:
        """Stop tracing this thread until a function returns. Each depth has its own share of those."""
        sys.settrace(None)
        if not IMPORTS:
            self._log.missed()
        stack = [frame]
        while stack[-1].f_back:
            stack.append(stack[-1].f_back)
        share = FIRST_PAUSES + PAUSES_PER_SECOND * (os.times().elapsed - self._started)
        for depth, running in enumerate(stack[::-1][:DEEPEST]):
            if self._pauses[depth] < share and not isinstance(running.f_trace, OnReturn):
                self._pauses[depth] += 1
                running.f_trace = OnReturn(self.resume, running.f_trace)


class OnReturn:
    """Stands in for a frame's trace function. It is freed with the frame, which shows a return untraced."""

    def __init__(self, action: "Callable[[], None]", on_line: "Any") -> None:
        self._action, self._on_line = action, on_line

    def __call__(self, frame: "FrameType", event: str, argument: object) -> None:
        if self._on_line:
            self._on_line(frame, event, argument)
        else:
            frame.f_trace_lines = False

    def __del__(self) -> None:
        self._action()


def trace(folder: str, roots: "list[str]", modules: "list[str]") -> "Callable[[], None]":
    """Start tracing, and return the function that stops it."""
    try:
        log = Log(folder, roots, modules)
    except OSError:  # a child that runs as another user
        return lambda: None

    def on_audit(event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "open" and not isinstance(arguments[0], int):
            log.opened(arguments[0])
        elif event == "exec" and getattr(arguments[0], "co_filename", "").startswith(log.prefixes):
            follower.resume()

    def stop() -> None:
        follower.stop()
        log.finish()

    follower = Monitor(log) if hasattr(sys, "monitoring") else Tracer(log)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(on_audit)
    return stop
