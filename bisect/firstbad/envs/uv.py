"""Calling uv, and telling a candidate's faults from outside ones."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from firstbad.envs.buildlog import last_error
from firstbad.envs.damage import damaged_packages
from firstbad.envs.recipe import Reason, Untestable
from firstbad.errors import InputError, OutsideError
from firstbad.index.config import TRUST_ADVICE, Indexes, uv_variables
from firstbad.index.pytorch import unknown_backend
from firstbad.store.cache import Cache, digest
from firstbad.store.disk import FULL_DISK, full_disk
from firstbad.system import processes
from firstbad.system.redact import redact, without_login

# Found on import: `sysconfig` loads at its first use, and answers None to other threads meanwhile.
UV = find_uv_bin()
# A cutoff holds for builds too, and uv builds an old source archive only with a setuptools from after this.
FIRST_BUILD_BACKEND = "2019-02-06T00:00:00Z"
# uv exits with 1 both for a conflict and for many of these, so only its words tell them apart.
_OUTSIDE = re.compile(
    r"(?i)failed to (fetch|download(?! and build)|extract|write|read from the .*cache)|error sending request"
    r"|request failed|HTTP status|\b40[13] (Unauthorized|Forbidden)|authentication credentials"
    r"|network (was|is|connectivity is) disabled|not found in the cache|timed out|hash mismatch"
    r"|error (decoding response|reading a) body|during transport|Received some unexpected (JSON|HTML)"
)
# What an old commit requires by its address may be gone for good.
# And an old source archive may be one that uv cannot read.
_GONE = re.compile(
    r"`[\w.-]+ @ .*\b(404 Not Found|410 Gone)"
    r"|invalid tar checksum|top-level of the archive|extraction policy rejected"
)
_UNPACKED = re.compile(r"Failed to install: ([\w.]+)-")
_BUILD_OUTPUT = re.compile(r"^\s*\[std(out|err)\]$", re.MULTILINE)
_NEEDS_BUILD = re.compile(r"(?i)building (from )?source.* is disabled|no usable wheels")
_NO_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_LONGEST = 400
# Many mirrors send no cache headers. uv would then fetch and build a source archive at every call.
_KEEP_FILES = 'cache-control = { files = "max-age=365000000, immutable" }\n'

ProcessCall = Callable[[Sequence[str | Path], Mapping[str, str], Path], processes.Finished]


class Uv:
    def __init__(self, cache: Cache, indexes: Indexes, call_build: ProcessCall = processes.call) -> None:
        self.cache = cache
        self.indexes = indexes
        self.call_build = call_build  # starts each command that may run a package's own code

    def __call__(
        self, *arguments: str | Path, offline: bool = False, env: Mapping[str, str] | None = None
    ) -> str:
        """uv's output. Raises `Untestable` only if the same call would fail anywhere."""
        offline = offline or self.indexes.offline
        with self.cache.lock("uv", shared=True):  # pruning uv's cache takes it exclusively
            done = self._call(
                arguments, self.environment() | {"UV_OFFLINE": str(int(offline))} | dict(env or {})
            )
        output = redact(done.output)
        if done.code == 0:
            return output
        self.raise_if_outside(done)
        own_words = _own_words(output)
        if "invalid value" in own_words and "torch-backend" in own_words.lower().replace("_", "-"):
            raise unknown_backend(self.indexes.torch_backend)
        if done.code == 2 and own_words.startswith("invalid value") and "-insecure-host" in own_words:
            raise InputError(f"uv: {own_words[:_LONGEST]}", "Write each of UV_INSECURE_HOST as HOST[:PORT].")
        if done.code not in (1, 2) or not own_words:  # it was killed, or it crashed
            raise self._failed(own_words or f"{'signal' if done.code < 0 else 'exit'} {abs(done.code)}")
        if done.code == 2 and "os error" in own_words and not _UNPACKED.search(own_words):
            raise OutsideError(f"uv failed: {own_words[:_LONGEST]}", "Try firstbad cache clear.")
        raise Untestable(_reason(output), output)

    def _call(self, arguments: Sequence[str | Path], env: Mapping[str, str]) -> processes.Finished:
        if arguments[:2] == ("pip", "install"):  # `call_build` would slow down the writing of each file
            done = processes.call([UV, *arguments[:2], "--no-build", *arguments[2:]], env, self.cache.root)
            if not (done.code and _NEEDS_BUILD.search(done.output)):
                return done
            # So it gets only the packages that have no wheel, one at a time.
            named, start = _NO_WHEEL.search(done.output), [*arguments, "--"].index("--") + 1
            alone = [line for line in arguments[start:] if named and str(line).startswith(f"{named[1]}==")]
            if alone and "--no-deps" in arguments:
                built = self.call_build([UV, *arguments[:start], *alone], env, self.cache.root)
                rest = [line for line in arguments[start:] if line not in alone]
                return built if built.code or not rest else self._call((*arguments[:start], *rest), env)
        may_build = arguments[0] in ("build", "pip") and "--no-build" not in arguments
        call = self.call_build if may_build else processes.call
        return call([UV, *arguments], env, self.cache.root)

    def raise_if_outside(self, failed: processes.Finished) -> None:
        """Raise `OutsideError` if the disk or an index made uv fail, or a command that called uv."""
        if FULL_DISK.search(failed.output):
            raise full_disk(self.cache)
        own_words = _own_words(redact(failed.output))
        if _OUTSIDE.search(own_words) and not _GONE.search(own_words):
            raise self._failed(own_words)

    def _failed(self, words: str) -> OutsideError:
        advice = "Run it once without --offline." if self.indexes.offline else "Check the index."
        if "invalid peer certificate" in words:
            advice = TRUST_ADVICE
        return OutsideError(
            f"uv failed: {words[: 3 * _LONGEST]}",
            f"{advice} The same command continues where this one stopped.",
        )

    def install(self, venv: Path, *arguments: str) -> None:
        """`uv pip install`, fetching again whatever proves to be damaged in uv's cache."""
        install, fresh = ("pip", "install", "--quiet", "--python", venv), set[str]()
        while True:
            try:
                self.cached_first(*install, *(f"--reinstall-package={name}" for name in fresh), *arguments)
            except Untestable as failure:
                broken = set(_UNPACKED.findall(_own_words(failure.log))) - fresh
                if not broken and "os error" in _own_words(failure.log):
                    raise OutsideError(f"uv failed: {failure.reason}", "Try firstbad cache clear.") from None
                if not broken:
                    raise
            else:
                broken = self._unexplained(damaged_packages(venv, self.cache.root / "receipts"), fresh)
                if not broken:
                    return
            self("cache", "clean", "--", *broken)
            for name in broken:  # uv would fail on a damaged one
                for record in venv.glob(f"lib/*/site-packages/{name}-*.dist-info/RECORD"):
                    record.unlink()
            fresh |= broken

    def _unexplained(self, damage: dict[str, set[str]], fresh: set[str]) -> set[str]:
        """Return the damaged packages for which no fresh download has shown the same damage.

        Some wheels misdescribe their own files. A fresh download shows that, once for all time.
        """
        excused = {name: self.cache.root / "misdescribed" / digest(name) for name in damage}
        for name in fresh & damage.keys():
            excused[name].parent.mkdir(exist_ok=True)
            with excused[name].open("a") as file:
                file.writelines(f"{key}\n" for key in damage[name])
        return {
            name
            for name in damage.keys() - fresh
            if not (excused[name].exists() and damage[name] <= set(excused[name].read_text().split()))
        }

    def cached_first(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
        """Call uv offline first, to save a round trip to the index. Only for answers that cannot go stale."""
        if not self.indexes.offline:
            try:
                return self(*arguments, offline=True, env=env)
            except OutsideError:
                pass
            except Untestable as failure:
                if _BUILD_OUTPUT.search(failure.log):
                    raise
        return self(*arguments, env=env)

    def environment(self) -> dict[str, str]:
        """Return the variables to run uv with.

        Indexes go here and not into arguments, which other users of the machine can read.
        """
        indexes = self.indexes
        settings = {
            "UV_CACHE_DIR": str(self.cache.root / "uv"),
            "UV_NO_CONFIG": "1",
            "UV_NO_PROGRESS": "1",
            "UV_NO_WRAP": "1",
            "NO_COLOR": "1",
            "UV_INDEX_STRATEGY": indexes.strategy,
            "UV_TORCH_BACKEND": indexes.torch_backend,
            "UV_KEYRING_PROVIDER": "subprocess" if indexes.keyring else None,
            "UV_INSECURE_HOST": " ".join(indexes.insecure_hosts),
            "UV_SYSTEM_CERTS": "1" if indexes.system_certificates else None,
        }
        settings |= self._indexes_in_a_file
        return uv_variables() | {name: value for name, value in settings.items() if value}

    @functools.cached_property
    def _indexes_in_a_file(self) -> dict[str, str]:
        """Write the indexes to a uv.toml, and return the variables that go with it.

        uv takes `ignore-error-codes` and `cache-control` only from a file. The logins stay in variables.
        """
        variables, text = {}, ""
        for n, address in enumerate(self.indexes.addresses):
            url, parts = without_login(address), urlsplit(address)
            keys: dict[str, object] = {"name": f"i{n}", "url": url, "default": n == len(self.indexes.extra)}
            if codes := [code for index, code in self.indexes.ignored if index == url]:
                keys["ignore-error-codes"] = codes
            text += "[[index]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
            text += _KEEP_FILES
            variables[f"UV_INDEX_I{n}_USERNAME"] = unquote(parts.username or "")
            variables[f"UV_INDEX_I{n}_PASSWORD"] = unquote(parts.password or "")
        path = self.cache.root / f"indexes-{digest(text)}.toml"
        with self.cache.scratch() as folder:
            (folder / "uv.toml").write_text(text, "utf-8")
            (folder / "uv.toml").replace(path)  # at once, since another uv may be reading it
        return variables | {"UV_CONFIG_FILE": str(path)}


def exactly(requirement: str) -> str:
    """A pin that no other build satisfies: `torch==2.2` also matches `2.2+cu118`."""
    return re.sub(r"^([\w.-]+)==([\w.!+-]+)$", r"\1===\2", requirement)


def _reason(output: str) -> str:
    before, *built = _BUILD_OUTPUT.split(output, maxsplit=1)
    if built:
        return f"{Reason.NO_BUILD}: {last_error(re.split(r'(?m)^ *hint:', built[-1])[0])}"
    if "The build backend returned an error" in before:  # `uv build` has shown the log already
        log = before.rpartition("\nerror:")[0]
        return f"{Reason.NO_BUILD}: {last_error(log)}"
    return _own_words(output)[:_LONGEST]


def _own_words(output: str) -> str:
    """uv's last complaint on one line, without the log of a build, which may say anything."""
    text = _BUILD_OUTPUT.split(output)[0]
    _, found, words = f"\n{text}".rpartition("\nerror:")
    return " ".join(words.split()) if found else ""
