"""What an environment would download: announced if that is much, and refused past the user's cap."""

import threading
from collections.abc import Callable

from rich.filesize import decimal

from firstbad.envs.recipe import Recipe, Untestable
from firstbad.index.cpu_builds import as_built
from firstbad.index.releases import Published, find_release
from firstbad.observe.world import World
from firstbad.versions.requirements import from_index

_LARGE = 100e6  # bytes


class Downloads:
    def __init__(self, world: World, cap: int | None, notice: Callable[[str], None]) -> None:
        self._world, self._cap, self._notice = world, cap, notice
        self._had: set[tuple[str, str, str]] = set()  # or on its way
        self._spent = 0
        self._lock = threading.Lock()

    def lacking(self, recipe: Recipe) -> dict[str, Published]:
        """The releases of an exact recipe that are in no cache, by package."""
        world, python = self._world, recipe.python
        versions = as_built(from_index(recipe.versions), recipe.indexes)
        asked = {(name, v, python) for name, v in versions.items()} - self._had
        self._had |= {name for name in asked if world.downloaded(*name)}
        wanted = {name: recipe.versions[name] for name, _, _ in asked - self._had}
        pages = world.catalog.recent_all({name: [v] for name, v in wanted.items()}) if wanted else {}
        return {name: found for name, page in pages.items() if (found := find_release(page, wanted[name]))}

    def admit(self, recipe: Recipe) -> None:
        """Check the download size of an exact recipe before it is installed. Raises `Untestable`."""
        with self._lock:
            sizes = {name: release.size(recipe.python) for name, release in self.lacking(recipe).items()}
            if size := sum(sizes.values()):
                largest = max(sizes, key=sizes.__getitem__)
                what = f"{decimal(size)} for {largest} {recipe.versions[largest]}"
                what += f" and {len(sizes) - 1} more" * (len(sizes) > 1)
                if self._cap is not None and self._spent + size > self._cap:
                    raise Untestable(f"needs {what}, which is more than --max-download leaves")
                if size >= _LARGE:
                    self._notice(f"Downloading {what}.{' --max-download sets a cap.' * (self._cap is None)}")
            self._spent += size
            versions = as_built(recipe.versions, recipe.indexes)
            self._had |= {(name, version, recipe.python) for name, version in versions.items()}
