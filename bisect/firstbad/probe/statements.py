"""Naming a statement of the user's code in a way that outlasts edits to the lines above it."""

import ast
import functools

from firstbad.cases.case import parse_source


def statement_at(line: int, source: str) -> tuple[str, str]:
    """The name of the innermost statement around a line, and the text of its first line."""
    statements = _statements(source)
    start = max((first for first, last, _ in statements if first <= line <= last), default=line)
    text = "".join(source.split("\n")[start - 1 : start]).strip()
    code = next((code for first, _, code in statements if first == start), text)
    twins_below = sum(first > start and other == code for first, _, other in statements)
    return f"{code}  # {twins_below}", text


@functools.lru_cache(maxsize=16)
def _statements(source: str) -> list[tuple[int, int, str]]:
    """The first line, the last line and the code of each, without layout, comments or its body."""
    tree = parse_source(source)
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.stmt)) if tree else ()
    return [(node.lineno, node.end_lineno or 0, _code(node, source)) for node in nodes]


def _code(node: ast.stmt, source: str) -> str:
    try:
        return ast.unparse(node).partition("\n")[0]
    except (RecursionError, ValueError):  # an expression that is too deep, or a number that is too long
        return source.split("\n")[node.lineno - 1].strip()
