"""Ends that name a whole environment: a day, a file of pinned packages, a venv or an interpreter."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from firstbad.driver.from_git import git_pins_as_of
from firstbad.driver.interpreter import choose_pythons, earliest_moment
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.index.releases import Published, find_release
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate
from firstbad.pinned import Pinned, is_pinned_file, read_pinned
from firstbad.pinned.venvs import environment_named, interpreter_named, read_environment
from firstbad.versions.moments import end_of_day, parse_moment
from firstbad.versions.requirements import Pins, from_index, from_urls, markers_for, name_of, pinned, without

TODAY = "today"


@dataclass(frozen=True)
class Snapshot:
    """An end that names a whole environment."""

    name: str
    as_of: str | None = None
    file: Pinned | None = None
    releases: dict[str, Published] = field(default_factory=dict)  # the file's pins that an index has
    python: str | None = None  # of an end that has its own: an interpreter, or with `file` an environment

    @property
    def pins(self) -> Pins:
        versions = {name: release.version for name, release in self.releases.items()}
        return versions | from_urls(self.file.pins if self.file else {})


def names_an_environment(session: Session, option: str) -> bool:
    end, folder = getattr(session.settings, option), session.case.folder_of(option)
    return bool(end) and bool(
        end == TODAY
        or parse_moment(end)
        or environment_named(end, folder)
        or interpreter_named(end)
        or is_pinned_file(end, folder)
    )


def read_snapshot(session: Session, option: str, python: str | None, end: str | None = None) -> Snapshot:
    """The case's `good` or `bad` end, or another `end` in its place."""
    end = end or getattr(session.settings, option) or session.settings.as_of or TODAY
    if end == TODAY:
        return Snapshot(TODAY)
    if moment := parse_moment(end):
        return Snapshot(end, max(moment, earliest_moment(session)))
    folder = session.case.folder_of(option)
    if prefix := environment_named(end, folder):
        return installed_snapshot(session, prefix.name, read_environment(prefix))
    if own := interpreter_named(end):
        return Snapshot(f"python{own}", parse_moment(session.settings.as_of or ""), python=own)
    file = read_pinned(end, folder, markers_for(python) if python else None)
    snapshot = _on_the_indexes(session, Path(end).name if ":" not in end else end, file)
    if not snapshot.pins:
        raise InputError(
            f"No index has any of the versions in {snapshot.name}.", "Name their index with --index."
        )
    return snapshot


def installed_snapshot(session: Session, name: str, installed: Pinned) -> Snapshot:
    return replace(_on_the_indexes(session, name, installed), python=installed.python)


def _on_the_indexes(session: Session, name: str, file: Pinned) -> Snapshot:
    versions = from_index(file.pins)
    pages = session.world.catalog.read_all(versions)
    found = {name: find_release(pages[name], version) for name, version in versions.items()}
    releases = {name: release for name, release in found.items() if release}
    swapped = [
        f"{n} {r.version} stands in for {file.pins[n]}"
        for n, r in releases.items()
        if "+" in file.pins[n] and "+" not in r.version
    ]
    missing = [f"no index has {n} {file.pins[n]}" for n in found if n not in releases]
    if remarks := [*(entry.rstrip(".") for entry in file.skipped), *missing, *swapped]:
        session.journal.note(f"In {name}: {'; '.join(remarks)}.")
    uploads = [release.uploaded for release in releases.values()]
    newest = end_of_day(max(filter(None, uploads))) if uploads and all(uploads) else None
    return Snapshot(name, newest, file, releases)


def snapshot_attempts(
    session: Session, bad: Snapshot, good: Snapshot | None, requirements: tuple[str, ...]
) -> Iterator[Candidate]:
    ends = [end for end in (bad, good) if end]
    needed = [release for end in ends for release in end.releases.values()]
    since = min((end.as_of for end in ends if end.as_of and not end.file), default=None)
    pythons = choose_pythons(session, needed, since, (bad.file and bad.file.requires_python) or "")
    stated = bad.file and bad.file.python
    if stated in session.runner.description.pythons and not session.settings.python:
        pythons = [stated, *pythons]
    if bad.python:
        pythons = [bad.python]
    elif good and good.python and not session.settings.python:
        # An environment is compared on its own Python, and an interpreter with the newest.
        pythons = [good.python if good.file else session.runner.description.pythons[-1]]
    for python in dict.fromkeys(pythons):
        yield snapshot_candidate(
            session, read_snapshot(session, "bad", python) if bad.file else bad, requirements, python, {}
        )


def snapshot_candidate(
    session: Session, end: Snapshot, requirements: tuple[str, ...], python: str, held: Pins
) -> Candidate:
    recipe = Recipe(end.python or python, session.world.indexes, requirements, as_of=end.as_of)
    if end.file is None and end.python:
        return Candidate(end.name, "date", replace(recipe, pins=held))
    if end.file is None:
        return Candidate(end.name, "date", git_pins_as_of(session, recipe))
    local = tuple(sorted(end.file.local.keys() - map(name_of, session.settings.with_)))
    recipe = replace(recipe, indexes=replace(recipe.indexes, withheld=local))
    if end.python:  # all is known, and what it lacks may be the very trouble
        return Candidate(end.name, "packages", replace(recipe, pins=end.pins, exact=True))
    # A file may list only some packages. The rest are resolved, and are the same at both ends.
    rest = without(requirements if session.case.dependencies else (), end.pins)
    if asked := [line for line in rest if name_of(line) in local and not Requirement(line).url]:
        raise InputError(
            f"The script requires {asked[0]}, which {end.name} takes from a local path.",
            f"No index's package is installed in its place. Give --with '{name_of(asked[0])} @ file:///PATH'.",
        )
    recipe = replace(recipe, requirements=rest + pinned(end.pins), pins=held | dict(end.file.constraints))
    if not session.runner.resolved(recipe):
        session.journal.note(MinorNote.CONFLICTING_PINS.format(file=end.name))
        recipe = replace(recipe, pins=end.pins, exact=True)
    return Candidate(end.name, "packages", recipe)
