"""A name on an index is anybody's: only a package's files say what it provides."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from firstbad.cases.case import Case
from firstbad.cases.imports import imports_of
from firstbad.cases.settings import Settings
from firstbad.index.catalog import Catalog
from firstbad.index.config import find_indexes
from firstbad.index.providers import find_providers
from firstbad.index.wheels import Wheels
from firstbad.store.cache import Cache
from firstbad.store.records import Records


@pytest.fixture
def find(world, index):
    def find(source, packages, *, offline=False, declared=()):
        for release, files in packages.items():
            name, _, version = release.partition("==")
            index.publish(name, version or "1.0", dict.fromkeys(files.split(), ""))
        imports = imports_of(Case("case", Path(os.devnull), Settings(), source=source))
        with closing(Records(Cache())) as records:
            catalog = Catalog(find_indexes(Settings(offline=offline)), records)
            wheels = Wheels(catalog, records, offline=offline)
            found = find_providers(imports, catalog, wheels, declared=declared, offline=offline)
        return " ".join(found.packages), " ".join(found.left)

    return find


def test_a_namesake_that_lacks_the_module_is_not_installed(find):
    packages = {
        "acme": "acme/__init__.py",
        "utils": "other/utils.py",
        "fast": "fast.abi3.so",
        "data": "data/x",
    }
    assert find("import acme, utils, fast, data, nowhere, os", packages) == (
        "acme fast",
        "data nowhere utils",
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from opentelemetry import trace", "opentelemetry-api"),
        ("from opentelemetry.sdk._logs import Removed", "opentelemetry-sdk"),
        ("from opentelemetry.sdk._removed import Thing", "opentelemetry-sdk"),
        ("from google import protobuf", "protobuf"),
        ("from google.cloud import storage", "google-cloud-storage"),
        ("from sky.watch.export import Exporter", "sky-watch-export"),
        ("import sky.watch", "sky-watch"),
    ],
)
def test_a_namespace_is_followed_to_the_package_that_has_the_module(find, source, expected):
    packages = {
        "opentelemetry-api": "opentelemetry/trace/__init__.py",
        "opentelemetry-sdk": "opentelemetry/sdk/_logs/__init__.py",
        "google": "search/__init__.py",
        "protobuf": "google/protobuf/__init__.py",
        "google-cloud-storage": "google/cloud/storage/__init__.py",
        "sky-watch": "sky/watch/__init__.py",
        "sky-watch-export": "sky/watch/export/__init__.py",
    }
    assert find(source, packages) == (expected, "")


def test_a_submodule_never_brings_in_a_strangers_package(find):
    packages = {
        "acme": "acme/__init__.py acme/sums.py",
        "acme-sums": "acme/sums.py",
        "acme-lazy": "acme/lazy.py",
    }
    assert find("import acme.sums, acme.gone\nfrom acme import lazy", packages) == ("acme", "")
    assert find("import acme.lazy", {}) == ("", "acme.lazy")


def test_a_module_that_was_removed_is_found_in_an_older_release(find):
    packages = {"setuptools==1": "pkg_resources/__init__.py", "setuptools==2": "setuptools/__init__.py"}
    assert find("import pkg_resources", packages) == ("setuptools", "")


def test_what_is_declared_needs_no_guess(find):
    packages = {"acme-tools": "tools/__init__.py", "tools": "tools/__init__.py", "more": "more.py"}
    assert find("import tools.x, own.y, more", packages, declared=["acme-tools", "own"]) == ("more", "")


def test_offline_the_name_will_do(find):
    assert find("import yaml", {}, offline=True) == ("pyyaml", "")
