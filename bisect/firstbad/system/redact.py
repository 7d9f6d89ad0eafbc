"""Keeping credentials out of everything that is shown or stored."""

import base64
import os
import re
from urllib.parse import unquote, urlsplit

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"`)]+")
_SECRET_NAME = re.compile(r"(?i)(token|password|passwd|secret|(api|access|secret|private)_?key)$")
_SHORTEST = 6  # a shorter secret would blank out innocent words
_secrets: set[str] = set()


def remember(secret: str | None) -> None:
    """Hide this text from now on, wherever it turns up."""
    if secret and len(secret) >= _SHORTEST:
        _secrets.update((secret, unquote(secret)))


def remember_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    if "http" in parts.scheme and (parts.username or parts.password):
        remember(parts.password or parts.username)
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        remember(base64.b64encode(os.fsencode(login)).decode())


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def redact(text: str) -> str:
    inherited = {value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST}
    for secret in sorted(_secrets | inherited, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _QUERY.sub(r"\1***", without_login(text))


def without_login(text: str) -> str:
    """Addresses without their `USER:PASSWORD@`. Unlike `redact`, it never varies, so it suits keys."""
    return _USERINFO.sub("", text)
