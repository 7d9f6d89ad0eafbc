"""Writing git objects directly, because one git process for each commit would take most of a test's time."""

import hashlib
import os
import struct
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

_PACK_TYPES = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_MOST_LOOSE = 100
_PERSON = "Kit <kit@example.invalid>"


def git(folder: Path, *arguments: str, input: bytes | None = None) -> bytes:
    """Run git, unaffected by the settings of whoever runs the tests."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, input=input, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"git {' '.join(arguments)}: {done.stderr.decode(errors='replace')}")
    return done.stdout


class Objects:
    """The objects of one repository. They reach the disk when a ref is next set."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: set[bytes] = set()
        self._pending: dict[bytes, tuple[str, bytes]] = {}

    def commit(self, tree: Mapping[str, bytes], parents: Sequence[str], message: str, date: datetime) -> str:
        lines = [f"tree {self._tree(tree).hex()}", *(f"parent {parent}" for parent in parents)]
        lines += [f"{role} {_PERSON} {int(date.timestamp())} +0000" for role in ("author", "committer")]
        return self._add("commit", "\n".join([*lines, "", message, ""]).encode()).hex()

    def tag(self, name: str, sha: str, date: datetime) -> str:
        tagger = f"{_PERSON} {int(date.timestamp())} +0000"
        text = f"object {sha}\ntype commit\ntag {name}\ntagger {tagger}\n\n{name}\n"
        return self._add("tag", text.encode()).hex()

    def set_ref(self, ref: str, sha: str) -> None:
        if len(self._pending) > _MOST_LOOSE:
            git(self._folder, "index-pack", "--stdin", input=self._pack())
        else:
            for digest, (kind, body) in self._pending.items():
                self._write(
                    f"objects/{digest[:1].hex()}/{digest[1:].hex()}", zlib.compress(_framed(kind, body))
                )
        self._pending.clear()
        self._write(ref, f"{sha}\n".encode())

    def _tree(self, files: Mapping[str, bytes]) -> bytes:
        entries, folders = {}, {}
        for path, data in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                folders.setdefault(name, {})[rest] = data
            else:
                mode = "100755" if data.startswith(b"#!") else "100644"
                entries[name] = f"{mode} {name}\0".encode() + self._add("blob", data)
        for name, inside in folders.items():  # git sorts a folder as if a slash followed its name
            entries[f"{name}/"] = f"40000 {name}\0".encode() + self._tree(inside)
        return self._add("tree", b"".join(entries[name] for name in sorted(entries)))

    def _add(self, kind: str, body: bytes) -> bytes:
        digest = hashlib.sha1(_framed(kind, body)).digest()
        if digest not in self._known:
            self._known.add(digest)
            self._pending[digest] = kind, body
        return digest

    def _pack(self) -> bytes:
        pack = bytearray(b"PACK" + struct.pack(">II", 2, len(self._pending)))
        for kind, body in self._pending.values():
            byte, size = _PACK_TYPES[kind] << 4 | len(body) & 0xF, len(body) >> 4
            while size:
                pack.append(byte | 0x80)
                byte, size = size & 0x7F, size >> 7
            pack.append(byte)
            pack += zlib.compress(body, 0)
        return bytes(pack) + hashlib.sha1(pack).digest()

    def _write(self, name: str, data: bytes) -> None:
        path = self._folder / ".git" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def _framed(kind: str, body: bytes) -> bytes:
    return f"{kind} {len(body)}\0".encode() + body
