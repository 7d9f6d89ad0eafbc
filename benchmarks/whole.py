"""The whole job, from an empty cache and from a warm one, beside a plain `uv run --with` loop.

whole.py CASE [OPTIONS]    OPTIONS are those of `firstbad run`; the case needs a package and two releases
whole.py                   on a generated library of call-heavy Python, up to the release

Warm means that downloads and bytecode are there, and no environment, build or outcome. The loop gets the
Python, the day and the requirements that firstbad settled on, runs both ends, and bisects on the exit code.
Megabytes are all that the machine received meanwhile. Prints a Markdown table.
"""

import bisect
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psutil
from bench import forget_outcomes
from bench_libraries import Index, call_heavy
from bench_meter import disk
from tabulate import tabulate
from uv import find_uv_bin

from firstbad.cases.case import Case, load_case
from firstbad.cli.arguments import parse_arguments
from firstbad.driver.ends.plan import open_project
from firstbad.driver.ends.versions import line_up, read_end
from firstbad.driver.session import real_session
from firstbad.envs.pythons import find_python
from firstbad.envs.uv import Uv
from firstbad.index.config import Indexes
from firstbad.result import Result
from firstbad.store.cache import Cache
from firstbad.versions.requirements import without

# The first line of progress that shows a level to be done.
_PAST = {
    "Release (s)": r"Between releases|Searching [\d,]+ commits|Confirming",
    "Commit (s)": "Searching the files",
}
Row = dict[str, object]


def main() -> None:
    if sys.argv[1:]:
        return compare(sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="firstbad-whole-") as name, Index(Path(name, "index")) as index:
        return compare(call_heavy(Path(name), index))


def compare(arguments: list[str]) -> None:
    parsed = parse_arguments(["run", *arguments])
    case, rows = load_case(parsed.script, parsed.command, parsed.options), []
    with tempfile.TemporaryDirectory(prefix="firstbad-whole-") as name:
        cache, users = Cache(Path(name, "firstbad")), Path(name, "uv")
        os.environ |= {"FIRSTBAD_CACHE_DIR": str(cache.root), "UV_CACHE_DIR": str(users)}
        for state in ("empty", "warm"):
            with _measured(rows, case, f"firstbad, {state}", cache.root) as row:
                result = by_firstbad(row, arguments, Path(name, state))
            forget_outcomes(cache, keep=("bytecode",))
        for state in ("empty", "warm"):
            line = _releases(case)
            with _measured(rows, case, f"uv loop, {state}", users) as row:
                by_loop(row, case, result, line)
    print(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))


def by_firstbad(row: Row, arguments: list[str], results: Path) -> Result:
    command = [sys.executable, "-m", "firstbad", "run", "--json", "--results", results, *arguments]
    started = time.monotonic()
    with (
        tempfile.TemporaryFile() as out,
        subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True) as process,
    ):
        for line in process.stderr:
            for column, pattern in _PAST.items():
                if not row[column] and re.match(pattern, line):
                    row[column] = f"{time.monotonic() - started:.1f}"
        process.wait()
        out.seek(0)
        result = msgspec.json.decode(out.read(), type=Result)
    if not result.changes:
        sys.exit(f"There is nothing to time: the search ended {result.status}. {' '.join(result.notes)}")
    change = result.changes[0]
    row["Commit (s)"] = row["Commit (s)"] if change.commit else ""
    row |= {"Cause (s)": f"{time.monotonic() - started:.1f}", "Runs": result.runs}
    row["Answer"] = f"{change.release.after}, {change.cause and change.cause.status}"
    return result


def by_loop(row: Row, case: Case, result: Result, line: list[str]) -> None:
    package, started, ran = case.settings.package, time.monotonic(), []
    command = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", _python(result.python)]
    command += ["--exclude-newer", result.as_of] if result.as_of else []
    command += [f"--index={address}" for address in case.settings.index]
    command += [f"--with={line}" for line in without(case.dependencies, [package])]

    def fails(version: str) -> bool:
        ran.append(version)
        script = [f"--with={package}=={version}", "python", case.folder / case.script]
        return subprocess.run([*command, *script], capture_output=True).returncode != 0

    ends = fails(line[0]), fails(line[-1])
    first = line[bisect.bisect_left(line, True, 1, len(line) - 1, key=fails)]
    row |= {"Release (s)": f"{time.monotonic() - started:.1f}", "Runs": len(ran)}
    row["Answer"] = first if ends == (False, True) else "none: an end fails"


@contextlib.contextmanager
def _measured(rows: list[Row], case: Case, tool: str, folder: Path) -> Iterator[Row]:
    row: Row = {"Case": case.name, "Tool, cache": tool, **dict.fromkeys([*_PAST, "Cause (s)", "Runs"], "")}
    received = psutil.net_io_counters().bytes_recv
    yield row
    row["Downloads (MB)"] = f"{(psutil.net_io_counters().bytes_recv - received) / 1e6:,.0f}"
    row["Disk (MB)"] = f"{disk([folder], folder / 'nothing') / 1e6:,.0f}"
    rows.append(row)


def _releases(case: Case) -> list[str]:
    with real_session(case, None, None) as session:
        project = open_project(session, case.settings.package)
        good, bad = (read_end(project, end) for end in (case.settings.good, case.settings.bad))
        line = line_up(project, good, bad)
    return list(line[line.index(good.name) : line.index(bad.name) + 1])


def _python(version: str) -> Path:
    return find_python(version, Uv(Cache(), Indexes()))


if __name__ == "__main__":
    main()
