"""`--prepare`: what the good end saves, every probe loads."""

import pytest

import firstbad
from firstbad import InputError
from firstbad.cases.case import load_case
from firstbad.probe.redacted import redacted
from firstbad.probe.request import Run
from firstbad.probe.workdir import Workdir, with_files
from firstbad.system.redact import remember
from firstbad.tasks.shell import prepare_shell
from scenes import publish, releases

MODEL = """
WIDTH = {}
def load(width):
    if width != WIDTH:
        raise RuntimeError(
            "Error(s) in loading state_dict for Net:\\n\\tsize mismatch for " + "base_model." * 9 +
            "fc.weight: copying a param "
            f"with shape torch.Size([{{width}}]), the shape in current model is torch.Size([{{WIDTH}}])."
        )
"""
LOAD = """
    # /// script
    # dependencies = ["acme"]
    # [tool.firstbad]
    # package = "acme"
    # good = "1.0"
    # bad = "1.2"
    # stop-at = "release"
    # prepare = "tools/save.py"
    # ///
    import acme, json, os
    assert os.path.isdir("saved/empty")
    acme.load(json.load(open("saved/latest.json"))["width"])
    os.remove("saved/model.json")
"""
SAVE = """
    import acme, os
    os.makedirs("saved/empty")
    open("saved/model.json", "w").write('{"width":   %d}' % acme.WIDTH)
    os.symlink("model.json", "saved/latest.json")
"""


@pytest.fixture
def case(index, script, world):
    publish(index, {"1.0": MODEL.format(4), "1.1": MODEL.format(4), "1.2": MODEL.format(8)})
    (world / "tools").mkdir()
    script(SAVE, "tools/save.py")
    script(LOAD)
    return world / "case.py"


def test_every_command_loads_what_the_good_end_saved(case, index, world):
    result = firstbad.run(case)
    assert (result.status, releases(result)) == ("found", [("acme", "broke", "1.1", "1.2")])
    assert all(part in result.error for part in ("fc.weight", "Size([4])", "Size([8])"))
    assert not (world / "saved").exists()

    publish(index, {"1.3": MODEL.format(4)})
    (checked,) = firstbad.check(case)
    assert [(change.direction, change.release.after) for change in checked.changes] == [("fixed", "1.3")]
    cells = firstbad.sweep(case, over=["acme>=1.1"]).sweeps[-1].cells
    assert [cell.outcome for cell in cells] == ["pass", "failure", "pass"]
    with prepare_shell(load_case(case, (), {}), "1.2", None, None) as place:
        assert (place.folder / "saved/model.json").read_text() == '{"width":   4}'


@pytest.mark.slow
def test_runs_with_other_files_are_not_reused(case, index, script):
    publish(index, {"1.3": MODEL.format(8)})
    script(LOAD.replace('assert os.path.isdir("saved/empty")', 'os.path.exists("skip") and exit()'))
    assert releases(firstbad.run(case, bad="1.3")) == [("acme", "broke", "1.1", "1.2")]
    script(SAVE + '    open("skip", "w").close()\n', "tools/save.py")
    assert firstbad.run(case, bad="1.3").status == "not-reproduced"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import acme\nacme.save()", r"save\.py.*does not pass at the good end: acme 1\.0.*AttributeError"),
        ("import yaml", "No module named 'yaml'.*\n.*--with"),
        ("print('saved')", "wrote no file"),
        ("open('big', 'w').truncate(2**29)", r"more than 256 MiB \(big\)"),
    ],
)
def test_a_script_that_prepares_nothing_is_explained(case, script, source, message):
    script(source, "tools/save.py")
    with pytest.raises(InputError, match=message):
        firstbad.run(case)


def test_it_needs_its_script_and_a_good_end(case, script, world):
    with pytest.raises(InputError, match=r"Cannot read .*nowhere\.py"):
        firstbad.run(case, prepare="nowhere.py")
    script("import acme", "plain.py")
    with pytest.raises(InputError, match="needs a good end"):
        firstbad.run(world / "plain.py", prepare="tools/save.py", package="acme")


def test_prepared_files_replace_a_large_file_but_join_no_large_folder(tmp_path):
    workdir = Workdir({}, frozenset(), {"model.pt": tmp_path, "data": tmp_path}, {}, ())
    fuller = with_files(workdir, {"data/": b"", "model.pt": b"new", "run": b"#!/bin/sh"})
    assert (list(fuller.files), list(fuller.large)) == (["model.pt", "run"], ["data"])
    assert fuller.executable == {"run"}
    with pytest.raises(InputError, match="too large to hold"):
        with_files(workdir, {"data/model.pt": b""})


def test_only_a_secret_changes_a_file():
    remember("hunter2hunter2")
    clean = {"a.json": b'{"a":   1}', "a.xml": b"<?xml version='1.0'?><a/>", "a.bin": b"\xff\0"}
    kept = redacted(Run(kept=clean | {"token": b"hunter2hunter2\n"})).kept
    assert kept == clean | {"token": b"***\n"}
