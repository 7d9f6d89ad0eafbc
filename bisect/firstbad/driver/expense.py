"""What is too expensive to install for a question that nobody asked."""

from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.index.releases import Availability, Published

_MOST_FETCHED = 300e6  # bytes
_QUICK_TO_COMPILE = 1e6  # bytes of a source archive


def too_expensive(session: Session, recipe: Recipe, at_hand: Recipe) -> bool:
    """Whether an exact recipe needs a large download, or a compiler, beyond what another has installed."""
    had = at_hand.versions if recipe.python == at_hand.python else {}
    lacking = session.runner.downloads.lacking(recipe)
    releases = [release for name, release in lacking.items() if recipe.versions[name] != had.get(name)]
    if any(needs_a_compiler(release, recipe.python) for release in releases):
        return True
    return sum(release.size(recipe.python) for release in releases) > _MOST_FETCHED


def long_builds(session: Session, recipe: Recipe) -> list[str]:
    """Return the packages of an exact recipe that would have to be compiled for minutes."""
    lacking = session.runner.downloads.lacking(recipe)
    return [name for name, release in lacking.items() if needs_long_build(release, recipe.python)]


def needs_a_compiler(release: Published, python: str) -> bool:
    is_compiled = any(".whl" in file.name and "-none-" not in file.name for file in release.files)
    return is_compiled and release.fit(python) != Availability.WHEEL


def needs_long_build(release: Published, python: str) -> bool:
    """Tell whether it would compile for minutes. On a Python that it has no wheel for, that mostly fails."""
    return needs_a_compiler(release, python) and release.size(python) > _QUICK_TO_COMPILE
