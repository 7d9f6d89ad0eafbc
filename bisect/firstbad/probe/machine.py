"""Everything that the driver asks of the machine where probes run, and the answer for this machine."""

import contextlib
import os
import platform
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from firstbad.envs.bytecode import Bytecode
from firstbad.envs.installed import Contents, programs, read_contents
from firstbad.envs.layers import Environment, Isolation, environment, repair
from firstbad.envs.pythons import installed_pythons
from firstbad.envs.recipe import Recipe, Untestable
from firstbad.envs.resolve import resolve
from firstbad.envs.uv import Uv
from firstbad.envs.venvs import HOOK_VARIABLE, site_of
from firstbad.probe.changes import limited
from firstbad.probe.folders import Folders
from firstbad.probe.home import call_in_new_home
from firstbad.probe.kept import file_times, kept_files
from firstbad.probe.ranks import own_variables, shared_variables
from firstbad.probe.redacted import redacted
from firstbad.probe.reported import with_report, witness_code
from firstbad.probe.request import Probe, Run
from firstbad.probe.supervised import Supervisors
from firstbad.store.budget import DiskBudget
from firstbad.store.cache import Cache, digest
from firstbad.store.disk import FULL_DISK, full_disk
from firstbad.system import processes
from firstbad.system.credentials import is_secret
from firstbad.system.jobfiles import private_job_files

_INTERRUPTED_CALL = re.compile(
    r"^InterruptedError: \[Errno 4\] Interrupted system call: .*\s*\Z", re.MULTILINE
)
_GRACE_SECONDS = 60
_NEARLY_FULL = 2**20
_ENTRY_POINT = re.compile(rb"#!/bin/sh\n'''exec' ")  # as uv starts the scripts of a relocatable environment
# Variables that differ between two shells, or two CI jobs, without changing what a script does.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM|PYTEST_CURRENT_TEST"
    r"|(TERM|TMUX|SSH|ITERM|VSCODE|XDG_SESSION|DBUS|GITHUB|RUNNER|ACTIONS|SLURM|DASK|FIRSTBAD_OWNER).*"
)


@dataclass(frozen=True)
class Description:
    hardware: str
    pythons: tuple[str, ...]  # installed, oldest first
    slots: int  # how many probes suit it at once
    key: str  # outcomes carry over only between machines with the same key
    remote: bool = False
    spare_core: bool = False  # one more probe than `slots` would have a core too


class Machine(Protocol):
    """Resolves, installs and runs.

    Methods block, may be called from many threads, and raise `Untestable` for a candidate's own faults.
    """

    def describe(self) -> Description: ...

    def resolve(self, recipe: Recipe, sharing: Isolation) -> Recipe:
        """The exact recipe. A commit is built for it, since only its wheel says what it requires."""

    def install(self, recipe: Recipe, sharing: Isolation) -> None:
        """Get an exact recipe's environment ready."""

    def contents(self, recipe: Recipe, sharing: Isolation) -> Contents: ...

    def read(self, recipe: Recipe, sharing: Isolation, paths: Sequence[str]) -> dict[str, bytes]:
        """Those of the package's installed files that exist."""

    def run(self, probe: Probe) -> Run: ...

    def close(self) -> None: ...


class LocalMachine:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._bytecode = Bytecode(cache)
        self._supervisors = Supervisors(cache)
        self._folders = Folders(cache)
        self._budget = DiskBudget(cache)

    def describe(self) -> Description:
        variables = {
            name: os.fsencode(value)
            for name, value in processes.inherited().items()
            if name.isascii() and not _INCIDENTAL.fullmatch(name) and not is_secret(name, value)
        }
        hardware = _hardware()
        slots = min(max(1, (os.cpu_count() or 1) // 2), 4)
        return Description(
            hardware,
            tuple(installed_pythons()),
            slots,
            digest(hardware, variables),
            spare_core=(os.cpu_count() or 1) > slots,
        )

    def resolve(self, recipe: Recipe, sharing: Isolation) -> Recipe:
        with self._busy():
            return resolve(recipe, self._uv(recipe), share=sharing != Isolation.FLAT)

    def _uv(self, recipe: Recipe) -> Uv:
        return Uv(self.cache, recipe.indexes, partial(call_in_new_home, self.cache))

    def install(self, recipe: Recipe, sharing: Isolation) -> None:
        with self.environment(recipe, sharing):
            pass

    def contents(self, recipe: Recipe, sharing: Isolation) -> Contents:
        with self.environment(recipe, sharing) as env:
            return read_contents(env.home, recipe.package or "", env.files)

    def read(self, recipe: Recipe, sharing: Isolation, paths: Sequence[str]) -> dict[str, bytes]:
        with self.environment(recipe, sharing) as env:
            own = {*env.files, *programs(env.home, recipe.package or "")}
            return {path: (env.home / path).read_bytes() for path in own.intersection(paths)}

    def run(self, probe: Probe) -> Run:
        with contextlib.ExitStack() as held:
            with self._supervisors.plain():  # a new one starts up while the environment is made
                env = held.enter_context(self.environment(probe.recipe, probe.sharing))
            with self.cache.lock("busy", shared=not probe.timed):
                run = redacted(self._run_in(env, probe), probe.keep)
            # Looking at every file of a base can take longer than a fork, which only proposes.
            damaged = env.tampered(but=env.base if run.forked else None)
            for folder in () if damaged else env.seals:
                self._bytecode.used(site_of(folder, probe.recipe.python), probe.recipe.python)
        if damaged:
            # This run or one beside it wrote into shared files, so neither can be trusted.
            repair(damaged, probe.recipe, self._uv(probe.recipe))
            return replace(self.run(replace(probe, sharing=Isolation.PRIVATE)), private=True)
        return run

    def close(self) -> None:
        self._supervisors.close()
        self._folders.close()
        with contextlib.suppress(OSError):
            self._bytecode.collect()

    @contextlib.contextmanager
    def environment(self, recipe: Recipe, sharing: Isolation) -> Iterator[Environment]:
        with contextlib.ExitStack() as held:
            with self._busy():
                uv = self._uv(recipe)
                env = held.enter_context(environment(recipe, sharing, uv, self._bytecode))
            yield env

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        """Keep work that may fetch or build clear of timed runs, and within the disk budget."""
        with self.cache.lock("busy", shared=True), self._budget.room():
            yield

    def _run_in(self, env: Environment, probe: Probe) -> Run:
        with self.cache.scratch() as scratch, contextlib.ExitStack() as held:
            folder = scratch / "work"
            filled = held.enter_context(
                self._folders.filled(probe.workdir, folder, env.modules, probe.script)
            )
            for name, content in probe.given.items():
                (folder / name).write_bytes(content)
            before = file_times(probe, folder)
            with (probe.watcher or contextlib.nullcontext)(folder):
                run = self._supervised(env, probe, scratch, folder)
            if run is None:
                held.close()
                return self._run_in(env, probe)
            if (
                not run.passed
                and FULL_DISK.search(run.output)
                and shutil.disk_usage(scratch).free < _NEARLY_FULL
            ):
                raise full_disk(self.cache)
            run = with_report(run, scratch, env, folder, probe)
            if not self._folders.lacked(filled, "" if run.passed else run.output):
                reads = filled.reads()
                kept, too_large = kept_files(probe, folder, before)
                return replace(run, reads=reads, kept=kept, too_large=run.too_large + too_large)
        return self._run_in(env, probe)

    def _supervised(self, env: Environment, probe: Probe, scratch: Path, folder: Path) -> Run | None:
        """Run a probe under a supervisor.

        None if it must be repeated, since it wrote to the user's home by its real path.
        """
        python, extra = str(env.venv / "bin" / "python"), (*shared_variables(probe.ranks), *probe.env)
        command = [python, str(folder / probe.script)] if probe.script else list(probe.command)
        variables = script_variables(env, extra, folder) | processes.mark()
        check_command(command[0], folder, variables["PATH"], env)
        homes, inspected = [folder / home for home in probe.homes], folder if probe.inspect else None
        witness = witness_code(scratch, env, homes, trace=probe.trace, inspected=inspected)
        chosen = dict(line.split("=", 1) for line in extra)
        with contextlib.ExitStack() as held:
            fork, supervisor = None, None
            arguments = python_arguments(command, folder, env) if probe.preload else None
            records = probe.changes and probe.changes.allowed is None
            if arguments and env.base and not records:
                parent = chosen | {"PWD": "/", "PATH": os.environ.get("PATH", "")}
                supervisor = held.enter_context(self._supervisors.forking(env.base, probe.preload, parent))
            if supervisor:
                command = [python, *(arguments or ())]
                fork = {"base": str(env.base), "venv": str(env.venv), "witness": witness}
            else:
                variables[HOOK_VARIABLE] = witness
                supervisor = held.enter_context(
                    self._supervisors.seeing_reads() if records else self._supervisors.plain()
                )
            source = probe.workdir.files.get(probe.script or "")
            source_text = source.decode(errors="replace") if isinstance(source, bytes) else ""
            held.enter_context(supervisor.home.in_use(" ".join([source_text, *probe.command])))
            job = {
                "command": command,
                "env": variables | {k: v for k, v in supervisor.home.variables.items() if k not in chosen},
                "ranks": held.enter_context(own_variables(probe.ranks)),
                "folder": str(folder),
                "fork": fork,
                "timeout": probe.timeout,
                "watch": probe.watch,
                "keep_printed": probe.keep_printed,
            }
            ask = partial(supervisor.ask, job, probe.timeout + _GRACE_SECONDS)
            answer = limited(ask, probe.changes, env, folder, supervisor.home)
            if (refused := supervisor.home.refused(answer["output"])) and not supervisor.real_paths:
                self._supervisors.real_paths = True
                return None
        if refused and (answer["code"] or answer["timed_out"]):
            raise Untestable(f"it failed after it was kept from using {refused[0]}, to protect your home")
        if answer["code"] and _INTERRUPTED_CALL.search(answer["output"]):
            raise Untestable("a signal interrupted a call that was paused to protect your home")
        return replace(Run(**answer), too_large=tuple(answer["too_large"]), forked=bool(fork))


def script_variables(env: Environment, extra: Sequence[str], folder: Path) -> dict[str, str]:
    variables = processes.inherited() | private_job_files(folder.parent) | {"PWD": str(folder)}
    variables |= dict(line.split("=", 1) for line in extra)
    return variables | {"PATH": os.pathsep.join([str(env.venv / "bin"), *os.get_exec_path(variables)])}


def check_command(program: str, folder: Path, path: str, env: Environment) -> None:
    """Raise `Untestable` if the environment lacks a command.

    A Python program from outside the environment would test some other install of the package.
    """
    found = shutil.which(str(folder / program) if "/" in program else program, path=path)
    if found and not found.startswith(f"{env.venv}/"):
        with open(found, "rb") as file:  # noqa: PTH123
            foreign = re.match(rb"#!\s*\S*/python", file.readline(500)) or "/shims/" in found
        found = None if foreign else found
    if not found:
        raise Untestable(f"the environment has no command {program} (add its package with --with)")


def python_arguments(command: Sequence[str], folder: Path, env: Environment) -> list[str] | None:
    """What the environment's Python would be given, if the command only starts a script or a module."""
    program, arguments = env.venv / "bin" / command[0], list(command[1:])
    if program.parent != env.venv / "bin" or not program.is_file():
        return None
    if not re.fullmatch(r"python[\d.]*", program.name):
        with program.open("rb") as file:
            return [str(program), *arguments] if _ENTRY_POINT.match(file.read(1000)) else None
    is_module = arguments[:1] == ["-m"] and arguments[1:]
    return arguments if is_module or (arguments and (folder / arguments[0]).is_file()) else None


def _hardware() -> str:
    """Describe this machine, as in `Linux x86_64, AMD EPYC, no CUDA GPU`."""
    cpus, gpus = Path("/proc/cpuinfo"), sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    named = cpus.exists() and re.search(r"model name\s*:\s*(.+)", cpus.read_text())
    models = {found[1] for gpu in gpus if (found := re.search(r"Model:\s*(.+)", gpu.read_text()))}
    devices = " and ".join(sorted(models)) or (
        "an NVIDIA GPU" if Path("/dev/nvidiactl").exists() else "no CUDA GPU"
    )
    return ", ".join([f"{platform.system()} {platform.machine()}", *([named[1]] if named else []), devices])
