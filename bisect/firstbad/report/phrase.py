"""A line of text with code and links in it, which each view renders in its own way."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from firstbad.report import escape


@dataclass(frozen=True)
class Span:
    text: str
    code: bool = False
    url: str | None = None

    @property
    def is_prose(self) -> bool:
        return not (self.code or self.url)


Phrase = tuple[Span, ...]


def say(*parts: str | Phrase) -> Phrase:
    """The parts in a row. Neighbouring prose is merged, so that escaping sees whole words."""
    spans: list[Span] = []
    for part in parts:
        for span in (Span(escape.printable(part)),) if isinstance(part, str) else part:
            if spans and spans[-1].is_prose and span.is_prose:
                spans[-1] = replace(span, text=spans[-1].text + span.text)
            elif span.text:
                spans.append(span)
    return tuple(spans)


def code(text: str, url: str | None = None) -> Phrase:
    text = escape.printable(text).strip()
    return say((Span(text, code=True, url=escape.web_address(url)),))


def link(text: str, url: str | None) -> Phrase:
    """Return a link, or plain text if `url` is no web address."""
    return say((Span(escape.printable(text), url=escape.web_address(url)),))


def join(separator: str, parts: Iterable[str | Phrase]) -> Phrase:
    """The parts that are not empty, with the separator between them."""
    separated = [piece for part in parts if part for piece in (separator, part)]
    return say(*separated[1:])


def to_plain(phrase: Phrase) -> str:
    return escape.printable("".join(span.text for span in phrase))


def to_markdown(phrase: Phrase) -> str:
    return "".join(map(_span_to_markdown, phrase))


def _span_to_markdown(span: Span) -> str:
    text = escape.code_span(span.text) if span.code else escape.markdown(span.text)
    return f"[{text}]({span.url})" if span.url else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    text = escape.printable(text).strip()
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."
