"""What a stored result says about a package's latest releases: the thing that `check` compares with."""

from dataclasses import dataclass

from packaging.version import Version

from firstbad.index.releases import as_version
from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import Result, Step
from firstbad.versions.requirements import Pins


@dataclass(frozen=True)
class Baseline:
    name: str | None  # a release or a git ref
    outcome: Outcome
    python: str = ""
    pins: Pins | None = None  # what it was run with, where that is recorded


def baseline_of(stored: Result, package: str, newest: Version) -> Baseline:
    """The highest release up to `newest` whose outcome is known, else what the last boundary implies.

    A higher one may be known: it was a pre-release, or has been yanked since. Another failure says
    nothing of the bug, so it counts only after a check has traced it to a break of its own.
    """
    traced = any(change.noticed and change.direction != Direction.FIXED for change in stored.changes[-1:])
    silent = {Outcome.UNTESTABLE} if traced else {Outcome.UNTESTABLE, Outcome.ANOTHER}
    # A search that did not reproduce the failure has tried other Pythons too.
    steps = (step for step in stored.steps if step.purpose != "end" or stored.python in ("", step.python))
    steps = (
        step for step in steps if stored.status != Status.NOT_REPRODUCED or step.purpose != "confirmation"
    )
    known = [_of_step(stored, step) for step in steps if _is_representative(step, package)]
    if last := stored.newest:
        same = [seen for seen in known if (seen.name, seen.outcome) == (last.version, last.outcome)]
        known.append(same[-1] if same else Baseline(last.version, last.outcome))
    by_version = {as_version(seen.name or ""): seen for seen in known if seen.outcome not in silent}
    if versions := [version for version in by_version if version and version <= newest]:
        return by_version[max(versions)]
    return _implied(stored, package)


def _is_representative(step: Step, package: str) -> bool:
    """Tell whether a step shows how a release itself behaves. A swap mixes environments on purpose."""
    return (step.package, step.level) == (package, "release") and step.purpose != "swap" and not step.repaired


def _of_step(stored: Result, step: Step) -> Baseline:
    versions = {**stored.pins, **step.moved, step.package: None}
    pins = {name: version for name, version in versions.items() if version and as_version(version)}
    return Baseline(step.candidate, step.outcome, step.python, pins)


def _implied(stored: Result, package: str) -> Baseline:
    for change in reversed(stored.changes):
        boundary = change.release or change.commit
        if change.package == package and boundary:
            outcome = Outcome.PASS if change.direction == Direction.FIXED else Outcome.FAILURE
            return Baseline(boundary.after or next(reversed(boundary.candidates), None), outcome)
    outcome = Outcome.FAILURE
    if stored.status == Status.NOT_REPRODUCED:
        ends = [step.outcome for step in stored.steps if step.outcome != Outcome.UNTESTABLE]
        outcome = ends[-1] if ends else Outcome.PASS
    if stored.package != package and as_version(version := stored.pins.get(package, "")):
        # The bad end was a whole environment, such as an interpreter, with this release in it.
        return _of_step(stored, Step(package, "release", version, outcome, python=stored.python))
    return Baseline(stored.bad, outcome)
