"""`--write-patch`."""

from collections.abc import Mapping
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.errors import InputError
from firstbad.result import Patch, Result


def check_target(case: Case) -> None:
    """A mistake should not wait for the end of the search."""
    if not (name := case.settings.write_patch):
        return
    path = Path(name).expanduser()
    if case.settings.stop_at in ("release", "commit"):
        raise InputError(
            f"A patch is made from the cause, but the search stops at the {case.settings.stop_at}.",
            "Pass --stop-at cause.",
        )
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--write-patch cannot write to {name}.", "Name a file in a folder that exists.")
    if case.script and path.resolve() == (case.folder / case.script).resolve():
        raise InputError(
            "--write-patch would write over the script.", "Name another file, such as fix.patch."
        )


def write(name: str, result: Result, patches: Mapping[str, Patch]) -> str:
    """Write that of the first boundary which has one, and say what became of it."""
    patch = next(filter(None, (patches.get(each.cause.diff) for each in result.changes if each.cause)), None)
    if patch is None:
        return f"{name} was not written: no cause was proven."
    if not patch.is_text:
        return f"{name} was not written: the cause is in a binary file, which a patch cannot hold."
    try:
        Path(name).expanduser().write_bytes(patch.diff)
    except OSError as error:
        raise InputError(f"Cannot write to {name}: {error.strerror}.", "Name another file.") from None
    return f"Wrote {name}. It cures {patch.cures}: in its site-packages, run patch -p1 < {Path(name).name}"
