"""Where in the project's own files a traceback ends."""

import functools
import posixpath
import re
from collections.abc import Iterator

from firstbad.result import Place
from firstbad.system.redact import redact

# A frame as pytest's short style prints it, or as Python does.
_FRAME = re.compile(
    r"^(?:(?!E )(?P<file>\S.*\.py):(?P<line>\d{1,9}): (?:in .*|DocTestFailure|UnexpectedException)"
    r'|(?:E)? +File "(?P<quoted>.+\.py)", line (?P<number>\d{1,9}).*)'
    r"(?:\n(?:E)? {4,}(?!File \")(?P<source>\S.*))?",
    re.MULTILINE,
)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)")
_STANDARD_LIBRARY = re.compile(r"(^|/)lib(64)?/(python|pypy)3")


def innermost_place(traceback: str, paths: frozenset[str]) -> Place | None:
    """Return the last frame that lies in one of the project's `paths`, be it installed or not."""
    for frame in reversed([*_FRAME.finditer(traceback)]):
        if path := _project_path(frame["file"] or frame["quoted"], paths):
            return Place(path, int(frame["line"] or frame["number"]), redact(frame["source"] or "").strip())
    return None


@functools.lru_cache(maxsize=1024)
def _project_path(file: str, paths: frozenset[str]) -> str | None:
    if installed := _INSTALLED.fullmatch(file):
        # A copy of the same module within one of the project's packages is only vendored.
        found = (
            path for path in _ending_in(installed[1], paths) if not _is_vendored(path, installed[1], paths)
        )
        return min(found, key=len, default=None)
    if _STANDARD_LIBRARY.search(file):
        return None
    parts = file.split("/")
    endings = ("/".join(parts[n:]) for n in range(len(parts)))
    # The tests may have been started in a folder below the project's.
    return next((ending for ending in endings if ending in paths), min(_ending_in(file, paths), default=None))


def _ending_in(ending: str, paths: frozenset[str]) -> Iterator[str]:
    return (path for path in paths if f"/{path}".endswith(f"/{ending}"))


def _is_vendored(path: str, installed: str, paths: frozenset[str]) -> bool:
    return posixpath.join(path.removesuffix(installed), "__init__.py") in paths
