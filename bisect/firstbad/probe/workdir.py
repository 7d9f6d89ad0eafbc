"""The script's working folder: a copy of the folder that it lies in, as good as new for each probe.

So the script can read what lies beside it, while what it writes reaches neither the user nor a later probe.
Access times tell afterwards which files it read, whether through Python or not.
"""

import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.errors import InputError
from firstbad.probe.copies import Copy, FileEntry, children, copy_file, size_of, walk, within
from firstbad.store.cache import digest

# Beyond these, an entry of the folder is *large*: it is not read ahead, and its copy serves many runs.
UNNAMED_BYTES, UNNAMED_FILES = 4 * 2**20, 300
NAMED_BYTES, NAMED_FILES = 64 * 2**20, 5000
LISTED_BYTES = 512 * 2**20
# Large entries that the script does not name are left out beyond this: the folder may be a home.
UNASKED_BYTES, UNASKED_FILES = 2 * 2**30, 100_000
_LISTS_FOLDERS = re.compile(r"\b([ir]?glob|listdir|scandir|iterdir|walk)\(")
_UNREAD = (0, 1_000_000_000)  # an access time before the modification time: the next read updates it
_WHOLE = "/**"  # after a large entry's name: the fingerprint of all that is in it


@dataclass(frozen=True)
class Workdir:
    files: dict[str, bytes | Path]  # by relative path, a folder's with a slash: its content, or where that is
    executable: frozenset[str]
    large: dict[str, Path]  # by top-level name
    marks: dict[str, str]  # a fingerprint of each file, folder and large entry
    named: tuple[str, ...]  # the top-level entries that the script mentions, or all if it lists folders
    asked: frozenset[str] = frozenset()  # the large entries that it mentions, or that `files` lists
    ignored: frozenset[Path] = frozenset()
    _entries: dict[str, list[FileEntry]] = field(default_factory=dict, compare=False, repr=False)
    _whole_marks: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def unchanged(self, reads: dict[str, str]) -> bool:
        return all(self.mark(name) == mark for name, mark in reads.items())

    def mark(self, name: str) -> str | None:
        top = name.removesuffix(_WHOLE)
        if name == top or top not in self.large:
            return self.marks.get(name)
        if top not in self._whole_marks:
            self._whole_marks[top] = _mark_of([entry for entry in self.entries(top) if not entry.is_folder])
        return self._whole_marks[top]

    def entries(self, name: str) -> list[FileEntry]:
        """All that is in a large entry. It is listed once, and only if a run needs it."""
        if name not in self._entries:
            self._entries[name] = list(walk(self.large[name], self.ignored))
        return self._entries[name]

    def affordable(self, names: Collection[str]) -> list[str]:
        """Those of the large entries that may be copied unasked, with the earlier ones preferred."""
        size, count, chosen = UNASKED_BYTES, UNASKED_FILES, []
        for name in names:
            if (found := within(self.large[name], self.ignored, size, count)) is not None:
                size, count = size - size_of(found), count - len(found)
                self._entries.setdefault(name, found)
                chosen.append(name)
        return chosen


def snapshot(case: Case, ignored: Collection[Path] = ()) -> Workdir:
    """Read the case's folder once, so that an edit of a small file cannot change the search halfway."""
    listed = {_top_level(case, name) for name in case.settings.files}
    mentions = set(re.findall(r"[\w.-]+", f"{case.source} {' '.join(case.command)}"))
    mentions |= {word.partition(".")[0] for word in mentions}
    tops = [path for path in children(case.folder, ignored) if path.name != case.script]
    named = {
        path.name
        for path in tops
        if path.name in listed
        or {path.name, path.stem} & mentions
        or (" " in path.name and path.name in case.source)
    }
    files: dict[str, bytes | Path] = {case.script: _as_utf8(case.source)} if case.script else {}
    marks = {case.script: digest(files[case.script])} if case.script else {}
    executable, large = set(), {}
    allowances = (
        (listed, LISTED_BYTES, NAMED_FILES * 10),
        (named - listed, NAMED_BYTES, NAMED_FILES),
        ({path.name for path in tops} - named, UNNAMED_BYTES, UNNAMED_FILES),
    )
    for group, size, count in allowances:
        memory = UNNAMED_BYTES
        for top in (path for path in tops if path.name in group):
            if (found := within(top, ignored, size, count)) is None:
                large[top.name] = top
                marks[top.name] = _mark_of(list(itertools.islice(walk(top, ignored), UNNAMED_FILES)))
                continue
            size, count = size - size_of(found), count - len(found)
            for entry in found:
                name = entry.path.relative_to(case.folder).as_posix()
                with contextlib.suppress(OSError):
                    if entry.is_folder:
                        files[f"{name}/"] = b""
                    elif entry.size <= memory:
                        files[name], memory = entry.path.read_bytes(), memory - entry.size
                        marks[name] = digest(files[name])
                    else:
                        marks[name], files[name] = _digest_of_file(entry), entry.path
                    executable |= {name} if os.access(entry.path, os.X_OK) else set()
    lists_folders = _LISTS_FOLDERS.search(case.source)
    return Workdir(
        files=files,
        executable=frozenset(executable),
        large=large,
        marks=marks | _marks_of_folders(files),
        named=tuple(path.name for path in tops if path.name in named or lists_folders),
        asked=frozenset(named & large.keys()),
        ignored=frozenset(ignored),
    )


def snapshot_of_copy(case: Case, name: str) -> Workdir:
    """Read a temporary folder that holds only `name`, and never changes.

    If that is large, one copy serves run after run, and its fingerprint does not depend on where it lies.
    """
    top = case.folder / name
    if within(top, (), UNNAMED_BYTES, UNNAMED_FILES) is not None:
        return snapshot(case)
    entries = list(walk(top, ()))
    mark = digest(
        [
            (str(entry.path.relative_to(top)), entry.mode, entry.is_folder or _digest_of_file(entry))
            for entry in entries
        ]
    )
    return Workdir(
        files={},
        executable=frozenset(),
        large={name: top},
        marks={name: mark},
        named=(name,),
        asked=frozenset({name}),
        _entries={name: entries},
        _whole_marks={name: mark},
    )


def with_script(workdir: Workdir, name: str, source: str) -> Workdir:
    """Return the same folder with another script."""
    script = _as_utf8(source)
    return replace(
        workdir, files=workdir.files | {name: script}, marks=workdir.marks | {name: digest(script)}
    )


def with_files(workdir: Workdir, added: dict[str, bytes]) -> Workdir:
    """Return the same folder with more files, which replace any of the same name."""
    for name in added:
        if (top := name.partition("/")[0]) in workdir.large and name not in (top, f"{top}/"):
            raise InputError(
                f"{name} is written into {top}, a folder too large to hold prepared files.",
                "Write it into a folder of its own.",
            )
    added = {name: content for name, content in added.items() if not _is_large_folder(workdir, name)}
    files = dict(sorted((workdir.files | added).items()))  # a folder comes before what it holds
    programs = {name for name, content in added.items() if content.startswith((b"#!", b"\x7fELF"))}
    return replace(
        workdir,
        files=files,
        executable=workdir.executable | programs,
        large={name: path for name, path in workdir.large.items() if name not in added},
        asked=workdir.asked.difference(added),
        marks=workdir.marks | {name: digest(added[name]) for name in added} | _marks_of_folders(files),
    )


def unpack(workdir: Workdir, folder: Path, hidden: Collection[str], script: str | None) -> list[str]:
    """Fill a folder that is used only once, and say with what."""
    names = unpack_small(workdir, folder, hidden, script)
    large = [name for name in names if name in workdir.large]
    asked = [name for name in large if name in workdir.asked]
    for name in asked + workdir.affordable([name for name in large if name not in asked]):
        put(Copy(folder / name), workdir, folder, name)
    return names


def unpack_small(workdir: Workdir, folder: Path, hidden: Collection[str], script: str | None) -> list[str]:
    """Fill the folder and say with what. `hidden` modules are left out: they would shadow the package.

    A link to nowhere stands in for each large entry. Its access time tells whether a run reached for it.
    """
    folder.mkdir()

    def shadows(name: str) -> bool:
        if name == "src" and name in workdir.large:
            return any((workdir.large[name] / module).exists() for module in hidden)
        return name.removeprefix("src/").split("/")[0].removesuffix(".py") in hidden

    names = [name for name in (*workdir.files, *workdir.large) if name == script or not shadows(name)]
    for name in names:
        content = workdir.files.get(name)
        if content is None:
            (folder / name).symlink_to(folder.with_name("not-copied") / name)
        elif isinstance(content, Path):
            copy_file(content, folder / name)
        elif name.endswith("/"):
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(content)
            if name in workdir.executable:
                (folder / name).chmod(0o755)
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            os.utime(folder / name, _UNREAD, follow_symlinks=False)
    return names


def put(copy: Copy, workdir: Workdir, folder: Path, name: str) -> None:
    """Replace the stand-in of a large entry by a copy."""
    (folder / name).unlink()
    if entries := workdir.entries(name):
        copy.put(folder / name, entries)


def files_read(workdir: Workdir, folder: Path, names: list[str]) -> dict[str, str]:
    """The fingerprints of what a run read. All of a large entry counts as read, once it was copied."""
    copied = [name for name in names if name in workdir.large and not (folder / name).is_symlink()]
    read = {*reached(folder, names), *copied, *(name + _WHOLE for name in copied)}
    return {name: mark for name in sorted(read) if (mark := workdir.mark(name))}


def reached(folder: Path, names: Collection[str]) -> list[str]:
    """Those files that were read and those links that were followed; all, on a disk without access times."""
    file, link = folder.with_name("canary"), folder.with_name("canary-link")
    file.write_text("x")
    link.unlink(missing_ok=True)
    link.symlink_to(file)
    for canary in (file, link):
        os.utime(canary, _UNREAD, follow_symlinks=False)
    link.read_text()
    blind = {False: not _was_read(file), True: not _was_read(link)}
    return [name for name in names if _was_read(folder / name) or blind[(folder / name).is_symlink()]]


def _is_large_folder(workdir: Workdir, name: str) -> bool:
    return name.endswith("/") and name[:-1] in workdir.large


def _was_read(path: Path) -> bool:
    try:
        return path.lstat().st_atime != _UNREAD[0]
    except OSError:
        return True


def _as_utf8(source: str) -> bytes:
    """Encode a script as UTF-8, and disable any encoding that it declares."""
    declaration = re.compile(r"\A((?:.*\n)?[ \t]*#.*?)coding([:=])")
    return declaration.sub(r"\1saved as\2", source).encode()


def _top_level(case: Case, name: str) -> str:
    parts = Path(os.path.normpath(name)).parts
    if not parts or parts[0] in ("..", "/") or not (case.folder / name).exists():
        raise InputError(
            f"files lists {name}, which is not in {case.folder}.", "List files beside the script."
        )
    return parts[0]


def _mark_of(entries: list[FileEntry]) -> str:
    return digest([(str(entry.path), entry.size, entry.modified) for entry in entries])


def _marks_of_folders(names: Collection[str]) -> dict[str, str]:
    inside: dict[str, list[str]] = {name: [] for name in names if name.endswith("/")}
    for name in names:
        for slash in re.finditer("/", name):
            inside[name[: slash.end()]].append(name)
    return {name: digest(found) for name, found in inside.items()}


def _digest_of_file(entry: FileEntry) -> str:
    """What `digest` makes of the file's bytes, without holding them: MessagePack puts their length first."""
    marker, width = next((m, w) for m, w in ((0xC4, 1), (0xC5, 2), (0xC6, 4)) if entry.size < 256**w)
    start = hashlib.sha256(bytes([0x91, marker]) + entry.size.to_bytes(width))
    with entry.path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest()[: len(digest())]
