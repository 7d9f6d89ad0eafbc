"""setup.py cannot make an sdist beside an old packaging."""

import pathlib
import subprocess
import sys
import tempfile

folder = pathlib.Path(tempfile.mkdtemp())
(folder / "setup.py").write_text("import setuptools\nsetuptools.setup(name='toy', version='1.0')\n")
subprocess.run([sys.executable, "setup.py", "--quiet", "sdist"], cwd=folder, check=True)
