"""Seeing what a script's expressions evaluate to, by running a copy that reports them."""

import ast
import json
import re
from collections.abc import Callable, Sequence

from firstbad.reducer.script import Script

# Runs a script on the bad side, and returns what it printed.
Ask = Callable[[str], str]

_MARK = "firstbad saw "
# It runs on the script's Python. A path, an address or a redacted secret has no place in a shared script.
_REPORTER = f"""\
def _firstbad_saw(number, value, reported=set()):
    import json, os
    def plain(each, depth):
        if type(each) in (list, tuple, dict):
            items = each.items() if type(each) is dict else each
            return depth and len(each) <= 12 and all(plain(item, depth - 1) for item in items)
        if type(each) is float:
            return each - each == 0
        return type(each) in (bool, int, str, bytes) or each is None
    if number not in reported and value is not None and plain(value, 3):
        reported.add(number)
        if not (type(value) is int and abs(value) > 2**64) and len(repr(value)) <= 80:
            os.write(2, ("\\n{_MARK}%d %s\\n" % (number, json.dumps(repr(value)))).encode())
    return value
"""
_PRIVATE = re.compile(r"""\*\*\*|['"]/\w+/""")


def values_of(script: Script, wanted: Sequence[ast.expr], ask: Ask) -> dict[ast.expr, str]:
    """The first value of each expression as Python, where it was evaluated and gave a short literal."""
    if not wanted:
        return {}
    copy, chosen = Script(script.source), set(wanted)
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
    body.insert(max(futures, default=0), ast.parse(_REPORTER).body[0])
    said = re.findall(
        rf'(?m)^{_MARK}(\d+) ("(?:\\["\\]|\\u\w{{4}}|[^"\\\n])*")$', ask(ast.unparse(copy.tree))
    )
    values = {int(number): _double_quoted(json.loads(text)) for number, text in said}
    return {
        node: values[number]
        for number, node in enumerate(script.nodes)
        if isinstance(node, ast.expr) and number in values and not _PRIVATE.search(values[number])
    }


def _double_quoted(literal: str) -> str:
    return literal if '"' in literal else literal.replace("'", '"')
