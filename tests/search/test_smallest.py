import random
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.search.smallest import smallest_set


def run(size, fails):
    asked = []

    def ask(changes):
        assert changes not in asked
        assert 0 < len(changes) < size
        asked.append(changes)
        return fails(changes)

    return smallest_set(range(size), ask), len(asked)


def test_one_culprit_among_100():
    for culprit in range(100):
        found, calls = run(100, {culprit}.issubset)
        assert found == (culprit,)
        assert calls <= 8


def test_a_pair_among_100():
    for pair in list(combinations(range(100), 2))[::13]:
        found, calls = run(100, set(pair).issubset)
        assert found == pair
        assert calls <= 17


def test_innocent_changes_that_only_install_together_are_left_out():
    for culprit in range(20):
        for tied in combinations(set(range(20)) - {culprit}, 2):
            found, _ = run(20, lambda s, c=culprit, t=tied: None if len(s.intersection(t)) == 1 else c in s)
            assert found == (culprit,)


def test_a_culprit_keeps_what_it_cannot_install_without():
    assert run(50, lambda s: None if 7 in s and 30 not in s else 7 in s)[0] == (7, 30)


def test_no_changes():
    assert run(0, bool) == ((), 0)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.integers(1, 25), st.integers(0, 2**32), st.sampled_from([0, 0.2, 0.9]))
def test_the_set_fails_and_is_minimal_whatever_the_oracle(size, seed, chaos):
    causes = [set(random.Random(seed + i).sample(range(size), min(size, i + 1))) for i in range(seed % 3, 3)]

    def fails(changes):
        rng = random.Random(f"{seed} {sorted(changes)}")
        if 0 < len(changes) < size and rng.random() < chaos:
            return rng.choice([True, False, None])
        return any(cause <= changes for cause in causes)

    found = frozenset(run(size, fails)[0])
    assert fails(found)
    assert not any(fails(found - {change}) for change in found)
