"""Projects that time broke, on the fakes: drawn calendars whose breaks are known."""

import random
from dataclasses import dataclass

import pytest

from firstbad.versions.moments import shifted
from kit.fakes import FakeWorld
from kit.searches import search_project

pytestmark = pytest.mark.usefixtures("nowhere")

PYPROJECT = """\
[build-system]
requires = ["kitbuild"]
build-backend = "kitbuild"

[project]
name = "acme"
version = "0"
dependencies = {!r}
"""
WORKS = "def call(n):\n    return n\n"
# Each fails in another way: as the project is imported, or in a test.
BREAKS = ["", "def call(n):\n    return n + {n}\n", "def call(n):\n    raise ValueError('{name} refuses')\n"]
IN_STEP = "import core\nif core.ABI != {abi}:\n    raise ImportError('another ABI')\n"


@dataclass
class Planted:
    world: FakeWorld
    packages: list[str]

    def commit(self, module=""):
        imports = "".join(f"from {name} import call as {name}\n" for name in self.packages)
        tests = "".join(f"def test_{name}():\n    assert acme.{name}(1) == 1\n" for name in self.packages)
        besides = {"pyproject.toml": PYPROJECT.format(self.packages), "test_acme.py": f"import acme\n{tests}"}
        self.world.commit("acme", "c0", imports + module, self.packages, besides=besides)

    def search(self, **options):
        return search_project(self.world, "c0", {"stop_at": "release", **options})


def plant(packages, pythons=("3.11",)):
    world = FakeWorld(pythons=pythons)
    world.clock = "2022-11-01T12:00:00Z"
    world.release("pytest", "8.0", "")
    for name in packages:
        world.release(name, "1.0", WORKS)
    return Planted(world, list(packages))


def culprits(suite):
    changes = (change for group in suite.groups for change in group.changes)
    return {(change.package, change.release.after) for change in changes}


@pytest.mark.parametrize("seed", range(12))
def test_every_break_is_found_and_only_those_are_excluded(seed):
    chance = random.Random(seed)
    planted = plant([f"lib{letter}" for letter in "abcdef"])
    planted.commit()
    modules, minors, broken = dict.fromkeys(planted.packages, WORKS), dict.fromkeys(planted.packages, 0), {}
    for _ in range(40):
        name = chance.choice(planted.packages)
        minors[name] += 1
        version = f"1.{minors[name]}"
        if name in broken and chance.random() < 0.15:  # a later release mends it
            modules[name] = WORKS
            del broken[name]
        elif name not in broken and chance.random() < 0.12:
            modules[name] = chance.choice(BREAKS).format(n=minors[name], name=name)
            broken[name] = version
        planted.world.release(name, version, modules[name])

    suite = planted.search()

    assert culprits(suite) == set(broken.items())
    if broken:
        assert suite.green.requirements == tuple(f"{name}<{broken[name]}" for name in sorted(broken))
        assert (suite.green.passed, suite.green.still_red, suite.status) == (6, (), "found")


@pytest.mark.parametrize("days_apart", [0, 100])
@pytest.mark.parametrize("others", [0, 4])
def test_a_pair_in_step_is_no_culprit_and_hides_none(days_apart, others):
    planted = plant(["web", "frame", *(f"lib{n}" for n in range(others))])
    release, uses_wsgi = planted.world.release, "from wsgi import call\n"
    release("core", "1.0", "ABI = 1\n")
    release("wsgi", "1.0", WORKS)
    release("frame", "1.1", IN_STEP.format(abi=1) + WORKS, ["core"])
    release("web", "1.1", uses_wsgi, ["wsgi"])
    planted.commit()
    for name in planted.packages[2:]:
        release(name, "1.1", WORKS)
    release("web", "2.0", "", ["wsgi"])
    release("core", "2.0", "ABI = 2\n")
    planted.world.clock = shifted(planted.world.clock, days=days_apart - 7)
    release("frame", "2.0", IN_STEP.format(abi=2) + WORKS, ["core"])
    release("wsgi", "2.0", "")  # only the older web needs it
    release("frame", "3.0", IN_STEP.format(abi=2) + BREAKS[1].format(n=1), ["core"])

    suite = planted.search()

    assert culprits(suite) == {("web", "2.0"), ("wsgi", "2.0"), ("frame", "3.0")}
    assert suite.green.requirements == ("frame<3.0", "web<2.0", "wsgi<2.0")
    (hidden,) = (group for group in suite.groups if group.tests == ("test_acme.py::test_frame",))
    assert [change.package for change in hidden.changes] == ["web", "wsgi", "frame"]


@pytest.mark.parametrize("others", [0, 4])
def test_a_break_in_a_pair_takes_both_back(others):
    planted = plant(["frame", *(f"lib{n}" for n in range(others))])
    release = planted.world.release
    release("core", "1.0", "ABI = 1\n")
    release("frame", "1.1", IN_STEP.format(abi=1) + WORKS, ["core"])
    planted.commit()
    for name in planted.packages[1:]:
        release(name, "1.1", WORKS)
    release("core", "2.0", "ABI = 2\n")
    planted.world.clock = shifted(planted.world.clock, days=-7)
    release("frame", "2.0", IN_STEP.format(abi=2) + BREAKS[2].format(name="frame"), ["core"])

    suite = planted.search()

    assert (suite.green.requirements, suite.green.still_red) == (("core<2.0", "frame<2.0"), ())
    assert suite.groups[0].changes[0].package == "frame"


def test_a_new_python_is_one_more_break_on_the_way():
    planted = plant([f"lib{n}" for n in range(5)], pythons=("3.11", "3.12", "3.13"))
    planted.commit("import locale\nlocale.format\n")
    for name in planted.packages:
        planted.world.release(name, "2.0", BREAKS[1].format(n=1) if name == "lib1" else WORKS)
    # The old Python cannot install this one.
    planted.world.release("lib2", "3.0", WORKS, requires_python=">=3.12")

    suite = planted.search(bad="python3.13")

    assert culprits(suite) == {("python", "3.12"), ("lib1", "2.0")}
    assert (suite.green.requirements, suite.green.python, suite.green.still_red) == (
        ("lib1<2.0",),
        "3.11",
        (),
    )


def test_a_new_python_is_undone_though_a_dependency_came_to_need_one_that_the_old_lacks():
    planted = plant([f"lib{n}" for n in range(5)], pythons=("3.11", "3.12"))
    planted.commit("import locale\nlocale.format\n")
    for name in planted.packages:
        planted.world.release(name, "2.0", WORKS)
    planted.world.release("modern", "1.0", WORKS, requires_python=">=3.12")
    planted.world.release("lib2", "3.0", WORKS, ["modern"], requires_python=">=3.12")

    (group,) = planted.search(bad="python3.12").groups

    assert ("downgrade", "held") in [(check.name, check.outcome) for check in group.changes[0].checks]


def test_the_days_of_an_earlier_error_are_not_run_one_by_one():
    planted = plant([f"lib{n}" for n in range(5)])
    planted.commit()
    for minor in range(60):
        planted.world.release(f"lib{1 + minor % 4}", f"1.{minor + 1}", WORKS)
        if module := {5: BREAKS[2].format(name="lib0"), 55: BREAKS[1].format(n=1)}.get(minor):
            planted.world.release("lib0", f"{minor}.0", module)

    suite = planted.search()

    assert suite.green.requirements == ("lib0<5.0",)
    assert suite.runs <= 35


def test_requirements_that_the_packaging_reads_from_a_file_count_as_the_projects():
    planted = plant(["web"])
    besides = {
        "pyproject.toml": PYPROJECT.format([]) + '[tool.setuptools.dynamic]\ndependencies.file = "web.txt"\n',
        "web.txt": "web\n",
        "test_acme.py": "import web\ndef test_web():\n    assert web.call(1) == 1\n",
    }
    planted.world.commit("acme", "c0", "", ["web"], besides=besides)
    planted.world.release("web", "2.0", "")

    green = planted.search().green

    assert (green.requirements, green.for_tests) == (("web<2.0",), ())


def test_later_releases_of_the_older_series_cost_one_run():
    def runs(backports):
        planted = plant([f"lib{n}" for n in range(5)])
        planted.commit()
        for name in planted.packages:
            planted.world.release(name, "2.0", "" if name == "lib0" else WORKS)
        for patch in range(1, backports + 1):
            planted.world.release("lib0", f"1.0.{patch}", WORKS)
        suite = planted.search()
        assert suite.groups[0].changes[0].release.before == f"1.0.{backports}"
        return suite.runs

    assert runs(16) <= runs(1)
