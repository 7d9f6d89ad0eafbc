"""Recognising a full disk, which must never pass for a candidate's fault."""

import re

from firstbad.errors import OutsideError
from firstbad.store.cache import Cache

FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|File too large")


def full_disk(cache: Cache) -> OutsideError:
    return OutsideError(
        f"The disk that holds {cache.root} is full.",
        "Free some space (firstbad cache prune), then run the same command to continue.",
    )
