"""The table of all cases, as Markdown and as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from firstbad.outcome import Direction, Outcome, Status
from firstbad.report import escape, frames, links, sweeps, words
from firstbad.report.phrase import Phrase, code, join, say, shorten, to_markdown, to_plain
from firstbad.result import Boundary, Change, Newest, Result, Sweep

_COLUMNS = ["Case", "Package", "State", "Began", "Ended", "Newest", "Issue"]
_NOTHING = "\N{EN DASH}"
_LEFT_OUT = "Left out, because damaged or written by a newer firstbad: "
# Each phrase as it was and as it is. Without them, a table of an earlier release would pass for the user's.
_REWORDED = re.compile(
    r"(?:[\w.-]+ )?(?:(?:broke|fixed) in absent|from absent|(?:is )?not installed)|removing [\w.-]+ fixed it"
    r"|with a workaround (?=in )"
)
_CSV_COLUMNS = [
    *("case", "package", "status", "state", "versions"),
    *("began", "began_release", "began_commit", "ended", "ended_release", "ended_commit"),
    *("newest", "newest_version", "newest_outcome", "workaround", "error", "issue", "runs", "date"),
]


def markdown(results: Sequence[Result], unreadable: Sequence[str] = ()) -> str:
    """A short row for each case, then its explanation, then the sweeps. `unreadable` files have no row."""
    blocks = ["# Results", _table(_COLUMNS, map(_row, results)) if results else "No results yet."]
    if any(result.newest and result.newest.blind for result in results):
        blocks.append("A **blind** case cannot tell whether the newest release has its bug.")
    if unreadable:
        names = to_markdown(join(", ", map(code, unreadable)))
        blocks.append(f"{_LEFT_OUT}{names}.")
    if results:
        blocks += ["## Cases", "\n".join(map(_explanation, results))]
    for result in results:
        for sweep in result.sweeps:
            blocks.append(f"## {to_markdown(say(code(result.case), ' over ', sweeps.title(sweep)))}")
            blocks.append(sweep_markdown(sweep))
    return "\n\n".join(blocks) + "\n"


def csv(results: Sequence[Result]) -> str:
    """The same table, with exact releases and full hashes in columns of their own, for scripts."""
    rows = [[escape.csv_cell(cell) for cell in _csv_row(result)] for result in results]
    return frames.render("csv", _CSV_COLUMNS, rows)


def same(text: str, rendered: str) -> bool:
    """Tell whether a table is the rendered one, but for what an earlier release put in other words."""
    return _REWORDED.sub("", text) == _REWORDED.sub("", rendered)


def lists(text: str, case: str) -> bool:
    """Whether a table in either format has a row for the case."""
    cell = escape.csv_cell(case)
    starts = [
        f"| {escape.markdown_cell(escape.code_span(case))} |",
        f"{cell},",
        '"' + cell.replace('"', '""'),
    ]
    return any(f"\n{start}" in text for start in starts)


def leaves_out(text: str, file: str) -> bool:
    """Whether a Markdown table names the file as one that could not be read."""
    return to_markdown(code(file)) in text.partition(_LEFT_OUT)[2].partition("\n")[0]


def sweep_markdown(sweep: Sweep) -> str:
    """A grid of marks, or a strip in which neighbours with the same outcome share a row."""
    below = sweeps.advice(sweep)
    if grid := sweeps.grid(sweep):
        rows = [
            [
                escape.markdown(version),
                *(sweeps.marked(cell, sweeps.MARKS[cell.outcome]) if cell else "" for cell in cells),
            ]
            for version, cells in grid.rows.items()
        ]
        header = [f"{grid.down} ↓ {grid.across} →", *grid.columns]
        legend = " · ".join(f"{sweeps.MARKS[outcome]} {sweeps.NAMES[outcome]}" for outcome in Outcome)
        blocks = [_table(list(map(escape.markdown, header)), rows), legend]
        below = sweeps.footnotes(sweep) + below
    else:
        rows = [
            [
                escape.markdown(", ".join(sweeps.label(sweep, cell) for cell in cells)),
                f"{sweeps.MARKS[outcome]} {sweeps.NAMES[outcome]}",
                escape.code_span(shorten(error, sweeps.ERROR_LENGTH)),
            ]
            for (outcome, error), cells in groupby(sweep.cells, lambda cell: (cell.outcome, cell.error))
        ]
        blocks = [_table([escape.markdown(sweeps.title(sweep)), "Outcome", "Error"], rows)]
    if below:
        blocks.append("\n".join(f"- {escape.markdown_line(to_markdown(line))}" for line in below))
    return "\n\n".join(blocks)


def _row(result: Result) -> list[str]:
    def cell(changes: Iterable[Change], otherwise: str) -> str:
        lines = [to_markdown(line) for change in changes for line in _place(result, change)]
        return "<br>".join(lines) or escape.markdown(otherwise)

    changes = words.changes(result)
    return [
        escape.code_span(result.case),
        escape.markdown(words.package(result)),
        escape.markdown(words.state(replace(result, hardware=""))),
        cell((change for change in changes if change.direction is not Direction.FIXED), _NOTHING),
        cell((change for change in changes if change.direction is Direction.FIXED), _open_end(result)),
        _newest(result.newest),
        to_markdown(links.issue(result.issue)),
    ]


def _place(result: Result, change: Change) -> Iterator[Phrase]:
    """A boundary's release, with its commit below."""
    owner = change.package if change.package != words.package(result) else ""
    inferred = "(inferred)" if any(words.inferences(change)) else ""
    release, commit = change.release, change.commit
    lines = [say(release.after or _one_of(release, "release"))] if release else []
    if commit:
        lines.append(
            links.commit(change.repository, commit.after) if commit.after else say(_one_of(commit, "commit"))
        )
    for place, line in enumerate(lines, 1):
        yield join(" ", [owner * (place == 1), line, inferred * (place == len(lines))])


def _one_of(boundary: Boundary, noun: str) -> str:
    return f"one of {len(boundary.candidates)} {noun}s" if len(boundary.candidates) > 1 else f"unknown {noun}"


def _open_end(result: Result) -> str:
    """What the newest release says of a bug whose fix was not found."""
    if not words.changes(result):
        return "not yet" if result.status is Status.UNFIXED else _NOTHING
    if not result.newest or result.newest.blind:
        return "unknown"
    return f"by {result.newest.version}" if result.newest.outcome is Outcome.PASS else "not yet"


def _newest(newest: Newest | None) -> str:
    if newest is None:
        return "not run"
    outcome = "**blind**" if newest.blind else "✓ passes" if newest.outcome is Outcome.PASS else "✗ fails"
    return f"{escape.markdown(newest.version)}{' †' * bool(newest.moved or newest.kept)}<br>{outcome}"


def _explanation(result: Result) -> str:
    """All that the case's short cells leave out."""
    row, newest = words.row(result), result.newest
    facts: list[tuple[str, str | Phrase]] = [
        ("Error", row.error),
        ("State", row.state if result.status is Status.NOT_REPRODUCED else ""),
        ("Proxy", words.PROXY if result.proxy else ""),
        ("Versions with the bug", row.versions),
        *(("Began", line) for line in row.began),
        *(("Ended", line) for line in row.ended),
    ]
    if newest and newest.blind:
        facts.append(("Blind", join(": ", [row.newest, code(shorten(newest.error, sweeps.ERROR_LENGTH))])))
    elif newest and (newest.moved or newest.kept):
        facts.append(("† Newest", row.newest))
    title = join(": ", [code(result.case), result.title])
    lines = [f"  - {to_markdown(say(label, ': ', fact))}" for label, fact in facts if fact]
    return "\n".join([f"- {escape.markdown_line(to_markdown(title))}", *lines])


def _csv_row(result: Result) -> list[str]:
    def exact(boundaries: Iterable[Boundary | None]) -> str:
        return " ".join(boundary.after for boundary in boundaries if boundary and boundary.after)

    def side(lines: Sequence[Phrase], fixed: bool) -> list[str]:
        changes = [c for c in words.changes(result) if (c.direction is Direction.FIXED) == fixed]
        return [
            to_plain(join(". ", lines)),
            exact(c.release for c in changes),
            exact(c.commit for c in changes),
        ]

    row = words.row(result)
    return [
        *(result.case, row.package, result.status.value, row.state, row.versions),
        *side(row.began, fixed=False),
        *side(row.ended, fixed=True),
        row.newest,
        *((result.newest.version, result.newest.outcome.value) if result.newest else ("", "")),
        *(result.workaround or "", result.error, result.issue or "", str(result.runs), result.date),
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    headers, *cells = (list(map(escape.markdown_cell, row)) for row in (header, *rows))
    head, _, *body = frames.render("markdown", headers, cells).split("\n")
    # Without padding, a change to one case is a change to one line.
    lines = [head, "|" + "---|" * len(header), *body]
    return "\n".join(re.sub(r"(?<! ) +\|", " |", line) for line in lines)
