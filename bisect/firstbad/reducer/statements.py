"""Cuts that remove statements, or the structure around them."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from firstbad.reducer.script import Cut, ParsedScript, TextEdit, blocks_in, called_name, names_read, parsed

_LEAVES_ITS_PLACE = (ast.Return, ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal)
_SEEDS = re.compile(r"\w*seed\w*")
_DRAWS = re.compile(r"rand\w*|shuffle|choices?|sample|uniform|normal|gauss")


def unused(script: ParsedScript) -> Iterator[Cut]:
    """All the imports, definitions and constants that nothing uses, as one cut."""
    swept = script
    while cuts := list(_unused(swept)):
        if not (smaller := parsed(swept.edited(cuts))):
            break
        swept = smaller
    yield [TextEdit((0, len(script.data)), swept.source)]


def _unused(script: ParsedScript) -> Iterator[Cut]:
    read = set(names_read(script.tree))
    spans = [script.span(node) for node in script.tree.body]
    for place, node in enumerate(script.tree.body):
        if (bound := _only_binds(node)) and not bound & read:
            yield [script.removed(spans, place)]


def _only_binds(node: ast.stmt) -> set[str]:
    """The names that a statement binds, if it seems to do nothing else."""
    match node:
        case ast.Import() | ast.ImportFrom() if getattr(node, "module", "") != "__future__":
            return {(alias.asname or alias.name).partition(".")[0] for alias in node.names} - {"*"}
        case ast.FunctionDef(decorator_list=[]) | ast.ClassDef():
            return {node.name}
        case ast.Assign(targets=[ast.Name(id=name)]):
            return set() if any(isinstance(child, ast.Call) for child in ast.walk(node)) else {name}
    return set()


def statements(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that drop a statement.

    Last first, so that what uses a name goes before what binds it; and a statement before its parts.
    """
    draws = _calls(script.tree, _DRAWS)

    def cuts(block: list[ast.stmt]) -> Iterator[Cut]:
        spans = [script.span(node) for node in block]
        for place, node in reversed(list(enumerate(block))):
            if draws and _calls(node, _SEEDS) and isinstance(node, ast.Expr):
                continue  # without it, a run that holds may only have been lucky
            if len(block) > 1:
                yield [script.removed(spans, place)]
            elif not isinstance(node, ast.Pass) and block is not script.tree.body:
                yield [script.replaced(node, "pass")]
            for inner in blocks_in(node):
                yield from cuts(inner)

    return cuts(script.tree.body)


def wrappers(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that replace a loop, `if`, `with` or `try` with one block, or drop its last clause."""
    for node in script.nodes:
        if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try | ast.Match):
            blocks = sorted(blocks_in(node), key=lambda block: script.span(block[0]))
            yield from ([script.replaced(node, script.dedented(block))] for block in blocks)
            if len(blocks) > 1:
                yield [TextEdit((script.span(blocks[-2][-1])[1], script.span(node)[1]))]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from (
                [script.removed([script.decorator_span(decorator)], 0)] for decorator in node.decorator_list
            )


def _calls(node: ast.AST, names: re.Pattern[str]) -> bool:
    return any(
        isinstance(child, ast.Call) and names.fullmatch(called_name(child)) for child in ast.walk(node)
    )


def assignments(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that inline a variable which is read once.

    Never in an assertion or the last statement: a search tells set-up from the failing call by its line.
    """
    uses = Counter(node.id for node in ast.walk(script.tree) if isinstance(node, ast.Name))
    final = [script.tree.body[-1], *(node for node in script.nodes if isinstance(node, ast.Assert))]
    apart = {node for statement in final for node in ast.walk(statement)}
    names = (node for node in script.nodes if isinstance(node, ast.Name) and node not in apart)
    read = {name.id: name for name in names if isinstance(name.ctx, ast.Load) and uses[name.id] == 2}
    for block in (block for node in script.nodes for block in blocks_in(node)):
        spans = [script.span(node) for node in block]
        for place, node in enumerate(block):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in read:
                    yield [
                        script.removed(spans, place),
                        TextEdit(script.span(read[name]), script.text(value)),
                    ]


def functions(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that inline a function which is called in one place."""
    uses = Counter(names_read(script.tree))
    spans = [script.span(node) for node in script.tree.body]
    callers = {
        call.func.id: (statement, call)
        for statement in script.nodes
        if isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return | ast.Assert)
        for call in ast.walk(statement)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    }
    for place, node in reversed(list(enumerate(script.tree.body))):
        if isinstance(node, ast.FunctionDef) and uses[node.name] == 1 and node.name in callers:
            statement, call = callers[node.name]
            if text := _inlined(script, node, statement, call):
                yield [script.removed(spans, place), script.replaced(statement, text)]


def _inlined(
    script: ParsedScript, function: ast.FunctionDef, statement: ast.stmt, call: ast.Call
) -> str | None:
    """The function's body, then the statement with the returned value in place of the call."""
    body, value = function.body, None
    if isinstance(last := body[-1], ast.Return):
        body, value = body[:-1], last.value
    if any(isinstance(node, _LEAVES_ITS_PLACE) for statement in body for node in ast.walk(statement)):
        return None
    parameters = [*function.args.posonlyargs, *function.args.args]
    given: dict[str | None, ast.expr | None] = {
        **{p.arg: d for p, d in zip(parameters[::-1], function.args.defaults[::-1], strict=False)},
        **{p.arg: d for p, d in zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True)},
        **{p.arg: argument for p, argument in zip(parameters, call.args, strict=False)},
        **{keyword.arg: keyword.value for keyword in call.keywords},
    }
    lines = [f"{name} = {script.text(to)}" for name, to in given.items() if to and script.text(to) != name]
    lines += [script.dedented(body)] if body else []
    if value or not (isinstance(statement, ast.Expr) and statement.value is call):
        returned = script.dedented([last]).removeprefix("return").strip() if value else "None"
        lines.append(script.dedented([statement]).replace(script.text(call), returned, 1))
    return "\n".join(lines)
