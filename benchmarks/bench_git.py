"""The search as a careful person does it by hand: `git bisect run`, with `uv pip install .` at each step."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench_meter import Metered, disk, metered
from uv import find_uv_bin

from firstbad.cases.case import Case
from firstbad.envs.checkout import project_folder
from firstbad.envs.pythons import find_python
from firstbad.envs.uv import Uv
from firstbad.index.config import find_indexes
from firstbad.observe.program import DEFAULT_TIMEOUT
from firstbad.probe.workdir import snapshot, unpack
from firstbad.store.cache import Cache

# Exits as `git bisect run` expects. Without the cleaning, setuptools' build/ would answer for the commit.
_STEP = """\
trap 'git -C {clone} reset -q --hard' EXIT
git clean -fdxq
{patches}
(cd {project} && {install}) >/dev/null 2>&1 || exit 125
echo >>{tally}
(cd {work} && exec timeout -k 1 {timeout} env {command}) >/dev/null 2>&1
case $? in 0) exit {passing} ;; 125) exit 125 ;; *) exit {failing} ;; esac
"""


@dataclass(frozen=True)
class Question:
    """One search, as both tools get it."""

    case: Case
    arguments: list[str]  # of `firstbad run`
    package: str
    python: str
    pins: tuple[str, ...]
    repository: Path
    old: str
    new: str
    fix: bool


@dataclass(frozen=True)
class Attempt:
    seconds: float
    bare_seconds: float  # without the ends and the confirmation; git's alone
    alike_seconds: float  # with firstbad's tests of its answer; git's alone
    runs: int
    probes: int  # between the ends and the confirmation
    memory: int
    disk: int
    culprit: str | None


def by_git(question: Question, cache: Cache, more_runs: int) -> Attempt:
    """The clone is not timed, since whoever bisects has one. Making the environment is."""
    uv = Uv(cache, find_indexes(question.case.settings))
    with cache.scratch() as folder:
        clone, venv, tally = folder / "clone", folder / "venv", folder / "tally"
        subprocess.run(["git", "clone", "-q", "--shared", "-n", question.repository, clone], check=True)
        subprocess.run(["git", "checkout", "-qf", "--detach", question.new], cwd=clone, check=True)
        unpack(snapshot(question.case, {cache.root}), folder / "work", frozenset(), question.case.script)
        (folder / "step").write_text(_step(question, folder))
        tally.touch()
        path = [str(venv / "bin"), str(Path(find_uv_bin()).parent), *os.get_exec_path()]
        env = uv.environment() | {"VIRTUAL_ENV": str(venv), "PATH": os.pathsep.join(path), "LC_MESSAGES": "C"}
        env |= {"CCACHE_DIR": str(folder / "ccache"), "FIRSTBAD_BUILD_CACHE": str(folder / "compiler")}

        def shell(*lines: str) -> Metered:
            return metered(["sh", "-c", "\n".join(lines)], env, clone)

        def both_sides(old: str, new: str) -> Metered:
            return shell(*(f"git checkout -qf --detach {sha} && sh ../step" for sha in (old, new)))

        setup = shell(
            shlex.join(["uv", "venv", "--python", str(find_python(question.python, uv)), str(venv)]),
            shlex.join(["uv", "pip", "install", "--no-deps", *question.pins]) if question.pins else "",
        )
        ends = both_sides(question.old, question.new)
        before = tally.stat().st_size
        search = shell(f"git bisect start {question.new} {question.old}", "git bisect run sh ../step")
        probes = tally.stat().st_size - before
        named = re.search(r"^([0-9a-f]{40}) is the first .?bad", search.out, re.MULTILINE)
        checks = [ends, *([both_sides(f"{named[1]}^", named[1])] if named else [])]
        seconds = sum(measurement.seconds for measurement in (setup, search, *checks))
        # On the side that passes, since the other may hang.
        passing = f"{named[1]}{'^' * (not question.fix)}" if named else question.old
        runs = tally.stat().st_size
        shell(f"git checkout -qf --detach {passing} && sh ../step")
        repeats = shell("cd ../work", *[f"env {_command(question.case)}"] * more_runs)
        return Attempt(
            seconds=seconds,
            alike_seconds=seconds + repeats.seconds,
            bare_seconds=setup.seconds + search.seconds,
            runs=runs,
            probes=probes,
            memory=max(measurement.memory for measurement in (setup, search, *checks)),
            disk=disk([folder], cache.root / "uv"),
            culprit=named[1] if named else None,
        )


def _step(question: Question, folder: Path) -> str:
    case, settings, clone = question.case, question.case.settings, folder / "clone"
    options = ["--reinstall-package", question.package, *(["--no-deps"] if settings.no_deps else [])]
    install = shlex.join(["uv", "pip", "install", "--no-sources", *options])
    if settings.build:
        wheel = f'for wheel in dist/*.whl; do [ ! -e "$wheel" ] || {install} "$wheel"; done'
        install = f"sh -c {shlex.quote(settings.build)} && {wheel}"
    else:
        install += " ."
    patches = (str(case.folder_of("patch") / name) for name in settings.patch)
    paths = {
        "clone": clone,
        "project": project_folder(clone, question.package, settings.subdirectory),
        "work": folder / "work",
        "tally": folder / "tally",
    }
    return _STEP.format(
        **{name: shlex.quote(str(path)) for name, path in paths.items()},
        patches="\n".join(f"git apply --ignore-whitespace {shlex.quote(patch)}" for patch in patches),
        install=install,
        timeout=settings.timeout or DEFAULT_TIMEOUT,
        command=_command(case),
        passing=int(question.fix),
        failing=int(not question.fix),
    )


def _command(case: Case) -> str:
    return shlex.join([*case.settings.env, *(["python", case.script] if case.script else case.command)])
