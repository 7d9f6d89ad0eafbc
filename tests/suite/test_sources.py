"""Reading where packages come from, in every way of saying it."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.errors import InputError
from firstbad.project.files import Files
from firstbad.project.sources import ProjectLayout, read_sources

ROOT = '[project]\nname = "acme"\ndependencies = ["core"]\n'
CORE = {"libs/c/pyproject.toml": '[project]\nname = "Core"\n'}


def sources(texts, project=".", known={}):  # noqa: B006
    files = Files(texts, texts.__getitem__)
    return read_sources(ProjectLayout("/repo", files, files.within), project, "3.11", known)


@pytest.mark.parametrize(
    "texts",
    [
        {"pyproject.toml": ROOT + '[tool.uv.workspace]\nmembers = ["libs/*"]'},
        {"pyproject.toml": ROOT + '[tool.uv.workspace]\nmembers = ["./**/c/"]'},
        {"pyproject.toml": ROOT + '[tool.uv.sources]\ncore = {path = "libs/c", editable = true}'},
        {
            "pyproject.toml": ROOT + "[tool.uv.sources]\ncore = [{path = 'x', marker = 'os_name == \"nt\"'}, "
            "{path = 'libs/c', marker = 'os_name != \"nt\"'}]"
        },
        {"pyproject.toml": '[tool.poetry.dependencies]\ncore = {path = "libs/c", develop = true}'},
        {"pyproject.toml": ROOT + '[tool.poetry.dependencies]\ncore = {path = "libs/c", optional = true}'},
        {"pyproject.toml": ROOT.replace('"core"', '"core @ file:///${PROJECT_ROOT}/libs/c"')},
        {"pyproject.toml": ROOT.replace('"core"', '"core @ {root:uri}/libs/c"')},
        {
            "pyproject.toml": '[tool.pdm.dev-dependencies]\ndev = ["-e file:///${PROJECT_ROOT}/libs/c#egg=core"]'
        },
        *(
            {"requirements.txt": line}
            for line in (
                "-e ./libs/c",
                "libs/c",
                "./libs/c/ ; os_name != 'nt'",
                "core @ file:libs/c",
                "file:///repo/libs/c",
            )
        ),
        {"pyproject.toml": ROOT + '[tool.pixi.pypi-dependencies]\ncore = {path = "libs/c"}'},
        {"pyproject.toml": ROOT, "pixi.toml": '[feature.dev.pypi-dependencies]\ncore = {path = "libs/c"}'},
        {"pyproject.toml": ROOT, "environment.yml": "dependencies:\n- pip:\n  - -e ./libs/c"},
        {"pyproject.toml": ROOT, ".github/workflows/ci.yml": "- run: set -e; pip install ./libs/c"},
        {"pyproject.toml": ROOT, "noxfile.py": 'session.install("-e", ".", "-e", "libs/c[fast]")'},
        {"pyproject.toml": ROOT, "requirements/docs.txt": "-e libs/c"},
        {"pyproject.toml": ROOT, "Pipfile": '[packages]\ncore = {path = "libs/c"}'},
        {"pyproject.toml": ROOT, "Pipfile.lock": json.dumps({"default": {"core": {"file": "libs/c"}}})},
        {"pyproject.toml": ROOT, "uv.lock": '[[package]]\nname = "core"\nsource = {editable = "libs/c"}'},
        {"pyproject.toml": ROOT, "pdm.lock": '[[package]]\nname = "core"\npath = "./libs/c"'},
        {"pyproject.toml": ROOT, "pylock.toml": '[[packages]]\nname = "core"\ndirectory = {path = "libs/c"}'},
        {
            "pyproject.toml": ROOT,
            "poetry.lock": '[[package]]\nname = "core"\nsource = {type = "directory", url = "libs/c"}',
        },
    ],
)
def test_every_way_to_name_a_folder(texts):
    found = sources(texts | CORE)
    assert (found.paths, found.requires, found.problems) == ({"core": "libs/c"}, ["core"], [])


def test_a_package_that_is_local_today_is_found_where_it_lay_then():
    assert sources({"pyproject.toml": ROOT} | CORE, known={"core": "moved"}).paths == {"core": "libs/c"}
    assert sources({"pyproject.toml": ROOT}, known={"core": "moved"}).paths == {"core": None}


def test_a_url_source():
    found = sources({"pyproject.toml": ROOT + '[tool.uv.sources]\ncore = {url = "https://x.org/c.zip"}'})
    assert (found.paths, found.urls) == ({}, {"core": "https://x.org/c.zip"})


def test_a_local_build_tool_is_refused():
    root = '[build-system]\nrequires = ["core"]\n[tool.uv.workspace]\nmembers = ["libs/*"]'
    assert "is built with the local package core" in sources({"pyproject.toml": root} | CORE).problems[0]


PARTS = [
    "-e ",
    "core",
    " @ ",
    "file:",
    "//",
    "..",
    "/",
    "libs/c",
    "[",
    "]",
    "x",
    "#egg=",
    ";",
    ".whl",
    "%00",
    "-1",
]


@given(st.lists(st.sampled_from(PARTS), max_size=7).map("".join))
def test_any_line_is_read_or_refused(line):
    with contextlib.suppress(InputError):
        found = sources({"requirements.txt": line} | CORE)
        assert all(path == "libs/c" or path is None for path in found.paths.values())
