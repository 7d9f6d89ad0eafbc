"""`--compare` and `--ranks`, from the ends to the answer."""

import pytest

from firstbad import InputError
from kit.fakes import FakeWorld
from scenes import culprit, noted, plant, releases, search

PRINTS = "import acme\nprint('took', chance.random())\nprint('loss', acme.LOSS)"


@pytest.fixture(autouse=True)
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


def compared(losses, source=PRINTS, **options):
    world = FakeWorld()
    for minor, loss in enumerate(losses):
        world.release("acme", f"1.{minor}", f"LOSS = {loss}")
    ends = {"package": "acme", "good": "1.0", "bad": f"1.{len(losses) - 1}"}
    return world.search(source, **ends | {"compare": True, "stop_at": "release"} | options)


def test_the_first_difference_is_the_error():
    result = compared([0.5, 0.500000001, 0.5, 0.75, 0.75])
    assert (result.status, releases(result)) == ("found", [("acme", "broke", "1.2", "1.3")])
    assert result.error == "line 2 has 0.75, not 0.5 (off by 0.25), in 'loss 0.75'"
    assert noted(result, "vary between runs")


@pytest.mark.parametrize("noise", [1e-9, 1e-4])
def test_a_noisy_number_is_compared_within_its_spread(noise):
    result = compared([1.0, 1.0, 1.005, 1.005], f"import acme\nprint(acme.LOSS + chance.random() * {noise})")
    assert (result.status, releases(result)) == ("found", [("acme", "broke", "1.1", "1.2")])


def test_each_release_that_changes_the_output_is_listed():
    result = compared([1, 1, 2, 2, 2, 3, 3, 4])
    assert (result.status, [change.release.after for change in result.changes]) == (
        "found",
        ["1.2", "1.5", "1.7"],
    )
    assert noted(result, "With acme 1.5, line 2 has 3, not 2")
    assert result.workaround in ("acme==1.1", "acme<1.2")


def test_a_crash_on_the_way_is_no_change_of_output():
    assert releases(compared([1, "1 / 0", 1, 2])) == [("acme", "broke", "1.2", "1.3")]


def test_a_tolerance_of_zero_is_kept_for_the_repeat():
    result = compared([0.5, 0.500000001], rtol=0, atol=0)
    assert result.status == "found" and "--compare --rtol 0.0 --atol 0.0" in result.repeat


@pytest.mark.parametrize(
    ("losses", "source", "options", "status", "note"),
    [
        ([0.5, 0.51], PRINTS, {"rtol": 0.1}, "not-reproduced", "Its output is the good end's"),
        ([1, "1 / 0"], PRINTS, {}, "not-reproduced", "leave out --compare"),
        (["1 / 0", 1], PRINTS, {}, "inconclusive", "good end does not pass"),
        ([1, 2], "import acme", {}, "inconclusive", "nothing to compare"),
        ([1, 2], "print(chance.random())", {}, "inconclusive", "seed"),
        ([1, 2], PRINTS, {"compare": False}, "not-reproduced", "add --compare"),
        ([1, 2], "if 0: import torch.distributed", {"compare": False}, "not-reproduced", "--ranks 2"),
    ],
)
def test_without_an_answer_the_next_step_is_named(losses, source, options, status, note):
    result = compared(losses, source, **options)
    assert result.status == status and noted(result, note), result.notes


@pytest.mark.parametrize(
    "options", [{"compare": True}, {"rtol": 1}, {"compare": True, "good": "1", "match": "x"}, {"ranks": 0}]
)
def test_options_that_do_not_fit_are_refused(options):
    with pytest.raises(InputError, match=r"--(compare|ranks)"):
        search(**options)


def test_a_file_that_the_second_rank_saves_leads_to_the_commit(library):
    sha = plant(library, 2, 2, bug="import warnings\nwarnings.warn('new')\ndef total(items): return 3.5\n")
    source = """
        import acme, json, os, time
        print(os.getpid(), time.time(), set("abcdef"), acme.__file__)
        if os.environ["RANK"] == "1":
            json.dump({"total": acme.total([1, 2])}, open("out.json", "w"))
    """
    result = search(source, good="1.0", bad="2.0", compare=True, ranks=2, stop_at="commit")
    assert (culprit(result), result.error[:31]) == (sha, "out.json['total'] has 3.5, not ")
