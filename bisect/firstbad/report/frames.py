"""Turning rows into text with pandas, which takes about as long to import as a quick search to run."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Literal

from firstbad.system import processes

Format = Literal["markdown", "csv"]

_searches = itertools.count()
_helpers: list[subprocess.Popen[bytes]] = []
_asking = threading.Lock()


def render(form: Format, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return the table as text."""
    with _asking, contextlib.suppress(OSError, ValueError):  # the helper may have been killed
        for helper in _helpers:
            assert helper.stdin and helper.stdout
            helper.stdin.write(json.dumps([form, header, rows]).encode() + b"\n")
            helper.stdin.flush()
            return str(json.loads(helper.stdout.readline()))
    return _render_here(form, header, rows)


@contextlib.contextmanager
def render_in_background() -> Iterator[None]:
    """Have another process import pandas meanwhile, and render. A thread would hold up the search.

    A program that searches again is better off with pandas of its own.
    """
    if next(_searches) or "pandas" in sys.modules:
        yield
        return
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env={**os.environ, **processes.mark(), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    _helpers.append(helper)
    try:
        yield
    finally:
        _helpers.remove(helper)
        helper.kill()
        helper.communicate()


def _render_here(form: Format, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    import pandas as pd

    if form == "csv":
        return pd.DataFrame(rows, columns=list(header)).to_csv(index=False, lineterminator="\n")
    # Parsed as a number, version 1.10 would come out as 1.1.
    frame = pd.DataFrame(rows, columns=range(len(header)))
    return frame.to_markdown(index=False, headers=list(header), disable_numparse=True)


if __name__ == "__main__":
    _render_here("markdown", ["Case"], [])
    for line in sys.stdin:
        print(json.dumps(_render_here(*json.loads(line))), flush=True)
