"""The shape of a sweep, and the marks for outcomes, as every view shows them."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from firstbad.outcome import Outcome
from firstbad.report.phrase import Phrase, code, count, join, say, shorten
from firstbad.result import Cell, Sweep

NAMES = {
    Outcome.PASS: "pass",
    Outcome.FAILURE: "the failure",
    Outcome.ANOTHER: "another failure",
    Outcome.UNTESTABLE: "untestable",
}
MARKS = {Outcome.PASS: "✓", Outcome.FAILURE: "✗", Outcome.ANOTHER: "!", Outcome.UNTESTABLE: "?"}
ERROR_LENGTH = 120


@dataclass(frozen=True)
class Grid:
    """A sweep of two axes. The longer one runs down, because screens and pages scroll that way."""

    down: str
    across: str
    columns: tuple[str, ...]
    rows: dict[str, list[Cell | None]]


def grid(sweep: Sweep) -> Grid | None:
    """None unless the sweep has two axes."""
    if len(sweep.axes) != 2 or any(len(cell.versions) != 2 for cell in sweep.cells):
        return None
    run = tuple(tuple(dict.fromkeys(cell.versions[axis] for cell in sweep.cells)) for axis in (0, 1))
    versions = sweep.versions if len(sweep.versions) == 2 else run
    down, across = (0, 1) if len(versions[0]) >= len(versions[1]) else (1, 0)
    cells = {(cell.versions[down], cell.versions[across]): cell for cell in sweep.cells}
    rows = {row: [cells.get((row, column)) for column in versions[across]] for row in versions[down]}
    return Grid(sweep.axes[down], sweep.axes[across], versions[across], rows)


def marked(cell: Cell, mark: str) -> str:
    return f"({mark})" if cell.inferred else mark


def title(sweep: Sweep) -> str:
    return " x ".join(sweep.axes)


def label(sweep: Sweep, cell: Cell) -> str:
    """A cell's version, with whatever sets its run apart from the others."""
    apart = ", ".join(remarks(sweep, cell) + ["inferred"] * cell.inferred)
    return " x ".join(cell.versions) + (f" ({apart})" if apart else "")


def remarks(sweep: Sweep, cell: Cell) -> list[str]:
    """Whether the cell is yanked, and its interpreter where that is not the usual one of the sweep."""
    found = ["yanked"] if cell.yanked else []
    if cell.python and "python" not in sweep.axes:
        usual = Counter(cell.python for cell in sweep.cells if cell.python).most_common(1)[0][0]
        found += [f"Python {cell.python}"] if cell.python != usual else []
    return found


def failing(sweep: Sweep) -> str:
    """The stretches of a one-axis sweep that show the failure."""
    stretches = []
    for outcome, cells in groupby(sweep.cells, lambda cell: cell.outcome):
        first, *rest = (" x ".join(cell.versions) for cell in cells)
        if outcome is Outcome.FAILURE:
            stretches.append(f"{first} to {rest[-1]}" if rest else first)
    return ", ".join(stretches)


def finding(sweep: Sweep) -> Phrase:
    """What a grid found, in a few words."""
    failed = sum(cell.outcome is Outcome.FAILURE for cell in sweep.cells)
    shown = (
        f"{failed} of {count(len(sweep.cells), 'combination')} of {' and '.join(sweep.axes)} show the failure"
    )
    return join(
        "; ", [shown, *(say("it passes with ", alternative) for alternative in alternatives(sweep)[:1])]
    )


def errors(sweep: Sweep) -> list[Phrase]:
    """Each distinct error, after the name of its outcome."""
    distinct = dict.fromkeys((c.outcome, shorten(c.error, ERROR_LENGTH)) for c in sweep.cells if c.error)
    return [say(f"{NAMES[outcome]}: ", code(error)) for outcome, error in distinct]


def footnotes(sweep: Sweep) -> list[Phrase]:
    """What a grid's marks cannot hold: the errors, and the cells that ran differently."""
    apart: dict[str, set[tuple[str, ...]]] = {}
    for cell in sweep.cells:
        for remark in remarks(sweep, cell):
            apart.setdefault(remark, set()).add(cell.versions)
    return errors(sweep) + [
        say(f"{remark}: ", join(", ", _where(sweep, cells))) for remark, cells in apart.items()
    ]


def _where(sweep: Sweep, chosen: set[tuple[str, ...]]) -> list[str]:
    """Names for some cells of a grid: whole rows and columns, then the cells that remain."""
    every = [cell.versions for cell in sweep.cells]
    names = []
    named: set[tuple[str, ...]] = set()
    for axis, name in enumerate(sweep.axes):
        for version in dict.fromkeys(versions[axis] for versions in every):
            line = {versions for versions in every if versions[axis] == version}
            if line <= chosen and not line <= named:
                names.append(f"{name} {version}")
                named |= line
    return names + [
        " x ".join(versions) for versions in every if versions in chosen and versions not in named
    ]


def advice(sweep: Sweep) -> list[Phrase]:
    """Which versions to use, and the sweep's notes."""
    said = [say("Avoid it with ", join(" or ", map(code, sweep.avoid)))] if sweep.avoid else []
    if len(sweep.axes) > 1 or not sweep.avoid:
        said += [say("This script passes with ", alternative) for alternative in alternatives(sweep)]
    if inferred := sum(cell.inferred for cell in sweep.cells):
        said.append(
            say(
                f"Inferred, and shown in brackets: {count(inferred, 'cell')} between two runs that agree. "
                "The advice rests on them too."
            )
        )
    return said + [say(note) for note in sweep.notes]


def alternatives(sweep: Sweep) -> list[Phrase]:
    return [join(" and ", map(code, requirements)) for requirements in sweep.works]
