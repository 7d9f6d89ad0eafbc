"""What is said about a change's cause."""

import itertools
from collections.abc import Iterator, Sequence

from firstbad.outcome import Direction
from firstbad.report import links
from firstbad.report.escape import printable_lines
from firstbad.report.phrase import Phrase, code, join, say
from firstbad.result import Cause, CausePart, Change, Details, Source

_DIFF_LINES, _PASSING_LINES, _LINE_LENGTH = 40, 3, 200


def places(change: Change) -> Iterator[str | Phrase]:
    """Where the cause lies, or why that is not known."""
    if not (cause := change.cause):
        return
    if cause.brings_failure is False:
        yield "a workaround, not the bug itself: these lines alone do not make the passing version fail"
    yield from _named(cause.parts)
    yield from (say("reached through ", place) for place in _named(cause.reached_by))
    yield from (say("which leads to ", place) for place in _named(cause.leads_to))
    if cause.status == "unknown":
        yield join(": ", ["not found", cause.reason])
    elif cause.operator:
        yield "compiled code" if cause.status == "compiled" else ""
    elif cause.status == "compiled":
        where = say("the failing call goes into ", code(cause.call), ", and ") if cause.call else ()
        yield say("compiled code: ", where, "undoing changes to Python code did not help")
    elif cause.call:
        yield say("compiled code: the failing call goes into ", code(cause.call))


def in_brief(cause: Cause | None) -> Phrase:
    """Describe a cause briefly, for a table's cell."""
    if cause is None or cause.status == "unknown":
        return ()
    if cause.status == "compiled":
        source = cause.source or Source(None)
        kernel = join(" in ", [code(source.kernel or ""), code((source.file or "").rpartition("/")[2])])
        known = join(": ", [code(cause.call or ""), kernel])
        return join(" ", ["in compiled code", known and say("(", known, ")")])
    names = list(dict.fromkeys(part.name or part.file for part in cause.parts))
    more = f" and {len(names) - 2} more" if names[2:] else ""
    raises = say(", where ", code(cause.call or ""), " fails") if cause.operator else ""
    lead = "with a workaround in " if cause.brings_failure is False else "in "
    return say(lead, join(", ", map(code, names[:2])), more, raises)


def proof(change: Change) -> Iterator[str]:
    if not (cause := change.cause) or cause.status != "proven":
        return
    failing, passing = sides(change)
    what, alone = (
        "these lines",
        ", and not without any one part" * (len(cause.parts) > 1 and not cause.together),
    )
    if cause.reached_by:
        yield f"{failing} passes without these lines, which {passing} does not have"
        what, alone = "the code that reaches them", ""
    needs = f" and {', '.join(cause.requires)} installed" if cause.requires else ""
    yield f"{failing} passes with {what} taken from {passing}{needs}{alone}"
    if cause.brings_failure is not None:
        outcome = "fails" if cause.brings_failure else "still passes"
        yield f"{passing} {outcome} with them taken from {failing}"
    if cause.together:
        yield "it fails only with all of these parts; one may be a correct check that exposes another"


def commit(change: Change, details: Details) -> Iterator[str | Phrase]:
    if sha := change.cause and change.cause.commit:
        info = details.commits.get(sha)
        yield join(" ", [links.commit(change.repository, sha), info.subject[:200] if info else ""])
        yield "not built: these lines were run as of this commit and of its parent, in the installed release"


def diff(change: Change, details: Details) -> str:
    """Return a cause's diff, from the older side to the newer."""
    lines = details.diffs.get(change.cause.diff, "").splitlines() if change.cause else []
    cut = len(lines) > _DIFF_LINES
    lines = list(_abridged(lines, "+" if change.direction is Direction.FIXED else "-")) if cut else lines
    shown = [line[:_LINE_LENGTH] for line in lines[:_DIFF_LINES]]
    more = (
        [f"... {len(lines) - _DIFF_LINES:,} more lines; --write-patch has them all"]
        if lines[_DIFF_LINES:]
        else []
    )
    return printable_lines("\n".join(shown + more))


def _abridged(lines: Sequence[str], sign: str) -> Iterator[str]:
    """Yield a diff with long runs of the passing side's lines cut, to leave room for those that fail."""
    for is_passing, group in itertools.groupby(
        lines, lambda line: line[:1] == sign and line[:4] != f"{sign * 3} "
    ):
        run = list(group)
        is_long = is_passing and len(run) > _PASSING_LINES + 1
        yield from (
            [*run[:_PASSING_LINES], f"{sign} ... {len(run) - _PASSING_LINES:,} more lines"]
            if is_long
            else run
        )


def _named(parts: Sequence[CausePart]) -> Iterator[Phrase]:
    for (file, name), own in itertools.groupby(parts, lambda part: (part.file, part.name)):
        yield join(", ", [join(" in ", [code(name or ""), code(file)]), _lines(list(own))])


def _lines(parts: Sequence[CausePart]) -> str:
    spans = dict.fromkeys(part.lines for part in parts if part.lines)
    listed = ", ".join(f"{first}-{last}" if first != last else str(first) for first, last in spans)
    return listed and f"line{'s' * (not listed.isdecimal())} {listed}"


def sides(change: Change) -> tuple[str, str]:
    """Name the failing side and the passing one."""
    if change.commit and change.commit.after:
        older, newer = "its parent", "the commit"
    elif change.release and change.release.before and change.release.after:
        older, newer = change.release.before, change.release.after
    else:
        older, newer = "the older side", "the newer side"
    return (older, newer) if change.direction is Direction.FIXED else (newer, older)
