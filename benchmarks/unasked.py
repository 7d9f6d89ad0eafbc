"""Whether the real command, with no flag, names the right commit for a failure that shows only in some runs.

One generated library serves every search: each commit has a number, and the script fails by chance from a
random one on. The searches share a cache, and so builds, but no runs. Prints a Markdown table.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from kit import Index, Library, run_firstbad

SCRIPT = """\
# Search {trial}
import random, acme

if acme.NUMBER >= {culprit} and random.random() < {rate}:
    raise ValueError("it went wrong")
"""


def generate(folder: Path, index: Index, commits: int) -> tuple[Library, list[str]]:
    """Releases 1.0, 1.1 and 1.2, and the commits from the first to the last."""
    library, shas = Library(folder / "acme", "acme", index), []
    for number in range(commits + 1):
        shas.append(library.commit(module=f"NUMBER = {number}\n"))
        if number in (0, commits // 2, commits):
            library.release(f"1.{2 * number // commits}")
    return library, shas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=32, help="an even number")
    parser.add_argument("--trials", type=int, default=40, help="for each rate")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.9, 0.6, 0.3])
    args = parser.parse_args()
    if args.commits < 2 or args.commits % 2 or args.trials < 1:
        parser.error("--commits and --trials must be positive, and --commits even")

    print("| Runs that fail | Right | Wrong | None named | Went on as flaky | Mean runs |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, Index((folder := Path(scratch)) / "index") as index:
        os.environ.update(FIRSTBAD_CACHE_DIR=str(folder / "cache"), UV_DEFAULT_INDEX=index.url)
        library, shas = generate(folder, index, args.commits)
        (script := folder / "case" / "case.py").parent.mkdir()
        options = ["--package", "acme", "--good", "1.0", "--bad", "1.2", "--stop-at", "commit", "--json"]
        options += ["--repo", str(library.path), "--results", str(folder / "results")]
        for rate in args.rates:
            grades, runs = Counter[str](), []
            for trial in range(args.trials):
                culprit = random.randint(1, args.commits)
                script.write_text(SCRIPT.format(trial=trial, culprit=culprit, rate=rate))
                result = run_firstbad("run", script, *options).json
                named = [change["commit"] and change["commit"]["after"] for change in result["changes"]]
                grade = "right" if named == [shas[culprit]] else "wrong" if any(named) else "none"
                grades.update([grade, *("flaky" for note in result["notes"] if "as a flaky one" in note)])
                runs.append(result["runs"])
                told = [change["confirmation"] for change in result["changes"]] + result["notes"]
                print(rate, trial, grade, runs[-1], *told, file=sys.stderr, flush=True)
            counts = [grades[verdict] for verdict in ("right", "wrong", "none", "flaky")]
            print(
                f"| {rate:.0%} |", *(f"{n} |" for n in counts), f"{statistics.mean(runs):.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
