"""Today's tests on other code, through real pytest, and the ids that its JUnit XML gives back."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from firstbad.errors import InputError
from firstbad.project.worktree import WorkingTree
from firstbad.suite.junit import State, failed, read_junit
from firstbad.suite.today import REPORT, SCRIPT, Selection, code_of_a_tree, copy_tests


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


@pytest.fixture
def launch(tmp_path):
    def launch(files, installed=None, code=(), arguments=(), selection=None):
        write(tmp_path / "user", files)
        write(tmp_path / "site", installed or {})
        tree = WorkingTree(tmp_path / "user", "", tmp_path, "", None, tuple(files))
        today = copy_tests(tree, code, tmp_path / "work", tree.folder, arguments)
        (today.folder / SCRIPT).write_text(today.script(selection or Selection(), 60))
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run([sys.executable, SCRIPT], cwd=today.folder, env=env)
        return read_junit((today.folder / REPORT).read_bytes(), REPORT, files)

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
    report = launch(files, arguments=[str(tmp_path / "user/v1.0")])
    odd, inner = "v1.0/test_odd.py::", "v1.0/test_odd.py::TestOuter::TestInner::test_it"
    assert {test: (each.state, each.error, each.line) for test, each in report.items()} == {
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
    report = launch(
        files, selection=Selection(("a/test_a.py::test", "test_b.py::test", "test_b.py::test_gone"))
    )
    assert {test: each.state for test, each in report.items()} == {
        "a": State.FAILED,
        "test_b.py::test": State.PASSED,
    }


def test_a_conftest_that_stops_pytest_is_reported_too(launch):
    report = launch({"tests/conftest.py": "raise KeyError('\\0')", "tests/test_a.py": ""})
    assert failed(report) == ("tests/conftest.py",)


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_tests_inside_the_package_are_todays_and_the_code_is_not(mode, launch):
    def package(age, test):
        code = dict.fromkeys(
            ["acme/__init__.py", "acme/sub/__init__.py", "acme/sub/code.py"], f"AGE = {age!r}"
        )
        tests = dict.fromkeys(["acme/sub/tests/test_a.py", "acme/sub/test_b.py"], test)
        return code | tests | {"acme/sub/tests/__init__.py": f"AGE = {age!r}", "acme/conftest.py": ""}

    test = """
        import acme.sub.code
        from acme.sub import tests
        def test():
            assert (acme.AGE, acme.sub.AGE, acme.sub.code.AGE, tests.AGE) == ("old", "old", "old", "new")
    """
    report = launch(package("new", test), package("old", "gone"), ["acme"], [f"--import-mode={mode}"])
    assert (failed(report), len(report)) == ((), 2)


def test_links_are_copied_as_what_they_point_to(tmp_path):
    write(tmp_path / "user", {"data/a": "text"})
    for name, target in {"link": tmp_path / "user/data", "data/up": "..", "dead": "gone"}.items():
        (tmp_path / "user" / name).symlink_to(target)
    tree = WorkingTree(tmp_path / "user", "", tmp_path, "", None, ("link", "data/up", "dead"))
    copied = copy_tests(tree, (), tmp_path / "work", tree.folder, ()).folder / "project"
    assert [(p.name, p.is_symlink()) for p in sorted(copied.rglob("*"))] == [("link", False), ("a", False)]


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
