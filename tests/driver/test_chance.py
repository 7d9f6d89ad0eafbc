"""Flaky failures and metrics through the whole story, on fakes."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest

from firstbad.driver.conclusion import is_exact
from kit.fakes import FakeWorld

SCRIPT = "import acme\nassert chance.random() >= acme.RATE"
MEASURE = "import acme\nprint('loss:', acme.RATE + chance.gauss(0, {}))"
# Stands for the order of a set: it follows the hash seed, which is random unless it is set.
ORDER = """\
import acme
seed = dict(entry.split("=") for entry in probe.env).get("PYTHONHASHSEED", "random")
seed = chance.randrange(1000) if seed == "random" else int(seed)
assert seed % 3 not in acme.RATE
"""
ENDS = {"package": "acme", "good": "1.0"}


@pytest.fixture(autouse=True)
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


def history(rates, each=4, seconds=0.001, **options):
    """Commits c0, c1 and so on, of which the first and then one in `each` is released, as 1.0, 1.1..."""
    world = FakeWorld(seconds=seconds, **options)
    for n, rate in enumerate(rates):
        world.commit("acme", f"c{n}", f"RATE = {rate}")
        if n % each == 0:
            world.release("acme", f"1.{n // each}")
    return world


def pin(name, **versions):
    Path(name).write_text("".join(f"{package}=={version}\n" for package, version in versions.items()))


def culprits(result):
    assert result.status == "found", result.notes
    return [(change.commit or change.release).after for change in result.changes]


def noted(result, text):
    return text in " ".join(result.notes)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("old", "new"), [(0, 0.3), (0, 0.6), (0, 0.9), (0.2, 0.8)])
def test_nobody_need_say_that_it_is_flaky(old, new, seed):
    at = 1 + 3 * seed
    world = history([old] * at + [new] * (17 - at), seed=seed)
    result = world.search(SCRIPT, **ENDS)
    assert culprits(result) == [f"c{at}"]
    assert noted(result, "searched as a flaky one") == result.flaky == bool(result.changes[0].confidence)
    assert not noted(result, "--flaky") and not noted(result, "disagreed with a")


@pytest.mark.parametrize("seed", range(3))
def test_a_chance_pass_proves_no_cause(seed):
    world = history([0] * 5, seed=seed)
    world.commit("acme", "culprit", "IDLE = 1\nRATE = 0.3\nOTHER = 2")
    world.release("acme", "1.2")
    assert world.search(SCRIPT, **ENDS).changes[0].cause is None
    (part,) = world.search(SCRIPT, **ENDS, stop_at="cause").changes[0].cause.parts
    assert part.name == "RATE"


@pytest.mark.parametrize("seed", range(3))
def test_equal_rates_name_no_culprit_unasked(seed):
    result = history([0.5] * 9, seed=seed).search(SCRIPT, **ENDS, max_runs=80)
    assert (result.status, result.changes) == ("inconclusive", ())


@pytest.mark.parametrize("seed", range(4))
def test_the_runs_already_made_count_and_count_once(seed):
    world = history([0, 0.6], each=1, seed=seed)
    result = world.search(SCRIPT, **ENDS, stop_at="release", no_shortcuts=True, env=["PYTHONHASHSEED=0"])
    failed = sum(step.outcome == "failure" for step in result.steps)
    old, new = (sum(probe.recipe.source.version == v for probe in world.probes) for v in ("1.0", "1.1"))
    assert f"older failed 0 of {old} runs, the newer {failed} of {new}." in result.changes[0].confirmation


@pytest.mark.parametrize("overhead", [0, 60])
def test_a_cheap_steady_failure_is_repeated_on_both_sides_however_busy_the_machine(overhead, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(0, overhead).__next__)
    monkeypatch.setattr("firstbad.observe.certainty.time", clock)
    (change,) = history([0] * 6 + [1] * 3).search(SCRIPT, **ENDS).changes
    assert "The older failed 0 of 4 runs, the newer 4 of 4. 3 more runs agree." in change.confirmation
    assert change.confidence is None


def test_slow_runs_are_not_repeated_and_the_answer_says_how_sure_it_is():
    result = history([0] * 6 + [1] * 3, seconds=60).search(SCRIPT, **ENDS, bad="c6", stop_at="commit")
    assert culprits(result) == ["c6"]
    assert sum(step.purpose == "confirmation" for step in result.steps) == 2
    assert result.changes[0].confidence == pytest.approx(23 / 27)
    assert "up to 15% of the time" in result.changes[0].confirmation


@pytest.mark.parametrize("asked", [{}, {"confidence": 0.95}])
def test_the_runs_of_the_proof_count_in_place_of_repeats(asked):
    result = history([0] * 6 + [1] * 3, seconds=60).search(SCRIPT, **ENDS, **asked)
    (change,) = result.changes
    assert sum(step.purpose == "confirmation" for step in result.steps) == 2
    assert change.confidence is None and change.confirmation.endswith("3 more runs agree.")
    assert [check.reason for check in change.checks if check.name == "boundary"] == [change.confirmation]


@pytest.mark.parametrize("stop_at", ["commit", None])
def test_a_confidence_that_is_asked_for_is_paid_for_where_no_proof_comes(stop_at, monkeypatch):
    monkeypatch.setattr("firstbad.cause.mixtures.RunBudget.is_spent", True)
    world = history([0] * 6 + [1] * 3, seconds=60)
    result = world.search(SCRIPT, **ENDS, bad="c6", stop_at=stop_at, confidence=0.95)
    assert sum(step.purpose == "confirmation" for step in result.steps) == 4
    assert result.changes[0].confidence is None and "more run" not in result.changes[0].confirmation


def test_chance_gets_no_wrong_culprit_called_sure_more_often_than_allowed():
    worlds = (history([0] * 2 + [0.7] * 11, seconds=60, seed=seed) for seed in range(30))
    changes = [change for world in worlds for change in world.search(SCRIPT, **ENDS, max_runs=8).changes]
    sure = [
        (change.commit or change.release).after
        for change in changes
        if is_exact(change) and (change.confidence or 1) >= 0.95
    ]
    assert "c2" in sure and len(sure) - sure.count("c2") <= 1


def test_every_parent_of_a_merge_is_repeated():
    world = history([0])
    world.commit("acme", "side", parents=["c0"], requires=())
    world.commit("acme", "other", parents=["c0"])
    world.commit("acme", "merge", "RATE = 1", parents=["side", "other"])
    world.release("acme", "1.1")
    result = world.search(SCRIPT, **ENDS)
    repeated = [step.candidate for step in result.steps if step.purpose == "confirmation"]
    assert culprits(result) == ["merge"]
    assert min(repeated.count("side"), repeated.count("other")) >= 4


@pytest.mark.parametrize(("seconds", "runs"), [(0.001, 30), (60, 2)])
def test_a_bad_end_that_passes_is_tried_again(seconds, runs):
    result = history([0] * 5, seconds=seconds).search(SCRIPT, **ENDS, no_shortcuts=True)
    assert result.status == "not-reproduced"
    assert noted(result, f"It ran {runs} times.")


@pytest.mark.parametrize("flaky", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_failure_that_depends_on_the_hash_seed_is_pinned(seed, flaky):
    result = history([()] * 6 + [(2,)] * 3, seed=seed).search(ORDER, **ENDS, flaky=flaky)
    assert culprits(result) == ["c6"]
    assert noted(result, "shows with PYTHONHASHSEED=2")
    assert (result.hash_seed, "--env PYTHONHASHSEED=2" in result.repeat) == ("2", True)


def test_a_commit_that_only_moves_the_failure_to_the_pinned_seed_is_not_blamed():
    result = history([()] * 2 + [(1,)] * 4 + [(2,)] * 3).search(ORDER, **ENDS, flaky=True)
    assert culprits(result) == ["c2"]
    assert "PYTHONHASHSEED" not in result.repeat


def among_others(rates, **options):
    world = history(rates, **options)
    for name in ("one", "two", "three"):
        world.release(name, "1", "RATE = 0")
        world.release(name, "2", "RATE = 0")
    pin("good.txt", acme="1.0", one=1, two=1, three=1)
    pin("bad.txt", acme="1.2", one=2, two=2, three=2)
    return world


ENVIRONMENTS = [{}, {"good": "2023-01-10", "bad": "2023-04-01"}, {"good": "good.txt", "bad": "bad.txt"}]


@pytest.mark.parametrize("flaky", [False, True])
@pytest.mark.parametrize("ends", ENVIRONMENTS)
@pytest.mark.parametrize(("old", "new"), [(0, 0.4), (0.1, 0.9)])
def test_a_flaky_failure_between_any_ends(old, new, ends, flaky):
    result = among_others([old] * 6 + [new] * 3).search(SCRIPT, **ends, flaky=flaky)
    assert culprits(result) == ["c6"]
    assert result.workaround == "acme<1.2"


@pytest.mark.parametrize("flaky", [False, True])
def test_a_flaky_failure_that_an_added_package_brings(flaky):
    world = FakeWorld(seconds=0.001)
    world.release("acme", "1", "try:\n    from dep import RATE\nexcept ImportError:\n    RATE = 0")
    world.release("dep", "1", "RATE = 0.4")
    pin("good.txt", acme=1)
    pin("bad.txt", acme=1, dep=1)
    (change,) = world.search(SCRIPT, good="good.txt", bad="bad.txt", flaky=flaky).changes
    assert (change.package, change.release.before, change.confidence > 0.95) == ("dep", "absent", True)


def test_a_flaky_fix():
    result = history([0.5] * 6 + [0] * 7).search(SCRIPT, package="acme", bad="1.0", find="fix")
    assert (culprits(result), result.newest.outcome) == (["c6"], "pass")


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("ends", [*ENVIRONMENTS, {"package": "acme"}])
def test_a_metric_between_any_ends(ends, noise):
    result = among_others([1] * 6 + [2] * 3).search(MEASURE.format(noise), **ends, metric="loss")
    assert culprits(result) == ["c6"]


def test_a_metric_that_was_never_otherwise_names_nothing():
    result = history([1] * 9).search(MEASURE.format(0.01), package="acme", metric="loss")
    assert (result.status, result.changes) == ("inconclusive", ())


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "steps",
    [
        {3: 0.5, 13: 0.5},
        {5: 0.5, 7: 0.5},
        {6: 0.7, 7: 0.3},
        {2: 0.25, 6: 0.25, 7: 0.25, 16: 0.25},
        {1: 0.1, 9: 0.9},
    ],
)
@pytest.mark.parametrize("ends", [ENDS, {"good": "2023-01-10"}])
def test_each_step_of_a_metric_is_listed_with_its_share(steps, noise, ends):
    world = history([sum(share for at, share in steps.items() if at <= n) for n in range(17)])
    result = world.search(MEASURE.format(noise), **ends, metric="loss")
    assert culprits(result) == [f"c{at}" for at in steps]
    assert [change.release.after for change in result.changes] == [f"1.{(at + 3) // 4}" for at in steps]
    assert [change.shift.share for change in result.changes] == pytest.approx(list(steps.values()), abs=0.04)
    assert result.workaround is None


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("shares", [(1, 1), (3, 1), (1, 1, 1)])
def test_steps_in_several_packages(shares, noise):
    world, names = FakeWorld(), "abc"[: len(shares)]
    for name, share in zip(names, shares, strict=True):
        world.release(name, "1", "RATE = 0")
        world.release(name, "2", f"RATE = {share / sum(shares)}")
    pin("good.txt", **dict.fromkeys(names, 1))
    pin("bad.txt", **dict.fromkeys(names, 2))
    total = " + ".join(f"{name}.RATE" for name in names)
    script = f"import {', '.join(names)}\nprint('loss:', {total} + chance.gauss(0, {noise}))"
    result = world.search(script, good="good.txt", bad="bad.txt", metric="loss", stop_at="release")
    found = {change.package: change.shift.share * sum(shares) for change in result.changes}
    assert found == pytest.approx(dict(zip(names, shares, strict=True)), abs=0.15)


def test_a_drift_within_the_noise_is_only_narrowed():
    world = history([n / 64 for n in range(65)], each=1)
    result = world.search(MEASURE.format(0.05), **ENDS, metric="loss", stop_at="release")
    assert (result.status, noted(result, "it drifts")) == ("narrowed", True)
