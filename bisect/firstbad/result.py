"""What a search found. These classes are the JSON format, field for field.

A `Result` holds facts that are safe to commit. What belongs to other people (subjects, authors) or to
this machine (logs, paths) is in its `Details`, which stay in the cache.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from firstbad.outcome import Direction, Outcome, Status

FORMAT = 1
ABSENT = "absent"  # in place of a version, where a package is not installed

Level = Literal["date", "packages", "release", "commit", "cause"]
Purpose = Literal["end", "search", "confirmation", "swap", "newest", "workaround", "sweep", "cause", "proof"]


@dataclass(frozen=True)
class Boundary:
    """Two neighbours, as versions, commit hashes or moments.

    When untestable candidates hide the boundary, `after` is None and `candidates` lists all that it could be.
    """

    before: str | None
    after: str | None
    candidates: tuple[str, ...] = ()
    # Set when the failing side shows another error of the same bug: the nearest candidate with the failure
    # itself. For a break, one revert cures both. For a fix it is an inference, and every view says so.
    error_changed_at: str | None = None


@dataclass(frozen=True)
class Origin:
    """How a culprit commit reached the release."""

    merge: str | None = None
    pull_request: int | None = None
    picked_from: str | None = None


@dataclass(frozen=True)
class Suspect:
    """A function that the script ran and that differs between two releases. A lead, never the culprit."""

    file: str
    function: str
    commits: tuple[str, ...] = ()


@dataclass(frozen=True)
class CausePart:
    """A difference between the two sides of a boundary."""

    file: str  # as it is installed
    name: str | None  # of the definition; None for a whole file, or lines of a data file
    lines: tuple[int, int] | None  # first and last, on the failing side; None for a whole file


@dataclass(frozen=True)
class Values:
    """A tensor in brief, or the text of anything else. The range and the mean are of its finite values."""

    dtype: str = ""
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    nans: int = 0
    infinities: int = 0
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    text: str = ""


@dataclass(frozen=True)
class Operator:
    """The call of `Cause.call` that was run alone on both sides."""

    arguments: str  # as Python source, in which each tensor is a name
    inputs: dict[str, Values]  # by those names
    failing: Values  # its result, or its error
    passing: Values | None = None
    differs: bool = True  # else it fails alone on the other side too
    cures: bool = False  # the failing side passed when it was given the passing side's results
    together_with: tuple[str, ...] = ()  # other operators whose results that took
    module: str | None = None
    line: int | None = None  # of the script
    backward: bool = False
    repro: str = ""  # the key of the script that makes the call alone


@dataclass(frozen=True)
class Source:
    """A compiled function."""

    kernel: str | None
    file: str | None = None  # its path in the repository, or only its name
    line: int | None = None  # that raises
    called_from: tuple["Source", ...] = ()  # outermost first


@dataclass(frozen=True)
class Point:
    """How much a module's output differs, as a share of its size: from 0 to 1."""

    name: str
    difference: float
    is_first: bool = False


@dataclass(frozen=True)
class Divergence:
    """The first module or operator whose output differs while its inputs agree."""

    name: str
    kind: Literal["module", "operator"]
    passing: Values
    failing: Values
    difference: float | None = None  # as in `Point`
    call_number: int = 1  # among this module's calls
    weights_differ: bool = False
    along: tuple[Point, ...] = ()  # the modules, in the order in which they end
    left_out: tuple[str, ...] = ()  # what was not compared, as sentences


@dataclass(frozen=True)
class Cause:
    """A smallest set of the passing side's parts that cures the failing side."""

    status: Literal["proven", "compiled", "unknown"]
    parts: tuple[CausePart, ...] = ()
    commit: str | None = None  # the one that brought these parts, where that was shown without a build
    runs: int = 0
    brings_failure: bool | None = None  # in the passing side, the failing side's parts; None if unclear
    call: str | None = None  # the operator or compiled function that was shown to differ, or to raise
    reason: str = ""  # why it is unknown
    diff: str = ""  # the key of its lines in `Details.diffs`
    operator: Operator | None = None
    source: Source | None = None  # of `call`
    candidates: tuple[str, ...] = ()  # commits that changed the compiled code, likeliest first
    requires: tuple[str, ...] = ()  # pins that the passing side's parts need, and the failing side lacks
    together: bool = False  # it takes all the parts to bring the failure, and fewer to cure it
    reached_by: tuple[CausePart, ...] = ()  # the cure, if `parts` are lines that only the failing side has
    leads_to: tuple[CausePart, ...] = ()  # functions that the parts call, which only the failing side has


@dataclass(frozen=True)
class Spread:
    """Measurements on one side of a boundary."""

    median: float
    low: float
    high: float
    runs: int


@dataclass(frozen=True)
class Shift:
    """How a metric moved across a boundary."""

    metric: str
    before: Spread
    after: Spread
    share: float | None = None  # of the shift between the ends


@dataclass(frozen=True)
class Check:
    """One test of a culprit. A culprit that a check has refuted is in no answer."""

    name: str
    outcome: Literal["held", "refuted", "not-made"]
    reason: str


@dataclass(frozen=True)
class Place:
    """A line of the project's own code."""

    path: str  # from the project's folder
    line: int
    source: str  # that line, stripped; empty if the traceback lacks it


@dataclass(frozen=True)
class Change:
    """One boundary in one package."""

    package: str
    direction: Direction
    release: Boundary | None = None
    commit: Boundary | None = None
    repository: str | None = None  # its public web address, for links
    origin: Origin | None = None
    commit_range: tuple[str, str] | None = None  # the two releases' commits, where none between was run
    suspects: tuple[Suspect, ...] = ()
    yanked: tuple[str, ...] = ()  # those of the boundary's releases that are yanked
    required_by: tuple[str, ...] = ()  # the chain from the script down to the package: ("flask 2.2.2",)
    confidence: float | None = None  # of a flaky search, or of a steady one whose runs were too slow
    shift: Shift | None = None
    confirmation: str = ""  # how it was confirmed, as a sentence
    noticed: str | None = None  # the day on which `check` found it; it may lie beyond the case's ends
    cause: Cause | None = None  # None where it was not searched
    carried_over: bool = False  # the commit is from an earlier search, as the repository was out of reach
    checks: tuple[Check, ...] = ()
    error: str = ""  # what it brings at the bad end, if that stands behind the result's own error
    divergence: Divergence | None = None
    day: str | None = None  # on which the culprit came out, in a suite's answer
    met_at: Place | None = None  # where the suite's project runs into it
    repeat: str = ""  # one command that shows a dependency's break, in that project's folder

    @property
    def place(self) -> tuple[object, ...]:
        """What two searches agree on if they reach one culprit, even from different sides."""
        sides = (side and (side.after, side.candidates) for side in (self.release, self.commit))
        return self.package, self.direction, *sides

    def of_error(self, error: str) -> "Change":
        """Return it as the culprit of an error of its own, which then never changed."""
        release, commit = (
            side and replace(side, error_changed_at=None) for side in (self.release, self.commit)
        )
        return replace(self, release=release, commit=commit, error=self.error or error)


@dataclass(frozen=True)
class Newest:
    """The newest release that was run."""

    version: str
    outcome: Outcome
    error: str = ""
    moved: dict[str, str] = field(default_factory=dict)  # what it needed in place of the case's own pins
    kept: tuple[str, ...] = ()  # the requirements that the bug needs, if they rule out later releases

    @property
    def blind(self) -> bool:
        """The run does not say whether the bug is there."""
        return self.outcome in (Outcome.ANOTHER, Outcome.UNTESTABLE)


@dataclass(frozen=True)
class Step:
    """One probe, in the order of the search."""

    package: str  # empty at the levels `date` and `packages`
    level: Level
    candidate: str
    outcome: Outcome
    purpose: Purpose = "search"
    error: str = ""
    python: str = ""
    moved: dict[str, str | None] = field(default_factory=dict)  # against `Result.pins`; None: absent
    shortcuts: tuple[str, ...] = ()
    yanked: bool = False
    log: str = ""  # the key of its output in `Details.logs`
    repaired: bool = False  # the cause of another bug was undone in it


@dataclass(frozen=True)
class Cell:
    """One outcome of a sweep."""

    versions: tuple[str, ...]  # one for each axis
    outcome: Outcome
    error: str = ""
    python: str = ""
    yanked: bool = False
    inferred: bool = False  # it was not run, and lies between two runs that agree


@dataclass(frozen=True)
class Sweep:
    """The outcome on every version of one axis, or on a grid of two. An axis is a package or `python`."""

    axes: tuple[str, ...]
    cells: tuple[Cell, ...]  # oldest first; the last axis varies fastest
    avoid: tuple[str, ...] = ()  # requirements, each of which alone admits only cells that passed
    notes: tuple[str, ...] = ()
    works: tuple[tuple[str, ...], ...] = ()  # alternatives, each of requirements that hold together
    versions: tuple[tuple[str, ...], ...] = ()  # of each axis; a cell of which nothing is known is left out


@dataclass(frozen=True, kw_only=True)
class Result:
    format: int = FORMAT
    case: str
    status: Status
    changes: tuple[Change, ...] = ()
    newest: Newest | None = None
    runs: int = 0
    notes: tuple[str, ...] = ()
    package: str | None = None
    source: str = ""  # tells cases of one name apart: the script's path from beside the results, or a digest
    title: str = ""  # the first line of the script's docstring
    issue: str | None = None
    proxy: bool = False  # the script watches a stand-in for the reported bug, not the bug itself
    error: str = ""  # the failure's signature
    flaky: bool = False  # it was searched as a failure that shows only in some runs
    hash_seed: str | None = None  # the PYTHONHASHSEED that made such a failure steady
    good: str | None = None
    bad: str | None = None
    workaround: str | None = None  # a requirement with which the script ran and passed
    repeat: str = ""  # one command that repeats the search
    script: str = ""  # the key under which the cache has it
    python: str = ""
    hardware: str = ""
    as_of: str | None = None  # the day as of which dependencies were resolved
    pins: dict[str, str] = field(default_factory=dict)  # the versions held
    date: str = ""  # the day of the search
    steps: tuple[Step, ...] = ()
    sweeps: tuple[Sweep, ...] = ()


@dataclass(frozen=True)
class CommitInfo:
    subject: str
    author: str
    date: str


@dataclass(frozen=True)
class Script:
    """A case's script, and how it was run."""

    name: str
    source: str
    fails: bool = True  # by itself, and not by an output or a number that firstbad compares
    ranks: int = 0
    env: tuple[str, ...] = ()
    timeout: float = 300


@dataclass(frozen=True)
class Patch:
    """A cause as a unified diff. It holds other people's code, so no result does."""

    cures: str  # such as `click 8.2.0`
    diff: bytes
    is_text: bool  # else it is about a binary file or a program, and cannot be applied


@dataclass(frozen=True)
class Details:
    """What helps a reader but stays out of stored results. Views must do without it."""

    commits: dict[str, CommitInfo] = field(default_factory=dict)  # by hash
    logs: dict[str, str] = field(default_factory=dict)  # by `Step.log`
    diffs: dict[str, str] = field(default_factory=dict)  # by `Cause.diff`
    script: Script | None = None
