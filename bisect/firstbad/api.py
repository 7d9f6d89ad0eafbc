"""What the commands do, as functions."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from firstbad.cases.case import Case, load_case
from firstbad.cases.settings import parse_options
from firstbad.driver.ends.prepare import prepared
from firstbad.driver.session import real_session
from firstbad.driver.story import investigate
from firstbad.errors import FirstbadError, InputError, UnreachableError
from firstbad.events import Listener, Notice
from firstbad.groups import Suite
from firstbad.outcome import Status
from firstbad.report import folder, frames, patch
from firstbad.result import Result
from firstbad.store.details import save_details
from firstbad.system.stopping import Stopped, keeping, time_limit
from firstbad.tasks.check import Checked, check_case
from firstbad.tasks.shrink import Shrunk, as_found, check_shrinkable, no_sides, results_to_try, shrink_case
from firstbad.tasks.sweep import sweep_case, was_searched, with_sweep
from firstbad.tasks.verify import disagreements

PathLike = str | os.PathLike[str]
Answer = TypeVar("Answer", Result, Suite)


def run(
    script: PathLike | None = None,
    *,
    command: Sequence[str] = (),
    results: PathLike | None = "results",
    listener: Listener | None = None,
    **options: Any,
) -> Result:
    """Do what `firstbad run` does, and return the result.

    `options` are the command's, spelt as Python names: `package="peft"`, `stop_at="release"`,
    `with_=["torch==1.13.1"]`. With `results=None` nothing is written outside the cache.
    Raises `InputError` for wrong input, and `OutsideError` if an index or the disk fails.
    The `KeyboardInterrupt` of a Ctrl-C has the result so far as `known`.
    """
    case = load_case(None if script is None else Path(script), command, options)
    search = partial(run_case, case, None if results is None else Path(results), listener)
    return _within(case.settings.time_limit, search, Result(case=case.name, status=Status.NARROWED))


def tests(
    arguments: Sequence[str] = (),
    *,
    junit: PathLike | None = None,
    write_constraints: PathLike | None = None,
    fix: bool = False,
    results: PathLike | None = None,
    listener: Listener | None = None,
    **options: Any,
) -> Suite:
    """Do what `firstbad tests` does, for the project in the working folder. `arguments` are pytest's.

    Where `fix` cannot edit the project safely, the reason is the answer's `green.refusal`.
    """
    from firstbad.project.worktree import project_folder  # not at the top, where other commands would wait
    from firstbad.report.groups import as_result
    from firstbad.suite import fixing
    from firstbad.suite.story import open_suite, search_suite

    report, store, constraints = (
        Path(path) if path else None for path in (junit, results, write_constraints)
    )
    settings = parse_options(options, "--{}")
    if store:
        folder.check_writable(store)
    if constraints:
        fixing.check_constraints_file(constraints)
    outputs = [Path(path) for path in (report, store, constraints, settings.get("write_patch")) if path]

    def search() -> Suite:
        with open_suite(arguments, options, outputs, listener) as (session, tree):
            patch.check_target(session.case)
            suite = search_suite(session, tree, arguments, report)
            session.runner.finish()
        with keeping(lambda _: suite):
            if store:
                for group in suite.groups:
                    folder.save(store, as_result(group))
            if name := session.settings.write_patch:
                changes = [change for group in suite.groups for change in group.changes]
                session.journal.notice(patch.write(name, changes, session.journal.patches))
        return suite

    suite = _within(settings.get("time_limit"), search, Suite(status=Status.NARROWED))
    if suite.green:
        suite = replace(suite, green=fixing.with_fix(suite.green, project_folder(Path.cwd()), write=fix))
    if constraints:
        written = fixing.write_constraints(constraints, suite)
        if listener:
            listener(Notice(written))
    return suite


def sweep(
    script: PathLike,
    *,
    results: PathLike | None = "results",
    listener: Listener | None = None,
    **options: Any,
) -> Result:
    """Do what `firstbad sweep` does, as in `over=["peft>=0.6,<0.9"]`. The new sweep is `sweeps[-1]`."""
    case = load_case(Path(script), (), options)
    store = None if results is None else Path(results)
    if store:
        folder.load_for(store, case)  # a result that cannot be read should not wait for the sweep
        folder.check_writable(store)
    with real_session(case, store, listener) as session:
        result = sweep_case(session)
        if store:
            result = folder.save_for(store, case, with_sweep(folder.load_for(store, case), result))
        session.runner.finish()
    return result


def check(
    *scripts: PathLike, results: PathLike = "results", listener: Listener | None = None, **options: Any
) -> list[Checked]:
    """Do what `firstbad check` does. A case's own errors are not raised: they make it `broken`."""
    parse_options(options, "--{}")
    paths = list(map(Path, scripts)) or sorted(Path("repro_cases").glob("[!._]*.py"))
    if not paths:
        raise InputError("There are no cases in repro_cases/.", "Name the case files to check.")
    checked = []
    for path in paths:
        try:
            checked.append(_check_one(load_case(path, (), options), Path(results), listener))
        except UnreachableError as failure:
            checked.append(Checked(path.stem, "skipped", " ".join(str(failure).split())))
        except FirstbadError as failure:
            checked.append(Checked(path.stem, "broken", str(failure), error=failure))
    return checked


def shrink(
    script: PathLike,
    output: PathLike,
    *,
    results: PathLike | None = "results",
    listener: Listener | None = None,
    **options: Any,
) -> Shrunk:
    """Do what `firstbad shrink` does. `output` holds the smallest script so far at every moment."""
    case, store = load_case(Path(script), (), options), None if results is None else Path(results)
    check_shrinkable(case, Path(output))
    stored = folder.load_for(store, case) if store else None

    def search(asked: Case) -> Result:
        return run_case(asked, None if stored else store, listener)  # a stored answer may know more

    for result in results_to_try(case, stored, search):
        with real_session(as_found(case, result), store, listener) as session:
            shrunk = shrink_case(prepared(session), result, Path(output))
            session.runner.finish()
        if shrunk:
            return shrunk
    raise no_sides(result)


def _within(seconds: float | None, search: Callable[[], Answer], nothing: Answer) -> Answer:
    """Return the search's answer, or at the time limit what it knows."""
    try:
        with keeping(lambda stop: stop.known or replace(nothing, notes=(str(stop),))), time_limit(seconds):
            return search()
    except Stopped as stop:
        if not stop.at_limit:
            raise
        known: Answer = stop.known
        return known


def _check_one(case: Case, results: Path, listener: Listener | None) -> Checked:
    stored = folder.load_for(results, case)
    new = not (stored and was_searched(stored) and stored.status != Status.INCONCLUSIVE)
    if new or stored is None:
        stored = run_case(case, results, listener)
    if stored.status == Status.INCONCLUSIVE:
        raise InputError(" ".join(["Its search is inconclusive.", *stored.notes[:1]]))
    # The case's ends and `find` were for the first search. From here on the stored result leads.
    first = replace(case, settings=replace(case.settings, good=case.settings.good or stored.good))
    case = replace(case, settings=replace(case.settings, good=None, bad=None, find=None))
    with real_session(case, results, listener) as session:
        checked = check_case(prepared(session, first), stored)
        save_details(session.world.records, session.journal.details())
        if checked.result and checked.result != stored:
            try:
                checked = replace(checked, result=folder.save_for(results, case, checked.result))
            except folder.UnsavedError as failure:
                return replace(checked, reason=f"{checked.reason} {failure.cause}", error=failure)
        session.runner.finish()
    if new and checked.result and checked.state != "blind":
        return replace(checked, state="new", changes=checked.result.changes)
    return checked


def run_case(case: Case, results: Path | None, listener: Listener | None) -> Result:
    patch.check_target(case)
    stored = folder.load_for(results, case) if results else None
    if results:
        folder.check_writable(results)
    with ExitStack() as held:
        session = held.enter_context(real_session(case, results, listener))
        if results and not case.settings.metric:
            held.enter_context(frames.render_in_background())
        try:
            result = _with_stored(investigate(session, stored), stored)
        finally:
            save_details(session.world.records, session.journal.details())
        with keeping(lambda _: result):
            if results:
                result = folder.save_for(results, case, result)
            if name := case.settings.write_patch:
                session.journal.notice(patch.write(name, result.changes, session.journal.patches))
            if name := case.settings.write_repro:
                session.journal.notice(patch.write_repro(name, result, session.journal.repros))
            session.runner.finish()
            held.close()
    return result


def _with_stored(result: Result, stored: Result | None) -> Result:
    """Keep what `sweep` found and, if the script and the answer are the same, what `check` did."""
    if stored is None:
        return result
    is_same = stored.script == result.script and not disagreements(stored, result)
    return replace(result, sweeps=stored.sweeps, newest=result.newest or (stored.newest if is_same else None))
