import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.git.addresses import repository_among
from firstbad.git.layout import learn_layout
from firstbad.git.placing import tag_version

TREES = st.dictionaries(st.from_regex(r"acme/([ab]/){0,2}[a-d]\.py", fullmatch=True), st.sampled_from("123"))


@given(TREES, TREES, st.sampled_from(["", "src/"]), st.sampled_from(["", "src/"]))
def test_laying_gives_what_a_build_would(old, new, old_prefix, new_prefix):
    old, new = ({"acme/__init__.py": "0"} | files for files in (old, new))
    generated = {"acme/_version.py": "v"}
    layout = learn_layout(old | generated, {old_prefix + path: blob for path, blob in old.items()})
    changes = layout.changes_for(
        {new_prefix + path: blob for path, blob in new.items()} | {"tests/a.py": "t"}
    )
    assert {path: blob for path, blob in (old | generated | changes).items() if blob} == new | generated


def test_what_the_wheel_leaves_out_stays_out():
    tree = {"ns/core/a.py": "1", "ns/training/b.py": "1", "ns/core/notes.md": "1"}
    later = tree | {"ns/training/c.py": "2", "ns/core/new/d.py": "2", "ns/core/more.md": "2"}
    assert learn_layout({"ns/core/a.py": "1"}, tree).changes_for(later) == {"ns/core/new/d.py": "2"}


@pytest.mark.parametrize(
    ("tag", "version"),
    [
        ("v0.7.1", "0.7.1"),
        ("core_r0.8.0", "0.8.0"),
        ("rel_1_4_32", "1.4.32"),
        ("jinja2-2.8", "2.8"),
        ("releases/1.0rc1", "1.0rc1"),
        ("latest", "None"),
    ],
)
def test_tag_spellings(tag, version):
    assert str(tag_version(tag)) == version


def test_the_repository_among_a_packages_links():
    links = [
        ("Funding", "https://github.com/sponsors/x"),
        ("Homepage", "https://github.com/x/y/more/segments"),
    ]
    assert repository_among(links) == "https://github.com/x/y"
    assert repository_among([("Source", "ext::sh -c evil"), ("Docs", "https://example.org/x/y")]) is None
