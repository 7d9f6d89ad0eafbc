"""Progress on stderr: a line for each event, and on a terminal a live line below them. Answers, on stdout."""

import contextlib
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from firstbad import events
from firstbad.outcome import Outcome
from firstbad.report import green, words
from firstbad.report.escape import printable
from firstbad.report.phrase import to_plain

_STYLES = {
    Outcome.PASS: "green",
    Outcome.FAILURE: "red",
    Outcome.ANOTHER: "yellow",
    Outcome.UNTESTABLE: "dim",
}
_CONFIRMING_ROUNDS = 2


@contextlib.contextmanager
def progress(*, answers: bool = False) -> Iterator[events.Listener]:
    """With `answers`, what is found goes to stdout at once, unless the progress goes there anyway."""
    answer = partial(print, flush=True) if answers and not _is_one_stream() else lambda line: None
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield Progress(lambda line, style: sys.stderr.write(f"{line}\n"), answer)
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

    with Live(
        get_renderable=status, console=console, transient=True, redirect_stdout=False, refresh_per_second=8
    ):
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

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.Stage(text):
                    self._remaining = None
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
                case events.Tested(collected, done, failed):
                    self._write(f"  {done:,} of {collected:,} tests run, {failed:,} failed", "dim")
                case events.Observed(step, seconds):
                    self._seconds.append(seconds)
                    name = (
                        f"{step.package} {step.candidate[:10] if step.level == 'commit' else step.candidate}"
                    )
                    name += " (yanked)" * step.yanked + " (repaired)" * step.repaired
                    line = f"  {name.strip():<28} {step.outcome:<15} {seconds:5.1f}s  {step.error}"
                    self._write(printable(line).rstrip(), _STYLES[step.outcome])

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
