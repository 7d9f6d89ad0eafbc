"""A suite's answer, for a terminal and as Markdown: what makes it pass, and then each break by its day."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.groups import Group, Kind, Suite
from firstbad.report import comment, escape, facts, green, terminal, words
from firstbad.report.phrase import Phrase, code, count, join, say, shorten, to_markdown, to_plain
from firstbad.result import Change, Details, Result
from firstbad.system.redact import redact

_LISTED, _LISTED_BRIEFLY = 20, 3  # tests of a break; the JSON has them all
_WITHOUT_A_CULPRIT = {
    Kind.ENVIRONMENT: "something is missing from the environment",
    Kind.NEVER_PASSED: "never passed",
    Kind.FLAKY: "flaky",
    Kind.NOT_REPRODUCED: "not reproduced",
}


@dataclass(frozen=True)
class Break:
    """One culprit, with the tests of every group that has it."""

    change: Change
    group: Group


@dataclass(frozen=True)
class StoredBreak:
    """One culprit of a suite, with the stored results that have it, by their number from 1."""

    change: Change
    error: str
    cases: dict[int, str]


def suite_summary(suite: Suite, details: Details, *, verbose: bool = False) -> str:
    blocks = [[to_plain(_title(suite))]]
    if found := suite.green:
        listed = green.of_green(found, suite.python, with_diff=found.fixed)
        blocks.append([to_plain(green.outcome(found, suite.python)), *terminal.labelled(listed)])
    for heading, listed, _ in _sections(suite, details, verbose):
        blocks.append([to_plain(heading), *terminal.labelled(listed)])
    blocks.append([*terminal.labelled(_closing(suite, verbose))])
    return "\n\n".join(map(terminal.text, blocks))


def suite_comment(suite: Suite, details: Details, *, verbose: bool = False) -> str:
    """Return a suite's answer as Markdown, for a job's summary or a reply.

    A dependency's section can be filed upstream as it is.
    """
    blocks = [f"### {to_markdown(_title(suite))}"]
    if found := suite.green:
        blocks.append(to_markdown(green.outcome(found, suite.python)))
        blocks.append(comment.bullets(green.of_green(found, suite.python, with_diff=True)))
    for heading, listed, command in _sections(suite, details, verbose):
        blocks += [f"#### {to_markdown(heading)}", comment.bullets(listed)]
        if command:
            blocks += [
                to_markdown(say("To see it, in a clone of ", suite.project, ":")),
                escape.code_block(command, "sh"),
            ]
    blocks += ["#### Searched with firstbad", comment.bullets(_closing(suite, verbose))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_result(group: Group) -> Result:
    """Convert a group to a result, so that it is told in the words of any other answer."""
    return Result(
        case=re.sub(r"[^\w.]+", "-", redact(group.tests[0])).strip("-.")[:120] or "pytest",
        status=group.status,
        changes=group.changes,
        notes=tuple(map(redact, group.notes)),
        error=group.error,
        workaround=group.workaround,
    )


def timeline(suite: Suite) -> list[Break]:
    """Return the breaks, the oldest first. The commit that brought in a release is told with that release."""
    by_place: dict[object, Break] = {}
    for group in suite.groups:
        culprits = words.changes(as_result(group))[group.kind == Kind.LOCK :]
        for change in culprits:
            own = replace(
                group, error=change.error or group.error, notes=group.notes * (change is culprits[-1])
            )
            if known := by_place.get(change.place):
                tests, notes = known.group.tests + own.tests, known.group.notes + own.notes
                own = replace(known.group, tests=tests, notes=tuple(dict.fromkeys(notes)))
            by_place[change.place] = Break(known.change if known else change, own)
    return sorted(by_place.values(), key=lambda found: found.change.day or "now")


def stored_timeline(results: Sequence[Result]) -> list[StoredBreak]:
    """Return the breaks that have a day, which are those of `tests --results`, the oldest first."""
    by_place: dict[object, StoredBreak] = {}
    for number, result in enumerate(results, 1):
        for change in (change for change in words.changes(result) if change.day):
            new = StoredBreak(change, shorten(change.error or result.error, 200), {})
            by_place.setdefault(change.place, new).cases[number] = result.case
    return sorted(by_place.values(), key=lambda found: found.change.day or "")


def _sections(
    suite: Suite, details: Details, verbose: bool
) -> Iterator[tuple[Phrase, list[facts.Fact], str]]:
    """Yield the heading, the facts and the command of each break, and then of the tests that have none."""
    breaks = timeline(suite)
    for found in breaks:
        change, group, result = replace(found.change, error=""), found.group, as_result(found.group)
        listed = [
            *facts.of_case(replace(result, notes=(), workaround=None if suite.green else group.workaround)),
            _tests(group, verbose),
            *facts.of_change(change, details, beside=[other.change for other in breaks], verbose=verbose),
            *facts.of_notes(result.notes, result.status, verbose=verbose),
        ]
        yield join(": ", [change.day or "", _what_broke(suite, found)]), listed, change.repeat
    for group in suite.groups:
        if not words.changes(result := as_result(group)):
            what = say(_WITHOUT_A_CULPRIT.get(group.kind, "")) or words.headline(result)
            listed = [_tests(group, verbose), *facts.of_case(result, verbose=verbose)]
            yield say(_counted(group.tests, "test"), ": ", what), listed, ""


def _what_broke(suite: Suite, found: Break) -> Phrase:
    change, group = found.change, found.group
    what = words.what_happened(change)
    if group.kind == Kind.UNCOMMITTED and change.package == suite.project and not change.day:
        what = say("broken by changes that are not committed")
    elif group.kind == Kind.LOCK and (own := group.changes[0]).commit:
        what = say(what, ", which your commit ", words.commit_after(own, own.commit), " let in")
    return say(what, words.caveat(group.status))


def _title(suite: Suite) -> Phrase:
    return join(": ", [suite.project, _overview(suite)])


def _overview(suite: Suite) -> str:
    if not suite.groups:
        return "stopped before any test was seen to fail" if suite.is_unfinished else "no test fails"
    red = _counted([test for group in suite.groups for test in group.tests], "red test")
    left = sum(len(group.tests) for group in suite.groups if not group.changes)
    if not (breaks := timeline(suite)):
        return f"{red}; no culprit is named"
    return f"{red}; {count(len(breaks), 'cause')}" + (f"; no culprit is named for {left:,}" if left else "")


def _counted(ids: Sequence[str], noun: str) -> str:
    """Count tests and files apart. A file that cannot be collected holds any number of tests."""
    tests, files = sum("::" in name for name in ids), sum("::" not in name and name != "." for name in ids)
    parts = [
        count(tests, noun) if tests else "",
        f"{count(files, 'whole test file')} that cannot be collected" if files else "",
    ]
    return " and ".join(filter(None, [*parts, "a test command that fails" * ("." in ids)]))


def _tests(group: Group, verbose: bool) -> facts.Fact:
    tests = [
        code(shorten(redact(test), 200)) if test != "." else say("all: the command fails outside any test")
        for test in group.tests
    ]
    return facts.Fact("Tests", tuple(facts.listed(tests, _LISTED if verbose else _LISTED_BRIEFLY)))


def _closing(suite: Suite, verbose: bool) -> list[facts.Fact]:
    whole = Result(
        case="", status=suite.status, runs=suite.runs, python=suite.python, hardware=suite.hardware
    )
    return facts.of_notes(suite.notes, suite.status, verbose=verbose) + facts.of_search(
        whole, verbose=verbose
    )
