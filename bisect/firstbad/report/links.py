"""Links to commits, ranges, pull requests and issues, as each kind of host spells them."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from firstbad.report.escape import web_address
from firstbad.report.phrase import Phrase, code, link, say


@dataclass(frozen=True)
class _Paths:
    commit: str
    compare: str
    pull: str


_GITHUB = _Paths("commit/{}", "compare/{0}...{1}", "pull/{}")
_OTHER_HOSTS = {
    "gitlab": _Paths("-/commit/{}", "-/compare/{0}...{1}", "-/merge_requests/{}"),
    "bitbucket": _Paths("commits/{}", "branches/compare/{1}%0D{0}", "pull-requests/{}"),
    "codeberg": _Paths("commit/{}", "compare/{0}...{1}", "pulls/{}"),
}


def short(candidate: str) -> str:
    """A commit hash cut to ten digits; anything else as it is."""
    return candidate[:10] if re.fullmatch("[0-9a-f]{40,64}", candidate) else candidate


def commit(repository: str | None, sha: str) -> Phrase:
    return code(short(sha), _address(repository, _paths(repository).commit, sha))


def compare(repository: str | None, old: str, new: str) -> Phrase:
    return code(f"{short(old)}..{short(new)}", _address(repository, _paths(repository).compare, old, new))


def pull_request(repository: str | None, number: int) -> Phrase:
    return link(f"pull request {number}", _address(repository, _paths(repository).pull, str(number)))


def issue(url: str | None) -> Phrase:
    """A link that is named by the issue's number, where its address ends in one."""
    address = web_address(url)
    if not address:
        return say(url or "")
    numbered = re.search(r"/(issues|pull|merge_requests)/(\d+)/?(?:[?#]|$)", address)
    if not numbered:
        return link("report", address)
    return link(f"{'issue' if numbered[1] == 'issues' else 'PR'} {numbered[2]}", address)


def _paths(repository: str | None) -> _Paths:
    host = urlsplit(web_address(repository) or "").netloc.lower()
    return next((paths for name, paths in _OTHER_HOSTS.items() if name in host), _GITHUB)


def _address(repository: str | None, path: str, *names: str) -> str | None:
    base = web_address(repository)
    if not base:
        return None
    quoted = (quote(name, safe="", errors="replace") for name in names)
    return f"{base.rstrip('/').removesuffix('.git')}/{path.format(*quoted)}"
