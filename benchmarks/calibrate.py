"""How often the search names the right commit, and in how many runs, on made-up histories.

Every run counts, those of the ends included. Prints a Markdown table.
"""

import argparse
import random
import statistics
from collections import Counter
from dataclasses import dataclass
from math import log2

from firstbad.outcome import Outcome, Status
from firstbad.search import Answer, Flaky, Graph, Judgement, Search
from firstbad.search.choose import entropy

CONFIRMATION_RUNS = 2  # of a steady search; a flaky one needs none


@dataclass(frozen=True)
class Row:
    old_rate: float
    new_rate: float
    flaky: bool = True

    @property
    def label(self) -> str:
        if not self.flaky:
            return "steady, without `--flaky`"
        if self.old_rate == self.new_rate:
            return f"{self.old_rate:.0%} throughout"
        return f"{self.old_rate:.0%} to {self.new_rate:.0%}"


ROWS = (
    Row(0, 1, flaky=False),
    Row(0, 1),
    Row(0, 0.3),
    Row(0.2, 0.8),
    Row(0, 0.6),
    Row(0, 0.1),
    Row(0.1, 0.9),
    Row(0.05, 0.5),
    Row(0.5, 1),
    Row(0.3, 0.3),
    Row(0, 0),
)


def trial(row: Row, commits: int, settings: Flaky, rng: random.Random) -> tuple[str, int]:
    """One search between a good end and `commits` later commits: its grade, and its runs."""
    culprit = rng.randint(1, commits)
    search = Search(Graph.line(map(str, range(commits + 1))), flaky=settings if row.flaky else None)
    runs = 0 if row.flaky else CONFIRMATION_RUNS
    probes = [str(commits), "0"]
    while probes:
        for probe in probes:
            rate = row.new_rate if int(probe) >= culprit else row.old_rate
            search.record(probe, Judgement(Outcome.FAILURE if rng.random() < rate else Outcome.PASS))
            runs += 1
        probes = search.propose()
    return grade(search.answer(), None if row.old_rate == row.new_rate else str(culprit)), runs


def grade(answer: Answer, culprit: str | None) -> str:
    if answer.status is Status.FOUND:
        return "right" if answer.after == culprit else "wrong"
    if answer.status is Status.NARROWED:
        return "narrowed" if culprit in answer.candidates else "wrong"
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
    parser.add_argument("--confidence", type=float, default=Flaky().confidence)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--rates",
        type=float,
        nargs=2,
        action="append",
        metavar=("OLD", "NEW"),
        help="rows to run in place of the usual ones",
    )
    args = parser.parse_args()
    if args.commits < 1 or args.trials < 1 or not 0 < args.confidence < 1:
        parser.error("--commits and --trials must be positive, and --confidence between 0 and 1")

    print("| Failure rate | Right | Wrong | Narrowed | Undecided | Mean runs | Median | Most | Bound |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for row in [Row(*rates) for rates in args.rates] if args.rates else ROWS:
        seeds = (random.Random(f"{args.seed} {row.label} {i}") for i in range(args.trials))
        trials = [trial(row, args.commits, Flaky(args.confidence), rng) for rng in seeds]
        grades = Counter(grade for grade, _ in trials)
        runs = [runs for _, runs in trials]
        shares = [f"{grades[g] / args.trials:.1%}" for g in ("right", "wrong", "narrowed", "undecided")]
        counts = [f"{statistics.mean(runs):.1f}", f"{statistics.median(runs):.0f}", str(max(runs))]
        print("|", " | ".join([row.label, *shares, *counts, bound(row, args.commits)]), "|", flush=True)


if __name__ == "__main__":
    main()
