"""A result as Markdown, ready to paste as the reply to an issue."""

import textwrap
from collections.abc import Iterable

from firstbad.report import escape, facts, sweeps, table, words
from firstbad.report.phrase import Phrase, code, count, say, to_markdown
from firstbad.report.regression import regression_test
from firstbad.result import Details, Result


def comment(result: Result, details: Details, *, verbose: bool = False) -> str:
    blocks = [_heading("###", say(words.headline(result), words.caveat(result.status)))]
    changes = words.changes(result)
    notes = facts.of_notes(result.notes, result.status, verbose=verbose) if changes else []
    case = facts.of_case(result, verbose=verbose)
    if len(changes) == 1:
        blocks.append(bullets(case + facts.of_change(changes[0], details, verbose=verbose) + notes))
    else:
        blocks.append(bullets(case + notes))
        for change in changes:
            blocks += [
                _heading("####", words.what_happened(change)),
                bullets(facts.of_change(change, details, beside=changes, verbose=verbose)),
            ]
    if result.workaround:
        blocks.append("The workaround passes this script. Nothing else was run with it.")
    for sweep in result.sweeps:
        blocks += [_heading("####", say("sweep over ", sweeps.title(sweep))), table.sweep_markdown(sweep)]

    blocks.append(
        to_markdown(say("Searched with firstbad on ", code(result.case), f": {facts.setting(result)}."))
    )
    if script := details.script:
        blocks += [to_markdown(say("The script, ", code(script.name), ":")), _python(script.source)]
        if result.error and (test := regression_test(result, script)):
            blocks += ["<details><summary>As a regression test</summary>", _python(test), "</details>"]
    if result.repeat:
        blocks += ["To repeat the search:", escape.code_block(result.repeat, "sh")]
    if pins := facts.pins(result):
        summary = f"<details><summary>{count(len(pins), 'pinned version')}</summary>"
        blocks += [summary, escape.code_block("\n".join(pins)), "</details>"]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _python(source: str) -> str:
    return escape.code_block(source.rstrip("\n"), "python")


def _heading(level: str, text: Phrase) -> str:
    return f"{level} {to_markdown(text)}"


def bullets(listed: Iterable[facts.Fact]) -> str:
    return "\n".join(map(_bullet, listed))


def _bullet(fact: facts.Fact) -> str:
    diff = textwrap.indent(f"\n{escape.code_block(fact.diff, 'diff')}", "  ") if fact.diff else ""
    return f"- **{fact.label}:** " + "<br>".join(map(to_markdown, fact.lines)) + diff
