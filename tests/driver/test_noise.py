"""Flaky failures and drifting numbers. Chance comes from a counter on disk, so a test never varies."""

import pytest

from scenes import WORKS, culprit, noted, plant, publish, releases, search


@pytest.fixture
def chance(tmp_path):
    """The start of a script, which sets `chance` to a seeded random generator."""
    return (
        "import random, acme\n"
        f"with open({str(tmp_path / 'runs')!r}, 'a') as runs:\n"
        "    runs.write('.')\n"
        "    chance = random.Random(runs.tell())\n"
    )


def test_a_flaky_failure_is_searched_until_sure(library, chance):
    planted = plant(library, 2, 2, bug=WORKS + "RATE = 0.7\n")
    result = search(chance + "assert chance.random() >= getattr(acme, 'RATE', 0)", good="1.0", flaky=True)
    assert culprit(result) == planted
    assert result.changes[0].confidence >= 0.95


@pytest.mark.parametrize("plain", [True, False])
def test_a_failure_that_shows_once_names_no_culprit(index, world, tmp_path, plain):
    publish(index, {"1.0": "", "1.1": "", "1.2": ""})
    fails_once = f"import os, acme\ntry: os.mkdir({str(tmp_path / 'ran')!r})\nexcept OSError: exit()\n1 / 0"
    result = search(fails_once, stop_at="release", no_shortcuts=plain, max_runs=10)
    assert (result.status in ("inconclusive", "not-reproduced"), result.changes) == (True, ())


def test_the_order_of_a_set_is_pinned_by_its_hash_seed(index, world):
    publish(index, {"1.0": "KEYS = ['a', 'b']", "1.1": "KEYS = list({'a', 'b'})"})
    script = "import acme\nassert acme.KEYS == ['a', 'b']"
    result = search(script, good="1.0", stop_at="release", flaky=True)
    assert releases(result) == [("acme", "broke", "1.0", "1.1")]
    assert noted(result, "depends on the hash seed")
    assert "--env PYTHONHASHSEED=" in result.repeat


def test_equal_rates_name_no_culprit(index, world, chance):
    publish(index, {"1.0": "", "1.1": "", "1.2": ""})
    result = search(
        chance + "assert chance.random() > 0.5", good="1.0", stop_at="release", flaky=True, max_runs=20
    )
    assert (result.status, result.changes) == ("inconclusive", ())


def test_a_printed_number(library, chance):
    planted = plant(library, 2, 2, bug="SCORE = 0.65\n")
    source = chance + "print(f\"accuracy: {getattr(acme, 'SCORE', 0.9) + chance.gauss(0, 0.005)}\")"
    result = search(source, good="1.0", metric="accuracy")
    shift = result.changes[0].shift
    assert culprit(result) == planted
    assert (shift.before.median, shift.after.median) == pytest.approx((0.9, 0.65), abs=0.02)


def test_a_shift_within_the_noise_is_refused(index, world, chance):
    publish(index, {"1.0": "", "2.0": ""})
    noisy = search(chance + "print('loss=', chance.gauss(1, 0.1))", good="1.0", metric="loss")
    assert (noisy.status, noted(noisy, "within the noise")) == ("inconclusive", True)
    assert noted(search("import acme", good="1.0", metric="loss"), "printed no line")


def test_memory(index, world):
    publish(index, {"1.0": "", "1.1": "", "1.2": "ballast = b'x' * 60_000_000"})
    result = search("import acme", good="1.0", metric="memory", stop_at="release")
    assert releases(result) == [("acme", "broke", "1.1", "1.2")]


@pytest.mark.parametrize("options", [{"flaky": True}, {"metric": "score"}])
def test_evidence_counted_equals_runs_made(index, chance, world, tmp_path, options):
    publish(index, {"1.0": "RATE = 0", "1.1": "RATE = 0.6"})
    ending = "print('score:', acme.RATE)" if "metric" in options else "assert chance.random() >= acme.RATE"
    result = search(chance + ending, good="1.0", stop_at="release", **options)
    shift = result.changes[0].shift
    counted = 2 * (shift.before.runs + shift.after.runs) if shift else len(result.steps)
    assert counted <= result.runs == (tmp_path / "runs").stat().st_size
