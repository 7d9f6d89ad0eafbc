"""Below the cause: the operator, its source and its commits, and the module where the numbers part."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.findings import Finding, Pair
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.values import leads
from firstbad.driver.values.inspector import Inspector
from firstbad.driver.values.operator import OperatorSearch, has_tensors
from firstbad.envs.installed import is_compiled
from firstbad.envs.recipe import Untestable
from firstbad.errors import OutsideError
from firstbad.git.native import touching
from firstbad.observe.criterion import Difference
from firstbad.result import Cause, Change, Divergence
from firstbad.store.cache import digest

_MOST_CANDIDATES = 20


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    change, subject, pair = finding.change, finding.subject, finding.pair
    assert change and subject
    try:
        if has_tensors(session, pair):
            change = _with_operator(session, subject, pair, change)
            change = _with_divergence(session, pair, change)
        change = _with_candidates(session, subject, pair, change)
    except (OutsideError, Untestable) as failure:
        reason = failure.reason if isinstance(failure, Untestable) else failure.cause
        session.journal.note(f"The search for the operator stopped. {reason}")
    if change != finding.change:
        yield finding.then(None, change=change, unreachable=finding.unreachable)


def _is_in_python(cause: Cause | None) -> bool:
    return bool(cause and cause.parts and not any(is_compiled(part.file) for part in cause.parts))


def _with_operator(session: Session, subject: Subject, pair: Pair, change: Change) -> Change:
    has_compiled_code = any(map(is_compiled, subject.project.install(pair.failing.recipe).hashes))
    search, runs = OperatorSearch(session, pair), session.runner.runs
    shown = search.find(may_differ=has_compiled_code and not _is_in_python(change.cause))
    if shown is None:
        for doubt in search.doubts[:1]:
            session.journal.note(f"No operator is named. {doubt}")
        return change
    cause = change.cause or Cause("unknown", reason="nothing passes")
    if not cause.parts and has_compiled_code and (shown.operator.differs or not pair.passing):
        cause, change = replace(cause, status="compiled", reason=""), replace(change, suspects=())
    assert pair.other
    other = f"{'passes' if shown.operator.differs else 'also'} with {pair.other.candidate.label}"
    title = f"# This fails with {pair.failing.candidate.label}, and {other}.\n"
    session.journal.repros[key := digest(shown.repro)] = title + shown.repro
    shown = search.located(shown)
    operator, source = replace(shown.operator, repro=key), shown.source
    runs = cause.runs + session.runner.runs - runs
    return replace(
        change, cause=replace(cause, call=shown.call.name, operator=operator, source=source, runs=runs)
    )


def _with_divergence(session: Session, pair: Pair, change: Change) -> Change:
    is_about_values = (
        isinstance(session.prober.criterion, Difference) or "assert" in pair.failing.error.lower()
    )
    if not (pair.passing and is_about_values):
        return change
    call, operator = (change.cause.call, change.cause.operator) if change.cause else (None, None)
    found = _among_modules(session, pair) if not operator or operator.module else None
    if not found and call and operator and operator.passing:
        found = Divergence(call, "operator", operator.passing, operator.failing)
    return replace(change, divergence=found)


def _among_modules(session: Session, pair: Pair) -> Divergence | None:
    from firstbad.values.divergence import Sampled, first_divergence  # numpy is slow to import

    assert pair.passing
    session.journal.stage("Comparing the outputs of the modules")
    inspector, sampled = Inspector(session), list[Sampled]()
    for number, side in enumerate((pair.passing, pair.failing, pair.passing)):
        if number == 2 and not first_divergence(*sampled):
            return None
        answer = inspector.watching(side, "modules", number=number)
        sampled.append(replace(answer.read(Sampled), data=answer.data))
        if not (sampled[-1].calls and inspector.ends_alike(answer, side)):
            return None
    passing, failing, again = sampled
    if unsteady := first_divergence(passing, again):
        session.journal.note(f"Modules were not compared: {unsteady.name} differs between two passing runs.")
        return None
    return first_divergence(passing, failing)


def _with_candidates(session: Session, subject: Subject, pair: Pair, change: Change) -> Change:
    cause, project, release = change.cause, subject.project, change.release
    if not (cause and project.repository) or cause.status == "unknown" or _is_in_python(cause):
        return change
    ends = change.commit_range or (
        release and [project.placed.get(v or "") for v in (release.before, release.after)]
    )
    span = [sha for end in ends or () if end and (sha := project.history.resolve(end))]
    if len(span) != 2:
        return change
    known = leads.to_compiled_code(session, pair.sides, cause.source)
    candidates = tuple(touching(project.history, span[1], span[:1], known))[:_MOST_CANDIDATES]
    session.journal.commits |= project.history.describe(candidates)
    return replace(change, cause=replace(cause, candidates=candidates))
