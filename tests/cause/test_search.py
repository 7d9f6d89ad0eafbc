from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.cause import find
from firstbad.cause.comparison import LARGEST_PART, Install
from firstbad.cause.find import Finder, TracedInstall
from firstbad.cause.hunks import carried_to
from firstbad.cause.mixtures import RunBudget, Tried
from firstbad.outcome import Outcome
from firstbad.probe.request import Ran, Run

USE = "import acme\nassert acme.value() == 1, 'wrong value'"
INIT = "acme/__init__.py"


def noise(version):
    return "".join(f"\ndef other{n}():\n    return {n} + {version}\n" for n in range(6))


# Each: the passing side, the failing side, and the cause as (file, name, lines).
PLANTED = {
    "one line among others": (
        {INIT: "def value():\n    a = 'x'\n\n    b = 1\n\n    c = 'x'\n    return b\n" + noise(1)},
        {INIT: "def value():\n    a = 'y'\n\n    b = 2\n\n    c = 'y'\n    return b\n" + noise(2)},
        [(INIT, "value", (4, 4))],
    ),
    "two functions that each break it": (
        {
            INIT: "def a():\n    return 0\ndef b():\n    return 1\ndef value():\n    return a() + b()\n"
            + noise(1)
        },
        {
            INIT: "def a():\n    return 5\ndef b():\n    return 7\ndef value():\n    return a() + b()\n"
            + noise(2)
        },
        [(INIT, "a", (2, 2)), (INIT, "b", (4, 4))],
    ),
    "a signature and its call": (
        {INIT: "from .b import f\ndef value():\n    return f()\n", "acme/b.py": "def f():\n    return 1\n"},
        {INIT: "from .b import f\ndef value():\n    return f(2)\n", "acme/b.py": "def f(n):\n    return n\n"},
        [(INIT, "value", (3, 3)), ("acme/b.py", "f", (1, 2))],
    ),
    "a function that moved, and needs a name of its old file": (
        {
            INIT: "from .old import value\n",
            "acme/old.py": "from .c import ONE\ndef value():\n    return ONE\n",
            "acme/c.py": "ONE = 1\n",
        },
        {INIT: "from .new.here import value\n", "acme/new/here.py": "X = 0\ndef value():\n    return 2\n"},
        [("acme/new/here.py", "value", (3, 3))],
    ),
    "a renamed method, and a renamed constant in its faulty line": (
        {
            INIT: "ONE = 1\nclass A:\n    def get(self):\n        n = {}.get(0, 0)\n        n *= ONE\n"
            "        return n + ONE\ndef value():\n    return A().get()\n"
        },
        {
            INIT: "UNIT = 1\nclass A:\n    def read(self):\n        n = {}.get(0, 0)\n        n *= UNIT\n"
            "        return n - UNIT\ndef value():\n    return A().read()\n"
        },
        [(INIT, "A.read", (6, 6))],
    ),
    "a function that was renamed and rewritten": (
        {INIT: "def old():\n    return 1\ndef value():\n    return old()\n"},
        {INIT: "def new():\n    return 1 + 1\ndef value():\n    return new()\n"},
        [(INIT, "new", (2, 2))],
    ),
    "a line next to another edit": (
        {INIT: "def value():\n    a = 'x'\n    b = 1\n    return b\n"},
        {INIT: "def value():\n    a = 'y'\n    b = 2\n    return b\n"},
        [(INIT, "value", (3, 3))],
    ),
    "a rename that is itself the cause": (
        {INIT: "def on_a():\n    return 1\ndef value():\n    return globals().get('on_' + 'a', int)()\n"},
        {INIT: "def on_b():\n    return 1\ndef value():\n    return globals().get('on_' + 'a', int)()\n"},
        [(INIT, "on_a", (1, 1))],
    ),
    "a constant": (
        {INIT: "LIMIT = 1\nOTHER = 1\ndef value():\n    return LIMIT\n" + noise(1)},
        {INIT: "LIMIT = 2\nOTHER = 2\ndef value():\n    return LIMIT\n" + noise(2)},
        [(INIT, "LIMIT", (1, 1))],
    ),
    "a helper and an import that the failing side lacks": (
        {INIT: "import math\ndef _one():\n    return math.floor(1.5)\ndef value():\n    return _one()\n"},
        {INIT: "def value():\n    return 2\n"},
        [(INIT, "value", (2, 2))],
    ),
    "a name that must not come before a `__future__` import": (
        {INIT: "ONE = 1\ndef value():\n    return ONE\n"},
        {INIT: "from __future__ import annotations\ndef value():\n    return 2\n"},
        [(INIT, "value", (3, 3))],
    ),
    "an annotation that needs its `__future__` import": (
        {INIT: "'Doc.'\nfrom __future__ import annotations\ndef value(n: Absent = 1):\n    return n\n"},
        {INIT: "'Doc.'\ndef value(n=2):\n    return n\n"},
        [(INIT, "value", (2, 2))],
    ),
    "a member of its class that a default needs": (
        {INIT: "class A:\n    ONE = 1\n    def n(self, k=ONE):\n        return k\nvalue = A().n\n"},
        {INIT: "class A:\n    def n(self, k=2):\n        return k\nvalue = A().n\n"},
        [(INIT, "A.n", (2, 2))],
    ),
    "an override that was removed": (
        {
            INIT: "class A:\n    def n(self): return 2\nclass B(A):\n    x = 0\n"
            "    def n(self): return 1\nvalue = B().n\n"
        },
        {INIT: "class A:\n    def n(self): return 2\nclass B(A):\n    x = 0\nvalue = B().n\n"},
        [(INIT, "B.n", (4, 4))],
    ),
    "a field without a value": (
        {INIT: "class A:\n    x: int\ndef value():\n    return len(A.__annotations__)\n"},
        {INIT: "class A:\n    x: int\n    y: int\ndef value():\n    return len(A.__annotations__)\n"},
        [(INIT, "A.y", (3, 3))],
    ),
    "a docstring that is acted on": (
        {INIT: "def f():\n    '1'\ndef value():\n    return int(f.__doc__)\n" + noise(1)},
        {INIT: "def f():\n    '2'\ndef value():\n    return int(f.__doc__)\n" + noise(2)},
        [(INIT, "f", (2, 2))],
    ),
    "nothing but the order": (
        {INIT: "x = 2\nx = 1\nvalue = lambda: x\n"},
        {INIT: "x = 1\nx = 2\nvalue = lambda: x\n"},
        [(INIT, None, (2, 2))],
    ),
    "a data file": (
        {
            INIT: "value = lambda: int(open('acme/n.txt').read()[0])\n",
            "acme/n.txt": "1\n-\na\n",
            "acme/x.txt": "a",
        },
        {
            INIT: "value = lambda: int(open('acme/n.txt').read()[0])\n",
            "acme/n.txt": "2\n-\nb\n",
            "acme/x.txt": "b",
        },
        [("acme/n.txt", None, (1, 1))],
    ),
    "a file that the wheel lost": (
        {INIT: "value = lambda: open('acme/n.bin', 'rb').read()[1]\n", "acme/n.bin": b"\0\1"},
        {INIT: "value = lambda: open('acme/n.bin', 'rb').read()[1]\n"},
        [("acme/n.bin", None, None)],
    ),
    "Windows line ends, Latin-1 and no last newline": (
        {INIT: b"# coding: latin-1\r\ndef value():\r\n    '\xe9'\r\n    return one\r\none = 1"},
        {INIT: b"# coding: latin-1\r\ndef value():\r\n    '\xe9'\r\n    return 2"},
        [(INIT, "value", (4, 4))],
    ),
}


def parts(found):
    return [(part.file, part.name, part.lines) for part in found.cause.parts]


@pytest.mark.parametrize(("passing", "failing", "expected"), PLANTED.values(), ids=PLANTED)
def test_a_planted_cause_is_found_and_its_cure_passes(bench, passing, failing, expected):
    found = bench.finder(passing, failing, USE).cause()
    assert (found.cause.status, parts(found)) == ("proven", expected)
    files = bench.files(failing)
    assert bench.run(files | carried_to(found.cure, files).files, USE).passed


def stage(name, variable, step, edition):
    return (
        f"def {name}({variable}):\n    {variable} += {edition} * 0\n    log = []\n    {variable} -= {step}\n"
        f"    log.append({variable})\n    return {variable}\n"
    )


@pytest.mark.parametrize("module", ["core", "moved"])
@pytest.mark.parametrize("variable", ["size", "amount"])
@pytest.mark.parametrize("name", ["scale", "resize"])
def test_a_cure_is_the_faulty_line_in_the_failing_sides_names(bench, module, name, variable):
    def library(module, name, variable, step, edition):
        caller = f"from .{module} import {name}\ndef value():\n    return {name}({variable}=2)\n"
        return {INIT: caller, f"acme/{module}.py": stage(name, variable, step, edition)}

    failing = library(module, name, variable, 5, 2)
    found = bench.finder(library("core", "scale", "size", 1, 1), failing, USE).cause()
    assert found.cure.files == {f"acme/{module}.py": stage(name, variable, 1, 2).encode()}
    assert (parts(found), found.cause.brings_failure) == ([(f"acme/{module}.py", name, (4, 4))], True)


@pytest.mark.parametrize(("top", "is_copied"), [("", False), ("from acme import value\n", True)])
def test_a_helper_that_moved_is_imported_unless_that_is_circular(bench, top, is_copied):
    helper, last = "def one():\n    return 1\n", "import acme.util\n"
    passing = {INIT: helper + "def value():\n    return one()\n"}
    failing = {INIT: "def value():\n    return 2\n" + last, "acme/util.py": top + helper}
    found = bench.finder(passing, failing, USE).cause()
    assert (parts(found), b"def one" in found.cure.files[INIT]) == ([(INIT, "value", (2, 2))], is_copied)


def test_of_two_functions_that_break_it_only_together_both_are_named_and_one_cures(bench):
    source = "def a():\n    return {0}\ndef b():\n    return {0}\ndef value():\n    return 1 + a() * b()\n"
    found = bench.finder({INIT: source.format(0)}, {INIT: source.format(1)}, USE).cause()
    assert sorted(parts(found)) == [(INIT, "a", (2, 2)), (INIT, "b", (4, 4))]
    assert (len(found.parts), found.cause.together, found.cause.brings_failure) == (1, True, True)


def test_a_cure_that_also_brings_the_failure_is_preferred_to_a_detour():
    """C0 avoids the fault in the failing side only, while C1 is the fault."""
    passing, failing = constants(2, 1) | {"mark": b"passing"}, constants(2, 2) | {"mark": b"failing"}

    def judge(files, real):
        avoids = b"C0 = 1" in files[INIT] and files["mark"] == b"failing"
        return Tried(Outcome.PASS if avoids or b"C1 = 1" in files[INIT] else Outcome.FAILURE)

    cause = finder(passing, failing, judge, script="C0, C1").cause().cause
    assert ([part.name for part in cause.parts], cause.brings_failure) == (["C1"], True)


def test_a_spent_budget_proves_nothing(bench):
    found = bench.finder(*PLANTED["a data file"][:2], USE, RunBudget(runs=0)).cause()
    assert (found.cause.status, found.cause.reason, bench.labels) == ("unknown", find.OUT_OF_BUDGET, [])


@pytest.mark.parametrize(("seconds", "mixtures"), [(0, 300), (0.5, 120), (3, 20), (600, 20)])
def test_a_budget_is_in_the_runs_own_seconds_with_a_floor_of_runs(seconds, mixtures):
    budget, spent = RunBudget(20, 59.9), 0
    while not budget.is_spent:
        budget.spend([Tried(Outcome.PASS, seconds=seconds)])
        spent += 1
    assert spent == mixtures


def test_jobs_run_side_by_side_and_find_the_same(bench):
    passing, failing, expected = PLANTED["two functions that each break it"]
    assert parts(bench.finder(passing, failing, USE, jobs=3).cause()) == expected
    assert max(map(len, bench.labels)) == 3


def constants(count, value):
    return {INIT: "".join(f"C{n} = {value}\n" for n in range(count)).encode()}


def finder(passing, failing, judge, run=None, sizes=None, budget=None, script=""):
    """`judge` sees the failing side's files with a mixture written in."""

    def side(files, run):
        install = Install({path: repr(data) for path, data in files.items()}, lambda _: files, sizes or {})
        return TracedInstall(
            install, run, lambda mixtures, real: [judge(files | mixture.files, real) for mixture in mixtures]
        )

    return Finder(side(failing, run or Run(code=1)), side(passing, Run()), "", script, budget or RunBudget())


@settings(max_examples=60)
@given(
    st.lists(st.sets(st.integers(0, 11), min_size=1, max_size=3), min_size=1, max_size=2),
    st.lists(st.sets(st.integers(0, 11), min_size=2, max_size=2), max_size=3),
)
def test_what_is_proven_passes_and_does_not_without_any_one_part(cures, pairs):
    def outcome(back):
        if any(len(pair & back) == 1 for pair in pairs):
            return Outcome.ANOTHER
        return Outcome.PASS if any(cure <= back for cure in cures) else Outcome.FAILURE

    def judge(files, real):
        return Tried(outcome({n for n in range(12) if b"C%d = 1" % n in files[INIT]}))

    found = finder(constants(12, 1), constants(12, 2), judge).cause()
    back, named = ({int(part.name[1:]) for part in own} for own in (found.parts, found.cause.parts))
    assert (found.cause.status, outcome(back), outcome(named)) == ("proven", Outcome.PASS, Outcome.PASS)
    assert bool(found.cause.brings_failure) == (outcome(set(range(12)) - named) is Outcome.FAILURE)
    assert back == named or (found.cause.together and found.cause.brings_failure)
    assert all(outcome(back - {n}) is not Outcome.PASS for n in back)


def test_a_pass_that_only_a_shortcut_shows_is_no_proof():
    def judge(files, real):
        return Tried(Outcome.FAILURE if real else Outcome.PASS, real=real)

    cause = finder(constants(3, 1), constants(3, 2), judge).cause().cause
    assert (cause.status, cause.parts, cause.reason) == ("unknown", (), find.NOT_CONFIRMED)


def test_where_no_file_cures_it_the_reason_points_outside_the_files():
    cause = finder(constants(3, 1), constants(3, 2), lambda *_: Tried(Outcome.FAILURE)).cause().cause
    assert (cause.status, cause.reason) == ("unknown", find.NOTHING_CURES)


def test_compiled_code_that_is_too_large_to_put_back_is_named_by_its_call():
    library, seen = "acme/lib/libacme.so.1", []
    passing, failing = (constants(40, n) | {library: bytes([0, n])} for n in (1, 2))
    run = Run(code=1, compiled="acme.equal", imported=(INIT,), trace=(Ran(INIT, "<module>", is_body=True),))

    def judge(files, real):
        seen.append(files[library])
        return Tried(Outcome.FAILURE)

    def search(run):
        return finder(passing, failing, judge, run, {library: LARGEST_PART + 1}, RunBudget(50))

    for found in (search(run).cause(), search(run).compiled_only()):
        assert (found.cause.status, found.cause.call, found.cause.parts) == ("compiled", "acme.equal", ())
    assert set(seen) == {failing[library]} and len(seen) < 10
    in_python = search(replace(run, compiled=""))
    assert (in_python.cause().cause.reason, in_python.compiled_only()) == (find.NOTHING_FOUND, None)


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        (["def value(", "a=1,", "x=0,", "y=0,", "):"], ["def value(", "x=0,", "y=0,", "a=2,", "):"]),
        (
            ["def value():", "a = dict(", "a=1,", "x=0,", "y=0,", ")['a']"],
            ["def value():", "a = dict(", "x=0,", "y=0,", "a=2,", ")['a']"],
        ),
    ],
    ids=["a parameter twice", "a keyword twice"],
)
def test_a_mixture_that_does_not_compile_costs_no_run(bench, passing, failing):
    sides = ({INIT: "\n    ".join([*lines, "return a\n"])} for lines in (passing, failing))
    assert bench.finder(*sides, USE).cause().cause.status == "proven"
    assert not [error for error in bench.errors if "SyntaxError" in error]
