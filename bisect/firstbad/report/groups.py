"""A suite's groups, for a terminal and as Markdown."""

import re
from collections.abc import Sequence

from firstbad.groups import Group, Kind, Suite
from firstbad.outcome import Status
from firstbad.report import comment, facts, terminal, words
from firstbad.report.phrase import Phrase, code, count, join, say, shorten, to_markdown, to_plain
from firstbad.result import Details, Result
from firstbad.system.redact import redact

_LISTED = 8  # tests of a group; the JSON has them all
_WITHOUT_A_CULPRIT = {
    Kind.ENVIRONMENT: "something is missing from the environment",
    Kind.NEVER_PASSED: "never passed",
    Kind.FLAKY: "flaky",
    Kind.NOT_REPRODUCED: "not reproduced",
}


def suite_summary(suite: Suite, details: Details) -> str:
    blocks = [[to_plain(_title(suite))]]
    for group in suite.groups:
        blocks.append([to_plain(_headline(group)), *terminal.labelled(_facts(group, details))])
    blocks.append([*terminal.labelled(_closing(suite))])
    return "\n\n".join(map(terminal.text, blocks))


def suite_comment(suite: Suite, details: Details) -> str:
    """For a job's summary, and as a reply to paste."""
    blocks = [f"### {to_markdown(_title(suite))}"]
    for group in suite.groups:
        blocks += [f"#### {to_markdown(_headline(group))}", comment.bullets(_facts(group, details))]
    return "\n\n".join([*blocks, "#### Searched with firstbad", comment.bullets(_closing(suite))]) + "\n"


def as_result(group: Group) -> Result:
    """So that a group is told in the words of any other answer."""
    return Result(
        case=re.sub(r"[^\w.]+", "-", redact(group.tests[0])).strip("-.")[:120] or "pytest",
        status=group.status,
        changes=group.changes,
        notes=tuple(map(redact, group.notes)),
        error=group.error,
        workaround=group.workaround,
    )


def _title(suite: Suite) -> Phrase:
    return join(": ", [suite.project, _overview(suite)])


def _overview(suite: Suite) -> str:
    if not suite.groups:
        return (
            "stopped before any test was seen to fail" if suite.status == Status.NARROWED else "no test fails"
        )
    red = _counted([test for group in suite.groups for test in group.tests], "red test")
    causes = sum(bool(group.changes) for group in suite.groups)
    left = sum(len(group.tests) for group in suite.groups if not group.changes)
    if not causes:
        return f"{red}; no culprit is named"
    return f"{red}, {count(causes, 'cause')}" + (f"; no culprit is named for {left:,}" if left else "")


def _counted(ids: Sequence[str], noun: str) -> str:
    """A file that cannot be collected holds any number of tests."""
    tests, files = sum("::" in name for name in ids), sum("::" not in name and name != "." for name in ids)
    parts = [count(tests, noun)] * bool(tests) + [f"{count(files, 'file')} that cannot be collected"] * bool(
        files
    )
    return " and ".join(parts + ["a test command that fails"] * ("." in ids))


def _headline(group: Group) -> Phrase:
    what = say(_WITHOUT_A_CULPRIT.get(group.kind, "")) or words.headline(as_result(group))
    if group.kind == Kind.UNCOMMITTED:
        what = say("broken by changes that are not committed")
    elif group.kind == Kind.LOCK:
        own, *moved = group.changes
        assert own.commit
        broke = join("; ", map(words.what_happened, moved))
        what = say(broke, ", which commit ", words.commit_after(own, own.commit), " brought in")
    return say(_counted(group.tests, "test"), ": ", what, " (narrowed)" * (group.status == Status.NARROWED))


def _facts(group: Group, details: Details) -> list[facts.Fact]:
    tests = [
        code(shorten(redact(test), 200)) if test != "." else say("all: the command fails outside any test")
        for test in group.tests[:_LISTED]
    ]
    tests += [say(f"and {len(group.tests) - _LISTED:,} more")] * (len(group.tests) > _LISTED)
    listed = [facts.Fact("Tests", tuple(tests))]
    for change in group.changes:
        if len(group.changes) > 1:
            listed.append(facts.Fact("Package", (say(change.package),)))
        listed += facts.of_change(change, details)
    return listed + facts.of_case(as_result(group))


def _closing(suite: Suite) -> list[facts.Fact]:
    whole = Result(
        case="", status=suite.status, runs=suite.runs, python=suite.python, hardware=suite.hardware
    )
    notes = [facts.Fact("Notes", tuple(map(say, suite.notes)))] if suite.notes else []
    return notes + facts.of_search(whole)
