"""How often each command is right on drawn histories, whose truth is known (see tests/kit/histories.py)."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from kit import real
from kit.histories import Commit, Verdict, draw
from kit.searches import COMMANDS, search
from kit.sources import write_modules

MOST_SEEDS = 40  # that are listed for one verdict
FAULTS = (Verdict.OMITS, Verdict.WRONG, Verdict.CRASHED)


def measure(searching, command, seed):
    searched = searching(draw(seed), command)
    return searched.verdict, searched.runs


def tabulate(searching, commands, jobs):
    """Search each command's seeds, and list those to look at. Returns whether there was no fault."""
    print("| Command | Histories |", *(f"{verdict.capitalize()} |" for verdict in Verdict), "Median runs |")
    print("|---" * (len(Verdict) + 3) + "|")
    listed = {}
    with ProcessPoolExecutor(jobs) as pool:
        for command, seeds in commands.items():
            rows = list(
                pool.map(partial(measure, searching, command), seeds, chunksize=1 + len(seeds) // 100)
            )
            for verdict in Verdict:
                listed[command, verdict] = [
                    s for s, row in zip(seeds, rows, strict=True) if row[0] == verdict
                ]
            counts = (f"{len(listed[command, verdict]):,} |" for verdict in Verdict)
            runs = statistics.median(runs for _, runs in rows)
            print(f"| {command} | {len(seeds):,} |", *counts, f"{runs:g} |", flush=True)
    print()
    for (command, verdict), found in listed.items():
        if found and verdict != Verdict.RIGHT:
            print(f"{command}, {verdict}:", *found[:MOST_SEEDS], *["..."] * (len(found) > MOST_SEEDS))
    return not any(found for (_, verdict), found in listed.items() if verdict in FAULTS)


def short(name):
    """A drawn commit's hash starts with its number."""
    return name[:3] if name and len(name) == 40 else name


def show_history(history):
    print(f"Seed {history.seed}:", *(f"{e} runs {', '.join(s)}." for e, s in history.design.entries.items()))
    last = ()
    for event in history.events:
        if not isinstance(event, Commit):
            errors = history.errors(event, "report") if event.commit else filter(None, [event.error])
            print(
                f"  == {event.package} {event.version}",
                short(event.commit and event.commit.sha) or "",
                event.day,
                *errors,
            )
            continue
        if event.about or not event.on_main or event.parents != last:
            place = "" if event.parents == last else f" (after {', '.join(map(short, event.parents))})"
            print(f"  {'' if event.on_main else '| '}{short(event.sha)}{place} {event.about}")
        last = (event.sha,)
    for entry, truth in history.truth.items():
        for culprit in truth:
            where = filter(None, [culprit.package, " or ".join(culprit.releases), short(culprit.commit)])
            remarks = (
                culprit.site,
                "(reported)" * culprit.reported,
                "(only let dep in)" * (not culprit.needed),
            )
            print(f"Truth of {entry}:", *where, *filter(None, remarks))


def between(boundary):
    later = f" (error changed at {short(boundary.error_changed_at)})" if boundary.error_changed_at else ""
    after = short(boundary.after) or "|".join(map(short, boundary.candidates))
    return f"{short(boundary.before)}..{after}{later}"


def show_search(command, searched):
    print(f"\n{command} {dict(searched.options)}: {searched.verdict.upper()}, in {searched.runs} runs")
    for entry, answer in searched.answers.items():
        print(f"  {entry}: {answer.status}")
        for change in answer.changes:
            places = map(between, filter(None, (change.release, change.commit)))
            print(
                "   ",
                change.package,
                change.direction,
                *places,
                f"cause {change.cause.status}" if change.cause else "",
            )
        for note in answer.notes:
            print(f"    Note: {note}")
        for step in answer.steps:
            moved = (f"{name}={version}" for name, version in step.moved.items())
            words = (
                step.package,
                short(step.candidate),
                *moved,
                "repaired" * step.repaired,
                step.outcome,
                step.error,
            )
            print(f"      {step.purpose:<12} {step.level:<8}", *filter(None, words))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="histories for each command")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--command", choices=COMMANDS, action="append", help="by default, all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", type=int, metavar="SEED", help="print one history and its searches")
    parser.add_argument(
        "--source", metavar="COMMIT", help="with --show, print the code at a commit, such as c07"
    )
    parser.add_argument(
        "--real",
        type=int,
        metavar="N",
        help="send N histories in all, shared among the commands, through the real command, git and uv",
    )
    options = parser.parse_args()
    commands = options.command or list(COMMANDS)
    searching = real.search if options.real else search
    os.environ["UV_PYTHON_DOWNLOADS"] = "never"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if options.show is None:
            every = range(options.first, options.first + (options.real or options.count))
            seeds = {c: every[n :: len(commands)] if options.real else every for n, c in enumerate(commands)}
            sys.exit(not tabulate(searching, {c: own for c, own in seeds.items() if own}, options.jobs))
        history = draw(options.show)
        show_history(history)
        for commit in (c for c in history.commits if short(c.sha) == options.source):
            for path, text in write_modules(history.design, commit.state).items():
                print(f"\n# {path}\n{text}", end="")
        for command in commands:
            show_search(command, searching(history, command))


if __name__ == "__main__":
    main()
