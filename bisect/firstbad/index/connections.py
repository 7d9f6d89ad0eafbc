"""HTTP sessions that trust the certificates and hosts that uv trusts. Slow to import."""

import contextlib
import functools
import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from firstbad.errors import InputError
from firstbad.index.config import Indexes


def open_session(indexes: Indexes, login: str | None) -> requests.Session:
    def log_in(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = login or ""
        return request

    session = requests.Session()
    session.auth = log_in if login else None  # None leaves it to netrc
    session.mount("https://", _LikeUv(indexes))
    return session


class _LikeUv(HTTPAdapter):
    """An adapter that verifies certificates as uv does.

    It decides for each address, since a redirect may lead from an insecure host to another.
    """

    def __init__(self, indexes: Indexes) -> None:
        super().__init__()
        self._indexes = indexes

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        verify = not _is_among(request.url or "", self._indexes.insecure_hosts)
        if not verify:  # the user asked for it
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        options["verify"] = verify
        return super().send(request, *arguments, **options)

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: bool | str, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        named = (os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT"))
        context = _context(*named, system=self._indexes.system_certificates, verify=bool(verify))
        return host, {**pool, "ssl_context": context}

    def cert_verify(self, *arguments: Any) -> None:
        """Do nothing. The context has its certificates; requests would add its own to them."""


@functools.cache
def _context(file: str, folders: str, client: str, *, system: bool, verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if client:
            context.load_cert_chain(client, password="")
    except OSError as error:
        raise InputError(
            f"Cannot use SSL_CLIENT_CERT ({client}): {error}.", "Give one PEM file with certificate and key."
        ) from None
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    # uv reads every file in these folders, where OpenSSL would want them named by their hashes.
    listed = (path for folder in folders.split(os.pathsep) if folder for path in Path(folder).glob("*"))
    for path in {path.resolve() for path in (Path(file), *listed) if os.path.isfile(path)}:  # noqa: PTH113
        with contextlib.suppress(OSError):
            context.load_verify_locations(path)
    if not context.cert_store_stats()["x509"]:
        context.load_default_certs() if system else context.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)
    return context


def _is_among(url: str, hosts: Sequence[str]) -> bool:
    """Tell whether a URL is on one of the hosts. Each of `hosts` is `[SCHEME://]HOST[:PORT]`, or `*`."""
    parts = urlsplit(url)
    spellings = {"*", parts.hostname, f"{parts.hostname}:{parts.port or 443}"}
    return any(host.lower().removeprefix("https://") in spellings for host in hosts)
