"""Telling the versions in a script's output from numbers that only look like them.

`2.4.1` can be nothing else, but `1.0` may be a loss. Its label decides, and what the script's source prints.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from firstbad.cases.case import parse_source
from firstbad.probe.outputs import NUMBER, Words, label_at, words_in_name, words_of

_LONG_VERSION = re.compile(r"v?\d+\.\d+\.\w")
_PLACEHOLDER = re.compile(r"%[sr]|\{[^{}]*\}")


class VersionFinder:
    def __init__(self, source: str, installed: Mapping[str, str]) -> None:
        self._installed = {version.partition("+")[0] for version in installed.values()}
        # `scikit-learn 1.0` is labelled `learn`, and `my_lib 1.0` by the whole name.
        self._packages = {word for name in installed for word in words_in_name(name)[-1:]}
        self._script = _Script(source)

    def in_lines(self, lines: Sequence[str]) -> list[set[int]]:
        """Return, for each printed line, the positions of the words that are versions."""
        found: list[set[int]] = [set() for _ in lines]
        unlabelled = defaultdict[str, list[tuple[int, int]]](list)
        for number, words in enumerate(map(words_of, lines)):
            for position in self._candidates(words):
                label = label_at(words, position)
                if self._is_version(words[position], label):
                    found[number].add(position)
                elif not label and self._is_installed(words[position]):
                    unlabelled[words[position]].append((number, position))
        for places in unlabelled.values():
            for number, position in places[self._script.unlabelled]:
                found[number].add(position)
        return found

    def in_value(self, key: str, text: str) -> set[int]:
        """Return the positions of the versions in a value that a JSON file has under this key."""
        words, is_string = words_of(text), text.startswith('"')
        return {
            position
            for position in self._candidates(words)
            if self._is_version(words[position], label_at(words, position) or key)
            or (is_string and "" in self._script.labels and self._is_installed(words[position]))
            if is_string or _says_version(key)
        }

    def _candidates(self, words: Words) -> Iterator[int]:
        return (n for n, word in enumerate(words) if _LONG_VERSION.match(word) or self._is_installed(word))

    def _is_installed(self, word: str) -> bool:
        return "." in word and word.removeprefix("v").partition("+")[0] in self._installed

    def _is_version(self, word: str, label: str) -> bool:
        last = words_in_name(label)[-1:]
        if _says_version(label) or (self._packages | self._script.labels).intersection(last):
            return True
        # A commit's own version is not among the installed ones.
        return not NUMBER.fullmatch(word) and (self._is_installed(word) or bool(self._script.labels))


class _Script:
    """Where a script uses a version: `labels` has the word before each, or `""` where there is none."""

    def __init__(self, source: str) -> None:
        tree = parse_source(source) or ast.Module([], [])
        self._holders: set[str] = set()  # the variables that hold a version
        self.labels: set[str] = set()
        printed: list[bool] = []  # for each value that is printed without a label, whether it is a version
        is_in_order = True
        for statement in sorted(_simple_statements(tree), key=lambda node: node.lineno):
            parts = list(self._parts(statement.value))
            versions = [index for index, part in enumerate(parts) if part is True]
            if versions and isinstance(statement, ast.Assign) and _is_plain(statement.value):
                self._holders.update(map(ast.unparse, statement.targets))
                continue
            self.labels.update(*(_labels(parts[:index]) for index in versions))
            if statement in tree.body and ast.unparse(statement).startswith("print("):
                values = ((index, part) for index, part in enumerate(parts) if isinstance(part, bool))
                printed += (part for index, part in values if "" in _labels(parts[:index]))
            elif versions or "print(" in ast.unparse(statement):
                is_in_order = False
        self.unlabelled = _which(printed, is_in_order) if "" in self.labels else slice(0)

    def _parts(self, node: ast.AST | None) -> Iterator[str | bool]:
        """Yield what an expression is made of, in order: its texts, and whether each value is a version."""
        match node:
            case ast.Constant(str(text)):
                yield text
            case ast.Compare():
                yield False
            case ast.Name(name) | ast.Attribute(attr=name) if self._names_one(node, name):
                yield True
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if _says_version(name):
                yield True
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
                yield _says_version(name)
            case ast.Call(function, arguments, keywords):
                inner = [function.value] if isinstance(function, ast.Attribute) else []
                parts = [part for child in (*inner, *arguments, *keywords) for part in self._parts(child)]
                is_text = ast.unparse(function) == "print" or True in parts
                yield from parts if is_text else [False]
            case ast.keyword(str(name), value):
                yield from (name, *self._parts(value))
            case ast.Dict(keys, values):
                yield from (
                    part for pair in zip(keys, values, strict=True) for n in pair for part in self._parts(n)
                )
            case ast.Name() | ast.Attribute() | ast.Constant():
                yield False
            case ast.AST():
                yield from (part for child in ast.iter_child_nodes(node) for part in self._parts(child))

    def _names_one(self, node: ast.AST, name: str) -> bool:
        return _says_version(name) or ast.unparse(node) in self._holders


def _simple_statements(tree: ast.Module) -> Iterator[ast.Expr | ast.Assign | ast.Return]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign | ast.Return))


def _is_plain(value: ast.expr) -> bool:
    """Tell whether an expression has no text of its own around a version."""
    return isinstance(value, ast.Name | ast.Attribute) or (
        isinstance(value, ast.Call) and not value.keywords and ".format(" not in ast.unparse(value)
    )


def _labels(before: Sequence[str | bool]) -> set[str]:
    """Return the words that may be printed just before a value, given the parts that precede it."""
    texts = [part for part in before if isinstance(part, str)]
    pieces = [piece for text in texts for piece in _PLACEHOLDER.split(text)[:-1]]
    pieces = pieces or [before[-1] if before and isinstance(before[-1], str) else ""]
    labels = (label_at(words, len(words)) for words in map(words_of, pieces))
    return {"".join(words_in_name(label)[-1:]) for label in labels}


def _which(printed: list[bool], is_in_order: bool) -> slice:
    """Choose the versions among equal unlabelled numbers: the first, the last or, in doubt, all."""
    count = sum(printed)
    if is_in_order and all(printed[:count]):
        return slice(count)
    return slice(-count, None) if is_in_order and all(printed[-count:]) else slice(None)


def _says_version(name: str) -> bool:
    return bool({"version", "versions"}.intersection(words_in_name(name)))
