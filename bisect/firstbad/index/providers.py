"""Which packages provide a script's imports.

Anyone may register a module's name on an index, so a name is only a guess. It counts once the package's list
of files shows the module, and that list is read without installing or running anything.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from firstbad.cases.imports import Import, likeliest_package, likely_packages
from firstbad.errors import OutsideError
from firstbad.index.catalog import Catalog
from firstbad.index.releases import Published, candidates_among
from firstbad.index.wheels import LISTING, TooLargeError, Wheels, smallest_wheel

MOST_DOWNLOADED = 2**30  # bytes; the package is about to be installed anyway
_OLDER_READ = 3
_MODULE = re.compile(r"((?:\w+/)*\w+)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")


@dataclass(frozen=True)
class Provided:
    packages: tuple[str, ...]  # to install, besides those that were declared
    left: tuple[str, ...]  # modules that no package was shown to provide


@dataclass(frozen=True)
class _Modules:
    """What one release installs, by dotted name."""

    files: frozenset[str] = frozenset()  # a package's own ends in .__init__
    folders: frozenset[str] = frozenset()

    def depth(self, wanted: Import) -> int:
        """How many of an import's parts are here: all, if what is missing can only be an attribute."""
        parts = wanted.parts
        for depth in range(len(parts), 0, -1):
            name = ".".join(parts[:depth])
            if name in self.files or (name == wanted.module and self.owns(name)):
                return len(parts)
            if name in self.folders:
                return depth
        return 0

    def owns(self, name: str) -> bool:
        """Whether it is a regular package, and no namespace that others share."""
        return f"{name}.__init__" in self.files


def find_providers(
    imports: Iterable[Import],
    catalog: Catalog,
    wheels: Wheels,
    *,
    declared: Collection[str] = (),
    offline: bool = False,
) -> Provided:
    """Find the packages that provide these imports.

    `declared` names the packages that will be installed anyway: what they provide needs no guess.
    """
    finder = _Finder(catalog, wheels)
    packages, left = set(), set()
    for wanted in imports:
        try:
            package = finder.among(declared, wanted) or finder.guess(wanted)
        except OutsideError:
            if not offline:
                raise
            package = likeliest_package(wanted)  # offline, only what was installed before can be
        if package:
            packages.add(package)
        else:
            left.add(wanted.module)
    return Provided(tuple(sorted(packages - set(declared))), tuple(sorted(left)))


class _Finder:
    def __init__(self, catalog: Catalog, wheels: Wheels) -> None:
        self._catalog = catalog
        self._wheels = wheels
        self._read: dict[str, _Modules] = {}

    def among(self, declared: Collection[str], wanted: Import) -> str | None:
        likeliest = likeliest_package(wanted)
        if likeliest in declared and not likeliest.startswith(f"{wanted.parts[0]}-"):  # as in a namespace
            return likeliest
        for package in sorted(declared):
            modules = self._newest(package)
            if modules.depth(wanted) == len(wanted.parts) or modules.owns(wanted.parts[0]):
                return package
        return None

    def guess(self, wanted: Import) -> str | None:
        likely, top = likely_packages(wanted), wanted.parts[0]
        depths: dict[str, int] = {}
        for package, needed in likely.items():
            if (depth := self._newest(package).depth(wanted)) >= needed:
                depths[package] = depth
            if depth == len(wanted.parts):
                break
        if len(depths) > 1 and any(likely[name] == 1 and self._newest(name).owns(top) for name in depths):
            return None  # one has the name, another the submodule: either may be unrelated
        if depths:
            return max(depths, key=lambda package: depths[package])
        # The module's removal may be the very regression.
        package = likeliest_package(wanted)
        releases = self._releases(package)
        older = (releases[len(releases) * n // (_OLDER_READ + 1)] for n in range(_OLDER_READ, -1, -1))
        found = releases and any(self._modules(name).depth(wanted) == len(wanted.parts) for name in older)
        return package if found else None

    def _releases(self, package: str) -> list[Published]:
        return candidates_among(self._catalog.releases(package), pre=False)

    def _newest(self, package: str) -> _Modules:
        releases = self._releases(package)
        newest = [release for release in releases if not release.yanked] or releases
        return self._modules(newest[-1]) if newest else _Modules()

    def _modules(self, release: Published) -> _Modules:
        file = smallest_wheel(release)
        if file.url not in self._read:
            try:
                paths = self._wheels.read(release, [LISTING])[LISTING].decode().split("\n")
            except TooLargeError:
                paths = []
            above = (
                r"^[^/]+\.data/\w+lib/" if file.name.endswith(".whl") else r"^[^/]+/((src|lib\d?|python)/)?"
            )
            found = (_MODULE.fullmatch(re.sub(above, "", path)) for path in paths)
            files = {module[1].replace("/", ".") for module in found if module}
            folders = {name[: dot.start()] for name in files for dot in re.finditer(r"\.", name)}
            self._read[file.url] = _Modules(frozenset(files), frozenset(folders))
        return self._read[file.url]
