"""The two sides of a boundary, placed in the package's history."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from firstbad.driver.project import Project
from firstbad.errors import UnreachableError
from firstbad.git.placing import made_from, place
from firstbad.git.repository import Repository, Tree
from firstbad.git.stamps import stamp_files, stamped_commit
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Observation


class NoCommit(Exception):
    """The commits cannot answer, and the message says why."""


@dataclass(frozen=True)
class PlacedSide:
    """One side of a boundary, placed in history."""

    observation: Observation
    sha: str
    installed: Tree


def place_sides(project: Project, observations: Sequence[Observation]) -> list[PlacedSide]:
    """Find each observation's commit, in the first of the package's possible repositories that has them."""
    installed = [project.contents(seen.recipe).files for seen in observations]

    def placed_in(repository: Repository) -> list[PlacedSide]:
        sides = [_placed(project, repository, *side) for side in zip(observations, installed, strict=True)]
        project.placed |= {side.observation.name: side.sha for side in sides}
        return sides

    if project.repository:
        return placed_in(project.repository)
    repos, given = project.repos(), project.session.settings.repo
    if repos[0] == given and not project.named:  # it may be another package's, with tags of the same names
        release = project.by_version[observations[-1].name]
        with contextlib.suppress(NoCommit, UnreachableError):
            if made_from(project.open(given), release, installed[-1]):
                return placed_in(project.history)
        project.repository = project.address = None
        absent = f"{project.name} was not found in the repository given with --repo."
        if len(repos) == 1:
            raise NoCommit(absent)
        project.session.journal.note(absent)
    return placed_in(project.open(repos[-1]))


def stamp_of(project: Project, observation: Observation) -> str | None:
    """The commit that a side says it was built from."""
    if observation.candidate.level == "commit":
        return observation.name
    paths = stamp_files(project.name, observation.run.imported)
    files = project.session.runner.read(observation.recipe, paths)
    return stamped_commit(observation.name, (files[path] for path in paths if path in files))


def _placed(
    project: Project, repository: Repository, observation: Observation, installed: Tree
) -> PlacedSide:
    release = project.by_version.get(observation.name)
    if release is None:
        return PlacedSide(observation, observation.name, installed)
    label, placed = observation.candidate.label, place(repository, release, installed)
    if placed is None or placed.tag is None:
        # Its files cannot tell apart two commits that differ only in compiled code.
        stamp = stamp_of(project, observation)
        if sha := stamp and repository.resolve(stamp):
            return PlacedSide(observation, sha, installed)
    if placed is None:
        raise NoCommit(f"The repository has no tag for {label}, and no commit with its files.")
    if placed.tag is None:
        tag = f"does not match its tag {placed.wrong_tag}" if placed.wrong_tag else "has no tag"
        project.session.journal.note(
            MinorNote.UNTAGGED.format(release=label, tag=tag, commit=placed.sha[:10])
        )
    return PlacedSide(observation, placed.sha, installed)
