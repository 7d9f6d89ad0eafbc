"""From two installs of a package to what differs inside them: the cause, or else leads."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from firstbad import events
from firstbad.cause.outline import MODULE
from firstbad.cause.suspects import suspects, with_commits
from firstbad.driver.bisection import recounted
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.ancestry import is_huge
from firstbad.driver.levels.cause import CauseSearch, runs_to_come, wants_cause
from firstbad.driver.levels.lines import with_revert
from firstbad.driver.levels.sides import NoCommit, place_sides, stamp_of
from firstbad.driver.levels.states import with_other_dependencies
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.envs.recipe import Untestable
from firstbad.errors import FirstbadError
from firstbad.git.addresses import is_remote, repository_among, web_address
from firstbad.observe.observation import Observation
from firstbad.observe.runner import installed
from firstbad.observe.shortcuts import FRESH
from firstbad.outcome import Outcome
from firstbad.result import Change, Check
from firstbad.search.repeats import NO_RUNS, Agreement
from firstbad.system.redact import redact

_OBSTACLES = (FirstbadError, NoCommit, Untestable, OSError, RecursionError)


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    change, subject, pair = finding.change, finding.subject, finding.pair
    assert change and subject
    stop_at = subject.stop_at
    # Whoever asked only which package and release does not want to wait for runs that only trace.
    hurried = stop_at == "release" and subject.required_by is not None
    wants_leads = pair.neighbours and not (change.commit or hurried)
    has_cause = bool(pair.passing) or (pair.neighbours and not change.commit)
    searches_cause = has_cause and wants_cause(session, subject)
    if not pair.other:
        return
    if searches_cause:
        session.journal.emit(events.Confirmed(change))
    project, found, search = (
        subject.project,
        None,
        CauseSearch(session, subject, _with_same_dependencies(session, pair)),
    )
    if wants_leads:
        change = _with_range(change, project, pair.sides)
    if searches_cause:
        with _optional(session, "The cause was not searched."):
            found = search.cause(change)
    if found:
        change = replace(change, cause=found.cause)
    if wants_leads and (found is None or found.cause.status == "unknown"):
        with _optional(session, "No suspects are listed."):
            change = _with_suspects(session, change, project, search)
    answer = finding.then(None, change=change, unreachable=finding.unreachable)
    try:
        answer = with_revert(session, answer, search)
    except _OBSTACLES as failure:
        answer = answer.checked(
            Check("revert", "not-made", f"It was not undone at the bad end. {_reason(failure)}")
        )
    further, expected = _further_runs(session, answer, search), runs_to_come(session, subject)
    pair, change = recounted(session, pair, answer.change or change, further, expected)
    yield replace(answer, pair=pair, change=change, between=Between.VALUES if searches_cause else None)


def _further_runs(session: Session, answer: Finding, search: CauseSearch) -> Agreement:
    """Count the real runs whose outcome the boundary foretold, unless the cause was in doubt.

    Without the culprit's lines, an install is as good as the passing side; with them, as the failing one.
    """
    if search.was_contradicted:
        return NO_RUNS
    cause = search.found.cause if search.is_done and search.found else None
    is_proven = bool(cause and cause.status == "proven")
    checks = (check for above in answer.lineage for check in above.checks)
    return Agreement(
        failures=int(bool(cause and cause.brings_failure)),
        passes=is_proven + _passed_anew(session, answer.undone),
        other_failures=int(any((check.name, check.outcome) == ("dependencies", "held") for check in checks)),
    )


def _passed_anew(session: Session, undone: Observation | None) -> bool:
    """Tell whether the bad end passed with the culprit reverted, in a run that was not picked for passing."""
    if not (
        undone and undone.recipe.put_back and undone.outcome == Outcome.PASS and undone.shortcuts <= FRESH
    ):
        return False
    return [installed(seen.recipe) for seen, _ in session.prober.observed].count(
        installed(undone.recipe)
    ) == 1


def _with_same_dependencies(session: Session, pair: Pair) -> Pair:
    """Give the failing side the passing side's, where its own may fail too: no cure would pass with those."""
    may_fail = pair.passing and (pair.passing.of_own_day or not pair.neighbours)
    if not (pair.passing and may_fail and session.certainty.steady):
        return pair
    seen = with_other_dependencies(session, pair.failing, pair.failing.recipe.pins | pair.passing.recipe.pins)
    return replace(pair, failing=seen) if seen.outcome == Outcome.FAILURE else pair


@contextlib.contextmanager
def _optional(session: Session, otherwise: str) -> Iterator[None]:
    """Turn an obstacle within the block into a note, since the answer stands without that work."""
    try:
        yield
    except _OBSTACLES as failure:
        session.journal.note(f"{otherwise} {_reason(failure)}")


def _reason(failure: Exception) -> str:
    return redact(str(getattr(failure, "cause", None) or getattr(failure, "reason", failure)))


def _with_suspects(session: Session, change: Change, project: Project, search: CauseSearch) -> Change:
    journal, finder = session.journal, search.finder
    listed = suspects(finder.comparison, finder.ranking)
    if not finder.ranking.is_traced:
        journal.note("The run was not traced, so the list of suspects may hold functions that did not run.")
    elif all(suspect.function == MODULE for suspect in listed):
        where = "module-level code, compiled code or data" if listed else "compiled code or data"
        journal.note(f"No Python function that ran differs between the releases; look at {where}.")
    if (
        project.repository
        and change.commit_range
        and all(map(project.repository.resolve, change.commit_range))
    ):
        listed = with_commits(listed, project.repository, change.commit_range)
        journal.commits |= project.repository.describe({sha for suspect in listed for sha in suspect.commits})
    return replace(change, suspects=tuple(listed))


def _with_range(change: Change, project: Project, sides: list[Observation]) -> Change:
    """The releases' commits, and where to read about them."""
    session = project.session
    with _optional(session, "No commit range is given."):
        old, new = (stamp_of(project, side) for side in sides)
        if old and new and old != new:
            change = replace(change, commit_range=(old, new))
    with _optional(session, "The history was not read."):
        change = _from_history(change, project, sides)
    with _optional(session, "The commits have no links."):
        if change.commit_range and not change.repository:
            change = replace(change, repository=_web_page(project, sides[-1]))
    return change


def _from_history(change: Change, project: Project, sides: list[Observation]) -> Change:
    """Add the range of commits to a change.

    Only history that is at hand, or the range alone: a clone can cost more than the whole search.
    """
    was_open, repo = project.repository, project.session.settings.repo
    repository = was_open or (project.open(repo) if repo and not is_remote(repo) else None)
    if repository is None:
        return _from_range(change, project, sides)
    stamped = [sha for stamp in change.commit_range or () if (sha := repository.resolve(stamp))]
    try:
        old, new = stamped if len(stamped) == 2 else (side.sha for side in place_sides(project, sides))
    except NoCommit:
        project.repository = was_open  # `--repo` may be meant for another package
        return change
    return change if old == new else replace(change, commit_range=(old, new), repository=project.web_page())


def _from_range(change: Change, project: Project, sides: list[Observation]) -> Change:
    """Fetch only the range of a package that was too large to be cloned."""
    if project.session.settings.stop_at in ("release", "commit") or not is_huge(project, sides[-1]):
        return change
    old, new = change.commit_range or (side.name for side in sides)
    return replace(change, commit_range=project.open_range(old, new), repository=project.web_page())


def _web_page(project: Project, side: Observation) -> str | None:
    settings = project.session.settings
    given = web_address(settings.repo or "") if settings.package == project.name else None
    return given or project.address or web_address(repository_among(project.contents(side.recipe).urls) or "")
