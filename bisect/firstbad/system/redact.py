"""Keeping secrets, and parts of them, out of everything that is shown or stored."""

import base64
import functools
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from firstbad.system import credentials

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"`)]+")
_SHORTEST = 6  # a shorter secret would blank out ordinary words
_PART = 8  # so many characters in a row of a secret are not there by chance
_SHORTEST_END = 3  # nor so many of its first or last, beside the mark of something left out
_LEFT_OUT = re.compile(r"\.{3,}|…|\*{3,}")
# What may interrupt a secret: a colour, or a line break with its margins, quotes and borders.
_BREAK = re.compile(r"(?<![ '\"\\│|])[ '\"\\│|]*+\r?\n(?:E )?[ \t'\"│|]*+|(?:\x1b\[[0-9;]*+m)++")
_PLAIN_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][a-z]{5,13}(?![A-Za-z0-9])")
_remembered: set[str] = set()

Redact = Callable[[str], str]
Span = tuple[int, int]


def remember(*secrets: str | None) -> None:
    """Hide these texts from now on, wherever they turn up."""
    _remembered.update(filter(None, secrets))


def remember_url(url: str) -> None:
    remember(*credentials.in_code(url))


def redact(text: str) -> str:
    """The text with `***` for each secret, and for each part of one. It takes time linear in the text."""
    return redactor()(text)


def redactor() -> Redact:
    """`redact` for many short texts: it looks up the secrets only once."""
    folder = ""
    with suppress(OSError):  # it was deleted
        folder = str(Path.cwd())
    return _index(_readable_secrets(folder, frozenset(os.environ.items())).union(_remembered)).redact


def redact_json(value: object, redact: Redact) -> object:
    """Redact each key and string in it."""
    if isinstance(value, dict):
        return {redact(key): redact_json(inner, redact) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redact_json(inner, redact) for inner in value]
    return redact(value) if isinstance(value, str) else value


def without_login(text: str) -> str:
    """Addresses without their `USER:PASSWORD@`. Unlike `redact`, it never varies, so it suits keys."""
    return _USERINFO.sub("", text)


class _Index:
    """The secrets in all their spellings, cut up so that each place in a text takes one look-up."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._whole: set[str] = set()  # those that their parts do not cover
        self._parts: set[str] = set()
        self._starts: set[str] = set()
        self._ends: set[str] = set()
        for secret in secrets:
            for spelling in _spellings(secret) if len(secret) >= _SHORTEST else ():
                self._add(spelling)

    def _add(self, secret: str) -> None:
        # `development` stays readable, though a password is `development-only`.
        words = " ".join(_PLAIN_WORD.findall(secret))
        parts = {secret[n : n + _PART] for n in range(len(secret) - _PART + 1)}
        telling = {part for part in parts if part.strip(" ._-") not in words}
        self._parts |= telling
        if len(secret) >= _SHORTEST and (not parts or telling != parts):
            self._whole.add(secret)
        self._starts.update(secret[:n] for n in range(_SHORTEST_END, 2 * _PART))
        self._ends.update(secret[-n:] for n in range(_SHORTEST_END, 2 * _PART))

    def redact(self, text: str) -> str:
        text = without_login(text)
        spans = [*self._spans(text), *(token.span() for token in credentials.TOKEN.finditer(text))]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start > done or not pieces:
                pieces += [text[done:start], "***"]
            done = max(done, end)
        return _QUERY.sub(r"\1***", "".join([*pieces, text[done:]]))

    def _spans(self, text: str) -> Iterator[Span]:
        for secret in self._whole:
            if secret in text:
                yield from (found.span() for found in re.finditer(re.escape(secret), text))
        if self._starts:
            yield from ((start, start + _PART) for start in self._parts_in(text))
            for gap in _BREAK.finditer(text):
                yield from self._across(text, *gap.span())
            for gap in _LEFT_OUT.finditer(text):
                yield from self._beside(text, *gap.span())

    def _parts_in(self, text: str) -> list[int]:
        parts = self._parts
        return [n for n in range(len(text) - _PART + 1) if text[n : n + _PART] in parts]

    def _across(self, text: str, start: int, end: int) -> Iterator[Span]:
        """The two halves of each part that a break interrupts."""
        before = text[max(0, start - _PART + 1) : start]
        for n in self._parts_in(before + text[end : end + _PART - 1]):
            yield start - len(before) + n, start
            yield end, end + n + _PART - len(before)

    def _beside(self, text: str, start: int, end: int) -> Iterator[Span]:
        """What is left of a secret in `abc...xyz`, unless it belongs to a longer word."""
        for n in range(_SHORTEST_END, 2 * _PART):
            first, last = start - n, end + n
            if first >= 0 and text[first:start] in self._starts and not text[first - 1 : first].isalnum():
                yield first, start
            if last <= len(text) and text[end:last] in self._ends and not text[last : last + 1].isalnum():
                yield end, last


_index = functools.lru_cache(maxsize=1)(_Index)


@functools.lru_cache(maxsize=1)
def _readable_secrets(folder: str, variables: frozenset[tuple[str, str]]) -> frozenset[str]:
    """The secrets that any program started here could read."""
    nearby = credentials.near(Path(folder)) if folder else ()
    return frozenset([*credentials.in_environment(dict(variables)), *nearby])


def _spellings(secret: str) -> set[str]:
    data = secret.encode(errors="replace")
    spellings = {
        secret,
        unquote(secret),
        quote(data),
        quote(data, safe=""),
        quote_plus(data),
        html.escape(secret),
    }
    spellings |= {repr(secret)[1:-1], repr(data)[2:-1], json.dumps(secret)[1:-1]}
    if len(secret) >= 2 * _PART and re.fullmatch(
        r"(?=.*\d)[\w-]+", secret
    ):  # a word's would hide other words
        spellings |= {secret.lower(), secret.upper()}
    # In base64, as in a login's header, the spelling depends on how many bytes come before.
    return spellings | {base64.b64encode(data[skipped:]).decode() for skipped in range(3)}
