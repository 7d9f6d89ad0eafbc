"""A notebook is a case, magics and all."""

import codecs
import contextlib
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstbad
from firstbad.cases.case import load_case
from firstbad.errors import InputError
from kit.notebooks import write_notebook
from scenes import BROKEN, WORKS, publish, releases


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("notebooks") / "bug.ipynb"
    return lambda *cells, **options: load_case(write_notebook(path, *cells), (), options)


def test_magics_do_what_they_do_in_jupyter(load):
    case = load(
        "%matplotlib inline\n%load_ext autoreload\nlen?\n!apt-get -qq install cowsay",
        "from __future__ import annotations\nname = 'a b'\n%env COLOUR=red\n%mkdir data\n%cd data",
        "%%writefile helper.py\nVALUE = '''5%'''",
        "%%capture\n%run helper.py\n%time first = 1\nsecond = %timeit -n 1 -r1 first + 1",
        "if first:\n    %autoreload 2\nfor each in [1]:\n    !echo {name} $$COLOUR > said",
        "%%bash\npip install nothing\necho more >> said",
        "%%html\n<b>bold</b>",
        "said = !cat said\nrest = (7\n% 4\n!= 3)\ntext = '''\n!kept\n%kept'''",
        "display(VALUE, second, said, rest, text.split())",
    )
    done = subprocess.run(
        [sys.executable, "-c", case.source], cwd=case.folder, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("5% 2 ['a b red', 'more'] False ['!kept', '%kept']\n", "")


@pytest.mark.parametrize(
    ("cells", "printed"),
    [
        (["get_ipython().system('echo 1')\nget_ipython().run_line_magic('matplotlib', 'inline')"], "1"),
        (["n = 2\nif 'colab' not in str(get_ipython()):\n    get_ipython().system(f'echo {n}')"], "2"),
        (["mkdir inner", "cd inner", "cd ../inner\nhere = %pwd\nprint(here[-5:])"], "inner"),
        (["cd, n = 6, 2", "cd /n", "print(cd)"], "6"),
        (["    n = 3\n    if n:\n        !echo $n"], "3"),
        (["a, b = !echo 4; echo 5\nprint(b, a)"], "5 4"),
        (["%%timeit -n 1 -r 1 n = 6\nprint(n)"], "6"),
        (["d = {'k': 'seven'}\n!echo {d['k']} {d['k'][:2]} {len(d)}%"], "seven se 1%"),
        (["!echo 8 9 | awk '{print $2}'"], "9"),
        (["#@title Set up\n%%bash\necho 10"], "10"),
        ([">>> n = 11\n>>> print(n)"], "11"),
    ],
)
def test_what_ipython_takes_is_read(load, tmp_path, cells, printed):
    command = [sys.executable, "-c", load(*cells).source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (printed, "")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("!pip install -q a==1.0 'b>=2,<3' c[x]  # why", ["a==1.0", "b<3,>=2", "c[x]"]),
        ("%pip install -U \\\n  a b>=2 > /dev/null 2>&1", ["a", "b>=2"]),
        ("pip install a --no-binary a", ["a"]),
        ("!{sys.executable} -m pip -q install a && uv pip install b; pip uninstall -y c", ["a", "b"]),
        ("!pip install a==1\n!pip install a==2", ["a==2"]),
        ("try:\n    import a\nexcept ImportError:\n    !pip3 install a==1", ["a==1"]),
        ("!pip install git+https://example.org/x/a.git@v1", ["a @ git+https://example.org/x/a.git@v1"]),
    ],
)
def test_pip_lines_are_its_requirements(load, cell, expected):
    case = load(cell)
    assert [line.replace(" @", "@") for line in case.dependencies] == [e.replace(" @", "@") for e in expected]
    assert "subprocess" not in case.source


def test_a_requirements_file_and_an_index_are_read(load):
    (load("1").folder / "needs.txt").write_text("# pinned\na==1 \\\n  --hash=sha256:0\nb  # why\n")
    case = load("!pip install -r needs.txt --extra-index-url=http://127.0.0.1:1/simple", with_=["b==2"])
    assert (case.dependencies, case.settings.index) == (("a==1", "b==2"), ("http://127.0.0.1:1/simple",))


def test_one_pinned_package_is_the_one_to_search(load):
    assert load("!pip install a==1\nimport numpy", good="0.9").settings.package == "a"
    assert load("!pip install a==1", good="2024-01-01").settings.package is None
    assert load("!pip install a==1 b").settings.package is None


def test_however_it_was_saved_it_reads_the_same(tmp_path):
    path = write_notebook(tmp_path / "bug.ipynb", "!pip install a\r\nprint('é')\r\n")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_case(path, (), {}).source == "# !pip install a\nprint('é')\n"


def test_what_is_no_python_notebook_is_refused(tmp_path, load):
    path = tmp_path / "bug.ipynb"
    for text in ("<!DOCTYPE html>", '{"worksheets": []}', '{"cells": [{"cell_type": "code", "source": 1}]}'):
        path.write_text(text)
        with pytest.raises(InputError, match="not a notebook"):
            load_case(path, (), {})
    with pytest.raises(InputError, match="in julia"):
        load_case(write_notebook(path, "1", language="julia"), (), {})
    for cell, message in (("", "empty"), ("!pip install -e .", "no package"), ("!pip install 'a", "Mend")):
        with pytest.raises(InputError, match=message):
            load(cell)


PIECES = [
    "!",
    "%",
    "%%",
    "pip install ",
    "time ",
    "a",
    "=",
    " ",
    "\n",
    "'",
    '"""',
    "(",
    "\\",
    "{",
    "?",
    "-r ",
]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3))
def test_any_cells_are_read_or_refused(load, cells):
    with contextlib.suppress(InputError):
        assert load(*cells).source.strip()


def test_run_takes_a_notebook(index, world):
    publish(index, {"1.0": WORKS, "2.0": BROKEN, "3.0": WORKS})
    write_notebook("bug.ipynb", "!pip install -q acme==2.0", "%%time\nimport acme\nacme.total([1])")
    result = firstbad.run("bug.ipynb", stop_at="release", results=None)
    assert releases(result) == [("acme", "broke", "1.0", "2.0")]
    assert result.repeat.startswith("firstbad run bug.ipynb")
