"""Which package a checkout is of."""

import configparser
import contextlib
import re
import tomllib
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Checkout:
    project: str
    folder: Path
    modules: frozenset[str]  # top-level


def checkout_in(folder: Path) -> Checkout | None:
    if not (project := project_name(folder)):
        return None
    found = [init.parent.name for init in folder.glob("*/__init__.py")]
    found += [path.name.removesuffix(".py") for root in ("src", "lib") for path in folder.glob(f"{root}/*")]
    return Checkout(project, folder, frozenset({*found, project.replace("-", "_")} - {"tests", "test"}))


def checkout_here() -> Checkout | None:
    """Return the checkout that the working folder lies in."""
    folders = (Path.cwd(), *Path.cwd().parents)
    depth = next((n + 1 for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return next(filter(None, map(checkout_in, folders[:depth])), None)
