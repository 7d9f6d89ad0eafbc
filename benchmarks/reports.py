"""How often firstbad names the true release for public bug reports, given only what each reporter knew.

The scripts and their answers are in reports/. An answer is right if its status is `found`, one of its changes
is the true one and no other is false; wrong if it is `found` with a false change; and else no answer. Prints
a Markdown table, and exits with 1 if any is wrong.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

FOLDER = Path(__file__).with_suffix("")
RIGHT, WRONG, NO_ANSWER = VERDICTS = "right", "wrong", "no answer"


@dataclass(frozen=True)
class Case:
    batch: str
    name: str
    report: str
    script: str
    arguments: str
    package: str
    last_good: str
    first_bad: str
    also: list[str] = field(default_factory=list)


def read_cases() -> list[Case]:
    batches = tomllib.loads((FOLDER / "answers.toml").read_text("utf-8"))
    return [
        Case(batch, name, **{"script": name, **keys})
        for batch, cases in batches.items()
        for name, keys in cases.items()
    ]


def blames(change: dict, culprit: str) -> bool:
    """Only the first bad release counts: which one lies before it depends on the ends and on the Python."""
    requirement = Requirement(culprit)
    release = (change["release"] or {}).get("after")
    return (
        change["direction"] != "fixed"
        and canonicalize_name(change["package"]) == canonicalize_name(requirement.name)
        and release is not None
        and requirement.specifier.contains(release, prereleases=True)
    )


def judge(case: Case, result: dict) -> str:
    if result["status"] != "found":
        return NO_ANSWER
    truth, changes = f"{case.package}=={case.first_bad}", result["changes"]
    if not all(any(blames(change, culprit) for culprit in (truth, *case.also)) for change in changes):
        return WRONG
    return RIGHT if any(blames(change, truth) for change in changes) else NO_ANSWER


def search(case: Case, results: Path | None) -> dict:
    """In an empty folder, where firstbad sees neither the answers nor this checkout."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, f"{case.name}.py")
        shutil.copy(FOLDER / f"{case.script}.py", script)
        command = [sys.executable, "-m", "firstbad", "run", script.name, *shlex.split(case.arguments)]
        command += ["--stop-at", "release", "--json", "--results", results or "results"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.stdout:
        return json.loads(done.stdout)
    print(done.stderr, file=sys.stderr)
    return {"status": f"exit code {done.returncode}", "changes": [], "runs": 0}


def describe(result: dict) -> str:
    boundaries = [
        f"{change['package']} {release['before']} -> {release['after'] or ' or '.join(release['candidates'])}"
        for change in result["changes"]
        if (release := change["release"])
    ]
    return "; ".join([result["status"], *boundaries])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases or batches (default: all)")
    parser.add_argument("--results", type=Path, help="keep firstbad's results in this folder")
    options = parser.parse_args()
    cases = read_cases()
    if unknown := set(options.names) - {name for case in cases for name in (case.name, case.batch)}:
        parser.error(f"{FOLDER / 'answers.toml'} has no case or batch named {', '.join(sorted(unknown))}")
    if options.names:
        cases = [case for case in cases if case.name in options.names or case.batch in options.names]

    print("| Case | Verdict | Answer | Truth | Runs | Seconds |\n|---|---|---|---|--:|--:|", flush=True)
    counts = Counter()
    for case in cases:
        start = time.monotonic()
        result = search(case, options.results and options.results.resolve())
        seconds = time.monotonic() - start
        verdict = judge(case, result)
        counts[verdict] += 1
        truth = f"{case.package} {case.last_good} -> {case.first_bad}"
        row = case.name, verdict, describe(result), truth, result["runs"], round(seconds)
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(f"\nOf {len(cases)}:", ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    sys.exit(counts[WRONG] > 0)


if __name__ == "__main__":
    main()
