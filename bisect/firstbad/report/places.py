"""The name under which a case's result is stored: scripts in two folders may both be `repro.py`."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.errors import FirstbadError
from firstbad.result import Result
from firstbad.store.cache import digest


@dataclass(frozen=True)
class Place:
    name: str
    source: str  # as in `Result`
    stored: Result | None  # what is there now
    note: str = ""


def place_of(case: Case, folder: Path, load: Callable[[str], Result | None]) -> Place:
    """The case's own name, unless another case has that. `load` reads the folder's result of a name."""
    project, path = folder.resolve().parent, case.folder.resolve() / (case.script or "")
    relative = os.path.relpath(path, project)
    # Results are committed, so they spell out no path that leaves their project.
    inside = case.script and path.is_relative_to(project) and relative.isprintable()
    source = f"./{relative}" if inside else digest(relative, case.command)[:12]

    def other(name: str, stored: Result | None) -> Place:
        return Place(name, source, stored, f"Stored as {name}, since another case is named {case.name} too.")

    others = [f"{case.name}-{digest(source)[:6]}"]
    if inside and path.parent != project:
        others.insert(0, f"{path.parent.name}-{case.name}".lstrip("."))
    for name in others:
        with suppress(FirstbadError):
            if (stored := load(name)) and stored.source == source:
                return other(name, stored)
    stored = load(case.name)
    if stored is None or stored.source in (source, ""):  # older results do not say whose they are
        return Place(case.name, source, stored)
    if stored.source.startswith("./") and not os.path.lexists(project / stored.source):
        if not inside and str(path).endswith(
            stored.source[1:]
        ):  # the results were copied out of their project
            return Place(case.name, stored.source, stored)
        return Place(
            case.name, source, stored, f"This replaces the result of {stored.source}, which is gone."
        )
    return other(next((name for name in others if not (folder / f"{name}.json").exists()), others[-1]), None)
