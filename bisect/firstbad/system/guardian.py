"""Run as a program: once standard input closes, kill every process whose environment has NAME=VALUE.

On Linux it imports almost nothing, because firstbad waits for it at every exit.
"""

import os
import sys
import time

SIGKILL = 9


def marked_on_linux(name: str, value: str) -> list[int]:
    entry, found = f"{name}={value}\0".encode(), []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:  # noqa: PTH123
                if entry in file.readall():
                    found.append(int(pid))
        except OSError:
            continue
    return found


def marked_elsewhere(name: str, value: str) -> list[int]:
    import psutil

    return [p.pid for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(name) == value]


def kill(pid: int) -> bool:
    """Kill a process with the group that it leads, whose members may have dropped the mark."""
    try:
        (os.killpg if os.getpgid(pid) == pid else os.kill)(pid, SIGKILL)
    except OSError:
        return False
    return True


def sweep(name: str, value: str) -> None:
    marked = marked_on_linux if sys.platform == "linux" else marked_elsewhere
    while sum(map(kill, marked(name, value))):  # again, in case one forked as it died
        time.sleep(0.001)


if __name__ == "__main__":
    said_goodbye = os.read(0, 1)
    sweep(*sys.argv[1:])
    if not said_goodbye:  # a program that was just starting had no environment to read yet
        time.sleep(0.1)
        sweep(*sys.argv[1:])
    os._exit(0)
