"""What a result may claim, in the words that every view uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from firstbad.outcome import Direction, Outcome, Status
from firstbad.report import causes, links, sweeps
from firstbad.report.phrase import Phrase, code, count, join, say, shorten
from firstbad.result import ABSENT, Boundary, Change, Result, Step

PROXY = "the script watches a stand-in for the reported bug, so the answer is only a lead"
CARRIED_OVER = "the commit is from an earlier search, and was not run again"
_LISTED = 4  # more candidates than this are given as a range
_ERROR_LENGTH = 160


@dataclass(frozen=True)
class Row:
    """A case, as the table of all cases shows it."""

    package: str
    state: str
    versions: str
    began: tuple[Phrase, ...]
    ended: tuple[Phrase, ...]
    newest: str
    error: Phrase
    issue: Phrase


def row(result: Result) -> Row:
    def lines(*directions: Direction) -> tuple[Phrase, ...]:
        return tuple(in_brief(result, c) for c in changes(result) if c.direction in directions)

    return Row(
        package=package(result),
        state=state(result),
        versions=versions_with_the_bug(result),
        began=lines(Direction.BROKE, Direction.APPEARED),
        ended=lines(Direction.FIXED),
        newest=newest(result),
        error=code(shorten(result.error, _ERROR_LENGTH)),
        issue=links.issue(result.issue),
    )


def changes(result: Result) -> tuple[Change, ...]:
    """The boundaries that may be shown. A search that settled nothing blames nobody."""
    return () if result.status in (Status.INCONCLUSIVE, Status.NOT_REPRODUCED) else result.changes


def package(result: Result) -> str:
    """The package that the case is about."""
    named = [
        result.package,
        *(c.package for c in changes(result)),
        *(s.axes[0] for s in result.sweeps if s.axes),
    ]
    return next(filter(None, named), "")


def state(result: Result) -> str:
    """The case in two or three words."""
    found = changes(result)
    if result.status is Status.NOT_REPRODUCED:
        words = f"not reproduced on {result.hardware}" if result.hardware else "not reproduced"
    elif result.status in (Status.INCONCLUSIVE, Status.NARROWED):
        words = result.status.value
    elif found and found[-1].direction is Direction.FIXED:
        words = "fixed, but fails again" if _fails_again(result) else "fixed"
    elif found and all(map(_nothing_older_passes, found)):
        words = "never worked" if not _newest_passes(result) else "passes on the newest"
    elif result.status is Status.UNFIXED:
        words = "not fixed"
    else:
        words = "regression" if found else "reproduced"
    return f"proxy: {words}" if result.proxy else words


def caveat(status: Status) -> str:
    """Return what follows a heading whose search did not get to a proven answer."""
    return " (not settled)" * (status is Status.NARROWED)


def tone(result: Result) -> Outcome:
    """The outcome whose colour suits the state."""
    if result.proxy or result.status in (Status.INCONCLUSIVE, Status.NOT_REPRODUCED, Status.NARROWED):
        return Outcome.UNTESTABLE
    return Outcome.PASS if state(result) == "fixed" or _newest_passes(result) else Outcome.FAILURE


def headline(result: Result) -> Phrase:
    """The answer in one line."""
    clauses: list[str | Phrase] = []
    previous = ""
    for change in changes(result):
        clauses.append(what_happened(change, named=change.package != previous))
        previous = change.package
    if result.status is Status.INCONCLUSIVE:
        return say(state(result), "; no culprit is named")
    if not clauses:
        versions = versions_with_the_bug(result)
        grids = (sweeps.finding(sweep) for sweep in result.sweeps[-1:] if len(sweep.axes) == 2)
        failing = versions and f"{package(result)} fails in {versions}".strip()
        return join("; ", [state(result), failing, *grids])
    if state(result).endswith("never worked"):
        clauses.insert(0, "never worked")
    if result.status is Status.UNFIXED:
        clauses.append("no later version passes")
    return say("proxy: " if result.proxy else "", join("; ", clauses))


def what_happened(change: Change, named: bool = True) -> Phrase:
    """`peft broke in 0.7.0`, by its release, or by its commit where no release was searched."""
    name = change.package if named else ""
    if change.release and change.release.after == ABSENT:
        is_fix = change.direction is Direction.FIXED
        return say(f"removing {change.package} fixed it" if is_fix else f"{change.package} is not installed")
    if change.release:
        preposition, place = "in", _release_after(change, change.release)
    elif change.commit:
        preposition, place = "at", commit_after(change, change.commit)
    else:
        preposition, place = "", ()
    if change.direction is Direction.APPEARED:
        return join(" ", ["the error appeared", preposition or (name and "in"), name, place])
    return join(" ", [name, change.direction.value, preposition, place])


def so_far(change: Change) -> Phrase:
    """The release and the commit, while the search goes on."""
    commit = say("at ", commit_after(change, change.commit)) if change.release and change.commit else ()
    return say("So far: ", join(", ", [what_happened(change), commit]))


def tried(step: Step) -> str:
    """Say in a short phrase what a step ran: `click 8.2.0`, `dependencies of 2023-09-30`."""
    if step.level == "date" and re.match(r"\d{4}-\d\d-\d\d", step.candidate):
        name = f"dependencies of {step.candidate}"
    elif step.level in ("date", "packages"):
        name = step.candidate
    else:
        name = f"{step.package} {links.short(step.candidate) if step.level == 'commit' else step.candidate}"
    moved = [
        f"{package} {version}" if version else f"no {package}" for package, version in step.moved.items()
    ]
    if step.purpose == "swap" and moved and step.level != "cause":
        name += f" with {', '.join(moved) if len(moved) <= 2 else f'{len(moved)} packages changed'}"
    return name.strip() + " (yanked)" * step.yanked + " (a change undone)" * step.repaired


def in_brief(result: Result, change: Change) -> Phrase:
    """A boundary for a table's cell: release, commit and whatever qualifies them."""
    parts: list[str | Phrase] = [what_happened(change, named=change.package != package(result))]
    if change.release and change.commit:
        parts.append(say("at ", commit_after(change, change.commit)))
    elif change.commit_range and not change.commit:
        parts.append(say("within ", links.compare(change.repository, *change.commit_range)))
    parts.append(causes.in_brief(change.cause))
    remarks: list[str | Phrase] = [*inferences(change)]
    if change.carried_over:
        remarks.append(CARRIED_OVER)
    if _nothing_older_passes(change):
        remarks.insert(0, "never worked before")
    if change.confidence is not None:
        remarks.append(f"confidence {confidence(change.confidence)}")
    return join("; ", [join(", ", parts), *remarks])


def release(change: Change, version: str) -> str:
    return f"{version} (yanked)" if version in change.yanked else version


def _release_after(change: Change, boundary: Boundary) -> Phrase:
    if boundary.after is None:
        return _one_of([say(release(change, v)) for v in boundary.candidates], "release")
    first = boundary.before is None and change.direction is Direction.APPEARED
    return say(release(change, boundary.after), ", the first release" if first else "")


def commit_after(change: Change, boundary: Boundary) -> Phrase:
    if boundary.after is None:
        return _one_of([links.commit(change.repository, sha) for sha in boundary.candidates], "commit")
    return links.commit(change.repository, boundary.after)


def _one_of(candidates: list[Phrase], noun: str) -> Phrase:
    if not candidates:
        return say(f"an unknown {noun}")
    if len(candidates) == 1:
        return say(candidates[0], " or earlier")
    if len(candidates) <= _LISTED:
        return say(join(", ", candidates[:-1]), " or ", candidates[-1])
    return say(f"one of {count(len(candidates), noun)} from ", candidates[0], " to ", candidates[-1])


def inferences(change: Change) -> Iterator[Phrase]:
    """Where two errors were taken for one bug: both candidates, and that it is an inference."""

    def sentence(first: Phrase, later: Phrase) -> Phrase:
        cause = say(
            first, " fails in the same statement with another error, and this error starts at ", later
        )
        is_proven = any(check.name == "revert" and check.outcome == "held" for check in change.checks)
        return say("one bug, as one revert cures both: " if is_proven else "inferred to be one bug: ", cause)

    if (found := change.release) and found.after and found.error_changed_at:
        yield sentence(say(found.after), say(found.error_changed_at))
    if (found := change.commit) and found.after and found.error_changed_at:
        yield sentence(
            *(links.commit(change.repository, sha) for sha in (found.after, found.error_changed_at))
        )


def confidence(probability: float) -> str:
    """Format a probability, rounded down: no number of runs makes a flaky search certain."""
    return f"{min(probability * 1000 + 1e-9, 999) // 1 / 10:g}%"


def newest(result: Result) -> str:
    """The state on the newest release."""
    if not result.newest:
        return ""
    found = changes(result)
    unfixed = found[-1].direction is not Direction.FIXED if found else result.status is Status.UNFIXED
    match result.newest.outcome:
        case Outcome.PASS:
            words = "passes"
        case Outcome.UNTESTABLE:
            words = "could not be tested"
        case Outcome.FAILURE:
            words = "still fails" if unfixed else "fails again" if _fails_again(result) else "fails"
        case Outcome.ANOTHER:
            words = "still fails, with another error" if unfixed else "fails another way"
    if moved := result.newest.moved:
        words += " with " + ", ".join(map(" ".join, moved.items()))
    if kept := result.newest.kept:
        words += f", and no later release can be tested with {', '.join(kept)}"
    return f"{result.newest.version} {words}"


def versions_with_the_bug(result: Result) -> str:
    """The releases between each break and its fix. An end that was not looked for stays open."""
    by_package: dict[str, list[str]] = {}
    for name in dict.fromkeys(change.package for change in changes(result) if change.release):
        by_package[name] = list(_windows(result, name))
    if not by_package:
        return next(
            filter(None, (sweeps.failing(s) for s in result.sweeps if s.axes == (package(result),))), ""
        )
    named = list(by_package) != [package(result)]
    return "; ".join(f"{name} " * named + ", ".join(windows) for name, windows in by_package.items())


def _windows(result: Result, name: str) -> Iterator[str]:
    first = None
    for change in changes(result):
        if change.package != name or not change.release:
            continue
        if change.direction is Direction.FIXED:
            yield _window(first, change.release.before)
            first = None
        elif first is None:
            # Of a narrowed break's candidates, only the last is known to show the failure.
            first = change.release.after or next(reversed(change.release.candidates), None)
    if first is None:
        return
    latest = result.newest if name == package(result) else None
    if latest and latest.outcome is Outcome.FAILURE:
        yield _window(first, latest.version)
    elif latest and latest.outcome is Outcome.PASS:
        yield f"from {first}, but not {latest.version}"
    else:
        yield _window(first, None)


def _window(first: str | None, last: str | None) -> str:
    if first == ABSENT:
        return "not installed"
    if first and last:
        return first if first == last else f"{first} to {last}"
    return f"from {first}" if first else f"up to {last}" if last else "unknown"


def _nothing_older_passes(change: Change) -> bool:
    # Where untestable candidates hide the boundary, nobody knows whether they pass.
    boundary = change.release or change.commit
    return change.direction is Direction.APPEARED and bool(boundary and boundary.after)


def _newest_passes(result: Result) -> bool:
    return result.newest is not None and result.newest.outcome is Outcome.PASS


def _fails_again(result: Result) -> bool:
    """Whether the newest release holds the fix, and shows the failure all the same."""
    found = changes(result)
    if not (found and result.newest and result.newest.outcome is Outcome.FAILURE):
        return False
    fix = found[-1]
    if fix.direction is not Direction.FIXED or fix.package != package(result) or not fix.release:
        return False
    try:
        return Version(result.newest.version) > Version(fix.release.after or "")
    except InvalidVersion:
        return False
