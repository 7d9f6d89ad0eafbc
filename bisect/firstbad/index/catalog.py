"""Reading the indexes' lists of releases."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from firstbad.errors import InputError, OutsideError
from firstbad.index.config import FIRST_INDEX, TRUST_ADVICE, Indexes
from firstbad.index.logins import login_in, stored_login
from firstbad.index.pages import releases_on
from firstbad.index.pytorch import backend_indexes, is_pytorchs
from firstbad.index.releases import Published, as_version, dated_by
from firstbad.store.cache import digest
from firstbad.store.records import Records
from firstbad.system.processes import abandonable, cancellable, pause
from firstbad.system.redact import redact, without_login

if TYPE_CHECKING:
    from requests import Session

RECENT_SECONDS = 600  # as long as the public index lets its own pages be cached
_PAUSES = (0.2, 0.6, 2.0)
_RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
_REFUSED = (401, 403)
_MAYBE_LOGIN = (*_REFUSED, 404)  # some indexes hide private packages from anonymous users
_SECONDS_TO_ANSWER = 30


class _RefusedError(OutsideError):
    pass


class Catalog:
    def __init__(self, indexes: Indexes, records: Records) -> None:
        self._indexes = indexes
        self._records = records
        self._read: dict[str, list[Published]] = {}
        self._stored_logins: dict[str, str | None] = {}  # by index, once looked up

    def releases(self, package: str) -> list[Published]:
        """Return a package's releases, if any, in version order, from the indexes that uv would use."""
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
        return _for_each(list(packages), self.releases)

    def recent_all(self, needed: Mapping[str, Sequence[str]]) -> dict[str, list[Published]]:
        """`recent` for many packages. Offline, one that the cache does not list has no releases."""

        def read(package: str) -> list[Published]:
            if self._indexes.offline:
                return self._records.get("page", self._key(package), list[Published]) or []
            return self.recent(package, needed[package])

        return _for_each(list(needed), read)

    def session(self, url: str) -> "Session":
        """A new session for a file's address, logged in if an index on the same server has credentials."""
        from firstbad.index.connections import open_session  # slow to import

        configured = filter(None, (*self._indexes.extra, self._indexes.default))
        index = next((address for address in configured if _server(address) == _server(url)), None)
        if index:
            self._look_up_login(index)
        return open_session(self._indexes, self._login(index) if index else None)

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
        indexes = self._indexes
        usual = indexes.addresses
        backend = backend_indexes(indexes.torch_backend, package) if indexes.torch_backend else ()
        releases, others = self._read_pages(backend or usual, package), []
        # PyTorch's files have no upload time, or that of a later copy. Its releases are elsewhere too.
        if any(is_pytorchs(release.files[0].url) for release in releases):
            with contextlib.suppress(OutsideError):
                others = self._read_pages([url for url in usual if not is_pytorchs(url)], package)
        releases = dated_by(releases, others)
        self._records.put("page", self._key(package), releases)
        return releases

    def _read_pages(self, addresses: Sequence[str], package: str) -> list[Published]:
        """Read a package's releases from the indexes.

        As in uv, the first index that has the package decides, or else the first that has each version.
        """
        first_only = self._indexes.strategy == FIRST_INDEX
        found: dict[Version, Published] = {}
        refusal = None
        for address in addresses:
            try:
                found = {release.number: release for release in self._read_page(address, package)} | found
            except _RefusedError as error:
                if first_only:
                    raise
                refusal = refusal or error
            if found and first_only:
                break
        if refusal and not found:
            raise refusal
        return [found[number] for number in sorted(found)]

    def _read_page(self, address: str, package: str) -> list[Published]:
        import requests
        from pypi_simple import UnsupportedRepoVersionError

        pauses = list(_PAUSES)
        while True:
            login = self._login(address)
            try:
                return abandonable(functools.partial(self._get, address, package, login))
            except (OSError, ValueError, UnsupportedRepoVersionError) as error:
                if problem := _certificate_problem(error):
                    cause = f"The certificate of the index {redact(address)} is not trusted: {problem}."
                    raise OutsideError(cause, TRUST_ADVICE) from None
                answer = error.response if isinstance(error, requests.RequestException) else None
                status = None if answer is None else answer.status_code
                if status in _MAYBE_LOGIN and self._look_up_login(address) not in (None, login):
                    continue
                if self._means_absent(address, status):
                    return []
                if not pauses or status not in (None, *_RETRY_STATUSES):
                    raise _failure(address, package, status, error) from None
                asked, usual = "" if answer is None else answer.headers.get("Retry-After", ""), pauses.pop(0)
                pause(min(float(asked), _SECONDS_TO_ANSWER) if asked.isdecimal() else usual)

    def _get(self, address: str, package: str, login: str | None) -> list[Published]:
        from pypi_simple import ACCEPT_JSON_PREFERRED

        from firstbad.index.connections import open_session

        url = f"{without_login(address).rstrip('/')}/{canonicalize_name(package)}/"
        with open_session(self._indexes, login) as session:
            page = session.get(url, headers={"Accept": ACCEPT_JSON_PREFERRED}, timeout=_SECONDS_TO_ANSWER)
        page.raise_for_status()
        return releases_on(page, package)

    def _means_absent(self, address: str, status: int | None) -> bool:
        """Tell whether an HTTP status means that the index lacks the package.

        As in uv: PyTorch's indexes answer 403 for whatever they do not have.
        """
        ignored = (without_login(address), status) in self._indexes.ignored
        return status == 404 or ignored or (status == 403 and is_pytorchs(address))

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


def _for_each(packages: list[str], read: Callable[[str], list[Published]]) -> dict[str, list[Published]]:
    stop = threading.Event()

    def task(package: str) -> list[Published]:
        with cancellable(stop):
            return read(package)

    with ThreadPoolExecutor(8) as pool:
        try:
            pages = pool.map(task, packages)
            return abandonable(lambda: dict(zip(packages, pages, strict=True)))
        finally:
            stop.set()


def _certificate_problem(error: BaseException | None) -> str | None:
    import ssl

    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message.rstrip(".")
    return _certificate_problem(error.__cause__ or error.__context__) if error else None


def _failure(address: str, package: str, status: int | None, error: Exception) -> OutsideError:
    what = f"answered {status}" if status else f"gave no usable answer ({type(error).__name__})"
    cause = f"The index {redact(address)} {what} when asked for {package}."
    if status in _REFUSED:
        ways = "uv auth login, ~/.netrc, UV_INDEX_<NAME>_PASSWORD, or in its address"
        return _RefusedError(cause, f"Give it credentials as for uv: {ways}.")
    return OutsideError(cause, "Run the same command again later; it continues where it stopped.")
