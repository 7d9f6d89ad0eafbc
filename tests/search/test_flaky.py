import random

import pytest

from firstbad.outcome import Direction, Status
from firstbad.search import Flaky, Graph, Search
from search.histories import SEEN, descendants, drive, line, random_parents

SURE = Flaky(confidence=0.999)


def search_flaky(graph, rate_of, ends, seed=0, jobs=1, flaky=SURE, **options):
    """`rate_of` gives a candidate's failure rate, or the letter of its steady outcome."""
    rng = random.Random(seed)

    def letter_of(candidate):
        rate = rate_of(candidate)
        return rate if isinstance(rate, str) else "F" if rng.random() < rate else "P"

    search = Search(graph, flaky=flaky, **options)
    for end in ends:
        search.record(end, SEEN[letter_of(end)])
    rounds = drive(search, letter_of, jobs)
    return search.answer(), len(ends) + sum(map(len, rounds))


def search_rates(rates, ends=(0, -1), **options):
    return search_flaky(
        line(len(rates)), lambda c: rates[int(c)], [str(e % len(rates)) for e in ends], **options
    )


@pytest.mark.parametrize("jobs", [1, 4])
@pytest.mark.parametrize(("old", "new"), [(0, 0.3), (0.2, 0.8), (0, 1), (0.5, 1)])
@pytest.mark.parametrize("culprit", [1, 7, 15])
def test_the_culprit_is_found_at_unknown_rates(old, new, culprit, jobs):
    answer, _ = search_rates([old] * culprit + [new] * (16 - culprit), jobs=jobs)
    assert (answer.status, answer.before, answer.after) == (Status.FOUND, str(culprit - 1), str(culprit))
    assert answer.confidence >= SURE.confidence


@pytest.mark.parametrize(
    ("rates", "ends", "fix", "expected"),
    [
        ([0.5] * 9 + [0] * 7, [0, -1], True, (Status.FOUND, Direction.FIXED, "9")),
        ([0.5] * 3 + [0] * 5 + ["A"] * 8, [0], True, (Status.FOUND, Direction.FIXED, "3")),
        ([1] * 9, [0], True, (Status.UNFIXED, None, None)),
        ([0.5] * 6 + ["A"] * 4, [0], True, (Status.UNFIXED, None, None)),
        ([0] * 20 + [0.5] * 4, [-1], False, (Status.FOUND, Direction.BROKE, "20")),
        (["A"] * 9 + [0] * 5 + [0.5] * 4, [-1], False, (Status.FOUND, Direction.BROKE, "14")),
        (["A"] * 9 + [0.5] * 4, [-1], False, (Status.FOUND, Direction.APPEARED, "9")),
        ([0] + ["U"] * 20 + [0] * 3 + [0.5] * 4, [0, -1], False, (Status.FOUND, Direction.BROKE, "24")),
        ([0.5], [0], False, (Status.INCONCLUSIVE, None, None)),
        (["U"] * 3, [0, -1], False, (Status.NOT_REPRODUCED, None, None)),
    ],
)
def test_fixes_open_ends_and_stretches(rates, ends, fix, expected):
    answer, _ = search_rates(rates, ends, fix=fix, flaky=Flaky(0.95, 250))
    assert (answer.status, answer.direction, answer.after) == expected


@pytest.mark.parametrize("seed", range(3))
def test_swapped_ends_name_no_culprit(seed):
    answer, _ = search_rates([0.5] * 4 + [0] * 4, seed=seed, flaky=Flaky(0.95, 250))
    assert answer.status in (Status.NOT_REPRODUCED, Status.INCONCLUSIVE)


def test_a_stretch_over_the_culprit_is_crossed_not_walked():
    answer, runs = search_rates([0] * 5 + ["U"] * 200 + [1] * 5, flaky=Flaky())
    assert (answer.status, answer.before) == (Status.NARROWED, "4")
    assert answer.candidates == tuple(map(str, range(5, 206)))
    assert runs <= 50


@pytest.mark.parametrize("seed", range(6))
def test_a_graph_with_merges(seed):
    rng = random.Random(seed)
    parents = random_parents(rng, 30)
    culprit = rng.choice(list(parents)) if seed else "0"
    bad = descendants(parents, culprit)
    answer, _ = search_flaky(Graph(parents), lambda c: 0.7 if c in bad else 0.1, ["tip", "good end"], seed)
    assert (answer.before, answer.after) == (parents[culprit][0], culprit)


@pytest.mark.parametrize("rate", [0.3, 0.7, 1])
def test_equal_rates_name_no_culprit(rate):
    for seed in range(3):
        answer, runs = search_rates([rate] * 16, seed=seed, flaky=Flaky(max_runs=80))
        assert answer.status is Status.INCONCLUSIVE
        assert runs <= 80


def test_a_failure_that_never_shows_is_given_up():
    answer, runs = search_rates([0] * 16, flaky=Flaky())
    assert answer.status is Status.NOT_REPRODUCED
    assert runs <= 72


def test_the_cap_leaves_a_credible_set():
    answer, runs = search_rates([0] * 150 + [1] * 150, jobs=2, flaky=Flaky(max_runs=12))
    assert (answer.status, runs) == (Status.NARROWED, 12)
    assert "150" in answer.candidates


def test_progress_falls():
    search = Search(line(64), flaky=Flaky())
    for candidate, letter in (("0", "P"), ("63", "F")):
        search.record(candidate, SEEN[letter])
    assert search.remaining() > 32
    assert search.probes_left() > 6
    assert search.wanted("0")
    drive(search, lambda probe: "PF"[int(probe) >= 9])
    assert (search.remaining(), search.probes_left(), search.wanted("0")) == (1, 0, False)
