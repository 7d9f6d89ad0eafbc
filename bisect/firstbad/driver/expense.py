"""What is too expensive to install for a question that nobody asked."""

from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.index.releases import Fit

_MOST_FETCHED = 300e6  # bytes


def too_expensive(session: Session, recipe: Recipe, at_hand: Recipe) -> bool:
    """Whether an exact recipe needs a large download, or a compiler, beyond what another has installed."""
    had = at_hand.versions if recipe.python == at_hand.python else {}
    lacking = session.runner.downloads.lacking(recipe)
    releases = [release for name, release in lacking.items() if recipe.versions[name] != had.get(name)]
    compiled = (
        each for each in releases if any(".whl" in f.name and "-none-" not in f.name for f in each.files)
    )
    if any(release.fit(recipe.python) != Fit.WHEEL for release in compiled):
        return True
    return sum(release.size(recipe.python) for release in releases) > _MOST_FETCHED
