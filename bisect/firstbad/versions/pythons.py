"""Versions of Python, written as X.Y."""

OLDEST = 7


def minor(python: str) -> int:
    return int(python.split(".")[1])


def released(python: str) -> str:
    """About when Python X.Y came out: every October since 3.8."""
    return "2018-06-27" if minor(python) <= OLDEST else f"{2011 + minor(python)}-10-15"
