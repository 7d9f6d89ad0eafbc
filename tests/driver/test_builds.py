"""Commits that take more than copying files, and the shortcuts that such commits defeat."""

import pytest

from kit import Library
from scenes import (
    BROKEN,
    GENERATED,
    SCRIPT,
    WORKS,
    culprit,
    noted,
    plant,
    probed,
    publish,
    runs_without_repeats,
    search,
)

C_MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, NULL};
PyMODINIT_FUNC PyInit__fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "EXTRA", %d);
    return made;
}
"""
ADDS = "def total(items):\n    return sum(items) + EXTRA\n"


def between(library, files, module, change):
    """A good commit, the one that makes `change`, and a bad `main`. Decoys change what the script runs."""
    good = library.commit(files, module=module)
    library.commits(3)
    library.commit(module=module + "    pass\n")
    planted = library.commit(change)
    library.commit(module=module.replace("sum(items)", "sum(list(items))"))
    library.commits(3)
    return planted, {"good": good, "bad": "main", "repo": str(library.path)}


def test_a_deleted_folder_is_gone_and_equal_commits_share_a_run(library):
    library.commit({"src/acme/old/__init__.py": ""})
    library.release("1.0")
    planted = library.commit({"src/acme/old/__init__.py": None})  # left empty, it would still import
    for n in range(30):
        library.commit({"README": str(n)})
    library.release("2.0")
    result = search("import acme.old", good="1.0", repo=str(library.path), stop_at="commit")
    assert culprit(result) == planted
    assert runs_without_repeats(result) == 6  # the ends, one probe, the confirmation and the revert


def test_a_data_file(library):
    module = f"import pkgutil\nEXTRA = int(pkgutil.get_data('acme', 'extra.txt'))\n{ADDS}"
    planted, ends = between(library, {"src/acme/extra.txt": "0"}, module, {"src/acme/extra.txt": "1"})
    result = search(**ends)
    assert culprit(result) == planted
    assert all("laid" in step.shortcuts for step in probed(result))
    assert all({*step.shortcuts} <= {"parallel"} for step in probed(result, purpose="confirmation"))


def test_a_module_constant(library):
    module = f"from acme.limits import EXTRA\n{ADDS}"
    planted, ends = between(
        library, {"src/acme/limits.py": "EXTRA = 0"}, module, {"src/acme/limits.py": "EXTRA = 1"}
    )
    assert culprit(search(**ends)) == planted


def test_c_code(library):
    module = f"from acme._fast import EXTRA\n{ADDS}"
    planted, ends = between(
        library, {"src/acme/_fast.c": C_MODULE % 0}, module, {"src/acme/_fast.c": C_MODULE % 1}
    )
    assert culprit(search(**ends)) == planted


def test_a_packaging_change(library):
    module = f"from acme.limits import EXTRA\n{ADDS}"
    pyproject = library.read(library.pyproject) + '[tool.kitbuild]\nexclude = ["acme/limits.py"]\n'
    planted, ends = between(
        library, {"src/acme/limits.py": "EXTRA = 0"}, module, {library.pyproject: pyproject}
    )
    result = search(**ends)
    assert culprit(result) == planted
    assert noted(result, "took a shortcut (laid)")


@pytest.mark.slow
def test_import_order_defeats_a_fork(library, index):
    publish(index, {"1": "import os, time\ntime.sleep(0.7)\nMODE = os.environ.get('MODE')\n"}, "heavy")
    library.commit({"src/acme/mode.py": "import os"}, requires=["heavy"])
    module = f"import acme.mode, heavy\nEXTRA = bool(heavy.MODE)\n{ADDS}"
    planted, ends = between(library, {}, module, {"src/acme/mode.py": "import os\nos.environ['MODE'] = 'x'"})
    result = search(**ends)
    assert culprit(result) == planted
    assert any("forked" in step.shortcuts for step in probed(result))


def test_ends_that_were_forks_cannot_hide_a_failure(library, index, monkeypatch):
    monkeypatch.setattr("firstbad.driver.ends.settle._LARGE", 0)
    publish(index, {"1": "import os, time\ntime.sleep(0.3)\nMODE = os.environ.get('MODE')\n"}, "heavy")
    planted = plant(library, 1, 1, bug="import os\nos.environ['MODE'] = 'x'\n")
    result = search("import acme, heavy\nassert not heavy.MODE", good="1.0", with_=["heavy==1"], jobs=1)
    assert culprit(result) == planted
    assert (result.steps[0].outcome, "forked" in result.steps[0].shortcuts) == ("pass", True)


def test_scripts_that_cannot_run_side_by_side(library, tmp_path):
    planted = plant(library, 4, 4)
    exclusive = f"""
        import fcntl, time
        fcntl.flock(lock := open({str(tmp_path / "gpu")!r}, "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.15)
        import acme
        assert acme.total([1, 2]) == 3
    """
    result = search(exclusive, good="1.0", jobs=3)
    assert (culprit(result), result.error) == (planted, "ValueError: cannot add these up")


def test_a_subfolder_and_a_generated_version_file(tmp_path, index, world):
    library = Library(tmp_path / "mono", index=index, subdirectory="libs/acme")
    pyproject = library.read(library.pyproject) + '[tool.kitbuild]\nversion-file = "acme/_version.py"\n'
    library.commit({library.pyproject: pyproject})
    planted = plant(library, 3, 3)
    assert culprit(search("import acme._version\n" + SCRIPT)) == planted


def test_no_packaging_at_all(tmp_path, world):
    library = Library(tmp_path / "bare", backend=None, layout="flat")
    good = library.commit(module=WORKS)
    library.commits(2)
    planted = library.commit(module=BROKEN)
    library.commits(2)
    assert culprit(search(good=good, bad="main", repo=str(library.path))) == planted


def test_a_build_command_with_a_folder_kept_between_commits(tmp_path, world):
    library = Library(tmp_path / "bare", backend=None, layout="flat")
    good = library.commit({"sums.in": WORKS}, module="from acme.sums import total")
    planted = library.commit({"sums.in": BROKEN})
    library.commits(2)
    build = 'cp sums.in acme/sums.py && echo built >> "$FIRSTBAD_BUILD_CACHE/log"'
    assert culprit(search(good=good, bad="main", repo=str(library.path), build=build)) == planted
    assert len(next(tmp_path.glob("cache/compiler/*/data/log")).read_text().split()) >= 3


def test_a_build_command_that_installs(library):
    planted = plant(library, 1, 1)
    assert culprit(search(build="uv pip install .")) == planted


@pytest.mark.slow
def test_a_patch_is_applied_where_it_fits(library, world):
    library.commit(module=WORKS)
    library.release("1.0", files=GENERATED)
    sound = library.read(library.pyproject)
    library.commit({library.pyproject: sound.replace('backend = "kitbuild"', 'backend = "kitbiuld"')})
    planted = library.commit(module=BROKEN)
    library.commit({library.pyproject: sound})
    (world / "typo.patch").write_text(library.git("show") + "\n")
    library.release("2.0", files=GENERATED)
    unpatched = search(repo=str(library.path))
    assert unpatched.status == "narrowed" and planted in unpatched.changes[0].commit.candidates
    assert culprit(search(repo=str(library.path), patch="typo.patch")) == planted


def test_a_submodule(tmp_path, library):
    vendor = Library(tmp_path / "vendor", name="vendor", backend=None, layout="flat")
    works, broken = vendor.commit(module=WORKS), vendor.commit(module=BROKEN)
    library.commit(module="from acme.third.vendor import total")
    library.git("-c", "protocol.file.allow=always", "submodule", "add", "../vendor", "src/acme/third")

    def point_at(sha):
        library.git("update-index", "--cacheinfo", f"160000,{sha},src/acme/third")
        library.git("commit", "--allow-empty", "-m", "Move on")
        return library.git("rev-parse", "HEAD")

    good, _, planted, _ = map(point_at, (works, works, broken, broken))
    assert culprit(search(good=good, bad="main", repo=str(library.path))) == planted


def test_a_checkout_as_the_working_folder_does_not_shadow_the_package(tmp_path, index, world, monkeypatch):
    library = Library(tmp_path / "flat", index=index, layout="flat")
    planted = plant(library, 1, 1)
    monkeypatch.chdir(library.path)
    assert culprit(search(repo=".")) == planted


def test_another_copy_of_the_package_is_noticed(library):
    plant(library, 1, 1)
    result = search(f"import sys\nsys.path.insert(0, {str(library.path / 'src')!r})\n{SCRIPT}")
    assert (result.status, result.changes) == ("inconclusive", ())
    assert noted(result, "not the one under test")


@pytest.mark.slow
def test_a_namespace_shared_with_a_dependency(index, world):
    index.publish("space-base", "1", {"space/base.py": "ZERO = 0"})
    for version, module in {"1.0": WORKS, "2.0": BROKEN}.items():
        index.publish(
            "acme", version, {"space/acme.py": "import space.base\n" + module}, requires=["space-base"]
        )
    result = search("from space import acme\nacme.total([])", stop_at="release")
    assert result.changes[0].release.after == "2.0"


@pytest.mark.slow
def test_a_maintainers_unpublished_checkout_is_found_from_within(library, firstbad, monkeypatch):
    source = f"import sys\nsys.path.insert(0, 'src')\n{SCRIPT}"
    good = library.commit({"case.py": source, "tests/case.py": SCRIPT}, module=WORKS)
    planted = library.commit(module=BROKEN)
    monkeypatch.chdir(library.path)
    assert planted[:10] in firstbad("run", "case.py").out
    assert firstbad("shell", "case.py", good, "--", "python", "case.py").code == 0
    monkeypatch.chdir("tests")
    assert planted[:10] in firstbad("run", "case.py", "--good", good, "--bad", "main").out
    assert firstbad("verify", "case.py").out.endswith("agrees with the stored result.\n")
