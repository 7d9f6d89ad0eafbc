"""From a case to its ends as candidates, before anything is run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from firstbad.driver.ends.question import ends_are_environments, package_of, requirements_of
from firstbad.driver.ends.snapshots import read_snapshot, snapshot_attempts, snapshot_candidate
from firstbad.driver.ends.versions import End, default_bad, line_up, read_end, release_at
from firstbad.driver.interpreter import choose_pythons, earliest_moment
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject, read_patches
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.git.addresses import is_remote
from firstbad.git.client import local_git_folder
from firstbad.index.config import pip_only_index
from firstbad.observe.observation import Candidate
from firstbad.versions.moments import shifted
from firstbad.versions.requirements import exact_version, name_of, without


@dataclass(frozen=True)
class Plan:
    attempts: Iterable[Candidate]  # ways to install the bad end, best first
    good: Callable[[Recipe], Candidate] | None = None  # the good end, with the bad one's pins held
    subject: Subject | None = None
    line: tuple[str, ...] = ()
    on_python: Callable[[str], Iterable[Candidate]] = lambda python: ()  # more attempts, if it does not fail
    is_guess: bool = False  # then a bad end that passes is believed at once


def check_case(session: Session) -> None:
    """Check the case's patches and repository, so that a mistyped path is reported before any search."""
    read_patches(session.case)
    if (repo := session.settings.repo) and not is_remote(repo):
        local_git_folder(repo, session.case.folder_of("repo"))
    if not session.world.indexes.extra and (warning := pip_only_index()):
        session.journal.notice(warning)


def plan_case(session: Session) -> Plan:
    """Plan how to install the ends.

    Releases and commits as ends mean one package. Days, pinned files or nothing at all mean any.
    """
    requirements = requirements_of(session)
    if not ends_are_environments(session) and (package := package_of(session)):
        return _plan_package(session, package)
    return plan_environments(session, requirements)


def plan_sole_package(session: Session) -> Plan | None:
    settings, requirements = session.settings, requirements_of(session)
    if settings.good or settings.bad or len(requirements) != 1:
        return None
    return _plan_package(session, name_of(requirements[0]))


def plan_environments(session: Session, requirements: tuple[str, ...]) -> Plan:
    python = session.settings.python
    bad = read_snapshot(session, "bad", python)
    good = read_snapshot(session, "good", python) if session.settings.good else None
    files = [end for end in (bad, good) if end and end.file]
    if not (requirements or files or bad.python or (good and good.python)):
        raise InputError("The script has no requirements to search.", "Name them with --with or --package.")
    _reject_unrelated_package(session, requirements)
    for name in map(name_of, without(requirements, bad.pins)):
        if not any("@" in line for line in requirements if name_of(line) == name):
            session.world.catalog.require(name)
    requirements = requirements or tuple(files[0].pins if files else ())

    def good_for(recipe: Recipe) -> Candidate:
        end = read_snapshot(session, "good", recipe.python)
        return snapshot_candidate(session, end, requirements, recipe.python, held=recipe.pins)

    def on_python(python: str) -> list[Candidate]:
        return [] if bad.file else [snapshot_candidate(session, bad, requirements, python, {})]

    attempts = snapshot_attempts(session, bad, good, requirements)
    return Plan(attempts, good_for if good else None, on_python=on_python)


def _reject_unrelated_package(session: Session, requirements: tuple[str, ...]) -> None:
    """Refuse to take the checkout's package from an index that may have another project of that name.

    Days and pinned files install from the index, where the checkout's name may be somebody else's.
    """
    checkout = session.world.repositories.checkout()
    by_name = [name_of(line) for line in requirements if not exact_version(line) and "@" not in line]
    if checkout and checkout.project in by_name and not open_project(session, checkout.project).releases:
        raise InputError(
            f"No index has releases of {checkout.project} that were made from this checkout.",
            "Give its commits as ends, as in --good v1.0 --bad HEAD, or use firstbad tests.",
        )


def open_project(session: Session, name: str) -> Project:
    ends = [end for end in (session.settings.good, session.settings.bad) if end]
    # Between two known releases, nothing that was published since can matter.
    return Project.known(session, name, ends if len(ends) == 2 and session.settings.find != "both" else ())


def _plan_package(session: Session, package: str) -> Plan:
    settings, project = session.settings, open_project(session, package)
    bad = read_end(project, settings.bad or default_bad(project))
    good = read_end(project, settings.good) if settings.good else None
    if good and good.name == bad.name and not settings.bad and project.is_local:
        bad = read_end(project, "HEAD")  # the newest release works, so the question is about what came since
    if good and good.name == bad.name:
        raise InputError(
            f"Both ends are {package} {bad.name}.", "Give two different ends with --good and --bad."
        )
    line, subject = line_up(project, good, bad), Subject.of(project, requirements_of(session))
    good_for = (lambda recipe: subject.holding(recipe).candidate(good.name)) if good else None

    def on_python(python: str) -> list[Candidate]:
        """Return the attempts on another Python, for a release only.

        A commit would have to be built again for each.
        """
        return _on_its_days(subject, bad, python)[:2] if bad.name in project.by_version else []

    return Plan(attempts_at(subject, bad, good), good_for, subject, line, on_python)


def attempts_at(subject: Subject, bad: End, good: End | None) -> list[Candidate]:
    """Ways to install the bad end, best first."""
    project, session = subject.project, subject.session
    ends = [end.name for end in (bad, good) if end]
    since = min((date for name in ends if (date := project.date(name))), default=None)
    if since and not good and session.settings.find != "fix":
        since = shifted(since, days=-365)  # the search will step back
    needed = [release for name in ends if (release := release_at(project, name))]
    pythons = choose_pythons(session, needed, since)
    if attempts := [attempt for python in pythons for attempt in _on_its_days(subject, bad, python)]:
        return attempts
    raise InputError(
        f"{project.name} {bad.name} has no file for Python {' or '.join(pythons)} on this platform.",
        "Choose another Python with --python, or another end.",
    )


def _on_its_days(subject: Subject, bad: End, python: str) -> list[Candidate]:
    """Return the bad end on each day that is worth trying.

    As of its last day as the newest, today, and as it came out: a dependency may have been fixed since.
    """
    session, release = subject.session, subject.project.by_version.get(bad.name)
    days = [None if bad.moving and not session.settings.as_of else subject.own_day(bad.name)]
    if not session.settings.as_of:
        days.append(None)
        if release and release.uploaded:
            days.append(max(shifted(release.uploaded, seconds=1), earliest_moment(session)))
    candidate = subject.on(python, None).candidate(bad.name)
    dated = (replace(candidate, recipe=replace(candidate.recipe, as_of=day)) for day in dict.fromkeys(days))
    return [] if candidate.unfit else list(dated)
