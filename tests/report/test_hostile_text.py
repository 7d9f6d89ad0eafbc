"""Whatever an error, a subject or a name holds, it stays text. Markdown is judged by a real parser."""

import csv
import io
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from firstbad.report import escape, table, terminal
from firstbad.report.comment import comment
from report.samples import HOSTILE, REPOSITORY, everywhere

PIECES = [*"\\`*_[]()<>|&~#!$-+=:@\"' \n\r\t\0\x1b\x9b\u2028\u202e\udc80aé", "::", "##[", "\x1b[1m", "```"]
PIECES += ["<b>", "&lt;", "1.", "    ", "](", "www.a.example", "https://a.example", "#1", "@a", "---"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def seeded(examples):
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples)


def assert_inert(output):
    for line in output.split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


def assert_only_our_markup(text):
    for block in PARSER.parse(text):
        assert block.type not in ("code_block", "blockquote_open", "hr", "ordered_list_open")
        if block.type == "html_block":
            assert re.fullmatch(r"<details><summary>[\w ]+</summary>\n|</details>\n", block.content)
        for token in block.children or []:
            assert token.type not in ("image", "em_open", "s_open", "softbreak")
            assert token.type != "html_inline" or token.content == "<br>"
            assert token.type != "link_open" or token.attrs["href"].startswith(
                (REPOSITORY, "https://a.example")
            )
            assert token.type != "text" or not re.search(r"@|#\d|://", token.content)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m \x1b]0;title\x07é 日本", "red é 日本"),
        ("a\nb\x07\u202e", r"a b\x07\u202e"),
        ("\n::error::x", r" \::error::x"),
        ("aten::add", "aten::add"),
    ],
)
def test_printable(text, shown):
    assert escape.printable(text) == shown


@seeded(150)
@given(texts)
def test_printable_gives_one_inert_line(text):
    shown = escape.printable(text)
    assert "\n" not in shown
    assert_inert(shown)
    assert escape.printable(shown) == shown


@seeded(150)
@given(texts)
@example(r"a\|b")
@example("a ::`")
def test_markdown_shows_the_text_itself(text):
    shown = escape.printable(text).strip()
    for inline in (escape.markdown(text), escape.code_span(text)):
        cell = PARSER.parse(f"| {escape.markdown_cell(inline)} | end |\n|---|---|")
        for parsed in (cell, PARSER.parse(f"- {escape.markdown_line(inline)}")):
            tokens = next((block.children for block in parsed if block.type == "inline"), [])
            assert {token.type for token in tokens} <= {"text", "code_inline"}
            assert "".join(token.content for token in tokens) == shown


@seeded(20)
@given(texts)
@example(HOSTILE)
@example("=cmd()")
@example("::error::x")
@example("##")
@example("a | b")
def test_every_text_view_stays_inert(text):
    result, details = everywhere(text)
    markdown, rows, reply = table.markdown([result]), table.csv([result]), comment(result, details)
    plain = [terminal.summary(result, details), terminal.overview([result])]
    plain += [terminal.sweep_summary(text, sweep) for sweep in result.sweeps]
    for output in (markdown, rows, reply, *plain):
        assert_inert(output)
    assert_only_our_markup(markdown)
    assert_only_our_markup(reply)
    header, _, row = markdown.split("\n")[2:5]
    assert len(re.findall(r"(?<!\\)\|", row)) == header.count("|")
    header, row = csv.reader(io.StringIO(rows))
    assert len(row) == len(header)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_a_pipe_in_an_error_survives_the_table():
    result, _ = everywhere(r"int | None \| x")
    assert r"<code>int | None \| x</code>" in PARSER.render(table.markdown([result]))
