"""A probe and its answer: plain data, so that a thread and a cluster worker run the same function."""

from dataclasses import dataclass, field

from firstbad.envs.layers import Sharing
from firstbad.envs.recipe import Recipe
from firstbad.probe.workdir import Workdir

UNTESTABLE_CODE = 125


@dataclass(frozen=True)
class Probe:
    recipe: Recipe  # exact
    workdir: Workdir
    script: str | None  # its name in the working folder
    command: tuple[str, ...] = ()  # if there is no script
    env: tuple[str, ...] = ()
    timeout: float = 300
    watch: str | None = None  # lines that match are kept, however much is printed
    sharing: Sharing = Sharing.LAYERED
    trace: bool = False
    preload: tuple[str, ...] = ()  # dependencies to import once, so that the probe can be a fork
    timed: bool = False  # nothing else may use the machine meanwhile


@dataclass(frozen=True)
class Raised:
    """The exception that ended a run."""

    kinds: tuple[str, ...]  # its class, then that class's ancestors
    message: str
    lines: tuple[int, ...] = ()  # the script's lines on the way to it, outermost first
    in_script: bool = False  # the script itself raised it, not something that it called
    in_import: bool = False
    frames: tuple[tuple[str, str, str], ...] = ()  # in the package: file, function, the line's text


@dataclass(frozen=True)
class Run:
    """What happened, not yet judged."""

    code: int = 0  # minus the signal, if one killed it
    timed_out: bool = False
    raised: Raised | None = None
    output: str = ""
    untestable: str = ""  # why the run says nothing about the candidate
    seconds: float = 0
    memory: int = 0
    forked: bool = False
    private: bool = False  # it wrote into installed packages, and was repeated in a copy
    imported: tuple[str, ...] = ()  # the package's files
    dependencies: tuple[str, ...] = ()  # modules from other packages, in the order of import
    executed: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)  # file -> function -> lines
    reads: dict[str, str] = field(default_factory=dict)  # files beside the script -> their fingerprints

    @property
    def passed(self) -> bool:
        return self.code == 0 and not self.timed_out and not self.untestable
