"""The releases on one page of an index. What is wrong with one file never spoils the others."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import unquote, urldefrag, urljoin

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from firstbad.index.releases import File, Published
from firstbad.system.redact import without_login
from firstbad.versions.moments import moment

if TYPE_CHECKING:
    from requests import Response

_Entry = Mapping[str, object]  # a file as the JSON form of a page lists it, unchecked
_LARGEST = 2**40  # bytes


def releases_on(page: "Response", package: str) -> list[Published]:
    """Return the releases that an index's page lists. Raises `ValueError` if this is no page of an index."""
    files: dict[Version, list[File]] = defaultdict(list)
    for entry in _entries(page):
        with contextlib.suppress(ValueError):
            file = _file(entry, page.url)
            number = _version(file.name, package)
            files[number].append(file)
    return [Published(str(number), tuple(files[number])) for number in sorted(files)]


def _entries(page: "Response") -> Iterator[_Entry]:
    """Yield the files that a page lists.

    pypi_simple's own `ProjectPage` refuses a page for one odd file, and drops upload times from HTML.
    """
    from pypi_simple import RepositoryPage  # slow to import

    kind = page.headers.get("Content-Type", "text/html")
    if "html" in kind:
        for link in RepositoryPage.from_html(page.content).links:
            entry = {name.removeprefix("data-"): value for name, value in link.attrs.items()}
            name = unquote(link.url.partition("#")[0].partition("?")[0].rpartition("/")[2])
            yield entry | {"filename": name, "url": link.url, "yanked": "yanked" in entry}
        return
    match json.loads(page.content):
        case {"files": list(entries)}:
            yield from (entry for entry in entries if isinstance(entry, dict))
        case _:
            raise ValueError(f"{kind} without a list of files")


def _file(entry: _Entry, base: str) -> File:
    def text(key: str) -> str:
        return value if isinstance(value := entry.get(key), str) else ""

    if not text("url"):
        raise ValueError("no address")
    size = str(entry.get("size"))
    return File(
        name=text("filename"),
        uploaded=_moment(text("upload-time")),
        yanked=entry.get("yanked") not in (None, False),
        size=int(size) if size.isdecimal() and int(size) < _LARGEST else 0,
        requires_python=text("requires-python"),
        url=without_login(urldefrag(urljoin(base, text("url"))).url),
    )


def _moment(text: str) -> str | None:
    with contextlib.suppress(ValueError):
        when = datetime.fromisoformat(text)
        if 2000 <= when.year < 3000:  # mirrors write the epoch, or year 1, for what they do not know
            return moment(when)
    return None


def _version(filename: str, package: str) -> Version:
    """Return the version in a file's name.

    Raises `ValueError` unless it is a wheel or an sdist of this package.
    """
    from pypi_simple import parse_filename

    if filename.endswith(".whl"):
        wheel_of, number, _, _ = parse_wheel_filename(filename)
        if wheel_of == canonicalize_name(package):
            return number
    else:
        project, version, kind = parse_filename(filename, package)
        if kind == "sdist" and canonicalize_name(project) == canonicalize_name(package):
            return Version(version)
    raise ValueError(filename)
