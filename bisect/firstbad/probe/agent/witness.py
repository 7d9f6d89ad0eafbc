"""Runs inside every Python process of a probe, and reports the exception it died of and what it imported.

It is executed from a `.pth` file, so the command stays plain `python SCRIPT`. It must leave no trace that
the script could depend on: it imports nothing new (not even `__future__`), and replaces no hook.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def watch(
    folder: str,
    agent: str,
    roots: "list[str]",
    modules: "list[str]",
    traced: bool,
    inspected: "str | None",
    is_child: bool,
) -> "Callable[[], None]":
    """Arrange for a report at exit, and return the function that writes it."""
    pid = os.getpid()

    def load(name: str) -> "dict[str, Any]":
        """Another file of the agent, which stays out of `sys.modules`."""
        scope: dict[str, Any] = {}
        with open(os.path.join(agent, name), "rb") as file:
            exec(file.read(), scope)
        return scope

    def report() -> None:
        stop_tracing()
        if os.getpid() != pid:
            return
        try:
            # Noted first, so that the reports stand in the order in which their processes ended.
            with open(os.path.join(folder, "reports"), "a", encoding="ascii") as order:
                order.write(f"{pid}\n")
            loaded = [(name, _as_installed(name, file, roots, modules)) for name, file in _modules()]
            said: dict[str, Any] = {"is_child": is_child, "modules": loaded, "raised": None}
            error = getattr(sys, "last_value", None)
            if error is not None:
                # The script's own modules must not stand in for the standard ones that this imports.
                library = os.path.dirname(os.__file__)
                sys.path[:0] = [library, os.path.join(library, "lib-dynload")]
                said["raised"] = load("errors.py")["describe"](error, modules, [])
            with open(os.path.join(folder, f"report-{pid}"), "w", encoding="ascii") as file:
                file.write(ascii(said))
        except OSError:  # it became another user, or outlived the probe
            pass

    was_loaded = "atexit" in sys.modules
    import atexit

    atexit.register(report)
    if not was_loaded and sys.version_info >= (3, 10):  # before that, the callbacks are lost with the module
        del sys.modules["atexit"]
    if inspected:
        load(os.path.join("values", "__init__.py"))["wait_for_torch"](inspected, agent)
    stop_tracing = load("tracer.py")["trace"](folder, roots, modules) if traced else lambda: None
    return report


def _as_installed(name: str, file: str, roots: "list[str]", modules: "list[str]") -> str:
    """Return a module's path in the install.

    The first root has the install, and the others have copies of it.
    """
    top = name.partition(".")[0]
    for root in roots[1:] if top in modules else ():
        path = os.path.abspath(file)
        if path.startswith((f"{root}/{top}/", f"{root}/{top}.")):
            return roots[0] + path[len(root) :]
    return file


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
