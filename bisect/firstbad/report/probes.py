"""The probes of a search, arranged for the page: in version order, and in the order they ran."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from firstbad.outcome import Outcome
from firstbad.report import links, sweeps, words
from firstbad.report.escape import printable_lines
from firstbad.report.phrase import Phrase
from firstbad.result import Details, Result, Step, Sweep

_LOG_LENGTH = 20_000
# A candidate that ran several times is shown by its most telling outcome: a flaky failure also passes.
_OUTCOME_ORDER = [Outcome.FAILURE, Outcome.PASS, Outcome.ANOTHER, Outcome.UNTESTABLE]


@dataclass(frozen=True)
class Tile:
    """One version in a strip."""

    label: str
    outcome: Outcome
    remarks: Sequence[str]
    error: str
    probe: int | None = None  # its number in the search
    boundary: bool = False  # whether a boundary lies just before it


@dataclass(frozen=True)
class ProbeRow:
    number: int
    step: Step
    name: str
    commit: Phrase
    subject: str
    moved: list[str]
    held: list[str]
    log: str


def strips(result: Result) -> dict[str, list[Tile]]:
    """The releases and dates that were run, oldest first, by a title for each line of them."""
    lines: dict[tuple[str, str], dict[str, list[tuple[int, Step]]]] = {}
    for number, step in enumerate(result.steps, 1):
        # Swaps and workarounds change other packages too, so they say nothing of the version alone.
        if step.level in ("release", "date") and step.purpose not in ("swap", "workaround", "sweep"):
            lines.setdefault((step.package, step.level), {}).setdefault(step.candidate, []).append(
                (number, step)
            )
    return {
        f"{package} releases" if level == "release" else "Dates": [
            _tile(result, runs[candidate]) for candidate in sorted(runs, key=_version_order)
        ]
        for (package, level), runs in lines.items()
    }


def sweep_strip(sweep: Sweep) -> list[Tile]:
    return [
        Tile(" x ".join(c.versions), c.outcome, sweeps.remarks(sweep, c) + ["inferred"] * c.inferred, c.error)
        for c in sweep.cells
    ]


def path(result: Result, details: Details) -> list[ProbeRow]:
    """Every probe, in the order of the search."""
    return [_probe(number, step, result, details) for number, step in enumerate(result.steps, 1)]


def _tile(result: Result, runs: list[tuple[int, Step]]) -> Tile:
    # Shortcuts only propose, so a real run is preferred.
    number, step = min(runs, key=lambda run: (bool(run[1].shortcuts), _OUTCOME_ORDER.index(run[1].outcome)))
    changes = [c for c in words.changes(result) if c.package == step.package]
    boundary = any(c.release and c.release.before and c.release.after == step.candidate for c in changes)
    return Tile(step.candidate, step.outcome, ["yanked"] if step.yanked else [], step.error, number, boundary)


def _version_order(candidate: str) -> tuple[bool, Version, str]:
    try:
        return False, Version(candidate), ""
    except InvalidVersion:
        return True, Version("0"), candidate


def _probe(number: int, step: Step, result: Result, details: Details) -> ProbeRow:
    repository = next((c.repository for c in result.changes if c.package == step.package), None)
    info = details.commits.get(step.candidate)
    # The package under search is the candidate, whatever the bad end held.
    held = {name: pin for name, pin in result.pins.items() if name not in step.moved and name != step.package}
    log = details.logs.get(step.log, "")
    if len(log) > _LOG_LENGTH:
        log = f"[{len(log) - _LOG_LENGTH:,} earlier characters left out]\n{log[-_LOG_LENGTH:]}"
    return ProbeRow(
        number=number,
        step=step,
        name=words.tried(step),
        commit=links.commit(repository, step.candidate) if step.level == "commit" else (),
        subject=info.subject if info else "",
        moved=[f"{name}=={pin}" if pin else f"no {name}" for name, pin in sorted(step.moved.items())],
        held=[f"{name}=={pin}" for name, pin in sorted(held.items())],
        log=printable_lines(log),
    )
