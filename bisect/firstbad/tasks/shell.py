"""A private copy of a probe's environment and working folder, for a person to look around in."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.driver.ends.prepare import prepared
from firstbad.driver.ends.question import ends_are_environments, likely_package, package_of, requirements_of
from firstbad.driver.ends.snapshots import TODAY, read_snapshot, snapshot_candidate
from firstbad.driver.ends.versions import default_bad, read_end
from firstbad.driver.project import Project
from firstbad.driver.session import Session, real_session
from firstbad.envs.layers import editable_copy
from firstbad.envs.recipe import Untestable
from firstbad.errors import InputError
from firstbad.events import Listener
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.pinned import is_pinned_file
from firstbad.probe.home import Home, new_home
from firstbad.probe.machine import LocalMachine, check_command, script_variables
from firstbad.probe.workdir import unpack
from firstbad.system import processes
from firstbad.tasks.holding import hold
from firstbad.versions.moments import parse_moment


@dataclass(frozen=True)
class ShellSetup:
    folder: Path
    variables: dict[str, str]
    home: Home
    seen: Observation  # what a probe shows here


@contextlib.contextmanager
def prepare_shell(
    case: Case, end: str, program: str | None, listener: Listener | None
) -> Iterator[ShellSetup]:
    """Provide an end's folder, variables and home.

    All of it is deleted afterwards. `program` is what will be run there, unless that is a shell.
    """
    with real_session(_for_shell(case, end), None, listener) as opened, contextlib.ExitStack() as held:
        session = prepared(opened, case)
        # Runs only choose among environments here, so those of an earlier search will do.
        session.shortcuts.granted &= {Shortcut.STORED, Shortcut.TRACED, Shortcut.PARALLEL}
        session.shortcuts.everywhere = session.shortcuts.granted
        seen = _probe(session, end)
        session.runner.finish()
        machine = session.world.machine
        assert isinstance(machine, LocalMachine)
        try:
            if not seen.recipe.exact:
                raise Untestable(seen.run.untestable)
            with session.journal.busy(f"a copy of {seen.candidate.label}"):
                shared = held.enter_context(machine.environment(seen.recipe, session.runner.sharing))
                env = editable_copy(shared, held.enter_context(machine.cache.scratch()), seen.recipe.python)
            folder = held.enter_context(machine.cache.scratch()) / "work"
            unpack(session.world.workdir, folder, env.modules, case.script)
            home = held.enter_context(new_home(machine.cache, processes.inherited()))
            held.enter_context(home.in_use(" ".join([case.source, *case.command])))
            own = [f"{name}={value}" for name, value in home.variables.items()]
            variables = script_variables(env, (*own, *case.settings.env), folder) | processes.mark()
            if program:
                check_command(program, folder, variables["PATH"], env)
        except Untestable as failure:
            raise InputError(f"{seen.candidate.label} cannot be used: {failure.reason}") from None
        yield ShellSetup(folder, variables, home, seen)


def _for_shell(case: Case, end: str) -> Case:
    """The case on this machine, run once. A pinned file that is not its good end stands as its bad one."""
    settings = replace(case.settings, scheduler=None, resource=(), metric=None, flaky=False, compare=False)
    if not is_pinned_file(end, Path.cwd()) or _is_end(case, "good", end):
        return replace(case, settings=settings)
    settings = replace(settings, bad=end, good=settings.good if _is_end(case, "bad", end) else None)
    return replace(case, settings=settings, overrides=case.overrides | {"bad": end})


def _is_end(case: Case, option: str, end: str) -> bool:
    own = getattr(case.settings, option)
    return bool(own) and (case.folder_of(option) / own).resolve() == Path(end).resolve()


def _probe(session: Session, end: str) -> Observation:
    package = package_of(session)
    of_one_package = package and not ends_are_environments(session)
    dated = end == TODAY or parse_moment(end)
    if is_pinned_file(end, Path.cwd()) or end == TODAY or (dated and not of_one_package):
        return session.prober.observe(_whole_environment(session, end), "end")
    project = Project.known(session, package or likely_package(session, requirements_of(session)))
    name = read_end(project, end).name
    held = hold(session, project, stand_in=default_bad(project) if project.releases else name)
    assert held.subject
    return session.judging(held.criterion).prober.observe(held.subject.on_a_fitting_python(name), "end")


def _whole_environment(session: Session, end: str) -> Candidate:
    package = None if ends_are_environments(session) else package_of(session)
    project = Project.known(session, package) if package else None
    bad = hold(session, project, default_bad(project) if project else None).bad
    if _is_end(session.case, "bad", end):
        return bad
    other = None if _is_end(session.case, "good", end) else end  # its own lies relative to its header
    snapshot = read_snapshot(session, "good", bad.recipe.python, other)
    requirements = requirements_of(session) or tuple(snapshot.pins)
    return snapshot_candidate(session, snapshot, requirements, bad.recipe.python, bad.recipe.pins)
