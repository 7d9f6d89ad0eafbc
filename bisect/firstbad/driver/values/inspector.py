"""Runs in which the agent looks at values (see `probe/agent/values/`). They are stored like any other."""

import functools
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation
from firstbad.observe.program import DEFAULT_TIMEOUT, Program
from firstbad.observe.shortcuts import Shortcut
from firstbad.probe.agent.values import ANSWER, TASK
from firstbad.probe.request import Probe, Run
from firstbad.probe.supervised import AGENT
from firstbad.probe.workdir import Workdir
from firstbad.store.cache import digest

T = TypeVar("T")

PROGRESS = f"{ANSWER}.progress"
_ANSWERS = (f"{ANSWER}.json", f"{ANSWER}.bin", PROGRESS)
_ANSWER_BYTES = 128 * 2**20
_SCRIPT = "repro.py"
_ALLOWED = frozenset({Shortcut.STORED, Shortcut.PARALLEL})


@functools.cache
def _agent_digest() -> str:
    """Return a digest of the agent's source.

    The stored answer of another version of the agent may have another format.
    """
    return digest([path.read_bytes() for path in sorted(AGENT.glob("values/*.py"))])


@dataclass(frozen=True, kw_only=True)
class _Inspected(Program):
    """Another program, with a task for the agent."""

    plain: Program
    task: dict[str, bytes]  # its files

    @property
    def key(self) -> str:
        return digest(self.plain.key, self.task, _agent_digest())

    def probe(self, recipe: Recipe) -> Probe:
        probe = self.plain.probe(recipe)
        return replace(
            probe,
            given=probe.given | self.task,
            keep=probe.keep + _ANSWERS,
            keep_bytes=probe.keep_bytes + _ANSWER_BYTES,
            inspect=True,
        )


@dataclass(frozen=True)
class AgentReply:
    run: Run  # without the agent's files
    files: dict[str, bytes]

    @property
    def data(self) -> bytes:
        return self.files.get(_ANSWERS[1], b"")

    def read(self, shape: type[T]) -> T:
        """Return what the agent said; an empty one if the process ended before it could."""
        try:
            return msgspec.json.decode(self.files.get(_ANSWERS[0], b"{}"), type=shape)
        except msgspec.DecodeError:
            return shape()


@dataclass(frozen=True)
class Inspector:
    session: Session

    def watching(self, side: Observation, name: str, data: bytes = b"", **task: Any) -> AgentReply:
        """Run the user's program, with a task that watches it."""
        return self._ask(self.session.prober.program, side, {"name": name, **task}, data)

    def alone(
        self, side: Observation, name: str, data: bytes, env: tuple[str, ...] = (), **task: Any
    ) -> AgentReply:
        """Do a task that needs only torch."""
        return self._ask(self._program("import torch\n", env), side, {"name": name, **task}, data)

    def run(self, side: Observation, source: str) -> Run:
        """Run another script, as plain `python SCRIPT`."""
        return self._run(self._program(source), side)

    def ends_alike(self, answer: AgentReply, side: Observation) -> bool:
        """Tell whether being watched left the script's outcome as it was. It may take another path then."""
        judge = self.session.prober.criterion.judge
        return judge([answer.run]).outcome == judge(side.runs).outcome

    def _ask(self, plain: Program, side: Observation, task: dict[str, Any], data: bytes) -> AgentReply:
        files = {f"{TASK}.json": msgspec.json.encode(task), f"{TASK}.bin": data}
        run = self._run(_Inspected(plain.case, plain.workdir, plain=plain, task=files), side)
        own = {name: content for name, content in run.kept.items() if name in _ANSWERS}
        kept = {name: content for name, content in run.kept.items() if name not in own}
        too_large = tuple(name for name in run.too_large if name not in _ANSWERS)
        return AgentReply(replace(run, kept=kept, too_large=too_large), own)

    def _program(self, source: str, env: tuple[str, ...] = ()) -> Program:
        case = self.session.case
        settings = replace(case.settings, env=case.settings.env + env, ranks=None, compare=False)
        workdir = Workdir({_SCRIPT: source.encode()}, frozenset(), {}, {}, ())
        return Program(replace(case, script=_SCRIPT, source=source, command=(), settings=settings), workdir)

    def _run(self, program: Program, side: Observation) -> Run:
        session = self.session
        timeout = max(session.prober.program.timeout, DEFAULT_TIMEOUT)
        with session.journal.busy(side.candidate.label):
            return session.runner.run(program, side.recipe, _ALLOWED & session.shortcuts.granted, timeout)[0]
