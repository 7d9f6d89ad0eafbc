"""The header of a shrunk case: the user's own options, and what else makes `run` meet the same two sides."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.cases.case import Case
from firstbad.cases.header import write_header
from firstbad.cases.settings import OPTIONS
from firstbad.driver.ends.plan import plan_case
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.git.addresses import is_remote
from firstbad.outcome import Direction
from firstbad.pinned import is_pinned_file
from firstbad.result import Result
from firstbad.system.credentials import is_secret
from firstbad.system.redact import redact
from firstbad.tasks.sides import StoredSide
from firstbad.versions.requirements import name_of, pinned, without

# These say how fast or where, not what; and `with` is among the dependencies.
_LEFT_OUT = ("scheduler", "resource", "jobs", "offline", "with", "time-limit")


def case_between(session: Session, result: Result, bad: StoredSide, good: StoredSide) -> Case:
    """The session's case, with these ends. It says no more of the environment than it has to."""
    case = replace(session.case, dependencies=requirements_of(session))
    wanted = bad.candidate.recipe
    if not wanted.package or wanted.package != good.candidate.recipe.package:
        return case
    fixes = [change.direction == Direction.FIXED for change in result.changes]
    both = case.settings.find == "both" or (any(fixes) and not all(fixes))
    ends = {"package": wanted.package, "good": good.candidate.name, "bad": bad.candidate.name}
    case = _with(case, **ends, find="both" if both else None, candidates=())
    for more in ({}, {"python": wanted.python}, {"as_of": result.as_of or result.date}):
        now = _bad_end(session, case)
        if now and (now.python, now.pins) == (wanted.python, wanted.pins):
            return case
        if not (now and now.python == more.get("python")):
            case = _with(case, **more)
    now = _bad_end(session, case)
    missed = {name: v for name, v in wanted.pins.items() if not now or now.pins.get(name) != v}
    return replace(case, dependencies=(*without(case.dependencies, missed), *pinned(missed)))


def header_of(case: Case, requirements: Sequence[str], folder: Path) -> str:
    """Return a case's header, for a file in `folder` and fit to be posted."""
    own = [case.settings.package] if case.settings.package else []
    listed = [*requirements, *without(own, map(name_of, requirements))]
    return redact(write_header(listed, dict(_options(case, folder)), case.requires_python))


def _options(case: Case, folder: Path) -> Iterator[tuple[str, Any]]:
    def moved(key: str, path: str) -> str:
        return os.path.relpath(case.folder_of(key) / path, folder)

    for key, option in OPTIONS.items():
        value = getattr(case.settings, option.name)
        if key in _LEFT_OUT or value == option.default:
            continue
        if key == "env":
            value = tuple(entry for entry in value if not is_secret(*entry.split("=", 1)))
        elif key == "patch":
            value = tuple(moved(key, path) for path in value)
        elif key == "prepare" or (key in ("repo", "good", "bad") and _is_path(case, key, value)):
            value = moved(key, value)
        yield key, value


def _is_path(case: Case, key: str, value: str) -> bool:
    if key == "repo":
        return not is_remote(value)
    return is_pinned_file(value, case.folder_of(key)) and ":" not in value  # REV:PATH is git's


def _with(case: Case, **settings: Any) -> Case:
    return replace(case, settings=replace(case.settings, **settings))


def _bad_end(session: Session, case: Case) -> Recipe | None:
    """Resolve the bad end as a search of this case would first install it."""
    asked = session.asking(replace(session.prober.program, case=case), session.prober.criterion)
    return session.runner.resolved(next(iter(plan_case(asked).attempts)).recipe)
