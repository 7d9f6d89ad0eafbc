"""Shrinking a case: find its two sides, cut the script while they hold, and write it with its header."""

import ast
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.cases.header import without_header
from firstbad.driver.session import Session
from firstbad.errors import FirstbadError, InputError
from firstbad.index.releases import as_version
from firstbad.observe.shortcuts import REAL
from firstbad.outcome import Status
from firstbad.probe.signature import TIMEOUT
from firstbad.reducer.layout import tidied
from firstbad.reducer.models import downloads
from firstbad.reducer.reduce import ScriptDraft, reduce
from firstbad.reducer.script import ParsedScript
from firstbad.result import Result
from firstbad.system.files import write_whole
from firstbad.tasks.casefile import case_between, header_of
from firstbad.tasks.oracle import ScriptOracle
from firstbad.tasks.sides import cured_side, side_at, steps_beside
from firstbad.versions.requirements import exact_version, name_of


@dataclass(frozen=True)
class Shrunk:
    output: str
    source: str  # as it was written, with its header
    lines_before: int  # not counting headers
    lines: int
    error: str
    fails: str  # the sides, as in `peft 0.7.1`
    passes: str
    runs: int
    notes: tuple[str, ...]


def check_shrinkable(case: Case, output: Path) -> None:
    """Check the script and the output path, so that a mistake is reported before the search."""
    script = case.folder / (case.script or "")
    if output.exists() and output.samefile(script):
        raise InputError(
            f"{output} is the script itself, which is never changed.", "Choose another --output."
        )
    is_writable = os.access(output.parent, os.W_OK | os.X_OK) and not output.is_dir()
    if output.suffix.lower() == ".ipynb" or not is_writable:
        raise InputError(
            f"Cannot write a script to {output}.", "Give --output a .py file in a folder of yours."
        )
    if case.settings.metric or case.settings.compare:
        raise InputError(
            f"A cut would change what --{'metric measures' if case.settings.metric else 'compare compares'}.",
            "Make the script fail instead, with an assert.",
        )
    try:
        ParsedScript(case.source)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {script.name} as Python: {error}.",
            "Correct it, or install firstbad on the Python whose syntax it uses.",
        ) from None


def results_to_try(case: Case, stored: Result | None, search: Callable[[Case], Result]) -> Iterator[Result]:
    """Yield the stored result, a search as the case asks, and if nothing older passes one for the fix."""
    settings = case.settings
    if stored and _answers(stored, case):
        yield stored
    if any(as_version(end) for end in (settings.good, settings.bad) if end) or not (
        settings.good and settings.bad
    ):
        settings = replace(settings, stop_at=settings.stop_at or "release")
    yield (result := search(replace(case, settings=settings)))
    if result.changes and not steps_beside(result) and settings.find in (None, "break"):
        yield search(replace(case, settings=replace(settings, find="both")))


def _answers(stored: Result, case: Case) -> bool:
    """Whether it was searched with nothing that contradicts what is asked now."""
    asked: list[tuple[str | None, ...]]
    asked = [(getattr(case.settings, key), getattr(stored, key)) for key in ("package", "python")]
    for ends in ((case.settings.good, stored.good), (case.settings.bad, stored.bad)):
        asked.append(tuple(Path(end or "").name for end in ends))  # a result holds no folders
    asked += [(exact_version(line), stored.pins.get(name_of(line))) for line in case.dependencies]
    return all(now == then for now, then in asked if now and then)


def as_found(case: Case, result: Result) -> Case:
    """Mark a case as flaky if its search found it so."""
    flaky = case.settings.flaky or result.flaky or bool(result.hash_seed)  # a cut may move it to another seed
    return replace(case, settings=replace(case.settings, flaky=flaky))


def no_sides(result: Result) -> FirstbadError:
    if steps_beside(result):
        why = "Run again, the two sides no longer differ as they did. If the failure is flaky, pass --flaky."
    elif result.status in (Status.NOT_REPRODUCED, Status.INCONCLUSIVE):
        why = " ".join(result.notes[:1])
    else:
        why = "It passes nowhere, and without a side that passes any failing line would do."
    return FirstbadError(f"Nothing was shrunk. {why}", "firstbad run shows the whole search.")


def shrink_case(session: Session, result: Result, output: Path) -> Shrunk | None:
    """Shrink a case's script. Return None if it does not fail and pass where the result says."""
    sides = [side_at(session, result, step) for step in steps_beside(result)]
    if not sides:
        return None
    bad, good = (side.candidate.label for side in sides[:2])
    case = case_between(session, result, *sides[:2])
    whole = without_header(case.source)
    start = ScriptDraft(tidied(ParsedScript(whole), whole), case.dependencies)
    oracle = ScriptOracle(
        session, sides, case.dependencies, TIMEOUT if result.error == TIMEOUT.text else None
    )
    session.journal.stage(f"Running {bad} and {good}")
    if not oracle.learn(start):
        return None
    # A release may hold several changes that fail alike. Only the script's own goes away with its cause.
    if cured := cured_side(session, *sides[:2]):
        oracle.sides = [*sides, cured]
    session.journal.stage(f"Shrinking while {bad} fails and {good} passes")

    def write(draft: ScriptDraft) -> str:
        # In a case, the docstring's first line is the title. Elsewhere it tells what was cut away.
        titled = (
            whole != case.source and case.title and not ast.get_docstring(ParsedScript(draft.source).tree)
        )
        title = ['"""{}"""'.format(case.title.replace("\\", "\\\\").replace('"', r"\""))] if titled else []
        text = "\n".join([header_of(case, draft.requirements, output.parent), *title, draft.source])
        write_whole(output, text)
        return text

    smallest = _smallest(oracle, start, write)
    assert oracle.signature
    notes = list(_needs(smallest, oracle.reads - {case.script}))
    if not cured:
        notes.append(f"The cause is not known, so check that it still shows the same change in {bad}.")
    if oracle.refusal:
        notes.append(f"Cuts that could harm a file were rejected: one tried to {oracle.refusal}.")
    return Shrunk(
        output=str(output),
        source=write(smallest),
        lines_before=len(whole.strip().splitlines()),
        lines=len(smallest.source.splitlines()),
        error=oracle.signature.text,
        fails=bad,
        passes=good,
        runs=session.runner.runs,
        notes=tuple(notes),
    )


def _smallest(oracle: ScriptOracle, start: ScriptDraft, keep: Callable[[ScriptDraft], object]) -> ScriptDraft:
    """Return the smallest draft that real runs confirm.

    Shortcuts propose. If real runs disagree, go back to a draft that they accept, and on without any.
    """
    journal, drafts = oracle.session.journal, [start]
    for last_try in (False, True):
        keep(drafts[-1])
        for draft in reduce(drafts[-1], oracle.holds, oracle.ask):
            if (lines := draft.source.count("\n")) < 0.8 * drafts[-1].source.count("\n"):
                journal.notice(f"  lines left: {lines}")
            drafts.append(draft)
            keep(draft)
        journal.stage("Confirming in fresh processes")
        smallest = drafts[-1]
        while len(drafts) > 1 and not oracle.confirm(drafts[-1]):
            del drafts[(len(drafts) + 1) // 2 :]
        if drafts[-1] is smallest or last_try:
            break
        journal.notice("A real run disagreed. Going on from a larger script, without shortcuts.")
        oracle.shortcuts = REAL
    return drafts[-1]


def _needs(draft: ScriptDraft, files: set[str]) -> Iterator[str]:
    """What keeps the script from running anywhere, on its own."""
    script = ParsedScript(draft.source)
    for call, _ in downloads(script):
        yield f"It still loads {' '.join(script.text(call).split())}: nothing smaller showed the same bug."
    if read := sorted(name for name in files if not name.endswith("/")):
        yield f"It still reads {', '.join(read)}; keep {'them' if read[1:] else 'that'} beside it."
