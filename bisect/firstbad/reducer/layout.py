"""Closing the gaps that cuts leave, without changing what the script means."""

import ast
import functools
import io
import re
import tokenize
from collections.abc import Iterator

from firstbad.reducer.script import ParsedScript, parsed

_WIDTH = 100
# A ruler, a cell marker, a notebook's magic, a shebang or an encoding.
_NO_PROSE = re.compile(r"\s*#(\W*$|\s*[!%]|\s*[-=#*]{3}|.*\bcoding[:=])")


def tidied(script: ParsedScript, original: str) -> str:
    """Tidy a reduced script's layout.

    A comment stays with the statement below it, and a statement that was cut goes on one line.
    """
    lines, pieces, position = script.source.split("\n"), list[str](), 0
    untouched = _statements(original)
    for first, last in _logical_lines(script.source):
        gap = lines[position:first]
        blanks = [place for place, line in enumerate(gap) if not line.strip()]
        opens_block = pieces and pieces[-1].rstrip().endswith(":")
        pieces += [""] if blanks and pieces and not opens_block else []
        pieces += (line for line in gap[blanks[-1] + 1 if blanks else 0 :] if not _NO_PROSE.match(line))
        text = "\n".join(lines[first : last + 1])
        pieces.append(text if first == last or _bare(text) in untouched else _joined(text))
        position = last + 1
    tidy = parsed("\n".join(pieces) + "\n")
    return tidy.source if tidy and ast.dump(tidy.tree) == ast.dump(script.tree) else script.source


@functools.lru_cache(maxsize=1)
def _statements(source: str) -> set[str]:
    lines = source.split("\n")
    return {_bare("\n".join(lines[first : last + 1])) for first, last in _logical_lines(source)}


def _logical_lines(source: str) -> Iterator[tuple[int, int]]:
    first = None
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.NEWLINE and first is not None:
            yield first, token.start[0] - 1
            first = None
        elif first is None and token.string.strip() and token.type != tokenize.COMMENT:
            first = token.start[0] - 1


def _bare(text: str) -> str:
    return re.sub(r"(?m)^[ \t]+", "", text)


def _joined(text: str) -> str:
    if re.search(r"""#|'''|\"\"\"|\\\n""", text):
        return text
    line = re.sub(r"(?<=[(\[{])\s*\n\s*|,?\s*\n\s*(?=[)\]}])", "", text)
    line = re.sub(r"\s*\n\s*", " ", line)
    line = re.sub(r"^(\s*from \S+ import )\((.*)\)$", r"\1\2", line)
    return line if len(line) <= _WIDTH else text
