"""Putting a suite's exclusions to use: as a constraints file, or in the project's own requirements."""

from dataclasses import replace
from pathlib import Path

from firstbad.errors import InputError
from firstbad.groups import Green, Suite
from firstbad.project.editing import plan_fix
from firstbad.system.files import write_whole
from firstbad.versions.requirements import name_of, without

_HEADER = "# Written by firstbad tests."


def check_constraints_file(path: Path) -> None:
    """Check where the constraints go, so that a mistake is reported before the search."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"--write-constraints cannot write to {path}.", "Name a file in a folder that exists."
        )
    if path.is_file() and path.stat().st_size and not path.read_bytes().startswith(_HEADER.encode()):
        raise InputError(
            f"{path} exists, and firstbad did not write it.", "Give --write-constraints another name."
        )


def write_constraints(path: Path, suite: Suite) -> str:
    """Write the exclusions for `pip install -c`, and return a sentence that says what was done."""
    green = suite.green
    if green is None and (suite.groups or suite.is_unfinished):
        return f"{path} was not written: no exclusion was shown to help."
    lines = [f"{_HEADER} The suite needs no exclusion."]
    if green:
        red = f", and {len(green.still_red):,} failed" * bool(green.still_red)
        lines = [f"{_HEADER} With these, {green.passed:,} tests passed on Python {green.python}{red}."]
        lines += (f"# Nothing requires {name}, so install it too." for name in green.missing)
        lines += green.requirements
    try:
        write_whole(path.resolve(), "".join(f"{line}\n" for line in lines))
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.", "Name another file.") from None
    return f"Wrote {path}."


def with_fix(green: Green, folder: Path, *, write: bool) -> Green:
    """Return it with the edit that puts the exclusions into the project, or with the reason against one."""
    requirements = (*without(green.requirements, map(name_of, green.replaced_pins)), *green.replaced_pins)
    try:
        fix = plan_fix(folder, requirements, green.for_tests, green.python)
        if write:
            fix.write()
    except InputError as error:
        return replace(green, refusal=error.cause)
    return replace(green, diff=fix.diff, fixed=write, notes=fix.notes)
