"""How far a run of a suite has got, read from the lines that the launcher writes as it goes."""

import contextlib
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from firstbad import events
from firstbad.observe.journal import Journal
from firstbad.probe.signature import denoise
from firstbad.suite.agent.plan import EVENTS
from firstbad.suite.junit import failure

_POLL_SECONDS, _SECONDS_BETWEEN_COUNTS = 0.2, 5.0


@contextlib.contextmanager
def report_progress(journal: Journal, folder: Path, *, first_run: bool = False) -> Iterator[None]:
    """Report the counts of a long run. The `first_run` also gives its size and its first error at once."""
    reader, ended = _ProgressReader(journal, folder / EVENTS, first_run=first_run), threading.Event()

    def poll() -> None:
        while not ended.wait(_POLL_SECONDS):
            reader.read()

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    if first_run:
        reader.read()
        reader.report_counts()


class _ProgressReader:
    def __init__(self, journal: Journal, path: Path, *, first_run: bool) -> None:
        self._journal, self._path, self._first_run = journal, path, first_run
        self._offset, self._counts = 0, Counter[str]()
        self._failed = set[str]()
        self._reported = events.Tested(0, 0, 0)
        self._reported_at = -math.inf if first_run else time.monotonic()

    def read(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in (line for line in file if line.endswith(b"\n")):
                self._offset += len(line)
                event = json.loads(line)
                self._counts.update({key: event.get(key, 0) for key in ("collected", "done")})
                if event.get("state") == "failed":
                    if self._first_run and not self._failed:
                        error = failure(event["message"], event["text"], frozenset()).error
                        self._journal.notice(f"The first to fail is {event['test']}: {denoise(error)}")
                    self._failed.add(event["test"])
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_COUNTS:
            self.report_counts()

    def report_counts(self) -> None:
        counts = events.Tested(self._counts["collected"], self._counts["done"], len(self._failed))
        if counts != self._reported:
            self._reported, self._reported_at = counts, time.monotonic()
            self._journal.emit(counts)
