"""Calling uv, and telling a candidate's faults from the world's."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from firstbad import processes
from firstbad.envs.recipe import Untestable
from firstbad.errors import InputError, OutsideError
from firstbad.indexes import Indexes
from firstbad.redact import redact
from firstbad.store.cache import Cache

# How to reach an index is inherited. What to resolve (UV_OVERRIDE, UV_EXCLUDE_NEWER, ...) is not.
_INHERITED = re.compile(
    r"UV_(HTTP_.*|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|CREDENTIALS_DIR|CONCURRENT_.*"
    r"|PYTHON_(DOWNLOADS.*|INSTALL_(DIR|MIRROR)))"
)
# uv exits with 1 both for a conflict and for many of these, so only its words tell them apart.
_OUTSIDE = re.compile(
    r"(?i)failed to (fetch|download(?! and build)|extract|write|read from the .*cache)|error sending request"
    r"|request failed|HTTP status|\b40[13] (Unauthorized|Forbidden)|authentication credentials"
    r"|network (was|is|connectivity is) disabled|not found in the cache|timed out|hash mismatch"
)
FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
_BUILD_OUTPUT = re.compile(r"^\s*\[std(out|err)\]$", re.MULTILINE)


class Uv:
    def __init__(self, cache: Cache, indexes: Indexes) -> None:
        self.cache = cache
        self.indexes = indexes

    def __call__(
        self, *arguments: str | Path, offline: bool = False, env: Mapping[str, str] | None = None
    ) -> str:
        """uv's output. Raises `Untestable` only if the same call would fail anywhere."""
        offline = offline or self.indexes.offline
        with self.cache.lock("uv", shared=True):  # pruning uv's cache takes it exclusively
            done = processes.call(
                [find_uv_bin(), *arguments],
                self.environment() | {"UV_OFFLINE": str(int(offline))} | dict(env or {}),
                self.cache.root,
            )
        output = redact(done.output)
        if done.code == 0:
            return output
        own_words = _BUILD_OUTPUT.split(output)[0]  # a build may print anything
        if "invalid value" in own_words and "torch-backend" in own_words.lower().replace("_", "-"):
            raise InputError(_sentence(own_words), "Give --torch-backend a value that uv knows, such as cpu.")
        if FULL_DISK.search(output):
            raise full_disk(self.cache)
        if done.code < 0 or _OUTSIDE.search(_sentence(own_words, limit=None)):
            advice = "Run it once without --offline." if self.indexes.offline else "Check the index."
            raise OutsideError(
                f"uv failed: {_sentence(own_words) or f'signal {-done.code}'}",
                f"{advice} The same command continues where this one stopped.",
            )
        if done.code != 1 and "os error" in own_words:
            raise OutsideError(f"uv failed: {_sentence(own_words)}", "Try firstbad cache clear.")
        raise Untestable(_reason(output), output)

    def cached_first(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
        """For calls whose answer cannot go stale: a round trip to the index costs more than the call."""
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
        """Indexes go here and not into arguments, which other users of the machine can read."""
        settings = {
            "UV_CACHE_DIR": str(self.cache.root / "uv"),
            "UV_NO_CONFIG": "1",
            "UV_NO_PROGRESS": "1",
            "UV_NO_WRAP": "1",
            "NO_COLOR": "1",
            "UV_INDEX": " ".join(self.indexes.extra),
            "UV_DEFAULT_INDEX": self.indexes.default,
            "UV_TORCH_BACKEND": self.indexes.torch_backend,
            "UV_KEYRING_PROVIDER": "subprocess" if self.indexes.keyring else None,
        }
        access = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        return processes.inherited() | access | {name: value for name, value in settings.items() if value}


def full_disk(cache: Cache) -> OutsideError:
    return OutsideError(
        f"The disk that holds {cache.root} is full.",
        "Free some space (firstbad cache prune), then run the same command to continue.",
    )


def last_error(output: str) -> str:
    """The line of a build log that most likely says why it failed."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if re.search(r"\w(Error|Exception)\b|\berror\b.*:", line)]
    return (telling or lines or [""])[-1][:300]


def _reason(output: str) -> str:
    own_words, *built = _BUILD_OUTPUT.split(output, maxsplit=1)
    if built:
        return f"does not build: {last_error(re.split(r'(?m)^ *hint:', built[-1])[0])}"
    return _sentence(own_words)


def _sentence(output: str, limit: int | None = 400) -> str:
    start = re.search(r"^\s*(error:|\N{MULTIPLICATION SIGN})", output, re.MULTILINE)
    words = re.sub(r"[\u2500-\u25ff]+", " ", output[start.end() :] if start else output).split()
    return " ".join(words)[:limit]
