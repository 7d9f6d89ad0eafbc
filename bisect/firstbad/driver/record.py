"""The part of a result that tells how it came about, free of anything that belongs to this machine."""

import os
import shlex
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.cases.settings import OPTIONS
from firstbad.driver.session import Session
from firstbad.git.addresses import web_address
from firstbad.observe.chance import HASH_SEED
from firstbad.observe.journal import storable
from firstbad.outcome import Status
from firstbad.result import Result
from firstbad.store.details import save_script
from firstbad.system.credentials import is_secret
from firstbad.system.redact import redact

# Options that say where or how fast, not what: they name this machine's paths and addresses, or its size.
_LOCAL = {"index", "scheduler", "resource", "jobs", "offline", "max-download", "time-limit"}
_LOCAL |= {"write-patch", "write-repro"}


def blank_result(session: Session, status: Status) -> Result:
    """A result that names no change yet."""
    case, journal, held = session.case, session.journal, session.journal.held
    return Result(
        case=case.name,
        status=status,
        runs=session.runner.runs,
        notes=tuple(journal.notes),
        package=held.package if held else case.settings.package,
        title=case.title,
        issue=case.settings.issue,
        proxy=case.settings.proxy,
        error=session.prober.criterion.error,
        flaky=session.prober.chance.flaky,
        hash_seed=session.prober.chance.seed,
        good=_without_folders(case.settings.good),
        bad=_without_folders(case.settings.bad),
        repeat=_repeat(case, held.python if held else None, session.prober.chance.seed),
        script=save_script(session.world.records, case, session.prober.program.timeout),
        python=held.python if held else "",
        hardware=session.runner.description.hardware,
        as_of=held.as_of[:10] if held and held.as_of else None,
        pins=storable(held.pins) if held else {},
        date=session.world.now()[:10],
        steps=tuple(journal.steps),
    )


def _repeat(case: Case, python: str | None, seed: str | None) -> str:
    words = ["firstbad", "run", *([_path_from_here(case.folder, case.script)] if case.script else [])]
    given = case.overrides | ({"python": python} if python and not case.settings.python else {})
    given |= {"env": (*case.settings.env, f"{HASH_SEED}={seed}")} if seed else {}
    for key, option in OPTIONS.items():
        value = given.get(option.name)
        if key == "repo" and value:
            value = web_address(value)
        if key in _LOCAL or not option.metadata["group"] or value is False:
            continue
        for entry in value if isinstance(value, tuple) else [value]:
            if entry is True:
                words.append(f"--{key}")
            elif (entry or entry == 0.0) and not (key == "env" and is_secret(*entry.split("=", 1))):
                text = _without_folders(entry) if key in ("good", "bad", "patch", "prepare") else entry
                words += [f"--{key}={text}"] if str(text).startswith("-") else [f"--{key}", str(text)]
    return redact(shlex.join([*words, *(["--", *case.command] if case.command else [])]))


def _path_from_here(folder: Path, script: str) -> str:
    """Return the script's path from the working folder.

    Only the name, if the way there would spell out this machine's layout, such as whose home it is.
    """
    path = folder.resolve() / script
    common = Path(os.path.commonpath([path, Path.cwd()]))
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (never raises)
    far = common != Path.cwd() and common in (common.parent, *home.parents)
    shown = script if far else os.path.relpath(path)
    return f"./{shown}" if shown.startswith("-") else shown


def _without_folders(end: str | None) -> str | None:
    return Path(end).name if end and end.startswith(("/", "~", "../")) else end
