"""Plain text for a terminal or a CI log."""

from collections.abc import Iterable, Iterator, Sequence

from firstbad.outcome import Outcome
from firstbad.report import facts, sweeps, words
from firstbad.report.escape import printable
from firstbad.report.phrase import Phrase, say, shorten, to_plain
from firstbad.result import Details, Result, Sweep

_LABEL_WIDTH = 12
_GRID_WORDS = {
    Outcome.PASS: "pass",
    Outcome.FAILURE: "FAIL",
    Outcome.ANOTHER: "other",
    Outcome.UNTESTABLE: "?",
}


def summary(result: Result, details: Details, *, verbose: bool = False) -> str:
    """Return the answer of a search: what broke, what to do, and then each change."""
    lead = facts.of_case(result, verbose=verbose) + facts.to_do(result)
    blocks = [[to_plain(words.headline(result)) + words.caveat(result.status), *labelled(lead)]]
    changes = words.changes(result)
    for change in changes:
        heading = [to_plain(words.what_happened(change))] if len(changes) > 1 else []
        blocks.append(
            [*heading, *labelled(facts.of_change(change, details, beside=changes, verbose=verbose))]
        )
    status = facts.Fact("Result", (say(result.case, ": ", result.status.value),))
    blocks.append([*labelled([*facts.of_search(result, verbose=verbose), status])])
    return "\n\n".join(text(block) for block in blocks if block)


def sweep_summary(case: str, sweep: Sweep) -> str:
    """The outcome on every version, as a list or a grid, and how to avoid the failure."""
    if grid := sweeps.grid(sweep):
        rows = [[f"{grid.down} \\ {grid.across}", *grid.columns]]
        for version, cells in grid.rows.items():
            rows.append(
                [version, *(sweeps.marked(cell, _GRID_WORDS[cell.outcome]) if cell else "" for cell in cells)]
            )
        shown = {cell.outcome for cell in sweep.cells} - {Outcome.PASS}
        legend = [
            f"{_GRID_WORDS[outcome]} = {sweeps.NAMES[outcome]}" for outcome in Outcome if outcome in shown
        ]
        below = [", ".join(legend), *map(to_plain, sweeps.footnotes(sweep))]
    else:
        rows = [
            [sweeps.label(sweep, cell), sweeps.NAMES[cell.outcome], shorten(cell.error, sweeps.ERROR_LENGTH)]
            for cell in sweep.cells
        ]
        below = []
    blocks = [
        [f"{printable(case)}: sweep over {sweeps.title(sweep)}"],
        [f"  {line}" for line in _columns(rows)],
        [f"  {line}" for line in below if line],
        [to_plain(line) for line in sweeps.advice(sweep)],
    ]
    return "\n\n".join(text(block) for block in blocks if block)


def overview(results: Sequence[Result]) -> str:
    """Every case in a few lines."""
    if not results:
        return "No results yet."
    rows = []
    for result in results:
        row = words.row(result)
        lines = [
            row.versions and f"versions with the bug: {row.versions}",
            *map(to_plain, row.began + row.ended),
            row.newest and f"newest: {row.newest}",
        ]
        rows.append([result.case, f"{row.state} ({row.package})" if row.package else row.state])
        rows += [["", line] for line in lines if line]
    return text(_columns(rows))


def labelled(listed: Iterable[facts.Fact]) -> Iterator[str]:
    for fact in listed:
        lines = _with_addresses(fact.lines) if fact.follow else map(to_plain, fact.lines)
        for number, line in enumerate([*lines, *fact.diff.splitlines()]):
            yield f"  {'' if number else fact.label:{_LABEL_WIDTH}}{line}"


def _with_addresses(lines: Iterable[Phrase]) -> Iterator[str]:
    """Each address comes after the line that links to it, and after any that only add to that line."""
    waiting: list[str] = []
    for line in lines:
        if addresses := [span.url for span in line if span.url]:
            yield from waiting
            waiting = addresses
        yield to_plain(line)
    yield from waiting


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in cells]


def text(lines: Iterable[str]) -> str:
    # Harmless pieces can add up to a CI command, so the whole line is checked once more.
    return "\n".join(printable(line).rstrip() for line in lines)
