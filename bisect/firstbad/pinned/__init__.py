"""Ends that are files of pinned packages: lock files, requirements, and what pip or conda printed.

The format is told from the content, since a pasted listing is saved under any name.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from firstbad.pinned.entries import Entries, Pinned
from firstbad.pinned.environments import is_report
from firstbad.pinned.listings import read_listing
from firstbad.pinned.locks import read_lock
from firstbad.pinned.pasted import without_noise
from firstbad.pinned.source import is_pinned_file, locate

__all__ = ["Pinned", "is_pinned_file", "read_pinned"]

_TOML = re.compile(r"""^[ \t]*(\[\[?[ \t]*[a-z][\w.-]*[ \t]*\]\]?[ \t]*(#.*)?$|["']?lock-version\b)""", re.M)


def read_pinned(end: str, folder: Path, markers: Mapping[str, str] | None = None) -> Pinned:
    """Read a path relative to `folder`, or `REV:path` from the git repository that holds `folder`.

    `markers` is the PEP 508 environment of the probe's interpreter; what it leaves out is this one's.
    """
    source = locate(end, folder)
    text = source.read()
    entries = Entries(markers or {})
    if _TOML.search(text) and not is_report(without_noise(text)):
        read_lock(without_noise(text), str(source), entries)
    else:
        read_listing(text, source, entries)
    return entries.finish(str(source))
