"""torch's CPU builds, which stand in for the default ones under the same version numbers."""

import re
from collections.abc import Mapping

from firstbad.index.config import Indexes
from firstbad.index.logins import login_in
from firstbad.index.pages import releases_on
from firstbad.index.releases import Published
from firstbad.store.cache import digest
from firstbad.store.records import Records
from firstbad.system.processes import abandonable
from firstbad.system.redact import without_login

TORCH_PACKAGES = ("torch", "torchvision", "torchaudio")  # their builds must match
GPU_LIBRARY = re.compile(r"(nvidia|cuda)-.*|triton")
_SECONDS_TO_ANSWER = 2
_REMEMBERED_SECONDS = 6 * 3600


def as_built(versions: Mapping[str, str], indexes: Indexes) -> dict[str, str]:
    """Return the versions as they are installed: with `+cpu` where that build stands in."""
    return {
        name: f"{version}+cpu"
        if indexes.takes_cpu_builds and name in TORCH_PACKAGES and not re.search("[+@]", version)
        else version
        for name, version in versions.items()
    }


def cpu_releases(indexes: Indexes, records: Records) -> list[Published]:
    """Return torch's releases on the index of CPU builds; none if it does not answer a single, short try."""
    if not indexes.cpu_index:
        return []
    url = f"{without_login(indexes.cpu_index)}torch/"
    age = None if indexes.offline else _REMEMBERED_SECONDS
    known = records.get("page", digest(url), list[Published], max_age=age)
    if known is None and not indexes.offline:
        known = abandonable(lambda: _read(url, indexes))
        records.put("page", digest(url), known)
    return known or []


def _read(url: str, indexes: Indexes) -> list[Published]:
    from pypi_simple import UnsupportedRepoVersionError  # slow to import

    from firstbad.index.connections import open_session

    try:
        with open_session(indexes, login_in(indexes.cpu_index or "")) as session:
            page = session.get(url, timeout=_SECONDS_TO_ANSWER)
        page.raise_for_status()
        return releases_on(page, "torch")
    except (OSError, ValueError, UnsupportedRepoVersionError):
        return []
