"""Our end of recording and limiting what a run does to files (see `agent/limits.py`)."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from firstbad.envs.layers import Environment
from firstbad.errors import OutsideError
from firstbad.probe.agent.limits import content
from firstbad.probe.home import Home, can_guard
from firstbad.probe.request import Changes
from firstbad.store.cache import remove

SupervisorReply = dict[str, Any]


def limited(
    ask: Callable[[], SupervisorReply], changes: Changes | None, env: Environment, work: Path, home: Home
) -> SupervisorReply:
    """Run a job within these limits, and add to its answer what it changed or what was refused."""
    if not changes:
        return ask()
    if not can_guard():
        raise OutsideError(
            "A cut could damage your files, and this system cannot stop it.",
            "Shrink on Linux 5.9 or later, on x86-64 or ARM64. A container will do.",
        )
    log = work.with_name("changes")
    log.touch()
    folders = sorted(_folders(changes, env, work, home), key=lambda folder: -len(folder[0]))
    limits = work.with_name("limits")
    limits.write_text(json.dumps({"allowed": changes.allowed, "log": str(log), "folders": folders}))
    home.limits.symlink_to(limits)
    try:
        answer = ask()
    finally:
        home.limits.unlink()
    done, refused = set(), []
    for verdict, verb, name, path in map(json.loads, log.read_text().splitlines()):
        if verdict == "did":
            done.add((verb, name))
        elif verdict == "refused":
            refused.append(f"{verb} {name}")
        elif verdict == "left":
            remove(Path(path))
        elif changes.allowed is None:
            done.add((content(path), name))
        elif (after := content(path)) != verb and (after, name) not in changes.allowed:
            refused.append(f"damage {name}")
    return answer | {"changes": tuple(sorted(done)), "refused": next(iter(refused), "")}


def _folders(
    changes: Changes, env: Environment, work: Path, home: Home
) -> Iterator[tuple[str, str, str, str]]:
    """How a path may start, its name, the run's folder, and the user's that it stands for, if any."""

    def folder(own: str | Path, name: str, users: str = "") -> tuple[str, str, str, str]:
        return os.path.realpath(own), name, os.path.realpath(own), users and os.path.realpath(users)

    yield folder(work, ".", changes.folder)
    yield folder(work.parent, "./..", str(Path(changes.folder).parent))
    yield folder("/dev/shm", "/dev/shm")
    yield from (folder(venv, "$VIRTUAL_ENV") for venv in (env.venv, env.base) if venv)
    for own, name, users in home.folders:
        yield folder(own, name, users)
        if name.startswith("~"):  # the guard sends writes to the user's home to the run's
            yield (os.path.realpath(users), *folder(own if name == "~" else users, name, users)[1:])
