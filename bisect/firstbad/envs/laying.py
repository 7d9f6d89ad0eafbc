"""Laying other files over a copy of an installed package."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from firstbad.envs.recipe import Laid, PutBack
from firstbad.store.cache import remove

# Python trusts bytecode whose source has the recorded time and size. Every laid file gets this time, and
# its bytecode is kept by the source's hash, so nearby commits compile only what differs between them.
_LAID_AT = 1_000_000_000
_MOST_KEPT = 20_000

Bytecode = dict[tuple[Path, str], bytes]  # (its path in site-packages, the source's blob) -> contents


@contextlib.contextmanager
def lay(laid: Laid | PutBack, site: Path, python: str, bytecode: Bytecode) -> Iterator[None]:
    """Files in `site` are hard links to the template's, so they are replaced and never written to."""
    tag = "cpython-" + python.replace(".", "")
    compiled = {}
    for name, blob in sorted(laid.files.items(), key=lambda item: item[1] is not None):  # deletions first
        path = site / name
        pyc = path.parent / "__pycache__" / f"{path.stem}.{tag}.pyc"
        was_a_program = os.access(path, os.X_OK)
        if path.is_file():
            path.unlink()
            if path.suffix == ".py":
                pyc.unlink(missing_ok=True)
        if blob is None:
            _prune(path.parent, site)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(laid.blobs[blob])
        if was_a_program:
            path.chmod(0o755)
        os.utime(path, (_LAID_AT, _LAID_AT))
        if path.suffix == ".py":
            key = (pyc.relative_to(site), blob)
            if known := bytecode.get(key):
                pyc.parent.mkdir(exist_ok=True)
                pyc.write_bytes(known)
            else:
                compiled[key] = pyc
    yield
    if len(bytecode) < _MOST_KEPT:
        bytecode.update({key: pyc.read_bytes() for key, pyc in compiled.items() if pyc.is_file()})


def _prune(folder: Path, site: Path) -> None:
    """An emptied folder would still import, as a namespace package."""
    while folder != site and folder.is_dir() and all(p.name == "__pycache__" for p in folder.iterdir()):
        remove(folder)
        folder = folder.parent
