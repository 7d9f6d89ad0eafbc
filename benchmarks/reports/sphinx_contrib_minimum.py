"""Sphinx 4 cannot build a page, as the extensions that come with it ask for Sphinx 5."""

import pathlib
import subprocess
import sys
import tempfile

folder = pathlib.Path(tempfile.mkdtemp())
(folder / "index.rst").write_text("Soup\n====\n")
subprocess.run([sys.executable, "-m", "sphinx", "-q", "-C", "-b", "text", ".", "out"], cwd=folder, check=True)
