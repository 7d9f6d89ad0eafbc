"""The code in a report. It is compiled to see whether it could run, and never run."""

import re
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from firstbad.cases.text import STRAY

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)\s*")
_PYTHON = ("python", "python3", "py", "py3", "pycon", "ipython")
_PROMPT = re.compile(r"\s*(?:>>>|In \[\d*\]:)(?: |$)")
_CONTINUED = re.compile(r"\s*\.\.\.:?(?: |$)")
_OPENING = re.compile(
    r"\s*(?:import [\w.]+(?: as \w+)?(?:, *[\w.]+(?: as \w+)?)*\s*(?:[#;].*)?$|from [\w.]+ import [\w(*]"
    r"|(?:async )?def \w+\(|class \w+[(:])"
)
_STATEMENT = re.compile(
    r"""\s*(?:[#@)\]}"']|[\w.]+[(\[]|[\w.\[\], ]+[-+*/|]?=(?!=)
      |(?:return|raise|assert|del|yield|await|pass|break|continue)\b
      |(?:if|elif|else|for|while|with|try|except|finally|async)\b.*[:(]\s*(?:\#.*)?$)""",
    re.VERBOSE,
)
_PRETRAINED = re.compile(
    r"""((?:\b\w+\.)?\bfrom_pretrained)\((?:\s*(?:\w+=)?(['"])([^'"\n]{1,200})\2)?""", re.ASCII
)
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_TIMED = re.compile(r"^([ \t]*)%%?time(?:it)?\b(?: +-[a-z] ?\d*)* *", re.MULTILINE)
# For a notebook or a shell; or it lists the environment, which differs in every run that matters.
_NOT_TO_RUN = re.compile(r"!\w|%%?[a-z]+\b|\$ |pip3? install |(print\()?[\w.]*show_versions\(\)+$")


@dataclass(frozen=True)
class CodeBlock:
    source: str
    valid: bool  # False where, for one, a page has stripped the indentation
    left_out: bool = False  # the others do without it
    guessed: bool = False  # it is not the reporter's


def read_code(lines: Sequence[str], taken: Collection[int]) -> tuple[list[CodeBlock], set[int]]:
    """The blocks of Python, and the numbers of their lines. `taken` lines are known to be something else."""
    blocks: dict[CodeBlock, None] = {}
    used: set[int] = set()
    for numbers, language in _stretches(lines):
        rows = [lines[number] for number in numbers]
        holds_output = any(
            number in taken and not lines[number].lstrip().startswith("#") for number in numbers
        )
        if any(map(_PROMPT.match, rows)):
            found = [_block(_typed(rows))]
            used.update(numbers)
        elif language is not None and any(row.startswith("E   ") for row in rows):
            continue  # pytest quotes a test only up to its failing line
        elif language is not None and (whole := _whole(rows, language, holds_output)):
            found = [whole]
            used.update(numbers)
        else:
            runs = list(_runs(lines, numbers, taken))
            found = [_block([lines[number] for number in run]) for run in runs]
            used.update(*runs)
        blocks.update(dict.fromkeys(block for block in found if block.source))
    return list(blocks), used


def fenced_lines(lines: Sequence[str]) -> Iterator[int]:
    return (number for numbers, language in _stretches(lines) if language is not None for number in numbers)


def doubts_about(blocks: Sequence[CodeBlock]) -> Iterator[str]:
    """What the code needs that its reader may lack, and what it may have lost on the way."""
    source = "\n".join(block.source for block in blocks)
    if added := [line for block in blocks if block.guessed for line in block.source.split("\n")]:
        yield f"These lines were added, as a guess: {'; '.join(added)}."
    if any(block.left_out for block in blocks):
        yield "Code blocks that cannot run, or that seem to be another example, became comments."
    if sum(not (block.guessed or block.left_out) for block in blocks) > 1:
        yield "The body joins several code blocks; delete any that is a workaround."
    for call, _, model in _PRETRAINED.findall(source):
        if re.match(r"[./~]|[A-Za-z]:", model):
            yield f"{call}({model!r}) reads a folder that only the reporter has; name a public model."
        else:
            shown = repr(model) if model else "..."
            yield f"{call}({shown}) downloads; firstbad shrink tries a tiny random model in its place."
    if STRAY in source:
        yield f"The report is not UTF-8, so the code has {STRAY} in place of some character."
    if re.search(r"def init\(self|super\(.{0,80}\)\.init\(|\bif name ==.{1,2}main\b", source):
        yield "Markdown seems to have eaten the underscores of names such as __init__ in the code."


def compiles(source: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "report", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            return False
    return True


def _stretches(lines: Sequence[str]) -> Iterator[tuple[range, str | None]]:
    """The text cut at its fences, with each fenced part's language; None outside them."""
    start, language = 0, None
    for number, line in enumerate(lines):
        if fence := _FENCE.fullmatch(line):
            yield range(start, number), language
            start, language = number + 1, fence[2].lower() if language is None else None
    yield range(start, len(lines)), language


def _whole(rows: Sequence[str], language: str, holds_output: bool) -> CodeBlock | None:
    """A fenced block, if all of it is Python."""
    block = _block(rows)
    if language in _PYTHON:
        return block if block.valid or not holds_output else None
    looks_it = any(_OPENING.match(row) or re.search(r"\w\(", row) for row in rows)
    return block if not language and block.valid and looks_it and not holds_output else None


def _runs(lines: Sequence[str], numbers: range, taken: Collection[int]) -> Iterator[list[int]]:
    """Code amid other text: from an import or a definition to the next line of prose."""
    run: list[int] = []
    depth, in_string = 0, False
    for number in numbers:
        line = lines[number][:500]
        inside = depth > 0 or in_string or not line or line[0].isspace()
        heading = re.match(r"##+ |# [A-Z]\w+$", line)
        if number not in taken and (
            _OPENING.match(line) or (run and not heading and (inside or _STATEMENT.match(line)))
        ):
            run.append(number)
            bare = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", line)
            depth = max(depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")), 0) if line else 0
            in_string ^= line.count('"""') % 2 == 1
        elif run:
            yield run
            run, depth, in_string = [], 0, False
    if run:
        yield run


def _typed(rows: Sequence[str]) -> list[str]:
    """What was typed at a prompt, without what came back."""
    typed, continues = [], False
    for row in rows:
        prompt: re.Match[str] | None = _PROMPT.match(row) or (_CONTINUED.match(row) if continues else None)
        continues = bool(prompt)
        if prompt:
            typed.append(row[prompt.end() :])
    return typed


def _block(rows: Sequence[str]) -> CodeBlock:
    pasted = _TIMED.sub(r"\1", textwrap.dedent("\n".join(rows)))
    source = "\n".join(f"# {row}" if _NOT_TO_RUN.match(row) else row for row in pasted.split("\n"))
    if not compiles(source) and compiles(straight := source.translate(_STRAIGHT)):
        source = straight
    return CodeBlock(source.strip("\n"), compiles(source))
