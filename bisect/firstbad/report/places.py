"""The name under which a case's result is stored: scripts in two folders may both be `repro.py`."""

import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.errors import FirstbadError
from firstbad.result import Result
from firstbad.store.cache import digest


@dataclass(frozen=True)
class ResultSlot:
    name: str
    source: str  # as in `Result`
    stored: Result | None  # what is there now
    note: str = ""


def place_of(case: Case, folder: Path, load: Callable[[str], Result | None]) -> ResultSlot:
    """The case's own name, unless another file has that. `load` reads the folder's result of a name."""
    project, path = folder.resolve().parent, case.folder.resolve() / (case.script or "")
    relative = os.path.relpath(path, project)
    # Results are committed, so they spell out no path that leaves their project.
    inside = case.script and path.is_relative_to(project) and relative.isprintable()
    source = f"./{relative}" if inside else digest(relative, case.command)[:12]

    def other(name: str, stored: Result | None) -> ResultSlot:
        return ResultSlot(
            name, source, stored, f"Stored as {name}, since the name {case.name}.json is taken."
        )

    def is_this_case(name: str) -> bool:
        with suppress(FirstbadError):
            return (stored := load(name)) is not None and stored.source == source
        return False

    others = [f"{case.name}-{digest(source)[:6]}"]
    if inside and path.parent != project:
        others.insert(0, f"{path.parent.name}-{case.name}".lstrip("."))
    spare = free_name(others, folder, is_this_case)
    for name in filter(is_this_case, [*others, spare]):
        return other(name, load(name))
    stored = load(case.name)
    if stored is None and os.path.lexists(folder / f"{case.name}.json"):
        return other(spare, None)
    if stored is None or stored.source in (source, ""):  # older results do not say whose they are
        return ResultSlot(case.name, source, stored)
    if stored.source.startswith("./") and not os.path.lexists(project / stored.source):
        if not inside and str(path).endswith(
            stored.source[1:]
        ):  # the results were copied out of their project
            return ResultSlot(case.name, stored.source, stored)
        return ResultSlot(
            case.name, source, stored, f"This replaces the result of {stored.source}, which is gone."
        )
    return other(spare, None)


def free_name(names: Sequence[str], folder: Path, may_replace: Callable[[str], bool]) -> str:
    """The first of the names, or else the last with a number, whose file is missing or may be replaced."""
    candidates = itertools.chain(names, (f"{names[-1]}-{n}" for n in itertools.count(2)))
    return next(
        name for name in candidates if not os.path.lexists(folder / f"{name}.json") or may_replace(name)
    )
