"""Ends that are already on this machine: an environment's folder, or an interpreter. Neither is changed."""

import importlib.metadata
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from firstbad.cases.text import read_text
from firstbad.errors import InputError
from firstbad.pinned import Pinned
from firstbad.pinned.entries import SkipReason
from firstbad.system.redact import without_login
from firstbad.versions.pythons import OLDEST, minor

_INTERPRETER = re.compile(r"(?:.*/)?c?python ?(\d\.\d+)(?:\.\d+)?", re.IGNORECASE)
_SITES = ("lib/python3.*/site-packages", "lib64/python3.*/site-packages")


def interpreter_named(end: str) -> str | None:
    """The X.Y in `python3.11` or `/usr/bin/python3.11`."""
    found = _INTERPRETER.fullmatch(end.strip())
    if found and (not found[1].startswith("3.") or minor(found[1]) < OLDEST):
        raise InputError(f"{end} is too old.", f"An end may be Python 3.{OLDEST} or later.")
    return found and found[1]


def environment_named(end: str, folder: Path) -> Path | None:
    """The folder of the environment that an end names. A virtual one may be named by its `bin/python` too."""
    path = folder / os.path.expanduser(end)  # noqa: PTH111 - pathlib raises on an unknown user
    if path.parent.name == "bin" and path.name.startswith("python"):
        return path.parent.parent if os.path.exists(path.parent.parent / "pyvenv.cfg") else None  # noqa: PTH110
    if not os.path.isdir(path):  # noqa: PTH112 - pathlib raises on a name that is too long
        return None
    return path if (path / "pyvenv.cfg").exists() or any(path.glob(_SITES[0])) else None


def is_ordinary(prefix: Path) -> bool:
    """Whether an environment is CPython's with its GIL, and laid out as on Linux."""
    return any(_sites(prefix))


def read_environment(prefix: Path) -> Pinned:
    """What is installed under a prefix. Nothing in it is run, so its interpreter may be long gone."""
    sites = list(_sites(prefix))
    if not sites:
        raise InputError(
            f"{prefix} has no lib/python3.X/site-packages.", "Give the folder of a CPython environment."
        )
    pins: dict[str, str] = {}
    skipped: dict[str, SkipReason] = {}
    local: dict[str, str] = {}
    for distribution in importlib.metadata.distributions(path=list(map(str, sites))):
        try:
            name = canonicalize_name(distribution.metadata.get_all("Name", [""])[0], validate=True)
            version = _pin(distribution)
        except (OSError, ValueError, LookupError, TypeError):
            continue  # what an interrupted install left behind
        if isinstance(version, SkipReason):
            skipped.setdefault(name, version)
            local.setdefault(name, str(_path_of(_origin(distribution)["url"])))
        elif name not in skipped:
            pins.setdefault(name, version)
    remarks = tuple(f"{name} {why}, so it was left out." for name, why in sorted(skipped.items()))
    python = re.findall(r"3\.\d+", sites[0].parent.name)[0]
    return Pinned(dict(sorted(pins.items())), remarks, python, local=_egg_links(sites) | local)


def distributions_named(prefix: Path, names: Iterable[str]) -> Iterator[importlib.metadata.Distribution]:
    path = list(map(str, _sites(prefix)))
    for name in names:
        yield from itertools.islice(importlib.metadata.distributions(name=name, path=path), 1)


def _egg_links(sites: list[Path]) -> dict[str, str]:
    """The editable installs of `setup.py develop`, which leave no metadata in the environment."""
    links = (link for site in sites for link in site.glob("*.egg-link"))
    return {canonicalize_name(link.stem): str(Path(*read_text(link).split("\n")[:2])) for link in links}


def _sites(prefix: Path) -> Iterator[Path]:
    """Yield a prefix's site-packages folders, in the order of `sys.path`."""
    file = prefix / "pyvenv.cfg"
    config = dict(re.findall(r"(?m)^([\w-]+) *= *(.*\S)", read_text(file) if file.exists() else ""))
    # An environment that was made again with another Python keeps the old one's folder.
    python = "".join(re.findall(r"^3\.\d+", config.get("version") or config.get("version_info", ""))) or "3.*"
    shared = config.get("include-system-site-packages", "").lower() == "true" and "home" in config
    for root in [prefix, *([Path(config["home"]).parent] if shared else [])]:
        found = (site for pattern in _SITES for site in sorted(root.glob(pattern.replace("3.*", python))))
        # conda links 3.1 to 3.10, and a free-threaded Python has 3.13t.
        yield from (site for site in found if not site.parent.is_symlink() and site.parent.name[-1].isdigit())


def _origin(distribution: importlib.metadata.Distribution) -> Any:
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def _path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


def _pin(distribution: importlib.metadata.Distribution) -> str | SkipReason:
    match _origin(distribution):
        case {"url": str(url), "vcs_info": {"vcs": "git", "commit_id": str(commit)}} as origin:
            within = f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""
            return f"@ git+{without_login(url) if url.startswith('http') else url}@{commit}{within}"
        case {"url": str(), "dir_info": {"editable": True}}:
            return SkipReason.EDITABLE
        # conda's packages name the folder that they were built in, which is on no user's machine.
        case {"url": str(url)} if url.startswith("file:") and _path_of(url).exists():
            return SkipReason.LOCAL
    return str(distribution.metadata.get_all("Version", [])[0])
