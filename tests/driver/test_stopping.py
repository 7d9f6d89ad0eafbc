"""A search that is stopped tells all that it has proven, and what it has not proven is marked."""

import random

import pytest

from firstbad import events
from firstbad.driver.story import investigate
from firstbad.system.stopping import Stopped
from kit import searches
from kit.fakes import FakeWorld
from kit.histories import ENTRY, START, draw

pytestmark = pytest.mark.usefixtures("nowhere")


def new_world():
    world = FakeWorld(pythons=("3.11", "3.12", "3.13"))
    world.release("pytest", "8.0", "")
    world.clock = f"{START}T12:00:00Z"
    return world


def search_tests(history, listener):
    return searches.search_tests(new_world(), history, {"jobs": 1}, listener)


def search(history, listener):
    world = new_world()
    searches.plant(world, history, history.events)
    options = searches.options_for(history, "run") | {"stop_at": None, "jobs": 1}
    with world.session(searches.script_of(history), listener, **options) as session:
        return investigate(session)


def stopped_at(history, probes, search=search):
    """Return what is known after so many probes, and the events until then."""
    heard = []

    def listener(event):
        heard.append(event)
        if sum(isinstance(event, events.Observed) for event in heard) >= probes:
            raise KeyboardInterrupt

    with pytest.raises(Stopped) as caught:
        search(history, listener)
    return caught.value.known, heard


@pytest.mark.parametrize("seed", range(20))
def test_at_any_moment_the_culprits_told_so_far_are_in_the_result(seed):
    history = draw(seed)
    whole = search(history, lambda event: None)
    known, heard = stopped_at(history, random.Random(seed).randint(1, len(whole.steps)))

    assert known.status == "narrowed" or known.changes == whole.changes
    final = {(change.package, change.release) for change in whole.changes}
    told = {(e.change.package, e.change.release) for e in heard if isinstance(e, events.Confirmed)}
    assert told & final <= {(change.package, change.release) for change in known.changes}
    truth = {(culprit.package, name) for culprit in history.truth[ENTRY] for name in culprit.releases}
    for change in known.changes:
        is_true = (
            not change.release or not change.release.after or (change.package, change.release.after) in truth
        )
        assert is_true or "not-made" in {check.outcome for check in change.checks}


@pytest.mark.parametrize("seed", [seed for seed in range(20, 32) if not draw(seed).design.needs_old_python])
def test_a_stopped_suite_lists_every_red_test_and_the_culprits_told_so_far(seed):
    history, every = draw(seed), []
    whole = search_tests(history, every.append)
    probes = sum(isinstance(event, events.Observed) for event in every)
    known, heard = stopped_at(history, random.Random(seed).randint(1, probes), search_tests)

    def tests(suite):
        return sorted(test for group in suite.groups for test in group.tests)

    def culprits(changes):
        return {(change.package, change.release or change.commit) for change in changes}

    assert (known.status, tests(known)) == ("narrowed", tests(whole))
    told = culprits(event.change for event in heard if isinstance(event, events.Confirmed))
    final, kept = (culprits(c for group in suite.groups for c in group.changes) for suite in (whole, known))
    assert told & final <= kept


def test_a_dependency_and_its_workaround_come_before_its_commits():
    world, heard = FakeWorld(), []
    world.clock = f"{START}T12:00:00Z"
    for version, value in (("1.0", 1), ("1.1", 1), ("1.2", 2), ("1.3", 2)):
        for number in range(3):
            world.commit("acme", f"c{version}-{number}", f"VALUE = {value}\nNUMBER = {number}")
        world.release("acme", version)

    def listener(event):
        heard.append(event)
        if isinstance(event, events.Observed) and event.step.level == "commit":
            raise KeyboardInterrupt

    script = "import acme\nassert acme.VALUE == 1\n"
    with pytest.raises(Stopped) as caught, world.session(script, listener, with_=["acme"]) as session:
        investigate(session)
    first = next(event for event in heard if isinstance(event, events.Confirmed))
    assert (first.change.release.after, first.workaround) == ("1.2", "acme<1.2")
    known = caught.value.known
    assert [change.release.after for change in known.changes] == ["1.2"]
    assert (known.status, known.workaround) == ("narrowed", "acme<1.2")
