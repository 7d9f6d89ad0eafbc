"""One odd file on an index is skipped, never fatal."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.errors import OutsideError
from firstbad.index.pages import releases_on
from firstbad.index.releases import Availability, File, Published, candidates_among, last_moment
from firstbad.store.cache import encode
from scenes import BROKEN, WORKS, publish, releases, search

ODD_NAMES = [
    "acme-0.18-py36+-none-any.whl",
    "acme-0.19-py3-none.whl",
    "acme-0.20-py3--any.whl",
    "acme-latest-py3-none-any.whl",
    "acme-0.21.win32.exe",
    "acme-.tar.gz",
    "acme_extras-9.0-py3-none-any.whl",
    "README",
]
SOUND = {"filename": "acme-1.0-py3-none-any.whl", "url": "a.whl", "upload-time": "2024-01-01T00:00:00Z"}
ODD_VALUES = ["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "http://[", "\ud800", "²", "9" * 5000]
ANYTHING = st.sampled_from([*ODD_NAMES, *ODD_VALUES, None, True, -1, 0.5, 10**30, "", [], [1], {"a": {}}])


@pytest.mark.parametrize("html", [False, True])
def test_a_search_passes_over_files_with_odd_names(index, world, html):
    index.pytorch = html
    publish(index, {"1.0": WORKS, "1.1": BROKEN})
    for name in ODD_NAMES:
        index.list_oddly("acme", name)
    assert releases(search(stop_at="release")) == [("acme", "broke", "1.0", "1.1")]


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from([*SOUND, "size", "yanked", "requires-python"]), ANYTHING), ANYTHING)
def test_nothing_that_is_said_of_one_file_spoils_another(changes, junk):
    odd = SOUND | {"filename": "acme-0.9-py3-none-any.whl"} | changes
    body = json.dumps({"files": [odd, junk, SOUND]}).encode()
    page = SimpleNamespace(
        content=body, headers={"Content-Type": "application/json"}, url="http://127.0.0.1/"
    )
    found = releases_on(page, "acme")
    assert (found[-1].version, found[-1].uploaded) == ("1.0", SOUND["upload-time"])
    assert encode(found) and candidates_among(found, pre=False)
    assert all(release.fit("3.11") in Availability and release.size("3.11") >= 0 for release in found)
    assert last_moment(found[0], found) in (None, "2023-12-31T23:59:59Z")


@pytest.mark.parametrize("html", [False, True])
@pytest.mark.parametrize(
    "said", [{"upload-time": "last week"}, {"size": "big"}, {"requires-python": ">=3.*x"}]
)
def test_a_file_with_an_odd_detail_only_loses_that(index, listed, html, said):
    index.pytorch = html
    index.list_oddly("acme", index.publish("acme", "1.0", {}).name, **said)
    assert [(release.version, release.fit("3.11")) for release in listed("acme")] == [
        ("1.0", Availability.WHEEL)
    ]


def test_a_page_that_uv_cannot_read_is_the_indexes_fault(index, resolved):
    index.list_oddly("acme", index.publish("acme", "1.0", {}).name, size="big")
    with pytest.raises(OutsideError, match="unexpected JSON"):
        resolved("acme")


def test_an_odd_file_that_an_earlier_release_stored_fits_nothing():
    assert Published("0.18", (File(ODD_NAMES[0]),)).fit("3.11") == Availability.NONE
