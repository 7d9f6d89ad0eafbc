"""Which package indexes to use: those given, then those that uv is configured with."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from firstbad.errors import InputError
from firstbad.redact import redact, remember, remember_url
from firstbad.settings import Settings


@dataclass(frozen=True)
class Indexes:
    extra: tuple[str, ...] = ()  # tried first, in order; with their credentials
    default: str | None = None  # None: the public index
    torch_backend: str | None = None
    offline: bool = False
    keyring: bool = False

    @property
    def key(self) -> str:
        return redact(f"{self.extra} {self.default} {self.torch_backend}")


def find_indexes(settings: Settings) -> Indexes:
    """uv itself runs without its configuration, whose overrides and cutoffs would leak into a search."""
    config = _uv_config()
    tables = [table for table in config.get("index", []) if "url" in table and not table.get("explicit")]
    listed = {True: list[str](), False: list[str]()}
    for table in tables:
        listed[bool(table.get("default"))].append(f"{table.get('name', 'unnamed')}={table['url']}")
    extra = [
        *settings.index,
        *os.environ.get("UV_INDEX", "").split(),
        *os.environ.get("UV_EXTRA_INDEX_URL", "").split(),
        *listed[False],
        *config.get("extra-index-url", []),
    ]
    defaults = [os.environ.get("UV_DEFAULT_INDEX"), os.environ.get("UV_INDEX_URL"), *listed[True]]
    default = next(filter(None, [*defaults, config.get("index-url")]), None)
    return Indexes(
        extra=tuple(dict.fromkeys(map(_address, extra))),
        default=default and _address(default),
        torch_backend=settings.torch_backend,
        offline=settings.offline,
        keyring=os.environ.get("UV_KEYRING_PROVIDER", config.get("keyring-provider")) == "subprocess",
    )


def _address(entry: str) -> str:
    """The URL in uv's `[NAME=]URL`, with the credentials that the environment holds for NAME."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", entry)
    url = named[2] if named else entry
    remember_url(url)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise InputError(
            f"The index {redact(url)} is not an http(s) address.",
            "Give the address of a simple index. To use a folder, serve it with python -m http.server.",
        )
    if named and not parts.username:
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", named[1]).upper()
        user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        remember(password)
        if user or password:
            login = f"{quote(user, safe='')}:{quote(password, safe='')}"
            url = parts._replace(netloc=f"{login}@{parts.netloc}").geturl()
    return url.rstrip("/") + "/"


def _uv_config() -> dict[str, Any]:
    """The user's uv.toml, or else the system's. A project's own is for that project alone."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = os.environ.get("UV_CONFIG_FILE")
    paths = [Path(named)] if named else [home / "uv" / "uv.toml", Path("/etc/uv/uv.toml")]
    for path in filter(Path.is_file, paths):
        try:
            config = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read uv's settings in {path}: {error}.", "Correct that file.") from None
        return config | dict(config.get("pip", {}))
    return {}
