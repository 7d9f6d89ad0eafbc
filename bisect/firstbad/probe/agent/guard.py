"""Runs a command, and gives it a private copy of whatever it is about to change in the user's home.

    guard.py all|writes LOG OWN_HOME REAL_HOME SHARED... -- COMMAND...

The command's home is made of *marked* links to the user's files. Before a call changes anything behind one,
the link becomes a copy of the file, or a folder of further links. That serves every path through $HOME.

A path that spells out the real home needs its reads redirected too, which is slower and done only with `all`.
With `writes`, such a write is refused. Refused paths are added to LOG. This is for accidents, not attacks.

While a link named `limits` lies beside LOG, calls must first pass the `Limits` in the file that it leads to.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
import sys
import threading

if __name__ != "__main__":
    from firstbad.probe.agent import limits, seccomp
else:
    sys.path.append(os.path.dirname(__file__))
    import limits  # type: ignore[import-not-found, no-redef]
    import seccomp  # type: ignore[import-not-found, no-redef]

MARK = "/."  # before an absolute path, which it leaves as good as it was
COUNTING = "counting"  # made beside the run's home; when it is gone, a new run has begun
LOGINS = ("token", "stored_tokens")  # not shared with the downloads around them, but linked from `login/`
_MOST_LINKS = 40
_LINKS_PER_RUN, _FILE_COST, _SMALL_BYTES = 4000, 5, 2**16  # a cost is counted in links
_EXCHANGE = 2


def available() -> bool:
    """Whether the kernel lets us pause our children's calls, read their arguments and hand them files."""
    listeners = []

    def attempt() -> None:  # in a thread, since a filter cannot be taken off
        try:
            listeners.append(seccomp.listen(reads=False))
            os.close(listeners[0])
        except OSError:
            pass

    yama = "/proc/sys/kernel/yama/ptrace_scope"
    if os.path.exists(yama):
        with open(yama) as file:
            if int(file.read()) > 1:
                return False
    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    release = os.uname().release.replace("-", ".").split(".")
    return bool(listeners) and (int(release[0]), int(release[1])) >= (5, 9)


class Guard:
    def __init__(self, calls: str, log: str, own: str, real: str, *shared: str) -> None:
        self.sees_reads = calls == "all"
        self._log, self._own, self._real = log, own, real
        self._shared = tuple(f"{path}/" for path in shared)
        self._spent = 0
        self._crowded: set[str] = set()
        self._limits: limits.Limits | None = None

    def answer(self, call: seccomp.Syscall) -> None:
        if not self._is_within_limits(call):
            return call.fail(errno.EACCES)
        try:
            given = {at: call.path(at) for at, letter in enumerate(call.letters) if letter in "WwRr"}
        except (OSError, OverflowError):  # a bad address or descriptor, which the kernel reports best
            return call.proceed()
        opened = call.open_file(given)
        if self._is_users(opened):  # it was opened for reading, so it is no copy yet
            return self._change_copy(call, opened)
        paths, is_moved = {}, False
        for position, spelt in given.items():
            use = _Use(call, call.letters[position])
            paths[position] = path = found = self._resolve(spelt, use) if spelt else ""
            if call.name.startswith("mkdir") and f"{path}/" in self._shared:  # a first download
                os.makedirs(os.path.dirname(path), exist_ok=True)
            if self._is_users(path) and (use.writes or self.sees_reads):
                if use.writes and "/__pycache__/" in f"{path}/":  # of a Python that is installed in the home
                    return call.fail(errno.EROFS)
                found = self._redirect(path, use)
                if found.rstrip("/") == MARK + path or (
                    "!" in call.letters and not use.writes and _alike(path, found)
                ):
                    continue
                if self.sees_reads and "!" not in call.letters and not (use.writes and self._is_users(found)):
                    paths[position], is_moved = found.rstrip("/"), True
                elif use.writes or os.path.exists(found):
                    return self._refuse(call, path)
            if not use.writes and not use.follows and found.startswith(f"{MARK}/") and found.endswith("/"):
                # The run must not learn that this is a link.
                if "B" in call.letters:
                    return call.fail(errno.EINVAL)
                paths[position], is_moved = os.path.realpath(found), True
            elif use.lists and found.startswith(f"{self._own}/"):
                self._replace_entries(found)
        return call.make(paths) if is_moved else call.proceed()

    def _is_within_limits(self, call: seccomp.Syscall) -> bool:
        file = _target(f"{os.path.dirname(self._log)}/limits")
        if not file:
            return True
        if not (self._limits and self._limits.file == file):
            self._limits = limits.Limits(file)
        return self._limits.permit(call)

    def _change_copy(self, call: seccomp.Syscall, path: str) -> None:
        copy = self._redirect(path, _Use(call, "W"))
        if self.sees_reads and copy.startswith(f"{os.path.dirname(self._own)}/"):
            return call.make_on(copy)
        return self._refuse(call, path)

    def _is_users(self, path: str) -> bool:
        if f"{path}/".startswith(self._shared):
            return self._is_login(path)
        return f"{path}/".startswith(f"{self._real}/")

    def _is_login(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in LOGINS and f"{folder}/" in self._shared

    def _redirect(self, path: str, use: _Use) -> str:
        """The run's own counterpart of a path in the user's home."""
        for _ in range(_MOST_LINKS):  # the run's own links may lead there again
            if self._is_login(path):
                path = self._resolve(f"{os.path.dirname(self._own)}/login/{os.path.basename(path)}", use)
            elif self._is_users(path):
                path = self._resolve(self._own + path[len(self._real) :], use)
        return path

    def _refuse(self, call: seccomp.Syscall, path: str) -> None:
        with open(self._log, "ab") as log:
            log.write(os.fsencode(path) + b"\0")
        call.fail(errno.EROFS)

    def _resolve(self, path: str, use: _Use) -> str:
        """Follow the path's links, and replace the marked ones that this use needs as copies.

        At another marked link, the answer is its target, a slash, and the rest of the path.
        """
        done, ahead, links = "", [name for name in path.split("/")[::-1] if name], 0
        in_home = ""  # the path at the first link of the user's, which may lead out of their home
        while ahead and done != "/proc" and links < _MOST_LINKS:
            name = ahead.pop()
            if name in ("", ".", ".."):
                done = done.rpartition("/")[0] if name == ".." else done
                continue
            parent, done = done, f"{done}/{name}"
            target = _target(done)
            if not target.startswith(f"{MARK}/"):
                if target and (ahead or use.follows):
                    if not in_home and self._is_users(done):
                        in_home = "/".join([done, *ahead[::-1]])
                    done, links = "" if target.startswith("/") else parent, links + 1
                    ahead += target.split("/")[::-1]
            elif not use.writes:
                if not (use.looks and self._replace_if_cheap(done)):
                    return f"{target}/" + "/".join(ahead[::-1])
            elif ahead or use.follows:
                if not os.path.exists(target):  # a link of the user's that leads nowhere
                    os.unlink(done)
                elif not (_replace_folder(done) or _replace_file(done, empty=use.empties)):
                    return "/".join([target, *ahead[::-1]])
            elif use.needs_folder:
                _replace_folder(done)
        path = "/".join([done, *ahead[::-1]]) or "/"
        has_left = in_home and not f"{path}/".startswith((f"{self._real}/", *self._shared))
        return in_home if has_left else path

    def _replace_entries(self, folder: str) -> None:
        """Replace a folder's links with copies, where that is cheap.

        A listing tells links from the rest, and programs that walk a tree pass over links.
        """
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for link in [entry.path for entry in entries if entry.is_symlink()]:
                with contextlib.suppress(OSError):
                    if _target(link).startswith(f"{MARK}/") and not _replace_folder(link):
                        size = os.path.getsize(link)
                        if size <= _SMALL_BYTES and self._afford(_FILE_COST + size // 4096):
                            _replace_file(link, empty=False)

    def _replace_if_cheap(self, link: str) -> bool:
        """Replace a link to a folder before the run sees it, since tools that walk a tree note its inode."""
        target = _target(link)
        with contextlib.suppress(OSError):
            if target not in self._crowded and os.path.isdir(link):
                with os.scandir(link) as entries:
                    count = len(list(itertools.islice(entries, _LINKS_PER_RUN // 4 + 1)))
                if count <= _LINKS_PER_RUN // 4:
                    return self._afford(count + _FILE_COST) and _replace_folder(link)
                self._crowded.add(target)
        return False

    def _afford(self, links: int) -> bool:
        """Count work that no write has asked for, and say whether this run's share covers it."""
        sign = f"{os.path.dirname(self._own)}/{COUNTING}"
        if not os.path.exists(sign):
            os.mkdir(sign)
            self._spent = 0
        self._spent += links
        return self._spent <= _LINKS_PER_RUN


class _Use:
    """What a call does with one of its paths."""

    def __init__(self, call: seccomp.Syscall, letter: str) -> None:
        opening, flags = call.flags("o"), call.flags("f")
        self.writes = bool(opening & seccomp.WRITING) if "o" in call.letters else letter in "Ww"
        self.empties = bool(opening & os.O_TRUNC) and not opening & os.O_EXCL
        self.lists = bool(opening & os.O_DIRECTORY) and not opening & os.O_PATH and not self.writes
        declines = flags & seccomp.AT_SYMLINK_NOFOLLOW or (opening & os.O_NOFOLLOW and not self.writes)
        self.follows = letter.isupper() and not declines
        self.looks = self.lists or not self.follows or call.name == "chdir"
        self.needs_folder = call.name.startswith(("rmdir", "rename")) or bool(flags & seccomp.AT_REMOVEDIR)


def _alike(real: str, own: str) -> bool:
    """Whether both are folders, or one is a copy of the other that has not been changed."""
    try:
        ours, theirs = os.stat(own), os.stat(real)
    except OSError:
        return False
    return os.path.isdir(real) or (ours.st_size, ours.st_mtime_ns) == (theirs.st_size, theirs.st_mtime_ns)


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _replace_folder(link: str) -> bool:
    """If the link leads to a folder, put a folder of links in its place."""
    if not os.path.isdir(link):
        return False
    target, copy = os.readlink(link), _beside(link)
    names = os.listdir(target)
    os.mkdir(copy)
    for name in names:
        os.symlink(f"{target}/{name}", f"{copy}/{name}")
    _swap(link, copy)
    return True


def _replace_file(link: str, *, empty: bool) -> bool:
    """If the link leads to a plain file, put a copy in its place."""
    if not os.path.isfile(link):
        return False
    with open(link, "rb") as source, open(_beside(link), "wb") as copy:
        while not empty and os.sendfile(copy.fileno(), source.fileno(), None, 2**30):
            pass
    _swap(link, copy.name)
    return True


def _beside(link: str) -> str:
    return f"{os.path.dirname(link)}/.firstbad-{os.urandom(4).hex()}"


def _swap(link: str, copy: str) -> None:
    status = os.stat(link)
    os.chmod(copy, stat.S_IMODE(status.st_mode) | (stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else 0))
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    here, rename = seccomp.AT_FDCWD, seccomp.NUMBERS["renameat2"]
    try:  # in one step, since other processes may be reading it
        seccomp.syscall(rename, here, os.fsencode(copy), here, os.fsencode(link), _EXCHANGE)
        os.unlink(copy)
    except OSError:  # NFS cannot
        os.unlink(link)
        os.rename(copy, link)


def main(guard: Guard, command: list[str]) -> None:
    """Run a command under the guard.

    One thread takes the filter and starts the command. This one stays free to answer.
    """
    import signal

    listeners, listening = [], threading.Event()

    def run() -> None:
        code = 127
        try:
            listeners.append(seccomp.listen(reads=guard.sees_reads))
            listening.set()
            child = os.fork()
            if child == 0:
                for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(ignored, signal.SIG_DFL)
                os.execvp(command[0], command)
            status = os.waitpid(child, 0)[1]
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        finally:
            os._exit(code)

    for key in (signal.SIGINT, signal.SIGQUIT):  # Ctrl-C is for the command to handle
        signal.signal(key, lambda *_: None)
    threading.Thread(target=run, daemon=True).start()
    listening.wait()
    while True:
        try:
            call = seccomp.Syscall(listeners[0])
            try:
                guard.answer(call)
            except OSError as error:
                call.fail(error.errno or errno.EIO)
        except OSError:  # the caller was killed meanwhile
            continue


if __name__ == "__main__":
    end = sys.argv.index("--")
    main(Guard(*sys.argv[1:end]), sys.argv[end + 1 :])
