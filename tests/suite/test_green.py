"""From red to green: the breaks in order, and the fewest exclusions with which the whole suite passes."""

import random
import shlex
import subprocess

import pytest
from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from firstbad.outcome import Direction
from firstbad.result import Boundary, Change
from firstbad.suite.exclusions import Exclusions, all_but
from kit import Library
from kit.planted import BROKEN, WORKS, publish_pytest

APP = """\
from web import route
import frame
import array_lib


def total(n):
    return frame.total(array_lib.make(n))


def page(n):
    return route(n)
"""
TESTS = """\
import acme


def test_total():
    assert acme.total(2) == 2


def test_page():
    assert acme.page(2) == 2
"""
# The two only work in step, and say nothing of it.
ARRAY = "ABI = {abi}\ndef make(n):\n    return n\n"
FRAME = "import array_lib\nif array_lib.ABI != {abi}:\n    raise ImportError('wrong ABI')\ntotal = {total}\n"


def publish(index, day, name, version, module, *requires):
    index.publish(
        name, version, {f"{name.replace('-', '_')}/__init__.py": module}, requires=requires, uploaded=day
    )


def project(tmp_path, index, requires, files, module, date="2021-01-10"):
    publish_pytest(index)
    acme = Library(tmp_path / "acme", start="2021-01-05")
    pyproject = acme.read(acme.pyproject) + '\n# For the tests.\n[dependency-groups]\ntest = ["pytest"]\n'
    acme.commit({acme.pyproject: pyproject, **files}, module=module, requires=requires, date=date)
    return acme


def test_stacked_breaks_and_a_pair_in_step_go_green(tmp_path, index, firstbad, monkeypatch):
    uses_quote = "from wsgi import quote\ndef route(n):\n    return quote(n)\n"
    publish(index, "2021-01-01", "wsgi", "1.0", "quote = int\n")
    publish(index, "2021-01-01", "web", "1.0", uses_quote, "wsgi")
    publish(index, "2021-01-01", "array-lib", "1.0", ARRAY.format(abi=1))
    publish(index, "2021-01-01", "frame", "1.0", FRAME.format(abi=1, total="int"), "array-lib")
    publish(index, "2021-03-01", "web", "1.1", uses_quote, "wsgi")
    publish(index, "2021-06-01", "web", "2.0", "", "wsgi")  # the project cannot be imported
    publish(index, "2021-08-01", "array-lib", "2.0", ARRAY.format(abi=2))
    publish(index, "2021-08-20", "frame", "2.0", FRAME.format(abi=2, total="int"), "array-lib")
    publish(index, "2021-10-01", "wsgi", "1.1", "quote = int\n")
    publish(index, "2022-01-01", "wsgi", "2.0", "")  # only the older web needs it
    publish(index, "2022-04-01", "frame", "2.1", FRAME.format(abi=2, total="int"), "array-lib")
    publish(index, "2022-06-01", "frame", "3.0", FRAME.format(abi=2, total="str"), "array-lib")
    acme = project(tmp_path, index, ["web", "frame"], {"tests/test_acme.py": TESTS}, APP)
    monkeypatch.chdir(acme.path)

    done = firstbad("tests", "--json", "--stop-at=release", "--fix", f"--write-constraints={tmp_path}/c.txt")

    assert (green := done.json["green"]), done
    assert green["requirements"] == ["frame<3.0", "web<2.0", "wsgi<2.0"], done
    assert (green["passed"], green["still_red"], done.code) == (2, [], 0)
    changes = {" ".join(group["tests"]): group["changes"] for group in done.json["groups"]}
    assert [(c["day"], c["package"]) for c in changes["tests/test_acme.py::test_total"]] == [
        ("2021-06-01", "web"),
        ("2022-01-01", "wsgi"),
        ("2022-06-01", "frame"),
    ]
    first = changes["tests/test_acme.py"][0]
    assert first["met_at"] == {"path": "src/acme/__init__.py", "line": 1, "source": "from web import route"}
    assert (tmp_path / "c.txt").read_text().splitlines()[1:] == green["requirements"]
    assert acme.git("status", "--porcelain") == "M pyproject.toml"
    assert "# For the tests." in (acme.path / "pyproject.toml").read_text() and "wsgi<2.0" in done.err

    acme.git("checkout", ".")
    uv, *words = shlex.split(first["repeat"])
    repeated = subprocess.run([find_uv_bin(), *words], capture_output=True, text=True)
    assert uv == "uv" and "cannot import name 'route'" in repeated.stdout, repeated


@pytest.mark.slow
def test_an_update_keeps_its_green_part_and_skips_what_is_mended(tmp_path, index, firstbad, monkeypatch):
    for name in "abc":
        publish(index, "2021-01-01", name, "1.0", WORKS)
        publish(index, "2021-02-01", name, "1.1", BROKEN if name == "b" else WORKS)
    for version, module in {"1.2": BROKEN, "1.3": WORKS, "1.4": WORKS}.items():
        publish(index, "2021-04-01", "b", version, module)
    files = {
        "requirements.txt": "a==1.0\nb==1.0  # careful\nc==1.0\n",
        "test_it.py": "import a, b, c\ndef test_it():\n    assert a.same(b.same(c.same(1))) == 1\n",
    }
    acme = project(tmp_path, index, ["a", "b", "c"], files, "")
    acme.commit({"requirements.txt": files["requirements.txt"].replace("1.0", "1.1")}, date="2021-02-02")
    monkeypatch.chdir(acme.path)

    done = firstbad("tests", "--stop-at=release", "--fix")

    assert "With b!=1.1,!=1.2, the whole suite passes (1 test)." in done.out, done
    assert "keep 2 of the 3 raised pins: a==1.1 c==1.1" in done.out and "+b==1.4  # careful" in done.out
    assert (acme.path / "requirements.txt").read_text() == "a==1.1\nb==1.4  # careful\nc==1.1\n"


def test_a_constraints_file_of_the_user_is_not_replaced(script, firstbad):
    own = script("six<2\n", "constraints.txt")
    done = firstbad("tests", "--write-constraints", own)
    assert done.code == 2 and "firstbad did not write it" in done.err and own.read_text() == "six<2\n"


def broke(package, before, after):
    return Change(package, Direction.BROKE, Boundary(before, after))


def test_the_earliest_break_of_a_package_sets_its_bound():
    exclusions = Exclusions()
    for change in (broke("a", "1.9", "2.0"), broke("a", "1.23", "1.24+cpu"), broke("python", "3.10", "3.11")):
        exclusions = exclusions.avoiding(change)
    exclusions = exclusions.avoiding(broke("python", "3.9", "3.10")).avoiding(broke("b", "absent", "1.0"))
    assert (exclusions.requirements, exclusions.python) == (("a<1.24",), "3.9")


@pytest.mark.parametrize("seed", range(20))
def test_a_specifier_rules_out_just_the_given_releases(seed):
    chance = random.Random(seed)
    versions = [f"1.{minor}.{patch}" for minor in range(4) for patch in range(chance.randint(1, 5))]
    start, stop = sorted(chance.sample(range(len(versions)), 2))
    allowed = versions[:start] + versions[stop:]
    assert list(SpecifierSet(all_but(versions[start:stop], allowed)).filter(versions)) == allowed


def test_a_bound_gets_a_floor_where_the_resolver_would_go_back_for_years(
    tmp_path, index, firstbad, monkeypatch
):
    publish(index, "2020-01-01", "array-lib", "1.0", "")
    publish(index, "2020-01-01", "frame", "0.1", "", "array-lib")
    publish(index, "2021-01-01", "frame", "1.0", WORKS, "array-lib<2")
    publish(index, "2021-06-01", "array-lib", "2.0", "")
    publish(index, "2021-06-01", "frame", "2.0", BROKEN, "array-lib")
    files = {"test_it.py": "import frame\ndef test_it():\n    assert frame.same(1) == 1\n"}
    monkeypatch.chdir(project(tmp_path, index, ["array-lib", "frame"], files, "").path)

    green = firstbad("tests", "--json", "--stop-at=release").json["green"]

    assert (green["requirements"], green["still_red"]) == (["frame>=1.0,<2.0"], [])
