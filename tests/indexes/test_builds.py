"""Indexes of PyTorch's shape, where a release has several builds."""

import pytest

from firstbad.index.releases import File, Published, candidates_among, find_release, last_moment
from scenes import BROKEN, WORKS, publish, releases, search

MAC = "py3-none-macosx_11_0_riscv64"  # fits no machine


@pytest.fixture
def pytorch(index, world):
    """Monthly releases from January on. Only the plain builds, which are for macOS, have upload times."""
    index.pytorch = True
    for n in range(1, 6):
        index.publish("acme", f"2.{n}", {}, tag=MAC, uploaded=f"2024-0{n}-01")
        publish(index, {f"2.{n}+cpu": WORKS if n < 3 else BROKEN}, uploaded=False)
    return index


@pytest.mark.parametrize("ends", [("2.1", "2.5"), ("2.1+cpu", "2.5+cpu"), ("2024-01-15", "2024-04-15")])
def test_a_release_is_one_candidate_with_the_build_that_fits(pytorch, ends):
    result = search(good=ends[0], bad=ends[1], stop_at="release")
    assert (result.status, releases(result)) == ("found", [("acme", "broke", "2.2+cpu", "2.3+cpu")])


def test_a_pin_is_kept_to_the_build_that_it_names(index, resolved):
    publish(index, {"2.2": "", "2.2+cu1": "", "2.3+cu1": ""})
    index.publish("app", "1", {}, requires=["acme==2.2+cu1"])
    assert resolved("acme==2.2") == resolved("acme", held={"acme": "2.2"}) == {"acme": "2.2"}
    assert resolved("acme==2.3") == {"acme": "2.3+cu1"}
    assert resolved("app", held={"acme": "2.2"})["acme"] == "2.2+cu1"


def builds(*versions):
    """A version that ends in ! has no file for this machine."""
    tags = {version.strip("!"): MAC if "!" in version else "py3-none-any" for version in versions}
    return [Published(version, (File(f"a-{version}-{tag}.whl"),)) for version, tag in tags.items()]


@pytest.mark.parametrize(
    ("named", "found"),
    [("1", "1"), ("1+cu1", "1+cu1"), ("1+rocm", "1"), ("2", "2+cpu"), ("v2.0", "2+cpu"), ("3", "3")],
)
def test_the_build_that_a_name_means(named, found):
    listed = builds("1", "1+cpu", "1+cu1", "2!", "2+cpu", "2+cpu.cxx11.abi", "2+cu1", "3!", "3+cpu!")
    assert find_release(listed, named).version == found


def test_a_search_stays_with_the_builds_of_its_ends():
    listed = builds("1", "1+cpu", "1+cu1", "2!", "2+cpu", "2+cu1", "3", "3+cu1!")

    def line(*ends):
        return [release.version for release in candidates_among(listed, pre=False, like=ends)]

    assert (line(), line("1+cu1", "main")) == (["1", "2+cpu", "3"], ["1+cu1", "2+cu1", "3"])


def test_another_build_does_not_end_a_releases_day(index, listed):
    publish(index, {"1": "", "1+cpu": "", "2": ""})
    found = listed("acme")
    assert {last_moment(release, found) for release in found[:2]} == {"2024-01-03T11:59:59Z"}
