"""The packages behind the words and the paths in a report."""

import functools
import os
import re
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from firstbad.cases.case import Case
from firstbad.cases.imports import Import, imports_of, likeliest_package
from firstbad.cases.settings import Settings

NAME = r"[A-Za-z](?:[\w.-]{0,60}[A-Za-z0-9])?"

PROJECTS = {"pytorch": "torch", "sklearn": "scikit-learn", "opencv": "opencv-python", "pil": "pillow"}
# These have versions too, and most share a name with a package on the index.
_NOT_PACKAGES = re.compile(
    r"""c?python\d*|pypy|py|cuda.*|cudnn|rocm|hip|nccl|driver|runtime|gcc|clang|cmake|g?libc|llvm|msvc|xcode
      |os.*|ubuntu|debian|centos|rhel|fedora|alpine|linux.*|darwin.*|mac.*os.*|windows.*|wsl\d?|kernel|platform
      |docker|node|npm|java|rust|git|chrome|firefox|(ana|mini)?conda|mamba|pip\d?|uv|poetry|pycharm|vscode""",
    re.VERBOSE,
)
# They start the script, and so are in tracebacks that have nothing to do with them.
_RUNNERS = frozenset({"pluggy", "ipython", "ipykernel", "debugpy", "pydevd", "pip"})
_INSTALLED = re.compile(r".*(?:site|dist)-packages/(?:[^/]+\.egg/)?(.+\.py)")


def package_named(word: str) -> str | None:
    """The package that people mean by a word, unless they mean something else."""
    name: str = canonicalize_name(word)
    valid = re.fullmatch(NAME, word, re.ASCII) and not _NOT_PACKAGES.fullmatch(name)
    return PROJECTS.get(name, name) if valid else None


def imports_in(source: str) -> list[Import]:
    return imports_of(Case("draft", Path(os.devnull), Settings(), source=source))


def owner_of(path: str, known: Collection[str]) -> tuple[str, str] | None:
    """The package of a traceback's file, and the file's path in that package's wheel."""
    if installed := _INSTALLED.fullmatch(path):
        parts = installed[1].removesuffix(".py").split("/")
        # Packages that share a namespace are named after their folder in it, as in google/cloud/storage.
        nested = (canonicalize_name("-".join(parts[:depth])) for depth in (3, 2))
        owner = next((name for name in nested if name in known), None) or package_of(parts[0])
        return (owner, installed[1]) if owner and owner not in _RUNNERS else None
    if not path.endswith(".py") or re.search(r"(?i)/lib/(python[\d.]+/|[^/]+$)", path):
        return None
    *folders, _ = parts = path.split("/")
    for at in reversed(range(len(folders))):
        owner = package_of(folders[at])
        above = [canonicalize_name(folder) for folder in folders[max(at - 2, 0) : at] if folder != "src"]
        if owner and (owner in known or above[-1:] == [owner]):  # a checkout, such as acme/src/acme
            own = folders[at + 1 : at + 2] not in (["tests"], ["examples"], ["scripts"])
            return (owner, "/".join(parts[at:])) if own else None
    return None


@functools.lru_cache(maxsize=1024)
def package_of(module: str) -> str | None:
    return (
        next(map(likeliest_package, imports_in(f"import {module}")), None) if module.isidentifier() else None
    )
