"""From requirements to pins, moving as few of the held ones as possible."""

import re
from collections.abc import Sequence
from dataclasses import replace

from firstbad.envs.pythons import find_python
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.envs.uv import Uv
from firstbad.errors import OutsideError
from firstbad.requirements import Pins, exact_version, name_of, pinned


def resolve(recipe: Recipe, uv: Uv, declared: Sequence[str] = ()) -> Recipe:
    """The exact recipe. `declared` is what a commit's own wheel requires."""
    wanted, excluded = list(recipe.requirements), recipe.package
    if isinstance(recipe.source, Release) and not recipe.no_deps:
        extras = f"[{','.join(recipe.extras)}]" if recipe.extras else ""
        wanted.append(f"{recipe.package}{extras}=={recipe.source.version}")
        excluded = None
    elif not recipe.no_deps:
        wanted += declared
    if not wanted:
        return replace(recipe, pins=_kept(recipe), exact=True)
    if recipe.pins:
        # Without the index, uv passes over what it has not seen. That is harmless only if nothing moved.
        try:
            quick = _compile(recipe, wanted, excluded, uv, offline=True)
            if quick.pins.items() <= recipe.pins.items():
                return quick
        except (Untestable, OutsideError):
            pass
    return _compile(recipe, wanted, excluded, uv, offline=False)


def _compile(recipe: Recipe, wanted: list[str], excluded: str | None, uv: Uv, *, offline: bool) -> Recipe:
    with uv.cache.scratch() as folder:
        (folder / "in.txt").write_text("\n".join(wanted), "utf-8")
        (folder / "out.txt").write_text("\n".join(pinned(recipe.pins)), "utf-8")  # uv prefers what is there
        arguments = ["--python", str(find_python(recipe.python, uv))]
        if excluded:
            (folder / "excluded.txt").write_text(excluded, "utf-8")
            arguments += ["--excludes", "excluded.txt"]
        if recipe.as_of:
            arguments += ["--exclude-newer", recipe.as_of]
            # The cutoff acts on files, and some wheels are uploaded long after their release.
            for name in sorted({name_of(line) for line in wanted if exact_version(line)}):
                arguments += ["--exclude-newer-package", f"{name}=false"]
        style = ["--quiet", "--no-header", "--annotation-style", "line", "--no-sources"]
        uv(
            "pip",
            "compile",
            "--directory",
            folder,
            "in.txt",
            "-o",
            "out.txt",
            *style,
            *arguments,
            offline=offline,
        )
        lines = (folder / "out.txt").read_text("utf-8").splitlines()
    pins, required_by = {}, {}
    for line in lines:
        if found := re.fullmatch(r"([\w.-]+)(?:==| (?=@))(.+?)(?:\s+# via (.*))?", line.strip()):
            pins[found[1]] = found[2]
            required_by[found[1]] = tuple(n for n in (found[3] or "").split(", ") if n and n[0] != "-")
    pins.pop(recipe.package or "", None)
    return replace(recipe, pins=_kept(recipe) | pins, required_by=required_by, exact=True)


def _kept(recipe: Recipe) -> Pins:
    return recipe.pins if recipe.keep_pins else {}
