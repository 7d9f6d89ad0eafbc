"""Versions of Python, written as X.Y."""

from packaging.specifiers import SpecifierSet

PYTHON = "python"  # where it stands in a package's place: in a change, or as an axis
OLDEST = 7


def minor(python: str) -> int:
    return int(python.split(".")[1])


def released(python: str) -> str:
    """About when Python X.Y came out: every October since 3.8."""
    return "2018-06-27" if minor(python) <= OLDEST else f"{2011 + minor(python)}-10-15"


def admits(wanted: SpecifierSet, python: str) -> bool:
    """Tell whether a `Requires-Python` allows the first or the latest patch of Python X.Y."""
    return f"{python}.99" in wanted or f"{python}.0" in wanted
