import random

import pytest

from firstbad.cause.comparison import Install
from firstbad.cause.cure import Cure, FileEdit
from firstbad.cause.hunks import Fate, carried_to, carry, fate_of, hunks_of, is_reverted_alone, words_of
from firstbad.cause.outline import compiles


def install(files):
    files = {"a.py": files} if isinstance(files, str) else files
    data = {path: text.encode() for path, text in files.items() if text is not None}
    return Install(
        {path: repr(text) for path, text in data.items()}, lambda paths: {path: data[path] for path in paths}
    )


def hunks(failing, cured):
    failing, cured = install(failing), install(cured)
    paths = sorted({*failing.hashes, *cured.hashes})
    return hunks_of(
        Cure(tuple(FileEdit(path, failing.get(path), cured.get(path)) for path in paths)), failing
    )


def undone(own, version):
    """The version with the hunks undone, or None. Checks that nothing fits a second time."""
    files = {"a.py": version} if isinstance(version, str) else version
    carried = carry(own, install(files))
    assert bool(carried.applied) == bool(carried.files)
    if not carried.files:
        return None
    files = files | {path: data and data.decode() for path, data in carried.files.items()}
    assert not carry(own, install(files)).applied
    return files["a.py"] if isinstance(version, str) else files


CHECK = '    if size > LIMIT:\n        raise ValueError("too big")\n'
GOOD = "def load(path):\n    size = measure(path)\n    return read(path, size)\n"
BAD = GOOD.replace("    return", CHECK + "    return")
TWIN = BAD.replace("load", "save")
TOP = "LIMIT = 3\n"


def method(text, name="K"):
    return f"class {name}:\n" + "".join(f"    {line}\n" for line in text.splitlines())


HARMLESS = {
    "nothing": lambda text: text,
    "lines above": lambda text: "import os\n" + text,
    "a local renamed": lambda text: text.replace("size", "length"),
    "a parameter renamed": lambda text: text.replace("path", "file"),
    "a global renamed": lambda text: text.replace("LIMIT", "MOST"),
    "the function renamed": lambda text: text.replace("load", "fetch"),
    "all renamed": lambda text: text.replace("load", "get").replace("size", "n").replace("LIMIT", "M"),
    "made a method": method,
    "a line at the top": lambda text: text.replace("):\n    size", "):\n    log()\n    size"),
    "a comment": lambda text: text.replace("measure(path)", "measure(path)  # bytes"),
    "a twin added": lambda text: text + TWIN,
}
CURES = {
    "deletes": (BAD, GOOD),
    "inserts": (GOOD, BAD),
    "replaces": (BAD, BAD.replace("size > LIMIT", "size > LIMIT + len(path)")),
    "rewords": (BAD, BAD.replace('"too big"', 'f"{size} is too big"')),
    "changes the class": (BAD, BAD.replace("ValueError", "KeyError")),
    "indents": (BAD, BAD.replace("    return", "        return")),
}


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("cure", CURES)
def test_undoing_commutes_with_a_harmless_change(cure, change):
    failing, cured = (TOP + text for text in CURES[cure])
    assert undone(hunks(failing, cured), HARMLESS[change](failing)) == HARMLESS[change](cured)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (BAD.replace("too big", "way too large"), GOOD),
        (BAD.replace('"too big"', '\n            "%d is "\n            "big" % size\n        '), GOOD),
        (BAD.replace("ValueError", "KeyError"), GOOD),
        (BAD.replace("        raise", "        log()\n        raise"), GOOD),
        (BAD.replace("    if", "    log()\n    if"), GOOD.replace("    return", "    log()\n    return")),
        (GOOD.replace("    size =", CHECK + "    size ="), GOOD),
        (BAD + "print 'old'\n", GOOD + "print 'old'\n"),
        (BAD.replace("\n", "\r\n"), GOOD.replace("\n", "\r\n")),
        (GOOD, None),
        (GOOD + TWIN, None),
        (BAD.replace(">", ">="), None),
        (BAD.replace("size >", "path >"), None),
        (BAD.replace("LIMIT", "OTHER"), None),
        (BAD.replace("    return", "    else:\n        log()\n    return"), None),
        ({"a.py": "", "b.py": BAD}, {"a.py": "", "b.py": GOOD}),
        ({"b.py": BAD.replace("load", "fetch")}, {"b.py": GOOD.replace("load", "fetch")}),
        ({"a.py": GOOD, "b.py": BAD}, None),
        ({}, None),
    ],
)
def test_a_check_is_deleted_where_it_still_stands(version, expected):
    assert undone(hunks(BAD, GOOD), version) == expected


@pytest.mark.parametrize(
    ("others", "version"),
    [
        ({"a.py": BAD + TWIN}, {"a.py": GOOD + TWIN}),
        ({"a.py": BAD + TWIN}, {"a.py": TWIN}),
        ({"a.py": BAD + TWIN}, {"a.py": "", "b.py": TWIN}),
        ({"a.py": BAD + TWIN}, {"a.py": TWIN.replace("save", "store")}),
        ({"a.py": BAD, "b.py": BAD}, {"a.py": "", "b.py": "import os\n" + BAD}),
        ({"a.py": method(BAD) + method(BAD, "L")}, {"a.py": method(GOOD) + method(BAD, "L")}),
        ({"a.py": method(BAD) + method(BAD, "L")}, {"a.py": method(BAD, "L")}),
    ],
)
def test_a_twin_is_never_taken_for_the_hunk(others, version):
    check = CHECK if others["a.py"].startswith("def") else method(CHECK).removeprefix("class K:\n")
    assert undone(hunks(others, others | {"a.py": others["a.py"].replace(check, "", 1)}), version) is None


def test_a_lone_raise_keeps_its_class():
    failing, cured = "def f():\n    raise ValueError('no')\n", "def f():\n    return 1\n"
    assert undone(hunks(failing, cured), failing.replace("no", "never")) == cured
    assert undone(hunks(failing, cured), failing.replace("Value", "Key")) is None


def test_a_mended_raise_is_not_found_in_another_branch():
    failing, cured = "def f():\n    raise ValueError('no')\n", "def f():\n    return 1\n"
    version = "def f():\n    if x:\n        raise ValueError('other')\n    return 1\n"
    assert undone(hunks(failing, cured), version) is None


def test_a_deleted_function_comes_back_unless_one_has_its_name():
    own = hunks(TOP + GOOD, TOP + OTHER + GOOD)
    assert undone(own, TOP + BAD) == TOP + OTHER + BAD
    assert undone(own, TOP + GOOD + BROKEN) is None


def test_a_patch_is_carried_whole_or_not_at_all():
    cure = Cure((FileEdit("a.py", (BAD + BROKEN).encode(), (GOOD + OTHER).encode()),))
    version = (TOP + BAD + BROKEN).encode()
    assert carried_to(cure, {"a.py": version}).edits == (
        FileEdit("a.py", version, (TOP + GOOD + OTHER).encode()),
    )
    assert carried_to(cure, {"a.py": (BAD + OTHER).encode()}) is None


def test_data_files_go_by_lines_and_other_files_whole():
    failing = {"t.txt": "a\nb\nc\n", "new.py": "x = 1\n", "lib.so": "\0a"}
    cured = {"t.txt": "a\nB\nc\n", "old.py": "y = 1\n", "lib.so": "\0b"}
    own = hunks(failing, cured)
    assert undone(own, failing) == cured | {"new.py": None}
    assert carry(own, install({"t.txt": "z\na\nb\n", "old.py": "", "lib.so": "\0c"})).files == {
        "t.txt": b"z\na\nB\n"
    }


def test_only_the_files_of_the_hunks_are_read_while_their_functions_stay():
    version = Install(
        {"a.py": "1", "b.py": "2"},
        lambda paths: {path: {"a.py": (TOP + BAD).encode()}[path] for path in paths},
    )
    assert carry(hunks(BAD, GOOD), version).files == {"a.py": (TOP + GOOD).encode()}
    assert carry(hunks(BAD, GOOD), Install(install(BAD).hashes, None)).files == {"a.py": GOOD.encode()}


OTHER = "def other():\n    return 1\n"
BROKEN = OTHER.replace("return 1", "raise ValueError")
REWRITTEN = BAD.replace("size > LIMIT", "not fits(size)")
UNLIKE = GOOD.replace("    return", "    validate(size)\n    return")


@pytest.mark.parametrize(
    ("version", "cured", "same_error_class", "expected"),
    [
        (GOOD + BROKEN, GOOD + OTHER, True, Fate.MENDED),
        (
            GOOD.replace("    size =", CHECK.replace(">", ">=") + "    size =") + OTHER,
            GOOD + OTHER,
            True,
            Fate.UNCLEAR,
        ),
        (GOOD.replace("    size =", "    validate()\n    size =") + OTHER, GOOD + OTHER, True, Fate.MENDED),
        (
            GOOD.replace("    size =", CHECK.replace(">", ">=").replace("Value", "Key") + "    size =")
            + OTHER,
            GOOD + OTHER,
            False,
            Fate.MENDED,
        ),
        (REWRITTEN + OTHER, GOOD + OTHER, False, Fate.REWRITTEN),
        (REWRITTEN + OTHER, None, False, Fate.REWRITTEN),
        (UNLIKE + OTHER, GOOD + OTHER, True, Fate.REWRITTEN),
        (UNLIKE + OTHER, GOOD + OTHER, False, Fate.MENDED),
        (UNLIKE + BROKEN, GOOD + OTHER, True, Fate.UNCLEAR),
        (UNLIKE + OTHER, None, True, Fate.REWRITTEN),
        (UNLIKE + BROKEN, UNLIKE + OTHER, True, Fate.MENDED),
        (BROKEN, OTHER, True, Fate.UNCLEAR),
        (BROKEN, OTHER, False, Fate.MENDED),
    ],
)
def test_a_rewritten_bug_is_told_from_a_new_one(version, cured, same_error_class, expected):
    lost, new = hunks(BAD + OTHER, GOOD + OTHER), hunks(version, cured or version)
    assert fate_of(lost, install(version), new, same_error_class=same_error_class) == expected


def test_a_mending_is_seen_although_the_lines_around_it_were_edited():
    good = "def f(x):\n    log(1)\n    log(2)\n    return x\n"
    bad = good.replace("    log(2)", "    x += 1\n    log(2)")
    cured = good.replace("log(2)", "log(3)")
    twin, rewritten = (cured.replace(line, "    x += 2\n" + line) for line in ("    return", "    log(3)"))
    for version, fate in ((twin, Fate.UNCLEAR), (rewritten, Fate.REWRITTEN)):
        assert (
            fate_of(hunks(bad, good), install(version), hunks(version, cured), same_error_class=True) == fate
        )


def test_a_renamed_function_is_found_by_its_callers_however_its_body_changed():
    caller = "def main():\n    return load(1)\n"
    later = BAD.replace("    return", "    a = 1\n    b = [2]\n    c = {3}\n    d = 4, 5\n    return -")
    version = (later + caller).replace("load", "fetch")
    assert undone(hunks(BAD + caller, GOOD + caller), version) == version.replace(CHECK, "")


def test_undoing_a_move_would_undo_later_changes_of_the_function_too():
    moved = {"a.py": "from b import load\n", "b.py": GOOD}
    assert is_reverted_alone(hunks(moved, GOOD), install(moved | {"c.py": OTHER}))
    assert not is_reverted_alone(hunks(moved, GOOD), install(moved | {"b.py": BAD}))
    assert is_reverted_alone(hunks(BAD, GOOD), install(BAD + OTHER))


def test_words_are_the_names_on_one_side_only():
    assert words_of(hunks(BAD, BAD.replace("LIMIT", "self.most"))) == {"LIMIT", "self", "most"}


STATEMENTS = [
    "x = 1",
    "y = g(x)",
    "",
    "# note",
    "if x:\n    y = 2",
    "if y:\n    raise E('a')",
    "h(\n    x,\n)",
]


def drawn(rng, functions=None):
    """Functions as lists of statements that often repeat: new ones, or these with a few edits."""
    if functions is None:
        return {name: rng.choices(STATEMENTS, k=rng.randint(1, 6)) for name in "abcd"}
    functions = {name: list(body) for name, body in functions.items() if rng.random() > 0.1}
    for body in functions.values():
        for _ in range(rng.randint(0, 2)):
            at = rng.randint(0, len(body))
            body[at : at + rng.randint(0, 1)] = rng.choices(STATEMENTS, k=rng.randint(0, 1))
    return functions


def module(functions):
    bodies = {name: "\n".join([*body, "return x"]).splitlines() for name, body in functions.items()}
    return "import g\n" + "".join(
        f"\n\ndef {name}(x):\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)
        for name, lines in bodies.items()
    )


def test_any_cure_is_exact_at_its_boundary_and_elsewhere_compiles_and_fits_once():
    for seed in range(300):
        rng = random.Random(seed)
        base = drawn(rng)
        functions = drawn(rng, base)
        failing, cured = module(functions), module(drawn(rng, base))
        own = hunks(failing, cured)
        assert (undone(own, failing) or failing) == cured, seed
        assert compiles((undone(own, module(drawn(rng, functions))) or "").encode()), seed
