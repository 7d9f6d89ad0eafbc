"""A boundary is not yet an explanation: histories in which the first one found is the wrong one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad import InputError
from scenarios import (
    FILES,
    USES_DEP,
    Scenario,
    asked,
    check,
    commit,
    commits,
    pinned,
    planted,
    release,
    releases,
    unnamed,
)
from scenes import BROKEN, SCRIPT, WORKS

pytestmark = pytest.mark.usefixtures("nowhere")

REPO = "https://x.invalid/acme"
OLD_WHEEL = "{}-cp39-none-any.whl"
TWO = {"world": {"pythons": ("3.9", "3.11")}}


def source(bugs):
    """Each letter is a line of its own: `a` and `b` fail alike, `e` with another error, `i` at import."""
    lines = {
        "i": "import a_module_that_is_missing\n",
        "": "def check(items):\n    items = list(items)\n",
        "e": "    raise TypeError('these are no numbers')\n",
        " ": "    return items\n\n\ndef first(items):\n    n = len(items)\n",
        "a": "    if n > 1: raise ValueError('cannot add these up')\n",
        "  ": "    return items\n\n\ndef total(items):\n    items = first(check(items))\n",
        "b": "    if items: raise ValueError('cannot add these up')\n",
        "   ": "    return sum(items)\n",
    }
    return "".join(text for letter, text in lines.items() if not letter.strip() or letter in bugs)


def with_bugs(history, package="acme", requires=()):
    return [release(package, f"1.{n}", source(bugs), *requires) for n, bugs in enumerate(history.split())]


def commits_with_bugs(history):
    """Commits c0, c1 and so on; one that ends in `|` is released."""
    plants, released = [], 0
    for n, bugs in enumerate(history.split()):
        plants.append(commit(f"c{n}", source(bugs)))
        if bugs.endswith("|"):
            plants.append(release("acme", f"1.{released}"))
            released += 1
    return plants


def requiring(*requirements, module="d"):
    """Releases, each of a commit of its own with a harmless one before it."""
    plants = []
    for n, line in enumerate(requirements):
        plants += [commit(f"idle{n}", None if n else module), commit(f"c{n}", requires=line.split())]
        plants.append(lambda world, n=n: world.release("acme", f"1.{n}"))
    return plants


def outgrowing(*plugins):
    """From 1.1 on they need the newer host, and only 1.1 says so."""
    needy = f"import host\n{WORKS}if not host.NEW:\n    exec({BROKEN!r})\n"
    releases = (("1.0", "."), ("1.1", needy, "host>=2"), ("1.2", needy))
    return [release(plugin, *fields) for fields in releases for plugin in plugins]


def too_new(first_bad):
    """Its bad end is so recent that the search begins on the newer Python."""
    core = release("core", "1", ".", name=OLD_WHEEL.format("core-1"))
    return [core, releases("."), first_bad, release("acme", "1.2", "x", uploaded="2024-05-01T00:00:00Z")]


def expect(history, options, answer, note="", **more):
    return Scenario(history, options, answer, None, note, **more)


CAUSE = {"stop_at": None}
DEP = [release("dep", "1.4", "."), release("dep", "1.5", "x"), release("dep", "1.6", ".")]
HOST = [release("host", "1", "NEW = False"), release("host", "2", "NEW = True")]
LATE_BREAK = [
    release("dep", "1", "."),
    releases("...ddddd", requires=["dep"]),
    release("dep", "2", "x"),
    releases("dd", first=8, requires=["dep"]),
]
OLD_PYTHON = f"{WORKS}if probe.recipe.python == '3.9':\n    exec({BROKEN!r})\n"
SCENARIOS = {
    # A bug that went, and came back
    "reverted and back": expect(
        with_bugs(". . a a a a a . a a"),
        asked("1.0", stop_at="release"),
        "found, acme broke 1.7..1.8",
        "reverted, acme 1.9 passes",
    ),
    "back in other lines": expect(
        with_bugs(". a a a a a a a . b b b b b b b"), asked("1.0"), "found, acme broke 1.8..1.9"
    ),
    "back in a dependency, by days": expect(
        [
            *with_bugs(". . a a a a a a a a a a . a a", "dep"),
            lambda world: world.release("acme", "1", USES_DEP, ["dep"], uploaded="2023-01-02T00:00:00Z"),
        ],
        unnamed("2023-01-09", "today"),
        "found, dep broke 1.12..1.13",
    ),
    # A bug that only looks the same
    "an older bug that fails alike": expect(
        with_bugs(". . a a ab ab b b b b"),
        asked("1.0", **CAUSE),
        "found, acme broke 1.3..1.4",
        "reverted, acme 1.9 passes",
    ),
    "two bugs that fail alike": expect(
        with_bugs(". . a a ab ab"),
        asked("1.0", **CAUSE),
        "found, acme broke 1.1..1.2, acme broke 1.3..1.4",
        "It still fails if only the other culprits are undone",
    ),
    "two commits of one release that fail alike": expect(
        commits_with_bugs(".| . a a ab ab|"),
        asked("1.0", **CAUSE),
        "found, acme broke 1.0..1.1 c1..c2, acme broke 1.0..1.1 c3..c4",
    ),
    "an older bug in another dependency": expect(
        [
            release("one", "1", "."),
            release("two", "1", "."),
            release("one", "2", "x"),
            release("two", "2", "x"),
            release("one", "3", "."),
        ],
        unnamed("2023-01-16", "today"),
        "found, two broke 1..2",
        "With two<2, the bad end passes",
        script="import one, two\nfor each in one, two: each.total([1])",
    ),
    "two dependencies, each enough": expect(
        [
            release("one", "1", "."),
            release("two", "1", "."),
            release("one", "2", "x"),
            release("two", "2", "x"),
        ],
        unnamed("2023-01-16", "today"),
        "found, one broke 1..2, two broke 1..2",
        "It still fails if only the other culprits are undone",
        script="import one, two\nfor each in one, two: each.total([1])",
    ),
    # A release that worked when it came out
    "a dependency breaks the call later": expect(LATE_BREAK, asked("1.0"), "found, dep broke 1..2"),
    "likewise with no good end": expect(LATE_BREAK, asked(), "found, dep broke 1..2"),
    "likewise between commits": expect(
        [release("dep", "1", "."), commits("..d", requires=["dep"]), release("dep", "2", "x"), commit("c3")],
        asked("c0", "c3", repo=REPO),
        "found, dep broke 1..2",
    ),
    "the dependency was fixed on the same day": expect(
        [
            release("dep", "1", "."),
            release("acme", "1.0", "d", "dep<2"),
            release("dep", "2", "x"),
            release("acme", "1.1", "d", "dep"),
            release("dep", "3", ".", uploaded="2023-01-29T18:00:00Z"),
        ],
        asked(bad="1.1"),
        "found, dep broke 1..2",
    ),
    # An edit of the requirements
    "a dropped requirement": expect(
        [*DEP, *requiring("dep", "dep", "", "")],
        asked("1.0"),
        "found, acme broke 1.1..1.2 idle2..c2",
        "dep 1.6 -> absent",
    ),
    "a dropped requirement, by days": expect(
        [*DEP, *requiring("dep", "dep", "", "")], unnamed(), "found, acme broke 1.1..1.2"
    ),
    "a cap below the fix": expect(
        [*DEP, *requiring("dep", "dep", "dep<1.6", "dep<1.6")],
        asked("1.0"),
        "found, acme broke 1.1..1.2 idle2..c2",
    ),
    "a cap, with no good end": expect(
        [*DEP, *requiring("dep", "dep", "dep<1.6", "dep<1.6")],
        asked(),
        "found, acme broke 1.1..1.2 idle2..c2",
    ),
    "a cap, between pinned files": expect(
        [
            *DEP,
            *requiring("dep", "dep<1.6"),
            pinned("good.txt", acme="1.0", dep="1.6"),
            pinned("bad.txt", acme="1.1", dep="1.5"),
        ],
        FILES,
        "found, acme broke 1.0..1.1",
    ),
    "a cap after the release that began to need the fix": expect(
        [*DEP, releases(".d", requires=["dep"]), releases("dd", first=2, requires=["dep<1.6"])],
        asked("1.0"),
        "found, acme broke 1.1..1.2",
    ),
    "a dropped lower bound": expect(
        [
            *HOST,
            *outgrowing("acme"),
            pinned("good.txt", acme="1.0", host="1"),
            pinned("bad.txt", acme="1.2", host="1"),
        ],
        FILES,
        "found, acme broke 1.1..1.2",
        "host 2 -> 1",
    ),
    "two plug-ins that drop theirs, by days": expect(
        [*HOST, *outgrowing("one", "two")],
        unnamed("2023-01-30", "today") | {"with": ["host==1"]},
        "found, two broke 1.1..1.2, one broke 1.1..1.2",
        script="import one, two\nfor each in one, two: each.total([1])",
    ),
    "a core that is pinned exactly": expect(
        [*DEP, *requiring("dep==1.4", "dep==1.5")],
        asked("1.0"),
        "found, acme broke 1.0..1.1 idle1..c1, dep broke 1.4..1.5",
    ),
    # An error that hides the failure
    "an unrelated error from the same statement": expect(
        with_bugs(". . e e ea ea a a"), asked("1.0"), "found, acme broke 1.3..1.4"
    ),
    "likewise against --match": expect(
        with_bugs(". e ea a"), asked("1.0", match="cannot add"), "found, acme broke 1.1..1.2"
    ),
    "likewise among commits": expect(
        commits_with_bugs(".| . e e ea ea a a|"),
        asked("1.0"),
        "found, acme broke 1.0..1.1 c3..c4",
    ),
    "both errors come in one release": expect(
        commits_with_bugs(".| e e ea| ea a|"), asked("1.0"), "found, acme broke 1.0..1.1 c2..c3"
    ),
    "the other error goes just before this one comes": expect(
        commits_with_bugs(".| e e| . a|"), asked("1.0"), "found, acme broke 1.1..1.2 c3..c4"
    ),
    "commits that cannot be imported": expect(
        commits_with_bugs(".| i i ia ia a|"), asked("1.0"), "found, acme broke 1.0..1.1 c2..c3"
    ),
    "the failure comes with an import error": expect(
        with_bugs(". ia a a"), asked("1.0"), "found, acme broke 1.0..1.1 (1.2)"
    ),
    "likewise in one commit": expect(
        commits_with_bugs(".| . ia ia a|"), asked("1.0"), "found, acme broke 1.0..1.1 c1..c2 (c4)"
    ),
    "the failure comes with an error from the same statement": expect(
        with_bugs(". ea ea a"), asked("1.0"), "found, acme broke 1.0..1.1 (1.3)"
    ),
    "the failure comes as the import is mended": expect(
        with_bugs(". i i a"), asked("1.0"), "found, acme broke 1.2..1.3"
    ),
    "one release replaces another error by the failure": expect(
        with_bugs(". e e a a"), asked("1.0"), "found, acme broke 1.2..1.3"
    ),
    "a twin is told apart at the release": expect(
        with_bugs(". a ab b"), asked("1.0", stop_at="release"), "found, acme broke 1.1..1.2"
    ),
    "and when the failure is flaky": expect(
        with_bugs(". a ab b"), asked("1.0", flaky=True), "found, acme broke 1.1..1.2"
    ),
    "the error behind the failure has a culprit too": expect(
        with_bugs(". a ea ea"), asked("1.0"), "found, acme broke 1.1..1.2, acme broke 1.0..1.1"
    ),
    # What the user did not say
    "only on an older Python": expect(
        [releases(".."), release("acme", "1.2", OLD_PYTHON)],
        asked(),
        "found, acme broke 1.1..1.2",
        "shows on Python 3.9",
        world={"pythons": ("3.9", "3.10", "3.11")},
    ),
    "a dependency of the first bad release has no file for the newest Python": expect(
        too_new(release("acme", "1.1", "x", "core")), asked(), "found, acme broke 1.0..1.1", "too new", **TWO
    ),
    "nor has the release itself": expect(
        too_new(release("acme", "1.1", "x", name=OLD_WHEEL.format("acme-1.1"))),
        asked(),
        "found, acme broke 1.0..1.1",
        "too new",
        **TWO,
    ),
    "but that Python was asked for": expect(
        too_new(release("acme", "1.1", "x", "core")),
        asked(python="3.11"),
        "narrowed, acme broke 1.0..1.1|1.2",
        **TWO,
    ),
    "and the older Python does not help": expect(
        too_new(release("acme", "1.1", "x", "core==9")), asked(), "narrowed, acme broke 1.0..1.1|1.2", **TWO
    ),
    "on no Python": expect(
        [releases("..")],
        asked(),
        "not-reproduced",
        "on Python 3.9, 3.11",
        world={"pythons": ("3.9", "3.10", "3.11")},
    ),
    "a script that is too new for the older Python": expect(
        [releases("..")],
        asked(),
        "not-reproduced",
        script="import acme\nif probe.recipe.python == '3.9': walrus",
        world={"pythons": ("3.9", "3.10")},
    ),
    "what environments used to ship with": expect(
        [
            release("setuptools", "80", "resources = 1"),
            releases("."),
            release("acme", "1.1", "from setuptools import resources\n" + WORKS),
            release("setuptools", "82", "e"),
        ],
        unnamed(),
        "found, setuptools broke 80..82",
        "used to come with",
    ),
    "ends that are a dependency's": expect(
        [releases("..x", "dep", major=4), release("acme", "1.0", "d", "dep")],
        unnamed("4.0", "4.2", with_="acme==1.0"),
        "found, dep broke 4.1..4.2",
    ),
    "one --with, and the rest guessed": expect(
        [releases(".x"), releases("e", "dep", major=7)],
        unnamed("1.0", "1.1", with_="dep==7.0"),
        "found, acme broke 1.0..1.1",
    ),
    "a value that leaves a variable unbound": expect(
        [release("acme", "1.0", "R = [1]"), release("acme", "1.1", "R = []")],
        asked(),
        "found, acme broke 1.0..1.1",
        script="import acme\ndef last():\n    for r in acme.R: pass\n    return r\nlast()",
    ),
    # Whose repository, and whose releases
    "--repo is the first package's": expect(
        [release("dep", "1.0", "."), commits("d|d|", requires=["dep"]), release("dep", "1.1", "x")],
        asked("1.0", repo=REPO),
        "found, dep broke 1.0..1.1",
        "not found in the repository given",
    ),
    "a checkout whose name a stranger has": expect(
        [release("acme", "9.9", "raise SystemExit(99)"), commits("..xx")],
        asked("c0", package=None),
        "found, acme broke c1..c2",
        "not be shown to be this project",
        world={"checkout": "acme"},
    ),
    "a checkout with releases of its own": expect(
        [commits(".|.x|x")],
        asked(package=None),
        "found, acme broke 1.0..1.1 c1..c2",
        world={"checkout": "acme"},
    ),
    "builds that all fail alike": expect(
        [commits("b|" + "b" * 30 + "B|")],
        asked("1.0", no_shortcuts=True),
        "found, acme broke 1.0..1.1",
        "each that was tried does not build: no compiler",
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    check(SCENARIOS[name])


def test_a_workaround_can_be_installed_beside_what_the_user_named():
    assert check(SCENARIOS["a dependency breaks the call later"]).workaround == "dep<2"
    assert check(SCENARIOS["a core that is pinned exactly"]).workaround == "acme<1.1"
    assert check(SCENARIOS["an unrelated error from the same statement"]).workaround is None


def test_the_chain_shows_the_versions_that_the_user_has():
    assert check(SCENARIOS["a core that is pinned exactly"]).changes[1].required_by == ("acme 1.1",)


def test_the_bad_end_is_run_with_only_the_cause_undone():
    result = check(expect(with_bugs(". a a a"), asked("1.0", **CAUSE), "found, acme broke 1.0..1.1"))
    checks = {check.name: check.outcome for check in result.changes[0].checks}
    assert checks == {"boundary": "held", "revert": "held"}


def test_a_strangers_package_is_not_installed_for_days_either():
    world = planted([release("acme", "9.9", "raise SystemExit(99)"), commits(".x")], checkout="acme")
    with pytest.raises(InputError, match="made from this checkout"):
        world.search(SCRIPT, **unnamed("2023-01-10", "today"))
    assert not world.probes


@settings(max_examples=60)
@given(st.lists(st.sampled_from([".", "a", "b", "ab", "e", "ea", "i", "ia"]), min_size=1, max_size=7))
@pytest.mark.slow
def test_whatever_is_found_brought_a_bug_that_the_bad_end_has(between):
    history = [".", *between, "a"]
    came = max(n for n, bugs in enumerate(history) if "a" not in bugs) + 1
    result = planted(with_bugs(" ".join(history))).search(SCRIPT, **asked("1.0", **CAUSE))
    assert (result.status, [change.release.after for change in result.changes]) == ("found", [f"1.{came}"])
