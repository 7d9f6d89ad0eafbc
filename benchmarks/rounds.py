"""How the rounds of a search fall with the number of Dask workers, against log(n) / log(workers + 1).

The script only sleeps, and notes when. Rounds are the longest chain of its runs that do not overlap in time,
from after the ends until both sides of the boundary have run. The later releases that are then tried, in case
the failure went and came back, are counted apart; the confirmation is not counted. Prints a Markdown table.
"""

import argparse
import math
import os
import random
import tempfile
from pathlib import Path
from statistics import mean

import firstbad
from dask_cluster import Cluster
from kit import Index

SCRIPT = """\
import time, acme
start = time.time()
time.sleep({seconds})
with open({log!r}, "a") as log:
    print(acme.NUMBER, start, time.time(), file=log)
assert acme.NUMBER < {culprit}
"""


Spans = list[tuple[float, float]]


def search(folder: Path, address: str, size: int, culprit: int, seconds: float) -> tuple[Spans, Spans]:
    """When each probe between the ends first ran: those that found the boundary, and those after."""
    log, script = folder / "log", folder / "case" / "case.py"
    log.write_text("")
    script.parent.mkdir(exist_ok=True)
    script.write_text(SCRIPT.format(seconds=seconds, log=str(log), culprit=culprit))
    ends = {"package": "acme", "good": "1.0", "bad": f"1.{size}", "stop_at": "release"}
    result = firstbad.run(script, **ends, scheduler=address, no_shortcuts=True, results=None)
    assert result.changes[0].release.after == f"1.{culprit}", result
    spans = {}
    for number, start, end in map(str.split, log.read_text().splitlines()):
        if 0 < int(number) < size:
            spans.setdefault(int(number), (float(start), float(end)))
    found = max(spans[side][1] for side in (culprit - 1, culprit) if side in spans)
    finding = [span for span in spans.values() if span[0] < found]
    return finding, [span for span in spans.values() if span not in finding]


def rounds(spans: Spans) -> int:
    count, free = 0, 0.0
    for start, end in sorted(spans, key=lambda span: span[1]):
        if start >= free:
            count, free = count + 1, end
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 3, 7])
    parser.add_argument("--candidates", type=int, default=64)
    parser.add_argument("--searches", type=int, default=3, help="for each number of workers")
    parser.add_argument("--seconds", type=float, default=5, help="that the script sleeps")
    arguments = parser.parse_args()
    size = arguments.candidates
    culprits = random.Random(0).sample(range(1, size + 1), arguments.searches)
    print("| Workers | Ideal rounds | Rounds in each search | Probes, mean | Seconds, mean | Later rounds |")
    print("|---:|---:|---|---:|---:|---|")
    with (
        tempfile.TemporaryDirectory() as name,
        Index((folder := Path(name)) / "index") as index,
        Cluster(folder) as cluster,
    ):
        os.environ.update(FIRSTBAD_CACHE_DIR=str(folder / "cache"), UV_DEFAULT_INDEX=index.url)
        for number in range(size + 1):
            index.publish("acme", f"1.{number}", {"acme.py": f"NUMBER = {number}"})
        for workers in sorted(arguments.workers):
            names = [f"worker{number}" for number in range(workers)]
            for new in set(names) - cluster.processes.keys():
                cluster.start_worker(new)
            cluster.wait_for_workers(*names)
            searches = [
                search(folder, cluster.address, size, culprit, arguments.seconds) for culprit in culprits
            ]
            finding, later = zip(*searches, strict=True)
            cells = (
                workers,
                f"{math.log(size) / math.log(workers + 1):.1f}",
                ", ".join(str(rounds(spans)) for spans in finding),
                f"{mean(map(len, finding)):.1f}",
                f"{mean(max(end for _, end in spans) - min(spans)[0] for spans in finding):.0f}",
                ", ".join(str(rounds(spans)) for spans in later),
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
