"""Local packages come from the project. The index has a package of each one's name, which must never run."""

import json
import sys

import pytest

from kit import Library, kitbuild
from kit.planted import BROKEN, WORKS, publish_pytest

TEST = "import acme\n\ndef test_it():\n    assert acme.same(1) == 1\n"
WORKSPACE = '[tool.uv.workspace]\nmembers = ["packages/*"]\n'
MEMBER = "[tool.uv.sources]\ncore = {workspace = true}\n"


def pyproject(name, requires=(), more=""):
    backend = '[build-system]\nrequires = ["kitbuild"]\nbuild-backend = "kitbuild"\n'
    return (
        f'{backend}[project]\nname = "{name}"\nversion = "1"\ndependencies = {json.dumps(requires)}\n{more}'
    )


@pytest.fixture
def acme(tmp_path, index, firstbad, monkeypatch):
    for name in ("core", "deep"):
        index.publish(name, "1", {f"{name}/__init__.py": WORKS}, uploaded="2015-01-01")
    publish_pytest(index)
    library = Library(tmp_path / "acme", start=index.next_upload)
    monkeypatch.chdir(library.path)
    yield library
    assert not [path for path in index.requests if "/core-" in path or "/deep-" in path]


def culprit_of(done):
    [group] = done.json["groups"]
    assert (group["kind"], group["status"]) == ("commit", "found"), done.err
    return group["changes"][0]


@pytest.mark.slow
def test_a_commit_that_breaks_a_member_of_a_member(acme, firstbad):
    files = {
        acme.pyproject: pyproject("acme", ["core"], WORKSPACE + MEMBER + "deep = {workspace = true}\n"),
        "packages/core/pyproject.toml": pyproject("core", ["deep"]),
        "packages/core/core/__init__.py": "from deep import same\n",
        "packages/deep/pyproject.toml": pyproject("deep"),
        "packages/deep/deep/__init__.py": WORKS,
        "tests/test_a.py": TEST,
    }
    acme.commit(files, module="from core import same\n")
    acme.commits(2)
    culprit = acme.commit({"packages/deep/deep/__init__.py": BROKEN})
    acme.commits(1)
    assert acme.path

    change = culprit_of(firstbad("tests", "--json"))

    assert (change["package"], change["commit"]["after"]) == ("acme", culprit)
    assert "deep/__init__.py" in json.dumps(change["cause"])


@pytest.mark.parametrize("start", [".", "packages/app"])
@pytest.mark.slow
def test_a_workspace_whose_root_is_no_package(start, acme, firstbad, monkeypatch):
    files = {
        acme.pyproject: WORKSPACE + MEMBER,
        f"{acme.package}/__init__.py": None,
        f"{acme.package}/_counter.py": None,
        "packages/app/pyproject.toml": pyproject("app", ["core"]),
        "packages/app/app/__init__.py": "from core import same\n",
        "packages/app/tests/test_a.py": TEST.replace("acme", "app"),
        "packages/core/pyproject.toml": pyproject("core"),
        "packages/core/core/__init__.py": WORKS,
        "packages/core/conftest.py": "",  # so pytest puts today's folder on the path
    }
    acme.commit(files)
    culprit = acme.commit({"packages/core/core/__init__.py": BROKEN})
    monkeypatch.chdir(acme.path / start)

    assert culprit_of(firstbad("tests", "--json", "--stop-at=commit"))["commit"]["after"] == culprit


@pytest.mark.slow
def test_an_editable_sibling_and_a_wheel_in_the_repository(acme, tmp_path, firstbad):
    sibling = tmp_path / "sibling"
    (sibling / "core").mkdir(parents=True)
    (sibling / "pyproject.toml").write_text(pyproject("core", ["deep"]))
    (sibling / "core/__init__.py").write_text("from deep import same\n")
    wheel = kitbuild.write_wheel(tmp_path, "deep", "1", {"deep/__init__.py": WORKS})
    files = {"tests/test_a.py": TEST, f"vendor/{wheel.name}": wheel.read_bytes()}
    files["requirements.txt"] = f"./vendor/{wheel.name}\n"
    acme.commit(files, module="from core import same\n", requires=["core"])
    culprit = acme.commit(module="import core\nsame = lambda n: core.same(n) + 1\n")
    info = acme.path / f".venv/lib/python3.{sys.version_info.minor}/site-packages/core-1.dist-info"
    info.mkdir(parents=True)
    (acme.path / ".venv/pyvenv.cfg").write_text("")
    (info / "METADATA").write_text("Name: core\nVersion: 1\n")
    (info / "direct_url.json").write_text(
        json.dumps({"url": sibling.as_uri(), "dir_info": {"editable": True}})
    )

    assert culprit_of(firstbad("tests", "--json", "--stop-at=commit"))["commit"]["after"] == culprit
    assert sorted(path.name for path in sibling.rglob("*")) == ["__init__.py", "core", "pyproject.toml"]


@pytest.mark.slow
def test_a_git_source_of_a_local_package(acme, tmp_path, firstbad):
    deep = Library(tmp_path / "deep", "deep")
    deep.commit(module=WORKS)
    files = {
        acme.pyproject: pyproject("acme", ["core"], '[tool.uv.sources]\ncore = {path = "core"}\n'),
        "core/pyproject.toml": pyproject(
            "core", ["deep"], f'[tool.uv.sources]\ndeep = {{git = "{deep.url}"}}\n'
        ),
        "core/core/__init__.py": "from deep import same\n",
        "tests/test_a.py": TEST,
    }
    acme.commit(files, module="from core import same\n")
    culprit = acme.commit({"core/core/__init__.py": BROKEN})
    assert acme.path

    assert culprit_of(firstbad("tests", "--json", "--stop-at=commit"))["commit"]["after"] == culprit


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"pyproject.toml": pyproject("acme", ["core"], '[tool.uv.sources]\ncore = {path = "../gone"}\n')},
            "core is a local package, but its folder or file was not found",
        ),
        ({"requirements.txt": "-e ../gone"}, "../gone is required, but there is no package there"),
        ({"requirements.txt": "-e ./x", "x/setup.py": "setup(name=NAME)"}, "add #egg=NAME"),
    ],
)
def test_a_local_package_that_cannot_be_had_stops_the_command(files, said, acme, firstbad):
    acme.commit(files)
    assert acme.path
    done = firstbad("tests")
    assert done.code == 2 and said in done.err, done


def test_run_takes_no_local_package_of_a_pinned_file_from_the_index(acme, index, script, firstbad):
    for version, code in (("1", WORKS), ("2", BROKEN)):
        index.publish("plugin", version, {"plugin.py": code}, requires=["core"])
        script(f"plugin=={version}\ncore @ file:///home/me/core\n", f"{version}.txt")
    case = script("import plugin\nassert plugin.same(1) == 1\n")
    ends = (f"--good={case.parent}/1.txt", f"--bad={case.parent}/2.txt", "--stop-at=release")

    done = firstbad("run", str(case), *ends, "--json")
    assert done.json["changes"][0]["release"]["after"] == "2", done

    script('# /// script\n# dependencies = ["core"]\n# ///\nimport core\n')
    done = firstbad("run", str(case), *ends)
    assert done.code == 2 and "takes from a local path" in done.err, done
