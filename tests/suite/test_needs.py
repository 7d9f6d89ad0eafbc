"""Reading what a project's tests need, from every way of saying it."""

from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from firstbad.errors import InputError
from firstbad.project.chosen import check_chosen, implied
from firstbad.project.declared import read_declared
from firstbad.project.files import Files
from firstbad.project.needs import Chosen, Needs, locked_repositories, read_needs, stated_python

PROJECT = '[project]\nname = "Acme"\ndependencies = ["base>=1"]\n'


def files(texts):
    return Files(texts, lambda path: dedent(texts[path]))


def needs(texts, python="3.11", built=True):
    return read_needs(files(texts), python, built=built)


@pytest.mark.parametrize(
    "texts",
    [
        {"pyproject.toml": PROJECT + '[dependency-groups]\nTests = ["pytest", "mock"]\ndocs = ["sphinx"]'},
        {
            "pyproject.toml": PROJECT
            + '[dependency-groups]\ndev = ["pytest", {include-group = "a"}]\na = ["mock"]'
        },
        {"pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["mock"]\ndev = ["pytest"]'},
        {"pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["mock", "pytest"]\ndev = ["ruff"]'},
        {"pyproject.toml": PROJECT + '[tool.uv]\ndev-dependencies = ["pytest", "mock"]'},
        {"pyproject.toml": PROJECT + '[tool.pdm.dev-dependencies]\ntest = ["pytest", "mock"]'},
        {"pyproject.toml": PROJECT + '[tool.hatch.envs.default]\ndependencies = ["pytest", "mock"]'},
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\npytest = "*"\nmock = {version = "*"}'},
        {
            "pyproject.toml": PROJECT,
            "requirements/tests.txt": "pytest  # runs them\n-r base.in",
            "requirements/base.in": "mock",
        },
        {
            "pyproject.toml": PROJECT,
            "requirements-dev.txt": "--index-url x\n-e .\npytest\nmock",
            "requirements.txt": "torch",
        },
        {"pyproject.toml": PROJECT, "tests/requirements.txt": "pytest\nmock\nold; python_version < '3.8'"},
        {"pyproject.toml": PROJECT, "requirements.txt": "pytest\nmock\nacme"},
        {"setup.py": "", "tox.ini": "[testenv]\ndeps =\n  pytest\n  mock\n  py27,pypy: old\n  {[base]deps}"},
        {"setup.py": "T = ['pytest', 'mock']\nsetup(name='acme', tests_require=T)"},
        {"setup.cfg": "[options]\ntests_require =\n  pytest\n  mock"},
    ],
)
def test_where_test_requirements_are_found(texts):
    found = needs(texts)
    assert (set(found.requirements), found.extras, found.skipped) == ({"pytest", "mock"}, (), ())
    assert found.has_pytest


@pytest.mark.parametrize(
    ("texts", "extras", "requirements"),
    [
        (
            {
                "pyproject.toml": PROJECT
                + '[project.optional-dependencies]\ntest = ["pytest", "acme[X]"]\nx = ["y"]'
            },
            ("test", "x"),
            {"pytest", "y"},
        ),
        (
            {"setup.cfg": "[options.extras_require]\ntesting =\n  pytest>=6\ndocs = z"},
            ("testing",),
            {"pytest>=6", "pytest"},
        ),
        (
            {"setup.py": "e = {}\ne['dev'] = f()\ne['test'] = e['dev'] + g()\nsetup(extras_require=e)"},
            ("test",),
            {"pytest"},
        ),
        ({"setup.py": "", "requirements-test.txt": "-e .[a, b]\npytest"}, ("a", "b"), {"pytest"}),
        ({"setup.py": "", "tox.ini": "[testenv]\nextras = a\ndeps = pytest"}, ("a",), {"pytest"}),
    ],
)
def test_extras(texts, extras, requirements):
    found = needs(texts)
    assert (found.extras, set(found.requirements)) == (extras, requirements)


def test_toxs_versions_are_a_matrix_cell_where_the_tests_have_a_list_of_their_own():
    tox = {"setup.py": "", "tox.ini": "[testenv]\ndeps =\n pytest\n mock<2"}
    assert "mock<2" in needs(tox).requirements
    assert "mock" in needs(tox | {"requirements-test.txt": "pytest"}).requirements


def test_pins_are_kept_apart_so_that_another_commits_can_be_held():
    texts = {
        "requirements.txt": "-c constraints/a.txt\nFlask[async]==2.0 \\\n  --hash=sha256:00\nsix>1\npytest",
        "constraints/a.txt": "werkzeug==2.1\n-r ../requirements.txt",
        "uv.lock": "",
    }
    assert needs(texts, built=False) == Needs(
        ("flask[async]", "six>1", "pytest"), pins={"flask": "2.0", "werkzeug": "2.1"}, lock="uv.lock"
    )


def test_only_a_project_that_is_not_built_lists_its_own_dependencies():
    assert needs({"pyproject.toml": PROJECT}) == Needs(("pytest",), has_pytest=False)
    assert needs({"pyproject.toml": PROJECT}, built=False).requirements == ("base>=1", "pytest")


@pytest.mark.parametrize(
    "texts",
    [
        {"requirements.txt": "git+https://x.org/base@main"},
        {"requirements.txt": "-e git+https://x.org/base@main#egg=base"},
        {"requirements.txt": "base @ git+https://x.org/base@main"},
        {"pyproject.toml": PROJECT + '[tool.uv.sources]\nbase = {git = "https://x.org/base", rev = "main"}'},
        {"pyproject.toml": '[tool.poetry.dependencies]\nbase = {git = "https://x.org/base", rev = "main"}'},
    ],
)
def test_a_dependency_from_git(texts):
    urls = {
        requirement.name: requirement.url
        for requirement in map(Requirement, needs(texts, built=False).requirements)
    }
    assert urls["base"] == "git+https://x.org/base@main"


@pytest.mark.parametrize(
    "lock",
    [
        '[[package]]\nname = "Base"\nsource = {git = "https://x.org/b?branch=main#abc"}',
        '[[package]]\nname = "base"\nsource = {type = "git", '
        'url = "https://x.org/b", resolved_reference = "abc"}',
        '[[packages]]\nname = "base"\nvcs = {type = "git", url = "https://x.org/b", commit-id = "abc"}',
    ],
)
def test_a_locked_commit(lock):
    assert locked_repositories(files({"x": lock}), "x") == {"base": "@ git+https://x.org/b@abc"}


def test_paths_are_kept_and_a_missing_file_is_named():
    found = needs({"requirements.txt": "../sibling\n-r gone.txt\nx @ ./x\na-1-py3-none-any.whl"})
    assert (found.skipped, found.requirements) == (("gone.txt in requirements.txt",), ("pytest",))
    assert [line.path for line in found.paths] == ["../sibling", "./x", "a-1-py3-none-any.whl"]


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0", ">=0.0,<0.1"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ("1.2.*", "==1.2.*"),
        ("^1 || ^2", ""),
    ],
)
def test_poetrys_versions(poetry, standard):
    declared = read_declared(files({"pyproject.toml": f'[tool.poetry.dependencies]\npython = "{poetry}"'}))
    assert declared.requires_python == standard


@pytest.mark.parametrize(
    ("texts", "packaged"),
    [
        ({"pyproject.toml": PROJECT}, True),
        ({"pyproject.toml": PROJECT + "[tool.uv]\npackage = false"}, False),
        ({"pyproject.toml": '[tool.poetry]\nname = "acme"\n[build-system]'}, True),
        ({"setup.cfg": "[metadata]\nname = ACME", "setup.py": "setup()"}, True),
        ({"setup.py": "N = 'acme'\nsetuptools.setup(version=v(), name=N)"}, True),
    ],
)
def test_the_name_and_whether_it_is_built(texts, packaged):
    declared = read_declared(files(texts))
    assert (declared.name, declared.packaged) == ("acme", packaged)


@pytest.mark.parametrize(
    ("text", "python"), [("3.12.1\n", "3.12"), ("# ours\ncpython@3.9", "3.9"), ("env", None)]
)
def test_the_stated_python(text, python):
    assert stated_python(files({".python-version": text})) == python


VALUES = st.sampled_from(
    [
        "1",
        '"x y"',
        '["a b"]',
        "[1]",
        "{a = 1}",
        "[{include-group = 'test'}]",
        '["a; b"]',
        "{git = 1}",
        """["a; os_name ~= 'x'"]""",
    ]
)
KEYS = st.sampled_from(
    [
        "project",
        "project.name",
        "project.dependencies",
        "project.requires-python",
        "project.optional-dependencies.test",
        "dependency-groups.test",
        "tool",
        "tool.uv.sources.pytest",
        "tool.poetry.dependencies.python",
        "tool.poetry.group.dev.dependencies.a",
        "tool.hatch.envs.test",
        "tool.hatch.envs.test.features",
    ]
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_a_wrong_pyproject_gives_valid_requirements_or_a_message(table):
    try:
        found = needs({"pyproject.toml": "\n".join(f"{k} = {v}" for k, v in table.items())}, built=False)
    except InputError as error:
        assert "pyproject.toml" in error.cause
    else:
        assert "pytest" in [Requirement(line).name for line in found.requirements]


TOX = 'deps = ["pytest"]\ndependency_groups = ["more"]\n'
MORE = '[dependency-groups]\nmore = ["mock"]\n'
POETRY = "[tool.poetry.group.test]\ninclude-groups = ['a']\n[tool.poetry.group.a.dependencies]\n"
LISTS = {"reqs/a.txt": "pytest\nmock"}


@pytest.mark.parametrize(
    "texts",
    [
        {"pyproject.toml": f"{MORE}[tool.tox.env_run_base]\n{TOX}"},
        {"pyproject.toml": MORE, "tox.toml": f"[env_run_base]\n{TOX}"},
        {"pyproject.toml": MORE, "tox.ini": "[testenv]\ndependency_groups = more\ndeps = pytest"},
        {"pyproject.toml": '[tool.tox]\nlegacy_tox_ini = "[testenv]\\ndeps =\\n pytest\\n mock"'},
        {"tox.ini": "[base]\ndeps = pytest\n[testenv]\ndeps =\n {[base]deps}\n m1: mock<2\n m2: mock>=2"},
        {"tox.ini": "[testenv]\ndeps =\n !old: -r{toxinidir}/reqs/a.txt\n old: six", **LISTS},
        {"tox.ini": "not ini", "requirements/requirements-testing.txt": "pytest\nmock"},
        {"hatch.toml": '[envs.default]\ndependencies=["mock"]\n[envs.test]\nextra-dependencies=["pytest"]'},
        {"pyproject.toml": POETRY + 'pytest = "*"\nmock = {platform = "!=win32"}\nx = {platform = "win32"}'},
        {"pyproject.toml": POETRY + 'pytest = "*"\nmock = {python = "~2.7 || ^3.6"}\nx = {python = "<3"}'},
        {"pyproject.toml": '[dependency-groups]\ntest = ["pytest", "mock"]\ndocs = ["a b", {x = 1}]\nb = 2'},
        {"Pipfile": '[packages]\nmock = "*"\nx = {os_name = "== \'nt\'"}\n[dev-packages]\npytest = "==7"'},
        {"setup.py": "T = ['mock']\nT += ['pytest']\nA = dict(tests_require=T + [])\nsetup(**A)"},
        {"setup.py": "with open('reqs/a.txt') as f:\n T = f.read().split()\nsetup(tests_require=T)", **LISTS},
        {"setup.py": "def r():\n return open(join(HERE, 'reqs/a.txt'))\nsetup(tests_require=r())", **LISTS},
        {"setup.py": "setup(name='a', tests_require=['pytest'])", "requirements.txt": "mock"},
        {"requirements.in": "mock", "requirements-dev.in": "x", "requirements-dev.txt": "pytest"},
    ],
)
def test_other_tools_and_older_habits(texts):
    found = needs(texts)
    assert (set(found.requirements), found.skipped) == ({"pytest", "mock"}, ())


@pytest.mark.parametrize(
    "texts",
    [
        {"setup.py": "setup(name=about['__title__'])", "acme/__about__.py": "__title__ = 'Acme'"},
        {"setup.py": "import acme\nsetup(name=acme.NAME)", "src/acme/__init__.py": 'NAME = "acme"'},
        {"setup.py": "INFO = {'name': 'acme'}\nsetup(**INFO)"},
        {"pyproject.toml": '[build-system]\n[tool.flit.metadata]\nmodule = "acme"'},
    ],
)
def test_a_name_that_is_not_written_in_its_place(texts):
    assert read_declared(files(texts)).name == "acme"


@pytest.mark.parametrize("lock", ["pdm.lock", "Pipfile.lock"])
def test_other_locks_count(lock):
    assert needs({lock: ""}).lock == lock


def test_pipenvs_versions_count_only_without_a_requirements_file():
    texts = {"Pipfile": '[requires]\npython_version = "3.8"', "Pipfile.lock": ""}
    assert stated_python(files(texts)) == "3.8"
    texts["requirements.txt"] = "flask"
    assert (stated_python(files(texts)), needs(texts).lock) == (None, None)


EXTRAS = PROJECT + '[project.optional-dependencies]\nall = ["PyYAML", "pymongo"]\nyaml = ["PyYAML"]\n'
EXTRAS += 'bson = ["pymongo"]\n[dependency-groups]\ntest = ["pytest"]\nlint = ["six>1"]\n'
JOBS = "jobs:\n  docs:\n    - run: uv sync --extra all\n  test:\n    - run: {}\n    - run: pytest"


@pytest.mark.parametrize(
    ("texts", "chosen"),
    [
        ({"tests/test_a.py": "import yaml, base, acme, pytest"}, Chosen(extras=("yaml",))),
        ({"tests/util.py": "def f():\n from bson.json import x"}, Chosen(extras=("bson",))),
        ({"conftest.py": "import six"}, Chosen(requirements=("six>1",))),
        (
            {"tests/test_a.py": "try: import yaml\nexcept ImportError: pass", "acme/a.py": "import six"},
            Chosen(),
        ),
        ({"tests/test_a.py": "import six, unlisted", "tests/six.py": "def ("}, Chosen()),
        ({".github/workflows/a.yml": JOBS.format("uv sync --all-extras")}, Chosen(("all", "yaml", "bson"))),
        ({".github/workflows/a.yml": JOBS.format("pip install '.[yaml]'")}, Chosen(("yaml",))),
        (
            {"tox.ini": "[testenv]\ncommands =\n pdm install -G lint,bson\n pytest"},
            Chosen(("bson",), ("lint",)),
        ),
    ],
)
def test_what_tests_import_and_test_jobs_install(texts, chosen):
    texts = {"pyproject.toml": EXTRAS} | texts
    assert implied(files(texts), read_declared(files(texts)), needs(texts)) == chosen


def test_extras_and_groups_are_chosen_by_name():
    project = files({"pyproject.toml": EXTRAS})
    chosen = check_chosen(Chosen(("yaml",), ("lint",)), read_declared(project))
    found = read_needs(project, "3.11", built=True, chosen=chosen)
    assert (found.extras, set(found.requirements)) == (("yaml",), {"pytest", "pyyaml", "six>1"})
    with pytest.raises(InputError, match=r"no group named docs.\nIts groups are: lint, test"):
        check_chosen(Chosen(groups=("docs",)), read_declared(project))
