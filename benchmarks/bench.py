"""The same search by `git bisect run` and by firstbad, side by side. Prints a Markdown table.

bench.py                              on generated libraries
bench.py CASE --repo PATH [OPTIONS]   on any case; OPTIONS are those of `firstbad run`
bench.py --scale                      the driver's own time and memory on long generated histories
"""

import argparse
import contextlib
import os
import sqlite3
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from bench_git import Attempt, Question, by_git
from bench_libraries import KINDS, Index, long_history
from bench_meter import Metered, disk, metered
from tabulate import tabulate

from firstbad.cases.case import Case, load_case
from firstbad.cli.arguments import parse_arguments
from firstbad.driver.ends.plan import open_project
from firstbad.driver.ends.versions import read_end
from firstbad.driver.project import Project
from firstbad.driver.session import real_session
from firstbad.envs.recipe import Recipe, Release
from firstbad.errors import FirstbadError, InputError
from firstbad.git.addresses import is_remote
from firstbad.git.client import Git
from firstbad.git.placing import place
from firstbad.git.repository import Repository
from firstbad.result import Change, Result
from firstbad.store.cache import Cache, remove
from firstbad.versions.requirements import pinned

SCALES = (5_000, 50_000)
METHOD = """\
Downloads are warm: an untimed firstbad run fills uv's cache for both tools, and settles the pins, the Python
and the ends. Outcomes are cold: before each timed run of firstbad, its environments, builds, bytecode,
stored runs and searches are deleted; only uv's cache, index pages and resolutions stay. Both tools inherit
the same variables, so they build alike. Both run the two ends and confirm the boundary; "bare" is git's time
without those four runs, and "alike" its time with as many more runs of the script as firstbad made to test
its answer. Probes are the runs between the ends and the confirmation. Memory is the peak of all processes
together, with shared pages counted once. Disk leaves out the downloads. Pairs are git / firstbad."""


@dataclass(frozen=True)
class Row:
    name: str
    commits: int
    git: list[Attempt]
    firstbad: list[Attempt]

    def ratio(self, git_field: str) -> float:
        return _median(self.git, git_field) / _median(self.firstbad, "seconds")

    def pair(self, field: str, unit: float = 1) -> str:
        return " / ".join(f"{_median(side, field) / unit:.0f}" for side in (self.git, self.firstbad))

    @property
    def agreement(self) -> str:
        git, ours = (
            {(measurement.culprit or "none")[:10] for measurement in side}
            for side in (self.git, self.firstbad)
        )
        if git == ours != {"none"} and len(git) == 1:
            return "yes"
        return f"no: {', '.join(sorted(git))} / {', '.join(sorted(ours))}"


def main() -> None:
    options, given = _parse()
    with tempfile.TemporaryDirectory(prefix="firstbad-bench-") as name:
        folder = Path(name)
        cache = _own_cache(folder, options.downloads)
        if given:
            print(
                comparison([compare(question, cache, options.repeat) for question in questions(given, cache)])
            )
            return
        with Index(folder / "index") as index:
            if options.scale is not None:
                print(scaling(options.scale or SCALES, folder, index, cache, options.repeat))
                return
            generated = (KINDS[kind](folder, index) for kind in options.library or KINDS)
            asked = (question for library in generated for question in questions(library.arguments, cache))
            print(comparison([compare(question, cache, options.repeat) for question in asked]))


def questions(arguments: list[str], cache: Cache) -> Iterator[Question]:
    """Search once, untimed. Where the case leaves an end open, the ends are each boundary's releases."""
    parsed = parse_arguments(["run", *arguments])
    case = load_case(parsed.script, parsed.command, parsed.options)
    if not case.settings.repo or is_remote(case.settings.repo):
        raise InputError("git bisect needs a clone.", "Give its path with --repo.")
    _say(f"{case.name}: warming the downloads")
    result, _ = search(_with_options(arguments, ["--stop-at", "commit"]), cache)
    changes = [change for change in result.changes if change.commit]
    if not changes:
        raise InputError(f"firstbad searched no commits ({result.status}).", " ".join(result.notes))
    direct = [line for line in case.dependencies if "@" in line]
    pins = (*pinned({name: pin for name, pin in result.pins.items() if pin != "direct"}), *direct)
    with real_session(case, None, None) as session:
        for change in changes:
            package, python, fix = change.package, result.python, change.direction == "fixed"
            project = open_project(session, package)
            repository = project.open(case.settings.repo)
            old, new = _ends(case, change, closed=len(changes) == 1)
            good, bad = (new, old) if fix else (old, new)
            settled = ["--package", package, "--python", python, "--good", good, "--bad", bad]
            settled += ["--find", "fix" if fix else "break", "--stop-at", "commit"]
            commits = (_commit_of(project, end, python) for end in (old, new))
            same = _with_options(arguments, settled)
            if (good, bad) != (case.settings.good, case.settings.bad):
                search(same, cache)  # other ends may need other downloads
            yield Question(case, same, package, python, pins, repository.git.path, *commits, fix)


def compare(question: Question, cache: Cache, repeat: int) -> Row:
    name = question.case.name + " (fix)" * question.fix
    row = Row(name, len(Repository(Git(question.repository)).graph(question.new, [question.old])), [], [])
    for _ in range(repeat):  # in turns, so that a busy minute costs both
        ours, checks = by_firstbad(question, cache)
        row.firstbad.append(ours)
        row.git.append(by_git(question, cache, checks))
        _say(f"{name}: git {row.git[-1].seconds:.1f} s, firstbad {row.firstbad[-1].seconds:.1f} s")
    return row


def by_firstbad(question: Question, cache: Cache) -> tuple[Attempt, int]:
    """And how many runs went into repeats and other tests of the answer."""
    forget_outcomes(cache)
    result, usage = search(question.arguments, cache)
    probes = sum(step.purpose == "search" for step in result.steps)
    used = disk([cache.root], cache.root / "uv")
    checks = sum(step.purpose not in ("end", "search") for step in result.steps) - 2
    return Attempt(*[usage.seconds] * 3, result.runs, probes, usage.memory, used, _culprit(result)), checks


def search(arguments: list[str], cache: Cache) -> tuple[Result, Metered]:
    results = cache.root.parent / "results"
    remove(results)
    arguments = _with_options(arguments, ["--json", "--results", str(results)])
    usage = metered([sys.executable, "-m", "firstbad", "run", *arguments])
    if not usage.out:
        raise FirstbadError("firstbad gave no result:", usage.err)
    return msgspec.json.decode(usage.out, type=Result), usage


def forget_outcomes(cache: Cache, keep: Sequence[str] = ()) -> None:
    for kind in {"envs", "builds", "compiler", "bytecode"} - set(keep):
        remove(cache.root / kind)
    with contextlib.closing(sqlite3.connect(cache.root / "records.sqlite")) as records, records:
        records.execute("DELETE FROM records WHERE kind NOT IN ('page', 'resolution')")


def comparison(rows: Sequence[Row]) -> str:
    table = [
        {
            "Case": row.name,
            "Commits": f"{row.commits:,}",
            "git (s)": f"{_median(row.git, 'seconds'):.1f}",
            "firstbad (s)": f"{_median(row.firstbad, 'seconds'):.1f}",
            "Ratio": f"{row.ratio('seconds'):.1f}",
            "Ratio, bare": f"{row.ratio('bare_seconds'):.1f}",
            "Ratio, alike": f"{row.ratio('alike_seconds'):.1f}",
            "Script runs": row.pair("runs"),
            "Probes": row.pair("probes"),
            "Memory (MB)": row.pair("memory", 1e6),
            "Disk (MB)": row.pair("disk", 1e6),
            "Same commit": row.agreement,
        }
        for row in rows
    ]
    fields = ("seconds", "bare_seconds", "alike_seconds")
    whole, bare, alike = (statistics.geometric_mean(row.ratio(field) for row in rows) for field in fields)
    mean = f"Geometric mean of the ratios: {whole:.1f} (bare {bare:.1f}, alike {alike:.1f})."
    return f"{_markdown(table)}\n\n{mean} Medians of {len(rows[0].git)}.\n\n{METHOD}"


def scaling(sizes: Iterable[int], folder: Path, index: Index, cache: Cache, repeat: int) -> str:
    table = []
    for size in sizes:
        _say(f"generating {size:,} commits")
        generated = long_history(folder, index, size)
        search(generated.arguments, cache)
        results, usages = [], []
        for _ in range(repeat):
            forget_outcomes(cache)
            result, usage = search(generated.arguments, cache)
            results.append(result)
            usages.append(usage)
        row = {
            "Commits": f"{size:,}",
            "Seconds": f"{_median(usages, 'seconds'):.1f}",
            "Driver CPU (s)": f"{_median(usages, 'own_seconds'):.1f}",
            "Driver memory (MB)": f"{_median(usages, 'own_memory') / 1e6:.0f}",
            "With git and probes (MB)": f"{_median(usages, 'memory') / 1e6:.0f}",
            "Script runs": f"{statistics.median(result.runs for result in results):.0f}",
            "Right commit": "yes" if set(map(_culprit, results)) == {generated.culprit} else "no",
        }
        table.append(row)
    return f"{_markdown(table)}\n\nDownloads warm, outcomes cold. Medians of {repeat}."


def _parse() -> tuple[argparse.Namespace, list[str]]:
    """The benchmark's own options, and the arguments of `firstbad run`."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout, allow_abbrev=False)
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="report the medians of N runs")
    parser.add_argument("--library", action="append", choices=KINDS, help="only this generated library")
    parser.add_argument("--scale", type=int, nargs="*", metavar="COMMITS", help=f"default: {SCALES}")
    parser.add_argument("--downloads", type=Path, metavar="DIR", help="a uv cache to use, and to keep")
    options, given = parser.parse_known_args()
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    return options, given


def _own_cache(folder: Path, downloads: Path | None) -> Cache:
    """Never the user's, since the benchmark keeps emptying it."""
    cache = Cache(folder / "cache")
    if downloads:
        downloads.mkdir(parents=True, exist_ok=True)
        (cache.root / "uv").symlink_to(downloads.resolve())
    os.environ["FIRSTBAD_CACHE_DIR"] = str(cache.root)
    for variable, compiler in (("CC", "cc"), ("CXX", "c++")):
        os.environ.setdefault(variable, compiler)  # or firstbad alone would use ccache
    return cache


def _ends(case: Case, change: Change, *, closed: bool) -> tuple[str, str]:
    """The older end, then the newer."""
    good, bad = case.settings.good, case.settings.bad
    if closed and good and bad and case.settings.package == change.package:
        return (bad, good) if change.direction == "fixed" else (good, bad)
    release = change.release
    if not (release and release.before and release.after):
        raise InputError("No two releases enclose the change.", "Give --package, --good and --bad.")
    return release.before, release.after


def _commit_of(project: Project, end: str, python: str) -> str:
    name = read_end(project, end).name
    if name not in project.by_version:
        return name
    alone = Recipe(
        python, project.session.world.indexes, package=project.name, source=Release(name), exact=True
    )
    assert project.repository
    if placed := place(project.repository, project.by_version[name], project.contents(alone).files):
        return placed.sha
    raise InputError(f"The repository has no commit for {project.name} {name}.", "Give a commit as that end.")


def _with_options(arguments: list[str], options: list[str]) -> list[str]:
    command = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:command], *options, *arguments[command:]]


def _culprit(result: Result) -> str | None:
    return next((change.commit.after for change in result.changes if change.commit), None)


def _median(measured: Iterable[object], field: str) -> float:
    return statistics.median(getattr(measurement, field) for measurement in measured)


def _markdown(table: list[dict[str, str]]) -> str:
    return tabulate(table, headers="keys", tablefmt="github", disable_numparse=True)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except FirstbadError as error:
        sys.exit(str(error))
