"""A metric on a machine whose load changes while it is searched, on fakes."""

import itertools
import math
import random
import sys

import pytest

from kit.fakes import FakeWorld

SCRIPT = "import acme, sys\nprint('cost:', acme.COST * next(sys.load))"
COMMITS, PER_RELEASE = 33, 4


def bursts(rng):
    while True:
        yield from [1] * rng.randint(8, 30) + [rng.uniform(2, 4)] * rng.randint(3, 15)


def drift(rng):
    slope = rng.uniform(0.02, 0.1)
    return (1 + slope * run for run in itertools.count())


def waves(rng):
    period = rng.uniform(5, 15)
    return (2 + math.sin(run / period) for run in itertools.count())


def lasting(rng):
    return itertools.chain([1] * rng.randint(6, 20), itertools.repeat(3))


def deafening(rng):
    """Quiet for just long enough to tell the ends apart."""
    return itertools.chain([1] * rng.randint(10, 30), (rng.lognormvariate(0, 3) for _ in itertools.count()))


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")

    def search(load, seed, fix=False, **options):
        """The result, and the commit and the release that double the cost, or halve it."""
        rng, world = random.Random(seed), FakeWorld(seconds=0.001)
        at = rng.randrange(1, COMMITS)
        for n in range(COMMITS):
            world.commit("acme", f"c{n}", f"COST = {1 + ((n >= at) != fix)}")
            if n % PER_RELEASE == 0:
                world.release("acme", f"1.{n // PER_RELEASE}")
        monkeypatch.setattr(sys, "load", (level * rng.gauss(1, 0.03) for level in load(rng)), raising=False)
        good, bad = ("1.8", "1.0") if fix else ("1.0", "1.8")
        result = world.search(SCRIPT, package="acme", good=good, bad=bad, metric="cost", **options)
        return result, f"c{at}", f"1.{math.ceil(at / PER_RELEASE)}"

    return search


def holds(boundary, truth):
    return boundary.after == truth if boundary.after else truth in boundary.candidates


@pytest.mark.parametrize(
    ("load", "least"), [(bursts, 8), (drift, 10), (waves, 10), (lasting, 10), (deafening, 0)]
)
def test_a_changing_load_at_worst_narrows_the_answer(search, load, least):
    found = 0
    for seed in range(10):
        result, commit, release = search(load, seed, fix=seed % 3 == 2)
        (change,) = result.changes
        assert holds(change.release, release) and (not change.commit or holds(change.commit, commit)), seed
        assert result.status == ("found" if change.commit and change.commit.after else "narrowed"), seed
        found += result.status == "found"
    assert found >= least
