import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from firstbad.cases.case import load_case
from firstbad.cli import report
from firstbad.errors import InputError, OutsideError
from firstbad.outcome import Outcome, Status
from firstbad.report import folder
from firstbad.result import Boundary, Result
from report.samples import ALL, FIXED, HOSTILE, PLAIN, everywhere

FORMAT_1 = Path(__file__).parent / "format1"
CUT = '{"format": 1, "case": "pl'
DAMAGED = [CUT, *(f'{CUT}ain", "changes": [], "status": "{status}"}}' for status in ("maybe", "\\udc80"))]
NEWER = '{"format": 2, "case": "plain", "status": "found", "changes": []}'
FOREIGN = [b"", b"\xff\x00\xfe", b"[" * 100_000, b"[1]", b'{"loss": 1}\n{"loss": 2}\n', b'{"format": 1}']
FOREIGN += [b'{"format": 2, "name": "plain"}', b'{"case": "plain", "status": "found"}', b'{"loss": 0.']
TABLES = ("results.md", "results.csv")


def load_all(path):
    results, unreadable = folder.read_all(path)
    if unreadable:
        raise next(iter(unreadable.values()))
    return results


def names(path):
    return sorted(file.name for file in path.iterdir() if file.name != ".firstbad-checksums")


def test_results_come_back_as_they_were_saved(tmp_path):
    results = tmp_path / "new" / "results"
    assert folder.load(results, "plain") is None
    assert load_all(results) == []
    for result in ALL:
        assert folder.save(results, result) == results / f"{result.case}.json"
        assert folder.load(results, result.case) == result
    assert load_all(results) == sorted(ALL, key=lambda result: result.case)
    assert names(results) == sorted([*(f"{result.case}.json" for result in ALL), "results.csv", "results.md"])


def test_format_1_stays_readable():
    contract, full = load_all(FORMAT_1)
    assert contract.changes[0].release == Boundary("0.7.1", "0.8.0")
    assert contract.newest.outcome is Outcome.ANOTHER
    assert full.steps[1].moved == {"arrays": "1.24.0", "solvers": None}
    assert full.changes[2].shift.after.median == 1.25
    assert full.sweeps[0].cells[3].yanked


def test_the_contracts_keys_are_always_written():
    empty = json.loads(folder.to_json(Result(case="a", status=Status.INCONCLUSIVE)))
    assert empty.items() >= {"format": 1, "changes": [], "newest": None, "runs": 0, "notes": []}.items()
    change = json.loads(folder.to_json(PLAIN))["changes"][0]
    assert change["commit"].keys() == {"before", "after", "candidates", "error_changed_at"}


def test_a_step_takes_one_line_without_its_defaults():
    lines = [line.strip(" ,") for line in folder.to_json(FIXED).splitlines() if '"candidate":' in line]
    assert len(lines) == len(FIXED.steps)
    assert list(json.loads(lines[5])) == ["package", "level", "candidate", "outcome", "python", "log"]


def test_json_keeps_hostile_text_and_is_safe_to_print(tmp_path):
    result = replace(everywhere(HOSTILE + "\x9b é 🐛")[0], case="naïve case")
    text = folder.to_json(result)
    assert text.isascii()
    assert "##[" not in text
    folder.save(tmp_path, result)
    assert folder.load(tmp_path, result.case) == result


def test_undecodable_bytes_in_an_error_do_not_lose_the_result(tmp_path):
    folder.save(tmp_path, replace(PLAIN, error="bad \udc80 byte"))
    assert folder.load(tmp_path, "plain").error == "bad ? byte"


def test_a_result_saved_by_an_editor_still_loads(tmp_path):
    (tmp_path / "plain.json").write_text(folder.to_json(PLAIN), encoding="utf-8-sig", newline="\r\n")
    assert folder.load(tmp_path, "plain") == PLAIN


@pytest.mark.parametrize("content", FOREIGN, ids=range(len(FOREIGN)))
def test_the_users_json_is_ignored_and_kept_even_under_the_cases_name(world, script, content):
    results, case = world / "results", load_case(script("pass", "plain.py"), (), {})
    (results / "folder.json").mkdir(parents=True)
    taken = [results / "plain.json"]
    for _ in range(2):  # the user takes the spare name too
        taken[-1].write_bytes(content)
        assert folder.load_for(results, case) is None
        saved = [folder.save_for(results, case, PLAIN) for _ in range(2)]
        assert load_all(results) == [folder.load_for(results, case)] == saved[:1] == saved[1:]
        taken.append(results / f"{saved[0].case}.json")
    assert folder.save(results, PLAIN) == folder.save(results, PLAIN) == results / "plain-2.json"
    assert {path.read_bytes() for path in taken[:-1]} == {content}
    assert "Left out" not in (results / "results.md").read_text()


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        lambda _: b"",
        lambda _: b"# Results\n\nrun,loss\n1,0.5\xff\n",
        lambda table: table.replace(b".", b".9", 1),
        lambda table: table + b"my own line\n",
        lambda table: table.replace(b"plain", b"plane", 1),
    ],
)
def test_a_table_with_the_users_text_is_kept(world, script, name, checksums, edit):
    results, case = world / "results", load_case(script("pass"), (), {})
    folder.save(results, PLAIN)
    if not checksums:
        (results / ".firstbad-checksums").unlink()
    (results / name).write_bytes(theirs := edit((results / name).read_bytes()))
    for _ in range(2):
        assert f"firstbad-{name}" in folder.save_for(results, case, FIXED).notes[-1]
    assert (results / name).read_bytes() == theirs
    assert names(results) == sorted(["case.json", "plain.json", f"firstbad-{name}", *TABLES])
    assert "plain" in (results / f"firstbad-{name}").read_text()


def test_a_link_or_a_folder_in_a_tables_place_is_kept(tmp_path):
    (tmp_path / "results.md").mkdir()
    (tmp_path / "results.csv").symlink_to("unmounted/results.csv")
    folder.save(tmp_path, PLAIN)
    assert (tmp_path / "results.csv").is_symlink() and (tmp_path / "firstbad-results.md").is_file()


@pytest.mark.parametrize("checksums", [True, False])
def test_untouched_tables_follow_the_results(tmp_path, checksums):
    (tmp_path / "cut.json").write_text(CUT)
    for result in ALL:
        folder.save(tmp_path, result)
    (tmp_path / (f"{ALL[0].case}.json" if checksums else ".firstbad-checksums")).unlink()
    (tmp_path / "copied.json").write_text(folder.to_json(replace(PLAIN, case="copied")))
    for name in TABLES:  # as git may check them out
        (tmp_path / name).write_text((tmp_path / name).read_text(), newline="\r\n")
    assert folder.write_tables(tmp_path) == []
    assert all("copied" in (tmp_path / name).read_text() for name in TABLES)


def test_tables_of_the_first_release_are_known_without_checksums(tmp_path):
    shutil.copytree(FORMAT_1.with_name("tables"), tmp_path, dirs_exist_ok=True)
    folder.save(tmp_path, PLAIN)
    assert all("plain" in (tmp_path / name).read_text() for name in TABLES)


@pytest.mark.parametrize("content", DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_result_is_refused_and_kept(tmp_path, content):
    (tmp_path / "plain.json").write_text(content)
    for command in (load_all, lambda path: folder.save(path, PLAIN)):
        with pytest.raises(InputError, match=r"plain\.json is damaged"):
            command(tmp_path)
    assert (tmp_path / "plain.json").read_text() == content


def test_a_newer_format_is_refused_and_kept(tmp_path):
    (tmp_path / "plain.json").write_text(NEWER)
    with pytest.raises(InputError, match="format 2"):
        folder.load(tmp_path, "plain")
    with pytest.raises(InputError, match="Upgrade"):
        folder.save(tmp_path, PLAIN)
    assert (tmp_path / "plain.json").read_text() == NEWER


def test_unreadable_neighbours_are_named_and_lose_nothing(tmp_path):
    (tmp_path / "cut.json").write_text(CUT)
    (tmp_path / "newer.json").write_text(NEWER)
    (tmp_path / "dangling.json").symlink_to("nowhere")
    folder.save(tmp_path, PLAIN)
    assert folder.load(tmp_path, "plain") == PLAIN
    table = (tmp_path / "results.md").read_text()
    assert "| `plain` |" in table
    assert "`cut.json`, `newer.json`" in table


@pytest.mark.parametrize("case", ["", "../up", "nul\0", "x" * 300])
def test_a_case_that_cannot_name_a_file_is_refused(tmp_path, case):
    with pytest.raises(InputError):
        folder.save(tmp_path / "results", replace(PLAIN, case=case))
    assert not list(tmp_path.rglob("*.*"))


def test_cases_of_one_name_keep_a_result_each(world, script, tmp_path):
    paths = ["one/repro.py", "two/repro.py", "old/two/repro.py", "../away/repro.py", "../afar/repro.py"]
    cases = [load_case(script("pass", path), (), {}) for path in paths]
    cases += [load_case(None, ["pytest", "x" * 60, last], {}) for last in "ab"]
    for _ in range(2):
        saved = [folder.save_for(world / "results", c, replace(PLAIN, runs=n)) for n, c in enumerate(cases)]
        assert [folder.load_for(world / "results", case) for case in cases] == saved
        assert len(load_all(world / "results")) == len(cases)
    assert [(result.case, result.source) for result in saved[:2]] == [
        ("repro", "./one/repro.py"),
        ("two-repro", "./two/repro.py"),
    ]
    assert "Stored as two-repro" in saved[1].notes[-1]
    assert "away" not in saved[3].source


def test_a_result_follows_its_script_and_its_folder(world, script, tmp_path):
    results = world / "results"
    folder.save(results, PLAIN)  # of a release that recorded no source
    case = load_case(script("pass", "plain.py"), (), {})
    assert folder.load_for(results, case) == PLAIN
    assert folder.save_for(results, case, PLAIN) == replace(PLAIN, source="./plain.py")
    Path("plain.py").unlink()
    case = load_case(script("pass", "cases/plain.py"), (), {})
    assert "replaces the result of ./plain.py" in folder.save_for(results, case, PLAIN).notes[-1]
    (tmp_path / "copy").mkdir()
    results = results.rename(tmp_path / "copy" / "results")
    assert folder.save_for(results, case, PLAIN) == replace(PLAIN, source="./cases/plain.py")


def test_a_folder_that_takes_nothing_is_noticed_early_and_loses_no_answer(world, script, monkeypatch):
    folder.check_writable(world / "new" / "results")
    assert names(world) == []
    (world / "results" / ".firstbad-checksums").mkdir(parents=True)
    with pytest.raises(folder.UnsavedError) as raised:
        folder.save_for(world / "results", load_case(script("pass"), (), {}), PLAIN)
    assert raised.value.result.changes == PLAIN.changes

    def refuse(**_):  # root may write anywhere
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    with pytest.raises(InputError, match="Read-only"):
        folder.check_writable(world / "results")


def test_a_damaged_result_stops_only_its_own_report(world, script, capsys):
    def main(*cases):
        assert (
            report.main(
                Namespace(results=Path("results"), cases=cases, html=None, markdown=False, verbose=False)
            )
            == 0
        )
        return capsys.readouterr()

    for path in ("one/repro.py", "two/repro.py"):
        folder.save_for(Path("results"), load_case(script("pass", path), (), {}), PLAIN)
    Path("results/cut.json").write_text(CUT)
    Path("results/newer.json").write_text(NEWER)
    out, err = main()
    assert "two-repro" in out and "cut.json is damaged" in err and "newer.json" in err
    assert "two-repro" in main("two/repro.py").out and "two-repro" not in main("one/repro.py").out
    with pytest.raises(InputError, match="damaged"):
        main("cut")


def test_a_file_in_the_folders_place_is_refused_before_any_search(tmp_path):
    (tmp_path / "results").touch()
    with pytest.raises(InputError, match="--results"):
        folder.load(tmp_path / "results", "plain")
    with pytest.raises(InputError, match="--results"):
        folder.write_tables(tmp_path / "results")


def test_a_disk_that_takes_no_more_leaves_the_old_result(tmp_path):
    folder.save(tmp_path, PLAIN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OutsideError, match="Make room"):
            folder.save(tmp_path, replace(PLAIN, runs=10))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert folder.load(tmp_path, "plain") == PLAIN
    assert names(tmp_path) == ["plain.json", "results.csv", "results.md"]


def test_a_kill_while_writing_leaves_the_old_result_and_the_next_save_tidies(tmp_path):
    folder.save(tmp_path, PLAIN)
    script = (
        "import os, pathlib, sys\n"
        "from firstbad.report.folder import Result, save\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "save(pathlib.Path(sys.argv[1]), Result(case='plain', status='found'))\n"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert len(names(tmp_path)) == 4
    assert load_all(tmp_path) == [PLAIN]
    folder.save(tmp_path, PLAIN)
    assert names(tmp_path) == ["plain.json", "results.csv", "results.md"]


def test_writers_that_share_a_folder_lose_no_row(tmp_path):
    # Each save opens the folder anew, so threads contend for the lock just as processes do.
    results = [replace(PLAIN, case=f"case{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda result: folder.save(tmp_path, result), results))
    rows = (tmp_path / "results.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [result.case for result in results]


def test_reading_and_summarising_import_nothing_heavy():
    script = "import sys; from firstbad.report import comment, folder, page, terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "rich", "jinja2"} & set(loaded)
