"""Downloads are announced, capped, and spared where the user's own uv cache has the wheel."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad.events import Notice
from firstbad.store.cache import fingerprint
from kit.fakes import FakeWorld
from scenes import BROKEN, SCRIPT, WORKS, noted, publish, releases, search

GIGABYTE = 10**9


def heavy(fixed=None):
    """Releases 1.0 to 1.5 of a gigabyte each. 1.2 breaks."""
    world = FakeWorld()
    for n in range(6):
        world.release("acme", f"1.{n}", BROKEN if 2 <= n < (fixed or 6) else WORKS, size=GIGABYTE)
    return world


def test_a_large_download_is_announced_once_before_it_starts(nowhere):
    world, said = heavy(), []

    def listen(event):
        if isinstance(event, Notice):
            said.append((event.text, [probe.recipe.source.version for probe in world.probes]))

    world.search(SCRIPT, listener=listen, package="acme", good="1.0", bad="1.5", stop_at="release")
    for version in {probe.recipe.source.version for probe in world.probes}:
        (run_by_then,) = (
            run for text, run in said if text.startswith(f"Downloading 1.0 GB for acme {version}.")
        )
        assert version not in run_by_then


def test_nothing_large_is_fetched_ahead_for_a_small_release_that_is_never_run(nowhere):
    world, said = FakeWorld(), []
    for n in range(16):
        world.release("heavy", f"1.{n}", "", size=GIGABYTE)
        world.release("acme", f"1.{n}", BROKEN if n >= 5 else WORKS, [f"heavy==1.{n}"])
    world.search(SCRIPT, listener=said.append, package="acme", good="1.0", bad="1.15", stop_at="release")
    announced = {event.text.split()[5] for event in said if "Downloading" in getattr(event, "text", "")}
    assert announced == {probe.recipe.pins["heavy"] for probe in world.probes}


def test_the_cap_narrows_the_answer_and_says_why(nowhere):
    world = heavy()
    result = world.search(SCRIPT, package="acme", good="1.0", bad="1.5", max_download="2.5GB")
    assert {probe.recipe.source.version for probe in world.probes} == {"1.0", "1.5"}
    assert result.status == "narrowed" and noted(result, "--max-download")


@pytest.mark.parametrize(
    ("cap", "said"), [("100MB", "needs 1.0 GB for acme 1.5"), ("lots", "a size such as")]
)
def test_a_cap_that_cannot_work_is_refused(nowhere, cap, said):
    with pytest.raises(firstbad.InputError, match=said):
        heavy().search(SCRIPT, package="acme", bad="1.5", max_download=cap)


def test_the_newest_release_is_not_fetched_just_to_be_listed(nowhere):
    world = heavy(fixed=3)
    result = world.search(SCRIPT, package="acme", bad="1.2", find="fix", stop_at="release")
    assert releases(result) == [("acme", "fixed", "1.2", "1.3")]
    assert result.newest is None and noted(result, "acme 1.5, the newest, needs a large download")
    assert "1.5" not in {probe.recipe.source.version for probe in world.probes}


def test_the_users_wheels_are_copied_and_never_changed(index, world, tmp_path):
    index.metadata = True  # or resolving would fetch each wheel
    publish(index, {"1": "OWN = 1"}, "base")
    publish(index, {"1.0": WORKS, "2.0": BROKEN}, requires=["base"])
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path / "theirs", "base"], check=True)
    before = fingerprint(tmp_path / "user-uv-cache")
    index.requests.clear()
    assert search(stop_at="release").status == "found"
    assert not [request for request in index.requests if "base-1" in request and request.endswith(".whl")]
    search(f"import base\nopen(base.__file__, 'a').write('#')\n{SCRIPT}", stop_at="release")
    assert fingerprint(tmp_path / "user-uv-cache") == before
