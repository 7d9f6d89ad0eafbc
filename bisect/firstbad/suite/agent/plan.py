"""What a run is asked to do, and where things lie in its working folder."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

AGENT = "firstbad_agent"  # this package's name in a run
HOOKS, COPY = "firstbad-hooks", "firstbad-copy"  # the folders of that package, and of the project's copy
PLAN, CHANGES, EVENTS = "plan.json", "changes.pickle", "events.jsonl"
SESSION = "."  # the id of the test command as a whole

HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class LaunchPlan(NamedTuple):
    original: str  # the user's clone
    project: str  # the project's folder; like all paths here, from the clone's root
    start: str  # where the commands start
    commands: list[list[str]]
    variables: dict[str, str]
    optional: list[str]  # pytest's options that are left out if no plugin knows them
    code: list[str]  # the top-level packages and modules that are installed
    tests: list[str]  # the files and folders within those that stay as they are today
    seconds: float  # how long one test may take
    only: list[str]  # ids; with none, all that the commands choose
    without: list[str]

    def moved(self, text: str) -> str:
        """Return the text with its paths into the user's clone leading into the copy."""
        return re.sub(rf"{re.escape(self.original)}(?![\w.-])", lambda _: self.path(), text)

    def path(self, name: str = "") -> str:
        """Return where a file of the clone lies in the copy."""
        return os.path.normpath(os.path.join(HOME, COPY, os.path.basename(self.original), name))
