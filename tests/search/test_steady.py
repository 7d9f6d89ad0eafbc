import random
from math import ceil, log, log2

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.outcome import Outcome, Status
from firstbad.search import Graph, Judgement, Search
from search.histories import SEEN, descendants, drive, line, random_parents, search_line, start

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def brief(answer):
    words = [answer.status, answer.direction, answer.before, answer.after or ",".join(answer.candidates)]
    changed = answer.error_changed_at and f"(changed at {answer.error_changed_at})"
    return " ".join(word for word in [*words, changed] if word)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("PF", "found broke 0 1"),
        ("PPPPFFF", "found broke 3 4"),
        ("PAAAAPPFF", "found broke 6 7"),
        ("PPFFAAAAF", "found broke 1 2"),
        ("PPUUUFF", "narrowed broke 1 2,3,4,5"),
        ("PPAAUFF", "narrowed broke 1 2,3,4,5"),
        ("PP--FF", "narrowed broke 1 2,3,4"),
        ("PUUUPFUUF", "found broke 4 5"),
        ("PPKKKFF", "narrowed broke 1 2,3,4,5"),
        ("PPKUUFF", "narrowed broke 1 2,3,4,5"),
        ("PPUKKFF", "narrowed broke 1 2,3,4,5"),
        ("PPKAKFF", "narrowed broke 1 2,3,4,5"),
        ("PKKPPFF", "found broke 4 5"),
        ("AAAAFFF", "found appeared 3 4"),
        ("AAPPFFF", "found broke 3 4"),
        ("PPPP", "not-reproduced"),
    ],
)
def test_a_break_between_two_ends(letters, expected, jobs):
    assert brief(search_line(letters, jobs=jobs)[0]) == expected


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("F", "found appeared 0"),
        ("FFFFFF", "found appeared 0"),
        ("PPPPFF", "found broke 3 4"),
        ("PAAAAAFF", "narrowed broke 0 1,2,3,4,5,6"),
        ("AAAAAAAAAAPFFFF", "found broke 10 11"),
        ("AAAAFFF", "found appeared 3 4"),
        ("KKKKFFF", "found appeared 3 4"),
        ("UUUAFFF", "found appeared 3 4"),
        ("AAUUFFF", "narrowed appeared 1 2,3,4"),
        ("UUUFFF", "narrowed appeared 0,1,2,3"),
        ("---FFF", "narrowed appeared 0,1,2,3"),
        ("UUUUUUUPPAAAF", "narrowed broke 8 9,10,11,12"),
        ("BBBBBBBBBBPPAAAAAAAF", "narrowed broke 11 12,13,14,15,16,17,18,19"),
    ],
)
def test_a_break_with_no_good_end(letters, expected, jobs):
    assert brief(search_line(letters, ends=[-1], jobs=jobs)[0]) == expected


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("F", "unfixed"),
        ("FFFPPP", "found fixed 2 3"),
        ("FFPPPAAAAAAAAAAAAAAA", "found fixed 1 2"),
        ("FFFFFFFFPAAAAAAAAAAA", "found fixed 7 8"),
        ("FPFFFFFP", "found fixed 0 1"),
        ("FFFFFFF", "unfixed"),
        ("FFKKKKK", "unfixed"),
        ("FFFFAAAAAPUUUUUUU", "narrowed fixed 3 4,5,6,7,8,9"),
        ("FFFFFP------", "found fixed 4 5"),
        ("FFKKPP", "found fixed 3 4 (changed at 2)"),
        ("FFUKPP", "found fixed 3 4 (changed at 3)"),
        ("FFKUPP", "narrowed fixed 1 2,3,4"),
        ("FFAAPP", "narrowed fixed 1 2,3,4"),
    ],
)
def test_a_fix_with_no_good_end(letters, expected, jobs):
    assert brief(search_line(letters, ends=[0], jobs=jobs, fix=True)[0]) == expected


def test_a_bug_that_came_went_and_came_back():
    letters = "PPFFFFFFPPPFF"
    search = start(letters)
    drive(search, lambda probe: letters[int(probe)])
    assert search.answer().after == "2"
    search.record("8", SEEN["P"])
    drive(search, lambda probe: letters[int(probe)])
    assert brief(search.answer()) == "found broke 10 11"


def test_a_later_record_replaces_an_earlier_one():
    search = start("PPFFFFF")
    search.record("4", SEEN["P"])
    assert search.remaining() == 2
    search.record("4", SEEN["F"])
    drive(search, lambda probe: "PPFFFFF"[int(probe)])
    assert search.answer().after == "2"


DIAMOND = {"a": ["base"], "b": ["base"], "merge": ["a", "b"], "tip": ["merge"]}


@pytest.mark.parametrize(
    ("letters", "fix", "expected"),
    [
        ("PPPFF", False, "found broke a merge"),
        ("PPFFF", False, "found broke base b"),
        ("PPUFF", False, "narrowed broke a b,merge"),
        ("PKPFF", False, "narrowed broke b a,merge"),
        ("PKKFF", False, "narrowed broke base a,b,merge"),
        ("AAFFF", False, "found appeared base b"),
        ("APPFF", False, "found broke a merge"),
        ("UFPFF", False, "narrowed broke base,a"),
        ("FFFFF", False, "inconclusive"),
        ("FFPPP", True, "found fixed base b"),
        ("FKFPP", True, "found fixed a merge (changed at a)"),
        ("FFPAA", True, "found fixed base b"),
        ("FFFFA", True, "unfixed"),
        ("FKUPP", True, "narrowed fixed base a,b,merge"),
    ],
)
def test_merges_and_their_base(letters, fix, expected):
    letter_of = dict(zip(["base", *DIAMOND], letters, strict=True))
    search = Search(Graph(DIAMOND), fix=fix)
    for end in ("base", "tip"):
        search.record(end, SEEN[letter_of[end]])
    drive(search, letter_of.get)
    assert brief(search.answer()) == expected


def test_a_parent_seen_as_neither_side_is_a_candidate():
    search = Search(Graph({"a": ["base"], "b": ["a"], "c": ["a"], "tip": ["b", "c"]}))
    for candidate, letter in {"tip": "F", "b": "P", "c": "F", "a": "A"}.items():
        search.record(candidate, SEEN[letter])
    assert brief(search.answer()) == "narrowed broke base a,c"


def test_a_branch_older_than_the_bug_is_no_fix():
    parents = {
        "x": ["before-bug"],
        "y": ["x"],
        "a": ["bad"],
        "merge": ["a", "y"],
        "fix": ["merge"],
        "tip": ["fix"],
    }
    search = Search(Graph(parents), fix=True)
    for candidate, letter in {"bad": "F", "tip": "P", "x": "P", "before-bug": "P"}.items():
        search.record(candidate, SEEN[letter])
    drive(search, lambda probe: "F" if probe in ("a", "merge") else "P")
    assert brief(search.answer()) == "found fixed merge fix"


@seeded
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(["U", "UAB", "UABK"]))
def test_found_is_the_culprit_and_narrowed_holds_it(seed, fix, kinds):
    rng = random.Random(seed)
    parents = random_parents(rng, rng.randint(1, 60), merges=rng.choice([0, 0.15, 0.4]))
    names = list(parents)
    culprit = rng.choice(names)
    old, new = "FP" if fix else "PF"
    letters = dict.fromkeys(names, old) | dict.fromkeys(descendants(parents, culprit), new)
    for _ in range(rng.randint(0, 3)):
        first = rng.choice(names)
        broken = descendants(parents, first)
        mended = descendants(parents, rng.choice(sorted(broken))) - {first}
        letters |= dict.fromkeys(broken - mended - {"tip"}, rng.choice(kinds))
    weights = {name: 10 ** rng.uniform(-4, 0) for name in names} if rng.random() < 0.5 else None
    costs = {name: rng.choice([1, 50]) for name in names} if rng.random() < 0.3 else None

    search = Search(Graph(parents), fix=fix, weights=weights, costs=costs)
    search.record("base", SEEN[old])
    search.record("tip", SEEN[new])
    probes = [probe for probes in drive(search, letters.get, rng.choice([1, 1, 2, 5])) for probe in probes]
    answer = search.answer()

    assert len(probes) == len(set(probes))
    if answer.error_changed_at:
        assert letters[answer.error_changed_at if fix else answer.after] == "K"
    elif answer.status is Status.FOUND:
        assert (answer.before, answer.after) == (parents[culprit][0], culprit)
    else:
        assert answer.status is Status.NARROWED
        assert culprit in answer.candidates
        assert letters[answer.candidates[-1]] == new
        assert not {old, new}.issuperset(letters[name] for name in answer.candidates)


@seeded
@given(st.text("PFAKU-", max_size=30), st.booleans(), st.integers(1, 3))
def test_any_line_ends_with_an_answer_that_its_outcomes_bear_out(middle, fix, jobs):
    letters = "F" + middle if fix else middle + "F"
    answer, probes = search_line(letters, ends=[0 if fix else -1], jobs=jobs, fix=fix)
    if answer.status is Status.UNFIXED:
        assert "P" not in {letters[probe] for probe in probes}
    elif answer.status is Status.NARROWED:
        assert letters[int(answer.candidates[-1])] == ("P" if fix else "F")
    else:
        pair = (letters[int(answer.before)] if answer.before else "") + letters[int(answer.after)]
        if answer.error_changed_at:
            assert pair == ("KP" if fix else "PK")
        else:
            assert pair in (["FP"] if fix else ["PF", "AF", "KF", "F"])


def step(size, culprit):
    return "P" * culprit + "F" * (size + 1 - culprit)


def test_128_candidates_take_7_probes():
    assert {len(search_line(step(128, culprit))[1]) for culprit in range(1, 129)} == {7}


@pytest.mark.parametrize("size", [37, 64, 100])
@pytest.mark.parametrize(
    "guess", [lambda i: 0.5**i, lambda i: 1.5**i, lambda i: i % 9 == 0, lambda i: i < 20]
)
def test_a_misleading_guess_costs_at_most_three_probes(size, guess):
    weights = {str(i): guess(i) for i in range(1, size + 1)}
    for culprit in range(1, size + 1):
        answer, probes = search_line(step(size, culprit), weights=weights)
        assert answer.after == str(culprit)
        assert len(probes) <= int(log2(size)) + 3


def test_a_good_guess_saves_probes():
    likely = [90, 250, 251, 400, 620, 700, 811, 950]
    weights = {str(i): 1e6 for i in likely}
    probes = [len(search_line(step(1000, culprit), weights=weights)[1]) for culprit in likely]
    assert sum(probes) / len(likely) <= log2(len(likely)) + 2


def test_a_cheap_neighbour_is_preferred():
    costs = {str(i): 100 for i in range(21)} | {"8": 1}
    assert start(step(20, 5), costs=costs).propose() == ["8"]


@pytest.mark.parametrize("jobs", [2, 3, 7])
def test_workers_divide_the_rounds(jobs):
    for culprit in range(1, 501, 41):
        letters = step(500, culprit)
        rounds = drive(start(letters), lambda probe, letters=letters: letters[int(probe)], jobs)
        assert len(rounds) <= ceil(log(500, jobs + 1))


def test_probes_are_chosen_around_those_running_and_dropped_when_pointless():
    search = start(step(90, 70))
    assert (search.remaining(), search.probes_left()) == (90, 7)
    assert search.propose(1, pending=["30"]) == ["60"]
    search.record("60", SEEN["P"])
    assert not search.wanted("30")
    assert search.wanted("75")


@pytest.mark.parametrize(
    ("letters", "ends", "most"),
    [
        ("P" * 300 + "U" * 400 + "F" * 300, [0, -1], 30),
        ("P" * 300 + "K" * 400 + "F" * 300, [0, -1], 21),
        ("P" * 100 + "U" * 600 + "P" * 200 + "F" * 100, [0, -1], 12),
        ("A" * 300 + "F" * 700, [0, -1], 10),
        ("P" * 995 + "F" * 5, [-1], 5),
        ("P" * 20 + "-" * 60 + "P" * 2 + "-" * 60 + "F" * 9, [0, -1], 5),
    ],
    ids=["stretch", "reworded", "stretch before", "appeared", "recent", "no files"],
)
def test_probes_are_logarithmic(letters, ends, most):
    assert len(search_line(letters, ends)[1]) <= most


@pytest.mark.parametrize("stretches", ["U" * 70 + "P" * 12 + "F" * 12 + "U" * 90, "A" * 70 + "PF" + "U" * 90])
def test_an_island_between_stretches_is_found(stretches):
    letters = "P" + stretches + "F"
    assert search_line(letters)[0].after == str(letters.index("F"))


def test_a_stretch_of_ever_different_errors_is_not_walked():
    search = start("P" * 1000 + "F")
    probes = 0
    while proposed := search.propose():
        search.record(proposed[0], Judgement(Outcome.UNTESTABLE, error=proposed[0]))
        probes += 1
    assert probes <= 55
    assert len(search.answer().candidates) == 1000


def test_a_large_graph_is_bisected():
    parents = random_parents(random.Random(1), 10_000, merges=0.1)
    bad = descendants(parents, "6789")
    search = Search(Graph(parents))
    search.record("tip", SEEN["F"])
    assert len(drive(search, lambda probe: "F" if probe in bad else "P")) <= 17
    assert search.answer().after == "6789"


def test_a_graph_must_be_in_order():
    with pytest.raises(ValueError, match="before its parent"):
        Graph({"b": ["a"], "a": []})
    with pytest.raises(ValueError, match="at least one"):
        line(0)
