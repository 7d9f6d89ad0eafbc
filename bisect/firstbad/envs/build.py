"""Turning a commit into something that can be installed: a wheel or, failing that, a tree to import from."""

import contextlib
import os
import re
import shutil
import tomllib
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from firstbad.envs.buildlog import lacks_a_tool, last_error
from firstbad.envs.checkout import check_out, project_folder
from firstbad.envs.installed import code_files, recorded_files
from firstbad.envs.pythons import find_python
from firstbad.envs.recipe import Commit, Reason, Recipe, Untestable
from firstbad.envs.uv import Uv
from firstbad.envs.venvs import make_venv, site_of
from firstbad.store.cache import digest, remove
from firstbad.system.redact import redact
from firstbad.versions.moments import end_of_day
from firstbad.versions.requirements import pinned

_DEFAULT_REQUIRES = ["setuptools", "wheel"]


@dataclass(frozen=True)
class Built:
    wheel: Path | None
    tree: Path | None  # the folder to import from, if there is no wheel

    def requires(self) -> list[str]:
        assert self.wheel
        with zipfile.ZipFile(self.wheel) as archive:
            names = [n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)]
            text = archive.read(names[0]).decode(errors="replace") if names else ""
        return list(map(str, HeaderParser().parsestr(text).get_all("Requires-Dist", [])))


@contextlib.contextmanager
def built(recipe: Recipe, commit: Commit, uv: Uv, *, share: bool) -> Iterator[Built]:
    """Hold the commit's build. With `share`, commits with the same build requirements use one environment."""
    package = recipe.package
    assert package
    alone = replace(commit, local={}, urls={}, requires=())  # those have no part in its wheel

    def make(data: Path) -> None:
        check_out(commit, data / "tree")
        project = project_folder(data / "tree", package, commit.subdirectory)
        if project.is_file():
            _from_archive(recipe.python, project, data, uv)
            return remove(data / "tree")
        if not project.is_dir():
            raise Untestable(f"{Reason.NO_FOLDER} {commit.subdirectory}")
        with uv.cache.entry("compiler", digest(package), lambda empty: None) as kept:
            env = _compiler_cache(kept, data / "tree")
            if commit.build:
                _run_command(recipe, commit, project, data, uv, env)
            elif _has_packaging(project):
                try:
                    _build_wheel(recipe.python, commit, project, data, uv, env, share=share)
                except Untestable:
                    if _mentions(project, package):  # or else it would have built something else anyway
                        raise
        if wheel := next(data.glob("*.whl"), None):
            if canonicalize_name(wheel.name.partition("-")[0]) == package:
                return remove(data / "tree")
            wheel.unlink()  # the project had another name then, or packages something else
        if not (data / "import").exists():
            (data / "import").symlink_to(_import_root(project))
        return None

    with uv.cache.entry("builds", digest(recipe.python, package, alone.key, share), make) as data:
        wheel = next(data.glob("*.whl"), None)
        yield Built(wheel, None if wheel else (data / "import").resolve())


def _from_archive(python: str, archive: Path, out: Path, uv: Uv) -> None:
    """Leave a wheel in `out`, given a wheel or a source distribution."""
    if archive.suffix == ".whl":
        shutil.copy(archive, out)
    else:
        uv("build", "--wheel", "--no-sources", "--out-dir", out, "--python", find_python(python, uv), archive)


def _build_wheel(
    python: str, commit: Commit, project: Path, out: Path, uv: Uv, env: dict[str, str], *, share: bool
) -> None:
    build = ("build", "--wheel", "--no-sources", "--no-create-gitignore", "--out-dir", out, project)
    if share and not _asks_for_more(project):
        requires = _build_requires(project)

        def make(venv: Path) -> None:
            make_venv(venv, python, (), uv)
            if requires:
                uv.install(venv, "--", *requires)

        key = digest("build", python, uv.indexes.key, sorted(requires))
        try:
            with uv.cache.entry("envs", key, make) as venv:
                uv(*build, "--no-build-isolation", "--python", venv, env=env | _activated(venv))
            return
        except Untestable as failure:
            if lacks_a_tool(failure.reason):
                raise
    isolated = (*build, "--python", find_python(python, uv))
    try:
        uv(*isolated, env=env)
    except Untestable as failure:
        if lacks_a_tool(failure.reason):
            raise
        # Old projects need the build tools of their day about as often as they need today's.
        try:
            uv(*isolated, "--exclude-newer", end_of_day(commit.date), env=env)
        except Untestable:
            raise failure from None


def _run_command(
    recipe: Recipe, commit: Commit, project: Path, out: Path, uv: Uv, env: dict[str, str]
) -> None:
    """Build a commit with the user's command.

    The command may leave a wheel in `dist/`, install the package, or build it in place.
    """
    assert commit.build and recipe.package
    tools = _build_requires(project) if _has_packaging(project) else []
    tools += ["pip"] if re.search(r"(?<!uv )\bpip3?\b", commit.build) else []
    with uv.cache.scratch() as folder:
        venv = folder / "venv"
        make_venv(venv, recipe.python, pinned(commit.build_with), uv)
        if tools:
            uv.install(venv, "--", *tools)
        (venv / "bin" / "uv").unlink(missing_ok=True)
        (venv / "bin" / "uv").symlink_to(find_uv_bin())
        done = uv.call_build(["sh", "-c", commit.build], uv.environment() | env | _activated(venv), project)
        if done.code != 0:
            uv.raise_if_outside(done)
            log = redact(done.output)
            raise Untestable(f"{Reason.NO_BUILD}: {last_error(log) or f'exit {done.code}'}", log)
        site = site_of(venv, recipe.python)
        if wheel := next(project.glob("dist/*.whl"), None):
            shutil.move(wheel, out)
        elif any(not re.search(r"\.pth$|__editable__", path) for path in code_files(site, recipe.package)):
            for path in recorded_files(site, recipe.package):
                (out / "import" / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(site / path, out / "import" / path)


def _pyproject(project: Path) -> dict[str, Any]:
    try:
        return tomllib.loads((project / "pyproject.toml").read_text("utf-8"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Untestable(f"{Reason.NO_BUILD}: pyproject.toml: {error}") from None


def _has_packaging(project: Path) -> bool:
    return (project / "setup.py").exists() or bool(_pyproject(project).keys() & {"build-system", "project"})


def _mentions(project: Path, package: str) -> bool:
    """Whether the packaging, or a module that it may take its facts from, has the package's name."""
    files = [project / name for name in ("setup.py", "setup.cfg", "pyproject.toml")]
    files += [file for file in project.glob("**/*.py") if re.search(r"about|info|meta", file.name)]
    return any(package in canonicalize_name(f.read_text(errors="replace")) for f in files if f.is_file())


def _build_requires(project: Path) -> list[str]:
    return list(map(str, _pyproject(project).get("build-system", {}).get("requires", _DEFAULT_REQUIRES)))


def _asks_for_more(project: Path) -> bool:
    """Tell whether a project has `setup_requires`.

    Without isolation, setuptools would fetch `setup_requires` by itself, or silently do without.
    """
    files = (project / "setup.py", project / "setup.cfg")
    return any(file.is_file() and b"setup_requires" in file.read_bytes() for file in files)


def _import_root(project: Path) -> Path:
    for name in ("src", "lib", "python"):
        folder = project / name
        if not (folder / "__init__.py").exists() and any([*folder.glob("*.py"), *folder.glob("*/*.py")]):
            return folder
    return project


def _activated(venv: Path) -> dict[str, str]:
    return {"VIRTUAL_ENV": str(venv), "PATH": os.pathsep.join([str(venv / "bin"), *os.get_exec_path()])}


def _compiler_cache(kept: Path, tree: Path) -> dict[str, str]:
    """A folder that outlives the build, and ccache pointed at it if it is installed."""
    env = {"FIRSTBAD_BUILD_CACHE": str(kept), "CCACHE_DIR": str(kept / "ccache")}
    # Each commit has its own folder, which must not count as a difference.
    env |= {"CCACHE_BASEDIR": str(tree), "CCACHE_NOHASHDIR": "1", "CCACHE_MAXSIZE": "5G"}
    if ccache := shutil.which("ccache"):
        for variable, compiler in (("CC", "cc"), ("CXX", "c++")):
            if variable not in os.environ and shutil.which(compiler):
                env[variable] = f"{ccache} {compiler}"
    return env
