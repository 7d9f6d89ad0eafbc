"""Tables read the same, whichever process renders them."""

import subprocess
import sys

SCRIPT = r"""
import sys
from firstbad.report import frames

rows = [["1.10", 'é,"\n\udc80'], ["", "007"]]

def both():
    return [frames.render(form, ["a", "b"], rows) for form in ("markdown", "csv")]

with frames.render_in_background():
    aside = both()
    assert "pandas" not in sys.modules
    frames._helpers[0].kill()
    frames._helpers[0].wait()
    assert both() == aside
assert "1.10" in aside[0] and "007" in aside[1]
"""


def test_the_helper_renders_alike_and_may_be_killed():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
