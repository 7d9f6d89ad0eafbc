"""Dependencies that are installed from git, as nightly jobs have them: `@ git+URL@COMMIT` among the pins."""

import re
from dataclasses import dataclass, replace

from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.versions.moments import parse_moment

_PIN = re.compile(r"@ git\+(\S+)@([0-9a-f]{40})(#\S*)?")


@dataclass(frozen=True)
class GitPin:
    repository: str
    sha: str
    fragment: str

    @classmethod
    def of(cls, pin: str | None) -> "GitPin | None":
        found = _PIN.fullmatch(pin or "")
        return cls(found[1], found[2], found[3] or "") if found else None

    def __str__(self) -> str:
        return f"@ git+{self.repository}@{self.sha}{self.fragment}"


def git_pins_as_of(session: Session, recipe: Recipe) -> Recipe:
    """Take each git requirement back to the recipe's day, since uv's cutoff applies only to uploads."""
    maybe = recipe.source or any("git+" in line for line in recipe.requirements)
    exact = session.runner.resolved(recipe) if recipe.as_of and maybe else None
    if not (exact and recipe.as_of):
        return recipe
    older = {}
    for name, pin in _from_git(exact).items():
        moments = _moments(session, pin)
        then = next((sha for sha, moment in moments if moment <= recipe.as_of), moments[-1][0])
        older[name] = str(replace(pin, sha=then))
    return replace(exact, pins=exact.pins | older) if older else recipe


def days_with_a_commit(session: Session, exact: Recipe) -> set[str]:
    return {moment[:10] for pin in _from_git(exact).values() for _, moment in _moments(session, pin)}


def _from_git(exact: Recipe) -> dict[str, GitPin]:
    return {name: pin for name, version in exact.pins.items() if (pin := GitPin.of(version))}


def _moments(session: Session, pin: GitPin) -> list[tuple[str, str]]:
    """The branch's commits, newest first."""
    git = session.world.repositories.open(pin.repository).git
    rows = map(str.split, (git.maybe("log", "--first-parent", "--format=%H %cI", pin.sha) or "").splitlines())
    return [(sha, parse_moment(when) or "") for sha, when in rows] or [(pin.sha, "")]
