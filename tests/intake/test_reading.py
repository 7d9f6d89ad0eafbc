"""What is read out of a report's text, with nothing looked up."""

import re

import pytest

from firstbad.intake.body import why_unfinished
from firstbad.intake.failure import pattern_for
from firstbad.intake.reading import read_report
from firstbad.intake.tracebacks import Frame, ReportedException

SITE = "/venv/lib/python3.10/site-packages"
PLAIN = f"""\
Traceback (most recent call last):
  File "/home/me/train.py", line 3, in <module>
    acme.load(path)
  File "{SITE}/acme/io.py", line 12, in load
    return parse(text, strict=True)
           ^^^^^^^^^^^^^^^^^^^^^^^^
ValueError: the header has no length
"""


def prefixed(prefix):
    return "".join(f"{prefix.format(n=n)}{line}\n" for n, line in enumerate(PLAIN.splitlines()))


PASTES = {
    "plain": PLAIN,
    "no indentation": "\n".join(map(str.strip, PLAIN.splitlines())),
    "double spaced": PLAIN.replace("\n", "\n\n"),
    "one line": " ".join(PLAIN.replace("^", "").split()),
    "quoted": prefixed("> "),
    "workflow log": prefixed("2024-03-01T10:00:0{n}.1234567Z "),
    "container": prefixed("web-1  | "),
    "worker": prefixed("\x1b[36m(Trainer pid=4{n})\x1b[0m "),
    "two loggers": prefixed("10:00:0{n} [WARN ] job - ").replace(
        "in load\n", "in load\n10:00:09 [INFO ] GET /\n"
    ),
    "two ranks": "".join(f"[rank1]: {line}\n[rank0]: {line}\n" for line in PLAIN.splitlines()),
    "progress bar": "Loading:  50%|██  | 1/2 [00:01<00:01,  1.0it/s]" + PLAIN,
    "web page": PLAIN.replace('"', "&quot;").replace("  ", "\xa0\xa0"),
    "windows": PLAIN.replace(f"{SITE}/acme/", "C:\\Program Files\\Python310\\Lib\\site-packages\\acme\\"),
    "chained": "KeyError: 'n'\n\nDuring handling of the above exception, another occurred:\n\n" + PLAIN,
    "pytest": f"{SITE}/acme/io.py:12: in load\n    return parse(text, strict=True)\n"
    "E   ValueError: the header has no length",
    "notebook": f"ValueError   Traceback (most recent call last)\nFile {SITE}/acme/io.py:12, in load(path)\n"
    "     11     text = read(path)\n---> 12     return parse(text, strict=True)\n\n"
    "ValueError: the header has no length",
    "old notebook": f"{SITE}/acme/io.py in load(path)\n---> 12     return parse(text, strict=True)\n"
    "     13 \n\nValueError: the header has no length",
    "colab": "[<ipython-input-1-a>](https://localhost:8080/#) in <cell line: 1>()\n----> 1 go()\n\n1 frames\n"
    f"[{SITE}/acme/io.py](https://localhost:8080/#) in load(path)\n"
    "---> 12     return parse(text, strict=True)\n\nValueError: the header has no length",
    "editor links": f"File [{SITE}/acme/io.py:12](file://{SITE}/acme/io.py:12), in load(path)\n"
    "---> <a href='file:///x/io.py?line=11'>12</a>     return parse(text, strict=True)\n"
    "\n**ValueError**: the header has no length",
    "rich": f"│ {SITE}/acme/io.py:12 in load │\n│   11 │   text = read(path) │\n"
    "│ ❱ 12 │   return parse(text, strict=True) │\n╰────╯\nValueError: the header has no length",
}


@pytest.mark.parametrize("text", PASTES.values(), ids=PASTES)
def test_a_traceback_reads_the_same_however_it_was_pasted(text):
    reading = read_report(text)
    assert reading.frames == {"acme": (Frame("acme/io.py", 12, "load", "return parse(text, strict=True)"),)}
    assert reading.raised == ReportedException("ValueError", "the header has no length")
    assert (reading.pythons, reading.suspects, reading.blocks) == (("3.10",), ("acme",), ())


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"{SITE}/big/store/api.py", {"big-store": "big/store/api.py"}),
        (f"{SITE}/yaml/reader.py", {"pyyaml": "yaml/reader.py"}),
        (f"{SITE}/acme-1.0-py3.7.egg/acme/io.py", {"acme": "acme/io.py"}),
        ("/home/me/copy/big_store/api.py", {"big-store": "big_store/api.py"}),
        ("/home/me/acme/src/acme/io.py", {"acme": "acme/io.py"}),
        ("/home/me/project/main.py", {}),
        ("/usr/lib/python3.10/json/decoder.py", {}),
        (f"{SITE}/_pytest/runner.py", {}),
    ],
)
def test_a_file_belongs_to_its_package(path, expected):
    reading = read_report(f'big-store==2.0\nFile "{path}", line 1, in f\n')
    assert {name: frames[0].path for name, frames in reading.frames.items()} == expected


@pytest.mark.parametrize(
    ("sentence", "named"),
    [
        ("Works in 1.2.0, fails in v1.3.", "None 1.2.0, None 1.3"),
        ("acme-1.3.dev0 shows the bug but acme-1.2 is fine", "acme 1.3.dev0, acme 1.2"),
        ("With `acme==1.3`, it crashes. No such problem on 1.2.", "acme 1.3, None 1.2"),
        ("Moved to acme 1.3.0 from 1.2.0 and 1.1.x", "acme 1.3.0, acme 1.2.0, acme 1.1"),
        ("Bumped acme 1.2.0 -> 1.3.0", "acme 1.2.0, acme 1.3.0"),
        ("Bumped acme 1.2=>1.3, then 1.3-->1.4", "acme 1.2, acme 1.3, acme 1.3, acme 1.4"),
        ("Acme is 1.2 here, and the limit is 1.3\n```python\nimport acme\n```", "acme 1.2, acme 1.3"),
        ("We tried acme 1.3.0 vs other 1.2.0", "acme 1.3.0, other 1.2.0"),
        ("It doesn\ufffdt work with acme\ufffd1.3.0", "acme 1.3.0"),
        ("It fails after 2.5 seconds on Python 3.9 and 3.10, Ubuntu 22.04 and CUDA 12.1", ""),
        ("```\n[2.5, 1.0]\nSuccessfully installed acme-1.3.0\n```", "acme 1.3.0"),
        ("### Version\n\n1.3.0", "None 1.3.0"),
    ],
)
def test_sentences_give_versions(sentence, named):
    mentions = read_report(sentence).said
    assert ", ".join(f"{said.package} {said.bound}{said.version}" for said in mentions) == named


@pytest.mark.parametrize(
    "text",
    [
        "Package    Version\n-------    -------\nAcme       1.2\ntorch      2.0.1",
        "acme==1.2\ntorch==2.0.1",
        "CUDA used to build PyTorch: 11.8\n[pip3] acme==1.2\n[conda] mkl 2023.1 h6d00ec8_4\n"
        "[conda] pytorch 2.0.1 py3.10_cpu_0 pytorch",
        "- `acme` version: 1.2\n- Platform: 5.4.0\n- PyTorch version (GPU?): 2.0.1 (True)",
        "python : 3.11.2\nacme   : 1.2\nother  : None\n* **torch version**: '2.0.1'",
        " - Acme Version 1.2\n - torch version 2.0.1",
        "Name: acme\nVersion: 1.2\n\n| torch | 2.0.1 |",
        "### Acme Version\n\n1.2\n\n### Python version\n\n3.11\n\n**torch version:**\n```\n2.0.1\n```",
        "### What version of acme are you using?\n\nv1.2\n\n### PyTorch Version in Use\n`2.0.1`",
    ],
)
def test_lists_give_versions(text):
    assert {mention.package: mention.version for mention in read_report(text).listed} == {
        "acme": "1.2",
        "torch": "2.0.1",
    }


def test_an_error_in_a_fence_is_taken_as_printed():
    reading = read_report("```\nTypeError: Option.init() takes no max_size\n```")
    assert pattern_for(reading.raised, fenced=reading.fenced) == r"Option\.init\(\) takes no max_size"


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        (
            "!pip install -qU a 'b[x]>=2' \\\n  c==1.0 -r more.txt -i https://x.invalid  # all",
            "a b[x]>=2 c==1.0",
        ),
        ("$ python -m pip install a -e . git+https://x.invalid/b c.whl && run d", "a"),
        ("I ran `uv add a b` first", "a b"),
        ("pip install a gives errors on my machine", "a"),
        ("Run pip install b c==1.0. Next, look", "b c==1.0"),
        ("conda install -c pytorch pytorch=2.0.1 cpuonly", "torch==2.0.1"),
        ("ImportError: no tokenizer, run pip install b", ""),
        ("Please run `pip install b`", ""),
    ],
)
def test_install_lines_give_requirements(text, asked):
    installs = read_report(re.sub(r"\ba\b", "acme", text)).installs
    found = " ".join(install.package + install.extras + install.specifier for install in installs)
    assert found == re.sub(r"\ba\b", "acme", asked)


def test_a_downgrade_that_helps_outweighs_the_traceback():
    assert (
        read_report(f"{PLAIN}\nI have helper 2.1.0. Downgrading to helper 2.0.0 fixes it.").suspects[0]
        == "helper"
    )


@pytest.mark.parametrize(
    ("pasted", "elsewhere", "unrelated"),
    [
        ("KeyError: 'a.b'", "KeyError: 'a.b'", "KeyError: 'axb'"),
        ("OSError: cannot map the file '/home/a b/x'", "cannot map the file '/tmp/y'", "cannot open it"),
        ("TypeError: f() takes 2 values [got 3]", "f() takes 4 values [got 10]", "f takes 2 values g"),
        (
            "ValueError: strides are not supported, see #12",
            "strides are not supported, see http://x",
            "strides",
        ),
        ("I get `IndexError: no such row` every time", "IndexError: no such row", "KeyError: no such row"),
        ("# NameError: no variable is called 'x' error", "no variable is called 'x'", "no variable"),
        (
            "TypeError: Option.init() got no size",
            "TypeError: Option.__init__() got no size",
            "Option.f() got no size",
        ),
        (
            "TypeError: Option.**init**() got no size",
            "TypeError: Option.__init__() got no size",
            "Option.init() got no",
        ),
        ("OSError: call wandb.init() before logging", "call wandb.init() before logging", "call wandb"),
        (
            "KeyError: there is no attribute \u2018version\u2019",
            "there is no attribute '__version__'",
            "no attribute 'v'",
        ),
        (
            "KeyError: it can\u2019t take \u2013fast \u201chere\u201d",
            'it can\'t take --fast "here"',
            "it can take",
        ),
        ("TypeError: make..inner() takes no value", "make.<locals>.inner() takes no value", "inner() takes"),
        ("TypeError: expected  but got a text", "expected <class 'int'> but got a text", "expected a text"),
        (
            "ValueError: you must set use_cache first",
            "you must set `use_cache` first",
            "you must set use first",
        ),
        ("**ValueError: no\\_grad &lt; zero is no rate**", "no_grad < zero is no rate", "no_grad > zero"),
        ("ValueError: the price \ufffd5 is too high", "the price £5 is too high", "the price is"),
        ("Exception has occurred: OSError\n\nthe disk has gone away", "the disk has gone away", "OSError"),
        ("It warns:\na.py:4: UserWarning: layout changed", "UserWarning: layout changed", "UserWarning: x"),
        ("It ends in Segmentation fault (core dumped)", "killed by SIGSEGV", "killed by SIGKILL"),
        ('File "a.py", line 1, in f\n  f()\nacme.NotFound: x', "NotFound: x", "Found: x"),
    ],
)
def test_the_pattern_finds_the_error_on_another_machine(pasted, elsewhere, unrelated):
    pattern = pattern_for(read_report(pasted).raised)
    assert re.search(pattern, elsewhere)
    assert not re.search(pattern, unrelated)


@pytest.mark.parametrize(
    "text",
    [
        "Try:\n```python\nimport acme\nacme.load(\n    1)\n```\nand:\n```\nacme==1.0\n```\n```sh\nls(1)\n```",
        "Try this\n\n    import acme\n    acme.load(\n        1)\n\nThanks (a lot)",
        "import acme\nacme.load(\n    1)\nThat is all, I think.\n",
        ">>> import acme\n>>> acme.load(\n...     1)\n[1, 2]",
        "In [1]: import acme\nIn [2]: acme.load(\n   ...:     1)\nOut[2]: 3",
    ],
)
def test_code_is_told_from_prose_and_output(text):
    reading = read_report(text)
    assert [block.source for block in reading.blocks] == ["import acme\nacme.load(\n    1)"]
    assert reading.imported == ("acme",)
    assert why_unfinished(reading.blocks, fails_on_import=False) is None


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("", "holds no code"),
        ("import acme\nfor n in range(3):\nacme.load(n)", "not valid Python"),
        ("import acme\ndef f():\n    acme.load()", "calls nothing"),
        ("import acme", "calls nothing"),
        ("import acme\ndef f():\n    return acme.load(path)\nf()", "never defines path"),
    ],
)
def test_code_that_cannot_show_the_bug_is_unfinished(code, reason):
    assert reason in why_unfinished(read_report(code).blocks, fails_on_import=False)


def test_a_warning_that_nobody_speaks_of_is_not_the_failure():
    assert read_report("The sum is off.\na.py:4: UserWarning: it is late\n  warnings.warn(").raised is None


@pytest.mark.parametrize(
    ("code", "added"),
    [
        ("plt.plot(pd.Series([1]))", "import pandas as pd\nimport matplotlib.pyplot as plt"),
        ("pl.DataFrame(os.environ)", "import os\nimport polars as pl"),
        ("pl.Trainer()", "import pytorch_lightning as pl"),
        ("%timeit -n 3 acme.load()", "import acme"),
    ],
)
def test_imports_that_go_without_saying_are_added(code, added):
    blocks = read_report(f"With acme 1.2.0:\n```python\n{code}\n```").blocks
    assert blocks[0].source == added
    assert why_unfinished(blocks, fails_on_import=False) is None


@pytest.mark.parametrize(
    "code",
    ["import acme as a, helper.io as h", "import acme ,helper", "import acme; from helper import call"],
)
def test_every_import_on_a_line_counts(code):
    assert read_report(f"```python\n{code}\n```").imported == ("acme", "helper")


def test_blocks_that_cannot_run_are_left_out_if_the_rest_can():
    codes = ["import acme\nrows = acme.load()", "array([1, 2])", "def load(self:", "rows.sum()"]
    blocks = read_report("\n".join(f"```python\n{code}\n```" for code in codes)).blocks
    assert [block.left_out for block in blocks] == [False, True, True, False]
    assert why_unfinished(blocks, fails_on_import=False) is None


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("```\nclass A:\n    b = int()\n```", ["class A:\n    b = int()"]),
        ("To reproduce:\n`import acme`\n\nAttributeError: no version", ["import acme"]),
        (
            "```\ndef test():\n    assert 0\n```\n```\n    def test():\n>       assert 0\nE   assert 0\n```",
            ["def test():\n    assert 0", "test()"],
        ),
        (
            "```\nimport sys\nprint(sys.argv)\n```\n```\n$ pip list\n(env) me % python3 a.py -n 'a b'\n```",
            ["import sys; sys.argv[1:] = ['-n', 'a b']", "import sys\nprint(sys.argv)"],
        ),
    ],
)
def test_code_is_started_as_the_reporter_started_it(text, sources):
    reading = read_report(text)
    assert [block.source for block in reading.blocks] == sources
    assert why_unfinished(reading.blocks, fails_on_import=reading.fails_on_import) is None
