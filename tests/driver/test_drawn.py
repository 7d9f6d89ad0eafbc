"""Every command on drawn histories. To see one: `nox -s histories -- --show SEED`."""

from collections import defaultdict
from dataclasses import replace

import pytest

from firstbad.result import Boundary, Change
from kit import searches
from kit.fakes import FakeWorld
from kit.histories import ENTRY, Culprit, Verdict, draw, judge
from kit.sources import write_modules

pytestmark = pytest.mark.usefixtures("nowhere")

SEEDS = {"run": range(60), "check": range(120, 160), "tests": range(180, 220)}


@pytest.mark.parametrize("command", SEEDS)
def test_no_answer_is_wrong_and_nearly_all_are_found(command):
    seeds = defaultdict(list)
    for seed in SEEDS[command]:
        seeds[searches.search(draw(seed), command).verdict].append(seed)
    assert not seeds.keys() & {Verdict.WRONG, Verdict.OMITS, Verdict.CRASHED}, dict(seeds)
    assert len(seeds[Verdict.UNDECIDED]) <= 0.05 * len(SEEDS[command]), seeds[Verdict.UNDECIDED]


@pytest.mark.parametrize(
    ("command", "seed"),
    [
        pytest.param("run", 600, id="a renamed function has changed much"),
        pytest.param("run", 198, id="a whole release that moved a function is reverted"),
        pytest.param("run", 244, id="an earlier culprit of the proof is not needed"),
        pytest.param("run", 1098, id="the passing side needs older dependencies"),
        pytest.param("run", 1526, id="only the dependencies of a release's day fail"),
        pytest.param("run", 1419, id="one commit mends a bug and brings an unlike one"),
        pytest.param("run", 30370, id="the first culprit is mended, and a dependency fails alike"),
        pytest.param("run", 30497, id="the lines go and come back in a file that they only pass through"),
        pytest.param("run", 50406, id="the only release that passes lies between two other errors"),
        pytest.param("tests", 29, id="the only passes lie between two other errors"),
    ],
)
def test_rare_histories(command, seed):
    assert searches.search(draw(seed), command).verdict == Verdict.RIGHT


def test_a_twin_that_may_be_a_rewrite_is_a_range_of_both():
    (answer,) = searches.search(draw(1119), "run").answers.values()
    assert answer.status == "narrowed"
    assert [sha[:3] for sha in answer.changes[0].commit.candidates] == ["c04", "c05"]


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(30460, id="another error lies on the way to an edited requirement"),
        pytest.param(40053, id="a second bug comes to the function of the first, as that is moved"),
    ],
)
def test_rare_histories_that_may_end_in_a_range(seed):
    assert searches.search(draw(seed), "run").verdict in (Verdict.RIGHT, Verdict.UNDECIDED)


def error_with(history, kept):
    """The class of the bad end's error, with every culprit undone but those that are kept."""
    world, undone = FakeWorld(), [culprit for culprit in history.truth[ENTRY] if culprit not in kept]
    mended = {("bug", culprit.site.number): None for culprit in undone if culprit.site}
    modules = write_modules(history.design, history.releases[-1].commit.state | mended)
    packages = {culprit.package for culprit in undone}
    if history.dependencies:
        world.release("dep", "1", history.dependencies[0 if "dep" in packages else -1].module)
    world.commit(
        "acme", "tip", modules.pop("__init__.py"), ["dep"] * history.design.uses_dep, modules=modules
    )
    world.release("acme", "1")
    python = "3.11" if "python" in packages else "3.12"
    result = world.search(searches.script_of(history), package="acme", python=python, stop_at="release")
    return result.steps[0].error.partition(":")[0]


def test_the_drawn_truth_is_what_the_bad_end_needs_undone():
    for history in map(draw, range(40)):
        truth = [culprit for culprit in history.truth[ENTRY] if culprit.needed]
        shown = error_with(history, truth)
        assert shown and not error_with(history, []), history.seed
        for culprit in truth:
            alone = error_with(history, [culprit])
            assert alone and (alone == shown) == culprit.reported, history.seed


FIRST = Culprit("acme", ("1.2", "1.1"), "c5", reported=True)
HIDDEN = replace(FIRST, releases=("1.3",), commit="c8", reported=False)


def broke(release, commit=None, *candidates):
    return Change(
        "acme", "broke", Boundary("", release), Boundary("", commit, candidates) if commit != "" else None
    )


@pytest.mark.parametrize(
    ("status", "changes", "verdict"),
    [
        ("found", [broke("1.2", "c5"), broke("1.3", "c8")], Verdict.RIGHT),
        ("found", [broke("1.1", ""), broke("1.3", "")], Verdict.RIGHT),
        ("found", [broke("1.2", "c5")], Verdict.PARTLY),
        ("found", [broke("1.3", "c8")], Verdict.WRONG),
        ("found", [broke("1.2", "c5"), broke("1.3", "c7")], Verdict.WRONG),
        ("found", [broke("1.1", "c5")], Verdict.WRONG),
        ("found", [], Verdict.WRONG),
        ("narrowed", [broke("1.2", None, "c4", "c5")], Verdict.UNDECIDED),
        ("narrowed", [broke("1.2", None, "c3", "c4")], Verdict.OMITS),
        ("inconclusive", [], Verdict.UNDECIDED),
    ],
)
def test_the_judge(status, changes, verdict):
    assert judge([FIRST, HIDDEN], status, changes) == verdict
