"""Notes that change nothing about what the reader of an exact answer does.

A note is a plain sentence, here and in a stored result. One that is made from these templates is shown
only under `--verbose`, in the JSON and on the page. Every other note is part of the answer.
"""

import functools
import re
from enum import StrEnum


class MinorNote(StrEnum):
    NO_FILE = "No file for Python {python} on this platform: {releases}."
    OTHER_PYTHON = "{release} was run on Python {python}, which it needs."
    PYTHON_TOO_NEW = "Python {python} is too new for some of the releases."
    INTERPRETER = (
        "The interpreter is to blame: the same packages pass on Python {passes} and fail on Python {fails}."
    )
    NEWEST_NOT_RUN = "{release}, the newest, needs a large download or a compiler: see firstbad check."
    STOPPED_AT_RELEASE = "Commits were not searched (--stop-at release)."
    EARLIER_COMMIT = "The commit is from an earlier search, which found the same releases."
    UNTAGGED = "{release} {tag}; its files are those of {commit}."
    OLDER_THAN_BRANCH = "The failure is older than {commit}, which {end} descends from; {reason}."
    CPU_BUILDS = "This machine has no GPU, so torch's CPU builds (+cpu) were run."
    DEFAULT_BUILDS = "torch's CPU builds gave no answer, so its default builds were run."
    SHORTCUT_DROPPED = "A real run of {candidate} disagreed with {shortcut}."
    OWN_COPIES = "{what} writes into installed packages, so each run got its own copy."
    CONFLICTING_PINS = "The pins in {file} conflict, so they were installed as listed."
    TESTS_RAN = "The tests ran on {environment}."
    NOT_INSTALLED = "{project} is imported from its folder, since it {reason}."
    UNCHECKED_RELEASES = (
        "{count} of the releases after {release} were not checked for a pass, {reason}"  # stored
    )


def is_minor_note(note: str) -> bool:
    """Tell whether a note was made from one of the templates."""
    return _pattern().fullmatch(note) is not None


@functools.cache
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(".+?".join(map(re.escape, re.split(r"\{\w+\}", note))) for note in MinorNote))
