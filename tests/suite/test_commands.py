"""Reading a project's test command, and telling its tests from its code."""

import shlex
from textwrap import dedent

import pytest

from firstbad.project.commands import stated_commands
from firstbad.project.files import Files
from firstbad.project.words import plain_command
from firstbad.suite.testfiles import find_tests


def files_of(texts):
    return Files(texts, lambda path: dedent(texts[path]))


def stated(texts, arguments=()):
    found = stated_commands(files_of(texts), "/acme", arguments)
    return found and "; ".join(shlex.join(words).removeprefix("python -m ") for words in found.lines)


def tox(commands):
    return {"tox.ini": f"[testenv]\ncommands =\n  {commands}", "runtests.py": "", "manage.py": ""}


WORKFLOW = """
    jobs:
      test:
        steps:
          - run: pip install pytest
          - name: Test
            run: |
              coverage run -m pytest --doctest-modules acme/ -m "${{ matrix.marks }}"
              pytest bench/
            env:
              A: pytest nothing
"""
TOX_TOML = """
    [env_run_base]
    commands = [["pytest", "-v", {replace = "posargs", default = ["tests"], extend = true}]]
"""


@pytest.mark.parametrize(
    ("texts", "command"),
    [
        (tox("py.test {posargs}"), "pytest"),
        (tox("pytest -v --cov acme --cov-report=xml -n auto {posargs:tests docs}"), "pytest tests docs"),
        (tox("pytest --basetemp={envtmpdir} --junitxml {toxworkdir}/a.xml {toxinidir}/t"), "pytest ./t"),
        (tox("coverage run --parallel-mode --source acme runtests.py -v 2"), "python runtests.py -v 2"),
        (tox("{envpython} -Werror -m pytest \\\n    -k 'a or b'"), "pytest -k 'a or b' -Werror"),
        (tox("python -Im coverage run manage.py test --parallel 4"), "python manage.py test"),
        (tox("django-admin test --settings=t.s"), "django test --settings=t.s"),
        (tox("flake8\n  lint: pytest a\n  !lint: python -m unittest"), "unittest"),
        (tox("py38: pytest a\n  py39: pytest b"), "pytest a"),
        (tox("python setup.py test\n  python gone_tests.py"), None),
        ({"tox.ini": "not ini", "Makefile": "T = t\ntest: lint\n\t@$(PYTHON) -m pytest $(T)\n"}, "pytest t"),
        ({"Makefile": "test:\n\tcd sub && pytest\n"}, None),
        ({".github/workflows/a.yml": 'CIBW_TEST_COMMAND: >-\n  pytest "{project}/t"'}, "pytest ./t"),
        ({"tox.toml": TOX_TOML}, "pytest tests"),
        ({"pyproject.toml": "[tool.pdm.scripts]\ntest = {cmd = 'pytest {args:t}'}"}, "pytest t"),
        ({"noxfile.py": "def tests(s):\n    s.run('pytest', 't', *s.posargs)"}, "pytest t"),
        ({".github/workflows/ci.yml": WORKFLOW}, "pytest --doctest-modules acme/; pytest bench/"),
        (tox("pytest") | {".github/workflows/a.yml": WORKFLOW}, "pytest; pytest --doctest-modules acme/"),
    ],
)
def test_the_command_that_a_project_states(texts, command):
    assert stated(texts) == command


def test_toxs_variables_folder_and_arguments():
    settings = """
        [testenv]
        changedir = {toxinidir}/t
        setenv =
            PYTHONPATH = {toxinidir}
            MODE = {env:MODE:fast}
            pg: DB = postgres
            TMP = {envtmpdir}
        commands = python -m unittest {posargs:discover} -b
    """
    found = stated_commands(files_of({"tox.ini": settings}), "/acme", ["a b"])
    assert (found.folder, found.variables) == ("t", {"PYTHONPATH": "/acme", "MODE": "fast"})
    assert found.lines == (("python", "-m", "unittest", "a b", "-b"),)


@pytest.mark.parametrize("start", ["uv run --with x pytest", ".venv/bin/python3.9 -m pytest", "env pytest"])
def test_a_command_runs_in_the_environment_under_test(start):
    assert plain_command(shlex.split(f"A=b {start} t")) == ({"A": "b"}, ("python", "-m", "pytest", "t"))


def test_tests_are_told_from_code_by_what_they_hold():
    test, value = "def test_it():\n    assert 1", "def test_odd(n):\n    return n % 2"
    tests = {
        "acme/tests/test_a.py": test,
        "acme/tests/data.json": "",
        "acme/sub/tests.py": "class A(TestCase):\n    def test_it(self): pass",
        "acme/conftest.py": "",
        "t/check_a.py": test,
        "t/golden.txt": "",
        "tests/settings.py": "",
        "test_typo.py": "def (",
        "runtests.py": "",
    }
    code = {
        "acme/__init__.py": "from acme import load_test",
        "acme/load_test.py": test,
        "acme/tests.py": value,
        "acme/ab_test.py": "def assign(): pass",
        "acme/test/client.py": "import unittest",
        "acme/testing/tools.py": "",
        "config/rates.json": "",
        "scripts/deploy.py": "",
        "manage.py": "",
    }
    found = find_tests(files_of(tests | code), ["acme"])
    assert {path for path in tests | code if path in found} == tests.keys()
