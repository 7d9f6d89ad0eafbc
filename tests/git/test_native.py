"""The commits that changed compiled code, from a whole history and from only its range."""

import re
import socket
import subprocess
import threading

import pytest

import firstbad
from firstbad.driver.levels import ancestry
from firstbad.errors import UnreachableError
from firstbad.git import ranges
from firstbad.git.client import Git
from firstbad.git.definitions import definitions
from firstbad.git.native import Leads, touching
from firstbad.git.repository import Repository
from firstbad.store.cache import Cache
from kit import Library

EXTENSION = """\
#include <Python.h>
static long rate(void) {{ return {rate}; }}
static long unused(void) {{ return {unused}; }}
static PyObject *c_price(PyObject *self, PyObject *none) {{ return PyLong_FromLong(rate()); }} /* {remark} */
static PyMethodDef methods[] = {{{{"price", (PyCFunction)c_price, METH_NOARGS}}, {{0}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "acme.fast", 0, -1, methods}};
PyMODINIT_FUNC PyInit_fast(void) {{ return PyModule_Create(&module); }}
"""


def extension(rate=1, unused=0, remark=""):
    return {"src/acme/fast.c": EXTENSION.format(rate=rate, unused=unused, remark=remark)}


@pytest.fixture
def served():
    """Serves a folder's repositories by git's own protocol on loopback, and returns an address."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve(folder):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                daemon = ["git", "daemon", "--inetd", "--export-all", "--log-destination=none"]
                subprocess.run([*daemon, f"--base-path={folder}"], stdin=connection, stdout=connection)

    def address_of(library):
        threading.Thread(target=serve, args=(library.path.parent,), daemon=True).start()
        return f"git://127.0.0.1:{listener.getsockname()[1]}/{library.path.name}"

    yield address_of
    listener.shutdown(socket.SHUT_RDWR)
    listener.close()


def present(git, kind):
    listed = git("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
    return set(re.findall(rf"{kind} (\w+)", listed))


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        (
            "a.cpp",
            "namespace a::b {\nnamespace {\ntemplate <class T>\nT f(T x) { if (x) { g(); } }\n}\n}",
            "f",
        ),
        (
            "a.cpp",
            "TORCH_IMPL_FUNC(blur_out)(int x) {\n}\nstruct TORCH_API S : B {\n int f() {}\n};",
            "blur_out S",
        ),
        (
            "a.c",
            'int f(void) {\n#if A\n if (a) {\n#else\n if (b) {\n#endif\n }\n}\nint g() { h("}"); }',
            "f g",
        ),
        (
            "a.c",
            "#define TWICE(x) \\\n {x; x;}\nstatic int table[2] = {1, 2};\n/* int no() {} */",
            "TWICE table",
        ),
        (
            "a.pyx",
            "cdef inline int f(int x):\n    return x\nclass C:\n    def g(self):\n        pass",
            "f C g",
        ),
        ("a.rs", "impl A {\n    pub fn f(&self) { }\n}\nfn g() {\n}", "f g"),
    ],
)
def test_definitions_are_found(path, text, names):
    assert list(definitions(path, text.encode())) == names.split()


def test_the_kernels_own_lines_come_before_what_it_calls_and_the_rest_of_its_file(tmp_path):
    library = Library(tmp_path / "acme")
    start = library.commit(extension())
    remark, unused = library.commit(extension(remark="so")), library.commit(extension(unused=1))
    callee = library.commit(extension(rate=2, unused=1))
    own = library.commit(
        {path: text.replace("rate())", "-rate())") for path, text in extension(2, 1).items()}
    )
    library.commit({"src/acme/other.c": "int rate(void) { return 3; }"})
    repository = Repository(Git(library.path / ".git"))
    for leads in (Leads(functions={"c_price": 1}, files=("fast.c",)), Leads(called={"price": 1})):
        assert list(touching(repository, library.sha(), [start], leads)) == [own, callee, unused, remark]


@pytest.mark.slow
def test_the_likeliest_candidate_is_built_first(library, script):
    library.commit(extension(), module="from .fast import price")
    library.release("1.0")
    culprit = [library.commit(extension(rate=1 + (n >= 6), unused=n + 1)) for n in range(24)][6]
    library.release("1.1")
    case = script("import acme\nassert acme.price() == 1")
    result = firstbad.run(case, package="acme", good="1.0", bad="1.1", repo=str(library.path))
    (change,) = result.changes
    assert change.commit.after == change.cause.candidates[0] == culprit
    assert {step.candidate for step in result.steps if step.level == "commit"} == {
        culprit,
        change.commit.before,
    }


def test_only_the_range_is_fetched_even_from_a_release_on_a_branch(tmp_path, served, monkeypatch):
    monkeypatch.setattr(ranges, "_FIRST_DEPTH", 2)
    library = Library(tmp_path / "acme")
    older = library.commits(60)
    library.branch("stable")
    library.release("1.0", branch="stable", annotated=True)
    inside = [*library.commits(9), library.release("2.0")]
    later, address = library.commits(3), served(library)
    cache = Cache(tmp_path / "cache")
    with ranges.open_range(address, ("1.0", inside[-1]), cache, offline=False) as git:
        assert present(git, "commit").isdisjoint([*older[:40], *later]) and not present(git, "blob")
        trees = present(git, "tree")
        assert [header.split()[0] for header, _ in Repository(git).changes("new", "--not", "old")] == inside
        assert (
            present(git, "tree") == trees and library.git("rev-parse", f"{older[-2]}^{{tree}}") not in trees
        )
    with ranges.open_range(address, ("1.0", inside[-1]), cache, offline=True) as git:
        assert git("rev-parse", "old") == library.sha("v1.0")
    with (
        pytest.raises(UnreachableError, match="no tag for 3"),
        ranges.open_range(address, ("1.0", "3"), cache, offline=False),
    ):
        pass


def test_a_package_too_large_to_build_gets_its_commit_without_a_clone(
    library, script, served, monkeypatch, tmp_path
):
    monkeypatch.setattr(ancestry, "_HUGE_LIBRARY", 10)
    monkeypatch.setattr(ranges, "_FIRST_DEPTH", 8)
    wheel = {"files": {"acme/libhuge.so": bytes(100)}, "repository": served(library)}
    older = library.commits(20)
    library.commit(module="def price():\n    return 1\n")
    library.release("1.0", **wheel)
    library.commits(2)
    culprit = library.commit(module="def price():\n    return 2\n")
    library.release("1.1", **wheel)
    (change,) = firstbad.run(
        script("import acme\nassert acme.price() == 1"), package="acme", good="1.0"
    ).changes
    assert (change.commit, change.cause.commit) == (None, culprit)
    assert change.commit_range == (library.sha("v1.0"), library.sha("v1.1"))
    (clone,) = tmp_path.glob("cache/repos/*/data")
    assert older[0] not in present(Git(clone), "commit")
