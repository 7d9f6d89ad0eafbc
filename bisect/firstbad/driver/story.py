"""A whole search: ends -> package -> release -> commit -> confirmation -> result."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.driver.blame import follow
from firstbad.driver.environments import NeverPassed, search_environments
from firstbad.driver.package import Findings, search_package
from firstbad.driver.question import ends_are_environments, package_of, requirements_of
from firstbad.driver.record import blank_result
from firstbad.driver.releases import Finding
from firstbad.driver.subject import read_patches
from firstbad.envs.recipe import Recipe
from firstbad.history.addresses import is_remote
from firstbad.history.git import local_git_folder
from firstbad.indexes import pip_only_index
from firstbad.observe.meter import Meter
from firstbad.observe.prober import Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import Candidate, Misled, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.requirements import exact_version, name_of, pinned, without
from firstbad.result import Change, Result


def investigate(session: Session, stored: Result | None = None) -> Result:
    """`stored` is this case's last result, whose commits still stand if the repository is out of reach."""
    _check_paths(session)
    metric, journal = session.settings.metric, session.journal
    prober = Meter(session, metric) if metric else Prober(session)
    if not session.indexes.extra and (warning := pip_only_index()):
        journal.notice(warning)
    lessons: list[str] = []
    while True:
        try:
            return _result(prober, _search(prober), stored)
        except Misled as mistake:
            dropped = " and ".join(sorted(prober.distrust(mistake)))
            lessons.append(f"A real run of {mistake.label} disagreed with a {dropped} one.")
            journal.notice(f"{lessons[-1]} Searching again without that shortcut.")
            journal.notes[:] = lessons
        except Verdict as verdict:
            journal.notes.insert(0, verdict.reason)
            if lessons and "--flaky" not in verdict.reason:
                journal.note("If the failure shows only in some runs, pass --flaky.")
            return blank_result(prober, verdict.status)


def _search(prober: Prober) -> Findings:
    """Releases and commits as ends mean one package. Days, pinned files or nothing at all mean any."""
    session, settings = prober.session, prober.session.settings
    requirements = requirements_of(session)
    if not ends_are_environments(session) and (package := package_of(session)):
        return search_package(prober, package)
    try:
        return search_environments(prober, requirements)
    except NeverPassed:
        if settings.good or settings.bad or len(requirements) != 1:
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
        else:  # no `>=`, which would admit later releases that were not run
            relation = "==" if change.direction == Direction.FIXED else "<"
            requirement = f"{change.package}{relation}{release.after}"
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


def _check_paths(session: Session) -> None:
    """A mistyped path should not wait until the releases have been searched."""
    read_patches(session)
    if (repo := session.settings.repo) and not is_remote(repo):
        local_git_folder(repo, session.case.folder_of("repo"))
