"""Which package a checkout is of."""

import configparser
import contextlib
import re
import tomllib
from pathlib import Path

from packaging.utils import canonicalize_name


def project_name(folder: Path) -> str | None:
    """The name in its packaging, if that can be read without running anything."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        pyproject = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))
        return canonicalize_name((pyproject.get("project") or pyproject["tool"]["poetry"])["name"])
    with contextlib.suppress(ValueError, KeyError, configparser.Error):
        config = configparser.ConfigParser(interpolation=None)
        config.read(folder / "setup.cfg", "utf-8")
        return canonicalize_name(config["metadata"]["name"])
    with contextlib.suppress(OSError, ValueError):
        if named := re.search(
            r"""setup\(\s*name\s*=\s*['"]([\w.-]+)""", (folder / "setup.py").read_text("utf-8")
        ):
            return canonicalize_name(named[1])
    return None
