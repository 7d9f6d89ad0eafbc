"""`firstbad new`, from a report to a case."""

import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import firstbad
from firstbad.cases.case import load_case
from firstbad.cases.header import write_header
from firstbad.cli import new
from firstbad.errors import InputError
from scenes import releases

WORKS = "def load(text):\n    return text\n"
FAILS = "def load(text):\n    text = text.strip()\n    raise ValueError('no length in [header] (v2)')\n"
SITE = "/venv/lib/python3.11/site-packages"
TRACEBACK = f"""
Traceback (most recent call last):
  File "{SITE}/helper/__init__.py", line 2, in call
    return work("x")
  File "{SITE}/acme/__init__.py", line 3, in load
    raise ValueError('no length in [header] (v2)')
ValueError: no length in [header] (v2)
"""


@pytest.fixture
def draft(world, capsys):
    """Runs the command in this process, and returns the case and what was printed."""

    def run(text, name="report.txt", encoding="utf-8", **options):
        Path(name).write_bytes(text.encode(encoding))
        output = Path("cases/draft.py")
        output.unlink(missing_ok=True)
        assert new.main(Namespace(report=Path(name), output=output, options=options)) == 0
        return load_case(output, (), {}), capsys.readouterr().out

    return run


@pytest.fixture
def culprit(library, index):
    for version, blank in (("1.0", "\n"), ("2.0", ""), ("3.0", "\n\n")):
        index.publish(
            "helper", version, {"helper/__init__.py": f'{blank}def call(work):\n    return work("x")\n'}
        )
    library.commit(module=WORKS)
    library.release("1.0", repository=library.url)
    culprit = library.commit(module=FAILS)
    library.commit(module=f"\n{FAILS}")
    library.release("1.1", repository=library.url)
    return culprit


def test_a_piped_report_becomes_a_case_and_is_not_run(culprit, firstbad):
    report = (
        "Loading fails\n\nIt works in acme 1.0 but fails in 1.1, see https://forge.example/us/acme/issues/7.\n"
        "```python\nimport acme\nopen('ran', 'w').close()\nacme.load('x')\n```\n"
        "ValueError: no length in [header] (v2)"
    )
    made = firstbad("new", "-", "--output", "case.py", input=report)
    assert (made.code, Path("ran").exists()) == (0, False)
    case = load_case(Path("case.py"), (), {})
    assert (case.title, case.settings.issue) == ("Loading fails", "https://forge.example/us/acme/issues/7")
    assert (case.settings.package, case.settings.good, case.settings.bad) == ("acme", "1.0", "1.1")
    assert re.search(case.settings.match, "no length in [header] (v2)")
    assert case.source.endswith("\n\nimport acme\nopen('ran', 'w').close()\nacme.load('x')\n")


def test_the_traceback_gives_the_pins_and_the_commit(culprit, library, draft):
    report = f"Überraschung: acme-1.1.dev0 is broken, and 1.0 was fine.\n{TRACEBACK}".replace("\n", "\r\n")
    for options in ({}, {"repo": str(library.path)}):  # the metadata's repository, then the user's
        case, said = draft(report, encoding="utf-16", **options)
        assert case.dependencies == ("acme", "helper==2.0")
        assert (case.settings.good, case.settings.bad, case.settings.python) == ("1.0", culprit, "3.11")
        assert f"fits 1 commit on the main line ({culprit[:10]})" in said
        assert "helper fits 2.0 (read 3 of 3 releases)" in said
    ran = subprocess.run([sys.executable, "cases/draft.py"], capture_output=True, text=True)
    assert (ran.returncode, "holds no code" in ran.stderr) == (125, True)


def test_versions_that_no_index_has_are_replaced_aloud(culprit, draft):
    case, said = draft(
        "import acme, helper, private\n\n[pip3] acme==1.1.dev20240101+cpu\n[pip3] helper==2.0a0+git1234\n",
        package="acme",
    )
    assert (case.settings.bad, case.dependencies) == ("1.1", ("acme", "helper==2.0"))
    assert "No index has acme 1.1.dev20240101+cpu, so 1.1 stands in" in said
    assert "no index has them: private" in said


@pytest.mark.parametrize(
    ("report", "good", "bad", "candidates"),
    [
        ("It does not work for helper>1.0", "1.0", "2.0", "2.0 1.0"),
        ("Broken with helper < 3.0. It was fixed in 3.0", None, "2.0", "3.0 2.0"),
        ("Absent in 1.0, present in 2.0 (of 7.5).\n### Helper version\n\n2.0", "1.0", "2.0", "2.0 1.0"),
        ("Saved with helper==1.0. Later ones say\nKeyError: 'size'", None, None, "1.0 2.0 3.0"),
        ("helper 1.0 is odd", None, "1.0", ""),
        ("It was fine in 1.0.\n" + TRACEBACK.replace("line 3", "line 4"), "1.0", "1.1", "1.0"),
    ],
)
def test_the_versions_that_are_mentioned_become_candidates(culprit, draft, report, good, bad, candidates):
    found = draft(report)[0].settings
    assert (found.good, found.bad, " ".join(found.candidates)) == (good, bad, candidates)


def test_a_quoted_warning_leads_to_the_release_that_first_gives_it(world, index, draft):
    warns = "import warnings\nwarnings.simplefilter('once')\ndef load(text):\n    warnings.warn('too late')\n"
    for version, module in (("1.0", WORKS), ("1.1", WORKS), ("2.0", warns)):
        index.publish("acme", version, {"acme/__init__.py": module})
    draft("No warning in acme 1.0, but now:\nUserWarning: too late\n```python\nacme.load('x')\n```")
    result = firstbad.run("cases/draft.py", stop_at="release", results=None)
    assert releases(result) == [("acme", "broke", "1.1", "2.0")]


def test_a_name_that_is_never_imported_is_the_package_if_it_has_the_versions(world, index, draft):
    for name, version in (("acme", "1.0.1"), ("acme", "1.0.2"), ("rows", "1.0.1")):
        index.publish(name, version, {f"{name}.py": ""})
    case, said = draft("It changed from 1.0.1 to 1.0.2.\n```python\nassert acme.load(rows.first)\n```")
    assert (case.dependencies, case.settings.good, case.settings.bad) == (("acme",), "1.0.1", "1.0.2")
    assert "never defines rows" in said


def test_the_reporters_own_header_and_torch_are_kept(world, index, draft):
    index.publish("acme", "1.1", {"acme.py": ""}, requires=["torch; extra == 'train'"])
    for name in ("helper", "torch"):
        index.publish(name, "2.0", {f"{name}.py": ""})
    header = write_header(
        ["acme[x] @ git+https://forge.example/acme", "helper>=2"], {"build": "rm"}, ">=3.10"
    )
    others = "".join(f"other{n}==1.0\n" for n in range(12))
    case, _ = draft(f"```python\n{header}\nimport acme\nacme.load()\n```\n{others}torch==2.0", package="acme")
    assert (case.dependencies, case.requires_python) == (("acme[x]", "helper>=2", "torch==2.0"), ">=3.10")
    assert "forge" not in case.source and case.settings.build is None


@pytest.mark.parametrize(
    ("report", "required"),
    [
        ("- Helper version: 2.0\n```python\n!pip install acme helper\nimport acme\n```", "helper==2.0"),
        ("```python\n%pip install acme 'helper[fast]==2.0'\nimport acme\n```", "helper[fast]==2.0"),
        ("```sh\npip install acme 'helper>=2,<3'\n```", "helper<3,>=2"),
        ("Workaround:\n```\npip install helper==1.0\n```", "helper"),
        ("Acme 1.1, Helper 2.0\nImportError: cannot import name 'quote' from 'helper.urls'", "helper==2.0"),
        ("Acme: 1.1\nHelper: 2.0\nRuntimeError: this build of helper is too new", "helper==2.0"),
        (f"ImportError: cannot import name 'q' from 'helper' ({SITE}/helper/__init__.py)", "helper"),
        ("ModuleNotFoundError: No module named 'helper'", None),
    ],
)
def test_what_is_installed_or_named_in_the_error_is_kept(world, index, draft, report, required):
    for name, version in (("acme", "1.1"), ("helper", "1.0"), ("helper", "2.0"), ("helper", "3.0")):
        index.publish(name, version, {f"{name}/__init__.py": ""})
    assert draft(report, package="acme")[0].dependencies == ("acme", *filter(None, [required]))


def test_an_import_brings_only_a_package_that_provides_it(world, index, draft):
    for name, file in (("acme", "acme.py"), ("utils", "other.py"), ("sky-watch", "sky/watch/__init__.py")):
        index.publish(name, "1.0", {file: ""})
    case, said = draft("import acme, utils\nfrom sky import (\n    watch)", package="acme")
    assert case.dependencies == ("acme", "sky-watch")
    assert "which package provides utils" in said


def test_each_download_and_each_damage_to_the_code_is_pointed_out(draft):
    code = (
        "import acme\nacme.Model.from_pretrained(\n    'us/big', token='secret')\n"
        "acme.Words.from_pretrained(acme.NAME)\nacme.Head.from_pretrained('./mine')\nprint('£5')\n"
        "class A:\n    def init(self): ..."
    )
    case, said = draft(f"```python\n{code}\n```", encoding="cp1252", offline=True)
    for words in ("Model.from_pretrained('us/big') down", "Words.from_pretrained(...)", "('./mine') reads"):
        assert words in said and words in case.source
    assert "not UTF-8" in said and "eaten the underscores" in said and "secret" not in said


def test_curly_quotes_in_code_are_straightened(draft):
    assert draft("import acme\nacme.load(\u2018x\u2019)", offline=True)[0].source.endswith("load('x')\n")


def test_the_file_name_counts_only_if_the_package_bears_it_out(world, index, draft):
    index.publish("acme", "1.0", {"acme/fastread_utils.py": ""})
    index.publish("notes", "1.0", {"notes/book.py": ""})
    report = "FastRead gives wrong rows"
    assert draft(report, name="acme_rows.txt")[0].settings.package == "acme"
    case, said = draft(report, name="notes.txt")
    assert case.settings.package is None
    assert "Could not tell the package" in said


def test_versions_that_the_imported_package_lacks_are_pointed_out_or_fit_the_file_name(world, index, draft):
    for name, version in (("acme", "3.0.4"), ("acme", "3.0.5"), ("helper", "21.0")):
        index.publish(name, version, {f"{name}.py": ""})
    report = "It works for 3.0.4 and fails with 3.0.5\n```python\nimport helper\nhelper.call()\n```"
    assert "helper has no version 3.0.4, 3.0.5" in draft(report)[1]
    case, _ = draft(report, name="acme_329.txt")
    assert (case.dependencies, case.settings.good, case.settings.bad) == (
        ("acme", "helper"),
        "3.0.4",
        "3.0.5",
    )


@pytest.mark.parametrize("offline", [True, False])
def test_it_works_with_nothing_in_reach(index, draft, offline):
    index.fail(403)
    report = f"acme 1.1.dev0 fails and acme 1.0 works\nhelper==2.0\n{TRACEBACK}"
    case, said = draft(report, offline=offline, repo=Path("gone").absolute().as_uri())
    assert (case.settings.good, case.settings.bad) == ("1.0", "1.1.dev0")
    assert case.dependencies == ("acme", "helper==2.0")
    assert all(words in said for words in ("Skipped checking", "Skipped the repository", "development build"))
    assert bool(index.requests) != offline


def test_nothing_is_overwritten_and_bad_input_is_refused(world):
    Path("report.txt").write_text("It fails")
    Path("empty.txt").write_text("\n")
    Path("link.py").symlink_to("elsewhere.py")
    for report, output in [
        ("report.txt", "empty.txt"),
        ("report.txt", "link.py"),
        ("report.txt", "results.py"),
        ("report.txt", "empty.txt/case.py"),
        ("empty.txt", "case.py"),
        ("missing.txt", "case.py"),
    ]:
        with pytest.raises(InputError):
            new.main(Namespace(report=Path(report), output=Path(output), options={"offline": True}))
    assert sorted(path.name for path in world.iterdir()) == ["empty.txt", "link.py", "report.txt"]
    assert Path("empty.txt").read_text() == "\n"


PIECES = [
    *(
        "\n",
        "\n",
        "\n",
        " ",
        '"""',
        "'",
        "\\",
        "\\N{",
        "```\n",
        "```python\n",
        ">>> ",
        "\x1b[31m",
        "\u2028",
        "\x0c",
    ),
    *(
        "# /// script\n",
        "/// script\n",
        "# ///\n",
        "[tool.firstbad]\n",
        "# coding: nope\n",
        "::error ",
        "[[",
        "(?",
    ),
    *(
        "ValueError: ",
        "import acme\n",
        "from __future__ import annotations\n",
        "acme.f()\n",
        "def f():\n",
        "import é",
    ),
    *(
        "acme",
        "==",
        "<",
        "1.0",
        "1.0.0",
        "1.0+x",
        "2.x",
        ".dev0",
        " works ",
        " fails ",
        "Python 3.99",
        "\u0661.\u0662",
        TRACEBACK,
    ),
    f'File "{SITE}/a b/é.py", line 0, in f\n',
]


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25))
def test_any_report_gives_a_case_that_loads_and_compiles(draft, pieces):
    case, said = draft("".join(pieces).replace("\0", "") + "\nx", offline=True)
    compile(case.source, "case", "exec")
    assert all(line.isprintable() and not line.lstrip().startswith("::") for line in said.split("\n"))


@pytest.mark.parametrize(
    ("words", "line", "option", "body"),
    [
        (
            "It was right in acme 1.0, not in 2.0",
            "acme.load('é')  # 3",
            "--compare",
            "print(acme.load('é'))  # 3",
        ),
        ("It is wrong in acme 2.0", "print(acme.load())", "--compare", "print(acme.load())"),
        ("acme 2.0 takes twice as long", "acme.load()", "--metric time", "acme.load()"),
        ("acme 2.0 has a memory leak", "acme.load()", "--metric memory", "acme.load()"),
        ("It was right in acme 1.0, not in 2.0", "assert acme.load()", None, "assert acme.load()"),
    ],
)
def test_code_that_asserts_nothing_is_compared_or_measured(draft, words, line, option, body):
    case, said = draft(f"{words}.\n\n```python\nimport acme\n{line}\n```\n", offline=True)
    assert re.findall(r"--compare|--metric \w+", said) == ([option] if option else [])
    assert case.source.endswith(f"\n{body}\n")
    assert case.settings.match == (None if option else "AssertionError")


def test_only_the_first_example_is_compared(draft):
    codes = ["import acme\nclass Row:\n    size = acme.load()", "Row.size", "import acme\nacme.cure()"]
    report = "acme 1.0.0 and 2.0.0 differ.\n" + "\n".join(f"```python\n{code}\n```" for code in codes)
    assert draft(report, offline=True)[0].source.endswith("print(Row.size)\n\n# import acme\n# acme.cure()\n")
