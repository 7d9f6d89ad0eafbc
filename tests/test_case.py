"""Case files as people save them, and the parsers of headers and options."""

import codecs
import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.cases.case import load_case
from firstbad.cases.settings import OPTIONS, Settings, parse_options
from firstbad.cases.text import MAX_BYTES
from firstbad.cli.arguments import parse_arguments
from firstbad.errors import InputError
from firstbad.versions.moments import parse_moment

CLEAN = '''\
# /// script
# requires-python = ">=3.9"
# dependencies = ["auto-round", "torch==2.0.1"]
#
# [tool.firstbad]
# package = "auto-round"
# good = "1.10"
# bad = "2024-06-01"
# python = "3.10"
# stop-at = "release"
# match = "déjà vu"
# ///
"""Crème brûlée."""
'''
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates() | st.times(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "mes cas à moi" / "l'été {0}.py"
    path.parent.mkdir()

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_case(path, (), options)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        f"# coding: latin-1\n{CLEAN}".encode("latin-1"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("# ", "#"),
        CLEAN.replace("\n#\n", "\n\n"),
        CLEAN.replace("# ", "#\N{NO-BREAK SPACE}").replace(" = ", "\N{NO-BREAK SPACE}= "),
        f"#!/usr/bin/env -S uv run\n\n{CLEAN}",
        CLEAN.replace('= "auto-round"', '= "Auto_Round"'),
        CLEAN.replace('"1.10"', "1.10").replace('"3.10"', "3.10").replace('"2024-06-01"', "2024-06-01"),
        CLEAN.replace('stop-at = "release"', 'Stop_At = "Release"'),
    ],
    ids=lambda _: "",
)
def test_however_it_was_saved_it_reads_the_same(load, saved):
    case = load(saved)
    assert case.settings == Settings(
        package="auto-round", good="1.10", bad="2024-06-01", python="3.10", stop_at="release", match="déjà vu"
    )
    assert (case.dependencies, case.requires_python) == (("auto-round", "torch==2.0.1"), ">=3.9")
    assert (case.name, case.title) == ("l'été {0}", "Crème brûlée.")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("package =", "pakage =", "Did you mean package"),
        ("dependencies", "dependancies", "Did you mean dependencies"),
        ("tool.firstbad", "tool.fristbad", r"Did you mean \[tool.firstbad\]"),
        ("tool.firstbad", "tool.first-bad", r"Did you mean \[tool.firstbad\]"),
        ("# [tool.firstbad]\n", "", "out of place"),
        ('"1.10"', "0.7.1", "line 7(.|\n)*straight quotes"),
        ('"1.10"', "\u201c1.10\u201d", "straight quotes"),
        ('"1.10"', '"2024-06-01"', "Both ends"),
        ("# ///\n", "", "never closed"),
        ("# /// script\n", "", "no header"),
        pytest.param(CLEAN, "\n", "is empty", id="empty"),
        ("# ///\n", "# ///\n# /// script\n", "second header on line 13"),
        ("torch==", "torch=", "a requirement such as"),
        (">=3.9", "3.9", "requires-python"),
        ("déjà vu", "(", "regular expression"),
        ('stop-at = "release"', "max-runs = 100001", "from 2 to 100000"),
        ('stop-at = "release"', "jobs = 257", "from 1 to 256"),
    ],
)
def test_a_mistake_is_named(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN.replace(old, new))


def test_what_is_no_script_is_refused(tmp_path):
    large = tmp_path / "large.py"
    large.touch()
    os.truncate(large, MAX_BYTES + 1)
    for path, message in ((large, "larger than 32 MiB"), (tmp_path, "directory"), (Path("no.py"), "No such")):
        with pytest.raises(InputError, match=message):
            load_case(path, (), {})


def test_the_command_line_overrides_the_header(load):
    case = load(CLEAN, good="1.9", with_=["Torch==2.1"])
    assert (case.settings.good, case.dependencies) == ("1.9", ("auto-round", "Torch==2.1"))


def test_a_release_may_be_spelt_as_its_tag(library, script, firstbad):
    for version in ("0.7.0", "0.7.1"):
        library.commit(module=f"VERSION = {version!r}")
        library.release(version, tag=None)
    case = script("import acme\nassert acme.VERSION == '0.7.0'", "mes cas/l'été.py")
    case.write_bytes(codecs.BOM_UTF8 + case.read_bytes().replace(b"\n", b"\r\n"))
    done = firstbad(
        "run", case, "--package=ACME", "--good=v0.7", "--bad=v0.7.1", "--stop-at=release", "--json"
    )
    release = done.json["changes"][0]["release"]
    assert (release["before"], release["after"]) == ("0.7.0", "0.7.1")


@given(st.text().filter(lambda text: text.strip() and "\0" not in text))
def test_any_text_comes_through_a_header_unchanged(load, text):
    written = json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
    assert load(f"# /// script\n# [tool.firstbad]\n# build = {written}\n# ///\n").settings.build == text


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 12), st.binary(max_size=4)), max_size=4))
def test_a_mangled_file_is_read_or_refused(load, edits):
    data = bytearray(CLEAN.encode())
    for at, length, inserted in edits:
        data[at : at + length] = inserted
    with contextlib.suppress(InputError):
        assert isinstance(load(bytes(data)).title, str)


@given(st.sampled_from(sorted(OPTIONS)), VALUES)
def test_any_value_is_refused_or_parsed_for_good(key, value):
    try:
        parsed = parse_options({key: value}, "--{}")
    except InputError as error:
        assert error.cause.startswith(f"--{key} cannot be") and error.advice
    else:
        assert parse_options(parsed, "--{}") == parsed
        hash(Settings(**parsed))


@given(
    st.lists(
        st.sampled_from([f"--{key}" for key in OPTIONS] + ["--", "="]) | st.text("ab1.-= \0"), max_size=4
    )
)
def test_any_command_line_is_parsed_or_refused(words):
    with contextlib.suppress(InputError):
        assert Settings(**parse_options(parse_arguments(["run", *words]).options, "--{}"))


@given(st.datetimes(), st.text("0123456789:+-TZ. ", max_size=12))
def test_a_moment_is_refused_or_has_one_spelling(when, rest):
    assert parse_moment(when.date().isoformat()) == f"{when.date().isoformat()}T23:59:59Z"
    if parsed := parse_moment(when.date().isoformat() + rest):
        assert len(parsed) == 20 and parse_moment(parsed) == parsed
