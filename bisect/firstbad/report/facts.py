"""A result in full, as labelled facts. The terminal, the comment and the page only lay them out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from firstbad.outcome import Direction, Outcome
from firstbad.report import causes, links, values, words
from firstbad.report.phrase import Phrase, code, count, join, link, say, shorten
from firstbad.result import Change, Details, Result, Shift, Spread

_LISTED = 10  # candidates or suspects; the stored result has them all
_ERROR_LENGTH = 500


@dataclass(frozen=True)
class Fact:
    label: str
    lines: tuple[Phrase, ...]
    follow: bool = False  # whether its links are worth spelling out where they cannot be clicked
    diff: str = ""  # shown below its lines


def of_change(change: Change, details: Details) -> list[Fact]:
    """Where one boundary lies, and how sure that is."""
    chain: list[str | Phrase] = [*change.required_by, _culprit(change)] if change.required_by else []
    sure = None if change.confidence is None else words.confidence(change.confidence)
    span = links.compare(change.repository, *change.commit_range) if change.commit_range else None
    return _present(
        _fact("Release", _releases(change)),
        _fact("Commit", _commit(change, details), follow=bool(change.commit and change.commit.after)),
        _fact("Came in", _origin(change), follow=True),
        _fact("Caveat", words.inferences(change), follow=True),
        _fact("Chain", [join(" -> ", chain)]),
        _fact("Shift", [_shift(change.shift)] if change.shift else []),
        _fact("Confidence", [sure]),
        _fact("Confirmed", [change.confirmation, *_checks(change, "held")]),
        _fact("Not checked", _checks(change, "not-made")),
        _fact("Its error", [code(shorten(change.error, _ERROR_LENGTH))]),
        _fact(
            "Range",
            [
                span
                and say(
                    span,
                    " (no commit in it was built)"
                    if change.cause and change.cause.commit
                    else " (no commit in it was run)",
                )
            ],
            follow=True,
        ),
        _fact("Brought by", causes.commit(change, details), follow=True),
        _fact("Proof", causes.proof(change)),
        replace(_fact("Cause", causes.places(change)), diff=causes.diff(change, details)),
        _fact("Operator", values.operator(change, causes.sides(change))),
        _fact("Source", values.source(change)),
        _fact("Candidates", values.candidates(change, details)),
        _fact("Divergence", values.divergence(change, causes.sides(change))),
        _fact("Suspects", _suspects(change)),
    )


def of_case(result: Result) -> list[Fact]:
    """What holds for the whole case."""
    other = result.newest.error if result.newest and result.newest.outcome is not Outcome.FAILURE else ""
    newest = join(" ", [words.package(result), words.newest(result)]) if result.newest else ()
    return _present(
        _fact("Proxy", [words.PROXY] if result.proxy else []),
        _fact("Error", [code(shorten(result.error, _ERROR_LENGTH))]),
        _fact("Newest", [newest, code(shorten(other, _ERROR_LENGTH))]),
        _fact("Workaround", [code(result.workaround or "")]),
        _fact("Notes", result.notes),
    )


def of_search(result: Result) -> list[Fact]:
    """What was searched for, and how."""
    return _present(
        _fact("Issue", [result.issue and link(result.issue, result.issue)]),
        _fact("Search", [setting(result)]),
    )


def to_repeat(result: Result) -> list[Fact]:
    return _present(_fact("Repeat", [code(result.repeat)]))


def setting(result: Result) -> str:
    parts = [
        count(result.runs, "run"),
        result.python and f"Python {result.python}",
        result.hardware,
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
    return [check.reason for check in change.checks if check.outcome == outcome and check.name != "boundary"]


def _releases(change: Change) -> Iterator[str]:
    boundary = change.release
    if not boundary:
        return
    was, now = {
        Direction.BROKE: ("passes", "fails"),
        Direction.APPEARED: ("does not work either", "shows the error"),
        Direction.FIXED: ("fails", "passes"),
    }[change.direction]
    if change.shift:
        was, now = "before the shift", "after it"
    before = boundary.before and f"{words.release(change, boundary.before)} ({was})".replace(") (", "; ")
    if boundary.after is None:
        candidates = ", ".join(words.release(change, version) for version in boundary.candidates)
        yield " -> ".join(filter(None, [before, f"one of {candidates}" if candidates else "unknown"]))
        yield "not settled: these could not be told apart"
    else:
        after = f"{words.release(change, boundary.after)} ({now})".replace(") (", "; ")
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


def _suspects(change: Change) -> Iterator[str | Phrase]:
    lines = []
    for suspect in change.suspects:
        commits = [links.commit(change.repository, sha) for sha in suspect.commits]
        touched = say("touched by ", join(", ", listed(commits, 3))) if commits else ()
        lines.append(join(", ", [say(code(suspect.function), " in ", code(suspect.file)), touched]))
    if lines:
        limit = "none is proven" if change.cause else "none was tested"
        yield f"functions that the script ran and that changed, likeliest first; leads only, {limit}"
        yield from listed(lines)


def listed(lines: list[Phrase], limit: int = _LISTED) -> list[Phrase]:
    return lines if len(lines) <= limit + 1 else [*lines[:limit], say(f"and {len(lines) - limit:,} more")]
