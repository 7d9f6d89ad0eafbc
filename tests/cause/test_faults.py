"""Causes that point at the fault, where the first cure that comes to hand does not."""

from dataclasses import replace
from textwrap import dedent

import pytest

import firstbad
from cause.test_search import INIT, constants, finder
from firstbad.cause import find
from firstbad.cause.clues import extensions_in, frames_in
from firstbad.cause.mixtures import Tried
from firstbad.driver.story import investigate
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.report import terminal
from kit.fakes import FakeWorld

ENDS = {"package": "acme", "good": "1.0", "bad": "1.1"}
USE = "import acme\nassert acme.value() == 1, 'wrong value'"

pytestmark = pytest.mark.usefixtures("nowhere")


class Search:
    """Of two releases. Each is one module, or several by their names."""

    def __init__(self, old, new, script=USE, requires=((), ()), **options):
        world = self.world = FakeWorld()
        world.release("six", "1", "ONE = 1")
        for version, sources, needs in zip(("1.0", "1.1"), (old, new), requires, strict=True):
            sources = {name: dedent(text).lstrip("\n") for name, text in _named(sources).items()}
            world.release("acme", version, sources.pop("__init__"), needs)
            release, build = world.published["acme"][version]
            world.published["acme"][version] = (
                release,
                replace(build, modules={f"{name}.py": text for name, text in sources.items()}),
            )
        with world.session(script, **ENDS, **options) as session:
            self.result = investigate(session)
            self.shown = terminal.summary(self.result, session.journal.details(), verbose=True)
            self.patch = "".join(patch.diff.decode() for patch in session.journal.patches.values())
        (self.change,) = self.result.changes
        self.cause = self.change.cause
        self.mixtures = [step.candidate for step in self.result.steps if step.level == "cause"]


def _named(sources):
    return sources if isinstance(sources, dict) else {"__init__": sources}


def places(parts):
    return [(part.name, part.lines) for part in parts]


def test_a_part_brings_along_a_requirement_that_only_its_side_has():
    old = "import six\ndef value():\n    return six.ONE\n"
    search = Search(old, "def value():\n    return 2\n", requires=(["six"], []))
    assert (places(search.cause.parts), search.cause.requires) == ([("value", (2, 2))], ("six==1",))
    assert "taken from 1.0 and six==1 installed" in search.shown
    assert "With acme 1.0 and six 1, the bad end passes." in search.shown


def test_where_every_mixture_fails_another_way_nothing_is_ruled_out():
    cause = finder(constants(3, 1), constants(3, 2), lambda *_: Tried(Outcome.ANOTHER)).cause().cause
    assert (cause.status, cause.reason) == ("unknown", find.NOTHING_FITS)


@pytest.mark.parametrize("where", ["__init__", "passes"])
def test_an_added_function_that_raises_is_the_first_suspect_and_its_caller_the_first_part(where):
    def noise(edition):
        return "".join(f"def step{n}(meta):\n    return meta + {edition}\n" for n in range(12))

    run = "def value():\n" + "".join(f"    step{n}(0)\n" for n in range(12))
    run += "    for check in checks():\n        check(2.0)\n    return 1\n"
    added = "def is_valid():\n    def fn(node):\n        return node.meta\n    return fn\n"
    old = noise(1) + run + "def checks():\n    return []\n"
    new = noise(2) + run + "def checks():\n    return [is_valid()]\n"
    new = (
        {"__init__": new + added}
        if where == "__init__"
        else {"__init__": f"from .passes import *\n{new}", where: added}
    )
    assert Search(old, new, stop_at="release").change.suspects[0].function == "is_valid"
    search = Search(old, new)
    assert (
        search.mixtures[0].startswith("with the passing side's checks,")
        and search.cause.parts[0].name == "checks"
    )
    assert [part.name for part in search.cause.leads_to] == ["is_valid"]
    assert "+        return node.meta" in search.shown


def test_a_wrapped_errors_frames_are_the_innermost():
    inner, outer = (f'  File "/s/acme/{name}.py", line 2, in f\n' for name in ("inner", "outer"))
    output = f"{inner}\nThe above exception was the direct cause of the following exception:\n{outer}"
    assert frames_in(output, ["acme/inner.py", "acme/outer.py"])[-1][0] == "acme/inner.py"


def test_the_work_before_a_wrong_value_outranks_the_set_up_and_the_assertion():
    def library(edition, total):
        checks = "".join(f"        check{n}(rows)\n" for n in range(8))
        helpers = "".join(f"def check{n}(rows):\n    rows = rows or {edition}\n" for n in range(8))
        return (
            f"class Frame:\n    def __init__(self, rows):\n{checks}        self.rows = rows\n"
            f"    def total(self):\n        return Frame([add(self.rows)])\n{helpers}"
            f"def add(items):\n    return {total}\n"
            f"def assert_rows(frame, rows):\n    assert frame.rows == rows, 'differ' * {edition}\n"
        )

    script = "import acme\nframe = acme.Frame(rows=[1, 2])\nacme.assert_rows(frame.total(), [3])"
    search = Search(library(1, "sum(items)"), library("(2 - 1)", "max(items)"), script)
    assert (
        search.mixtures[0].startswith("with the passing side's add,") and search.cause.parts[0].name == "add"
    )


def test_a_refactor_that_cannot_be_split_is_stepped_around():
    """Its first function fits only its own release, as if that were compiled in."""

    def library(edition):
        ring = "".join(
            f"def ring{n}(value, token):\n    assert token == {edition}, 'misfit'\n"
            f"    return ring{n + 1}(value, {edition})\n"
            for n in range(24)
        )
        value = "def value():\n    return ring0(early(), int(probe.recipe.source.version[-1]) + 1)\n"
        return {
            "__init__": f"from .ring import ring0\ndef early():\n    return {edition}\n{value}",
            "ring": f"{ring}def ring24(value, token):\n    return value\n",
        }

    search = Search(library(1), library(2))
    assert places(search.cause.parts) == [("early", (3, 3))]
    assert len(search.mixtures) < 30, search.mixtures


def test_a_refactor_that_cannot_be_split_is_put_back_whole():
    def core(key, first):
        stages = "".join(f"def stage{n}(row):\n    return {{{key}: row[{key}]}}\n" for n in range(6))
        calls = "".join(f"    row = stage{n}(row)\n" for n in range(6))
        return f"{stages}def value():\n    row = {{{key}: {first}}}\n{calls}    return row[{key}]\n"

    def other(edition):
        return "".join(f"def f{n}():\n    return {edition}\n" for n in range(3)) + "from .core import value\n"

    search = Search({"__init__": other(1), "core": core(1, 1)}, {"__init__": other(2), "core": core(2, 2)})
    assert (search.cause.status, {part.file for part in search.cause.parts}) == ("proven", {"acme/core.py"})


@pytest.mark.parametrize("moves_to", ["the same function", "its caller"])
def test_lines_that_only_moved_are_no_part_of_the_cause(moves_to):
    old = """
        def step(log):
            log.append(1)
            size = len('ab')
            loss = 1
            rate = len('abc')
            return loss
        def value():
            log = []
            loss = step(log)
            return loss * len(log)
    """
    new = dedent(old).replace("    log.append(1)\n", "").replace("loss = 1", "loss = 4")
    last = "    return loss\n" if moves_to == "the same function" else "    return loss * len(log)\n"
    search = Search(old, new.replace(last, f"    log.append(1)\n{last}"))
    assert places(search.cause.parts) == [("step", (3, 3))]


REPLACED = """
    FILES = ['a.arrow', 'b.json']
    def {}
    def value():
        return len({})
"""
BY_ENDING = "by_ending(ending):\n        return [name for name in FILES if name.endswith(ending)]"
SELECT = """select(endings=None, names=None):
        wanted = []
        if endings is not None:
            wanted.append(tuple(endings))
        if names is not None:
            wanted.append('|'.join(names))
        return [name for name in FILES if any(map(name.endswith, wanted))]"""


def test_where_code_was_replaced_the_new_line_at_fault_is_named_and_the_patch_brings_back_the_old():
    old, new = REPLACED.format(BY_ENDING, "by_ending('w')"), REPLACED.format(SELECT, "select('w', [])")
    search = Search(old, new, write_patch="fix.patch")
    assert (places(search.cause.parts), search.cause.brings_failure) == ([("select", (6, 7))], True)
    assert places(search.cause.reached_by) == [("value", (10, 10))]
    assert "+    if names is not None:" in search.shown and "+def by_ending" in search.patch


def test_old_code_that_only_serves_the_way_to_that_line_is_not_shown():
    old, new = REPLACED.format(BY_ENDING, "by_ending('w')"), REPLACED.format(SELECT, "select('w', [])")
    search = Search(old, new)
    assert "def by_ending" not in search.shown and "-    return len(by_ending('w'))" in search.shown


def test_the_call_of_a_changed_function_that_raises_is_not_named_in_its_place():
    code = """
        def mask(size{parameter}):
            full = {full}
            return full
        def value():
            made = 1
            if made:
                made = mask({arguments})
            return made
    """
    old = code.format(parameter="", full="size + 1", arguments="1) - (1")
    spread = "".join(f"\n                    {line}" for line in ("1,", "#", "#", "#", "device=0,", ""))
    cause = Search(old, code.format(parameter=", *, device", full="size // device", arguments=spread)).cause
    assert "mask" in [part.name for part in cause.parts]


def test_a_line_whose_absence_only_turns_the_script_away_from_the_fault_is_not_named():
    added = "def is_simple():\n    kind = 'simple'\n    return kind == 'simple'\n"
    added += "def fast():\n    first = 1\n    second = 1\n    return first + second\n"
    new = f"{added}def value():\n    return fast() if is_simple() else 1\n"
    cause = Search("def value():\n    return 1\n", new).cause
    assert places(cause.parts) == [("value", (9, 9))]
    assert "fast" in [part.name for part in cause.leads_to]


CHECKED = "from .table import ROWS\ndef value():\n{}    return len(ROWS[:1])\n"
CHECK = "    if sorted(ROWS) != ROWS:\n        raise ValueError('not in order')\n"


def test_a_sound_check_is_named_with_the_data_that_trips_it_and_the_patch_keeps_the_check():
    old = {"__init__": CHECKED.format(""), "table": "ROWS = [1, 2]"}
    search = Search(
        old, {"__init__": CHECKED.format(CHECK), "table": "ROWS = [2, 1]"}, write_patch="fix.patch"
    )
    assert places(search.cause.parts) == [("ROWS", (1, 1)), ("value", (3, 4))]
    assert (search.cause.brings_failure, search.cause.together) == (True, True)
    assert "+ROWS = [1, 2]" in search.patch and "ValueError" not in search.patch


def test_so_it_is_with_a_data_file(bench):
    module = "def value():\n    text = open('acme/rows').read()\n{}    return len(text)\n"
    check = "    if not text.isdigit():\n        raise ValueError('corrupt')\n"
    old, new = {INIT: module.format(""), "acme/rows": "1"}, {INIT: module.format(check), "acme/rows": "?"}
    finding = bench.finder(old, new, USE, opened=["acme/rows"])
    found = finding.cause()
    assert ([part.file for part in found.cause.parts], found.cure.paths) == (
        ["acme/rows", INIT],
        ["acme/rows"],
    )


def test_a_cure_that_does_not_bring_the_failure_is_called_a_way_round():
    outside = "ROWS = [2, 1] if probe.recipe.source.version == '1.1' else [1, 2]"
    search = Search(*({"__init__": CHECKED.format(check), "table": outside} for check in ("", CHECK)))
    assert (search.cause.status, search.cause.brings_failure) == ("proven", False)
    assert "a workaround, not the bug itself" in search.shown


EXTENSIONS = ["acme.libs/libblas-1.so", "acme/graph/_match.cpython-311.so", "acme/_c.abi3.so", "acme/x/_c.so"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('File "_match.pyx", line 4, in acme.graph._match.pair', EXTENSIONS[1:2]),
        ('File "acme/table_helper.pxi", line 4, in acme._c.Table.get', EXTENSIONS[2:3]),
        (
            'File "_c.pyx", line 1, in acme.x._c.f\nFile "src/matchmodule.c", line 9, in pair',
            EXTENSIONS[1::2],
        ),
        ("SystemError: src/match.cpp:12: bad argument", EXTENSIONS[1:2]),
        ('File "other.pyx", line 4, in other.pair', []),
    ],
)
def test_a_frame_in_compiled_code_points_at_its_extension(output, expected):
    assert extensions_in(Run(output=output), EXTENSIONS) == expected


def test_that_extension_is_put_back_first_with_the_library_that_it_links_to():
    extension, tried = EXTENSIONS[1], []
    passing, failing = (
        constants(9, n) | dict.fromkeys([*EXTENSIONS[1:], f"acme.libs/libblas-{n}.so"], bytes([0, n]))
        for n in (1, 2)
    )

    def judge(files, real):
        tried.append(files)
        library = f"libblas-{files[extension][1]}.so"
        if not files.get(f"acme.libs/{library}"):
            return Tried(Outcome.ANOTHER, f"ImportError: {library}: cannot open shared object file")
        return Tried(Outcome.PASS if files[extension] == passing[extension] else Outcome.FAILURE)

    run = Run(code=1, imported=(INIT, extension), output='File "_match.pyx", line 4, in acme.graph._match.f')
    cause = finder(passing, failing, judge, run).cause().cause
    assert extension in [part.file for part in cause.parts]
    assert all(files[INIT] == failing[INIT] for files in tried[:2])


def test_a_program_outside_site_packages_is_a_part(index, script):
    for version, code in (("1.0", 0), ("1.1", 3)):
        program = {f"acme-{version}.data/scripts/acme": f"#!/bin/sh\nexit {code}\n"}
        index.publish("acme", version, {INIT: f"__version__ = {version!r}\n"} | program)
    case = script("import subprocess\nraise SystemExit(subprocess.call(['acme']))")
    heard = []
    (change,) = firstbad.run(case, **ENDS, write_patch="fix.patch", listener=heard.append).changes
    assert ([part.file for part in change.cause.parts], change.cause.brings_failure) == (["bin/acme"], True)
    assert "was not written" in heard[-1].text


def test_a_name_that_is_gone_from_an_import_of_several_brings_the_failure():
    errors = "class First(Exception): pass\nclass Gone(Exception): pass\n"
    uses = "def value():\n    return len([Gone])\n"
    old = {"__init__": f"from .error import First, Gone\n{uses}", "error": errors}
    cause = Search(old, {"__init__": uses, "error": errors}).cause
    assert (cause.status, cause.brings_failure) == ("proven", True)
