"""What is run, whatever environment it is run in."""

import functools
from dataclasses import dataclass

from firstbad.cases.case import Case
from firstbad.envs.recipe import Recipe
from firstbad.probe.request import Probe
from firstbad.probe.workdir import Workdir

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class Program:
    case: Case
    workdir: Workdir
    watch: str | None = None  # lines that match are kept, however much is printed
    warmed: bool = False  # a first run in each environment compiles the bytecode, and does not count

    @property
    def timeout(self) -> float:
        return self.case.settings.timeout or DEFAULT_TIMEOUT

    @functools.cached_property
    def key(self) -> tuple[tuple[object, ...], tuple[object, ...]]:
        """All that a stored run depends on, besides the environment and the machine."""
        case, settings = self.case, self.case.settings
        what = case.script, case.source, case.command, self.workdir.named
        return what, (settings.env, settings.match, settings.metric, self.timeout)

    def probe(self, recipe: Recipe) -> Probe:
        case = self.case
        return Probe(
            recipe,
            self.workdir,
            case.script,
            case.command,
            case.settings.env,
            self.timeout,
            self.watch,
            timed=bool(case.settings.metric),
        )
