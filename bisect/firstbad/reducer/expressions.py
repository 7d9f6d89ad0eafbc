"""Cuts within a statement."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from firstbad.reducer.models import sizes_in
from firstbad.reducer.script import ByteSpan, Cut, ParsedScript, TextEdit, called_name, names_read
from firstbad.reducer.values import Ask, public_values

_COMPUTED = (ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.JoinedStr, ast.ListComp, ast.DictComp)
_MOST_POWERS = 21  # what must be larger than a million is no size, but a seed or a mask


def arguments(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that drop an argument, an item of a list or dictionary, or one name of an import."""
    for node in reversed(script.nodes):
        # Without its sizes a model is not smaller, but has billions of parameters.
        kept = set(map(script.span, sizes_in(node)))
        spans = _items(script, node)
        for place in reversed(range(len(spans))):
            if spans[place] not in kept:
                yield [script.removed(spans, place)]
            if place + 1 < len(spans) and re.match(rb"""["']-\w|["']--""", script.data[slice(*spans[place])]):
                option = (spans[place][0], spans[place + 1][1])  # on a command line, with its value
                yield [script.removed([*spans[:place], option, *spans[place + 2 :]], place)]


def _items(script: ParsedScript, node: ast.AST) -> list[ByteSpan]:
    match node:
        case ast.Call():
            return sorted([*map(script.span, node.args), *map(script.span, node.keywords)])
        case ast.List() | ast.Tuple() | ast.Set():
            return list(map(script.span, node.elts))
        case ast.Import() | ast.ImportFrom():
            return list(map(script.span, node.names))
        case ast.Dict():
            return [
                (script.span(key)[0] if key else script.data.rindex(b"**", 0, start), end)
                for key, (start, end) in zip(node.keys, map(script.span, node.values), strict=True)
            ]
    return []


def parameters(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that drop an unused parameter and what supplies it: arguments, or a decorator."""
    classes = [node for node in script.nodes if isinstance(node, ast.ClassDef)]
    owners = {method: owner.name for owner in classes for method in owner.body}
    calls: dict[str | None, list[ast.Call]] = defaultdict(list)
    for call in (node for node in script.nodes if isinstance(node, ast.Call)):
        calls[called_name(call)].append(call)
    for node in script.nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        name = owners.get(node) if node.name == "__init__" else node.name
        declared = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        missing = [None] * (len(declared) - len(node.args.defaults) - len(node.args.kw_defaults))
        ends = [*missing, *node.args.defaults, *node.args.kw_defaults]
        spans = [(script.span(p)[0], script.span(end or p)[1]) for p, end in zip(declared, ends, strict=True)]
        read, bound = set(names_read(node)), node in owners
        for place, parameter in reversed(list(enumerate(declared))):
            if parameter.arg in read or place < bound:
                continue
            cut = [script.removed(spans, place)]
            for call in calls[name]:
                named = [keyword for keyword in call.keywords if keyword.arg == parameter.arg]
                items = _items(script, call)
                for argument in named or call.args[place - bound :][:1]:
                    cut.append(script.removed(items, items.index(script.span(argument))))
            mention = re.compile(rf"""["']-*{parameter.arg.replace("_", "[-_]")}["'/]""", re.IGNORECASE)
            decorators = node.decorator_list
            suppliers = [decorator for decorator in decorators if mention.search(script.text(decorator))]
            if not suppliers:
                yield cut
            for decorator in suppliers or (plain for plain in decorators if not isinstance(plain, ast.Call)):
                yield [*cut, script.removed([script.decorator_span(decorator)], 0)]


def parts(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that replace an expression with a part of it: `model.to(device)` with `model`."""
    for node in script.nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Call() as receiver)):
                yield [TextEdit(script.span(node), script.text(receiver))]
            case ast.Call(func=ast.Attribute(value=ast.Name() as receiver, attr="to" | "cpu" | "copy")):
                yield [TextEdit(script.span(node), script.text(receiver))]
            case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, right=other):
                yield from ([TextEdit(script.span(node), script.text(operand))] for operand in (one, other))
            case ast.Assign(value=ast.Call() as call) | ast.Return(value=ast.Call() as call):
                yield [TextEdit(script.span(node), script.text(call))]


def computations(script: ParsedScript, ask: Ask) -> Iterator[Cut]:
    """Yield cuts that replace `args.rank` or `len(data)` with its value, which frees the code behind it."""
    return _by_value(script, _COMPUTED, ask)


def variables(script: ParsedScript, ask: Ask) -> Iterator[Cut]:
    return _by_value(script, (ast.Name,), ask)


def _by_value(script: ParsedScript, kinds: tuple[type[ast.expr], ...], ask: Ask) -> Iterator[Cut]:
    # An assertion's verdict differs between the sides, and a statement's own value is not used.
    futile = {node.test for node in script.nodes if isinstance(node, ast.Assert)}
    futile |= {node.value for node in script.nodes if isinstance(node, ast.Expr)}
    found = [node for node in script.nodes if isinstance(node, kinds) and node not in futile]
    read = [node for node in found if not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)]
    alike = defaultdict(list)
    for node, value in public_values(script, read, ask).items():
        if names_read(node) or len(value) < len(script.text(node)):  # `"w" * 40` is better as it is
            alike[script.text(node), value].append(TextEdit(script.span(node), value))
    yield from alike.values()


def numbers(script: ParsedScript) -> Iterator[Cut]:
    """Yield cuts that make sizes and counts smaller.

    Equal ones often have to stay equal, so they move together first.
    """
    equal = defaultdict(list)
    for node in script.nodes:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            equal[node.value].append(script.span(node))
    for value, spans in equal.items():
        smaller = [2**power for power in range(max(value - 1, 0).bit_length())][:_MOST_POWERS]
        for group in [spans, *([span] for span in spans if len(spans) > 1)]:
            yield from ([TextEdit(span, str(number)) for span in group] for number in smaller)
