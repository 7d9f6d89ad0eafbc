"""`--write-patch` and `--write-repro`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from firstbad.cases.case import Case
from firstbad.errors import InputError
from firstbad.result import Change, Patch, Result

_SITE_PACKAGES = '''"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"'''


def check_target(case: Case) -> None:
    """Check where the patch and the repro go, so that a mistake is reported before the search."""
    settings = case.settings
    for noun, name in (("patch", settings.write_patch), ("repro", settings.write_repro)):
        if not name:
            continue
        path, example = Path(name).expanduser(), "fix.patch" if noun == "patch" else "operator_call.py"
        if settings.stop_at in ("release", "commit"):
            raise InputError(
                f"A {noun} is made from the cause, but the search stops at the {settings.stop_at}.",
                "Pass --stop-at cause.",
            )
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(
                f"--write-{noun} cannot write to {name}.", "Name a file in a folder that exists."
            )
        if case.script and path.resolve() == (case.folder / case.script).resolve():
            raise InputError(
                f"--write-{noun} would write over the script.", f"Name another file, such as {example}."
            )


def write(name: str, changes: Sequence[Change], patches: Mapping[str, Patch]) -> str:
    """Write that of the first boundary which has one, and say what became of it."""
    cause = next((change.cause for change in changes if change.cause and change.cause.diff in patches), None)
    if cause is None:
        return f"{name} was not written: no cause was proven."
    patch, path = patches[cause.diff], Path(name).expanduser().absolute()
    if not patch.is_text:
        return (
            f"{name} was not written: the cause is in a binary file or a program, which a patch cannot hold."
        )
    _save(name, patch.diff)
    caveat = ", as a workaround" if cause.brings_failure is False else ""
    needs = f"install {' '.join(cause.requires)} and " if cause.requires else ""
    return (
        f"Wrote {name}. It cures {patch.cures}{caveat}. In that environment, {needs}run:\n"
        f"  patch -p1 -d {_SITE_PACKAGES} < {shlex.quote(str(path))}"
    )


def write_repro(name: str, result: Result, repros: Mapping[str, str]) -> str:
    """Write that of the first boundary which has one, and say what became of it."""
    operators = (change.cause.operator for change in result.changes if change.cause)
    source = next(filter(None, (repros.get(operator.repro) for operator in operators if operator)), None)
    if source is None:
        return f"{name} was not written: no operator was shown to differ or to raise."
    _save(name, source.encode())
    return f"Wrote {name}. It was run on both sides."


def _save(name: str, content: bytes) -> None:
    try:
        Path(name).expanduser().write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write to {name}: {error.strerror}.", "Name another file.") from None
