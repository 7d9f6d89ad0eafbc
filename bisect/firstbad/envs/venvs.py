"""Making one virtual environment."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.envs.pythons import find_python
from firstbad.envs.recipe import Reason, Untestable
from firstbad.envs.uv import FIRST_BUILD_BACKEND, Uv, exactly
from firstbad.index.cpu_builds import as_built
from firstbad.versions.requirements import pinned

HOOK_VARIABLE = "FIRSTBAD_HOOK"
_HOOK = f"import os; exec(os.environ.pop({HOOK_VARIABLE!r}, ''), {{}})\n"
_NEVER_EDITED = (".pyc", ".h", ".hpp", ".cuh")
_LARGEST_EDITED = 2**20


def site_of(venv: Path, python: str) -> Path:
    return venv / "lib" / f"python{python}" / "site-packages"


def make_venv(
    venv: Path,
    python: str,
    install: Sequence[str],
    uv: Uv,
    *,
    last: Sequence[str] = (),
    as_of: str | None = None,
    copy: bool = False,
) -> None:
    """Make an environment with exactly these requirements.

    The `last` ones win where two packages have the same file. With `copy`, it shares no file with uv's cache.
    A source archive that today's tools cannot build gets those of the moment `as_of`.
    """
    # Relocatable scripts start the Python beside them, so a layer can take them from its base.
    uv("venv", "--quiet", "--relocatable", "--no-project", "--python", find_python(python, uv), venv)
    (site_of(venv, python) / "firstbad.pth").write_text(_HOOK)
    _install(venv, [line for line in install if line not in last], uv, as_of, copy)
    _install(venv, [line for line in install if line in last], uv, as_of, copy)


def _install(venv: Path, install: Sequence[str], uv: Uv, as_of: str | None, copy: bool) -> None:
    options = ["--no-deps", *(["--link-mode", "copy"] if copy else []), "--"]
    versions = {name: version for name, _, version in (line.partition("==") for line in install) if version}
    cpu_builds = dict(as_built(versions, uv.indexes).items() - versions.items())
    if cpu_builds:  # their index has other packages too, which are not to come from it
        indexes = replace(uv.indexes, extra=(), default=uv.indexes.cpu_index)
        try:
            Uv(uv.cache, indexes, uv.call_build).install(venv, *options, *pinned(cpu_builds))
        except Untestable as failure:
            raise Untestable(f"{Reason.NO_CPU_BUILD}: {failure.reason}", failure.log) from None
    if others := [line for line in install if line.partition("==")[0] not in cpu_builds]:
        try:
            uv.install(venv, *options, *map(exactly, others))
        except Untestable as failure:
            if not as_of or Reason.of(failure.reason) != Reason.NO_BUILD:
                raise
            uv.install(venv, *_with_old_tools(as_of, versions), *options, *map(exactly, others))


def _with_old_tools(as_of: str, packages: Iterable[str]) -> list[str]:
    """Return uv's options to build these packages with the tools of a past moment."""
    return [
        f"--exclude-newer={max(as_of, FIRST_BUILD_BACKEND)}",
        *(f"--exclude-newer-package={name}=false" for name in packages),
        # uv keeps these wheels apart, so that today's install never passes on one that the user cannot build.
        "--config-setting=firstbad=old-tools",
    ]


def copy_tree(source: Path, target: Path, through: Path | None) -> None:
    """A copy of all that a person might edit, and links to the rest. Links into `through` are followed."""
    target.mkdir(exist_ok=True)
    for entry in os.scandir(source):
        link = Path(entry.path).readlink() if entry.is_symlink() else None
        path = target / entry.name
        if link and not (through and link.is_relative_to(through)):
            path.symlink_to(link)
        elif entry.is_dir():
            copy_tree(Path(entry.path), path, through)
        elif entry.name.endswith(_NEVER_EDITED) or entry.stat().st_size > _LARGEST_EDITED:
            path.hardlink_to(link or entry.path)
        else:
            shutil.copy2(entry.path, path)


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
