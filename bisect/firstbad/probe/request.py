"""A probe and its answer: plain data, so that a thread and a cluster worker run the same function."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from firstbad.envs.layers import Isolation
from firstbad.envs.recipe import Recipe
from firstbad.probe.printed import thread_error
from firstbad.probe.workdir import Workdir

UNTESTABLE_CODE = 125


Watcher = Callable[[Path], AbstractContextManager[object]]  # is given the working folder
FileOperation = tuple[str, str]  # such as ("delete", "~/.kitrc")


@dataclass(frozen=True)
class Changes:
    """What a run may do to files, besides making new ones in its working folder and its temp folder."""

    folder: str  # the user's, for which the working folder stands
    allowed: tuple[FileOperation, ...] | None = None  # None allows all, and records it


@dataclass(frozen=True)
class Probe:
    recipe: Recipe  # exact
    workdir: Workdir
    script: str | None  # its name in the working folder
    command: tuple[str, ...] = ()  # if there is no script
    env: tuple[str, ...] = ()
    timeout: float = 300
    watch: str | None = None  # lines that match are kept, however much is printed
    sharing: Isolation = Isolation.LAYERED
    trace: bool = False
    preload: tuple[str, ...] = ()  # dependencies to import once, so that the probe can be a fork
    timed: bool = False  # nothing else may use the machine meanwhile
    keep: tuple[str, ...] = ()  # patterns for files to bring back, if the run writes them; `*` spans folders
    keep_bytes: int = 64 * 2**20  # of all those files together
    keep_printed: bool = False  # bring back standard output apart, and far more of it
    ranks: int = 0  # run so many processes, as torchrun would
    changes: Changes | None = None
    given: dict[str, bytes] = field(
        default_factory=dict
    )  # more files for the folder; the recipe decides them
    homes: tuple[str, ...] = ()  # folders in there to which the script copies the package, to import it
    inspect: bool = False  # among the given files is a task for `agent/values`
    watcher: Watcher | None = None  # entered for the length of the run; it does not travel to a cluster


@dataclass(frozen=True)
class Ran:
    """A function of the package that was called, or a module or class body that was executed."""

    file: str
    name: str  # as `__qualname__` spells it, or `<module>`
    lines: tuple[int, ...] = ()  # in the order in which they first ran
    is_body: bool = False
    last: int = 0  # greater for what was last entered later
    in_import: bool = False  # it only ever ran while a module was being imported
    under: str = ""  # the package's function that the script was calling when this one first ran


@dataclass(frozen=True)
class Raised:
    """The exception that ended a run."""

    kinds: tuple[str, ...]  # its class, then that class's ancestors
    message: str
    lines: tuple[int, ...] = ()  # the script's lines on the way to it, outermost first
    in_script: bool = False  # the script itself raised it, not something that it called
    in_import: bool = False
    frames: tuple[tuple[str, str, str], ...] = ()  # in the package: file, function, the line's text
    helpers: tuple[str, ...] | None = None  # statements on the way in modules beside the script, if known
    elsewhere: bool = False  # in another process than the one that was started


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
    trace: tuple[Ran, ...] = ()  # of all threads and processes, in the order of first entry
    trace_has_gaps: bool = False  # tracing paused, so a function that it lacks may still have run
    opened: tuple[str, ...] = ()  # the package's data files, if traced on Python 3.8 or later
    compiled: str = ""  # the package's compiled function that raised, or whose result an `assert` tested
    compiled_is_guess: bool = False  # another call, or that one's arguments, may be at fault instead
    innermost: tuple[Raised, ...] = ()  # if the error that ended it only wraps others
    kept: dict[str, bytes] = field(default_factory=dict)  # by path in the working folder
    printed: str = ""  # standard output alone, if the probe asks for it
    too_large: tuple[str, ...] = ()  # files to keep that did not fit, or `standard output`
    changes: tuple[FileOperation, ...] = ()  # if the probe records them
    refused: str = ""  # the first change that the probe did not allow

    @property
    def thread_error(self) -> str:
        """What a thread died of. That leaves the exit code alone, so even a run that passed may have one."""
        return thread_error(self.output)

    @property
    def passed(self) -> bool:
        return self.code == 0 and not self.timed_out and not self.untestable
