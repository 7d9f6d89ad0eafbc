"""Seeing what a script's expressions evaluate to, by running a copy that reports them."""

import ast
import json
import os
import re
from collections.abc import Callable, Sequence

from firstbad.reducer.script import ParsedScript, parsed
from firstbad.system import syntax

# Runs a script on the bad side, and returns what it printed.
Ask = Callable[[str], str]

_MARK = "firstbad saw "
# It runs on the script's Python. Once the user's code has read a variable, or any code a file such as `.env`,
# every value may derive from that, and none is reported as public.
_REPORTER = f"""\
def _firstbad_reporter():
    import json, os, re, sys
    here, reported, is_first = os.getcwd(), set(), not hasattr(sys, "_firstbad_private")
    private = vars(sys).setdefault("_firstbad_private", [])
    private[:] = [] if hasattr(sys, "addaudithook") else [name for name in os.listdir() if ".env" in name]
    secret_file = re.compile(
        r"(?i)(.*[._-])?(env|envrc|netrc|secrets?|credentials?|tokens?|(api)?keys?|passwords?)([._-].*)?"
    )
    def opened(event, arguments):
        if event == "open" and not isinstance(arguments[0], int):
            name = os.path.basename(os.fsdecode(arguments[0]))
            if secret_file.fullmatch(name) and not re.search(r"[.]py(c[.0-9]*)?$", name):
                private.append(name)
    def variable(environ, name, original=os._Environ.__getitem__):
        value, frame = original(environ, name), sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "posixpath", "collections.abc"):
            frame = frame.f_back
        if frame.f_globals.get("__name__") == "__main__" or frame.f_code.co_filename.startswith(here + "/"):
            private.append(name)
        return value
    if is_first:
        os._Environ.__getitem__ = variable
        getattr(sys, "addaudithook", id)(opened)
    def plain(value, depth):
        if type(value) in (list, tuple, dict):
            items = value.items() if type(value) is dict else value
            return depth and len(value) <= 12 and all(plain(item, depth - 1) for item in items)
        if type(value) in (int, float):
            if not abs(value) <= (2**64 if type(value) is int else sys.float_info.max):
                return False
            return len(repr(value)) < 3 or repr(value).encode() not in os.environ._data.values()
        return type(value) in (bool, str, bytes) or value is None
    def saw(number, value):
        if number not in reported and value is not None and plain(value, 3):
            reported.add(number)
            if len(repr(value)) <= 80:
                words = number, "private" if private else "public", json.dumps(repr(value))
                os.write(2, ("\\n{_MARK}%d %s %s\\n" % words).encode())
        return value
    return saw
_firstbad_saw = _firstbad_reporter()
"""


def public_values(script: ParsedScript, wanted: Sequence[ast.expr], ask: Ask) -> dict[ast.expr, str]:
    """Those values that may be written into a script that will be posted.

    A library or a child process can hand over a secret in any shape, so no text is ever new to the script.
    """
    known = {"", *re.findall(r"\w+", script.source), *_texts(script.tree)}
    return {
        node: value
        for node, value in values_of(script, wanted, ask, kinds="public").items()
        if (literal := parsed(value)) and _texts(literal.tree) <= known
    }


def _texts(tree: ast.AST) -> set[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {os.fsdecode(value) for value in constants if isinstance(value, str | bytes)}


def values_of(
    script: ParsedScript, wanted: Sequence[ast.expr], ask: Ask, kinds: str = "public|private"
) -> dict[ast.expr, str]:
    """The first value of each expression as Python, where it was evaluated and gave a short literal."""
    if not wanted:
        return {}
    copy, chosen = ParsedScript(script.source), set(wanted)
    numbers = {twin: number for number, twin in enumerate(copy.nodes) if script.nodes[number] in chosen}

    class Reporting(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            self.generic_visit(node)
            if not (isinstance(node, ast.expr) and node in numbers):
                return node
            return ast.Call(ast.Name("_firstbad_saw"), [ast.Constant(numbers[node]), node], [])

        def generic_visit(self, node: ast.AST) -> ast.AST:
            return node if isinstance(node, ast.pattern) else super().generic_visit(node)

    body = copy.tree.body
    futures = [place + 1 for place, node in enumerate(body) if getattr(node, "module", "") == "__future__"]
    Reporting().visit(copy.tree)
    start = max(futures, default=0)
    body[start:start] = syntax.parse(_REPORTER).body
    said = re.findall(
        rf'(?m)^{_MARK}(\d+) (?:{kinds}) ("(?:\\["\\]|\\u\w{{4}}|[^"\\\n])*")$', ask(ast.unparse(copy.tree))
    )
    values = {int(number): _double_quoted(json.loads(text)) for number, text in said}
    return {
        node: values[number]
        for number, node in enumerate(script.nodes)
        if isinstance(node, ast.expr) and number in values
    }


def _double_quoted(literal: str) -> str:
    return literal if '"' in literal else literal.replace("'", '"')
