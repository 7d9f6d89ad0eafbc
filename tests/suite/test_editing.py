"""`plan_fix` changes just the lines that it must, in every format, or refuses."""

import random
import subprocess

import pytest
from packaging.specifiers import SpecifierSet

from firstbad.cases.text import read_text
from firstbad.errors import InputError
from firstbad.project.declared import read_declared
from firstbad.project.editing import plan_fix
from firstbad.project.editing.bounds import narrowed, narrowed_for_poetry
from firstbad.project.files import Files
from firstbad.project.lines import Listed

EXCLUSIONS = ["flask<2.3", "werkzeug<3", "pluggy!=1.1"]


def before(marked):
    """In these files, «old|new» marks an edit."""
    return sides(marked, 0)


def after(marked):
    return sides(marked, 1)


def sides(marked, side):
    first, *edits = marked.split("«")
    parts = (edit.split("»") for edit in edits)
    return first + "".join(edit.split("|")[side] + rest for edit, rest in parts)


def save(folder, files, spell=str.encode):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(spell(text))


PROJECTS = {
    "standard": {
        "pyproject.toml": """\
[[tool.mypy.overrides]]
module = "a"
[project]  # café
name = "app"
dependencies = [
  'Flask[async] >= 2, < «4|2.3» ; python_version > "3"',  # the server
«|  'werkzeug<3',\n»]
optional-dependencies.docs = ["flask«|<2.3»", "werkzeug«|<3»"]
[dependency-groups]
lint = ["ruff"]
test = [{include-group = "lint"}, "pytest"«|, "pluggy!=1.1"»]
[[tool.mypy.overrides]]
module = "b"
"""
    },
    "no group yet": {
        "pyproject.toml": '[project]\nname = "app"\n«|dependencies = ["flask<2.3", "werkzeug<3"]\n'
        '\n[dependency-groups]\ndev = ["pluggy!=1.1"]\n»'
    },
    "dynamic": {
        "pyproject.toml": '[project]\nname = "app"\ndynamic = ["dependencies"]\n'
        '[tool.setuptools.dynamic]\ndependencies = {file = ["deps/run.txt"]}\n',
        "deps/run.txt": "six\nflask«|<2.3\nwerkzeug<3»",
        "tox.ini": "[testenv]\ndeps =\n\tpytest\n\tnew: flask>=3\n# why\n\told: flask«|<2.3»\n"
        "«|\tpluggy!=1.1\n»\ncommands = pytest\n",
    },
    "poetry": {
        "pyproject.toml": """\
[tool.poetry.dependencies]
python = "^3.8"
Flask = { version = "^2.0«|,<2.3»", extras = ["async"] }  # the server
«|werkzeug = "<3"\n»
# For developers
[tool.poetry.group.test.dependencies]
pytest = '*'
pluggy = '«*|!=1.1»'
"""
    },
    "setup.cfg": {
        "setup.py": "from setuptools import setup\nsetup()\n",
        "setup.cfg": """\
[options]
install_requires =
  # the server
  flask (>=2«|,<2.3»)  # café

  six
«|  werkzeug<3\n»
[options.extras_require]
Test = pytest; mock«|; pluggy!=1.1»
""",
    },
    "setup.py": {
        "setup.py": """\
needs = [
    'six'«|,»  # café
«|    'werkzeug<3'\n»]
if new:
    needs.append("flask>=2«|,<2.3»")
extras = {"é": ["flask«|<2.3»"]}
extras["test"] = needs + ["pytest"«|, "pluggy!=1.1"»]
setup(install_requires=needs, extras_require=extras)
"""
    },
    "setup.py reads": {
        "setup.py": """\
with open("README.txt") as f:
    readme = f.read()
with open(os.path.join(here, "deps", "run.txt")) as f:
    needs = [line for line in f if not line.startswith("#")]
setup(**dict(install_requires=needs, tests_require=(«|"pluggy!=1.1",»)))
""",
        "README.txt": "flask\n",
        "deps/run.txt": "flask«|<2.3»\n«|werkzeug<3\n»\n",
    },
    "files": {
        "requirements.txt": "-r deps/web.txt\n-c constraints.txt\nsix\n«|werkzeug<3\n»",
        "deps/web.txt": "-r ../requirements.txt\nflask~=2.0«|,<2.3»  # flask>=1\nflask-login\n",
        "constraints.txt": "werkzeug«|<3»\n",
        "requirements-dev.in": "-r requirements.txt\npytest\n«|pluggy!=1.1\n»",
        "requirements-dev.txt": "pluggy==1.1 \\\n  --hash=sha256:00\n",
    },
    "frozen beside packaging": {
        "setup.py": 'setup(install_requires=["flask«|<2.3»"«|, "werkzeug<3"»])\n',
        "requirements.txt": "Werkzeug==2.0.1\npytest==7\n«|pluggy!=1.1\n»",
    },
    "pipenv": {
        "Pipfile": '[packages]\nflask = {extras = ["async"], version = "«*|<2.3»"}\n«|werkzeug = "<3"\n»\n'
        '[dev-packages]\n«|pluggy = "!=1.1"\n»\n[requires]\npython_version = "3.9"\n'
    },
}
SPELLINGS = {
    "plain": str.encode,
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_only_the_marked_text_changes(tmp_path, files, spell):
    save(tmp_path, {path: before(text) for path, text in files.items()}, spell)
    fix = plan_fix(tmp_path, EXCLUSIONS, for_tests={"Pluggy"})
    assert all((tmp_path / path).read_bytes() == spell(before(text)) for path, text in files.items())
    fix.write()
    for path, text in files.items():
        assert (tmp_path / path).read_bytes() == spell(after(text))
    assert plan_fix(tmp_path, EXCLUSIONS, for_tests={"pluggy"}).diff == ""


@pytest.mark.parametrize(
    ("narrow", "versions", "exclusion", "merged"),
    [
        (narrowed, ">=1,!=3.1,<4", "<3", ">=1,<3"),
        (narrowed, "==2.0.1", "<3", "==2.0.1"),
        (narrowed, "==3.0.1", "==2.3.8", "==2.3.8"),
        (narrowed, "<1.25", "!=1.24.0,<2", "<1.25,!=1.24.0"),
        (narrowed, ">=3", "<3", None),
        (narrowed, ">=2", "", ">=2"),
        (narrowed_for_poetry, "^1.2 || ^2.0 || ^3", "<2.3", "^1.2 || ^2.0,<2.3"),
        (narrowed_for_poetry, "~2.1", "<3", "~2.1"),
        (narrowed_for_poetry, "3.0.1", "<3", None),
    ],
)
def test_merging(narrow, versions, exclusion, merged):
    assert narrow(versions, exclusion) == merged


@pytest.mark.parametrize("seed", range(60))
def test_any_line_reads_back_with_the_exclusion_and_the_rest_stays(tmp_path, seed):
    draw = random.Random(seed)
    releases = [f"{major}.{minor}.{patch}" for major in range(1, 5) for minor in range(4) for patch in (0, 1)]

    def bounds(*operators):
        chosen = [operator for operator in operators if draw.random() < 0.6]
        floor, ceiling = ["1", "1.1", "1.2.1"], releases[8:]
        return [operator + draw.choice(floor if ">" in operator else ceiling) for operator in chosen]

    old = draw.choice([",", ", ", " , "]).join(
        bounds(draw.choice([">", ">="]), "!=", draw.choice(["<", "<="]))
    )
    new = ",".join(bounds("!=", "!=", "<"))
    head, tail = draw.choice(["My_Lib", "my.lib[x]", "my-lib "]), draw.choice(["", "; os_name != 'x'"])
    path, opening, form, closing = draw.choice(
        [
            ("requirements.txt", "", "{}", ""),
            ("setup.cfg", "[options]\ninstall_requires =\n", "  {}", "[flake8]\n"),
            ("setup.py", "setup(install_requires=[\n", '  "{}",', "])\n"),
            ("pyproject.toml", "[project]\ndependencies = [\n", '  "{}",', "]\n"),
        ]
    )
    lines = [form.format(line) for line in ("my-lib2<1", "six", head + old + tail)]
    draw.shuffle(lines)
    endings = ["\n", "  # my-lib<9 é\n", "\n\n", "\n  # more\n"]
    text = opening + "".join(line + draw.choice(endings) for line in lines) + closing
    text = "".join(line + draw.choice(["\n", "\r\n"]) for line in text.splitlines())
    save(tmp_path, {path: text})

    plan_fix(tmp_path, [f"my-lib{new}"]).write()

    start = text.index(form.format(head + old + tail)) + form.index("{") + len(head.strip())
    edited = (tmp_path / path).read_bytes().decode()
    assert edited.startswith(text[:start])
    assert edited.endswith(text[start + len((head + old).removeprefix(head.strip())) :])
    files = Files({path}, lambda name: read_text(tmp_path / name))
    listed = Listed().add(read_declared(files).dependencies, path, files).include("requirements.txt", files)
    (merged,) = (line.specifier for line in listed.requirements if line.name.lower().endswith("lib"))
    assert list(merged.filter(releases)) == list((SpecifierSet(old) & new).filter(releases))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"setup.py": "setup(install_requires=needs())", "requirements.txt": "flask"}, "computes"),
        ({"setup.py": "setup(**about)"}, "computes"),
        ({"setup.py": "setup(install_requires=['flask' + bound])"}, "computes"),
        ({"setup.py": "setup(install_requires=['six'] if old else [])"}, "computes"),
        ({"setup.py": "print 'old'"}, "computes"),
        (
            {"setup.py": "setup(install_requires=[r.split('==')[0] for r in open('a.txt')])", "a.txt": ""},
            "computes",
        ),
        ({"setup.py": "setup(install_requires=['flask' '>=1'])"}, "cannot take"),
        ({"pyproject.toml": "[project]\ndynamic = ['dependencies']"}, "computes"),
        ({"pyproject.toml": "project = 1"}, "Cannot understand"),
        ({"requirements.txt": "flask==3.0 --hash=sha256:00"}, "hashes"),
        ({"requirements.txt": "flask>=3"}, "rules out"),
        ({"requirements.txt": "-e git+https://example.org/flask#egg=flask"}, "cannot take"),
        ({}, "no list"),
    ],
)
def test_what_cannot_be_edited_safely_is_refused(tmp_path, files, cause):
    save(tmp_path, files)
    with pytest.raises(InputError, match=rf"(?s){cause}.*--write-constraints"):
        plan_fix(tmp_path, ["flask<2.3"])


def test_a_line_for_another_python_is_left_and_locks_are_named(tmp_path):
    lines = ["numpy>=2; python_version>='3.13'", "numpy; python_version<'3.13'"]
    compiled = "# This file was autogenerated by uv:\n#    uv pip compile pyproject.toml\nnumpy==2.0\n"
    pyproject = f"[project]\ndependencies = {lines}\n"
    save(tmp_path, {"pyproject.toml": pyproject, "uv.lock": "", "requirements.txt": compiled})
    fix = plan_fix(tmp_path, ["numpy<2"], python="3.9")
    assert fix.paths == ("pyproject.toml",)
    assert [note.rpartition(". ")[2] for note in fix.notes] == [
        "That line was left as it is.",
        "Update it with: uv lock",
        "Update it with: uv pip compile pyproject.toml",
    ]


def test_the_diff_applies_and_shows_no_password(tmp_path):
    save(tmp_path, {"requirements.txt": "six\r\nflask"})
    subprocess.run(
        ["git", "apply"], input=plan_fix(tmp_path, ["a<2"]).diff.encode(), cwd=tmp_path, check=True
    )
    assert (tmp_path / "requirements.txt").read_bytes() == b"six\r\nflask\r\na<2"
    save(tmp_path, {"requirements.txt": "-i https://me:hunter2hunter2@example.org/simple\nflask\n"})
    assert "hunter2" not in plan_fix(tmp_path, ["flask<2"]).diff


def test_writing_keeps_modes_and_links_and_spares_newer_edits(tmp_path):
    save(tmp_path, {"deps/run.txt": "flask\n", "test-requirements.txt": "flask\n"})
    (tmp_path / "requirements.txt").symlink_to("deps/run.txt")
    (tmp_path / "deps/run.txt").chmod(0o751)
    fix = plan_fix(tmp_path, ["flask<2"])
    save(tmp_path, {"test-requirements.txt": "flask  # new\n"})
    with pytest.raises(InputError, match="has changed since"):
        fix.write()
    assert [path.read_text() for path in (tmp_path / "deps").iterdir()] == ["flask\n"]
    plan_fix(tmp_path, ["flask<2"]).write()
    assert (tmp_path / "requirements.txt").is_symlink()
    assert (tmp_path / "requirements.txt").read_text() == "flask<2\n"
    assert (tmp_path / "deps/run.txt").stat().st_mode & 0o777 == 0o751
