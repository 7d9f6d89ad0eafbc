"""A result as labelled facts. The terminal, the comment and the page only lay them out.

Without `verbose`, only those are given that say what broke, what to do, where, and how sure that is.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.minor_notes import is_minor_note
from firstbad.outcome import Direction, Outcome, Status
from firstbad.report import causes, links, values, words
from firstbad.report.phrase import Phrase, code, count, join, link, say, shorten
from firstbad.result import ABSENT, Change, Details, Result, Shift, Spread

_LISTED, _LISTED_BRIEFLY = 10, 3  # candidates or suspects; the stored result has them all
_ERROR_LENGTH = 500


@dataclass(frozen=True)
class Fact:
    label: str
    lines: tuple[Phrase, ...]
    follow: bool = False  # whether its links are worth spelling out where they cannot be clicked
    diff: str = ""  # shown below its lines


def of_change(
    change: Change, details: Details, *, beside: Sequence[Change] = (), verbose: bool = True
) -> list[Fact]:
    """Return where one boundary lies, and how sure that is. `beside` are the answer's changes."""
    chain: list[str | Phrase] = [*change.required_by, _culprit(change)] if change.required_by else []
    evidence = [change.confirmation, *_checks(change, "held"), *causes.proof(change)]
    return _present(
        _fact("Error", [code(shorten(change.error, _ERROR_LENGTH))]),
        _fact("Your code", [own_line(change)]),
        replace(_fact("Cause", causes.places(change)), diff=causes.diff(change, details)),
        _fact("Operator", values.operator(change, causes.sides(change))),
        _fact("Source", values.source(change)),
        _fact("Divergence", values.divergence(change, causes.sides(change))),
        _fact("Shift", [_shift(change.shift)] if change.shift else []),
        _fact("Release", _releases(change, beside)),
        _fact("Needed by", [join(" -> ", chain)]),
        _fact("Commit", _commit(change, details), follow=bool(change.commit and change.commit.after)),
        _fact("Brought by", causes.commit(change, details), follow=True),
        _fact("Came in", [*_origin(change)][: None if verbose else 1], follow=True),
        _fact("Range", [_range(change)] if verbose or not _is_placed(change) else [], follow=True),
        _fact("Candidates", values.candidates(change, details)),
        _fact("Suspects", _suspects(change, _LISTED if verbose else _LISTED_BRIEFLY)),
        _fact("How sure", [_how_sure(change)]),
        _fact("Caveat", words.inferences(change), follow=verbose),
        _fact("Not checked", _checks(change, "not-made")),
        _fact("Evidence", evidence if verbose else []),
    )


def of_case(result: Result, *, verbose: bool = True) -> list[Fact]:
    """Return what fails and what to do, which come before the changes."""
    other = result.newest.error if result.newest and result.newest.outcome is not Outcome.FAILURE else ""
    newest = join(" ", [words.package(result), words.newest(result)]) if result.newest else ()
    return _present(
        _fact("Error", [code(shorten(result.error, _ERROR_LENGTH))]),
        _fact("Proxy", [words.PROXY] if result.proxy else []),
        _fact("Workaround", [result.workaround and say(code(result.workaround), " (tested)")]),
        _fact("Newest", [newest, code(shorten(other, _ERROR_LENGTH))]),
        *([] if words.changes(result) else of_notes(result.notes, result.status, verbose=verbose)),
    )


def to_do(result: Result) -> list[Fact]:
    """Return the next step in a terminal, where there is no workaround but the lines are known."""
    changes = words.changes(result)
    has_lines = any(change.cause and change.cause.status == "proven" for change in changes)
    if result.workaround or not has_lines or changes[-1].direction is Direction.FIXED:
        return []
    return [_fact("What to do", ["fix the lines below; --write-patch FILE writes a patch that undoes them"])]


def of_search(result: Result, *, verbose: bool = True) -> list[Fact]:
    """Return the remarks on the changes, and how they were searched for."""
    notes = of_notes(result.notes, result.status, verbose=verbose) if words.changes(result) else []
    return notes + _present(
        _fact("Issue", [result.issue and link(result.issue, result.issue)]),
        _fact("Search", [setting(result, verbose=verbose)]),
    )


def of_notes(notes: Sequence[str], status: Status, *, verbose: bool) -> list[Fact]:
    """Return the notes to show. Where the answer is not exact, any of them may be the reason."""
    is_exact = status in (Status.FOUND, Status.UNFIXED)
    return _present(
        _fact("Notes", (note for note in notes if verbose or not (is_exact and is_minor_note(note))))
    )


def own_line(change: Change) -> Phrase:
    """Return the line of a suite's project that runs into the change."""
    place = change.met_at
    return join(": ", [code(f"{place.path}:{place.line}"), code(place.source)]) if place else ()


def to_repeat(result: Result) -> list[Fact]:
    return _present(_fact("Repeat", [code(result.repeat)]))


def setting(result: Result, *, verbose: bool = True) -> str:
    parts = [
        count(result.runs, "run"),
        result.python and f"Python {result.python}",
        result.hardware if verbose else "",
        result.as_of and f"dependencies as of {result.as_of}",
    ]
    return ", ".join(filter(None, parts))


def pins(result: Result) -> list[str]:
    return [f"{name}=={version}" for name, version in sorted(result.pins.items())]


def _fact(label: str, lines: Iterable[str | Phrase | None], follow: bool = False) -> Fact:
    return Fact(label, tuple(filter(None, (say(line or "") for line in lines))), follow)


def _present(*facts: Fact) -> list[Fact]:
    return [fact for fact in facts if fact.lines]


def _checks(change: Change, outcome: str) -> list[str]:
    return [c.reason for c in change.checks if c.outcome == outcome and c.reason != change.confirmation]


def _how_sure(change: Change) -> str:
    is_undone = any(c.name in ("revert", "downgrade") and c.outcome == "held" for c in change.checks)
    has_lines = change.cause and change.cause.status == "proven"
    ways = [
        *["by fresh runs"] * bool(change.confirmation),
        *["by undoing it"] * is_undone,
        *["by swapping only these lines"] * bool(has_lines),
    ]
    confirmed = "confirmed " + " and ".join(filter(None, [", ".join(ways[:-1]), *ways[-1:]])) if ways else ""
    sure = "" if change.confidence is None else f"{words.confidence(change.confidence)} confidence"
    return "; ".join(filter(None, [sure, confirmed]))


def _is_placed(change: Change) -> bool:
    return bool(change.cause and change.cause.commit)


def _range(change: Change) -> Phrase:
    if not change.commit_range:
        return ()
    span = links.compare(change.repository, *change.commit_range)
    return say(span, f" (no commit in it was {'built' if _is_placed(change) else 'run'})")


def _is_on_both_sides(change: Change, beside: Sequence[Change]) -> bool:
    """Tell whether a release of its package is on the passing side of a change, and on a failing side too."""
    passing, failing = set[str | None](), set[str | None]()
    for other in (change, *beside):
        if other.package == change.package and other.release:
            older, newer = (failing, passing) if other.direction is Direction.FIXED else (passing, failing)
            older.add(other.release.before)
            newer.add(other.release.after)
    return bool((passing & failing) - {None})


def _releases(change: Change, beside: Sequence[Change]) -> Iterator[str]:
    boundary = change.release
    if not boundary:
        return
    passes, fails = (
        ("free of this bug", "has this bug") if _is_on_both_sides(change, beside) else ("passes", "fails")
    )
    was, now = {
        Direction.BROKE: (passes, fails),
        Direction.APPEARED: ("does not work either", "shows the error"),
        Direction.FIXED: (fails, passes),
    }[change.direction]
    if change.shift:
        was, now = "before the shift", "after it"

    def side(version: str, outcome: str) -> str:
        name = "not installed" if version == ABSENT else words.release(change, version)
        return f"{name} ({outcome})".replace(") (", "; ")

    before = boundary.before and side(boundary.before, was)
    if boundary.after is None:
        candidates = ", ".join(words.release(change, version) for version in boundary.candidates)
        yield " -> ".join(filter(None, [before, f"one of {candidates}" if candidates else "unknown"]))
        yield "not settled: these could not be told apart"
    else:
        after = side(boundary.after, now)
        yield f"{before} -> {after}" if before else after


def _commit(change: Change, details: Details) -> Iterator[str | Phrase]:
    boundary = change.commit
    if not boundary:
        return
    if boundary.after:
        yield _titled(change, boundary.after, details)
        if info := details.commits.get(boundary.after):
            yield join(", ", [info.author, info.date])
    else:
        yield f"not settled: {count(len(boundary.candidates), 'candidate')} could not be told apart"
        yield from listed([_titled(change, sha, details) for sha in boundary.candidates])
    if change.carried_over:
        yield words.CARRIED_OVER


def _titled(change: Change, sha: str, details: Details) -> Phrase:
    info = details.commits.get(sha)
    return join(" ", [links.commit(change.repository, sha), shorten(info.subject, 200) if info else ""])


def _origin(change: Change) -> Iterator[Phrase]:
    if not (origin := change.origin):
        return
    if origin.pull_request is not None:
        yield say("by ", links.pull_request(change.repository, origin.pull_request))
    if origin.merge:
        yield say("by merge ", links.commit(change.repository, origin.merge))
    if origin.picked_from:
        yield say("as a cherry-pick of ", links.commit(change.repository, origin.picked_from))


def _culprit(change: Change) -> Phrase:
    release = change.release and change.release.after
    commit = change.commit and change.commit.after
    package = f"{change.package} {release}" if release else change.package
    return join(" -> ", [package, links.commit(change.repository, commit) if commit else ""])


def _shift(shift: Shift) -> str:
    def spread(side: Spread) -> str:
        return (
            f"{_number(side.median)} ({_number(side.low)} to {_number(side.high)}, {count(side.runs, 'run')})"
        )

    text = f"{shift.metric} {spread(shift.before)} -> {spread(shift.after)}"
    if shift.before.median > 0 and shift.after.median > 0:
        text += f", {_number(shift.after.median / shift.before.median)}x"
    return text


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _suspects(change: Change, most: int) -> Iterator[str | Phrase]:
    lines = []
    for suspect in change.suspects:
        commits = [links.commit(change.repository, sha) for sha in suspect.commits]
        touched = say("touched by ", join(", ", listed(commits, 3))) if commits else ()
        lines.append(join(", ", [say(code(suspect.function), " in ", code(suspect.file)), touched]))
    if lines:
        limit = "none is proven" if change.cause else "none was tested"
        yield f"functions that ran and that changed, likeliest first; leads only, {limit}"
        yield from listed(lines, most)


def listed(lines: list[Phrase], limit: int = _LISTED) -> list[Phrase]:
    return lines if len(lines) <= limit + 1 else [*lines[:limit], say(f"and {len(lines) - limit:,} more")]
