"""What a run finds beside the script, and that nothing which it writes outlives it."""

import os
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.cases.case import load_case
from firstbad.cluster.packing import pack_workdir
from firstbad.errors import InputError
from firstbad.probe import copies, workdir
from firstbad.probe.folders import Folders
from firstbad.probe.workdir import snapshot, unpack
from firstbad.store.cache import Cache, digest

MIB = 2**20


def grow(name, size, start=b"start"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(start)
    os.truncate(name, size)


def crowd(folder, count=400):
    Path(folder, "deep").mkdir(parents=True)
    for number in range(count):
        Path(folder, "deep", f"{number:03}").write_text(str(number))


def tree(folder):
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.fixture
def run(world, script):
    """Runs a script as the machine does. Returns what each try printed, and what the last one read."""
    cache = Cache()

    def run(source, **options):
        files, printed = snapshot(load_case(script(source), (), options)), []
        while True:
            with cache.scratch() as scratch, folders.filled(files, scratch / "work", (), "case.py") as filled:
                command = [sys.executable, "-S", "case.py"]
                done = subprocess.run(command, cwd=filled.folder, capture_output=True, text=True)
                printed.append(done.stdout.strip())
                if not folders.lacked(filled, done.stderr):
                    return printed, filled.reads()

    with closing(Folders(cache)) as folders:
        yield run
    assert not any((cache.root / "scratch").iterdir())


@pytest.mark.parametrize("name", ["'weights.bin'", "'wei' + 'ghts.bin'", "'da' + 'ta/inner/x'", "'alias'"])
def test_a_write_to_a_large_file_reaches_neither_the_user_nor_the_next_run(run, world, name):
    grow("weights.bin", 70 * MIB)
    grow("data/inner/x", 5 * MIB)
    Path("alias").symlink_to(world / "weights.bin")
    source = f"f = open({name}, 'r+b'); print(f.read(5).decode()); f.seek(0); f.write(b'wrote')"
    for _ in range(2):
        assert run(source)[0][-1] == "start"
    for original in ("weights.bin", "data/inner/x"):
        with Path(original).open("rb") as file:
            assert file.read(5) == b"start"


@pytest.mark.parametrize(
    "damage",
    [
        "open(f'{top}/deep/new', 'w')",
        "os.remove(f'{top}/deep/007')",
        "shutil.rmtree(top)",
        "os.chmod(f'{top}/deep', 0)",
        "shutil.rmtree(f'{top}/deep'); os.symlink(os.environ['THEIRS'], f'{top}/deep')",
        "p = f'{top}/deep/007'; s = os.stat(p); open(p, 'w').write('8'); os.utime(p, ns=(0, s.st_mtime_ns))",
    ],
)
def test_a_large_folder_is_as_new_for_each_run(run, world, monkeypatch, damage):
    crowd("tests")
    monkeypatch.setenv("THEIRS", str(world / "tests" / "deep"))
    before = tree(world / "tests")
    look = "print(len(os.listdir(f'{top}/deep')), open(f'{top}/deep/007').read())"
    source = f"import os, shutil\ntop = 'te' + 'sts'\n{look}\n{damage}"
    assert run(source)[0] == ["", "400 7"]
    assert run(source)[0] == ["400 7"]
    assert tree(world / "tests") == before


def test_only_what_is_needed_is_copied_and_only_once(run, monkeypatch):
    copied, copy = [], copies.copy_file
    monkeypatch.setattr(copies, "copy_file", lambda old, new: (copied.append(old.name), copy(old, new)))
    grow("weights.bin", 70 * MIB)
    grow("film.mkv", 70 * MIB)
    for _ in range(2):
        printed, reads = run("print(open('weights.bin').read(5))")
        assert printed == ["start"]
    assert copied == ["weights.bin"]
    assert "film.mkv" not in reads


def test_many_files_found_by_number_cost_one_repeat(run):
    for number in range(320):
        Path(f"{number}.txt").write_text("1")
    assert run("print(sum(int(open(f'{n}.tx' + 't').read()) for n in range(320)))")[0] == ["", "320"]


def test_what_is_too_large_to_copy_unasked_is_named_in_the_error(run, monkeypatch):
    monkeypatch.setattr(workdir, "UNASKED_BYTES", MIB)
    grow("data/x", 70 * MIB)
    assert run("import os; print([os.path.exists(name) for name in os.listdir()].count(True))")[0] == ["1"]
    source = "print(open('da' + 'ta/x').read(5))"
    with pytest.raises(InputError, match="Add --files data"):
        run(source)
    assert run("print(open('data/x').read(5))")[0] == ["", "start"]


def test_an_edit_anywhere_in_a_large_folder_outdates_what_was_stored(run):
    crowd("tests")
    _, reads = run("open('te' + 'sts/deep/399')")
    case = load_case(Path("case.py"), (), {})
    assert snapshot(case).unchanged(reads)
    Path("tests/deep/399").write_text("edited")
    assert not snapshot(case).unchanged(reads)


@pytest.mark.parametrize("listed", [[], ["weights.bin"]])
def test_memory_stays_flat(world, script, tmp_path, listed):
    grow("weights.bin", 40 * MIB)
    case = load_case(script("open('weights.bin')"), (), {"files": listed})
    tracemalloc.start()
    files = snapshot(case)
    unpack(files, tmp_path / "copy", (), "case.py")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * MIB
    content = Path("weights.bin").read_bytes()
    assert (tmp_path / "copy/weights.bin").read_bytes() == pack_workdir(files).files["weights.bin"] == content


def test_a_folder_for_one_use_holds_no_link_to_the_users_files(world, script, tmp_path):
    crowd("tests")
    Path("tests/deep/round").symlink_to(world / "tests")
    Path("tests/outside").symlink_to(script("1", "other.py"))
    unpack(snapshot(load_case(script("pass"), (), {})), tmp_path / "copy", (), "case.py")
    assert not [path for path in (tmp_path / "copy").rglob("*") if path.is_symlink()]
    assert (tmp_path / "copy/tests/outside").read_text() == "1"


@given(size=st.sampled_from([1, 255, 256, 65535, 65536]) | st.integers(1, 70_000))
def test_a_file_has_one_fingerprint_whether_or_not_it_is_held(tmp_path_factory, size):
    folder = tmp_path_factory.mktemp("case")
    (folder / "case.py").write_text("open('data')")
    grow(folder / "data" / "x", size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workdir, "UNNAMED_BYTES", 0)
        marks = snapshot(load_case(folder / "case.py", (), {})).marks
    assert marks["data/x"] == digest((folder / "data" / "x").read_bytes())
    assert marks["data/"] == digest(["data/", "data/x"])


def test_a_search_leaves_the_users_large_files_alone(library, script, firstbad):
    library.commit(module="VALUE = 1")
    library.release("1.0")
    library.commit(module="VALUE = 2")
    library.release("1.1")
    grow("log.bin", 5 * MIB)
    script("""
        import acme
        with open("lo" + "g.bin", "r+b") as file:
            assert file.read(5) == b"start"
            file.seek(0)
            file.write(b"wrote")
        assert acme.VALUE == 1
    """)
    done = firstbad("run", "case.py", "--package=acme", "--bad=1.1", "--stop-at=release", "--json")
    assert done.json["changes"][0]["release"]["after"] == "1.1"
    assert Path("log.bin").read_bytes().startswith(b"start")
