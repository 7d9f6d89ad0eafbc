"""What the commands do, as functions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.case import Case, load_case
from firstbad.driver.session import open_session
from firstbad.driver.story import investigate
from firstbad.events import Listener
from firstbad.report import folder
from firstbad.result import Result
from firstbad.store.details import save_details

PathLike = str | os.PathLike[str]


def run(
    script: PathLike | None = None,
    *,
    command: Sequence[str] = (),
    results: PathLike | None = "results",
    listener: Listener | None = None,
    **options: Any,
) -> Result:
    """Do what `firstbad run` does, and return the result.

    `options` are the command's, spelt as Python names: `package="peft"`, `stop_at="release"`,
    `with_=["torch==1.13.1"]`. With `results=None` nothing is written outside the cache.
    Raises `InputError` for wrong input, and `OutsideError` if an index or the disk fails.
    """
    case = load_case(None if script is None else Path(script), command, options)
    return run_case(case, None if results is None else Path(results), listener)


def run_case(case: Case, results: Path | None, listener: Listener | None) -> Result:
    stored = folder.load(results, case.name) if results else None
    with open_session(case, results, listener) as session:
        result = replace(investigate(session, stored), sweeps=stored.sweeps if stored else ())
        save_details(session.records, session.journal.details())
        if results:
            folder.save(results, result)
        session.finish()
    return result
