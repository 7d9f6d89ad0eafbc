"""Options that a search without an answer may have lacked."""

import re
from collections.abc import Iterator

from firstbad.cases.case import Case
from firstbad.outcome import Status

_DISTRIBUTED = re.compile(
    r"^[^#\n]*(torch\.distributed|from torch import .*distributed|(from|import) (accelerate|deepspeed))\b",
    re.MULTILINE,
)
_CHECKS = re.compile(r"^[^#\n]*(assert|\braise\b|\bexit\()", re.MULTILINE)


def checks_something(source: str) -> bool:
    return bool(_CHECKS.search(source))


def hints(case: Case, status: Status) -> Iterator[str]:
    settings = case.settings
    if not settings.ranks and _DISTRIBUTED.search(case.source):
        yield "The script ran as one process. If the failure needs several, add --ranks 2."
    is_silent = case.script and not (checks_something(case.source) or settings.compare or settings.match)
    if status == Status.NOT_REPRODUCED and is_silent:
        yield "The script asserts nothing. If it is its output that changed, add --compare and a good end."
