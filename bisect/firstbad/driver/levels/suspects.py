"""Leads, where two releases enclose a change and the commits between them are not run."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.cause.functions import MODULE
from firstbad.cause.leads import Witnessed, rank, with_commits
from firstbad.driver.findings import Pair
from firstbad.driver.levels.sides import NoCommit, place_sides, stamp_of
from firstbad.driver.session import Session
from firstbad.driver.subject import Project
from firstbad.envs.recipe import Untestable
from firstbad.errors import FirstbadError
from firstbad.git.addresses import is_remote, repository_among, web_address
from firstbad.observe.observation import Observation
from firstbad.result import Change, Suspect


def with_leads(session: Session, change: Change, project: Project, pair: Pair) -> Change:
    """The change with its commit range and its suspects, as far as they can be had."""
    assert pair.other
    before, after = pair.sides
    with _optional(project, "No suspects are listed."):
        works, fails = map(session.prober.traced, (pair.other, pair.failing))
        change = replace(change, suspects=tuple(_suspects(project, works, fails)))
    with _optional(project, "No commit range is given."):
        old, new = (stamp_of(project, side) for side in (before, after))
        if old and new and old != new:
            change = replace(change, commit_range=(old, new))
    with _optional(project, "The history was not read."):
        change = _with_history(change, project, [before, after])
    with _optional(project, "The commits have no links."):
        if change.commit_range and not change.repository:
            change = replace(change, repository=_web_page(project, after))
    return change


@contextlib.contextmanager
def _optional(project: Project, otherwise: str) -> Iterator[None]:
    """The answer stands without its leads."""
    try:
        yield
    except (FirstbadError, NoCommit, Untestable, OSError, RecursionError) as failure:
        reason = getattr(failure, "cause", None) or getattr(failure, "reason", failure)
        project.session.journal.note(f"{otherwise} {reason}")


def _suspects(project: Project, works: Observation, fails: Observation) -> list[Suspect]:
    journal, read, sides = project.session.journal, project.session.runner.read, (works, fails)
    frames = fails.run.raised.frames if fails.run.raised else ()
    ran = {path for side in sides for path in (*(side.trace or ()), *side.run.imported)}
    paths = sorted(path for path in ran | {file for file, _, _ in frames} if path.endswith(".py"))
    suspects = rank(
        Witnessed(read(works.recipe, paths), works.trace or {}),
        Witnessed(read(fails.recipe, paths), fails.trace or {}, frames),
        fails.error.partition(": ")[2],
        project.session.case.source,
    )
    if all(side.trace is None for side in sides):
        journal.note("The script was not traced, so the list of suspects may lack functions that it ran.")
    elif all(suspect.function == MODULE for suspect in suspects):
        where = "module-level code, compiled code or data" if suspects else "compiled code or data"
        journal.note(f"No Python function that the script ran differs between the releases; look at {where}.")
    return suspects


def _with_history(change: Change, project: Project, sides: Sequence[Observation]) -> Change:
    """Only history that is at hand: a clone can cost more than the whole search."""
    session, was_open = project.session, project.repository
    repo = session.settings.repo
    repository = was_open or (project.open(repo) if repo and not is_remote(repo) else None)
    if repository is None:
        return change
    stamped = [sha for stamp in change.commit_range or () if (sha := repository.resolve(stamp))]
    try:
        old, new = stamped if len(stamped) == 2 else (side.sha for side in place_sides(project, sides))
    except NoCommit:
        project.repository = was_open  # `--repo` may be meant for another package
        return change
    if old == new:
        return change
    suspects = with_commits(change.suspects, repository, old, new)
    session.journal.commits |= repository.describe({sha for each in suspects for sha in each.commits})
    return replace(change, commit_range=(old, new), suspects=tuple(suspects), repository=project.web_page())


def _web_page(project: Project, side: Observation) -> str | None:
    settings = project.session.settings
    given = web_address(settings.repo or "") if settings.package == project.name else None
    return given or project.address or web_address(repository_among(project.contents(side.recipe).urls) or "")
