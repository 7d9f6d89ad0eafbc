"""A simple index on loopback, with real wheels and the faults of real indexes."""

import base64
import hashlib
import json
import re
import shutil
import ssl
import threading
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from email.message import Message
from html import escape
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from kit import kitbuild
from kit.server import Reply, Server

When = date | datetime | str
Fault = int | Literal["truncate", "slow", "drop"]

JSON = "application/vnd.pypi.simple.v1+json"


def moment(when: When) -> datetime:
    """In UTC unless it says otherwise. A bare day means noon, which is that day in most time zones."""
    if isinstance(when, str):
        when = (date if len(when) <= len("2024-01-01") else datetime).fromisoformat(when)
    if not isinstance(when, datetime):
        when = datetime.combine(when, time(12))
    return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _File:
    path: Path
    project: str
    version: str
    entry: dict  # as PEP 691 lists it


@dataclass
class _Rule:
    fault: Fault
    match: str
    times: int | None
    seconds: float


class Index:
    """Serves `url/NAME/` and `/files/FILENAME` inside a `with` block. The backend `kitbuild` is always there.

    `html=True` makes it an old-style index, with no upload times. `metadata=True` also serves each wheel's
    metadata as a file of its own (PEP 658). Both may be switched while it runs.

    `pytorch=True` gives it the shape of PyTorch's: HTML only, with the upload times of the files that have
    one, also under `/whl/BACKEND/`. With `tls` it speaks HTTPS, and `proxy` leads every host to it.
    """

    def __init__(
        self,
        folder: Path,
        *,
        html: bool = False,
        metadata: bool = False,
        pytorch: bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.folder = Path(folder).absolute()
        self.html = html
        self.pytorch = pytorch
        self._tls = tls
        self.metadata = metadata
        self.requests: list[str] = []
        self._files: dict[str, _File] = {}
        self._rules: list[_Rule] = []
        self._login: str | None = None
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._server: Server | None = None
        self._port = 0
        self.folder.mkdir(parents=True, exist_ok=True)
        self.publish(
            "kitbuild", "1.0", {"kitbuild.py": Path(kitbuild.__file__).read_bytes()}, uploaded="2015-01-01"
        )
        self.last_upload = moment("2023-12-31")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        if not self._port:
            raise RuntimeError("The index has no address until it is started.")
        return f"http{'s' * bool(self._tls)}://127.0.0.1:{self._port}/simple"

    @property
    def proxy(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    def start(self) -> None:
        """Listen, on the same port as before if it was stopped."""
        if self._server is None:
            self._server = Server(self._port, self._answer, self._tls)
            self._port = self._server.port

    def stop(self) -> None:
        """Close every connection and refuse new ones."""
        if self._server is not None:
            self._wake.set()
            self._server.stop()
            self._server, self._wake = None, threading.Event()

    def publish(
        self,
        name: str,
        version: str,
        files: Mapping[str, str | bytes],
        *,
        requires: Iterable[str] = (),
        uploaded: When | Literal[False] | None = None,
        yanked: bool | str = False,
        requires_python: str | None = None,
        tag: str = kitbuild.PURE,
        repository: str | None = None,
        scripts: Mapping[str, str] | None = None,
    ) -> Path:
        """Write a wheel and list it, by default as uploaded a day after the previous one.

        With `uploaded=False`, the page gives no time.
        """
        wheel = kitbuild.write_wheel(
            self.folder, name, version, files, list(requires), requires_python, repository, scripts, tag
        )
        return self.publish_file(wheel, uploaded=uploaded, yanked=yanked, requires_python=requires_python)

    def publish_file(
        self,
        path: Path,
        *,
        uploaded: When | Literal[False] | None = None,
        yanked: bool | str = False,
        requires_python: str | None = None,
    ) -> Path:
        """List a wheel or an sdist that was built elsewhere. Its name tells the project and the version."""
        parse = parse_wheel_filename if path.suffix == ".whl" else parse_sdist_filename
        project, version, *_ = parse(path.name)
        stored = self.folder / path.name
        if path.absolute() != stored:
            shutil.copyfile(path, stored)
        self.last_upload = moment(uploaded or self.next_upload)
        entry = {
            "filename": path.name,
            "url": f"/files/{quote(path.name)}",
            "hashes": {"sha256": hashlib.sha256(stored.read_bytes()).hexdigest()},
            "size": stored.stat().st_size,
            "upload-time": self.last_upload.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            if uploaded is not False
            else None,
            "requires-python": requires_python,
            "yanked": yanked,
        }
        self._files = {**self._files, path.name: _File(stored, project, str(version), entry)}
        return stored

    def list_oddly(self, project: str, filename: str, **entry: object) -> None:
        """Change what the page says of a file, or list one that does not exist."""
        plain = {"filename": filename, "url": f"/files/{quote(filename)}", "hashes": {}}
        file = self._files.get(filename) or _File(self.folder / filename, project, "0", plain)
        self._files = {**self._files, filename: replace(file, entry=file.entry | entry)}

    @property
    def next_upload(self) -> datetime:
        return self.last_upload + timedelta(days=1)

    def fail(self, fault: Fault, match: str = "", times: int | None = None, *, seconds: float = 60) -> None:
        """Spoil the next `times` requests (default: all) in whose path the regex `match` is found.

        A number is an HTTP status; "truncate" hangs up halfway through the body; "drop" hangs up before
        the answer; "slow" answers after `seconds`, or when healed.
        """
        if not isinstance(fault, int) and fault not in ("truncate", "slow", "drop"):
            raise ValueError(f"Unknown fault: {fault!r}")
        self._rules.append(_Rule(fault, match, times, seconds))

    def require_login(self, user: str, password: str) -> None:
        """Answer 401 to requests without these credentials."""
        self._login = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def heal(self) -> None:
        """End every fault. A login stays required."""
        self._rules = []
        self._wake.set()
        self._wake = threading.Event()

    def _answer(self, target: str, headers: Message) -> Reply | None:
        path, wake = unquote(urlsplit(target).path), self._wake
        self.requests.append(path)
        match self._take_rule(path):
            case _Rule(fault=int(status)):
                return Reply(status)
            case _Rule(fault="drop"):
                return None
            case _Rule(fault="truncate"):
                return replace(self._route(path, headers), truncated=True)
            case _Rule(fault="slow", seconds=seconds):
                wake.wait(seconds)
        return self._route(path, headers)

    def _take_rule(self, path: str) -> _Rule | None:
        with self._lock:
            for rule in self._rules:
                if rule.times != 0 and re.search(rule.match, path):
                    rule.times = rule.times and rule.times - 1
                    return rule
        return None

    def _route(self, path: str, headers: Message) -> Reply:
        if self._login and headers["Authorization"] != self._login:
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        match path.strip("/").split("/"):
            case ["simple", project] | ["whl", _, project]:
                return self._page(canonicalize_name(project), headers.get("Accept", ""))
            case ["files", name] if name in self._files:
                return _download(self._files[name].path.read_bytes(), headers.get("Range", ""))
            case ["files", name] if self.metadata and name.removesuffix(".metadata") in self._files:
                return _download(_metadata_of(self.folder / name.removesuffix(".metadata")), "")
        return Reply(404)

    def _page(self, project: str, accept: str) -> Reply:
        files = [file for file in self._files.values() if file.project == project]
        if not files:
            return Reply(404)
        entries = [
            {**file.entry, "core-metadata": self.metadata and file.path.suffix == ".whl"} for file in files
        ]
        if self.html or self.pytorch or JSON not in accept:
            links = "".join(_link(entry, dated=self.pytorch) for entry in entries)
            kind, page = "text/html", f"<!DOCTYPE html><html><body>{links}</body></html>"
        else:
            versions = list(dict.fromkeys(file.version for file in files))
            listing = {
                "meta": {"api-version": "1.1"},
                "name": project,
                "versions": versions,
                "files": entries,
            }
            kind, page = JSON, json.dumps(listing)
        return Reply(200, page.encode(), {"Content-Type": kind, "Cache-Control": "no-cache"})


def _link(entry: dict, *, dated: bool) -> str:
    attributes = {
        "href": entry["url"] + "".join(f"#{how}={digest}" for how, digest in entry["hashes"].items())
    }
    if entry.get("requires-python"):
        attributes["data-requires-python"] = entry["requires-python"]
    if entry.get("yanked"):
        attributes["data-yanked"] = "" if entry["yanked"] is True else entry["yanked"]
    if dated and entry.get("upload-time"):
        attributes["data-upload-time"] = entry["upload-time"]
    if entry["core-metadata"]:
        attributes["data-core-metadata"] = "true"
    text = " ".join(f'{name}="{escape(str(value))}"' for name, value in attributes.items())
    return f"<a {text}>{escape(entry['filename'])}</a><br>\n"


def _metadata_of(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA")))


def _download(data: bytes, wanted: str) -> Reply:
    headers = {
        "Content-Type": "application/octet-stream",
        "Accept-Ranges": "bytes",
    }
    if found := re.fullmatch(r"bytes=(\d+)-(\d*)", wanted):
        first, last = int(found[1]), min(int(found[2] or len(data)), len(data) - 1)
    elif found := re.fullmatch(r"bytes=-(\d+)", wanted):
        first, last = max(len(data) - int(found[1]), 0), len(data) - 1
    else:
        return Reply(200, data, headers)
    if first > last:
        return Reply(416, headers={"Content-Range": f"bytes */{len(data)}"})
    return Reply(
        206, data[first : last + 1], {**headers, "Content-Range": f"bytes {first}-{last}/{len(data)}"}
    )
