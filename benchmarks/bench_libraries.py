"""Generated libraries to search, built by real setuptools, each with one planted culprit."""

import random
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from uv import find_uv_bin

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from kit import Index, Library

COMMITS = 200
MODULES, FUNCTIONS = 20, 10
USED_MODULES = 3  # the script runs every function of these, so they hold some of the harmless commits too
_PYTHON = f"3.{sys.version_info.minor}"

_SLOW_TO_IMPORT = "TABLE = sum(n * n % 7 for n in range(20_000_000))\n"
_RECURSIVE = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
_SETUP = """\
from setuptools import Extension, setup

setup(ext_modules=[Extension("{name}._native", ["native.c"])])
"""
_NATIVE = """\
#include <Python.h>

static PyObject *same(PyObject *module, PyObject *value) { Py_INCREF(value); return value; }
static PyMethodDef methods[] = {{"same", same, METH_O, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};
PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
"""


@dataclass(frozen=True)
class Generated:
    arguments: list[str]  # of `firstbad run`
    culprit: str


def light(folder: Path, index: Index) -> Generated:
    return _developed(_library(folder, "light"), index)


def slow_import(folder: Path, index: Index) -> Generated:
    index.publish(
        "generated_ballast", "1.0", {"generated_ballast.py": _SLOW_TO_IMPORT}, uploaded="2023-01-01"
    )
    library = _library(folder, "slow_import")
    library.commit(module="import generated_ballast\n", requires=["generated_ballast"])
    return _developed(library, index)


def c_extension(folder: Path, index: Index) -> Generated:
    library = _library(folder, "c_extension")
    files = {"setup.py": _SETUP.format(name=library.name), "native.c": _NATIVE}
    library.commit(files, module="from ._native import same\n")
    return _developed(library, index)


KINDS: dict[str, Callable[[Path, Index], Generated]] = {
    kind.__name__: kind for kind in (light, slow_import, c_extension)
}


def long_history(folder: Path, index: Index, commits: int) -> Generated:
    """Every commit changes a file that the script imports, so none can be left out of the guess."""
    library = Library(folder / f"history_{commits}", f"generated_history_{commits}", index)
    library.commit(module="from . import _counter\n\ndef value():\n    return 1\n")
    library.release("1.0")
    library.commits(commits // 3)
    culprit = library.commit(module="from . import _counter\n\ndef value():\n    return 2\n")
    library.commits(commits - commits // 3 - 2)
    library.release("1.1")
    library.git("repack", "-adq")  # as in any real clone
    script = f"import {library.name}\n\nassert {library.name}.value() == 1\n"
    return Generated(_arguments(library, index, script), culprit)


def call_heavy(folder: Path, index: Index) -> list[str]:
    """Arguments for 32 releases, and a script that spends about two seconds in a recursive function."""
    name, script = "generated_call_heavy", folder / "call_heavy" / "call_heavy.py"
    for n in range(32):
        module = f"__version__ = '1.{n}'\n{_RECURSIVE}\ndef offset():\n    return {int(n >= 13)}\n"
        files = {f"{name}/__init__.py": module, f"{name}/other.py": f"NUMBER = {n}\n"}
        index.publish(name, f"1.{n}", files, uploaded=datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=n))
    script.parent.mkdir()
    script.write_text(f"from {name} import fib, offset\n\nassert fib(36) + offset() == 14930352\n")
    ends = ["--package", name, "--good", "1.0", "--bad", "1.31", "--stop-at", "release"]
    return [str(script), *ends, "--python", _PYTHON, "--index", index.url]


def _library(folder: Path, kind: str) -> Library:
    return Library(folder / kind, f"generated_{kind}", backend="setuptools")


def _developed(library: Library, index: Index) -> Generated:
    """Two releases. A third of the commits between them change the docs, the others one function each."""
    rng = random.Random(library.name)
    bodies = [["x"] * FUNCTIONS for _ in range(MODULES)]

    def module(number: int) -> dict[str, str]:
        functions = (f"def step{n}(x):\n    return {body}\n" for n, body in enumerate(bodies[number]))
        return {f"{library.package}/part{number}.py": "\n\n".join(functions)}

    def rewrite(number: int, function: int, more: str) -> str:
        bodies[number][function] += more
        return library.commit(module(number))

    library.commit({path: text for number in range(MODULES) for path, text in module(number).items()})
    _release(library, index, "1.0")
    culprit, guilty = "", rng.randrange(COMMITS - 1)
    for n in range(COMMITS - 1):
        if n == guilty:
            culprit = rewrite(rng.randrange(USED_MODULES), rng.randrange(FUNCTIONS), f" + {n + 1} - {n}")
        elif rng.random() < 1 / 3:
            library.commit({"NEWS.md": f"Change {n}\n"})
        else:
            rewrite(rng.randrange(MODULES), rng.randrange(FUNCTIONS), f" + {n} - {n}")
    _release(library, index, "1.1")
    parts = ", ".join(f"part{n}" for n in range(USED_MODULES))
    calls = f"getattr(part, f'step{{n}}')(0) for part in ({parts}) for n in range({FUNCTIONS})"
    script = f"from {library.name} import {parts}\n\nassert not any([{calls}])\n"
    return Generated(_arguments(library, index, script), culprit)


def _release(library: Library, index: Index, version: str) -> None:
    library.release(version)
    build = [find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable]
    subprocess.run(build, cwd=library.path, check=True)
    committed = datetime.fromisoformat(library.git("log", "-1", "--format=%cI"))
    index.publish_file(next(library.path.glob("dist/*.whl")), uploaded=committed + timedelta(minutes=1))
    library.git("clean", "-fdxq")


def _arguments(library: Library, index: Index, source: str) -> list[str]:
    script = library.path.with_suffix(".case") / f"{library.path.name}.py"
    script.parent.mkdir()
    script.write_text(source)
    ends = ["--package", library.name, "--good", "1.0", "--bad", "1.1"]
    return [str(script), *ends, "--python", _PYTHON, "--repo", str(library.path), "--index", index.url]
