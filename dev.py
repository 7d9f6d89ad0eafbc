#!/usr/bin/env python3
"""Run a command in this checkout's own environment, which is set up on first use.

    python3 dev.py firstbad run repro_cases/click_typed_flag.py
    python3 dev.py pytest -n auto
    python3 dev.py nox --list

It needs only the standard library, and installs nothing outside .venv.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
STAMP = VENV / "set-up-for"


def main(command):
    if not command or command[0] in ("-h", "--help"):
        print(__doc__)
        return
    # An environment holds absolute paths, so a checkout that has moved needs setting up again.
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not (STAMP.exists() and STAMP.read_text() == wanted and (VENV / "bin" / "python").exists()):
        set_up()
        STAMP.write_text(wanted)
    os.environ["PATH"] = os.pathsep.join([str(VENV / "bin"), *os.get_exec_path()])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"dev.py: cannot run {command[0]}: {error.strerror}.")


def set_up():
    print(f"Setting up {VENV}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        uv = shutil.which("uv")
        if not (uv and works(uv, "pip", "install", "--group", "test", "--help")):
            uv = fetch_uv(Path(scratch))
        # If this Python is too old for firstbad, uv finds or downloads another.
        python = sys.executable if sys.version_info[:2] >= (3, 11) else ">=3.11"
        call(uv, "venv", "--quiet", "--allow-existing", "--python", python, VENV)
        call(uv, "pip", "install", "--quiet", "--python", VENV, "-e", ".", "--group=test", "--group=lint")


def fetch_uv(scratch):
    """Into a folder of its own, which even an externally managed Python allows."""
    python = sys.executable
    if not works(python, "-m", "pip", "--version"):
        if not works(python, "-m", "venv", scratch / "pip"):
            sys.exit("dev.py: this Python has neither pip nor venv. Install one (python3-venv), or uv.")
        python = scratch / "pip" / "bin" / "python"
    os.environ.pop("PIP_REQUIRE_VIRTUALENV", None)
    call(python, "-m", "pip", "install", "--quiet", "--no-user", "--target", scratch / "uv", "uv")
    return scratch / "uv" / "bin" / "uv"


def works(*command):
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def call(*command):
    """Standard output belongs to the user's command."""
    if subprocess.run(list(map(str, command)), cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("dev.py: the set-up failed. Mend the cause above, and run the same command again.")


if __name__ == "__main__":
    main(sys.argv[1:])
