"""A level is a function from a pair to narrower pairs. It raises `Undecided` where it cannot go on."""

from collections.abc import Callable, Iterator

from firstbad.driver.findings import Between, Finding
from firstbad.driver.levels import (
    commits,
    days,
    ends,
    files,
    interpreter,
    members,
    outputs,
    packages,
    releases,
    requirements,
    states,
    values,
)
from firstbad.driver.session import Session
from firstbad.driver.steps import in_steps

LEVELS: dict[Between, Callable[[Session, Finding], Iterator[Finding]]] = {
    Between.ENDS: ends.narrow,
    Between.STATES: states.narrow,
    Between.PYTHONS: interpreter.narrow,
    Between.DAYS: days.narrow,
    Between.PACKAGES: packages.narrow,
    Between.DEPENDENCY: members.narrow,
    Between.VERSIONS: releases.searches,
    Between.RELEASES: outputs.narrow,
    Between.REQUIREMENTS: requirements.narrow,
    Between.COMMITS: commits.narrow,
    Between.FILES: files.narrow,
}
LEVELS |= {between: in_steps(level) for between, level in LEVELS.items()}
LEVELS[Between.VALUES] = values.narrow  # it measures nothing again
