"""Reading a few files of a release without installing it, and where possible without downloading it."""

import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING

from firstbad.errors import OutsideError
from firstbad.index.catalog import Catalog
from firstbad.index.releases import File, Published
from firstbad.store.cache import digest
from firstbad.store.records import Records

if TYPE_CHECKING:
    import requests

METADATA = "METADATA"  # stands for the release's own metadata file
LISTING = "LISTING"  # stands for the paths of all its files, one on each line

SMALL = 4 * 2**20  # bytes; no larger file in an archive is unpacked
_SECONDS_TO_ANSWER = 30
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA|[^/]+/PKG-INFO")

Archive = Mapping[str, Callable[[], bytes]]  # path -> how to read it


class TooLargeError(OutsideError):
    """An archive that cannot be read in parts, and is not worth downloading."""


class Wheels:
    def __init__(self, catalog: Catalog, records: Records, *, offline: bool, most: int = SMALL) -> None:
        # An archive of up to `most` bytes is downloaded whole if it cannot be read in parts.
        self._most = most
        self._catalog = catalog
        self._records = records
        self._offline = offline

    def read(self, release: Published, paths: Sequence[str]) -> dict[str, bytes]:
        """The contents by installed path; empty for a path that the release lacks."""
        file = smallest_wheel(release)
        keys = {path: digest(file.url, file.name, file.size, path) for path in paths}
        stored = {path: self._records.get("member", key, bytes) for path, key in keys.items()}
        found = {path: zlib.decompress(data) for path, data in stored.items() if data}
        if missing := [path for path in paths if path not in found]:
            for path, data in self._fetch(file, missing).items():
                self._records.put("member", keys[path], zlib.compress(data))
                found[path] = data
        return found

    def _fetch(self, file: File, paths: Sequence[str]) -> dict[str, bytes]:
        import remotezip  # type: ignore[import-untyped]
        import urllib3

        if self._offline:
            raise OutsideError(f"{file.name} is not in the cache.")
        damaged = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError, RuntimeError)
        try:
            with self._catalog.session(file.url) as session, ExitStack() as held:
                # remotezip leaves open any answer that it refuses.
                session.hooks["response"].append(lambda answer, **_: held.enter_context(answer))
                archive = held.enter_context(_opened(file, session, self._most))
                return {path: _member(archive, path, file.name.endswith(".whl")) for path in paths}
        except (OSError, remotezip.RemoteZipError, urllib3.exceptions.HTTPError, *damaged) as error:
            raise OutsideError(f"{file.name} could not be read ({type(error).__name__}).") from None


def smallest_wheel(release: Published) -> File:
    """Return a release's smallest wheel, or else its smallest file.

    A release's wheels all hold the same Python files, and the smallest has the shortest directory.
    """
    return min(release.files, key=lambda file: (not file.name.endswith(".whl"), file.size))


@contextmanager
def _opened(file: File, session: "requests.Session", most: int) -> Iterator[Archive]:
    import remotezip

    with tempfile.TemporaryFile() as whole:
        if not file.name.endswith((".whl", ".zip")):
            with tarfile.open(fileobj=_download(file, session, whole, most)) as tar:
                yield {
                    member.name: stream.read if member.size <= SMALL else bytes
                    for member in tar
                    if member.isfile() and (stream := tar.extractfile(member))
                }
            return
        archive: zipfile.ZipFile
        try:
            # Some hosts refuse a range that counts from the end.
            archive = remotezip.RemoteZip(
                file.url, session=session, timeout=_SECONDS_TO_ANSWER, support_suffix_range=False
            )
        except (remotezip.RemoteZipError, zipfile.BadZipFile):
            archive = zipfile.ZipFile(_download(file, session, whole, most))
        with archive:
            yield {
                member.filename: partial(archive.read, member) if member.file_size <= SMALL else bytes
                for member in archive.infolist()
            }


def _download(file: File, session: "requests.Session", data: IO[bytes], most: int) -> IO[bytes]:
    too_large = TooLargeError(f"{file.name} cannot be read in parts, and is too large to download.")
    if file.size > most:
        raise too_large
    with session.get(file.url, stream=True, timeout=_SECONDS_TO_ANSWER) as answer:
        answer.raise_for_status()
        for chunk in answer.iter_content(2**16):
            data.write(chunk)
            if data.tell() > most:  # some indexes give no sizes
                raise too_large
    data.seek(0)
    return data


def _member(archive: Archive, path: str, wheel: bool) -> bytes:
    if path == LISTING:
        return "\n".join(archive).encode(errors="replace")
    if path == METADATA:
        names = [name for name in archive if _METADATA.fullmatch(name)]
    else:
        folder = r"([^/]+\.data/\w+lib/)?" if wheel else r"[^/]+/(\w+/)?"
        names = [name for name in archive if name.endswith(path) and re.fullmatch(folder, name[: -len(path)])]
    return archive[min(names, key=len)]() if names else b""
