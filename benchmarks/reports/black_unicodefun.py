"""The black command dies before it reads its arguments."""

import subprocess
import sys

subprocess.run([sys.executable, "-m", "black", "--code", "x=1"], check=True)
