"""Making one virtual environment."""

import os
from collections.abc import Sequence
from pathlib import Path

from firstbad.envs.pythons import find_python
from firstbad.envs.uv import Uv, exactly

HOOK_VARIABLE = "FIRSTBAD_HOOK"
_HOOK = f"import os; exec(os.environ.pop({HOOK_VARIABLE!r}, ''), {{}})\n"


def site_of(venv: Path, python: str) -> Path:
    return venv / "lib" / f"python{python}" / "site-packages"


def make_venv(venv: Path, python: str, install: Sequence[str], uv: Uv, *, copy: bool = False) -> None:
    """An environment with exactly these requirements. With `copy`, it shares no file with uv's cache."""
    # Relocatable scripts start the Python beside them, so a layer can take them from its base.
    uv("venv", "--quiet", "--relocatable", "--no-project", "--python", find_python(python, uv), venv)
    (site_of(venv, python) / "firstbad.pth").write_text(_HOOK)
    if install:
        mode = ["--link-mode", "copy"] if copy else []
        uv.install(venv, "--no-deps", *mode, "--", *map(exactly, install))


def link_tree(source: Path, target: Path) -> None:
    """A copy that costs no data: files are hard links, and symbolic links stay what they are."""
    waiting = [(str(source), str(target))]
    while waiting:
        origin, folder = waiting.pop()
        os.makedirs(folder, exist_ok=True)  # noqa: PTH103 - pathlib triples the time of this loop
        for entry in os.scandir(origin):
            path = f"{folder}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                waiting.append((entry.path, path))
            elif entry.is_symlink():
                Path(path).symlink_to(Path(entry.path).readlink())
            else:
                try:
                    os.link(entry.path, path)
                except FileNotFoundError:
                    continue  # another probe's bytecode, on its way to its final name
