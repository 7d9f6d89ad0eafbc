"""Making a script of a report's blocks of code."""

import ast
import builtins
import contextlib
import re
import shlex
import symtable
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from firstbad.cases.case import parse_source
from firstbad.intake.code import CodeBlock

_GIVEN = frozenset({*dir(builtins), "__file__"})
_TEST = re.compile(r"^def (test\w*)\(\)", re.MULTILINE)
_COMMAND = re.compile(r"(?:.{0,80}? )?[$%\u276f] (?:python[\d.]* |uv run |\./)?([\w./-]+) +([^|<>]+)$")
# Conventional imports, which reports often leave out.
_USUAL = {
    "F": "import torch.nn.functional as F",
    "Path": "from pathlib import Path",
    "da": "import dask.array as da",
    "dd": "import dask.dataframe as dd",
    "gpd": "import geopandas as gpd",
    "jnp": "import jax.numpy as jnp",
    "mpl": "import matplotlib as mpl",
    "nn": "from torch import nn",
    "np": "import numpy as np",
    "nx": "import networkx as nx",
    "pa": "import pyarrow as pa",
    "pd": "import pandas as pd",
    "pl": "import polars as pl",
    "plt": "import matplotlib.pyplot as plt",
    "px": "import plotly.express as px",
    "sa": "import sqlalchemy as sa",
    "sns": "import seaborn as sns",
    "tf": "import tensorflow as tf",
    "torch": "import torch",
    "xr": "import xarray as xr",
}
_WARNING_FAILS = """\
import re
import warnings


def fail_on_the_warning(warning, *details):
    if re.search({pattern!r}, f"{{type(warning).__name__}}: {{warning}}"):
        raise warning


warnings.simplefilter("always")
warnings.showwarning = fail_on_the_warning"""


def runnable(blocks: Sequence[CodeBlock], packages: Collection[str | None]) -> list[CodeBlock]:
    """Return the blocks with the imports that they take for granted, and those that cannot run left out.

    If nothing would be left to run, all are kept. `packages` are those that the report names.
    """
    whole = _with_imports(blocks, packages)
    if not why_unfinished(whole, fails_on_import=True):
        return whole
    fitting: list[CodeBlock] = []
    for block in blocks:
        fits = block.valid and not _undefined(_source(_with_imports([*fitting, block], packages)))
        fitting.append(replace(block, left_out=not fits))
    fitting = _with_imports(fitting, packages)
    return whole if why_unfinished(fitting, fails_on_import=False) else fitting


def why_unfinished(blocks: Sequence[CodeBlock], *, fails_on_import: bool) -> str | None:
    """What keeps these blocks from being a script whose passing would mean something."""
    if not blocks:
        return "the report holds no code"
    if not all(block.valid or block.left_out for block in blocks):
        return "some of the report's code is not valid Python as it was pasted"
    source = _source(blocks)
    tree = parse_source(source)
    if tree is None:
        return "the report's code blocks do not fit together"
    if missing := _undefined(source):
        return f"the report's code never defines {', '.join(missing[:5])}"
    acts = (ast.Call, ast.Assert, ast.Raise, ast.BinOp, ast.Subscript, ast.Attribute)
    wanted = (*acts, ast.Import, ast.ImportFrom) if fails_on_import else acts
    run = (node for statement in _executed(tree.body) for node in ast.walk(statement))
    return None if any(isinstance(node, wanted) for node in run) else "the report's code calls nothing"


def failing_on_warning(pattern: str) -> CodeBlock:
    """Return code that raises a warning as it is shown. A filter could lose to a library's own."""
    return CodeBlock(_WARNING_FAILS.format(pattern=pattern), valid=True, guessed=True)


def printing(block: CodeBlock) -> CodeBlock:
    """Return the block with each bare expression printed, as a prompt or a notebook would show it."""
    lines, tree = block.source.encode().split(b"\n"), parse_source(block.source)
    for node in reversed(tree.body if tree else []):
        match node:
            case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
                pass
            case ast.Expr(lineno=first, col_offset=start, end_lineno=int(last), end_col_offset=int(end)):
                lines[last - 1] = lines[last - 1][:end] + b")" + lines[last - 1][end:]
                lines[first - 1] = lines[first - 1][:start] + b"print(" + lines[first - 1][start:]
    return replace(block, source=b"\n".join(lines).decode())


def started(blocks: Sequence[CodeBlock], lines: Sequence[str]) -> list[CodeBlock]:
    """Return the blocks as the reporter ran them: with a command's arguments, and their tests called."""
    source = _source(blocks)
    tests = [f"{name}()" for name in _TEST.findall(source) if len(re.findall(rf"\b{name}\b", source)) == 1]
    commands = filter(None, map(_COMMAND.match, lines))
    own = [found[2] for found in commands if found[1].endswith(".py") or f"def {found[1]}(" in source]
    before = ""
    with contextlib.suppress(ValueError):  # an unclosed quote
        if own and re.search(r"\b(click|typer|argparse|argv)\b", source):
            before = f"import sys; sys.argv[1:] = {shlex.split(own[-1])}"
    first, last = (
        [CodeBlock(code, valid=True, guessed=True)] if code else [] for code in (before, "\n".join(tests))
    )
    return [*first, *blocks, *last]


def unbound_modules(blocks: Sequence[CodeBlock]) -> list[str]:
    """Return the names that the code uses like modules, and never defines."""
    source = _source(blocks)
    return [name for name in _undefined(source) if re.search(rf"\b{name}\.", source)]


def first_example(blocks: Sequence[CodeBlock]) -> tuple[CodeBlock, ...]:
    """Return the blocks with those left out that start afresh after a whole example: most are replies."""
    for at, block in enumerate(blocks):
        stands_alone = re.match(r"(#.*\n)*(import|from) ", block.source) and not _undefined(block.source)
        if stands_alone and not why_unfinished(blocks[:at], fails_on_import=False):
            return (*blocks[:at], *(replace(rest, left_out=not rest.guessed) for rest in blocks[at:]))
    return tuple(blocks)


def _executed(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            yield from _executed(statement.body)
        elif not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            yield statement


def _with_imports(blocks: Sequence[CodeBlock], packages: Collection[str | None]) -> list[CodeBlock]:
    source = _source(blocks)
    usual = _USUAL | (
        {"pl": "import pytorch_lightning as pl"} if "pl.Trainer" in source or "pl.Lightning" in source else {}
    )
    modules = {*sys.stdlib_module_names, *(name.replace("-", "_") for name in packages if name)}
    wanted = {*usual, *modules.intersection(unbound_modules(blocks))}
    imports = [usual.get(name, f"import {name}") for name in _undefined(source) if name in wanted]
    return [CodeBlock("\n".join(imports), valid=True, guessed=True), *blocks] if imports else list(blocks)


def _source(blocks: Iterable[CodeBlock]) -> str:
    return "\n".join(block.source for block in blocks if block.valid and not block.left_out)


def _undefined(source: str) -> list[str]:
    if re.search(r"\bimport +\*", source):
        return []
    with warnings.catch_warnings(action="ignore"):
        try:
            tables = [symtable.symtable(source, "report", "exec")]
        except SyntaxError:  # a later block has a __future__ import
            return []
    for table in tables:
        tables += table.get_children()
    symbols = [symbol for table in tables for symbol in table.get_symbols() if symbol.is_global()]
    defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    return sorted({symbol.get_name() for symbol in symbols if symbol.is_referenced()} - defined - _GIVEN)
