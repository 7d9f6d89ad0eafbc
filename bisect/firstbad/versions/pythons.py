"""Versions of Python, written as X.Y."""

from packaging.specifiers import SpecifierSet

PYTHON = "python"  # where it stands in a package's place: in a change, or as an axis
OLDEST = 7
_OCTOBER_DAYS = {8: 14, 9: 5, 10: 4, 11: 24, 12: 2, 13: 7, 14: 7}


def minor(python: str) -> int:
    return int(python.split(".")[1])


def released(python: str) -> str:
    """Return the day on which Python X.Y came out. Those to come are expected each October."""
    if minor(python) <= OLDEST:
        return "2018-06-27"
    return f"{2011 + minor(python)}-10-{_OCTOBER_DAYS.get(minor(python), 15):02}"


def ported(python: str) -> str:
    """Return the day by which most packages had wheels for Python X.Y: a year after it came out."""
    year, _, rest = released(python).partition("-")
    return f"{int(year) + 1}-{rest}"


def admits(wanted: SpecifierSet, python: str) -> bool:
    """Tell whether a `Requires-Python` allows the first or the latest patch of Python X.Y."""
    return f"{python}.99" in wanted or f"{python}.0" in wanted
