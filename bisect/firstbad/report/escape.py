"""Other people's text stays text: in a terminal, a CI log, Markdown and a spreadsheet."""

import re

_ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
# GitHub Actions obeys `::name` at the start of a line, and `##[name]` anywhere in it.
_CI_COMMAND = re.compile(r"^ *(?=::)|##(?=\[)")
# An underscore inside a word emphasises nothing, and names are full of them.
_MARKUP = re.compile(r"[\\*\[\]<&~$#]|(?<![^\W_])_|_(?![^\W_])|!$")
_BLOCK_START = re.compile(r"^\d*(?=[.)](?: |$))|^(?=[-+=|:>])")
# No backslash stops GitHub from making a mention, a reference, a link or an emoji of these. Code does.
_MAGIC = re.compile(r"@|#\d|\bgh-\d|://|www\.|:[\w+-]+:|`", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"https?://[A-Za-z0-9][A-Za-z0-9.:-]*(?:[/?#][!-~]*)?", re.IGNORECASE)
_UNSAFE_IN_ADDRESS = re.compile(r"""[\\"'`<>()\[\]|]""")


def printable(text: str) -> str:
    """One line that does nothing but show. Colour codes go, and other control characters are spelt out."""
    text = _ANSI.sub("", text)
    if not text.isprintable():
        text = "".join(map(_visible, text))
    return _CI_COMMAND.sub(r"\g<0>\\", text)


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else ascii(character)[1:-1]


def printable_lines(text: str) -> str:
    """Like `printable`, for text whose lines matter."""
    return "\n".join(printable(line.expandtabs()) for line in text.splitlines())


def web_address(url: str | None) -> str | None:
    """The address in a form that is safe to link to; None unless it is http(s) and free of credentials."""
    if not url or not url.isascii() or not _WEB_ADDRESS.fullmatch(url):
        return None
    return _UNSAFE_IN_ADDRESS.sub(lambda match: f"%{ord(match[0]):02X}", url)


def markdown(text: str) -> str:
    """Markdown that shows the text as it is, anywhere but at the start of a line."""
    words = printable(text).split(" ")
    return " ".join(_code(w) if _MAGIC.search(w) else _MARKUP.sub(r"\\\g<0>", w) for w in words)


def markdown_line(inline: str) -> str:
    """Finished inline Markdown, made safe to start a line: never a list, a rule or indented code."""
    return _BLOCK_START.sub(r"\g<0>\\", inline.lstrip(), count=1)


def markdown_cell(inline: str) -> str:
    """Finished inline Markdown, made safe for a table, where even code ends at a pipe."""
    return inline.replace("|", r"\|")


def code_span(text: str) -> str:
    return _code(printable(text).strip())


def _code(text: str) -> str:
    fence = _fence(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def code_block(text: str, language: str = "text") -> str:
    text = printable_lines(text)
    fence = _fence(text, at_least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, at_least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)


def csv_cell(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    text = printable(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
