"""Reading the indexes' lists of releases."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from packaging.version import Version

from firstbad.errors import InputError, OutsideError
from firstbad.history.releases import File, Published, as_version
from firstbad.indexes import Indexes
from firstbad.moments import moment
from firstbad.processes import check_cancelled
from firstbad.redact import redact
from firstbad.store.cache import digest
from firstbad.store.records import Records

RECENT_SECONDS = 600  # as long as the public index lets its own pages be cached
_PAUSES = (0.2, 0.6, 2.0)
_PASSING_TROUBLE = (408, 429, 500, 502, 503, 504)
_SECONDS_TO_ANSWER = 30


class Catalog:
    def __init__(self, indexes: Indexes, records: Records) -> None:
        self._indexes = indexes
        self._records = records
        self._read: dict[str, list[Published]] = {}

    def releases(self, package: str) -> list[Published]:
        """In version order, from the first index that has the package, as in uv. Empty if none has it."""
        if package not in self._read:
            self._read[package] = self._stored(package) if self._indexes.offline else self._fetch(package)
        return self._read[package]

    def recent(self, package: str, needed: Iterable[str]) -> list[Published]:
        """Like `releases`, for questions about the past: a list read minutes ago will do if it has these."""
        stored = self._records.get("page", self._key(package), list[Published], max_age=RECENT_SECONDS)
        if stored and set(map(as_version, needed)) <= {release.number for release in stored}:
            return self._read.get(package, stored)
        return self.releases(package)

    def require(self, package: str) -> list[Published]:
        if releases := self.releases(package):
            return releases
        raise InputError(
            f"No index has a package named {package}.", "Check the spelling, or name its index with --index."
        )

    def read_all(self, packages: Iterable[str]) -> dict[str, list[Published]]:
        names = list(packages)
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(names, pool.map(self.releases, names), strict=True))

    def _key(self, package: str) -> str:
        return digest(self._indexes.key, package)

    def _stored(self, package: str) -> list[Published]:
        stored = self._records.get("page", self._key(package), list[Published])
        if stored is None:
            raise OutsideError(
                f"The cache does not list {package}'s releases.", "Run it once without --offline."
            )
        return stored

    def _fetch(self, package: str) -> list[Published]:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

        addresses = (*self._indexes.extra, self._indexes.default or PYPI_SIMPLE_ENDPOINT)
        releases = next(filter(None, (_read_page(address, package) for address in addresses)), [])
        self._records.put("page", self._key(package), releases)
        return releases


def _read_page(address: str, package: str) -> list[Published]:
    import pypi_simple
    import requests

    for pause in (*_PAUSES, None):
        check_cancelled()
        try:
            with pypi_simple.PyPISimple(address) as client:
                page = client.get_project_page(package, timeout=_SECONDS_TO_ANSWER)
            break
        except pypi_simple.NoSuchProjectError:
            return []
        except (requests.RequestException, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            answer = getattr(error, "response", None)
            status = answer.status_code if answer is not None else None
            if pause is None or status not in (None, *_PASSING_TROUBLE):
                raise _failure(address, package, status, error) from None
            with contextlib.suppress(ValueError):
                pause = min(float(answer.headers.get("Retry-After", "")), 30) if answer is not None else pause
            time.sleep(max(pause, 0))
    files: dict[Version, list[File]] = defaultdict(list)
    for each in page.packages:
        if each.package_type in ("wheel", "sdist") and (number := as_version(each.version or "")):
            uploaded = moment(each.upload_time) if each.upload_time else None
            files[number].append(
                File(each.filename, uploaded, each.is_yanked, each.size or 0, each.requires_python or "")
            )
    return [Published(str(number), tuple(files[number])) for number in sorted(files)]


def _failure(address: str, package: str, status: int | None, error: Exception) -> OutsideError:
    what = f"answered {status}" if status else f"gave no usable answer ({type(error).__name__})"
    advice = (
        "Give it credentials as for uv: in its address, in ~/.netrc, or in UV_INDEX_<NAME>_PASSWORD."
        if status in (401, 403)
        else "Run the same command again later; it continues where it stopped."
    )
    return OutsideError(f"The index {redact(address)} {what} when asked for {package}.", advice)
