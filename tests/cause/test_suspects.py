import ast
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import firstbad
from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.outline import MODULE
from firstbad.cause.ranking import Ranking, Reach
from firstbad.cause.suspects import suspects
from firstbad.git.stamps import stamped_commit
from firstbad.probe.request import Ran, Run
from firstbad.result import Boundary
from firstbad.store.details import load_details
from kit import Index, Library

SHAPES = """\
LIMIT = 1

class Box:
    def __init__(self):
        self.side = 2

    def area(self):
        return self.side * self.side

class Ball:
    def __init__(self):
        self.radius = 1

def describe(shape):
    if shape is None:
        return "nothing"
    return "a shape"

def unused():
    return 1
"""
USE = "import acme\nbox = acme.Box()\nacme.describe(box)\nassert box.area() == 4\n"


def ranked(works, fails, traces=((), ()), error=""):
    passing, failing = (
        Install({path: repr(data) for path, data in files.items()}, lambda _, f=files: f)
        for files in (works, fails)
    )
    comparison = Comparison(failing, passing, {*works, *fails})
    return comparison, Ranking(comparison, Run(trace=traces[1]), Run(trace=traces[0]), error, "")


def changed(old, new):
    comparison, ranking = ranked(*({"m.py": dedent(text).encode()} for text in (old, new)))
    return {part.name for part in comparison.definitions if ranking.reach(part) < Reach.NONE}


def names(suspects):
    return [suspect.function for suspect in suspects]


def test_what_changes_no_behaviour_is_no_difference():
    plain = "__version__ = '1'\nx = 1\ndef f(a, b=2):\n    c = g(a, u'b')\n    return c\n"
    typed = '''
        """A module."""
        from typing import TYPE_CHECKING, cast, overload
        if TYPE_CHECKING:
            import os
        __version__ = "2"
        x: int = 1
        @overload
        def f(a: str) -> str: ...
        def f(a: int, b: int = 2) -> int:
            """A function."""
            c: int = g(  # a comment
                a,
                "b",
            )
            return cast(int, c)
    '''
    assert changed(plain, typed) == set()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def f(a=1): pass", "def f(a=2): pass", {"f"}),
        ("def f(): pass", "@cache\ndef f(): pass", {"f"}),
        ("def f(): pass", "def g(): pass", {"f", "g"}),
        ("def f():\n if a:\n  b()\n  c()", "def f():\n if a:\n  b()\n c()", {"f"}),
        ("def f():\n def g(): return 1", "def f():\n def g(): return 1.0", {"f"}),
        ("def f():\n match a:\n  case 1: b()", "def f():\n match a:\n  case 2: b()", {"f"}),
        ("try: pass\nexcept E:\n def f(): a", "try: pass\nexcept E:\n def f(): b", {"f"}),
        ("class A:\n x = 1\n def f(s): a", "class A:\n x = 2\n def f(s): a", {"A.x"}),
        ("class A:\n x: int", "class A:\n x: str", {"A.x"}),
    ],
)
def test_a_difference_belongs_to_its_definition(old, new, expected):
    assert changed(old, new) == expected


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["", "# note", "    # note"]), min_size=30, max_size=30), st.booleans())
def test_layout_is_no_difference(padding, crlf):
    lines = ast.unparse(ast.parse(SHAPES)).split("\n")
    padded = "\n".join(f"{line}\n{extra}" for line, extra in zip(lines, padding, strict=False))
    assert changed(SHAPES, padded.replace("\n", "\r\n") if crlf else padded) == set()


@pytest.mark.parametrize(
    ("version", "text", "expected"),
    [
        ("2.0", f"git_version = '{'ab12' * 10}'", "ab12" * 10),
        ("2.0", "__commit_id__ = commit_id = 'g1a2b3c4d5'", "1a2b3c4d5"),
        ("2.0", "git_revision: str = '1a2b3c4d5'", "1a2b3c4d5"),
        ("2.0", '{"full-revisionid": "1a2b3c4d5"}', "1a2b3c4d5"),
        ("2.0.dev3+g1a2b3c4.d20240101", "", "1a2b3c4"),
        ("2.0a0+git1a2b3c4", "git_version = 'Unknown'", "1a2b3c4"),
        ("2.0.dev20240101+cu118", "cuda_git_version = '1a2b3c4d5'", None),
    ],
)
def test_a_wheel_names_its_commit(version, text, expected):
    assert stamped_commit(version, [text.encode()]) == expected


def test_of_two_namesakes_only_the_one_that_ran_is_a_suspect():
    source = b"class A:\n def f(s):\n  a(%d)\nclass B:\n def f(s):\n  b(%d)\n"
    sides = ({"m.py": source % (n, n)} for n in (1, 2))
    assert names(suspects(*ranked(*sides, [(Ran("m.py", "B.f", (6,)),)] * 2))) == ["B.f"]


def test_a_function_that_only_moved_is_no_suspect():
    paths = "a/old.py", "a/new.py"
    sides = ({path: b"def f():\n    return 1\n"} for path in paths)
    assert suspects(*ranked(*sides, [(Ran(path, "f", (2,)),) for path in paths])) == []


def test_a_removed_function_is_a_suspect_if_the_error_names_it():
    sides = {"a.py": b"def gone(): a\ndef other(): b"}, {"a.py": b""}
    traces = [(Ran("a.py", MODULE, is_body=True),)] * 2
    assert names(suspects(*ranked(*sides, traces, "cannot import name 'gone' from 'a'"))) == ["gone"]


def test_a_constant_is_a_suspect_if_a_line_that_ran_reads_it():
    sides = ({"a.py": b"LIMIT = %d\ndef f():\n    return LIMIT\n" % n, "b.py": b"X = %d" % n} for n in (1, 2))
    listed = suspects(*ranked(*sides, [(Ran("a.py", "f", (3,)),)] * 2))
    assert [(suspect.file, suspect.function) for suspect in listed] == [("a.py", MODULE)]


def test_suspects_ran_and_differ_and_history_adds_their_commits(library, script):
    library.commit(module=SHAPES)
    old = library.release("1.0")
    source = SHAPES.replace("self.side = 2", "self.side = 3")
    culprit = library.commit(module=source, message="Grow the box")
    for was, now in [
        ("radius = 1", "radius = 2"),  # a namesake that does not run
        ("return 1", "return 2"),
        ('"nothing"', '"no shape"'),  # the function runs, but not this line
        ("__init__(self):", "__init__(self) -> None:"),
    ]:
        source = source.replace(was, now)
        library.commit(module=source)
    new = library.release("1.1")
    options = {"package": "acme", "good": "1.0", "bad": "1.1", "stop_at": "release"}

    (change,) = firstbad.run(script(USE), **options).changes  # its metadata names no repository
    assert names(change.suspects) == ["Box.__init__", "describe"]
    assert (change.commit, change.commit_range, change.suspects[0].commits) == (None, None, ())

    result = firstbad.run(script(USE), **options, repo=str(library.path))
    (change,) = result.changes
    assert (change.commit, change.commit_range, change.suspects[0].commits) == (None, (old, new), (culprit,))
    assert load_details(result).commits[culprit].subject == "Grow the box"


def test_a_hang_has_suspects_and_another_projects_repository_is_passed_over(tmp_path, index, script):
    for version, step in (("1.0", 1), ("1.1", 2)):
        source = f"def count(n):\n    while n:\n        n -= {step}\n"
        index.publish("acme", version, {"acme.py": source})
    case = script("import acme\nacme.count(3)")
    other = str(Library(tmp_path / "other", "other").path)
    result = firstbad.run(case, package="acme", good="1.0", stop_at="release", timeout=1, repo=other)
    assert (result.status, result.error) == ("found", "timeout")
    assert names(result.changes[0].suspects) == ["count"]
    assert result.changes[0].commit_range is None


def test_nightlies_are_searched_to_the_night_and_its_commits(tmp_path, index, script):
    """The change is in a data file, which leaves as little trace as compiled code does."""
    module = "import pkgutil\ndef value():\n    return pkgutil.get_data('acme', 'value')\n"
    index.publish("acme", "1.0", {"acme/__init__.py": module, "acme/value": "1"})
    nights = {f"2.0.dev202403{day:02}": f"{day:02}ab" * 10 for day in range(1, 9)}
    versions = list(nights)
    with Index(tmp_path / "nightly", html=True) as nightly:
        for n, (version, sha) in enumerate(nights.items()):
            files = {"acme/__init__.py": module, "acme/value": "12"[n >= 5]}
            files["acme/version.py"] = f"git_version = {sha!r}\n"
            nightly.publish("acme", version, files, repository="https://github.com/example/acme")
        nightly.publish("acme", "1.0", {"acme/__init__.py": module, "acme/value": "1"})
        case = script("import acme\nassert acme.value() == b'1'")
        ends = {"good": versions[0], "bad": versions[-1]}
        result = firstbad.run(case, package="acme", index=[nightly.url], stop_at="release", **ends)
    (change,) = result.changes
    assert (result.status, change.release) == ("found", Boundary(versions[4], versions[5]))
    assert change.commit_range == (nights[versions[4]], nights[versions[5]])
    assert (change.repository, change.suspects) == ("https://github.com/example/acme", ())
    assert any(note.startswith("No Python function that ran differs") for note in result.notes)
