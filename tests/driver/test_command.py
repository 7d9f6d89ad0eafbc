"""`firstbad run`, as a user meets it."""

import json
import subprocess
import sys

import pytest

from firstbad import InputError
from kit import Library
from scenes import BROKEN, SCRIPT, WORKS, culprit, noted, plant, publish, releases, search

HEADER = (
    '# /// script\n# dependencies = ["acme"]\n# [tool.firstbad]\n# package = "acme"\n# bad = "v2.0"\n# ///\n'
)


def test_the_main_job(library, script, firstbad, world):
    planted = plant(library)
    done = firstbad("run", script(HEADER + SCRIPT))
    assert done.code == 0, done.err
    for fact in (
        "1.0",
        "2.0",
        planted[:10],
        "Add faster",
        "ValueError: cannot add these up",
        "confirmed by fresh runs",
    ):
        assert fact in done.out
    assert "acme 1.0" in done.err and "\x1b" not in done.err
    stored = (world / "results/case.json").read_text()
    assert json.loads(stored)["changes"][0]["commit"] == {
        "before": library.git("rev-parse", f"{planted}^"),
        "after": planted,
        "candidates": [],
        "error_changed_at": None,
    }
    for private in ("Add faster", str(world.parent), "127.0.0.1"):
        assert private not in stored
    assert planted[:7] in (world / "results/results.md").read_text()
    assert "case" in (world / "results/results.csv").read_text()
    assert planted[:10] in firstbad("report", "--markdown", "--html", "page.html").out
    assert "Add faster" in (world / "page.html").read_text()


def test_a_command_runs_in_the_environment(index, script, firstbad):
    publish(index, {"1.0": WORKS, "1.1": WORKS, "2.0": BROKEN})
    tool = "def main():\n    exec(open('checks/sums.py').read())\n"
    index.publish("checker", "1", {"checker.py": tool}, scripts={"check": "checker:main"})
    script(SCRIPT, "checks/sums.py")
    done = firstbad("run", "--package=Acme", "--with=checker", "--stop-at=release", "--json", "--", "check")
    assert done.code == 0, done.err
    assert done.json["changes"][0]["release"]["before"] == "1.1"
    assert done.json["error"] == "exit 1: ValueError: cannot add these up"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.py", "Cannot read missing.py"),
        ("run", "nothing to run"),
        ("run case.py --pakage acme", "Did you mean --package?"),
        ("run case.py --find everything", "one of break, fix, both"),
    ],
)
def test_wrong_arguments_exit_with_2(script, firstbad, arguments, message):
    script(SCRIPT)
    done = firstbad(*arguments.split())
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_wrong_names_are_refused(library, script):
    script("acme==1.0", "pins.txt")
    plant(library, 1, 1)
    for options, message in [
        ({"package": "acne"}, "No index has a package named acne"),
        ({"bad": "2.1"}, "no release named 2.1"),
        ({"bad": "no-such-branch"}, "no tag, branch or commit"),
        ({"repo": "nowhere"}, "not a git repository"),
        ({"with_": "no-such-package"}, "cannot be installed"),
        ({"python": "3.99"}, "Python 3.99 is not installed"),
        ({"good": "v2.0"}, "Both ends"),
        ({"good": "2024-13-01", "bad": "2.0"}, "not a date"),
        ({"good": "pins.txt", "bad": "2.0"}, "names a whole environment"),
        ({"bad": "main", "subdirectory": "nope"}, "Check --subdirectory"),
    ]:
        with pytest.raises(InputError, match=message):
            search(**options)


@pytest.mark.slow
def test_no_culprit_without_a_real_failure(index, world):
    lazy = "def __getattr__(name):\n    raise AttributeError(name)\n"
    publish(index, {"1.0": BROKEN, "1.1": BROKEN, "2.0": WORKS + lazy})
    for source, options, status, note in [
        (SCRIPT, {"bad": "2.0"}, "not-reproduced", "acme 2.0 passes"),
        (SCRIPT, {"good": "1.1", "bad": "2.0"}, "not-reproduced", "swap --good and --bad"),
        ("import acme\nopen('data.csv')\n", {}, "inconclusive", "beside the script"),
        (SCRIPT, {"bad": "1.1", "match": "other words"}, "not-reproduced", "Nothing in it matches"),
        (SCRIPT, {"good": "1.0", "bad": "1.1"}, "inconclusive", "The good end does not pass"),
        ("import acme\nprint(acne)\n", {}, "inconclusive", "line 2: NameError"),
        ("import acme\nacme.totl([])\n", {}, "inconclusive", "AttributeError"),
        ("def (:\n", {}, "inconclusive", "SyntaxError"),
        ("import acme, numpy\n", {}, "inconclusive", "--with"),
    ]:
        result = search(source, **options)
        assert (result.status, result.changes) == (status, ())
        assert noted(result, note), result.notes


def test_an_unreachable_repository_leaves_the_releases_and_the_stored_commit(library, tmp_path):
    planted = plant(library, 2, 2)
    gone = (tmp_path / "gone").as_uri()
    first = search(repo=gone, results="results")
    assert (first.status, first.changes[0].commit) == ("found", None)
    assert releases(first) == [("acme", "broke", "1.0", "2.0")]
    assert noted(first, "out of reach")
    assert culprit(search(repo=str(library.path), results="results")) == planted
    assert culprit(search(repo=gone, results="results")) == planted


def test_help_imports_nothing_heavy():
    code = "import sys; from firstbad.cli.arguments import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "argparse" in loaded
    assert not {"pandas", "git", "rich", "packaging", "msgspec", "requests"} & set(loaded)


def test_version_and_completion(firstbad):
    assert firstbad("--version").out.startswith("firstbad 0.")
    assert "--first-parent" in firstbad("completion", "bash").out


@pytest.mark.slow
def test_what_is_wrong_with_a_clone_is_named(library, tmp_path):
    planted = plant(library, 1, 1)
    library.commit(module=WORKS)
    assert noted(search(repo=str(library.path), bad="main"), "not committed")
    library.git("clone", "--quiet", "--depth=1", library.url, str(tmp_path / "shallow"))
    with pytest.raises(InputError, match="shallow"):
        search(repo=str(tmp_path / "shallow"), good=planted)
    other = Library(tmp_path / "other", name="other")
    result = search(package=None, good="1.0", bad="2.0", repo=other.url)
    assert culprit(result) == planted and noted(result, "not found in the repository given")
