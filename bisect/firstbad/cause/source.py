"""A file as lines that know their function, and that compare equal however they are laid out.

Indentation tells the functions apart. That is many times faster than parsing, and reads any Python's syntax.
"""

import ast
import functools
import io
import keyword
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from firstbad.cause.outline import parse

Scope = tuple[str, ...]  # the names of a def or class and of those around it; empty for the module
Words = tuple[str, ...]

_STRING = (
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"""|"(?:[^"\\\n]|\\\r?.)*+"|'''
    r"""'''(?:[^'\\]|\\.|'(?!''))*+'''|'(?:[^'\\\n]|\\\r?.)*+'"""
)
_LAYOUT = re.compile(rf"{_STRING}|#[^\n]*|\\\r?\n|[][(){{}}\n]|\Z", re.DOTALL)
_TOKEN = re.compile(rf"[rRbBuUfF]{{0,2}}(?:{_STRING})|#[^\n]*|\.?\w+|\s+|[=!<>]=|.", re.DOTALL)
_HEADER = re.compile(r"\s*(?:async\s+def|def|class)\s+(\w+)")
_MESSAGE = re.compile(r"[ \t]*(?:raise\b|assert\b|[\w.]*warn\w*\()")


class Match(IntEnum):
    """What may differ between two lines that count as the same. Each allows what those before it do."""

    EXACT = 0
    LAYOUT = 1
    WORDING = 2  # the strings of a raise, an assert or a warning
    MESSAGE = 3  # and what is put into them
    ERROR_CLASS = 4


@dataclass(frozen=True)
class Line:
    """One line; but a string, a raise, an assert or a warning is one however many it takes."""

    text: str
    scope: Scope = ()
    is_python: bool = True
    continues: bool = False  # a statement that began above

    @functools.cached_property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]

    @functools.cached_property
    def is_code(self) -> bool:
        return self.text.strip()[:1] not in (("", "#") if self.is_python else ("",))

    @property
    def is_header(self) -> bool:
        return bool(_HEADER.match(self.text))

    @functools.cached_property
    def tokens(self) -> Words:
        """All of its text. An attribute is `.name` and a keyword argument `name=`, unlike a variable."""
        tokens: list[str] = []
        depth = int(self.continues)
        for token in _tokens(self.text):
            depth += (token == "(") - (token == ")")
            if token == "=" and depth > 0 and not self.is_header and tokens and tokens[-1].isidentifier():
                tokens[-1] += token
            else:
                tokens.append(token)
        return tuple(tokens)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset(filter(_is_name, self.tokens))

    @functools.cached_property
    def keys(self) -> tuple[Words, ...]:
        """What to compare, for each `Match`."""
        exact = (self.text.strip(),)
        if not (self.is_python and self.is_code):
            return (exact,) * len(Match)
        words = tuple(_quoted(token) for token in self.tokens if token.strip() and token[0] != "#")
        if not _MESSAGE.match(self.text):
            return exact, words, words, words, words
        whole = [token for token in _TOKEN.findall(self.text) if token.strip() and token[0] != "#"]
        start = _end_of_condition(whole) if whole[0] == "assert" else 0
        strings = [at for at in range(start, len(whole)) if whole[at][-1] in "\"'"]
        wording = tuple(word for at, word in enumerate(whole) if at not in strings and word not in "(),")
        message = tuple(map(_quoted, whole[: start or min(strings, default=len(whole))]))
        return exact, words, wording, message, ("raise",) if whole[0] == "raise" else message

    @functools.cached_property
    def shape(self) -> Words:
        return tuple("" if _is_name(word) else word for word in self.keys[Match.ERROR_CLASS])

    def renamed(self, names: Mapping[str, str]) -> "Line":
        if self.names.isdisjoint(names):
            return self
        text = "".join(names.get(token, token) for token in self.tokens)
        return Line(text, self.scope, self.is_python, self.continues)


_line = functools.lru_cache(maxsize=2**17)(Line)  # versions share most lines, and the work of comparing them


class SourceFile:
    """A file's lines and scopes. Defs of one name, such as a property and its setter, are one scope."""

    def __init__(self, data: bytes, is_python: bool) -> None:
        self.data = data
        text = data.decode(errors="surrogateescape")
        plain = (Line(line, is_python=False) for line in io.StringIO(text, newline="\n"))
        self.lines = list(_python_lines(text) if is_python else plain)
        self.scopes: dict[Scope, list[int]] = {(): []}  # the numbers of their lines, nested ones too
        for number, line in enumerate(self.lines):
            for depth in range(len(line.scope) + 1):
                self.scopes.setdefault(line.scope[:depth], []).append(number)
        self.shape, self.text = functools.cache(self._shape), functools.cache(self._text)

    def lines_of(self, scope: Scope) -> list[Line]:
        return [self.lines[number] for number in self.scopes.get(scope, ())]

    @functools.cached_property
    def outlines(self) -> dict[Scope, list[int]]:
        """For each scope, the numbers of its own lines of code and of the first line of each def in it."""
        found: dict[Scope, list[int]] = {}
        for number, line in enumerate(self.lines):
            if line.is_code:
                if line.scope and line.scope not in found:
                    found.setdefault(line.scope[:-1], []).append(number)
                found.setdefault(line.scope, []).append(number)
        return found

    def lost_to(self, other: "SourceFile", names: Iterable[str]) -> bool:
        """Whether this file spells any of these names, and another does not."""
        words = (name.strip(".=").encode(errors="surrogateescape") for name in names)
        return any(word in self._words and word not in other._words for word in words)

    @functools.cached_property
    def _words(self) -> set[bytes]:
        return set(re.findall(rb"[\w\x80-\xff]+", self.data))

    @functools.cached_property
    def bound(self) -> dict[str, set[Scope]]:
        """The scopes that assign, define or import each name."""
        scopes = [line.scope for line in self.lines for _ in line.text.encode(errors="replace").splitlines()]
        found = defaultdict(set)
        for node in ast.walk(parse(self.data) or ast.Module([], [])):
            for name in _bound_by(node):
                found[name].add(scopes[getattr(node, "lineno", 1) - 1])
        return dict(found)

    def _text(self, scope: Scope) -> str:
        return "".join(line.text for line in self.lines_of(scope))

    def _shape(self, scope: Scope) -> frozenset[Words]:
        return frozenset(line.shape for line in self.lines_of(scope) if line.is_code and not line.is_header)


@functools.lru_cache(maxsize=256)
def source_of(path: str, data: bytes) -> SourceFile:
    return SourceFile(data, path.endswith(".py"))


def names_in(lines: Iterable[Line]) -> frozenset[str]:
    return frozenset().union(*(line.names for line in lines))


def _python_lines(text: str) -> Iterator[Line]:
    around: list[tuple[int, str]] = []  # the indentation and name of each open def and class
    scope: Scope = ()
    held: list[tuple[str, bool]] = []  # lines whose scope the next statement tells
    decorators = None  # where they begin, among those
    for line, continues in _split(text):
        code = line.lstrip(" \t\ufeff")
        held.append((line, continues))
        if not code.strip() or code[0] == "#" or (continues and decorators is not None):
            continue
        if not continues:
            while around and around[-1][0] >= len(line) - len(code):
                around.pop()
                scope = scope[:-1]
            if code[0] == "@":
                decorators = len(held) - 1 if decorators is None else decorators
                continue
        outer, own = scope, len(held) - 1 if decorators is None else decorators
        if header := _HEADER.match(code):
            around.append((len(line) - len(code), header[1]))
            scope += (header[1],)
        for at, (waiting, is_continued) in enumerate(held):
            yield _line(waiting, outer if at < own else scope, continues=is_continued)
        held, decorators = [], None
    yield from (Line(waiting, continues=is_continued) for waiting, is_continued in held)


def _split(text: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it begins inside brackets."""
    start = depth = 0
    continues = False
    for found in _LAYOUT.finditer(text):
        if (token := found[0]) not in ("\n", ""):
            depth = max(0, depth + (token in "([{") - (token in ")]}"))
        elif start < found.end() and not (token and depth and _MESSAGE.match(text, start)):
            yield text[start : found.end()], continues
            start, continues = found.end(), depth > 0


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        if token[-1] in "\"'" and re.match(r"(?i)r?fr?['\"]", token):
            for at, piece in enumerate(re.split(r"(?<!\{)(\{[^{}]+\})", token)):
                yield from _TOKEN.findall(piece) if at % 2 else filter(None, [piece])
        else:
            yield token


def _quoted(token: str) -> str:
    return token.replace("'", '"')


def _is_name(token: str) -> bool:
    return token.strip(".=").isidentifier() and not keyword.iskeyword(token)


def _end_of_condition(words: list[str]) -> int:
    depth = 0
    for at, word in enumerate(words):
        depth += (word in "([{") - (word in ")]}")
        if word == "," and not depth:
            return at
    return len(words)


def _bound_by(node: ast.AST) -> Words:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name, f".{name}"
        case ast.AsyncFunctionDef(name=name):
            return name, f".{name}"
        case ast.Attribute(attr=name, ctx=ast.Store()):
            return (f".{name}",)
        case ast.arg(arg=name):
            return name, f"{name}="
        case ast.alias(asname=str(name)) | ast.alias(name=name) | ast.ExceptHandler(name=str(name)):
            return (name,)
    return ()
