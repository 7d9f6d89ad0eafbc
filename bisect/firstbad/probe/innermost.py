"""Unwrapping an error that only says that something else failed: a task, a call or another process."""

import re
from collections.abc import Sequence
from typing import Any

from firstbad.probe.printed import TRACEBACK, last_complaint, last_exception

Error = dict[str, Any]  # as `agent/errors.py` describes it

_ASKS_FOR_EXIT_CODE = re.compile(r"returncode|exit_?code")


def innermost(error: Error, children: Sequence[Error | None], output: str) -> list[Error]:
    """The errors at the bottom of this one, which may be itself. A group has several.

    `children` holds what each process that ended before this one died of, in the order of their ends.
    """
    if error["inside"]:
        return [leaf for inner in error["inside"] for leaf in innermost(inner, children, output)]
    dead = [place for place, child in enumerate(children) if child]
    is_command = "CalledProcessError" in error["kinds"]
    is_check = "AssertionError" in error["kinds"] and _ASKS_FOR_EXIT_CODE.search(error["line"])
    place = None
    if dead and "ChildFailedError" in error["kinds"]:
        place = dead[0]  # the other ranks only miss it
    elif dead and dead[-1] == len(children) - 1 and (is_check or (is_command and error["code"] == 1)):
        place = dead[-1]
    if place is not None and (child := children[place]):
        return [leaf | {"elsewhere": True} for leaf in innermost(child, children[:place], output)]
    # The process caught its own error, or was no Python of ours. Then only its words are left.
    said = error["captured"] or (output.rpartition(TRACEBACK)[0] if is_command else "")
    kind, message = last_exception(said) or ("", last_complaint(said) if is_command else "")
    if not (kind or message):
        return [error]
    kinds = [kind] if kind else error["kinds"]
    return [
        error | {"kinds": kinds, "message": message, "frames": [], "compiled": ("", False), "elsewhere": True}
    ]
