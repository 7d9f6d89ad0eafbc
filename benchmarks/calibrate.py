"""How often the whole story names the right commit, and in how many runs, on fakes.

Every run counts, those of the ends included. Prints a Markdown table.
"""

import argparse
import os
import random
import statistics
from collections import Counter
from dataclasses import dataclass
from math import log2

from firstbad.outcome import Status
from firstbad.result import Result
from firstbad.search.choose import entropy
from kit.fakes import FakeWorld

SCRIPT = "import acme\nassert chance.random() >= acme.RATE"
SECONDS = 0.01  # that a run claims to take: cheap enough to be repeated unasked


@dataclass(frozen=True)
class Row:
    old_rate: float
    new_rate: float
    flaky: bool = True

    @property
    def label(self) -> str:
        old, new = f"{self.old_rate:.0%}", f"{self.new_rate:.0%}"
        rates = f"{old} throughout" if old == new else f"{old[:-1]} to {new}"
        return rates if self.flaky else f"{rates}, no flag"


ROWS = (
    *(Row(0, new) for new in (1, 0.6, 0.3, 0.1)),
    *(Row(*rates) for rates in ((0.05, 0.5), (0.1, 0.9), (0.2, 0.8), (0.5, 1), (0.3, 0.3), (0, 0))),
    *(Row(*rates) for rates in ((0.02, 0.7), (0.3, 0.9), (0.8, 0.8))),
    *(Row(0, new, flaky=False) for new in (1, 0.9, 0.6, 0.3)),
    Row(0.2, 0.8, flaky=False),
)


def trial(row: Row, commits: int, confidence: float | None, rng: random.Random) -> tuple[str, int]:
    """One search between a good end and `commits` later commits: its grade, and its runs."""
    world, culprit = FakeWorld(seed=rng.getrandbits(64), seconds=SECONDS), rng.randint(1, commits)
    for n in range(commits + 1):
        world.commit("acme", f"c{n}", f"RATE = {row.new_rate if n >= culprit else row.old_rate}")
    ends = {"package": "acme", "repo": "https://example.invalid/acme", "good": "c0", "bad": f"c{commits}"}
    result = world.search(SCRIPT, **ends, stop_at="commit", flaky=row.flaky, confidence=confidence)
    return grade(result, None if row.old_rate == row.new_rate else f"c{culprit}"), len(world.probes)


def grade(result: Result, culprit: str | None) -> str:
    named = next((change.commit for change in result.changes), None)
    if named and result.status is Status.FOUND:
        return "right" if named.after == culprit else "wrong"
    if named:
        return "narrowed" if culprit in (named.after, *named.candidates) else "wrong"
    return "right" if culprit is None else "undecided"


def bound(row: Row, commits: int) -> str:
    """The runs that the answer's bits need if the rates are known: bits over the channel's capacity."""
    old, new = row.old_rate, row.new_rate
    if old == new:
        return ""
    capacity = max(
        entropy(share * new + (1 - share) * old) - share * entropy(new) - (1 - share) * entropy(old)
        for share in (i / 1000 for i in range(1001))
    )
    return f"{log2(commits) / capacity:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=128)
    parser.add_argument("--trials", type=int, default=200, help="for each row")
    parser.add_argument("--confidence", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--rates",
        type=float,
        nargs=2,
        action="append",
        metavar=("OLD", "NEW"),
        help="rows to run in place of the usual ones",
    )
    parser.add_argument("--no-flag", action="store_true", help="leave out --flaky in those rows")
    args = parser.parse_args()
    os.environ["UV_PYTHON_DOWNLOADS"] = "never"
    if args.commits < 1 or args.trials < 1 or not 0.5 <= (args.confidence or 0.95) < 1:
        parser.error("--commits and --trials must be positive, and --confidence between 0.5 and 1")

    print("| Failure rate | Right | Wrong | Narrowed | Undecided | Mean runs | Median | Most | Bound |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for row in [Row(*rates, not args.no_flag) for rates in args.rates] if args.rates else ROWS:
        seeds = (random.Random(f"{args.seed} {row.label} {i}") for i in range(args.trials))
        trials = [trial(row, args.commits, args.confidence, rng) for rng in seeds]
        grades = Counter(grade for grade, _ in trials)
        runs = [runs for _, runs in trials]
        shares = [f"{grades[g] / args.trials:.1%}" for g in ("right", "wrong", "narrowed", "undecided")]
        counts = [f"{statistics.mean(runs):.1f}", f"{statistics.median(runs):.0f}", str(max(runs))]
        print("|", " | ".join([row.label, *shares, *counts, bound(row, args.commits)]), "|", flush=True)


if __name__ == "__main__":
    main()
