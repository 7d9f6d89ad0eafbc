"""Reading the indexes' lists of releases."""

import functools
import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urlsplit

from packaging.version import Version

from firstbad.errors import InputError, OutsideError
from firstbad.history.releases import File, Published, as_version
from firstbad.indexes import Indexes
from firstbad.logins import login_in, stored_login
from firstbad.moments import moment
from firstbad.processes import abandonable, cancellable, pause
from firstbad.redact import redact, without_login
from firstbad.store.cache import digest
from firstbad.store.records import Records

if TYPE_CHECKING:
    from pypi_simple import ProjectPage
    from requests import PreparedRequest, Session

RECENT_SECONDS = 600  # as long as the public index lets its own pages be cached
_PAUSES = (0.2, 0.6, 2.0)
_PASSING_TROUBLE = (408, 429, 500, 502, 503, 504)
_MAYBE_LOGIN = (401, 403, 404)  # some indexes hide private packages from strangers
_SECONDS_TO_ANSWER = 30


class Catalog:
    def __init__(self, indexes: Indexes, records: Records) -> None:
        self._indexes = indexes
        self._records = records
        self._read: dict[str, list[Published]] = {}
        self._stored_logins: dict[str, str | None] = {}  # by index, once looked up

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
            f"No index has a package named {package}.",
            "Check the spelling, or give its index with --index or its clone with --repo.",
        )

    def read_all(self, packages: Iterable[str]) -> dict[str, list[Published]]:
        names, stop = list(packages), threading.Event()

        def read(package: str) -> list[Published]:
            with cancellable(stop):
                return self.releases(package)

        with ThreadPoolExecutor(8) as pool:
            try:
                pages = pool.map(read, names)
                return abandonable(lambda: dict(zip(names, pages, strict=True)))
            finally:
                stop.set()

    def session(self, url: str) -> "Session":
        """A new session for a file's address, logged in if an index on the same server has credentials."""
        configured = filter(None, (*self._indexes.extra, self._indexes.default))
        index = next((address for address in configured if _server(address) == _server(url)), None)
        if index:
            self._look_up_login(index)
        return _session(self._login(index) if index else None)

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
        releases = next(filter(None, (self._read_page(address, package) for address in addresses)), [])
        self._records.put("page", self._key(package), releases)
        return releases

    def _read_page(self, address: str, package: str) -> list[Published]:
        import pypi_simple
        import requests

        pauses = list(_PAUSES)
        while True:
            login = self._login(address)
            try:
                return _releases_on(abandonable(functools.partial(_get, address, package, login)))
            except (
                OSError,
                ValueError,
                pypi_simple.NoSuchProjectError,
                pypi_simple.UnsupportedRepoVersionError,
            ) as error:
                answer = error.response if isinstance(error, requests.RequestException) else None
                missing = isinstance(error, pypi_simple.NoSuchProjectError)
                status = 404 if missing else None if answer is None else answer.status_code
                if status in _MAYBE_LOGIN and self._look_up_login(address) not in (None, login):
                    continue
                # As in uv: PyTorch's indexes answer 403 for whatever they do not have.
                if missing or (status == 403 and ".pytorch." in _server(address)):
                    return []
                if not pauses or status not in (None, *_PASSING_TROUBLE):
                    raise _failure(address, package, status, error) from None
                asked, usual = "" if answer is None else answer.headers.get("Retry-After", ""), pauses.pop(0)
                pause(min(float(asked), _SECONDS_TO_ANSWER) if asked.isdecimal() else usual)

    def _login(self, address: str) -> str | None:
        return self._stored_logins.get(address) or login_in(address)

    def _look_up_login(self, address: str) -> str | None:
        if address not in self._stored_logins:
            keyring = self._indexes.keyring
            self._stored_logins[address] = abandonable(lambda: stored_login(address, keyring=keyring))
        return self._stored_logins[address]


def _server(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or {'http': 80, 'https': 443}.get(parts.scheme)}"


def _session(login: str | None) -> "Session":
    import requests

    def log_in(request: "PreparedRequest") -> "PreparedRequest":
        request.headers["Authorization"] = login or ""
        return request

    session = requests.Session()
    session.auth = log_in if login else None  # None leaves it to netrc
    if bundle := os.environ.get("SSL_CERT_FILE"):  # where uv looks for a company's certificates
        session.verify = bundle
    return session


def _get(address: str, package: str, login: str | None) -> "ProjectPage":
    from pypi_simple import PyPISimple

    with PyPISimple(without_login(address), session=_session(login)) as client:
        return client.get_project_page(package, timeout=_SECONDS_TO_ANSWER)


def _releases_on(page: "ProjectPage") -> list[Published]:
    files: dict[Version, list[File]] = defaultdict(list)
    for each in page.packages:
        if each.package_type in ("wheel", "sdist") and (number := as_version(each.version or "")):
            uploaded = moment(each.upload_time) if each.upload_time else None
            url = without_login(urldefrag(each.url).url)
            files[number].append(
                File(each.filename, uploaded, each.is_yanked, each.size or 0, each.requires_python or "", url)
            )
    return [Published(str(number), tuple(files[number])) for number in sorted(files)]


def _failure(address: str, package: str, status: int | None, error: Exception) -> OutsideError:
    what = f"answered {status}" if status else f"gave no usable answer ({type(error).__name__})"
    advice = (
        "Give it credentials as for uv: uv auth login, ~/.netrc, UV_INDEX_<NAME>_PASSWORD, or in its address."
        if status in (401, 403)
        else "Run the same command again later; it continues where it stopped."
    )
    return OutsideError(f"The index {redact(address)} {what} when asked for {package}.", advice)
