"""What is said about an operator, its source and its commits, and about where the numbers part."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from firstbad.report import links
from firstbad.report.phrase import Phrase, code, count, join, say, shorten
from firstbad.result import Change, Details, Divergence, Source, Values

_LISTED_INPUTS, _LISTED_COMMITS = 6, 5
_DECADES = 8  # of the plot, down from 1


@dataclass(frozen=True)
class Bar:
    title: str
    height: float  # from 0 to 1
    is_first: bool


def operator(change: Change, sides: tuple[str, str]) -> Iterator[str | Phrase]:
    """Describe the operator that differs. `sides` are the names of the failing side and the passing one."""
    if not (change.cause and (found := change.cause.operator)):
        return
    failing, passing = sides
    yield code(f"{change.cause.call}({shorten(found.arguments, 120)})")
    inputs = [
        f"{name}: {_summary(values)}, strides {values.strides}" for name, values in found.inputs.items()
    ]
    yield from inputs[:_LISTED_INPUTS]
    yield f"and {count(len(inputs) - _LISTED_INPUTS, 'more tensor')}" if inputs[_LISTED_INPUTS:] else ""
    module = say("of " if found.backward else "in ", code(found.module)) if found.module else ""
    where = join(" ", ["in the backward pass" * found.backward, module])
    yield join(", ", [where, f"from line {found.line} of the script" if found.line else ""])
    if found.passing:
        yield from _both(found.passing, found.failing, sides)
    elif found.differs:
        yield f"alone, this call fails in {failing} and works in {passing}"
    else:
        yield f"alone, this call raises the error in {failing}, and does not work in {passing} either"
    if found.cures:
        also = say(" and of ", join(", ", map(code, found.together_with))) if found.together_with else ""
        yield say(f"{failing} passes when it is given {passing}'s results of this operator", also)
    yield "--write-repro FILE writes the call as a script"


def source(change: Change) -> Iterator[Phrase]:
    if found := change.cause and change.cause.source:
        yield _place(found)
        yield from (say("called from ", _place(outer)) for outer in reversed(found.called_from))


def candidates(change: Change, details: Details) -> Iterator[str | Phrase]:
    """List the commits that touch an operator's source.

    Once a commit was built and run, the leads to it tell nothing more.
    """
    if not (change.cause and change.cause.candidates) or (change.commit and change.commit.after):
        return
    shas = change.cause.candidates
    yield "commits that changed this compiled code, likeliest first; leads only, none was built"
    for sha in shas[:_LISTED_COMMITS]:
        info = details.commits.get(sha)
        yield join(" ", [links.commit(change.repository, sha), shorten(info.subject, 200) if info else ""])
    yield f"and {len(shas) - _LISTED_COMMITS} more in the stored result" if shas[_LISTED_COMMITS:] else ""


def divergence(change: Change, sides: tuple[str, str]) -> Iterator[str | Phrase]:
    """Describe the first module whose output differs. An operator's difference is told by `operator`."""
    if not (found := change.divergence) or found.kind != "module":
        return
    when = f", in its call number {found.call_number}" if found.call_number > 1 else ""
    yield say(code(found.name), f" is the first module whose output differs while its inputs agree{when}")
    yield "its weights differ already, so look at what set them" if found.weights_differ else ""
    yield from _both(found.passing, found.failing, sides)
    yield from found.left_out


def bars(found: Divergence) -> list[Bar]:
    """The difference along the model, on a logarithmic scale."""
    return [
        Bar(
            f"{point.name}: {point.difference:g}" if point.difference else f"{point.name}: equal",
            round(max(1 + math.log10(point.difference) / _DECADES, 0), 3) if point.difference > 0 else 0,
            point.is_first,
        )
        for point in found.along
    ]


def _place(found: Source) -> Phrase:
    function = join(" in ", [code(found.kernel or ""), code(found.file or "")])
    return join(", ", [function, f"line {found.line}" if found.line else ""])


def _both(passing: Values, failing: Values, sides: tuple[str, str]) -> Iterator[str]:
    for side, values in ((sides[1], passing), (sides[0], failing)):
        strides = f", strides {values.strides}" if values.dtype and passing.strides != failing.strides else ""
        yield f"{side} gives {_summary(values)}{strides}"


def _summary(values: Values) -> str:
    if not values.dtype:
        return shorten(values.text, 200)
    parts = [
        f"{values.dtype}{list(values.shape)}",
        f"{values.nans:,} NaN" if values.nans else "",
        f"{values.infinities:,} infinite" if values.infinities else "",
    ]
    if values.low is not None and values.low == values.high:
        which = "the rest " if values.nans or values.infinities else "all " if values.shape else ""
        parts.append(f"{which}{values.low:.6g}")
    elif values.low is not None and values.high is not None:
        parts.append(f"from {values.low:.6g} to {values.high:.6g}")
        parts.append(f"mean {values.mean:.6g}" if values.mean is not None else "")
    return ", ".join(filter(None, parts))
