"""The whole story on fakes. A scenario is a history, its right answer, and the probes that it takes."""

import pytest

from scenarios import (
    FILES,
    Scenario,
    asked,
    check,
    commit,
    commits,
    pinned,
    relay,
    release,
    releases,
    unnamed,
)
from scenes import BROKEN, SCRIPT, WORKS

pytestmark = pytest.mark.usefixtures("nowhere")

SCENARIOS = {
    # Releases
    "a break": Scenario(
        [releases("....xxxx")], asked("1.0"), "found, acme broke 1.3..1.4", "1.3 1.5 1.4 1.6"
    ),
    "a break with no good end": Scenario(
        [releases("..xxxxxxxx")], asked(), "found, acme broke 1.1..1.2", "1.8 1.6 1.2 1.0 1.1 1.3 1.4 1.5"
    ),
    "a fix": Scenario(
        [releases("xxx.....")], asked("1.7", "1.0"), "found, acme fixed 1.2..1.3", "1.3 1.1 1.2"
    ),
    "a window from inside": Scenario(
        [releases("..xxx..oo")],
        asked(bad="1.3", find="both"),
        "found, acme broke 1.1..1.2, acme fixed 1.4..1.5",
        "1.2 1.0 1.1 1.4 1.6 1.5",
    ),
    "a new wording is no fix": Scenario(
        [releases(".xxrr")], asked(bad="1.1", find="fix"), "unfixed", "1.2 1.4 1.3", "No later release"
    ),
    "a fix before another break": Scenario(
        [releases("xx.ooooo")], asked(bad="1.0", find="fix"), "found, acme fixed 1.1..1.2", "1.1 1.3 1.2"
    ),
    "it never worked": Scenario([releases("oxx")], asked(), "found, acme appeared 1.0..1.1", "1.1 1.0"),
    "it never worked, from the first release": Scenario(
        [releases("xxx")], asked(), "found, acme appeared None..1.0", "1.1 1.0"
    ),
    "another failure comes first": Scenario(
        [releases("..ooxx")], asked("1.0"), "found, acme broke 1.3..1.4", None
    ),
    "an older, unrelated failure": Scenario(
        [releases(".oo..xx")], asked("1.0"), "found, acme broke 1.4..1.5", "1.3 1.4 1.5"
    ),
    "releases without a file hide the break": Scenario(
        [releases("..--xx")], asked("1.0"), "narrowed, acme broke 1.1..1.2|1.3|1.4", "1.1 1.4", "No file for"
    ),
    "exit 125 skips": Scenario(
        [releases(".??.xx")], asked("1.0"), "found, acme broke 1.3..1.4", "1.2 1.3 1.4"
    ),
    "one bug whose error changed": Scenario(
        [releases("..rrxx")],
        asked("1.0"),
        "found, acme broke 1.1..1.2 (1.4)",
        None,
        "reverted, acme 1.5 passes",
    ),
    "it came, went and came back": Scenario(
        [releases(".xxxx.xxx")],
        asked("1.0"),
        "found, acme broke 1.5..1.6",
        "1.4 1.2 1.1 1.3 1.5 1.6 1.7",
        "came back",
    ),
    "a hang": Scenario([releases("..x.hh")], asked("1.0"), "found, acme broke 1.3..1.4", "1.2 1.3 1.4"),
    "only what matches is the failure": Scenario(
        [releases(".oo.xx")], asked("1.0", match="cannot add"), "found, acme broke 1.3..1.4", "1.2 1.3 1.4"
    ),
    # Ends that give nothing to search
    "the bad end passes": Scenario(
        [releases("x..")], asked("1.0"), "not-reproduced", "", "swap --good and --bad"
    ),
    "the bad end does not match": Scenario(
        [releases(".r")], asked(match="cannot add"), "not-reproduced", "", "Nothing in it matches"
    ),
    "the good end fails alike": Scenario(
        [releases("xxx")], asked("1.0"), "inconclusive", "", "fails just as the bad end"
    ),
    "the good end fails another way": Scenario(
        [releases("o.x")], asked("1.0"), "inconclusive", "", "good end does not pass"
    ),
    "the bad end skips itself": Scenario(
        [releases(".?")], asked("1.0"), "not-reproduced", "", "cannot be tested"
    ),
    "the bad end does not build": Scenario(
        [commits(".|B")], asked("1.0", "main"), "inconclusive", "", "See --build"
    ),
    "a typo in the script": Scenario(
        [releases("...")], asked(), "inconclusive", "", "Correct the script", "import acme\nacne"
    ),
    "a name that never existed": Scenario(
        [releases("...")], asked(), "inconclusive", "1.1 1.0", "script itself", "import acme\nacme.tota"
    ),
    "a script that is no Python": Scenario(
        [releases("..")], unnamed(), "inconclusive", "", "itself is broken", "def (:"
    ),
    # Commits
    "a commit": Scenario([commits(".|...xxxx|")], asked("1.0"), "found, acme broke 1.0..1.1 c3..c4", "c4 c3"),
    "the fixing commit": Scenario(
        [commits("x|xxx...|")], asked("1.1", "1.0"), "found, acme fixed 1.0..1.1 c3..c4", "c3 c4"
    ),
    "a commit after the last release": Scenario(
        [commits(".|.|..xx")],
        asked("1.0", "main"),
        "found, acme broke c3..c4",
        "1.1 c3 c4",
        "does not lie between two releases",
    ),
    "a range after the last release": Scenario(
        [commits(".|.|..xx")],
        asked("1.0", "main", stop_at="release"),
        "narrowed, acme broke c1..c2|c3|c4|c5",
        "1.1",
    ),
    "commits as both ends": Scenario(
        [commits("...xxx")],
        asked("c0", "c5", repo="https://x.invalid/acme"),
        "found, acme broke c2..c3",
        "c3 c2",
    ),
    "no commit passes": Scenario(
        [commits("ooxxx")],
        asked(bad="c4", repo="https://x.invalid/acme"),
        "found, acme appeared c1..c2",
        "c3 c2 c0 c0 c1",
    ),
    "another failure comes before the commit": Scenario(
        [commits(".|.ooxx|")], asked("1.0"), "found, acme broke 1.0..1.1 c3..c4", None
    ),
    "the error changes between commits": Scenario(
        [commits(".|.rr|rxx|")],
        asked("1.0"),
        "found, acme broke 1.0..1.1 (1.2) c1..c2",
        None,
    ),
    "a commit inside a merge": Scenario(
        [
            commits(".|.."),
            commit("b0", parents=["c0"]),
            commit("b1", "x", parents=["b0"]),
            commit("merge", "x", parents=["c2", "b1"]),
            release("acme", "1.1"),
        ],
        asked("1.0"),
        "found, acme broke 1.0..1.1 b0..b1",
        "b1 b0",
    ),
    "the failure is older than the merge base": Scenario(
        [
            commits("..xxx"),
            commit("mend", ".", parents=["c3"]),
            release("acme", "1.0", at="mend"),
            release("acme", "1.1"),
        ],
        asked("1.0"),
        "found, acme broke 1.0..1.1 c1..c2",
        "c3 c2 c1",
        "fixed on that branch only",
    ),
    "only on the branch": Scenario(
        [
            commits("..."),
            commit("slip", "x", parents=["c1"]),
            release("acme", "1.0", at="slip"),
            release("acme", "1.1"),
        ],
        asked("1.1", "1.0"),
        "found, acme fixed 1.0..1.1",
        "c1",
        "only on the branch",
    ),
    "a wheel that differs from its commit": Scenario(
        [commits(".|.."), release("acme", "1.1", "x")],
        asked("1.0"),
        "found, acme broke 1.0..1.1",
        "c1 c1",
        "packaging fault",
    ),
    "two releases of one commit": Scenario(
        [commits(".|"), release("acme", "1.1", "x")],
        asked("1.0"),
        "found, acme broke 1.0..1.1",
        "",
        "no commit between",
    ),
    "releases that share no history": Scenario(
        [commits(".|"), commit("root", "x", parents=[]), release("acme", "1.1", at="root")],
        asked("1.0"),
        "found, acme broke 1.0..1.1",
        "",
        "share no history",
    ),
    "commits that do not build": Scenario(
        [commits("b|bB|")], asked("1.0", no_shortcuts=True), "found, acme broke 1.0..1.1", "c1", "See --build"
    ),
    "commits that need no build": Scenario(
        [commits("b|bB|")], asked("1.0"), "found, acme broke 1.0..1.1 c1..c2", "c1"
    ),
    "no commit passes, though the release does": Scenario(
        [commits("oo"), release("acme", "1.0", ".", at="c0"), commit("c2", "x"), release("acme", "1.1")],
        asked("1.0"),
        "found, acme broke 1.0..1.1",
        None,
        "packaging fault",
    ),
    "dependencies differ too": Scenario(
        [
            release("dep", "1", "old = 1\n" + WORKS),
            commit("c0", "from dep import old, total", requires=["dep"]),
            release("dep", "2", "x"),
            commit("c1", "d"),
            commit("c2"),
        ],
        asked("c0", "c2", repo="https://x.invalid/acme"),
        "narrowed, acme broke c0..c1|c2",
        "c1",
        "dependencies differ too",
    ),
    # Shortcuts
    "an unbuilt commit misleads": Scenario(
        [commits(".|..iiii|")],
        asked("1.0"),
        "found, acme broke 1.0..1.1 c2..c3",
        "c3 c4 c5 c3 c2",
        "took a shortcut (laid",
    ),
    "a fork misleads": Scenario(
        [release("dep", "1", "e"), releases("FFffffff", requires=["dep"])],
        asked("1.0"),
        "found, acme broke 1.1..1.2",
        "1.3 1.5 1.6 1.3 1.1 1.2 1.4 1.5",
        "disagreed with a",
        world={"seconds": 1},
    ),
    # Dependencies
    "old releases need the dependencies of their day": Scenario(
        [
            release("dep", "1", "old = 1"),
            release("acme", "1.0", "from dep import old\n" + WORKS, "dep"),
            release("acme", "1.1", "from dep import old\n" + WORKS, "dep"),
            release("acme", "1.2", ".", "dep"),
            release("dep", "2", "e"),
            release("acme", "1.3", "x", "dep"),
        ],
        asked("1.0"),
        "found, acme broke 1.2..1.3",
        "1.1 1.1 1.2",
    ),
    "a release forces the culprit on its users": Scenario(
        [
            releases("..xx", "dep"),
            release("acme", "1.0", "d", "dep<1.1"),
            release("acme", "1.1", "d", "dep>=1.3"),
        ],
        asked("1.0"),
        "found, acme broke 1.0..1.1, dep broke 1.1..1.2",
        "1.1 1.2 1.2 1.1",
    ),
    "a release that passed on its day is cleared": Scenario(
        [release("dep", "1", "."), releases("dd", requires=["dep"]), release("dep", "2", "x")],
        asked(),
        "found, dep broke 1..2",
        "1.0",
    ),
    "a good end that passed on its day is cleared": Scenario(
        [release("dep", "1", "."), releases("dd", requires=["dep"]), release("dep", "2", "x")],
        asked("1.0"),
        "found, dep broke 1..2",
        "",
    ),
    "neither side runs with the other's dependencies": Scenario(
        [
            release("dep", "1", "old = 1"),
            release("dep", "2", "new = 1"),
            release("acme", "1.0", "from dep import old\n" + WORKS, "dep<2"),
            release("acme", "1.1", "from dep import new\n" + BROKEN, "dep>=2"),
        ],
        asked("1.0"),
        "found, acme broke 1.0..1.1",
        "",
        "not ruled out",
    ),
    "neither runs with the other's, nor requires its own": Scenario(
        [
            release("dep", "1", "old = 1"),
            release("acme", "1.0", "from dep import old\n" + WORKS, "dep"),
            release("acme", "1.1", "from dep import new\n" + BROKEN, "dep"),
            release("dep", "2", "new = 1"),
        ],
        asked("1.0"),
        "inconclusive",
        "",
        "or in their dependencies",
    ),
    "the blame keeps moving": Scenario(
        [relay(9)],
        asked("1", "3", package="p0"),
        "narrowed, " + ", ".join(f"p{n} broke 2..3" for n in range(7)),
        None,
        "points to another one",
        SCRIPT.replace("acme", "p0"),
    ),
    # Days and pinned files
    "from today to a dependency's commit": Scenario(
        [
            commits(".|", "dep"),
            release("acme", "1.0", "d", "dep"),
            commit("c1", "x", "dep"),
            commit("c2", None, "dep"),
            release("dep", "1.1"),
        ],
        unnamed(stop_at=None),
        "found, dep broke 1.0..1.1 c0..c1",
        "2023-01-22 2023-01-08 2023-01-15 c1",
    ),
    "between two days": Scenario(
        [releases("....xx")],
        unnamed("2023-01-10", "2023-03-01"),
        "found, acme broke 1.3..1.4",
        "2023-01-29 2023-02-05 1.4",
    ),
    "no day passes, so where did it appear": Scenario(
        [releases("oxx")],
        unnamed(),
        "found, acme appeared 1.0..1.1",
        "2023-01-22 2023-01-08 2023-01-15 1.1 1.0",
    ),
    "no day passes, among two packages": Scenario(
        [releases("xx"), releases("..", "dep")],
        unnamed(),
        "inconclusive",
        "2023-01-29 2023-01-15 2023-01-08 2023-01-22",
        "no earlier day",
        "import dep\n" + SCRIPT,
    ),
    "one of several changed packages": Scenario(
        [
            releases("..x"),
            releases("ee", "one"),
            releases("ee", "two"),
            pinned("good.txt", acme="1.0", one="1.0", two="1.0"),
            pinned("bad.txt", acme="1.2", one="1.1", two="1.1"),
        ],
        FILES,
        "found, acme broke 1.1..1.2",
        "acme 1.2 1.1",
    ),
    "two packages that fail only together": Scenario(
        [
            *(release(name, str(n), f"N = {n}") for name in ("left", "right") for n in (0, 1)),
            pinned("good.txt", left=0, right=0),
            pinned("bad.txt", left=1, right=1),
        ],
        FILES,
        "found, left broke 0..1, right broke 0..1",
        "left 1 right 1",
        "together",
        "import left, right\nassert not left.N * right.N",
    ),
    "an added package": Scenario(
        [
            release("acme", "1", "try:\n    from dep import total\nexcept ImportError:\n    total = sum"),
            release("dep", "1", "x"),
            pinned("good.txt", acme=1),
            pinned("bad.txt", acme=1, dep=1),
        ],
        FILES,
        "found, dep broke absent..1",
        "",
        "passes without dep",
    ),
    "packages that only run in step": Scenario(
        [
            *(release(name, version, f"V = {version}") for name in ("left", "right") for version in "12"),
            pinned("good.txt", left=1, right=1),
            pinned("bad.txt", left=2, right=2),
        ],
        FILES,
        "found, left broke 1..2, right broke 1..2",
        None,
        "only work in matching versions",
        "import left, right\nif left.V != right.V: raise ImportError\nassert left.V == 1",
    ),
    # Chance and numbers
    "a flaky failure": Scenario(
        [releases("...~~~")], asked("1.0", flaky=True, stop_at="release"), "found, acme broke 1.2..1.3", None
    ),
    "equal rates": Scenario(
        [releases("~~~")], asked("1.0", flaky=True, max_runs=30), "inconclusive", None, "told apart"
    ),
    "a metric": Scenario(
        [releases("...eee")],
        asked("1.0", metric="size"),
        "found, acme broke 1.2..1.3",
        "1.2 1.3 1.4",
        "",
        "import acme\nprint('size:', len(vars(acme)))",
    ),
    "a metric that does not move": Scenario(
        [releases("...")],
        asked("1.0", metric="size"),
        "inconclusive",
        "",
        "noise",
        "import acme\nprint('size: 1')",
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    check(SCENARIOS[name])
