"""The commit that a wheel says it was built from."""

import re
from collections.abc import Iterable

_FILES = ("version", "_version", "__version__", "_version_meson", "_build_info", "__about__", "__init__")
_IN_A_FILE = re.compile(
    r"""(?i)\b_*(?:git_?(?:version|revision|commit|sha|hash)|commit(?:_id|_hash|_sha)?|full-revisionid)_*"""
    r"""["']?(?: *: *[\w\[\]| ]+)? *[=:] *["']g?([0-9a-f]{7,40})["']"""
)
_IN_A_VERSION = re.compile(r"\+(?:.*\.)?g(?:it\.?)?([0-9a-f]{7,40})(?:\.|$)")


def stamp_files(package: str, imported: Iterable[str]) -> list[str]:
    """Where a build may have left its commit, likeliest first."""
    inits = [path.removesuffix("/__init__.py") for path in imported if path.endswith("/__init__.py")]
    depth = min((folder.count("/") for folder in inits), default=0)  # deeper ones may be vendored projects
    tops = {package.replace("-", "_"), *(folder for folder in inits if folder.count("/") == depth)}
    return [f"{top}/{name}.py" for name in _FILES for top in sorted(tops)]


def stamped_commit(version: str, files: Iterable[bytes]) -> str | None:
    """A hash, perhaps a short one."""
    in_files = (_IN_A_FILE.search(data.decode(errors="replace")) for data in files)
    found = next(filter(None, in_files), None) or _IN_A_VERSION.search(version)
    return found[1].lower() if found else None
