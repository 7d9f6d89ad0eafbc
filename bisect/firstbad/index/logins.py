"""Logging in to an index as uv would, for the requests that firstbad makes itself."""

import base64
import contextlib
import json
import os
import subprocess
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from firstbad.system import processes
from firstbad.system.redact import remember, without_login

_SECONDS_TO_ANSWER = 60


def login_in(address: str) -> str | None:
    """The Authorization header for the credentials in an address."""
    parts = urlsplit(address)
    if not (parts.username or parts.password):
        return None
    return _basic(unquote(parts.username or ""), unquote(parts.password or ""))


def stored_login(address: str, *, keyring: bool) -> str | None:
    """The Authorization header from `uv auth login`, or else from the keyring. netrc needs no help."""
    parts = urlsplit(address)
    if parts.password:
        return None
    helper = ("auth", "helper", "--no-config", "--no-cache", "--protocol", "bazel", "get")
    with contextlib.suppress(ValueError, LookupError):
        answer = json.loads(_ask(find_uv_bin(), *helper, given=json.dumps({"uri": address})))
        header: str = answer["headers"]["Authorization"][0]
        remember(header.split()[-1])
        return header
    if not (keyring and parts.username):
        return None
    user = unquote(parts.username)
    for service in (without_login(address).rstrip("/"), parts.netloc.rpartition("@")[2]):
        if password := _ask("keyring", "get", "--", service, user):
            remember(password)
            return _basic(user, password)
    return None


def _basic(user: str, password: str) -> str:
    token = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
    remember(token)
    return f"Basic {token}"


def _ask(*command: str, given: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            input=given.encode(),
            capture_output=True,
            env=os.environ | processes.mark(),
            timeout=_SECONDS_TO_ANSWER,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).rstrip("\r\n") if done.returncode == 0 else ""
