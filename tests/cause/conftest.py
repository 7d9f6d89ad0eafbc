"""Installs as plain folders, and the script in a bare interpreter: no index, no uv and no trace."""

import itertools
import subprocess
import sys
from dataclasses import replace
from textwrap import dedent

import pytest

from firstbad.cause.comparison import Install
from firstbad.cause.find import Finder, TracedInstall
from firstbad.cause.mixtures import RunBudget, Tried
from firstbad.envs.installed import blob_hash
from firstbad.outcome import Outcome
from firstbad.probe.request import Run


class Bench:
    def __init__(self, folder):
        self._folders = (folder / str(n) for n in itertools.count())
        self.labels, self.errors = [], []

    @staticmethod
    def files(sources):
        return {
            path: dedent(text).lstrip("\n").encode() if isinstance(text, str) else text
            for path, text in sources.items()
        }

    @staticmethod
    def install(files):
        return Install(
            {path: blob_hash(data) for path, data in files.items()},
            lambda paths: {p: files[p] for p in paths},
        )

    def write(self, files):
        (folder := next(self._folders)).mkdir()
        for path, data in files.items():
            if data is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)
        return folder

    def run(self, files, script):
        command = [sys.executable, "-BSE", "-c", script]
        done = subprocess.run(command, cwd=self.write(files), capture_output=True, text=True, check=False)
        return Run(code=done.returncode, output=done.stderr)

    def finder(self, passing, failing, script, budget=None, jobs=1, opened=()):
        passing, failing = self.files(passing), self.files(failing)
        assert self.run(passing, script).passed
        failure = replace(self.run(failing, script), opened=(*opened, *failing) if opened else ())
        error = failure.output.splitlines()[-1]

        def side(files, run):
            def oracle(mixtures, real):
                self.labels.append([mixture.label for mixture in mixtures])
                return [judged(self.run(files | mixture.files, script)) for mixture in mixtures]

            return TracedInstall(self.install(files), run, oracle)

        def judged(run):
            if run.passed:
                return Tried(Outcome.PASS)
            self.errors.append(own := run.output.splitlines()[-1])
            return Tried(Outcome.FAILURE if own[:50] == error[:50] else Outcome.ANOTHER, own, run.output)

        return Finder(
            side(failing, failure), side(passing, Run()), error, script, budget or RunBudget(50), jobs
        )


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
