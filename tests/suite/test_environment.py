"""The bad end is the environment in which the user saw red, or else what the project declares."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from firstbad.outcome import Direction
from firstbad.project.environment import why_unused
from firstbad.project.worktree import WorkingTree
from firstbad.report.phrase import to_plain
from firstbad.report.words import what_happened
from firstbad.result import Boundary, Change
from firstbad.suite.history import History
from firstbad.suite.installing import environment_in_words, install
from firstbad.suite.screening import same_error
from firstbad.suite.story import open_suite
from kit import Library, kitbuild
from kit.planted import BROKEN, WORKS, publish_pytest

USES_DEP = "def test_it():\n    import dep\n    assert dep.same(1) == 1\n"
RUNNING = f"3.{sys.version_info.minor}"


def fake_environment(prefix, packages, site=f"lib/python{RUNNING}"):
    """`packages` are names, each with its version or with the folder that it is installed from."""
    (prefix / site / "site-packages").mkdir(parents=True)
    (prefix / "pyvenv.cfg").write_text("")
    for name, origin in packages.items():
        version = origin if isinstance(origin, str) else "1"
        (info := prefix / site / f"site-packages/{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        if version != origin:
            editable = {"url": origin.as_uri(), "dir_info": {"editable": True}}
            (info / "direct_url.json").write_text(json.dumps(editable))
    return prefix


def uv(*arguments):
    subprocess.run([find_uv_bin(), "-q", *map(str, arguments)], check=True)


def real_environment(folder, *packages):
    uv("venv", "--clear", "--python", sys.executable, folder / ".venv")
    uv("pip", "install", "--python", folder / ".venv", "pytest", *packages)


@pytest.fixture
def acme(tmp_path, index, world, monkeypatch):
    publish_pytest(index)
    for version in ("1.0", "1.1"):
        index.publish("dep", version, {"dep.py": WORKS})
    library = Library(tmp_path / "acme", start=index.next_upload)
    monkeypatch.chdir(library.path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    return library


def bad_end(**options):
    with open_suite((), options, [], None) as (session, tree):
        history, bad = install(History(session, tree))
        return bad.recipe, " ".join([environment_in_words(history, bad), *session.journal.notes])


@pytest.mark.parametrize(
    ("folder", "packages", "name", "why"),
    [
        ("elsewhere", "acme pytest", "acme", None),
        ("elsewhere", "dep pytest", "acme", "does not have the project"),
        ("elsewhere", "dep pytest", None, None),
        ("elsewhere", "pytest", None, "does not have the project"),
        ("acme/.venv", "dep pytest", "acme", None),
        ("acme/.venv", "pytest", "acme", "has no dep"),
        ("acme/.venv", "acme dep", "acme", "has no pytest"),
    ],
)
def test_which_environment_is_the_projects(folder, packages, name, why, tmp_path):
    tree = WorkingTree(tmp_path / "acme", "", tmp_path, "", None, ())
    installed = {package: tree.root if package == "acme" else "1" for package in packages.split()}
    assert why_unused(fake_environment(tmp_path / folder, installed), tree, name, ["dep", "pytest"]) == why


@pytest.mark.parametrize(
    ("reported", "seen", "same"),
    [
        ("assert 1 == 2", "assert 1 == 3", True),
        ("KeyError: 'a'", "KeyError: 'a'", True),
        ("test failed somehow", "KeyError: 'a'", True),
        ("assert 1 == 2", "ModuleNotFoundError: No module named 'six'", False),
        ("ValueError: no", "KeyError: 'a'", False),
    ],
)
def test_an_error_must_be_the_reports(reported, seen, same):
    assert same_error(reported, seen) == same


def test_a_package_that_is_missing_did_not_break():
    change = Change("six", Direction.BROKE, Boundary("1.16", "absent"))
    assert to_plain(what_happened(change)) == "six is not installed"


def test_the_users_environment_is_used_unless_another_is_asked_for(acme):
    acme.commit({".gitignore": ".venv", "test_a.py": USES_DEP}, requires=["dep"])
    fake_environment(acme.path / ".venv", {"acme": acme.path, "dep": "1.0", "gone": acme.path / "gone"})

    recipe, notes = bad_end()
    assert recipe.pins["dep"] == "1.0" and "pytest" in recipe.pins
    assert "with the packages of .venv" in notes and "In .venv: gone could not be copied." in notes
    assert bad_end(with_="dep>1.0")[0].pins["dep"] == "1.1"
    for options in ({"bad": "today"}, {"good": ".venv"}):
        recipe, notes = bad_end(**options)
        assert recipe.pins["dep"] == "1.1" and "with what acme declares" in notes


def test_an_untidy_old_project_installs(acme, index):
    index.publish("setuptools", "66.1.1", {"pkg_resources/__init__.py": ""})
    setup = "from pip.req import parse_requirements as read\n"
    setup += "setup(name='acme', install_requires=read('deps.txt'), extras_require={'test': ['nosetests']})"
    files = {acme.pyproject: None, "setup.py": setup, "deps.txt": "dep<1.1", ".gitignore": ".python-version"}
    index.publish("wheel", "1", {"wheel.py": ""})
    acme.commit(files)
    (acme.path / ".python-version").write_text("3.5")

    recipe, notes = bad_end()

    assert recipe.pins["dep"] == "1.0" and ("setuptools" in recipe.pins) == (RUNNING == "3.11")
    assert "acme is imported from its folder" in notes and "uses Python 3.5, which was not found" in notes
    assert "nosetests cannot be installed, so the tests ran without it: no index has it" in notes


def test_a_member_has_the_lock_and_the_tools_of_its_workspace(acme, index, monkeypatch):
    for name in ("tool", "setuptools", "wheel"):
        index.publish(name, "1", {f"{name}.py": ""})
    root = '[project]\nname = "root"\nversion = "1"\n[dependency-groups]\ndev = ["pytest", "tool"]\n'
    member = '[project]\nname = "app"\nversion = "1"\ndependencies = ["dep"]\n[tool.uv]\npackage = false\n'
    lock = 'version = 1\n[manifest]\nmembers = ["app"]\n[[package]]\nname = "app"\n'
    lock += 'source = {virtual = "app"}\ndependencies = [{name = "dep"}]\n'
    lock += '[[package]]\nname = "dep"\nversion = "1.0"\nsource = {registry = "x"}\n'
    workspace = '[tool.uv.workspace]\nmembers = ["app"]\n'
    acme.commit({acme.pyproject: root + workspace, "app/pyproject.toml": member, "uv.lock": lock})
    monkeypatch.chdir(acme.path / "app")

    assert bad_end()[0].pins.items() >= {("dep", "1.0"), ("tool", "1")}


def test_what_was_never_there_gets_a_sentence_and_no_search(acme, firstbad):
    extra = f'{acme.read(acme.pyproject)}\n[project.optional-dependencies]\ncompat = ["dep"]\n'
    tests = f"{USES_DEP}def test_unlisted():\n    import unlisted\n"
    tests += "class ImproperlyConfigured(Exception): ...\n"
    tests += "def test_django():\n    raise ImproperlyConfigured('X, but settings are not configured.')\n"
    tests += "def test_unlike():\n    {}['here']\n"
    acme.commit({acme.pyproject: extra, ".gitignore": ".venv", "test_a.py": tests})
    acme.commits(8)
    fake_environment(acme.path / ".venv", {"acme": acme.path})
    names = ("test_it", "test_unlisted", "test_django", "test_unlike")
    errors = [*["it has failed"] * 3, "ValueError: there"]
    case = '<testcase classname="test_a" name="{}"><failure message="{}"/></testcase>'
    (acme.path / "r.xml").write_text(f"<testsuite>{''.join(map(case.format, names, errors))}</testsuite>")

    done = firstbad("tests", "--json", "--junit=r.xml")

    said = {group["tests"][0].partition("::")[2]: group for group in done.json["groups"]}
    assert [said[name]["kind"] for name in names] == [*["environment"] * 3, "not-reproduced"], done
    assert "dep is not installed in .venv. It is in the extra compat" in said["test_it"]["notes"][0]
    assert "DJANGO_SETTINGS_MODULE" in said["test_django"]["notes"][0]
    assert done.code == 1 and done.json["runs"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "released", "keeps_the_file", "boundary"),
    [
        ("2.0.dev1", WORKS, False, ("1.2", "2.0.dev1")),
        ("1.2+cpu", WORKS, True, ("1.2", "1.2+cpu")),
        ("2.0.dev1", BROKEN, False, ("1.1", "1.2")),
    ],
)
def test_a_build_that_no_index_has(
    version, released, keeps_the_file, boundary, acme, index, tmp_path, firstbad
):
    acme.commit({".gitignore": ".venv", "test_a.py": USES_DEP}, requires=["dep"])
    index.publish("dep", "1.2", {"dep.py": released})
    ci = ("ci", f"--state={tmp_path}/state", f"--junit={tmp_path}/r.xml")
    (tmp_path / "r.xml").write_text('<testsuite><testcase classname="test_a" name="test_it"/></testsuite>')
    real_environment(acme.path, "dep==1.0")
    assert "Remembered" in firstbad(*ci).out
    real_environment(acme.path, wheel := kitbuild.write_wheel(tmp_path, "dep", version, {"dep.py": BROKEN}))
    if not keeps_the_file:
        wheel.unlink()

    done = firstbad("tests", "--json", f"--good={tmp_path}/state/last.green.json", "--stop-at=release")

    [group] = done.json["groups"]
    [change] = group["changes"]
    assert (change["package"], change["release"]["before"], change["release"]["after"]) == ("dep", *boundary)
    assert group["status"] == "found", done


@pytest.mark.slow
def test_a_module_that_a_dependency_used_to_bring_is_searched(acme, index, firstbad):
    index.publish("base", "1", {"base.py": ""}, requires=["dep"])
    acme.commit({"test_a.py": USES_DEP}, requires=["base"], date=index.next_upload)
    index.last_upload = index.next_upload
    index.publish("base", "2", {"base.py": ""})
    assert acme.path

    [group] = firstbad("tests", "--json", "--stop-at=release").json["groups"]

    assert (group["kind"], group["changes"][0]["package"]) == ("dependency", "base")


GREEN = '<testsuite><testcase classname="test_a" name="test_it"/>{}</testsuite>'


@pytest.mark.parametrize(
    ("site", "packages", "status", "said"),
    [
        ("lib/pypy3.10", {"pytest": "8"}, "success", "not an environment of CPython"),
        ("lib/python3.13t", {"pytest": "8"}, "success", "not an environment of CPython"),
        ("lib/python3.12", {}, "success", "No environment with pytest"),
        ("lib/python3.12", {"pytest": "8"}, "failure", "pytest may have stopped early"),
    ],
)
def test_ci_passes_where_it_cannot_search(site, packages, status, said, world, firstbad, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(fake_environment(world / "job", packages, site)))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("GITHUB_OUTPUT", str(world / "output"))
    (world / "junit.xml").write_text(GREEN.format(""))

    done = firstbad("ci", "--state=state", f"--job-status={status}")

    assert done.code == 0 and said in done.out, done
    assert (world / "output").read_text() == "status=skipped\n" and not (world / "state").exists()


def test_ci_does_not_remember_a_run_that_was_cut_short(world, firstbad):
    fake_environment(world / ".venv", {"pytest": "8"})
    (world / "junit.xml").write_text(GREEN.format('<testcase time="0.1"/>'))
    done = firstbad("ci", "--state=state", "--environment=.venv")
    assert "is not a Python project" in done.out and not (world / "state").exists()  # it went on to search


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [("--help", 0, "usage:"), ("ci --state=s", 0, "Windows is not supported"), ("tests", 2, "WSL")],
)
def test_windows(arguments, code, said, tmp_path):
    program = "import signal, sys; del signal.SIGHUP, signal.SIGALRM; sys.modules['fcntl'] = None\n"
    program += "from firstbad.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == code and said in done.stdout + done.stderr
