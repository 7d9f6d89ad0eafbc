"""A whole search: ends -> package -> release -> commit -> confirmation -> result."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.case import parse_source
from firstbad.driver.blame import follow
from firstbad.driver.environments import NeverPassed, names_an_environment, search_environments
from firstbad.driver.imports import imported_packages
from firstbad.driver.meter import Meter
from firstbad.driver.package import Findings, search_package
from firstbad.driver.prober import Prober, likeliest
from firstbad.driver.record import blank_result
from firstbad.driver.releases import Finding
from firstbad.driver.session import Session
from firstbad.driver.subject import read_patches
from firstbad.driver.terms import Candidate, Misled, Verdict
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.history.addresses import is_remote
from firstbad.history.checkouts import project_name
from firstbad.history.git import local_git_folder
from firstbad.indexes import pip_only_index
from firstbad.outcome import Direction, Outcome, Status
from firstbad.requirements import exact_version, name_of, pinned, without
from firstbad.result import Change, Result


def new_prober(session: Session) -> Prober:
    return Meter(session, session.settings.metric) if session.settings.metric else Prober(session)


def investigate(session: Session, stored: Result | None = None) -> Result:
    """`stored` is this case's last result, whose commits still stand if the repository is out of reach."""
    _check_paths(session)
    prober, journal = new_prober(session), session.journal
    if not session.indexes.extra and (warning := pip_only_index()):
        journal.notice(warning)
    lessons: list[str] = []
    while True:
        try:
            return _result(prober, _search(prober), stored)
        except Misled as mistake:
            dropped = likeliest(mistake.shortcuts)
            session.shortcuts -= dropped
            prober.doubt = True
            lessons.append(
                f"A real run of {mistake.label} disagreed with a {' and '.join(sorted(dropped))} one."
            )
            journal.notice(f"{lessons[-1]} Searching again without that shortcut.")
            journal.notes[:] = lessons
        except Verdict as verdict:
            journal.notes.insert(0, verdict.reason)
            return blank_result(prober, verdict.status)


def _search(prober: Prober) -> Findings:
    """Releases and commits as ends mean one package. Days, pinned files or nothing at all mean any."""
    session, settings = prober.session, prober.session.settings
    given = [option for option in ("good", "bad") if getattr(settings, option)]
    whole = [option for option in given if names_an_environment(session, option)]
    requirements = _requirements(session)
    if given != whole or (settings.package and not given):
        return search_package(prober, settings.package or _likely_package(session, requirements))
    try:
        return search_environments(prober, requirements)
    except NeverPassed:
        if given or len(requirements) != 1:
            raise
        return search_package(prober, name_of(requirements[0]))  # where did it appear, then?


def _result(prober: Prober, findings: Findings, stored: Result | None) -> Result:
    found = list(follow(prober, findings.found))
    changes = tuple(_with_stored_commit(prober.session, each, stored) for each in found)
    deepest = [change.commit or change.release for change in changes]
    if any(boundary and boundary.after is None for boundary in deepest):
        status = Status.NARROWED
    elif findings.unfixed and (not changes or prober.session.settings.find == "fix"):
        status = Status.UNFIXED
    else:
        status = Status.FOUND
    if findings.unfixed:
        prober.session.journal.note("No later release passes.")
    followed = any(finding.follow for finding in findings.found)
    workaround = _tried_workaround(prober, findings, changes) if followed else _known_workaround(found)
    return replace(
        blank_result(prober, status), changes=changes, newest=findings.newest, workaround=workaround
    )


def _with_stored_commit(session: Session, finding: Finding, stored: Result | None) -> Change:
    change = finding.change
    assert change
    for old in stored.changes if stored and finding.unreachable else ():
        if old.commit and (old.package, old.direction, old.release) == (
            change.package,
            change.direction,
            change.release,
        ):
            session.journal.note("The commit is from an earlier search, which found the same releases.")
            return old
    return change


def _known_workaround(found: Sequence[Finding]) -> str | None:
    """The newest release that passed beside a boundary, with no help from other dependencies."""
    working = [each.passing for each in found if each.passing and not each.passing.of_own_day]
    return f"{working[-1].recipe.package}=={working[-1].name}" if working else None


def _tried_workaround(prober: Prober, findings: Findings, changes: Sequence[Change]) -> str | None:
    """A requirement that makes the bad end pass."""
    bad = findings.ends.bad.recipe
    for change in changes:
        release = change.release
        if not release or not release.after or release.before in (None, "absent"):
            continue
        if release.after == "absent":
            requirement = f"{change.package}=={release.before}"
        else:
            requirement = (
                f"{change.package}{'>=' if change.direction == Direction.FIXED else '<'}{release.after}"
            )
        # The rest stays as it was, unless the requirement forces a move; what the case pins may not move.
        fixed = [
            line
            for line in prober.session.case.dependencies
            if exact_version(line) and line in pinned(bad.versions)
        ]
        others = without([*bad.versions, *fixed], [change.package])
        recipe = Recipe(bad.python, bad.indexes, (*others, requirement), pins=bad.versions)
        if prober.observe(Candidate(requirement, "packages", recipe), "workaround").outcome == Outcome.PASS:
            return requirement
    return None


def _requirements(session: Session) -> tuple[str, ...]:
    case, package = session.case, session.settings.package
    if package and package not in map(name_of, case.dependencies):
        return (*case.dependencies, package)
    if case.dependencies or not case.script:
        return case.dependencies
    if parse_source(case.source) is None:
        try:
            ast.parse(case.source)
        except (SyntaxError, ValueError) as error:
            raise Verdict(
                Status.INCONCLUSIVE, f"The script itself is broken: SyntaxError: {error}."
            ) from None
    if guessed := imported_packages(case):
        session.journal.notice(
            f"The script declares no requirements; from its imports: {', '.join(guessed)}."
        )
    return guessed


def _likely_package(session: Session, requirements: Sequence[str]) -> str:
    """The one whose checkout is at hand, or else the only one that is free to move."""
    repo = session.settings.repo
    checkout = project_name(session.case.folder_of("repo") / repo if repo else Path.cwd())
    if checkout and (
        repo or session.case.command or checkout in map(name_of, requirements) or not requirements
    ):
        return checkout
    return _sole_package(requirements)


def _sole_package(requirements: Sequence[str]) -> str:
    free = [line for line in requirements if not exact_version(line)] or requirements
    if len(names := set(map(name_of, free))) != 1:
        raise InputError(
            "An end is a release or a commit, but of which package?",
            "Name it with --package, or give dates or pinned files as both ends.",
        )
    return names.pop()


def _check_paths(session: Session) -> None:
    """A mistyped path should not wait until the releases have been searched."""
    read_patches(session)
    if (repo := session.settings.repo) and not is_remote(repo):
        local_git_folder(repo, session.case.folder_of("repo"))
