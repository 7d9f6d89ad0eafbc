"""A level is a function from a pair to narrower pairs. It raises `Undecided` where it cannot go on."""

from collections.abc import Callable, Iterator

from firstbad.driver.findings import Between, Finding
from firstbad.driver.levels import (
    bad_end,
    commits,
    days,
    ends,
    files,
    interpreter,
    outputs,
    packages,
    requirements,
)
from firstbad.driver.session import Session
from firstbad.driver.steps import in_steps

LEVELS: dict[Between, Callable[[Session, Finding], Iterator[Finding]]] = {
    Between.ENDS: ends.narrow,
    Between.PYTHONS: interpreter.narrow,
    Between.DAYS: days.narrow,
    Between.PACKAGES: packages.narrow,
    Between.RELEASES: outputs.narrow,
    Between.REQUIREMENTS: requirements.narrow,
    Between.COMMITS: commits.narrow,
    Between.FILES: files.narrow,
    Between.BAD_END: bad_end.narrow,
}
LEVELS |= {between: in_steps(level) for between, level in LEVELS.items()}
