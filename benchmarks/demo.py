"""The whole job on a generated library: its releases, then its commits, then a sweep.

A bug is planted inside a merged branch and fixed three releases later. firstbad is told neither place.
Nothing is downloaded, and nothing is left behind. Any arguments go to `firstbad run`.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from kit import Index, Library

WORKING = "def mean(values):\n    return sum(values) / len(values) if values else 0\n"
BROKEN = "def mean(values):\n    return sum(values) / len(values)\n"
SCRIPT = '"""The mean of no values is no longer 0."""\n\nimport acme\n\nassert acme.mean([]) == 0\n'


def write_history(acme: Library) -> list[str]:
    """Returns the commit that breaks it and the one that fixes it."""

    def release(*versions: str) -> None:
        for version in versions:
            acme.commits(25)
            acme.release(version)

    acme.commit(module=WORKING, message="Add mean")
    release("1.0", "1.1", "1.2", "1.3")
    acme.branch("tidy")
    acme.commits(6, "tidy")
    culprit = acme.commit(module=BROKEN, message="Simplify mean", branch="tidy")
    acme.commits(4, "tidy")
    acme.commits(15)
    acme.merge("tidy")
    release("1.4", "1.5", "1.6")
    fix = acme.commit(module=WORKING, message="Let mean take no values again")
    release("1.7", "1.8")
    return [culprit, fix]


def main(options: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch, Index(Path(scratch, "index")) as index:
        folder = Path(scratch, "work")
        acme = Library(Path(scratch, "acme"), index=index)
        planted = write_history(acme)
        folder.mkdir()
        (folder / "empty_mean.py").write_text(SCRIPT)
        env = os.environ | {
            "FIRSTBAD_CACHE_DIR": str(Path(scratch, "cache")),
            "UV_DEFAULT_INDEX": index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            "no_proxy": "127.0.0.1",
        }
        case = ["empty_mean.py", "--package", "acme", "--bad", "1.5"]
        search = ["run", *case, "--find", "both", "--repo", acme.url, *options]
        for arguments in (search, ["sweep", *case]):
            print(f"\n$ firstbad {shlex.join(arguments)}", flush=True)
            if code := subprocess.call([sys.executable, "-m", "firstbad", *arguments], cwd=folder, env=env):
                return code
        changes = json.loads((folder / "results" / "empty_mean.json").read_text())["changes"]
    found = [change["commit"]["after"] for change in changes if change["commit"]]
    for label, commits in (("\nPlanted:", planted), ("Found:  ", found)):
        print(label, *(str(sha)[:10] for sha in commits))
    return 0 if found == planted else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
