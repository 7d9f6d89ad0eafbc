"""Which package indexes to use: those given, then those that uv is configured with."""

import configparser
import contextlib
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from firstbad.cases.settings import Settings
from firstbad.errors import InputError
from firstbad.system import processes
from firstbad.system.redact import remember, remember_url, without_login

_PIP_KEY = re.compile(r"(extra[-_])?index[-_]url")
# How to reach an index is inherited. What to resolve (UV_OVERRIDE, UV_EXCLUDE_NEWER, ...) is not.
_INHERITED = re.compile(
    r"UV_(HTTP_.*|CREDENTIALS_DIR|CONCURRENT_.*|CUDA_DRIVER_VERSION|AMD_GPU_ARCHITECTURE"
    r"|PYTHON_(DOWNLOADS.*|INSTALL_(DIR|MIRROR)))"
)
TRUST_ADVICE = (
    "Name its authority's certificate in SSL_CERT_FILE or SSL_CERT_DIR, or the host in UV_INSECURE_HOST."
)
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
FIRST_INDEX = "first-index"
_STRATEGIES = (FIRST_INDEX, "unsafe-first-match", "unsafe-best-match")


@dataclass(frozen=True)
class Indexes:
    extra: tuple[str, ...] = ()  # tried first, in order; with their credentials
    default: str | None = None  # None: the public index
    torch_backend: str | None = None
    offline: bool = False
    keyring: bool = False
    strategy: str = FIRST_INDEX  # with any other, a package's releases come from all that have it
    ignored: tuple[tuple[str, int], ...] = ()  # an index, and a status that means "look in the next one"
    insecure_hosts: tuple[str, ...] = ()
    system_certificates: bool = False
    withheld: tuple[str, ...] = ()  # the user's local packages, whose names anyone may have registered
    cpu_index: str | None = None  # has torch's CPU builds, if the user's settings leave that choice open
    takes_cpu_builds: bool = False

    @property
    def addresses(self) -> tuple[str, ...]:
        """All of them, in the order in which they are tried."""
        if self.default:
            return (*self.extra, self.default)
        from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

        return (*self.extra, PYPI_SIMPLE_ENDPOINT)

    @property
    def key(self) -> str:
        strategy = "" if self.strategy == FIRST_INDEX else f" {self.strategy}"
        builds = f" {self.cpu_index}" if self.takes_cpu_builds else ""
        return without_login(f"{self.extra} {self.default} {self.torch_backend}{strategy}{builds}")


class _Listed(msgspec.Struct, frozen=True, rename="kebab"):
    url: str
    name: str = "unnamed"
    default: bool = False
    explicit: bool = False
    format: str = "simple"
    ignore_error_codes: tuple[int, ...] = ()


class _Config(msgspec.Struct, frozen=True, rename="kebab"):
    """What a uv.toml says about indexes."""

    index: tuple[_Listed, ...] = ()
    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    keyring_provider: str | None = None
    index_strategy: str = FIRST_INDEX
    torch_backend: str | None = None
    allow_insecure_host: tuple[str, ...] = ()
    system_certs: bool = False
    native_tls: bool = False  # its older name


def find_indexes(settings: Settings) -> Indexes:
    """Read the indexes from the settings and from uv's configuration.

    uv itself runs without its configuration, whose overrides and cutoffs would leak into a search.
    """
    config = _uv_config()
    listed, ignored = {True: list[str](), False: list[str]()}, list[tuple[str, int]]()
    for index in config.index:
        if index.format == "simple" and not index.explicit:
            listed[index.default].append(entry := f"{index.name}={index.url}")
            ignored += ((without_login(_address(entry)), code) for code in index.ignore_error_codes)
    extra = [
        *settings.index,
        *os.environ.get("UV_INDEX", "").split(),
        *os.environ.get("UV_EXTRA_INDEX_URL", "").split(),
        *listed[False],
        *config.extra_index_url,
    ]
    defaults = [os.environ.get("UV_DEFAULT_INDEX"), os.environ.get("UV_INDEX_URL"), *listed[True]]
    default = next(filter(None, [*defaults, config.index_url]), None)
    strategy = os.environ.get("UV_INDEX_STRATEGY") or config.index_strategy
    if strategy not in _STRATEGIES:
        raise InputError(
            f"uv knows no index strategy named {strategy}.",
            f"Set UV_INDEX_STRATEGY, or index-strategy in uv.toml, to one of {', '.join(_STRATEGIES)}.",
        )
    system = os.environ.get("UV_SYSTEM_CERTS") or os.environ.get("UV_NATIVE_TLS")
    backend = settings.torch_backend or os.environ.get("UV_TORCH_BACKEND") or config.torch_backend
    # Whoever has indexes of their own is not sent to a public one unasked.
    cpu_index = os.environ.get("FIRSTBAD_TORCH_CPU_INDEX", "" if extra or default else _CPU_INDEX)
    return Indexes(
        extra=tuple(dict.fromkeys(map(_address, extra))),
        default=default and _address(default),
        torch_backend=backend,
        offline=settings.offline,
        keyring=os.environ.get("UV_KEYRING_PROVIDER", config.keyring_provider) == "subprocess",
        strategy=strategy,
        ignored=tuple(ignored),
        insecure_hosts=(*os.environ.get("UV_INSECURE_HOST", "").split(), *config.allow_insecure_host),
        system_certificates=_is_on(system) if system else config.system_certs or config.native_tls,
        cpu_index=_address(cpu_index) if cpu_index and not backend else None,
    )


def uv_variables() -> dict[str, str]:
    """What uv inherits from this process."""
    return processes.inherited() | {
        name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)
    }


def pip_only_index() -> str | None:
    """A warning if pip is set up for an index and uv, which reads none of pip's settings, for none."""
    where = next((place for place, urls in _pip_indexes() if re.search(r"(?i)https?://", urls)), None)
    if where is None:
        return None
    ours = find_indexes(Settings())
    if ours.extra or ours.default:
        return None
    return (
        f"pip has an index configured in {where}, but firstbad installs with uv, which does not read that. "
        "To use it, pass --index or set UV_DEFAULT_INDEX."
    )


def _pip_indexes() -> Iterator[tuple[str, str]]:
    """Where pip is told of indexes, and what it is told there."""
    for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
        yield name, os.environ.get(name, "")
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:  # pip's way to turn all of its files off
        return
    folders = [_config_home() / "pip", Path.home() / ".pip", Path("/etc"), Path("/etc/xdg/pip")]
    if sys.platform == "darwin":
        folders += [root / "Library/Application Support/pip" for root in (Path.home(), Path("/"))]
    for path in [named or os.devnull, *(str(folder / "pip.conf") for folder in folders)]:
        config = configparser.RawConfigParser(strict=False)
        with contextlib.suppress(configparser.Error, ValueError):
            config.read(path, "utf-8-sig")
            for section in filter(config.has_section, ("global", "install")):
                yield from ((path, urls) for key, urls in config.items(section) if _PIP_KEY.fullmatch(key))


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "true", "t", "yes", "y", "on")


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _address(entry: str) -> str:
    """The URL in uv's `[NAME=]URL`, with the credentials that the environment holds for NAME."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", entry)
    url = named[2] if named else entry
    remember_url(url)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise InputError(
            f"The index {url.rpartition('@')[2]} is not an http(s) address.",
            "Give the address of a simple index, with any password in it percent-encoded. "
            "To use a folder, serve it with python -m http.server.",
        )
    if named and not parts.password:
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", named[1]).upper()
        user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        remember(password)
        if user or password:
            user, password = (quote(os.fsencode(text), safe="") for text in (user, password))
            login = f"{user or parts.username or ''}:{password}".removesuffix(":")
            url = parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
            remember_url(url)
    return url.rstrip("/") + "/"


def _uv_config() -> _Config:
    """The user's uv.toml, or else the system's. A project's own is for that project alone."""
    named = os.environ.get("UV_CONFIG_FILE")
    paths = [Path(named)] if named else [_config_home() / "uv" / "uv.toml", Path("/etc/uv/uv.toml")]
    for path in filter(Path.is_file, paths):
        try:
            config = tomllib.loads(path.read_text("utf-8-sig"))
            return msgspec.convert(config | dict(config.get("pip", {})), _Config)
        except (OSError, ValueError, TypeError, msgspec.ValidationError) as error:
            raise InputError(f"Cannot read uv's settings in {path}: {error}.", "Correct that file.") from None
    return _Config()
