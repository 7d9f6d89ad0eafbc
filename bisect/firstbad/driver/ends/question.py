"""What a case leaves unsaid: its requirements, and which package it is about."""

from collections.abc import Sequence

from firstbad.cases.case import parse_source
from firstbad.cases.imports import every_import, imports_of, likely_packages
from firstbad.driver.ends.snapshots import names_an_environment
from firstbad.driver.interpreter import choose_pythons
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.index.providers import find_providers
from firstbad.index.releases import as_version, find_release
from firstbad.observe.observation import Undecided
from firstbad.system import syntax
from firstbad.versions.requirements import exact_version, name_of


def requirements_of(session: Session) -> tuple[str, ...]:
    """Return the case's requirements and, unless its header lists them, those that its imports need."""
    case, package = session.case, session.settings.package
    stated = case.dependencies
    if package and package not in map(name_of, stated):
        stated += (package,)
    if case.complete or case.settings.no_deps or not case.script:
        return stated
    if not stated and parse_source(case.source) is None:
        try:
            syntax.parse(case.source)
        except (SyntaxError, ValueError) as error:
            raise Undecided(f"The script itself is broken: SyntaxError: {error}.") from None
    return stated + _imported(session, set(map(name_of, stated)))


def _imported(session: Session, stated: set[str]) -> tuple[str, ...]:
    """A checkout's modules come from the checkout, and any other from a package whose files hold it."""
    world, checkout = session.world, session.world.repositories.checkout()
    own = {
        imported
        for imported in every_import(session.case.source)
        if checkout and imported.parts[0] in checkout.modules
    }
    wanted = [imported for imported in imports_of(session.case) if imported not in own]
    found = find_providers(
        wanted, world.catalog, world.wheels, declared=stated, offline=world.indexes.offline
    )
    guessed = tuple(sorted({*found.packages, *([checkout.project] if checkout and own else [])} - stated))
    if guessed:
        lead = "The script also needs," if stated else "The script declares no requirements;"
        session.journal.notice(f"{lead} from its imports: {', '.join(guessed)}.")
    if found.left and not (stated or guessed or session.settings.repo or ends_are_environments(session)):
        first = next(imported for imported in wanted if imported.module in found.left)
        raise InputError(
            f"No index has a package named {next(iter(likely_packages(first)))} with {first.module} in it.",
            "Name its package with --with, its index with --index, or its clone with --repo.",
        )
    if found.left:
        session.journal.notice(f"No package was shown to provide {', '.join(found.left)}; --with adds one.")
    return guessed


def likely_package(session: Session, requirements: Sequence[str]) -> str:
    """Return the package whose checkout is here, or else the one that has the ends among its releases."""
    checkout, names = session.world.repositories.checkout(), list(map(name_of, requirements))
    if checkout and (session.settings.repo or session.case.command or checkout.project in names or not names):
        return checkout.project
    free = {name_of(line) for line in requirements if not exact_version(line)} or set(names)
    fitting = _having_the_ends(session, free) or _having_the_ends(session, set(names) - free)
    fitting = fitting or _having_the_ends(session, _dependencies(session, requirements) - set(names)) or free
    if len(fitting) != 1:
        raise InputError(
            "An end is a release or a commit, but of which package?"
            + f" It fits {' and '.join(sorted(fitting))}." * (fitting is not free),
            "Name it with --package, or give dates or pinned files as both ends.",
        )
    return fitting.pop()


def _versions(session: Session) -> list[str]:
    """The ends that read like releases."""
    return [
        end for end in (session.settings.good, session.settings.bad) if end and "." in end and as_version(end)
    ]


def _having_the_ends(session: Session, names: set[str]) -> set[str]:
    versions = _versions(session)
    pages = session.world.catalog.read_all(sorted(names)) if versions else {}
    return {name for name, page in pages.items() if all(find_release(page, version) for version in versions)}


def _dependencies(session: Session, requirements: Sequence[str]) -> set[str]:
    if not (requirements and _versions(session)):
        return set()
    today = Recipe(choose_pythons(session, [])[0], session.world.indexes, tuple(requirements))
    resolved = session.runner.resolved(today)
    return set(resolved.pins if resolved else ())


def ends_are_environments(session: Session) -> bool:
    given = [option for option in ("good", "bad") if getattr(session.settings, option)]
    return bool(given) and all(names_an_environment(session, option) for option in given)


def package_of(session: Session) -> str | None:
    """The package that the case names, or whose releases its ends are."""
    settings = session.settings
    if settings.package or ends_are_environments(session):
        return settings.package
    if settings.good or settings.bad:
        return likely_package(session, requirements_of(session))
    # Whoever stands in a project's checkout means that checkout, and not what an index has under its name.
    checkout = session.world.repositories.checkout()
    if not (checkout and checkout.project in map(name_of, requirements_of(session))):
        return None
    return None if settings.repo and session.world.catalog.releases(checkout.project) else checkout.project
