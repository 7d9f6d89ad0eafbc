"""The environment of a probe: a thin layer with the package, over a shared base with everything else.

The layer's site-packages links to each entry of the base's. Unlike a `.pth` file or `PYTHONPATH`, that
looks like one ordinary install: compiled libraries find their neighbours, and the base's bytecode is shared.
"""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from firstbad.envs.bytecode import Bytecode
from firstbad.envs.commits import builds_of_exact
from firstbad.envs.installed import code_files, is_program
from firstbad.envs.overlay import apply_overlay
from firstbad.envs.recipe import Commit, Overlay, PutBack, Recipe, Release
from firstbad.envs.uv import Uv
from firstbad.envs.venvs import copy_tree, link_tree, make_venv, site_of
from firstbad.envs.wheelcache import take_from_user
from firstbad.index.cpu_builds import as_built
from firstbad.store.cache import digest, fingerprint
from firstbad.versions.requirements import pin, pinned

_TREE_LINK = "firstbad-tree.pth"
_NOT_THE_PACKAGE = {"test", "tests", "docs", "examples", "tools", "scripts", "setup", "conftest", "noxfile"}


class Isolation(StrEnum):
    LAYERED = "layered"
    FLAT = "flat"  # one environment of its own, kept for later
    PRIVATE = "private"  # a throw-away copy, for scripts that write into installed packages


@dataclass(frozen=True)
class Environment:
    venv: Path
    site: Path
    home: Path  # where the package is imported from: `site`, or a tree
    files: tuple[str, ...]  # the package's, relative to `home`
    base: Path | None
    seals: dict[Path, str]  # the fingerprint that each shared folder had when it was made

    @property
    def modules(self) -> frozenset[str]:
        """The package's top-level import names."""
        code = (path for path in self.files if path.endswith((".py", ".so", ".pyd")))
        return frozenset(path.split("/")[0].split(".")[0] for path in code) - _NOT_THE_PACKAGE

    def tampered(self, but: Path | None = None) -> list[Path]:
        return [
            folder for folder, seal in self.seals.items() if folder != but and fingerprint(folder) != seal
        ]


class _Overlap(Exception):
    """The package and a dependency install into the same folder, so they cannot be kept apart."""


@contextlib.contextmanager
def environment(recipe: Recipe, sharing: Isolation, uv: Uv, bytecode: Bytecode) -> Iterator[Environment]:
    """Hold the environment of an exact recipe."""
    assert recipe.exact
    with contextlib.ExitStack() as held:
        laid = recipe.put_back or PutBack({}, {})
        if isinstance(source := recipe.source, Overlay):
            laid = PutBack(source.files | laid.files, source.blobs | laid.blobs)
            recipe = replace(recipe, source=source.template)
        plain = replace(recipe, put_back=None, patched={}, on_top=(*recipe.on_top, *recipe.patched))
        template = _install(plain, sharing, uv, bytecode, held)
        if not (laid.files or recipe.patched):
            yield template
            return
        copy = _copied(template, held.enter_context(uv.cache.scratch()), recipe.python, link_tree)
        held.enter_context(apply_overlay(laid, copy.home, recipe.python, recipe.package or "", bytecode))
        for name, patch in recipe.patched.items():
            held.enter_context(apply_overlay(patch, copy.site, recipe.python, name, bytecode))
        files = sorted({*template.files, *(path for path in laid.files if not is_program(path))})
        yield replace(copy, files=tuple(path for path in files if laid.files.get(path, True)))


def repair(damaged: list[Path], recipe: Recipe, uv: Uv) -> None:
    """Discard damaged environments, and their packages in uv's cache.

    Installed files are hard links into uv's cache, so the damage is there too.
    """
    if recipe.versions or recipe.package:
        uv("cache", "clean", "--", *recipe.pins, *filter(None, [recipe.package]))
    for data in damaged:
        uv.cache.discard(data)


def editable_copy(template: Environment, venv: Path, python: str) -> Environment:
    """Provide a copy of an environment whose text files are its own, those of the base included."""
    return _copied(template, venv, python, functools.partial(copy_tree, through=template.base))


def _copied(
    template: Environment, venv: Path, python: str, copy: Callable[[Path, Path], None]
) -> Environment:
    copy(template.venv, venv)
    home = site = site_of(venv, python)
    if template.home != template.site:
        copy(template.home, home := venv / "tree")
        (site / _TREE_LINK).unlink()
        (site / _TREE_LINK).write_text(f"{home}\n")
    return replace(template, venv=venv, site=site, home=home)


def _install(
    recipe: Recipe, sharing: Isolation, uv: Uv, bytecode: Bytecode, held: contextlib.ExitStack
) -> Environment:
    made = held.enter_context(builds_of_exact(recipe, uv, share=sharing != Isolation.FLAT))
    builds = made.by_package
    # Pins may have come from another commit, which took from an index what this one has itself.
    recipe = replace(recipe, pins={name: at for name, at in recipe.pins.items() if name not in made.local})
    package, seals = [str(build.wheel) for build in builds.values() if build.wheel], {}
    trees = {name: build.tree for name, build in builds.items() if build.tree}
    tree = trees.pop(recipe.package or "", None)
    if isinstance(recipe.source, Release):
        assert recipe.package
        package.append(pin(recipe.package, recipe.source.version))
    if tree and sharing == Isolation.PRIVATE:
        tree = shutil.copytree(tree, held.enter_context(uv.cache.scratch()) / "tree", symlinks=True)
    elif tree:
        data = next(p for p in tree.parents if p.parent.parent == uv.cache.root / "builds")
        seals[data] = uv.cache.seal(data)

    def install(venv: Path, wanted: Sequence[str], *, copy: bool = False) -> None:
        named = {name: version for name, version in recipe.versions.items() if pin(name, version) in wanted}
        take_from_user(uv.cache, as_built(named, recipe.indexes), recipe.python)
        make_venv(venv, recipe.python, wanted, uv, last=package, as_of=recipe.as_of, copy=copy)
        bytecode.restore(site_of(venv, recipe.python), recipe.python)

    def fill(venv: Path, wanted: list[str], *, copy: bool = False) -> None:
        install(venv, wanted, copy=copy)
        if tree:
            (site_of(venv, recipe.python) / _TREE_LINK).write_text(f"{tree}\n")
        for name, other in trees.items():
            (site_of(venv, recipe.python) / f"firstbad-tree-of-{name}.pth").write_text(f"{other}\n")

    def shared(key: str, make: Callable[[Path], None]) -> Path:
        venv = held.enter_context(uv.cache.entry("envs", key, make))
        seals[venv] = uv.cache.seal(venv)
        return venv

    folders = [str(tree), *map(str, trees.values())]
    everything, venv, base = [*pinned(recipe.pins), *package], None, None
    if sharing == Isolation.PRIVATE:
        venv = held.enter_context(uv.cache.scratch())
        fill(venv, everything, copy=True)
    elif sharing == Isolation.LAYERED and recipe.source and recipe.pins:
        on_top = {name: version for name, version in recipe.pins.items() if name in recipe.on_top}
        held_pins = dict(sorted(recipe.pins.items() - on_top.items()))
        below = base = shared(
            replace(recipe, package=None, source=None, others={}, pins=held_pins).key,
            lambda venv: install(venv, pinned(held_pins)),
        )

        def make_layer(venv: Path) -> None:
            fill(venv, [*package, *pinned(on_top)])
            _link_base(below, venv, recipe.python)

        try:
            venv = shared(digest("layer", recipe.key, *folders, *sorted(on_top)), make_layer)
        except _Overlap:
            base = None
    if venv is None:
        key = digest(recipe.key, *folders) if tree or trees else recipe.key
        venv = shared(key, lambda venv: fill(venv, everything))
    site = site_of(venv, recipe.python)
    members = recipe.source.members if isinstance(recipe.source, Commit) else {}
    installed = [path for name in (recipe.package or "", *members) for path in code_files(site, name)]
    # The root of a workspace may have no code but its members'.
    if tree and ((files := _tree_files(tree)) or not installed):
        return Environment(venv, site, tree, tuple(files), base, seals)
    return Environment(venv, site, site, tuple(installed), base, seals)


def _link_base(base: Path, layer: Path, python: str) -> None:
    site = site_of(layer, python)
    for entry in site_of(base, python).iterdir():
        if entry.name in ("firstbad.pth", "__pycache__") or entry.stem == "_virtualenv":
            continue
        if os.path.lexists(site / entry.name):
            raise _Overlap
        (site / entry.name).symlink_to(entry)
    for folder in ("", "lib", "bin"):
        for entry in (base / folder).iterdir():
            target = layer / folder / entry.name
            if os.path.lexists(target):
                continue
            if folder == "bin" and entry.is_file():
                target.hardlink_to(entry)  # a script looks for Python beside its real path
            else:
                target.symlink_to(entry)


def _tree_files(tree: Path) -> list[str]:
    modules = (file for file in tree.glob("*.py") if not (file.match("test_*") or file.match("*_test.py")))
    tops = [*modules, *(init.parent for init in tree.glob("*/__init__.py"))]
    files = (file for top in tops for file in ([top] if top.is_file() else top.rglob("*")))
    return [str(f.relative_to(tree)) for f in files if f.is_file() and "__pycache__" not in f.parts]
