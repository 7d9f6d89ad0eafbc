"""What the guard asks before a call changes a file: a job's changes are recorded, or held to those allowed.

A change is a verb and a name such as `./data.txt`, `~/.kitrc` or `/srv/log`, which is the same in every run.
A row of the log is JSON: a verdict, a verb, a name and the path.
"""

from __future__ import annotations

import json
import os
import re
import stat
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from firstbad.probe.agent.seccomp import Syscall

# By how a call's name starts: what it does to each of its paths.
_VERBS = {
    "creat|f?truncate": ("overwrite",),
    "mk|symlink": ("create",),
    "rmdir|unlink": ("delete",),
    "rename": ("move", "overwrite"),
    "link": ("link", "create"),
    "f?chmod|.*xattr": ("chmod",),
    "[fl]?chown": ("chown",),
    "utime": ("touch",),
}
_CREATES = ("create", "overwrite", "append to", "write to")
_SCRATCH = (".", "$TMPDIR", "/dev/shm")  # where any file may be made that the user does not have
_NOT_THE_USERS = re.compile(r"/proc/.*|/memfd:.*|.*/__pycache__(/.*)?|\./\.\./(reports|report-\d+|trace)")


class Limits:
    def __init__(self, file: str) -> None:
        with open(file, "rb") as opened:
            self.file, job = file, json.load(opened)
        self._log, self._recording = job["log"], job["allowed"] is None
        self._allowed = {tuple(change) for change in job["allowed"] or ()}
        self._folders = job["folders"]
        # Names, by what this job has done to them so far.
        self._created: set[str] = set()
        self._read: set[str] = set()
        self._changed: set[str] = set()
        self._overwritten: set[str] = set()

    def permit(self, call: Syscall) -> bool:
        try:
            return all(self._permit(verb, *self._place(path)) for verb, path in _effects(call))
        except PermissionError:  # its memory is closed to us
            return self._recording or self._note("refused", "change", "an unknown file", "")
        except (OSError, OverflowError):  # a bad address or descriptor, so the call fails anyway
            return self._recording

    def _place(self, path: str) -> tuple[str, str, str, str]:
        """The name of the folder that a path is in, its own name, and where the run and the user have it."""
        for start, root, own, users in self._folders:
            if f"{path}/".startswith(f"{start}/"):
                rest = path[len(start) :]
                return root, root + rest, own + rest, (users or own) + rest
        return "", path, path, path

    def _permit(self, verb: str, root: str, name: str, path: str, users: str) -> bool:
        if self._recording and verb in ("read", "write to") and name not in self._overwritten:
            self._read.add(name)
        if verb == "read" or _NOT_THE_USERS.fullmatch(name) or (verb in _CREATES and _is_stream(path)):
            return True
        exists, folder = os.path.lexists(path), os.path.dirname(name)
        if verb == "create" and exists:  # it fails by itself
            return not self._recording or self._note("did", verb, name, path)
        is_new = not exists or name in self._created or name.startswith("$TMPDIR/")
        if verb != "create" and users != path and os.path.lexists(users):
            is_new = False  # not here, but where the user runs the script
        if exists and verb in _CREATES and os.lstat(path).st_nlink > 1:
            is_new = False
        if is_new and root in _SCRATCH:
            self._created.add(name)
            return True
        is_own = bool({name, folder} & self._created) or ("create", f"{folder}/*") in self._allowed
        if not (self._recording or (is_new and is_own) or (verb, name) in self._allowed):
            return self._note("refused", verb, name, path)
        if exists and not is_new and not self._may_rewrite(verb, name, path, is_copy=users != path):
            return self._note("refused", verb, name, path)
        if not exists and verb in _CREATES:
            self._created.add(name)
            if self._recording:
                self._note("did", "create", name, path)
            elif users == path and name not in self._changed:
                self._note("left", verb, name, path)
        self._changed.add(name)
        return not self._recording or self._note("did", verb, name, path)

    def _may_rewrite(self, verb: str, name: str, path: str, *, is_copy: bool) -> bool:
        """Tell whether a call may change a file.

        An input is a file that the recorded job read or moved before it changed it.

        Half of such a change loses data, so it is tried only on a copy, whose content is checked at the end.
        """
        if verb not in ("overwrite", "delete", "move") or name in self._overwritten:
            return True
        was_read = name in self._read and os.path.isfile(path) and os.path.getsize(path) > 0
        if self._recording and (was_read or verb == "move"):
            self._allowed.add(("read", name))
            self._note("did", "read", name, path)
        if ("read", name) in self._allowed:
            if not (is_copy or self._recording):
                return False
            self._note("input", content(path), name, path)
        self._overwritten.add(name)
        return True

    def _note(self, verdict: str, verb: str, name: str, path: str) -> bool:
        with open(self._log, "a") as log:
            print(json.dumps([verdict, verb, name, path]), file=log)
        return verdict != "refused"


def content(path: str) -> str:
    """A checksum of the file, or why it has none."""
    checksum = 0
    try:
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(2**20), b""):
                checksum = zlib.crc32(block, checksum)
    except OSError as error:
        return f"error {error.errno}"
    return f"checksum {checksum}"


def _effects(call: Syscall) -> list[tuple[str, str]]:
    """What a call would do, and to which real paths."""
    verbs = next((verbs for start, verbs in _VERBS.items() if re.match(start, call.name)), ())
    if "o" in call.letters and not call.flags("o") & os.O_DIRECTORY:  # nor O_TMPFILE, which has no name
        flags = {
            os.O_TRUNC: "overwrite",
            os.O_APPEND: "append to",
            os.O_WRONLY | os.O_RDWR | os.O_CREAT: "write to",
        }
        verbs = (next((verb for flag, verb in flags.items() if call.flags("o") & flag), "read"),)
    places = [place for place, letter in enumerate(call.letters) if letter in "Ww"]
    effects = []
    for number, verb in enumerate(verbs):
        path = (call.path(places[number]) if places else "") or f"/proc/self/fd/{call.flags('d')}"
        path = re.sub(r"^/(proc/(thread-)?self|dev(?=/fd/))", f"/proc/{call.pid}", path)
        folder, name = os.path.split(path.rstrip("/"))
        if places and call.letters[places[number]] == "w" and name not in ("", ".", ".."):
            effects.append((verb, os.path.join(os.path.realpath(folder), name)))
        else:
            effects.append((verb, os.path.realpath(path)))
    return effects


def _is_stream(path: str) -> bool:
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)
