"""`check` on fakes, where the case's own pins stand between it and the newest release."""

import pytest

from firstbad.driver.findings import Between
from firstbad.driver.levels import LEVELS
from firstbad.observe.observation import Undecided
from firstbad.outcome import Outcome
from firstbad.tasks.check import check_case
from kit.fakes import FakeWorld
from scenes import BROKEN, SCRIPT, UNIMPORTABLE, WORKS


def needs(version, module=WORKS, of="dep"):
    return f"import {of}\nif {of}.VERSION < {version}:\n    raise ImportError('{of} is too old')\n{module}"


class Schedule:
    """A bug in acme 1.1 that 1.2 fixed, in a case that pins `dep` and `other`."""

    def __init__(self, **options):
        self.world, self.options = FakeWorld(), {"package": "acme", "with_": ["dep==1", "other<2"]} | options
        for number in range(1, 10):
            self.world.release("dep", str(number), f"VERSION = {number}")
            self.world.release("other", str(number), f"VERSION = {number}")
        for version, module in {"1.0": WORKS, "1.1": BROKEN, "1.2": WORKS}.items():
            self.world.release("acme", version, module)
        self.stored = self.world.search(SCRIPT, bad="1.1", find="both", stop_at="release", **self.options)

    def check(self, version=None, module=None, *requires):
        if version:
            self.world.release("acme", version, module, requires)
        self.world.probes.clear()
        with self.world.session(SCRIPT, stop_at="release", **self.options) as session:
            checked = check_case(session, self.stored)
            session.runner.finish()
        self.stored = checked.result
        return checked


@pytest.mark.parametrize(
    ("module", "requires", "moved", "runs"),
    [
        (WORKS, [], {}, 1),
        (WORKS, ["dep>=4"], {"dep": "4"}, 1),
        (WORKS, ["dep>=4,<6", "other>=3"], {"dep": "4", "other": "3"}, 1),
        (needs(6), ["dep>=3"], {"dep": "6"}, 9),  # its metadata promises too much
        (needs(2, of="other"), [], {"other": "2"}, 4),
    ],
    ids=lambda _: "",
)
def test_only_the_companions_in_the_way_move_and_no_further_than_needed(module, requires, moved, runs):
    schedule = Schedule()
    checked = schedule.check("2.0", module, *requires)
    assert (checked.state, checked.result.newest.moved) == ("unchanged", moved)
    assert all(f"{name}=={version}" in checked.reason for name, version in moved.items())
    assert len(schedule.world.probes) <= runs
    assert (schedule.check().result, len(schedule.world.probes) <= 2) == (checked.result, True)


def test_a_bug_that_returns_behind_a_moved_companion_is_found():
    schedule = Schedule()
    schedule.check("2.0", needs(5))
    schedule.world.release("acme", "2.1", needs(5))
    checked = schedule.check("2.2", needs(5, BROKEN))
    assert (checked.state, [change.release.after for change in checked.changes]) == ("changed", ["2.2"])
    assert schedule.check().state == "unchanged"


def test_a_release_without_an_upload_time_may_move_companions_as_far_as_any():
    schedule = Schedule()
    schedule.check("2.0", needs(5))
    schedule.world.release("acme", "2.1", needs(5, BROKEN), uploaded=None)
    newest = schedule.check().result.newest
    assert (newest.version, newest.outcome, newest.moved) == ("2.1", Outcome.FAILURE, {"dep": "5"})


def test_a_commit_from_before_the_moved_companions_runs_with_the_cases_own_pins():
    world, options = (
        FakeWorld(),
        {"package": "acme", "with_": ["dep==1"], "repo": "https://example.invalid/acme"},
    )
    world.release("dep", "1", "VERSION = 1")
    world.commit("acme", "good", WORKS)
    world.commit("acme", "bad", f"import dep\nassert dep.VERSION == 1\n{BROKEN}")
    stored = world.search(SCRIPT, good="good", bad="bad", stop_at="commit", **options)
    world.release("acme", "1.0")
    world.release("dep", "2", "VERSION = 2")
    world.commit("acme", "fix", WORKS, ["dep>=2"])
    world.release("acme", "2.0")
    with world.session(SCRIPT, stop_at="release", **options) as session:
        result = check_case(session, stored).result
    again = next(step for step in result.steps[len(stored.steps) :] if step.candidate == "bad")
    assert (again.error, result.changes[-1].direction) == (stored.error, "fixed")


def test_a_fix_that_a_moved_companion_brings_is_not_put_down_to_the_package():
    world, options = FakeWorld(), {"package": "acme", "with_": ["dep==1"], "stop_at": "release"}
    world.release("dep", "1", "VERSION = 1")
    world.release("dep", "2", "VERSION = 2")
    world.release("other", "1", "VERSION = 1")
    world.release("acme", "1.0", WORKS, ["other"])
    module = f"import dep, other\n{BROKEN}\nif dep.VERSION > 1:\n    exec({WORKS!r})"
    world.release("acme", "1.1", f"{module}\nassert other.VERSION == dep.VERSION", ["other"])
    stored = world.search(SCRIPT, good="1.0", bad="1.1", **options)
    world.release("acme", "1.2", module, ["other"])
    world.release("other", "2", "VERSION = 3")
    world.release("acme", "2.0", module, ["dep>=2", "other>=2"])
    with world.session(SCRIPT, **options) as session:
        (change,) = check_case(session, stored).changes
    assert (change.package, change.direction, change.release.after) == ("dep", "fixed", "2")


def test_a_bug_that_returns_as_the_pins_stop_fitting_is_found():
    checked = Schedule().check("2.0", BROKEN, "dep>=3")
    assert (checked.state, [change.release.after for change in checked.changes]) == ("changed", ["2.0"])


@pytest.mark.parametrize("requires", [["dep>=3"], []], ids=["declared", "undeclared"])
def test_a_kept_pin_gives_the_newest_release_that_runs_with_it(requires):
    schedule = Schedule(keep=["dep"])
    for version in ("1.3", "1.4", "1.5"):
        schedule.world.release("acme", version, WORKS)
    schedule.world.release("acme", "2.0", needs(3), requires)
    checked = schedule.check("2.1", needs(3), *requires)
    newest = checked.result.newest
    assert (checked.state, newest.version, newest.kept, newest.moved) == ("unchanged", "1.5", ("dep==1",), {})
    assert schedule.check("1.6", BROKEN).state == "changed"


def test_a_kept_pin_neither_holds_the_others_back_nor_excuses_a_blind_script():
    schedule = Schedule(keep=["dep"])
    assert schedule.check("2.0", WORKS, "other>=2").result.newest.moved == {"other": "2"}
    assert schedule.check("3.0", UNIMPORTABLE).result.newest.blind


def test_a_blind_case_is_never_unchanged():
    schedule = Schedule()
    assert schedule.check("2.0", WORKS, "dep>=99").state == "blind"
    first = schedule.check("3.0", UNIMPORTABLE)
    assert (first.state, "cannot tell" in first.reason) == ("changed", True)
    assert schedule.check().state == schedule.check("3.1", UNIMPORTABLE).state == "blind"
    assert schedule.check("3.2", BROKEN).state == "changed"


def test_a_partial_answer_is_narrowed(monkeypatch):
    def undecided(session, finding):
        raise Undecided("It cannot be told.")

    schedule = Schedule()
    monkeypatch.setitem(LEVELS, Between.FILES, undecided)
    result = schedule.check("2.0", BROKEN).result
    assert (result.status, result.changes[-1].release.after) == ("narrowed", "2.0")


def test_a_case_that_learns_to_see_is_no_news():
    schedule = Schedule()
    schedule.world.release("acme", "2.0", needs(2))
    schedule.stored = schedule.world.search(
        SCRIPT, bad="1.1", find="both", stop_at="release", **schedule.options
    )
    assert schedule.stored.newest.outcome == Outcome.ANOTHER
    assert (schedule.check().state, schedule.stored.newest.outcome) == ("unchanged", Outcome.PASS)
