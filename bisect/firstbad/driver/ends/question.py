"""What a case leaves unsaid: its requirements, and which package it is about."""

import ast
from collections.abc import Sequence

from firstbad.cases.case import parse_source
from firstbad.cases.imports import imported_packages
from firstbad.driver.ends.snapshots import names_an_environment
from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.git.checkouts import project_name
from firstbad.observe.observation import Undecided
from firstbad.versions.requirements import exact_version, name_of


def requirements_of(session: Session) -> tuple[str, ...]:
    case, package = session.case, session.settings.package
    if package and package not in map(name_of, case.dependencies):
        return (*case.dependencies, package)
    if case.dependencies or not case.script:
        return case.dependencies
    if parse_source(case.source) is None:
        try:
            ast.parse(case.source)
        except (SyntaxError, ValueError) as error:
            raise Undecided(f"The script itself is broken: SyntaxError: {error}.") from None
    if guessed := imported_packages(case):
        session.journal.notice(
            f"The script declares no requirements; from its imports: {', '.join(guessed)}."
        )
    return guessed


def likely_package(session: Session, requirements: Sequence[str]) -> str:
    """The one whose checkout is at hand, or else the only one that is free to move."""
    repo = session.settings.repo
    checkout = (
        project_name(session.case.folder_of("repo") / repo) if repo else session.world.repositories.here()
    )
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


def ends_are_environments(session: Session) -> bool:
    given = [option for option in ("good", "bad") if getattr(session.settings, option)]
    return bool(given) and all(names_an_environment(session, option) for option in given)


def package_of(session: Session) -> str | None:
    """The package that the case names, or whose releases its ends are."""
    settings = session.settings
    if settings.package or ends_are_environments(session):
        return settings.package
    if not (settings.good or settings.bad):  # then only a checkout that no index has leaves no doubt
        own = session.world.repositories.here()
        needed = own and own in map(name_of, requirements_of(session))
        return own if own and needed and not session.world.catalog.releases(own) else None
    return likely_package(session, requirements_of(session))
