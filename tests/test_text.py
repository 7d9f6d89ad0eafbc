"""Bytes become text without a guess."""

import pytest

from firstbad.cases.text import read_source, read_text
from firstbad.errors import InputError

SCRIPT = 'import acme\n\nprint("£5")\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("read", [read_source, read_text])
def test_a_byte_order_mark_is_honoured(tmp_path, read, encoding):
    (tmp_path / "file").write_bytes(SCRIPT.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / "file") == SCRIPT


@pytest.mark.parametrize("coding", ["cp1252", "mac-roman", "cp850"])
def test_a_script_follows_its_declared_coding(tmp_path, coding):
    source = f"#!/usr/bin/env python\n# -*- coding: {coding} -*-\n{SCRIPT}"
    (tmp_path / "file").write_bytes(source.encode(coding))
    assert read_source(tmp_path / "file") == source


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SCRIPT.encode("cp1252"), "not UTF-8 text: line 3 has the byte 0xa3"),
        (f"# coding: ascii\n{SCRIPT}".encode(), "not ASCII text: line 4"),
        ("print('£5')".encode("cp1252"), "missing encoding declaration"),
        (b"# coding: nope\n", "unknown encoding: nope"),
        (b"# coding: hex\n", "not a text encoding"),
        (b"# coding: unicode_escape\n\\ud800", "surrogates"),
        (SCRIPT.encode("utf-16")[:-1], "not UTF-16"),
        (b"import acme\0", "null byte"),
    ],
)
def test_a_script_is_refused_rather_than_changed(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path / "file")


def test_elsewhere_a_stray_byte_spoils_only_itself(tmp_path):
    (tmp_path / "file").write_bytes("é ".encode() + b"\xa3 " + "£".encode())
    assert read_text(tmp_path / "file") == "é \ufffd £"
