"""Progress on stderr: a line for each event, and on a terminal a live line below them. Answers, on stdout."""

import contextlib
import os
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from firstbad import events
from firstbad.outcome import Outcome
from firstbad.report import green, words
from firstbad.report.escape import printable
from firstbad.report.phrase import count, to_plain
from firstbad.result import Step

_OUTCOMES = {
    Outcome.PASS: ("passes", "green"),
    Outcome.FAILURE: ("fails", "red"),
    Outcome.ANOTHER: ("other error", "yellow"),
    Outcome.UNTESTABLE: ("cannot run", "dim"),
}
_CONFIRMING_ROUNDS = 2
_MOST_SILENT_SECONDS = 30  # while repeats are only counted


class _Run(NamedTuple):
    name: str
    outcome: Outcome
    error: str


@contextlib.contextmanager
def progress(*, answers: bool = False) -> Iterator[events.Listener]:
    """Provide a listener that shows progress on stderr.

    With `answers`, what is found goes to stdout at once, unless the progress goes there anyway.
    """
    answer = partial(print, flush=True) if answers and not _is_one_stream() else lambda line: None
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        with contextlib.closing(Progress(lambda line, style: sys.stderr.write(f"{line}\n"), answer)) as piped:
            yield piped
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console, spinner = Console(stderr=True), Spinner("dots")
    listener = Progress(
        lambda line, style: console.print(Text(line, style), no_wrap=line[0] == " ", overflow="ellipsis"),
        answer,
    )

    def status() -> Spinner:
        spinner.update(text=Text(listener.status(), "cyan"))
        return spinner

    live = Live(
        get_renderable=status, console=console, transient=True, redirect_stdout=False, refresh_per_second=8
    )
    with live, contextlib.closing(listener):
        yield listener
    console.print()


def _is_one_stream() -> bool:
    with contextlib.suppress(OSError):  # either may be no file
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


class Progress:
    def __init__(self, write: Callable[[str, str], object], answer: Callable[[str], object] = str) -> None:
        self._write, self._answer = write, answer
        self._answered: set[str] = set()
        self._lock = threading.Lock()
        self._busy: list[tuple[str, float]] = []
        self._remaining: events.Remaining | None = None
        self._seconds: list[float] = []
        self._shown, self._repeats = set[_Run](), Counter[_Run]()
        self._last_error, self._written_at = "", time.monotonic()

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Stage | events.Confirmed | events.Passed | events.Notice):
                self._write_repeats()
            match event:
                case events.Stage(text):
                    self._remaining = None
                    self._shown.clear()
                    self._write(printable(text), "bold")
                case events.Confirmed(change, workaround):
                    if (line := to_plain(words.so_far(change))) not in self._answered:
                        self._answered.add(line)
                        line = printable(line + f". Workaround: {workaround}" * bool(workaround))
                        self._write(line, "bold green")
                        self._answer(line)
                case events.Passed(found, python):
                    if (line := f"So far: {to_plain(green.outcome(found, python))}") not in self._answered:
                        self._answered.add(line)
                        self._write(line, "bold green")
                        self._answer(line)
                case events.Notice(text):
                    self._write(printable(text), "yellow")
                case events.Busy(label, True):
                    self._busy.append((label, time.monotonic()))
                case events.Busy(label, False):
                    self._busy.remove(next(entry for entry in self._busy if entry[0] == label))
                case events.Remaining():
                    self._remaining = event
                case events.Tested(collected, done, failed) if collected:
                    ran = f"{done:,} of {collected:,} tests run, {failed:,} failed"
                    self._write(f"  {ran if done else count(collected, 'test') + ' collected'}", "dim")
                case events.Observed(step, seconds):
                    self._seconds.append(seconds)
                    self._observed(step, seconds)

    def close(self) -> None:
        """Write the counts that are still due."""
        with self._lock, contextlib.suppress(OSError):  # the terminal may be gone
            self._write_repeats()

    def _observed(self, step: Step, seconds: float) -> None:
        """Write a run's line, or only count it if this stage has had the same line."""
        run = _Run(words.tried(step), step.outcome, step.error)
        if run in self._shown:
            self._repeats[run] += 1
            if time.monotonic() - self._written_at > _MOST_SILENT_SECONDS:
                self._write_repeats()
            return
        self._shown.add(run)
        self._write_repeats()
        error = "(the same error)" if step.error and step.error == self._last_error else step.error
        self._last_error = step.error or self._last_error
        self._write_run(run, f"{seconds:5.1f}s  {error}")

    def _write_repeats(self) -> None:
        for run, times in self._repeats.items():
            self._write_run(run, count(times, "more time"))
        self._repeats.clear()

    def _write_run(self, run: _Run, rest: str) -> None:
        word, style = _OUTCOMES[run.outcome]
        self._write(printable(f"  {run.name:<34} {word:<11} {rest}").rstrip(), style)
        self._written_at = time.monotonic()

    def status(self) -> str:
        """What runs, what is left, and how long that may take."""
        with self._lock:
            parts = [
                ", ".join(f"{label} ({_clock(time.monotonic() - since)})" for label, since in self._busy)
            ]
            if self._remaining:
                parts.append(f"{self._remaining.candidates:,} candidates left")
                rounds = self._remaining.rounds + _CONFIRMING_ROUNDS
                parts += (
                    [f"about {_clock(rounds * statistics.mean(self._seconds[-5:]))}"] if self._seconds else []
                )
        return printable(" | ".join(filter(None, parts)))


def _clock(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
