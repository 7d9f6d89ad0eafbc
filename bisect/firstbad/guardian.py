"""Run as a program: once standard input closes, kill every process whose environment has NAME=VALUE."""

import contextlib
import sys

import psutil


def sweep(name: str, value: str) -> None:
    killed = True
    while killed:  # again, in case one forked as it died
        killed = False
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(name) == value:
                    process.kill()
                    killed = True


if __name__ == "__main__":
    sys.stdin.buffer.read()
    sweep(*sys.argv[1:])
