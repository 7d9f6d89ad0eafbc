"""Today's tests on other commits, through the real launcher and real runners."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from firstbad.errors import InputError, OutsideError
from firstbad.git.client import Git
from firstbad.git.repository import Repository
from firstbad.probe.request import Run
from firstbad.project.worktree import commit_working_tree
from firstbad.suite.agent.plan import CHANGES, COPY, EVENTS
from firstbad.suite.checks import check_green, check_started, doubts_about, left_out
from firstbad.suite.code import code_of_a_tree
from firstbad.suite.command import choose_command
from firstbad.suite.junit import State, failed, read_junit
from firstbad.suite.programs import SCRIPT, agent_files, make_plan, script, taken_from_wheel
from firstbad.suite.recorded import report_of
from firstbad.suite.today import Selection, copy_today
from firstbad.suite.trees import Trees
from kit.clones import commit, git, write

# As a .pth file would, this puts the install after site-packages.
START = "import runpy, sys; sys.path.append(sys.argv[1]); runpy.run_path(sys.argv[2], run_name='__main__')"


@pytest.fixture
def user(tmp_path):
    return tmp_path / "user"


@pytest.fixture
def launch(user, tmp_path_factory):
    def launch(files, installed=None, code=(), arguments=(), only=(), command=None, at=None, seconds=60):
        write(user, files)
        write(site := tmp_path_factory.mktemp("site"), installed or {})
        tree, work = (
            commit_working_tree(user, tmp_path_factory.mktemp("git")),
            tmp_path_factory.mktemp("work"),
        )
        repository = Repository(Git(tree.repository))
        today = copy_today(tree, repository, code, [""], work / COPY / user.name)
        chosen = choose_command(today, command, arguments, user)
        trees = Trees(today, repository, taken_from_wheel(today, chosen, None))
        write(work, {name: text for name, text in agent_files().items() if not name.endswith("/")})
        (work / SCRIPT).write_text(script(trees, make_plan(today, chosen, Selection(only), (), seconds)))
        (work / CHANGES).write_bytes(trees.packed(at or tree.commit, []))
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])  # noqa: PTH120
        words = [sys.executable, "-c", START, site, work / SCRIPT]
        done = subprocess.run(
            words, cwd=work, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(done.stdout)
        run = Run(done.returncode, output=done.stdout, kept={EVENTS: (work / EVENTS).read_bytes()})
        report = report_of(run, frozenset(tree.paths))
        states = {test: tested.state.name.lower() for test, tested in report.items()}
        return SimpleNamespace(run=run, report=report, states=states, command=chosen, trees=trees, tree=tree)

    return launch


def test_ids_and_errors_are_pytests_own(launch, tmp_path):
    odd = """
        import pytest
        from base import Inherited

        class TestOuter(Inherited):
            class TestInner:
                @pytest.mark.parametrize("x", ["a.b::c/d [e]", "ü<"])
                def test_it(self, x):
                    assert x == 1

        @pytest.fixture
        def messy():
            yield
            raise KeyError("late")

        def test_teardown(messy): pass
        def test_skipped(): pytest.skip()
    """
    files = {
        "pytest.ini": "[pytest]\naddopts = -x --junit-prefix=p",
        "v1.0/test_odd.py": odd,
        "v1.0/base.py": "class Inherited:\n    def test_own(self): open('written', 'w').close()",
        "v1.0/test_broken.py": "\nimport gone",
        "v1.0/test_doc.txt": ">>> 1\n1\n",
    }
    report = launch(files, arguments=[str(tmp_path / "user/v1.0")]).report
    odd, inner = "v1.0/test_odd.py::", "v1.0/test_odd.py::TestOuter::TestInner::test_it"
    assert {test: (tested.state, tested.error, tested.line) for test, tested in report.items()} == {
        "v1.0/test_broken.py": (State.FAILED, "ModuleNotFoundError: No module named 'gone'", 2),
        "v1.0/test_doc.txt::test_doc.txt": (State.PASSED, "", None),
        f"{odd}TestOuter::test_own": (State.PASSED, "", None),
        f"{inner}[a.b::c/d [e]]": (State.FAILED, "assert 'a.b::c/d [e]' == 1", 9),
        f"{inner}[\\xfc<]": (State.FAILED, "assert 'ü<' == 1", 9),
        f"{odd}test_teardown": (State.FAILED, "KeyError: 'late'", 14),
        f"{odd}test_skipped": (State.SKIPPED, "", None),
    }
    assert sum(path.is_file() for path in (tmp_path / "user").rglob("*")) == len(files)


def test_what_old_code_cannot_collect_spoils_no_other_test(launch):
    files = {
        "a/conftest.py": "import gone",
        "a/test_a.py": "def test(): pass",
        "test_b.py": "def test(): pass\ndef test_other(): pass",
        "test_c.py": "import gone",
    }
    ran = launch(files, only=("a/test_a.py::test", "test_b.py::test", "test_b.py::test_gone"))
    assert ran.states == {"a": "failed", "test_b.py::test": "passed"}


def test_a_conftest_that_stops_pytest_is_reported_too(launch):
    ran = launch({"tests/conftest.py": "raise KeyError('\\0')", "tests/test_a.py": ""})
    assert ran.states == {"tests/conftest.py": "failed"}


@pytest.mark.parametrize(("mode", "folder"), [("prepend", ""), ("importlib", "src/")])
def test_tests_inside_the_package_are_todays_and_its_code_and_doctests_are_not(mode, folder, launch):
    def package(age, test, folder=""):
        code = ["acme/__init__.py", "acme/sub/__init__.py", "acme/sub/code.py", "acme/ab_test.py"]
        files = dict.fromkeys([*code, "acme/sub/tests/__init__.py"], f"AGE = {age!r}")
        files |= dict.fromkeys(["acme/sub/tests/test_a.py", "acme/sub/test_b.py"], test)
        files |= {"acme/cli.py": f"'''\n>>> {age!r}\n'new'\n'''\nprint({age!r})", "acme/conftest.py": ""}
        return {folder + path: text for path, text in files.items()}

    test = """
        import multiprocessing, subprocess, sys
        import acme.sub.code, acme.ab_test
        from acme.sub import tests

        def age():
            return acme.AGE

        def test():
            assert (acme.AGE, acme.ab_test.AGE, acme.sub.code.AGE, tests.AGE) == ("old", "old", "old", "new")
            assert subprocess.check_output([sys.executable, "-m", "acme.cli"]) == b"old\\n"
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(age) == "old"
    """
    arguments = [f"--import-mode={mode}", "--doctest-modules"]
    ran = launch(package("new", test, folder), package("old", "gone"), [f"{folder}acme"], arguments)
    doctest = f"{folder}acme/cli.py::acme.cli"
    assert (failed(ran.report), len(ran.report)) == ((doctest,), 3)
    assert ran.report[doctest].error == "Expected: 'new' Got: 'old'"
    assert ran.report[doctest].place.line == 2


def test_a_run_has_the_commits_own_files_and_submodules_with_what_git_ignores(launch, user, tmp_path):
    commit(tmp_path / "lib", {"value": "old"})
    commit(user, {".gitignore": "local.env\n*.bin"})
    git(user, "submodule", "--quiet", "add", tmp_path / "lib", "tests/lib")
    (user / "link").symlink_to("config/rates.json")
    settings = "[project]\nversion = '{}'\n[tool.pytest.ini_options]\npython_functions = '{}'\n[tool.z]\n"
    ages = ["config/rates.json", "tests/golden.txt", "since-deleted"]
    old = commit(user, dict.fromkeys(ages, "old") | {"pyproject.toml": settings.format("old", "test")})
    commit(user / "tests/lib", {"value": "bumped"})
    bumped = commit(user, {})
    test = """
        import os, pathlib, subprocess, tomllib

        def check():
            read = lambda name: pathlib.Path(name).read_text()
            assert {read(name) for name in ("config/rates.json", "link", "tests/lib/value")} == {"old"}
            assert {read(name) for name in ("tests/golden.txt", "samples/fresh.csv", "local.env")} == {"new"}
            assert tomllib.loads(read("pyproject.toml"))["project"] == {"version": "old"}
            assert sorted(os.listdir("config")) == ["rates.json"] and os.path.exists("since-deleted")
            assert "link" in subprocess.check_output(["git", "ls-files"], text=True)
            pathlib.Path("link").write_text("spoilt")
    """
    new = ["config/rates.json", "config/more.json", "tests/golden.txt", "samples/fresh.csv", "local.env"]
    files = dict.fromkeys([*new, "tests/lib/value"], "new") | {"since-deleted": None, "tests/test_a.py": test}
    ran = launch(files | {"pyproject.toml": settings.format("new", "check")}, at=old)
    assert ran.states == {"tests/test_a.py::check": "passed"}
    assert not ran.trees.are_alike(old, bumped, "tests/test_a.py::check")
    assert (user / "link").read_text() == "new"


def test_a_package_from_a_wheel_has_only_what_the_wheel_has(launch):
    code = {"acme/__init__.py": "", "acme/kept.py": ""}
    files = {f"src/{path}": "" for path in (*code, "acme/dropped/__init__.py")}
    files["test_a.py"] = "def test_kept(): import acme.kept\ndef test_dropped(): import acme.dropped"
    assert not failed(launch(files, code, ["src/acme"]).report)
    with_tox = launch({"tox.ini": "[testenv]\ncommands = pytest"}, code, ["src/acme"])
    assert failed(with_tox.report) == ("test_a.py::test_dropped",)


UNITTESTS = """
    import doctest, unittest

    def half(n):
        '''
        >>> half(4)
        2
        '''
        return n / 2

    class Plain(unittest.TestCase):
        def test_passes(self): unittest.TextTestRunner().run(unittest.TestSuite([Plain("test_fails")]))
        def test_fails(self): self.assertEqual(1, 2)
        def test_skips(self): self.skipTest("")
        def test_parts(self):
            for n in range(2):
                with self.subTest(n):
                    {}[n]

    class Unready(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("no database")
        def test_it(self): pass

    def load_tests(loader, tests, pattern):
        return unittest.TestSuite([tests, doctest.DocTestSuite(__name__)])
"""
RUNS_UNITTEST = "import unittest\nunittest.main(None, argv=['x', 'discover', '--failfast'])"


@pytest.mark.parametrize(
    ("files", "command", "shown"),
    [
        ({}, None, "python -m unittest discover"),
        ({"runtests.py": RUNS_UNITTEST}, None, "python runtests.py"),
        ({"sub/run.py": RUNS_UNITTEST}, "cd sub && cd .. && python sub/run.py", None),
    ],
)
def test_any_runner_on_unittest_gives_the_same_report(files, command, shown, launch):
    package = {"pkg/__init__.py": "", "pkg/test.py": UNITTESTS, "pkg/test_broken.py": "import gone"}
    ran = launch(package | files, command=command)
    assert str(ran.command) == (shown or command)
    assert {
        test.removeprefix("pkg/test.py::"): tested.error or ran.states[test]
        for test, tested in ran.report.items()
    } == {
        "Plain::test_passes": "passed",
        "Plain::test_fails": "AssertionError: 1 != 2",
        "Plain::test_skips": "skipped",
        "Plain::test_parts": "KeyError: 0",
        "Unready::test_it": "OSError: no database",
        "pkg.test.half": "Expected: 2 Got: 2.0",
        "pkg/test_broken.py": "ModuleNotFoundError: No module named 'gone'",
    }
    assert ran.report["pkg/test.py::Plain::test_parts"].place.source == "{}[n]"
    assert not list(doubts_about(ran.run))
    chosen = launch({}, command=command, only=("pkg/test.py::Plain::test_passes",))
    assert chosen.states == {"pkg/test.py::Plain::test_passes": "passed", "pkg/test_broken.py": "failed"}


@pytest.mark.parametrize(
    ("more", "shown"),
    [
        ({}, "python -m unittest discover -s tests"),
        ({"tests/__init__.py": ""}, "python -m unittest discover"),
        ({"requirements/dev.txt": "pytest"}, "pytest"),
        ({"tests/test_b.py": "class TestB:\n    def test_it(self): pass"}, "pytest"),
    ],
)
def test_a_project_without_pytest_is_run_by_unittest(more, shown, launch):
    test = "import unittest\nclass A(unittest.TestCase):\n    def test_it(self): pass"
    ran = launch({"tests/test_a.py": test} | more)
    assert (str(ran.command), ran.states["tests/test_a.py::A::test_it"]) == (shown, "passed")


def test_unittests_that_pytest_would_miss_are_collected(launch):
    test = "import unittest\nclass A(unittest.TestCase):\n    def test_it(self): pass"
    assert launch({"pkg/test.py": test}).states == {"pkg/test.py::A::test_it": "passed"}


def test_ids_with_paths_and_addresses_are_the_same_in_each_run(launch, user):
    test = """
        import pytest
        @pytest.mark.parametrize("x", [__file__, object(), object()], ids=str)
        def test(x): pass
    """
    ids = [
        f"test_a.py::test[{user}/test_a.py]",
        *(f"test_a.py::test[<object object at 0x...>]{n}" for n in ("", "#2")),
    ]
    assert list(launch({"test_a.py": test}).report) == ids
    assert list(launch({}, only=(ids[0], ids[2])).report) == [ids[0], ids[2]]


def test_all_of_toxs_commands_run_without_options_that_no_plugin_knows(launch):
    tox = "[testenv]\nsetenv = MODE=on\ncommands =\n  pytest --cov x --mypy a\n  pytest {posargs:b}"
    test = "import os\ndef test(): assert os.environ['MODE'] == 'on'"
    ran = launch({"tox.ini": tox} | {f"{folder}/test_{folder}.py": test for folder in "abc"})
    assert ran.states == {"a/test_a.py::test": "passed", "b/test_b.py::test": "passed"}
    assert "without --mypy" in next(doubts_about(ran.run))
    assert "c/ were not run" in next(left_out(ran.command, ran.report, ran.tree.paths))
    assert launch({}, only=("c/test_c.py::test",)).states == {"c/test_c.py::test": "passed"}


STOPS = "def pytest_runtest_call(item):\n    item.session.shouldstop = 'enough'"


@pytest.mark.parametrize(
    ("files", "command", "said"),
    [
        ({"test_a.py": "import pytest\ndef test(): pytest.skip()"}, None, "skipped every test"),
        ({"test_a.py": "def test_a(): pass\ndef test_b(): pass", "conftest.py": STOPS}, None, "after 1 of 2"),
        ({"a.py": ""}, "python -m unittest", "found no tests"),
        ({"a.py": ""}, "no-such-program", "cannot be run"),
        ({"a.py": ""}, "python gone.py", "cannot be run"),
        ({"a.py": ""}, "python -m gone", "cannot be run"),
    ],
)
def test_what_is_no_green_run(files, command, said, launch):
    ran = launch(files, command=command)
    with pytest.raises(InputError, match=said):
        check_started(ran.run, ran.command)
        check_green(ran.run, ran.command)


@pytest.mark.parametrize(
    ("test", "error"),
    [("pytest.exit('bye', 0)", "Exit: bye"), ("os._exit(0)", "exit"), ("time.sleep(60)", "Timeout: timeout")],
)
def test_a_test_that_ends_the_run_or_hangs_has_failed(test, error, launch):
    ran = launch(
        {"test_a.py": f"import os, time, pytest\ndef test(): {test}"}, seconds=3 if "sleep" in test else 60
    )
    assert ran.states == {"test_a.py::test": "failed"} and error in ran.report["test_a.py::test"].error


def test_a_command_that_tells_of_no_test_is_one_itself(launch):
    assert launch({"check.py": "assert 1"}, command="python check.py").states == {".": "passed"}
    assert launch({"check.py": "assert 0"}, command="python check.py").states == {".": "failed"}


def test_an_error_of_the_launcher_is_not_the_users(launch, monkeypatch):
    monkeypatch.setattr(Trees, "packed", lambda *_: b"damaged")
    ran = launch({"test_a.py": "def test(): pass"})
    with pytest.raises(OutsideError, match="own launcher failed"):
        check_started(ran.run, ran.command)


def test_no_run_can_write_through_a_link(launch, user, tmp_path):
    write(tmp_path, {"outside/a": "text", "user/data/b": ""})
    for name, target in {"link": tmp_path / "outside", "data/up": "..", "dead": "gone"}.items():
        (user / name).symlink_to(target)
    test = "def test():\n    assert open('data/up/link/a').read() == 'text'\n    open('link/a', 'w')"
    assert launch({"test_a.py": test}, arguments=["test_a.py"]).states == {"test_a.py::test": "passed"}
    assert (tmp_path / "outside/a").read_text() == "text"


def test_the_code_of_a_project_that_is_not_built():
    paths = [
        "app/a/b.py",
        "main.py",
        "tests/helpers.py",
        "test_x.py",
        "conftest.py",
        "docs/conf.py",
        "a/b.txt",
    ]
    assert code_of_a_tree(paths) == {"app", "main.py"}
    assert code_of_a_tree([*paths, "src/acme/x.py"]) == {"src/acme"}


@pytest.mark.parametrize("holder", ["tests.unit.test_a.C", "prefix.tests.unit.test_a.C", "unit.test_a.C"])
def test_a_report_made_from_another_root(holder):
    xml = f'\n<testsuite><testcase classname="{holder}" name="t"><failure/></testcase></testsuite>'
    paths = ["tests/unit/test_a.py", "tests/test_a.py"]
    assert failed(read_junit(xml.encode(), "r.xml", paths)) == ("tests/unit/test_a.py::C::t",)


@pytest.mark.parametrize(
    "xml", [b"", b"<testsuite>", b"<coverage/>", b"<?xml version='1.0' encoding='x'?><a/>"]
)
def test_what_is_no_report(xml):
    with pytest.raises(InputError, match=r"r\.xml is not"):
        read_junit(xml, "r.xml", [])
