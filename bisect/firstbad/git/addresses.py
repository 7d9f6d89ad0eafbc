"""Where a package's repository is."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from firstbad.system.redact import redact

_TWO_SEGMENTS = ("github.com", "bitbucket.org", "codeberg.org")
_SOURCE_LABEL = re.compile(r"(?i)source|repo|code|git")


def repository_among(urls: Iterable[tuple[str, str]]) -> str | None:
    """The repository that a package's labelled links lead to."""
    for label, url in sorted(urls, key=lambda link: not _SOURCE_LABEL.search(link[0])):
        if page := web_address(url):
            return page
        if _SOURCE_LABEL.search(label) and re.match(r"(git\+)?(https?|git|file)://", url):
            return url.removeprefix("git+")
    return None


def web_address(url: str) -> str | None:
    """The front page of a repository on a known forge, from any address within it."""
    try:
        parts = urlsplit(re.sub(r"^[\w.-]+@([\w.-]+):", r"https://\1/", redact(url)))
    except ValueError:
        return None
    host = (parts.hostname or "").removeprefix("www.")
    segments = [segment for segment in parts.path.split("/-/")[0].split("/") if segment]
    if host in _TWO_SEGMENTS:
        segments = segments[:2]
    elif "gitlab" not in host.split("."):
        return None
    if len(segments) < 2 or segments[0] in ("sponsors", "orgs"):
        return None
    return f"https://{host}/{'/'.join(segments).removesuffix('.git')}"


def is_remote(repo: str) -> bool:
    return bool(re.match(r"[a-z+]+://|[\w.-]+@[\w.-]+:", repo))
