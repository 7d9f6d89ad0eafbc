"""`--prepare`: a script runs once at the good end, and every probe finds the files that it wrote."""

from dataclasses import replace
from pathlib import PurePosixPath

from firstbad.cases.case import Case, read_prepare_script
from firstbad.driver.ends.bundled import with_bundled
from firstbad.driver.ends.plan import Plan, plan_case
from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.observe.criterion import Difference
from firstbad.observe.observation import Observation
from firstbad.observe.program import DEFAULT_TIMEOUT, PREPARED_BYTES, Preparation
from firstbad.observe.shortcuts import REAL, Shortcut
from firstbad.outcome import Outcome
from firstbad.probe.workdir import with_files, with_script
from firstbad.store.cache import digest


def needs_preparing(session: Session) -> bool:
    return bool(session.settings.prepare and not session.prober.program.prepared)


def prepared(session: Session, case: Case | None = None) -> Session:
    """Return the session whose probes have the prepared files. Plan only with that one.

    `case` gives the good end, if the session's own case has lost it.
    """
    if not needs_preparing(session):
        return session
    case, program = case or session.case, session.prober.program
    if not case.settings.good:
        raise InputError("--prepare needs a good end to run its script at.", "Add --good.")
    name, source = read_prepare_script(case)
    session.journal.stage(f"Running {name} at the good end")
    planning = replace(session, case=case).noting()
    files = _written(name, case, _run(planning, plan_case(planning), name, source))
    workdir = with_files(program.workdir, files)
    program = replace(program, workdir=workdir, prepared=digest([(n, workdir.mark(n)) for n in files]))
    world, prober = replace(session.world, workdir=workdir), replace(session.prober, program=program)
    return replace(session, world=world, prober=prober)


def _run(session: Session, plan: Plan, name: str, source: str) -> Observation:
    """Run the script at the good end, installed as a search would install it."""
    settings = replace(session.settings, match=None, metric=None, compare=False, ranks=None)
    settings = replace(settings, timeout=max(settings.timeout or 0, DEFAULT_TIMEOUT))
    case = replace(session.case, script=name, source=source, command=(), settings=settings)
    # With nothing to compare, any error is another failure, for which the end's own dependencies are tried.
    program = Preparation(case, with_script(session.prober.program.workdir, name, source))
    prober = session.asking(program, Difference(source)).prober
    stored = session.shortcuts.granted & {Shortcut.STORED} if session.runner.continued else REAL

    bad = next(filter(None, (session.runner.resolved(attempt.recipe) for attempt in plan.attempts)), None)
    if bad is None:
        raise InputError(
            f"{name} was not run: the bad end, whose dependencies it gets, cannot be installed.",
            "Run without --prepare to see why.",
        )
    assert plan.good
    seen = prober.once(plan.good(bad), "end", stored)
    fuller = None if seen.outcome == Outcome.PASS else with_bundled(session, plan, [seen])
    return _run(*fuller, name, source) if fuller else seen


def _written(name: str, case: Case, seen: Observation) -> dict[str, bytes]:
    """Return the files that a run wrote, but for bytecode and the case's own script."""
    if seen.outcome != Outcome.PASS:
        lacks_a_package = "No module named" in seen.error
        raise InputError(
            f"{name}, the script of --prepare, does not pass at the good end: {seen}.",
            "Name the package that it needs with --with."
            if lacks_a_package
            else "Correct it, or choose another --good.",
        )
    if seen.run.too_large:
        raise InputError(
            f"{name} writes more than {PREPARED_BYTES // 2**20} MiB ({seen.run.too_large[0]}).",
            "Save something smaller, or run it yourself and read the files by their full paths.",
        )
    files = {
        path: content
        for path, content in seen.run.kept.items()
        if path != case.script and "__pycache__" not in PurePosixPath(path).parts
    }
    if all(path.endswith("/") for path in files):
        raise InputError(
            f"{name}, the script of --prepare, wrote no file in its working folder.",
            "Save under a relative path: what it writes elsewhere reaches no other run.",
        )
    return files
