"""Placing a traceback among releases and commits."""

import contextlib
import io
import random
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit.index
from firstbad.cases.settings import Settings
from firstbad.git.client import Git
from firstbad.git.repository import Repository
from firstbad.index.releases import File, Published
from firstbad.index.wheels import SMALL
from firstbad.intake.fingerprint import matching_commits, matching_releases, misfit
from firstbad.intake.lookup import Lookup
from firstbad.intake.tracebacks import Frame


def module(line, function="load"):
    return "\n" * (line - 2) + f"def {function}(text):\n    return parse(text, strict=True)\n"


def frame(line, path="acme/io.py"):
    return Frame(path, line, "load", "return parse(text, strict=True)")


def matches_for(line, **options):
    with contextlib.ExitStack() as held:
        lookup = Lookup(Settings(**options), held, busy=lambda doing: None)
        return lookup.releases_with([frame(line)], "acme", None)


def test_a_frame_needs_its_line_its_text_and_its_function():
    assert misfit([frame(5)], module(5).replace("\n", "\r\n").encode()) == 0
    assert misfit([frame(5)], module(8).encode()) == 3
    assert misfit([frame(5)], module(5, function="save").encode()) == 1
    assert misfit([frame(5)], module(5).replace("True", "False").encode()) > 1000
    assert misfit([Frame("acme/io.py", 5, "load")], module(5).encode()) == 0
    assert misfit([Frame("acme/io.py", 5, "load")], module(8).encode()) > 0


@settings(max_examples=30)
@given(st.integers(1, 500), st.integers(1, 4), st.data())
def test_few_of_many_releases_are_read(count, width, data):
    releases = [Published(f"1.{n}", (File(f"acme-1.{n}.whl"),)) for n in range(count)]
    lines = {release.version: 2 + n // width for n, release in enumerate(releases)}
    line = lines[data.draw(st.sampled_from(releases)).version]

    def read(release, paths):
        return {"acme/io.py": module(lines[release.version]).encode()}

    found = matching_releases([frame(line)], releases, read, start=None, budget=40)
    assert [release.version for release in found.releases] == [v for v in lines if lines[v] == line]
    assert found.read <= 40


def test_wheels_are_read_in_parts_behind_a_login_and_only_once(world, index):
    ballast = random.Random(0).randbytes(SMALL + 1)  # too much to be downloaded whole
    index.publish("acme", "1.0", {"acme/io.py": module(4)})
    index.publish("acme", "1.1", {"acme/io.py": module(5), "acme/ballast.bin": ballast})
    index.require_login("me", "hunter22")
    address = index.url.replace("://", "://me:hunter22@")
    assert [release.version for release in matches_for(5, index=(address,)).releases] == ["1.1"]
    index.stop()
    assert [release.version for release in matches_for(4, index=(address,), offline=True).releases] == ["1.0"]


def test_without_ranges_only_small_files_are_downloaded(world, index, tmp_path, monkeypatch):
    whole = kit.index._download
    monkeypatch.setattr(kit.index, "_download", lambda data, wanted: whole(data, ""))
    with tarfile.open(tmp_path / "acme-0.9.tar.gz", "w:gz") as sdist:
        member = tarfile.TarInfo("acme-0.9/src/acme/io.py")
        member.size = len(module(5))
        sdist.addfile(member, io.BytesIO(module(5).encode()))
    index.publish_file(tmp_path / "acme-0.9.tar.gz")
    index.publish("acme", "1.0", {"acme/io.py": module(5)})
    index.publish("acme", "1.1", {"acme/io.py": module(5), "acme/x": random.Random(0).randbytes(SMALL + 1)})
    found = matches_for(5)
    assert [release.version for release in found.releases] == ["0.9", "1.0"]
    assert (found.read, found.among) == (2, 3)
    assert "too large" in found.trouble


@pytest.mark.parametrize("fault", [503, "truncate", "drop"])
def test_a_failed_read_is_reported_and_not_remembered(world, index, fault):
    index.publish("acme", "1.0", {"acme/io.py": module(5)})
    index.fail(fault, match="files")
    assert "could not be read" in matches_for(5).trouble
    index.heal()
    assert len(matches_for(5).releases) == 1


def test_commits_are_found_on_any_ref_and_through_merges(library):
    one, other = f"{library.package}/io.py", f"{library.package}/net.py"
    library.commit({one: module(4), other: module(4)})
    library.branch("side")
    library.branch("unmerged")
    aside = library.commit({one: module(9)}, branch="unmerged")
    library.commit({one: module(5)}, branch="side")
    library.commit({other: module(6)})
    both = [library.merge("side"), *library.commits(2)]
    library.commit({other: None})
    repository = Repository(Git(library.path / ".git"))
    assert matching_commits([frame(5), frame(6, "acme/net.py")], repository) == both
    assert matching_commits([frame(9)], repository) == [aside]
    assert matching_commits([frame(9), frame(6, "acme/net.py")], repository) == []
