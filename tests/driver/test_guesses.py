"""Runs decide which of a case's candidates are its ends."""

from dataclasses import replace

import pytest

from firstbad.driver.session import open_session
from firstbad.driver.story import investigate
from scenarios import planted, release, releases, told
from scenes import SCRIPT, WORKS

pytestmark = pytest.mark.usefixtures("nowhere")


def search(history, candidates, given=None, script=SCRIPT, **header):
    world, given = planted(history), given or {}
    case = world.case(
        script, package="acme", candidates=candidates.split(), stop_at="release", **header, **given
    )
    case = replace(case, overrides=given)
    with open_session(case, world.world(case), lambda event: None) as session:
        return investigate(session)


@pytest.mark.parametrize(
    ("states", "candidates", "header", "answer", "edit"),
    [
        ("..xx", "1.3 1.0", {"good": "1.0", "bad": "1.3"}, "broke 1.1..1.2", None),
        ("..x.", "1.3 1.2 1.0", {"good": "1.2", "bad": "1.3"}, "broke 1.1..1.2", 'set bad = "1.2"'),
        (".xxx", "1.3 1.2 1.0", {"good": "1.2", "bad": "1.3"}, "broke 1.0..1.1", 'set good = "1.0"'),
        (".xxx", "1.3 1.2", {"good": "1.2", "bad": "1.3"}, "broke 1.0..1.1", "delete good"),
        ("...x", "1.0 1.1 1.3", {}, "broke 1.2..1.3", 'set good = "1.1" and set bad = "1.3"'),
        (".xx.", "1.3 1.2", {"bad": "1.2"}, "broke 1.0..1.1, acme fixed 1.2..1.3", 'set good = "1.3"'),
        ("xxx.", "1.3 1.1", {"good": "1.1", "bad": "1.3"}, "fixed 1.2..1.3", 'set good = "1.3" and set bad'),
        (".xxo", "1.3 1.1 1.0", {"bad": "1.3", "match": "cannot add"}, "broke 1.0..1.1", 'set bad = "1.1"'),
        (".x", "1.1 1.0", {"good": "1.0", "bad": "1.1", "compare": True}, "broke 1.0..1.1", "delete compare"),
    ],
)
def test_guesses_that_do_not_hold_are_corrected(states, candidates, header, answer, edit):
    result = search([releases(states)], candidates, **header)
    assert told(result) == f"found, acme {answer}"
    assert [edit in note for note in result.notes if "did not hold" in note] == [True] * bool(edit)


def test_a_release_that_only_lacks_a_name_is_no_bad_end():
    assert told(search([releases("e..")], "1.2 1.0", good="1.0", bad="1.2")) == "not-reproduced"


def test_ends_on_the_command_line_are_no_guess():
    assert told(search([releases(".x.")], "1.1 1.0", given={"bad": "1.2"})) == "not-reproduced"


def test_a_good_end_that_fails_only_with_later_dependencies_is_kept():
    history = [release("dep", "1.0", WORKS), releases("dd", requires=["dep"]), release("dep", "2.0", "x")]
    result = search(history, "1.1 1.0", good="1.0", bad="1.1")
    assert (told(result), result.good) == ("found, dep broke 1.0..2.0", "1.0")


def test_a_wrong_guess_costs_one_run():
    result = search([releases("..x.")], "1.3 1.2 1.1", good="1.2", bad="1.3")
    assert [step.candidate for step in result.steps].count("1.3") == 1


def test_without_a_match_a_guess_is_not_run_with_later_dependencies():
    history = [release("dep", "1.0", WORKS), releases(".xd", requires=["dep"]), release("acme", "1.3", "x")]
    result = search([*history, release("dep", "2.0", "o")], "1.2 1.1 1.0", good="1.1", bad="1.2")
    assert told(result) == "found, acme broke 1.0..1.1"


def test_a_metric_is_searched_between_the_candidates_that_differ():
    history = [release("acme", f"1.{n}", f"COST = {cost}") for n, cost in enumerate([1, 1, 1, 5, 5])]
    result = search(history, "1.0 1.1 1.4", script="import acme\nprint('cost:', acme.COST)", metric="cost")
    assert (told(result), result.good, result.bad) == ("found, acme broke 1.2..1.3", "1.1", "1.4")
