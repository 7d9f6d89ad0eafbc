"""Find the package, the release and the commit that broke your script.

import firstbad

result = firstbad.run("repro.py", package="peft", bad="0.7.1")
"""

TYPE_CHECKING = False  # not from `typing`, which would slow down `firstbad --help`
if TYPE_CHECKING:
    from firstbad.api import check, run, shrink, sweep, tests
    from firstbad.errors import FirstbadError, InputError, OutsideError
    from firstbad.result import Result

__version__ = "0.1.0"
__all__ = [
    "FirstbadError",
    "InputError",
    "OutsideError",
    "Result",
    "check",
    "run",
    "shrink",
    "sweep",
    "tests",
]


def __getattr__(name: str) -> object:
    """Import the engine when it is first used."""
    import importlib

    if name not in __all__:
        raise AttributeError(f"module 'firstbad' has no attribute {name!r}")
    home = "errors" if name.endswith("Error") else "result" if name == "Result" else "api"
    return getattr(importlib.import_module(f"firstbad.{home}"), name)
