"""A case as a pytest test, for the library's own suite."""

import ast
import re
import textwrap

from firstbad.cases.case import parse_source
from firstbad.result import Result, Script

_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# What means something else within a function of a test runner's process.
_NEEDS_A_PROCESS = re.compile(
    r"\b(__(name|file|future)__|global|globals|SystemExit|argv|environ)\b"
    r"|import \*|exit\(|(?<!\.)\b(eval|exec)\("
)


def regression_test(result: Result, script: Script) -> str:
    """Return the script as a test, or nothing where the script itself does not fail."""
    tree = parse_source(script.source)
    if not (script.fails and tree):
        return ""
    name = "test_" + re.sub(r"\W+", "_", result.case, flags=re.ASCII).strip("_").removeprefix("test_")
    is_plain = not (script.ranks or script.env or _NEEDS_A_PROCESS.search(script.source))
    # A hang or a crash would take the whole test run with it.
    is_plain = is_plain and not result.error.startswith(("timeout", "killed by"))
    return (is_plain and _inlined(name, script.source, tree, result.error)) or _in_a_process(name, script)


def _inlined(name: str, source: str, tree: ast.Module, error: str) -> str:
    """The statements as the body of a function, below the imports and definitions that open the script."""
    statements = tree.body[ast.get_docstring(tree) is not None :]
    split = next(
        (n for n, statement in enumerate(statements) if not isinstance(statement, _IMPORTS + _DEFINITIONS)), 0
    )
    if re.match(r"\w*(Import|ModuleNotFound)Error", error):
        split = 0  # so that the test fails, and not the collection of its file
    above, body = statements[:split], statements[split:]
    nested = any(
        isinstance(node, ast.ClassDef) for statement in body for node in ast.walk(statement)
    )  # cannot be pickled
    if not body or nested or _names(above, ast.Load) & _names(body, ast.Store):
        return ""
    lines = source.split("\n")
    start = above[-1].end_lineno if above else _first_line(body[0]) - 1
    head = "\n".join(lines[_first_line(above[0]) - 1 : start]) + "\n\n\n" if above else ""
    text = f"{head}def {name}():\n" + textwrap.indent("\n".join(lines[start:]).strip("\n"), "    ") + "\n"
    # Indenting changes a string that spans lines.
    written = parse_source(text)
    function = written.body[-1] if written else None
    same = isinstance(function, ast.FunctionDef) and list(map(ast.dump, function.body)) == list(
        map(ast.dump, body)
    )
    return text if same else ""


def _in_a_process(name: str, script: Script) -> str:
    quoted = script.source.replace("\\", "\\\\").replace("'''", r"\'\'\'").rstrip("\n")
    launcher = f'"-m", "torch.distributed.run", "--standalone", "--nproc_per_node={script.ranks}", '
    variables = dict(line.split("=", 1) for line in script.env)
    return f"""\
{"import os" if variables else ""}
import subprocess
import sys

SCRIPT = '''\\
{quoted}
'''


def {name}(tmp_path):
    (tmp_path / "repro.py").write_text(SCRIPT, encoding="utf-8")
    command = [sys.executable, {launcher if script.ranks else ""}"repro.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout={script.timeout:g}\
{f", env={{**os.environ, **{variables!r}}}" if variables else ""})
""".lstrip("\n")


def _first_line(statement: ast.stmt) -> int:
    return min(piece.lineno for piece in (statement, *getattr(statement, "decorator_list", ())))


def _names(statements: list[ast.stmt], use: type[ast.expr_context]) -> set[str]:
    """Return the names that are read, or those that are bound."""
    found = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, use):
            found.add(node.id)
        elif use is ast.Store and isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif use is ast.Store and isinstance(node, _DEFINITIONS):
            found.add(node.name)
    return found
