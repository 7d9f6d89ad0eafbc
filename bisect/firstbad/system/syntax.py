"""Parsing Python from several threads."""

import ast
import threading
from typing import Any

# CPython 3.11 keeps the parser's depth for the whole interpreter: two threads at once get a SystemError.
_PARSING = threading.Lock()


def parse(source: str) -> ast.Module:
    with _PARSING:
        return ast.parse(source)


def literal(text: str) -> Any:
    with _PARSING:
        return ast.literal_eval(text)
