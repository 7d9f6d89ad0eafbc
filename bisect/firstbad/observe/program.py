"""What is run, whatever environment it is run in."""

import functools
from dataclasses import astuple, dataclass, replace

from firstbad.cases.case import Case
from firstbad.envs.recipe import Recipe
from firstbad.probe.request import Changes, Probe
from firstbad.probe.workdir import Workdir
from firstbad.store.cache import digest

DEFAULT_TIMEOUT = 300.0
PREPARED_BYTES = 256 * 2**20
_COMPARED = ("*.json", "*.npy", "*.safetensors")


@dataclass(frozen=True)
class Program:
    case: Case
    workdir: Workdir
    watch: str | None = None  # lines that match are kept, however much is printed
    warmed: bool = False  # a first run in each environment compiles the bytecode, and does not count
    changes: Changes | None = None
    prepared: str = ""  # a digest of the files in `workdir` that `--prepare` wrote

    @property
    def timeout(self) -> float:
        return self.case.settings.timeout or DEFAULT_TIMEOUT

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that a stored run depends on, besides the environment and the machine."""
        case, settings = self.case, self.case.settings
        what = case.script, case.source, case.command, self.workdir.named
        how = settings.env, settings.match, settings.metric, settings.compare, settings.ranks
        return digest(what, how, self.timeout, self.changes and astuple(self.changes), *self._more_key())

    def _more_key(self) -> tuple[str, ...]:
        return (self.prepared,) if self.prepared else ()

    def probe(self, recipe: Recipe) -> Probe:
        case, compare = self.case, self.case.settings.compare
        return Probe(
            recipe,
            self.workdir,
            case.script,
            case.command,
            # The order in which a set is printed could agree by chance in the runs that show what varies.
            ("PYTHONHASHSEED=0",) * compare + case.settings.env,
            self.timeout,
            self.watch,
            timed=bool(case.settings.metric),
            keep=_COMPARED if compare else (),
            keep_printed=compare,
            ranks=case.settings.ranks or 0,
            changes=self.changes,
        )


class Preparation(Program):
    """A program that is run for the files that it writes."""

    def _more_key(self) -> tuple[str, ...]:
        return ("for its files",)

    def probe(self, recipe: Recipe) -> Probe:
        return replace(super().probe(recipe), keep=("*",), keep_bytes=PREPARED_BYTES)
