"""The manual's examples run as written, on a library `acme` that breaks in 2.0."""

import re
import shlex
from pathlib import Path

import pytest

from firstbad.cases.settings import OPTIONS, parse_options
from firstbad.cli.arguments import parse_arguments
from kit import run_firstbad
from scenes import BROKEN, SCRIPT, WORKS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
REPORT = f"This works in acme 1.0 and fails in acme 2.0.\n\n```python\n{SCRIPT}```\n"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    return re.findall(r"(?m)^\$ firstbad (.*)", "".join(blocks(page, "console")))


@pytest.fixture
def culprit(library, script):
    library.commit(module=f"{WORKS}ACCURACY = 0.9\n", date="2024-01-01")
    library.release("1.0", repository=library.url)
    sha = library.commit(module=f"{BROKEN}ACCURACY = 0.65\n", date="2024-02-01")
    library.release("2.0", repository=library.url)
    script(blocks(ROOT / "docs/scripts.md", "python")[0], "case.py")
    script(SCRIPT, "repro.py")
    script("import acme\nprint('accuracy:', acme.ACCURACY)", "score.py")
    script("acme==1.0", "works.txt")
    script("acme==2.0", "fails.txt")
    script(REPORT, "report.txt")
    return sha


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page != TUTORIAL], ids=lambda page: page.name
)
def test_the_commands_run(page, culprit, firstbad):
    for command in commands(page):
        done = firstbad(*shlex.split(command, comments=True))
        assert done.code == 0, (command, done.out, done.err)
        assert culprit[:10] in done.out or not command.startswith("run"), (command, done.out)


@pytest.mark.slow
def test_the_tutorial_leads_from_the_report_to_the_reply(tmp_path, monkeypatch):
    """On the real click, from the default index. Its repository is kept out of reach."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIRSTBAD_CACHE_DIR", str(tmp_path / ".cache"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    Path("report.txt").write_text(re.findall(r"(?ms)^````text\n(.*?)^````", TUTORIAL.read_text())[0])
    printed = {}
    for words in map(shlex.split, commands(TUTORIAL)):
        done = run_firstbad(*words)
        assert done.code == 0, (words, done.out, done.err)
        printed[words[0]] = done.out
    assert Path("loud_flag.py").read_text().endswith(blocks(TUTORIAL, "python")[-1].replace("\n\n\n", "\n\n"))
    (answer,) = blocks(TUTORIAL, "text")
    assert answer in printed["run"] and answer in printed["report"] and "click==8.2.1" in printed["report"]
    assert "unchanged" in printed["check"]


def test_the_python_example_runs(culprit, capsys):
    (example,) = blocks(ROOT / "docs/reference/results.md", "python")
    exec(example, {})
    assert capsys.readouterr().out == f"broke 2.0 {culprit}\n"


def test_commands_about_real_packages_are_well_formed():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    found = re.findall(r"(?m)^(?:python3 dev\.py )?firstbad (.*)", text)
    assert found
    for command in found:
        parse_options(parse_arguments(shlex.split(command, comments=True)).options, "--{}")


def test_every_option_is_in_the_manual():
    listed = re.findall(r"`--([a-z-]+)", (ROOT / "docs/reference/commands.md").read_text())
    assert {key for key, option in OPTIONS.items() if option.metadata["group"]} <= set(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
