"""Made-up results, one for each kind of answer, about made-up libraries."""

from dataclasses import replace
from hashlib import sha1

from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import (
    Boundary,
    Cause,
    CausePart,
    Cell,
    Change,
    CommitInfo,
    Details,
    Newest,
    Origin,
    Result,
    Shift,
    Spread,
    Step,
    Suspect,
    Sweep,
)

PASS, FAILURE, ANOTHER, UNTESTABLE = Outcome
REPOSITORY = "https://git.example/acme/tuner"
ERROR = "IndexError: tensors used as indices must be long, byte or bool tensors"
MISSING = "ImportError: cannot import name 'QuantConfig' from 'tuner'"
WANTS = "ValueError: quantisation needs the package 'bitpack'"
ERRORS = {PASS: "", FAILURE: ERROR, ANOTHER: MISSING, UNTESTABLE: "no file for Python 3.10"}


def sha(name):
    return sha1(name.encode()).hexdigest()


def step(candidate, outcome, purpose="search", level="release", **more):
    more = {"error": ERRORS[outcome], "python": "3.10", "log": outcome.value} | more
    return Step("tuner", level, candidate, outcome, purpose, **more)


def grid_outcome(tuner, tensors):
    if tuner < "0.7":
        return ANOTHER
    return FAILURE if tuner < "0.8" and tensors < "2" else PASS


GRID = Sweep(
    ("tuner", "tensors"),
    tuple(
        Cell((tuner, tensors), outcome, ERRORS[outcome], "3.10")
        for tuner in ("0.6.2", "0.7.0", "0.7.1", "0.8.0", "0.9.0")
        for tensors in ("1.12.1", "1.13.1", "2.0.1", "2.1.0")
        for outcome in [grid_outcome(tuner, tensors)]
    ),
    avoid=("tuner!=0.7.0,!=0.7.1", "tensors>=2.0.1"),
)
STRIP = Sweep(
    ("tuner",),
    (
        Cell(("1.8",), UNTESTABLE, "no file for Python 3.10", "3.10"),
        Cell(("1.9",), PASS, python="3.10"),
        Cell(("1.10",), FAILURE, ERROR, "3.10"),
        Cell(("1.11",), FAILURE, ERROR, "3.10", yanked=True),
        Cell(("1.20",), PASS, python="3.12"),
    ),
    avoid=("tuner!=1.10,!=1.11",),
    notes=("1.20 needs Python 3.12.",),
)
CONFIRMED = "Both sides were installed afresh and run twice with plain python."
APPEARED = Change(
    "tuner",
    Direction.APPEARED,
    Boundary("0.6.2", "0.7.0"),
    Boundary(sha("before feature"), sha("feature")),
    REPOSITORY,
    Origin(pull_request=1150),
    confirmation=CONFIRMED,
)
BROKE = replace(APPEARED, direction=Direction.BROKE)
FIX = Change(
    "tuner",
    Direction.FIXED,
    Boundary("0.7.1", "0.8.0"),
    Boundary(sha("before fix"), sha("fix")),
    REPOSITORY,
    Origin(sha("merge"), 1320, sha("original")),
    yanked=("0.7.1",),
    confirmation=CONFIRMED,
)
FIXED = Result(
    case="tuner_int_index",
    status=Status.FOUND,
    changes=(APPEARED, FIX),
    newest=Newest("0.22.0", ANOTHER, WANTS),
    runs=19,
    package="tuner",
    title="Quantised initialisation indexes with int32, which tensors 1.x refuses.",
    issue=f"{REPOSITORY}/issues/1307",
    error=ERROR,
    bad="0.7.1",
    workaround="tuner==0.8.0",
    repeat="firstbad run tuner_int_index.py --package tuner --bad 0.7.1 --find both",
    python="3.10",
    hardware="x86_64 CPU",
    as_of="2024-01-29",
    pins={"tuner": "0.7.1", "tensors": "1.13.1", "arrays": "1.26.3", "solvers": "1.12.0"},
    date="2025-03-01",
    steps=(
        step("0.7.1", FAILURE, "end", yanked=True),
        step("0.7.0", FAILURE),
        step("0.6.2", ANOTHER),
        step("0.4.0", ANOTHER, moved={"arrays": "1.24.0", "solvers": None}),
        step("0.1.0", UNTESTABLE),
        step("0.8.0", PASS),
        step("0.10.0", PASS),
        step(sha("middle"), FAILURE, level="commit", shortcuts=("unbuilt tree", "fork")),
        step(sha("later"), PASS, level="commit", shortcuts=("unbuilt tree",)),
        step(sha("before fix"), FAILURE, "confirmation", "commit"),
        step(sha("fix"), PASS, "confirmation", "commit"),
        step("0.22.0", ANOTHER, "newest", error=WANTS, log=""),
    ),
    sweeps=(GRID,),
)
PLAIN = Result(case="plain", status=Status.FOUND, changes=(BROKE,), package="tuner", error=ERROR, runs=9)
INFERRED = replace(
    PLAIN,
    case="tuner_device_map",
    changes=(replace(BROKE, commit=Boundary(sha("a"), sha("feature"), error_changed_at=sha("reword"))),),
    newest=Newest("0.22.0", ANOTHER, WANTS),
    error="AttributeError: 'Tuner' object has no attribute 'model'",
)
NARROWED = replace(
    PLAIN,
    case="tuner_unbuildable",
    status=Status.NARROWED,
    changes=(replace(BROKE, origin=None, commit=Boundary(sha("a"), None, (sha("b"), sha("feature")))),),
)
NEVER = replace(
    PLAIN,
    case="tensors_strided",
    package="tensors",
    changes=(
        Change(
            "tensors",
            Direction.APPEARED,
            Boundary("1.11.0", "1.12.0"),
            repository="https://git.example/acme/tensors",
            commit_range=(sha("1.11"), sha("1.12")),
            suspects=(Suspect("tensors/ops.py", "empty_like", (sha("c"), sha("d"))), Suspect("q.py", "add")),
        ),
    ),
    newest=Newest("2.16.0", FAILURE),
    error="RuntimeError: empty_strided not supported on quantized tensors yet",
    notes=("No commit was run: one build would take hours.",),
)
DEPENDENCY = replace(
    PLAIN,
    case="web_slow_start",
    package="web",
    proxy=True,
    error="",
    changes=(
        replace(
            BROKE,
            required_by=("web 2.2.2",),
            confidence=0.99996,
            shift=Shift("time", Spread(0.5, 0.48, 0.55, 5), Spread(1.25, 1.2, 1.31, 5)),
        ),
    ),
)
NOT_REPRODUCED = Result(
    case="tuner_strides", status=Status.NOT_REPRODUCED, package="tuner", hardware="x86_64 CPU", runs=2
)
SWEPT = Result(case="tuner_swept", status=Status.FOUND, package="tuner", sweeps=(STRIP,), runs=5)
ALL = (FIXED, INFERRED, NARROWED, NEVER, DEPENDENCY, NOT_REPRODUCED, SWEPT)
DETAILS = Details(
    commits={
        sha("feature"): CommitInfo("Add quantised initialisation", "Author One", "2023-11-29"),
        sha("fix"): CommitInfo("Cast the lookup's indices to long", "Author Two", "2024-01-09"),
    },
    logs={
        "failure": 'Traceback (most recent call last):\n  File "tuner_int_index.py", line 21, in <module>\n'
        f"    model = tuner.wrap(Linear(64, 64), QuantConfig(bits=8), initialise='quantised')\n{ERROR}\n",
        "another-failure": f"{MISSING}\n",
    },
)

HOSTILE = (
    "\x1b[31m<img src=x onerror=\"document.title='ran'\"></td></pre><script>document.title='ran'</script>"
    "\n::error::x\r##[group] a|b\\| `c` ``` [d](javascript:alert(1)) @someone #12 *e* \x07\u202e&amp;"
)


def everywhere(text):
    """A result and its details with `text` in every field that holds text."""
    boundary = Boundary(text, text, error_changed_at=text)
    change = Change(
        text,
        Direction.BROKE,
        boundary,
        boundary,
        text,
        Origin(text, 1, text),
        (text, text),
        (Suspect(text, text, (text,)),),
        (text,),
        (text,),
        shift=Shift(text, Spread(0, 0, 0, 1), Spread(1, 1, 1, 1)),
        confirmation=text,
        cause=Cause("proven", (CausePart(text, text, (1, 2)),), text, 1, True, text, text, text),
    )
    hidden = Boundary(text, None, (text, text))
    linked = replace(change, direction=Direction.FIXED, release=hidden, commit=hidden, repository=REPOSITORY)
    linked = replace(linked, cause=Cause("unknown", reason=text))
    texts = ("case", "package", "title", "issue", "error", "good", "bad", "workaround", "repeat", "python")
    result = Result(
        status=Status.FOUND,
        changes=(change, linked),
        newest=Newest(text, ANOTHER, text),
        notes=(text,),
        pins={text: text},
        steps=tuple(
            Step(text, level, text, FAILURE, "search", text, text, {text: text}, (text,), log=text)
            for level in ("date", "packages", "release", "commit")
        ),
        sweeps=tuple(
            Sweep((text,) * axes, (Cell((text,) * axes, FAILURE, text, text, True),), (text,), (text,))
            for axes in (1, 2)
        ),
        **dict.fromkeys((*texts, "hardware", "as_of", "date"), text),
    )
    return result, Details({text: CommitInfo(text, text, text)}, {text: text}, {text: text})
