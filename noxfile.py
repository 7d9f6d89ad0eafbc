#!/usr/bin/env -S uv run --script
# /// script
# dependencies = ["nox>=2025.5.1", "uv"]
# ///
"""Lint, tests, benchmarks, and a session for each file in repro_cases/.

Whatever follows `--` goes to the session's program: `nox -s click_typed_flag -- --repo ~/src/click`.
"""

import re
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"

CASES = sorted(Path(__file__).parent.glob("repro_cases/[!._]*.py"))


def install(session: nox.Session, *groups: str) -> None:
    session.install("--editable", ".", *(f"--group={group}" for group in groups))


def benchmark(session: nox.Session, name: str) -> None:
    install(session, "test")
    session.run("python", f"benchmarks/{name}.py", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and types."""
    install(session, "lint", "test")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    install(session, "test")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(default=False)
def demo(session: nox.Session) -> None:
    """Show the whole job, commits included, on a generated library."""
    benchmark(session, "demo")


@nox.session(default=False)
def soak(session: nox.Session) -> None:
    """Kill 100 searches at random moments, and check that each continues to the right commit."""
    benchmark(session, "soak")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Time the same searches by `git bisect run` and by firstbad."""
    benchmark(session, "bench")


@nox.session(default=False)
def whole(session: nox.Session) -> None:
    """Time a case's whole job, downloads included, beside a plain `uv run --with` loop."""
    benchmark(session, "whole")


@nox.session(default=False)
def calibrate(session: nox.Session) -> None:
    """Measure how often the flaky search is right, and in how many runs."""
    benchmark(session, "calibrate")


@nox.session(default=False)
def unasked(session: nox.Session) -> None:
    """Measure how the real command does on a flaky failure, with no flag."""
    benchmark(session, "unasked")


@nox.session(default=False)
def rounds(session: nox.Session) -> None:
    """Measure how the rounds of a search fall with the number of Dask workers."""
    benchmark(session, "rounds")


@nox.session(default=False)
def histories(session: nox.Session) -> None:
    """Count how often each command is right on drawn histories, whose truth is known."""
    benchmark(session, "histories")


@nox.session(default=False)
def reports(session: nox.Session) -> None:
    """Count how often the true release is named for public bug reports."""
    benchmark(session, "reports")


def add_case(path: Path) -> None:
    def verify(session: nox.Session) -> None:
        install(session)
        answer = str(session.run("firstbad", "verify", path, *session.posargs, silent=True, stderr=None))
        if skipped := re.match(r".*: skipped\. (.*)", answer):
            session.skip(skipped[1])
        print(answer, end="")

    # Not parsed, so that a case with a typo in it cannot take the other sessions down.
    title = re.search(r'^"""(.+?)(?:"""|$)', path.read_text("utf-8", "replace"), re.MULTILINE)
    verify.__doc__ = title[1] if title else f"Search {path.name} again."
    nox.session(name=path.stem, tags=["case"], default=False)(verify)


for case in CASES:
    add_case(case)

if __name__ == "__main__":
    nox.main()
