import sys
from contextlib import ExitStack, closing

import pytest

from firstbad.cases.settings import Settings
from firstbad.envs.recipe import Recipe
from firstbad.envs.resolve import resolve
from firstbad.envs.uv import Uv
from firstbad.index import catalog as catalogs
from firstbad.index.config import find_indexes
from firstbad.store.cache import Cache
from firstbad.store.records import Records
from kit import Index


@pytest.fixture
def another(tmp_path, world):
    """Starts a further index."""
    with ExitStack() as held:
        yield lambda name="another", **shape: held.enter_context(Index(tmp_path / name, **shape))


@pytest.fixture
def listed(world, monkeypatch):
    """The releases of a package, as a search that starts now would see them."""
    monkeypatch.setattr(catalogs, "_PAUSES", ())

    def read(package, **settings):
        with closing(Records(Cache())) as records:
            return catalogs.Catalog(find_indexes(Settings(**settings)), records).releases(package)

    return read


@pytest.fixture
def resolved(world, monkeypatch):
    """The pins for some requirements, as of the end of a day."""
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")

    def pins(*requirements, day=None, held=None, **settings):
        indexes, python = find_indexes(Settings(**settings)), f"3.{sys.version_info.minor}"
        recipe = Recipe(python, indexes, requirements, pins=held or {}, as_of=day and f"{day}T23:59:59Z")
        return resolve(recipe, Uv(Cache(), indexes)).pins

    return pins
