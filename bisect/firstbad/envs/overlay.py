"""Laying other files over a copy of an installed package."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from firstbad.envs.bytecode import Bytecode, name_for
from firstbad.envs.installed import is_program
from firstbad.envs.recipe import Overlay, PutBack
from firstbad.store.cache import remove


@contextlib.contextmanager
def apply_overlay(
    laid: Overlay | PutBack, site: Path, python: str, package: str, bytecode: Bytecode
) -> Iterator[None]:
    """Write an overlay's files into site-packages.

    Files in `site` are hard links to the template's, so they are replaced and never written to.
    """
    modules = []
    for name, blob in sorted(laid.files.items(), key=lambda item: item[1] is not None):  # deletions first
        path = site / name
        is_executable = is_program(name) or os.access(path, os.X_OK)
        if path.is_file():
            path.unlink()
            if path.suffix == ".py":
                tag = "cpython-" + python.replace(".", "")
                (path.parent / "__pycache__" / f"{path.stem}.{tag}.pyc").unlink(missing_ok=True)
        if blob is None:
            _prune(path.parent, site)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(laid.blobs[blob])
        if is_executable:
            path.chmod(0o755)
        if path.suffix == ".py" and not is_program(name):
            modules.append((name, name_for(laid.blobs[blob])))
    bytecode.put(site, python, package, modules)
    yield
    bytecode.keep(site, python, package, modules)


def _prune(folder: Path, site: Path) -> None:
    """Remove a folder and its parents while they are empty.

    An emptied folder would still import, as a namespace package.
    """
    while folder != site and folder.is_dir() and all(p.name == "__pycache__" for p in folder.iterdir()):
        remove(folder)
        folder = folder.parent
