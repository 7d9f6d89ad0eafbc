"""Ends that name a whole environment: a day, or a file of pinned packages."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from firstbad.driver.interpreter import choose_pythons, earliest_moment
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.index.releases import Published, find_release
from firstbad.observe.observation import Candidate
from firstbad.pinned import Pinned, is_pinned_file, read_pinned
from firstbad.versions.moments import end_of_day, parse_moment
from firstbad.versions.requirements import Pins, markers_for, pinned, without

TODAY = "today"


@dataclass(frozen=True)
class Snapshot:
    """An end that names a whole environment."""

    name: str
    as_of: str | None = None
    file: Pinned | None = None
    releases: dict[str, Published] = field(default_factory=dict)  # the file's pins that an index has

    @property
    def pins(self) -> Pins:
        return {name: release.version for name, release in self.releases.items()}


def names_an_environment(session: Session, option: str) -> bool:
    end = getattr(session.settings, option)
    return bool(
        end and (end == TODAY or parse_moment(end) or is_pinned_file(end, session.case.folder_of(option)))
    )


def read_snapshot(session: Session, option: str, python: str | None, end: str | None = None) -> Snapshot:
    """The case's `good` or `bad` end, or another `end` in its place."""
    end = end or getattr(session.settings, option) or session.settings.as_of or TODAY
    if end == TODAY:
        return Snapshot(TODAY)
    if moment := parse_moment(end):
        return Snapshot(end, max(moment, earliest_moment(session)))
    file = read_pinned(end, session.case.folder_of(option), markers_for(python) if python else None)
    pages = session.world.catalog.read_all(file.pins)
    found = {name: find_release(pages[name], version) for name, version in file.pins.items()}
    releases = {name: release for name, release in found.items() if release}
    name = Path(end).name if ":" not in end else end
    swapped = [
        f"{n} {r.version} stands in for {file.pins[n]}"
        for n, r in releases.items()
        if "+" in file.pins[n] and "+" not in r.version
    ]
    missing = [f"no index has {n} {file.pins[n]}" for n in found if n not in releases]
    if remarks := [*(entry.rstrip(".") for entry in file.skipped), *missing, *swapped]:
        session.journal.note(f"In {name}: {'; '.join(remarks)}.")
    if not releases:
        raise InputError(f"No index has any of the versions in {name}.", "Name their index with --index.")
    uploads = [release.uploaded for release in releases.values()]
    newest = end_of_day(max(filter(None, uploads))) if all(uploads) else None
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
    for python in dict.fromkeys(pythons):
        yield snapshot_candidate(
            session, read_snapshot(session, "bad", python) if bad.file else bad, requirements, python, {}
        )


def snapshot_candidate(
    session: Session, end: Snapshot, requirements: tuple[str, ...], python: str, held: Pins
) -> Candidate:
    recipe = Recipe(python, session.world.indexes, requirements, as_of=end.as_of)
    if end.file is None:
        return Candidate(end.name, "date", recipe)
    # A file may list only some packages. The rest are resolved, and are the same at both ends.
    rest = without(requirements if session.case.dependencies else (), end.pins)
    recipe = replace(recipe, requirements=rest + pinned(end.pins), pins=held | dict(end.file.constraints))
    if not session.runner.resolved(recipe):
        session.journal.note(f"The pins in {end.name} conflict, so they were installed as listed.")
        recipe = replace(recipe, pins=end.pins, exact=True)
    return Candidate(end.name, "packages", recipe)
