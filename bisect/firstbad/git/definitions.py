"""The top-level definitions of a source file in C, C++, Rust or Cython, found without parsing it."""

import re
from collections.abc import Iterator

_STRING = r'"(?:\\.|[^"\\\n])*"' r"|'(?:\\.|[^'\\\n])'"
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|^[ \t]*#(?:\\\n|[^\n])*|[{{}};]", re.MULTILINE)
_OPENS_NO_DEFINITION = re.compile(r'\b(namespace\b[\w: ]*|extern\s*"C")\s*$|^\s*(impl|(pub )?mod)\b')
_NAMES = (
    re.compile(r"(\w+)\s*(?:\[[^=]*\])?\s*=\s*$"),  # a table
    re.compile(r"\b[A-Z_]+_FUNC2?\((\w+)"),  # a function that a macro declares
    re.compile(r"\bfn (\w+)"),
    re.compile(r"\b(?![A-Z_0-9]+\b|__attribute__)(\w+)\s*\("),
    re.compile(r"\b(?:class|struct|enum)\s+(?:[A-Z_]+\s+)?(\w+)"),
)
_MACRO = re.compile(r"\s*#\s*define\s+(\w+)")
_CYTHON = re.compile(r"(?m)^ {0,4}(?:c?p?def|class)\b[^\n(=]*?(\w+)(?:\(|:$)")
_METHOD = re.compile(r'\{\s*"(\w+)"\s*,\s*(?:\([^{}]*?\)\s*)*&?(\w+)\s*,')


def definitions(path: str, data: bytes) -> dict[str, str]:
    """Return the text of each by name, without comments and layout. Overloads count as one."""
    text, found = data.decode(errors="replace"), dict[str, str]()
    for name, body in _in_cython(text) if _is_cython(path) else _in_braces(text):
        found[name] = found.get(name, "") + " ".join(re.findall(r"\w+|\S", body))
    return found


def exported(path: str, data: bytes) -> list[tuple[str, str]]:
    """Return each name that Python can call, with the definition that it stands for."""
    text = data.decode(errors="replace")
    if _is_cython(path) or path.endswith(".rs"):
        return [(name, name) for name in definitions(path, data)]
    return _METHOD.findall(text)


def _is_cython(path: str) -> bool:
    return bool(re.search(r"\.(pyx|pxd|pxi)\b", path))


def _in_cython(text: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r'(?s)""".*?"""|#[^\n]*', "", text)
    heads = list(_CYTHON.finditer(text))
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
        yield head[1], text[head.start() : end]


def _in_braces(text: str) -> Iterator[tuple[str, str]]:
    text = _COMMENT.sub(lambda found: found[1] or " ", text)
    depth, start, name = 0, 0, None
    for token in _TOKEN.finditer(text):
        mark = token[0].lstrip()[0]
        if mark == "{" and depth == 0:
            head = text[start : token.start()]
            if _OPENS_NO_DEFINITION.search(head):
                start = token.end()
                continue
            name = next((found[1] for pattern in _NAMES if (found := pattern.search(head))), None)
        if mark == "{":
            depth += 1
        elif mark == "}" and depth:
            # Branches of an `#if` may each open a brace. One in the first column closes them all.
            depth = 0 if text[token.start() - 1] == "\n" else depth - 1
            if name and not depth:
                yield name, text[start : token.end()]
        elif not depth and (macro := _MACRO.match(token[0])):
            yield macro[1], token[0]
        if not depth and mark in "#;}":
            start = token.end()
