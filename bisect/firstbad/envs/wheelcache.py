"""The wheels that uv has unpacked: in firstbad's cache, and in the user's own, which is only ever read."""

import contextlib
import functools
import glob
import os
import shutil
from collections.abc import Iterator, Mapping
from email.parser import HeaderParser
from pathlib import Path

from firstbad.envs.uv import UV
from firstbad.index.releases import Availability, File
from firstbad.store.cache import Cache
from firstbad.system import processes


def is_downloaded(cache: Cache, name: str, version: str, python: str) -> bool:
    """Whether a release's wheel can be had without the network."""
    own = cache.root / "uv"
    return any(_wheels(own, name, version, python)) or any(_usable_wheels(own, name, version, python))


def take_from_user(cache: Cache, pins: Mapping[str, str], python: str) -> None:
    """Copy the wheels that only the user's cache has. Links would let a script write into that."""
    own = cache.root / "uv"
    for name, version in pins.items():
        if any(_wheels(own, name, version, python)):
            continue
        for root, pointer in _usable_wheels(own, name, version, python):
            with contextlib.suppress(OSError), cache.scratch() as folder:  # then uv downloads it
                archive, link = pointer.resolve(), own / pointer.relative_to(root)
                shutil.copytree(archive, folder / "archive", symlinks=True)
                with cache.lock("uv", shared=True):
                    (own / archive.parent.name).mkdir(exist_ok=True)
                    target = (folder / "archive").rename(own / archive.parent.name / archive.name)
                    link.parent.mkdir(exist_ok=True)
                    link.unlink(missing_ok=True)
                    link.symlink_to(os.path.relpath(target, link.parent))
                    Path(shutil.copy(f"{pointer}.http", folder)).replace(f"{link}.http")


def _usable_wheels(own: Path, name: str, version: str, python: str) -> Iterator[tuple[Path, Path]]:
    """Find the wheels that our uv would use: resolving has made a folder for the same index and format."""
    root = _users_cache(os.environ.get("UV_CACHE_DIR"))
    for pointer in _wheels(root, name, version, python) if root else ():
        if root and (own / pointer.relative_to(root)).parent.parent.is_dir():
            yield root, pointer


def _wheels(root: Path, name: str, version: str, python: str) -> Iterator[Path]:
    """uv's links to the unpacked wheels of a release that fit. A long link's name lacks the tags."""
    for index in (*root.glob("wheels-v*/pypi"), *root.glob("wheels-v*/index/*")):
        for record in (index / name).glob(f"{glob.escape(version)}-*.http"):
            for about in record.with_suffix("").glob("*.dist-info/WHEEL"):
                tags = HeaderParser().parsestr(about.read_text(errors="replace")).get_all("Tag", [])
                if any(
                    File(f"{name}-{version}-{tag.strip()}.whl").fit(python) == Availability.WHEEL
                    for tag in tags
                ):
                    yield record.with_suffix("")


@functools.cache
def _users_cache(named: str | None) -> Path | None:
    """Return the user's own uv cache. uv is asked, since a configuration file may name it too."""
    if named:
        return Path(named).absolute()
    answer = processes.call([UV, "cache", "dir", "--color=never"], os.environ, Path("/"))
    return Path(answer.output.splitlines()[-1]) if answer.code == 0 else None
