"""Kill searches at seeded random moments, continue them, and check that nothing was lost or left.

One that is asked to stop must print all that it had found.

    nox -s soak -- [--searches 100] [--seed 0]

Each search has its own history and an empty cache, and clones its repository from a file:// address.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kit import Index, Library
from kit.watch import Started, until

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
# It leaves a daemon behind, and logs what it ran on.
SCRIPT = """\
import subprocess
import acme, acme._counter

subprocess.Popen(["sleep", "600"], start_new_session=True)
with open({log!r}, "a") as log:
    print(acme._counter.COUNT, acme.VALUE, file=log)
assert acme.VALUE == 1
"""


@dataclass(frozen=True)
class Report:
    seconds: float  # until it was killed, or else until it ended
    doing: str | None  # what it was busy with when it was killed; None if it had ended
    problems: tuple[str, ...] = ()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--searches", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_", "FIRSTBAD_"))]:
        del os.environ[name]
    os.environ.update(UV_PYTHON_DOWNLOADS="never", no_proxy="127.0.0.1", NO_PROXY="127.0.0.1")
    started, tally, failed = time.monotonic(), Counter[str](), 0
    usual = search(f"{arguments.seed}", None, 600).seconds
    for number in range(arguments.searches):
        seed, sent = f"{arguments.seed}-{number}", SIGNALS[number % len(SIGNALS)]
        moments = random.Random(seed)
        while not (report := search(seed, sent, moments.uniform(0, usual))).doing and not report.problems:
            usual = report.seconds  # it ended before its moment came
        tally.update([sent.name, f"in {report.doing}"])
        failed += bool(report.problems)
        verdict = "; ".join(report.problems) or "ok"
        print(f"{number:3} {sent.name:7} at {report.seconds:5.2f} s in {report.doing}: {verdict}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    print(f"{arguments.searches - failed} of {arguments.searches} ok, in {time.monotonic() - started:.0f} s")
    return 1 if failed else 0


def search(seed: str, sent: signal.Signals | None, after: float) -> Report:
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name), Index(Path(name, "index")) as index:
        folder, log = Path(name), Path(name, "runs.log")
        library = Library(folder / "acme", index=index)
        culprit = write_history(library, random.Random(seed))
        (folder / "work").mkdir()
        (folder / "work/case.py").write_text(SCRIPT.format(log=str(log)))
        log.touch()
        os.environ.update(
            FIRSTBAD_CACHE_DIR=str(folder / "cache"), XDG_CONFIG_HOME=name, UV_DEFAULT_INDEX=index.url
        )
        command = ["run", "work/case.py", "--package=acme", "--good=1.0", "--bad=1.3", "--json"]
        command += [f"--repo={library.url}", "--stop-at=commit"]

        with Started(*command) as first:
            began = time.monotonic()
            with contextlib.suppress(subprocess.TimeoutExpired):
                first.process.wait(after)
            seconds, doing = time.monotonic() - began, activity(first)
            if sent and first.process.poll() is None:
                # A terminal sends Ctrl-C to the whole group; other signals come for firstbad alone.
                (os.killpg if sent == signal.SIGINT else os.kill)(first.process.pid, sent)
            ended = first.finish()
            problems = left_running(first) + half_written(folder / "results")
        if (folder / "results/results.csv").exists():  # it was done, so there is nothing to continue
            return Report(seconds, None, tuple(problems))
        if not sent or ended.code not in (130, -sent):
            problems.append(f"exit {ended.code}: {ended.err[-300:]}")
        if ended.code == 130:
            problems += untold(ended)
        before = len(log.read_text().splitlines())

        with Started(*command) as second:
            continued = second.finish()
            problems += left_running(second) + half_written(folder / "results")
        if continued.code != 0 or continued.json["changes"][0]["commit"]["after"] != culprit:
            problems.append(f"wrong answer: {continued.out[:300]} {continued.err[-300:]}")
        else:
            problems += repeated(ended.err, continued.json, log.read_text().splitlines()[before:], library)
        return Report(seconds, doing, tuple(problems))


def write_history(library: Library, chance: random.Random) -> str:
    """Four releases, with the culprit anywhere between the first and the last."""
    library.commit(module="VALUE = 1")
    library.release("1.0")
    guilty, culprit = chance.randint(1, 3), ""
    for minor in (1, 2, 3):
        library.commits(chance.randint(0, 8))
        if minor == guilty:
            culprit = library.commit(module="VALUE = 2")
        library.commits(chance.randint(0, 8))
        library.release(f"1.{minor}")
    return culprit


def activity(started: Started) -> str:
    commands = ""
    for process in started.running():
        with contextlib.suppress(Exception):
            commands += " ".join(process.cmdline()) + "\n"
    signs = {"--bare": "a clone", "uv build": "a build", "bin/uv ": "an install", "supervisor.py": "a probe"}
    return next((doing for sign, doing in signs.items() if sign in commands), "firstbad itself")


def untold(ended) -> list[str]:
    """What a search had found when it was stopped, and left out of its answer."""
    lines = [line for line in ended.err.splitlines() if line.startswith("So far: ")]
    if not ended.out:  # before the search began
        return ["printed no answer"] if "  acme " in ended.err else []
    places = [(change["release"], change["commit"]) for change in ended.json["changes"]]
    names = [side["after"][:7] for place in places for side in place if side]
    is_told = not lines or (names and all(name in lines[-1] for name in names[: 1 + (", at " in lines[-1])]))
    is_whole = not lines or ", at " not in lines[-1] or len(names) == 2
    return [] if is_told and is_whole else [f"lost {lines[-1]!r}"]


def left_running(started: Started) -> list[str]:
    return [] if until(lambda: not started.running(), 10) else [f"left running: {started.running()}"]


def half_written(results: Path) -> list[str]:
    problems = []
    for path in results.glob("*.json"):
        try:
            json.loads(path.read_text())
        except ValueError:
            problems.append(f"{path.name} is half-written")
    return problems


def repeated(progress: str, result: dict, runs: list[str], library: Library) -> list[str]:
    """Candidates that the killed search reported, and that ran again although they confirm nothing."""

    def logged_as(candidate: str) -> str:
        ref = f"v{candidate}" if "." in candidate else library.git("rev-parse", candidate)
        files = (library.read(f"{library.package}/{name}.py", ref) for name in ("_counter", "__init__"))
        return " ".join(text.split()[-1] for text in files)

    finished = {line.split()[1] for line in progress.splitlines() if line.startswith("  acme ")}
    confirming = [step["candidate"] for step in result["steps"] if step.get("purpose") == "confirmation"]
    surplus = Counter(runs) - Counter(map(logged_as, confirming))
    return [f"ran {candidate} again" for candidate in sorted(finished) if surplus[logged_as(candidate)]]


if __name__ == "__main__":
    sys.exit(main())
