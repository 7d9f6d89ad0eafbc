import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from firstbad.report import probes
from firstbad.report.escape import printable
from firstbad.report.page import page
from firstbad.result import Cell, Details, Sweep
from report.samples import ALL, ANOTHER, DETAILS, FAILURE, FIXED, HOSTILE, PASS, PLAIN, everywhere, step

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]
# Headless windows cannot be as narrow as a phone, but frames can.
INSPECT = """<script>
function inspect(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    title: page.title,
    active: all("script, img, iframe, [onerror], [src]").length,
    links: all("a").map(link => link.getAttribute("href")),
    ids: all("[id]").map(element => element.id),
    names: all("h2").map(heading => heading.textContent),
  };
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(inspect));
};
</script>"""


def test_a_strip_is_in_version_order_and_marks_its_boundaries():
    (tiles,) = probes.strips(FIXED).values()
    assert [tile.label for tile in tiles][-3:] == ["0.8.0", "0.10.0", "0.22.0"]
    assert [tile.label for tile in tiles if tile.boundary] == ["0.7.0", "0.8.0"]


def test_a_version_that_ran_twice_shows_its_most_telling_real_run():
    steps = [step("1", ANOTHER), step("1", PASS), step("1", FAILURE, "swap")]
    steps += [step("2", FAILURE, shortcuts=("fork",)), step("2", PASS), step("3", PASS), step("3", FAILURE)]
    (tiles,) = probes.strips(replace(PLAIN, steps=tuple(steps))).values()
    assert [(tile.outcome, tile.probe) for tile in tiles] == [(PASS, 2), (PASS, 5), (FAILURE, 7)]


def test_a_probe_shows_its_own_pins_and_the_end_of_its_log():
    probe = probes.path(FIXED, Details(logs={ANOTHER: "noise\n" * 10_000 + "the end"}))[3]
    assert (probe.moved, probe.held) == (["arrays==1.24.0", "no solvers"], ["tensors==1.13.1"])
    assert probe.log.startswith("[40,007 earlier characters left out]")
    assert probe.log.endswith("noise\nthe end")


def test_the_page_holds_logs_and_fetches_nothing():
    text = page([(FIXED, DETAILS)])
    assert "Traceback (most recent call last):\n  File" in text
    assert 'aria-label="the failure">✗<' in text
    assert not re.search(r"<script|\ssrc=|url\(|@import|<link[^>]*//", text)
    assert "No results yet." in page([])


def test_in_a_browser_nothing_overflows_and_text_stays_text(tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser:
        pytest.skip("Chromium is not on PATH")
    wide = Sweep(
        ("a", "b"), tuple(Cell((f"{a}.0.0", f"{b}.0.0"), PASS) for a in range(12) for b in range(12))
    )
    results = [(result, DETAILS) for result in (*ALL, replace(PLAIN, sweeps=(wide,)))]
    text = page([*results, everywhere("unbroken" * 30), everywhere(HOSTILE)])
    # The page's policy would stop a script anyway. Without it, the escaping alone is on trial.
    text, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", text)
    assert policies == 1
    frames = [f'<iframe width="{width}" srcdoc="{html.escape(text)}"></iframe>' for width in (320, 920)]
    harness = tmp_path / "harness.html"
    harness.write_text(f'<meta charset="utf-8">{INSPECT}{"".join(frames)}', encoding="utf-8")

    command = [browser, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", harness.as_uri()]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout

    phone, desktop = json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1]))
    assert (phone["overflow"], desktop["overflow"]) == (0, 0)
    assert (phone["title"], phone["active"]) == ("firstbad results", 0)
    assert phone["names"][-1] == printable(HOSTILE)
    assert all(link.startswith("https://") or link[1:] in phone["ids"] for link in phone["links"])
