"""pylint takes a variable for unassigned after a branch that exits."""

import pathlib
import subprocess
import sys

pathlib.Path("kettle.py").write_text("""
import sys

if len(sys.argv) > 1:
    litres = sys.argv[1]
else:
    sys.exit(2)
print(litres)
""")
subprocess.run([sys.executable, "-m", "pylint", "--errors-only", "--persistent=n", "kettle.py"], check=True)
