"""The table of all cases, as Markdown and as CSV."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from firstbad.outcome import Direction, Outcome
from firstbad.report import escape, sweeps, words
from firstbad.report.phrase import Phrase, code, join, say, shorten, to_markdown, to_plain
from firstbad.result import Boundary, Result, Sweep

_COLUMNS = ["Case", "Package", "State", "Versions with the bug", "Began", "Ended", "Newest", "Error", "Issue"]
_CSV_COLUMNS = [
    *("case", "package", "status", "state", "versions"),
    *("began", "began_release", "began_commit", "ended", "ended_release", "ended_commit"),
    *("newest", "newest_version", "newest_outcome", "workaround", "error", "issue", "runs", "date"),
]


def warm_up() -> None:
    """pandas takes a while to import, which is best spent while the script runs."""
    _table(["Case"], [])


def markdown(results: Sequence[Result], unreadable: Sequence[str] = ()) -> str:
    """One row a case, then the sweeps. `unreadable` names the files whose rows are missing."""
    blocks = ["# Results", _table(_COLUMNS, map(_row, results)) if results else "No results yet."]
    if any(result.proxy for result in results):
        blocks.append(f"In a proxy case, {words.PROXY}.")
    if unreadable:
        names = to_markdown(join(", ", map(code, unreadable)))
        blocks.append(f"Left out, because damaged or written by a newer firstbad: {names}.")
    for result in results:
        for sweep in result.sweeps:
            blocks.append(f"## {to_markdown(say(code(result.case), ' over ', sweeps.title(sweep)))}")
            blocks.append(sweep_markdown(sweep))
    return "\n\n".join(blocks) + "\n"


def csv(results: Sequence[Result]) -> str:
    """The same table, with exact releases and full hashes in columns of their own, for scripts."""
    import pandas as pd

    rows = [[escape.csv_cell(cell) for cell in _csv_row(result)] for result in results]
    return pd.DataFrame(rows, columns=_CSV_COLUMNS).to_csv(index=False, lineterminator="\n")


def sweep_markdown(sweep: Sweep) -> str:
    """A grid of marks, or a strip in which neighbours with the same outcome share a row."""
    below = sweeps.advice(sweep)
    if grid := sweeps.grid(sweep):
        rows = [
            [escape.markdown(version), *(sweeps.MARKS[cell.outcome] if cell else "" for cell in cells)]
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
    row = words.row(result)
    return [
        escape.code_span(result.case),
        escape.markdown(row.package),
        escape.markdown(row.state),
        escape.markdown(row.versions),
        "<br>".join(map(to_markdown, row.began)),
        "<br>".join(map(to_markdown, row.ended)),
        escape.markdown(row.newest),
        to_markdown(row.error),
        to_markdown(row.issue),
    ]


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
    import pandas as pd

    frame = pd.DataFrame([list(map(escape.markdown_cell, row)) for row in rows], columns=range(len(header)))
    headers = list(map(escape.markdown_cell, header))
    # Parsed as a number, version 1.10 would come out as 1.1.
    head, _, *body = frame.to_markdown(index=False, headers=headers, disable_numparse=True).split("\n")
    # Without padding, a change to one case is a change to one line.
    lines = [head, "|" + "---|" * len(header), *body]
    return "\n".join(re.sub(r"(?<! ) +\|", " |", line) for line in lines)
