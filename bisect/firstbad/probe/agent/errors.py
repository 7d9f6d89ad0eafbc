"""Describes the exception that a process died of. The script has ended by then, so this may import."""

from __future__ import annotations

import linecache
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from types import FrameType, TracebackType
    from typing import Any

LONGEST_MESSAGE, DEEPEST, MOST_ERRORS = 4000, 12, 50
OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
    "Load": "getitem",
    "Store": "setitem",
    "Del": "delitem",
}
UNKNOWN = object()


def describe(error: BaseException, modules: list[str], seen: list[int], depth: int = 0) -> dict[str, Any]:
    seen.append(id(error))
    links, link = [], error.__traceback__ or (None if depth else getattr(sys, "last_traceback", None))
    while link:
        links.append(link)
        link = link.tb_next
    places = [(link.tb_frame.f_code, link.tb_lineno or 0) for link in links]
    frames = [(code.co_filename, line, code.co_name) for code, line in places]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((str(error.filename), error.lineno or 0, "<module>"))
    try:
        message = str(error)
    except Exception:
        message = ""
    try:
        compiled = compiled_call(links[-1], modules)
    except Exception:  # no source, or objects that resist being looked at
        compiled = "", False
    inside = [
        describe(inner, modules, seen, depth + 1)
        for inner in (wrapped_by(error, message) if depth < DEEPEST else ())
        if id(inner) not in seen and len(seen) < MOST_ERRORS
    ]
    details = vars(error)
    captured = details.get("stderr") or details.get("output") if "returncode" in details else message
    if isinstance(captured, bytes):
        captured = captured.decode(errors="replace")
    return {
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "message": message[:LONGEST_MESSAGE],
        "frames": frames,
        "line": linecache.getline(*frames[-1][:2]) if frames else "",
        "compiled": compiled,
        "inside": inside,
        "code": details["returncode"] if type(details.get("returncode")) is int else None,
        "captured": str(captured or "")[-4 * LONGEST_MESSAGE :],  # where another process's words may be
    }


def wrapped_by(error: BaseException, message: str) -> list[BaseException]:
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        return list(getattr(error, "exceptions", ()))
    cause = error.__cause__
    if cause is None or type(cause).__name__.endswith("RemoteTraceback"):  # a pool's copy of the same error
        return []
    # A failed look-up that is put into words, as in `no such option: x`, is the lesser of the two errors.
    if isinstance(cause, (LookupError, AttributeError, StopIteration)):
        is_caught_at_once = not (cause.__traceback__ and cause.__traceback__.tb_next)
        key = getattr(cause, "name", None) or (cause.args[0] if cause.args else "")
        if is_caught_at_once and type(key) in (str, int) and str(key) in message.partition("\n")[0]:
            return []
    return [cause]


def compiled_call(link: TracebackType, modules: list[str]) -> tuple[str, bool]:
    """The package's compiled function that raised here, or whose result a failed `assert` tested.

    Also whether that is a guess: it is one of several, or the `assert` gave it values made elsewhere.
    """
    import ast
    import opcode

    frame, line = link.tb_frame, link.tb_lineno
    with open(frame.f_code.co_filename, "rb") as file:
        nodes: list[Any] = list(ast.walk(ast.parse(file.read())))
    statements = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line]
    statement = max(reversed(statements), key=lambda node: node.lineno)
    instruction = opcode.opname[frame.f_code.co_code[link.tb_lasti]]
    if instruction == "RAISE_VARARGS" and isinstance(statement, ast.Assert):
        nodes = list(ast.walk(statement.test))
    elif not instruction.startswith(("CALL", "PRECALL", "BINARY", "INPLACE", "COMPARE", "STORE_SUBSCR")):
        return "", False
    elif sys.version_info >= (3, 11):
        _, end, _, column = list(frame.f_code.co_positions())[link.tb_lasti // 2]
        ending = (node for node in ast.walk(statement) if getattr(node, "end_lineno", None) == end)
        nodes = [node for node in ending if getattr(node, "end_col_offset", None) == column]
    else:
        fitting = (ast.Call,) if "CALL" in instruction else (ast.BinOp, ast.Compare, ast.Subscript)
        parts = [child for child in ast.iter_child_nodes(statement) if not isinstance(child, ast.stmt)]
        nodes = [node for part in parts for node in ast.walk(part) if isinstance(node, fitting)]
    names, is_guess = [], False
    for node in nodes:  # outermost first
        callee = callee_of(node, frame, modules)
        if owner_of(callee) in modules:
            if not is_compiled(callee):
                return "", False  # the package's Python had a part in it
            names.append(name_of(callee))
            is_guess = len(names) > 1 or (instruction == "RAISE_VARARGS" and not stands_alone(node, callee))
    return names[0] if names else "", is_guess


def stands_alone(node: Any, callee: Any) -> bool:
    """Whether this is the call of a plain function, with only literals for its arguments."""
    import ast

    if not isinstance(node, ast.Call) or home_of(callee) is not callee:
        return False
    inside = (part for argument in (*node.args, *node.keywords) for part in ast.walk(argument))
    return not any(isinstance(part, ast.Name) for part in inside)


def callee_of(node: ast.AST, frame: FrameType, modules: list[str]) -> Any:
    import ast

    if isinstance(node, ast.Call):
        callee = value_of(node.func, frame)
        if callee is UNKNOWN and isinstance(node.func, ast.Attribute):  # a method of a result that is gone
            return compiled_method(node.func.attr, modules)
        return callee
    operand: ast.AST
    operator: ast.AST
    if isinstance(node, ast.BinOp):
        operand, operator = node.left, node.op
    elif isinstance(node, ast.Compare):
        operand, operator = node.left, node.ops[0]
    elif isinstance(node, ast.Subscript):
        operand, operator = node.value, node.ctx
    else:
        return UNKNOWN
    return getattr(type(value_of(operand, frame)), f"__{OPERATORS.get(type(operator).__name__)}__", UNKNOWN)


def value_of(node: ast.AST, frame: FrameType) -> Any:
    """What a dotted name stands for."""
    import ast

    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, UNKNOWN))
    if isinstance(node, ast.Attribute):
        holder = value_of(node.value, frame)
        return UNKNOWN if holder is UNKNOWN else getattr(holder, node.attr, UNKNOWN)
    return UNKNOWN


def compiled_method(name: str, modules: list[str]) -> Any:
    if any(hasattr(kind, name) for kind in (str, bytes, list, dict, set, int, float)):
        return UNKNOWN  # it may as well be theirs
    methods = (vars(kind).get(name) for kind in type.__subclasses__(object))
    return next(
        (method for method in methods if owner_of(method) in modules and is_compiled(method)), UNKNOWN
    )


def is_compiled(callee: Any) -> bool:
    from types import FunctionType

    if isinstance(callee, type):
        steps = [callee.__new__, callee.__init__]  # type: ignore[misc]
        file = getattr(sys.modules.get(callee.__module__), "__file__", None) or ""
        is_static = not callee.__flags__ & 0x200
        return (is_static or os.path.splitext(file)[1] == ".so") and all(map(is_compiled, steps))
    steps = [getattr(callee, "__func__", callee), getattr(type(callee), "__call__", None)]  # noqa: B004
    return callable(callee) and not any(isinstance(step, FunctionType) for step in steps)


def home_of(callee: Any) -> Any:
    """The class that defines a compiled method, or else the callable itself."""
    holder, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    kinds = (kind for kind in type(holder).__mro__ if name in vars(kind))
    return getattr(callee, "__objclass__", None) or next(kinds, callee)


def owner_of(callee: Any) -> str:
    module = getattr(home_of(callee), "__module__", None) or type(callee).__module__
    return str(module).partition(".")[0]


def name_of(callee: Any) -> str:
    home, name = home_of(callee), getattr(callee, "__name__", type(callee).__name__)
    if home is callee:
        return f"{getattr(callee, '__module__', None) or owner_of(callee)}.{name}"
    return f"{home.__module__}.{home.__name__}.{name}"
