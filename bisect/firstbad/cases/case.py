"""A case: a script, a notebook or a command, and its settings."""

import ast
import difflib
import re
import tomllib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from firstbad.cases.settings import Settings, parse_options
from firstbad.cases.text import read_source
from firstbad.errors import InputError
from firstbad.system.redact import is_secret, remember, remember_url

# Users name these relative to the header's folder in a header, and to their own folder elsewhere.
_PATH_OPTIONS = ("repo", "patch", "good", "bad")
_HEADER_KEYS = ("dependencies", "requires-python", "tool")
_RELEASE = re.compile(r"v?\d+(\.\w+)+")
_UNQUOTED = re.compile(r"""^[^"']+""")


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path  # what lies here, the script can read
    settings: Settings
    script: str | None = None  # its file name in `folder`
    source: str = ""  # Python, for a notebook too
    command: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()  # the header's, then `--with`
    requires_python: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)  # the settings given outside the header

    @property
    def title(self) -> str:
        tree = parse_source(self.source)
        return ((tree and ast.get_docstring(tree)) or "").partition("\n")[0].strip()

    def folder_of(self, option: str) -> Path:
        """The folder that a relative path in this option starts from."""
        assert option in _PATH_OPTIONS
        return Path.cwd() if option in self.overrides else self.folder


def load_case(script: Path | None, command: Sequence[str], options: Mapping[str, Any]) -> Case:
    """Read a script's header, if it has one, and lay `options` over it."""
    return _hide_secrets(_load(script, command, options))


def _load(script: Path | None, command: Sequence[str], options: Mapping[str, Any]) -> Case:
    overrides = parse_options(options, "--{}")
    if bool(script) == bool(command):
        raise InputError(
            "There is both a script and a command." if script else "There is nothing to run.",
            "Give either a script (firstbad run repro.py) or a command (firstbad run -- pytest -x).",
        )
    if script is None:
        settings = _checked(Settings(**overrides))
        name = re.sub(r"[^\w.]+", "-", " ".join([settings.package or "", *command])).strip("-.")[:60]
        return Case(
            name or "command", Path.cwd(), settings, None, "", tuple(command), settings.with_, "", overrides
        )
    if script.stem in ("results", "") or not script.name:
        raise InputError(f"{script} cannot name a case.", "Give a Python file, not named results.py.")
    if script.suffix.lower() == ".ipynb":
        return _load_notebook(script, overrides)
    return _load_script(script, read_source(script), overrides)


def _load_notebook(path: Path, overrides: dict[str, Any]) -> Case:
    """Its `pip install` lines stand in for a header. They add to a host's packages, so imports count too."""
    from firstbad.cases.imports import imported_packages
    from firstbad.cases.notebook import not_among, read_notebook
    from firstbad.versions.requirements import exact_version, name_of

    notebook = read_notebook(path)
    case = _load_script(path, notebook.source, overrides)
    installed = _latest_wins([[line] for line in notebook.requirements])
    stated = _latest_wins([installed, case.dependencies])
    settings = replace(case.settings, index=case.settings.index or notebook.indexes)
    releases = all(_RELEASE.fullmatch(end) for end in (settings.good, settings.bad) if end)
    if len(installed) == 1 and exact_version(installed[0]) and releases and not settings.package:
        # A reporter who installs one release of one package is pointing at it.
        settings = replace(settings, package=name_of(installed[0]))
    guessed = not_among(imported_packages(case), map(name_of, stated))
    return replace(case, settings=settings, dependencies=(*stated, *guessed))


def _load_script(script: Path, source: str, overrides: dict[str, Any]) -> Case:
    if not source.strip():
        raise InputError(f"{script} is empty.", "Write in it the code that fails.")
    header = _read_header(source, script)
    table = header.get("tool", {}).get("firstbad", {})
    declared = parse_options(table, f"In {_literal(script)}, the key {{}}")
    settings = _checked(Settings(**declared | overrides))
    listed = parse_options({"with": header.get("dependencies")}, f"In {_literal(script)}, dependencies")
    layers = (listed.get("with_", ()), declared.get("with_", ()), overrides.get("with_", ()))
    return Case(
        name=script.stem,
        folder=script.absolute().parent,
        settings=settings,
        script=script.name,
        source=source,
        dependencies=_latest_wins(layers),
        requires_python=_requires_python(header, script),
        overrides=overrides,
    )


def parse_source(source: str) -> ast.Module | None:
    """The syntax tree of other people's code, or None if this Python cannot read it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _read_header(source: str, script: Path) -> dict[str, Any]:
    """The TOML in a PEP 723 `script` block; empty for a plain script."""
    lines = [line.rstrip() for line in source.split("\n")]
    starts = [n for n, line in enumerate(lines) if re.fullmatch(r"\s*#\s*///\s*script", line, re.IGNORECASE)]
    if not starts:
        if any(re.fullmatch(r"\s*#\s*\[tool\.firstbad\]", line) for line in lines):
            raise InputError(f"{script} has settings but no header.", "Open it with the line '# /// script'.")
        return {}
    if len(starts) > 1:
        raise InputError(f"{script} has a second header on line {starts[1] + 1}.", "Keep only one.")
    toml = [""] * (starts[0] + 1)  # padded, so that TOML errors name the script's own line numbers
    for line in lines[starts[0] + 1 :]:
        if re.fullmatch(r"\s*#\s*///", line):
            return _parse_header("\n".join(toml), script)
        if line and not line.lstrip().startswith("#"):
            break
        # Text copied from a web page may have no-break spaces, which TOML allows only within quotes.
        spaced = _UNQUOTED.sub(lambda found: found[0].replace("\xa0", " "), line.lstrip()[1:])
        toml.append(spaced.removeprefix(" "))
    raise InputError(
        f"The header of {script} is never closed.",
        "Start each of its lines with '#', and end it with '# ///'.",
    )


def _parse_header(toml: str, script: Path) -> dict[str, Any]:
    try:
        header = tomllib.loads(toml, parse_float=str)  # as text, or the version 1.10 would become 1.1
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The header of {script} is not valid TOML: {error}.",
            'Put text in straight quotes, as in bad = "0.7.1".',
        ) from None
    tool = header.get("tool", {})
    if not isinstance(tool, dict) or not isinstance(tool.get("firstbad", {}), dict):
        raise InputError(f"In {script}, tool.firstbad is not a table.", "Write it as [tool.firstbad].")
    if stray := sorted(header.keys() - _HEADER_KEYS):
        close = difflib.get_close_matches(stray[0].lower(), _HEADER_KEYS, n=1, cutoff=0.7)
        raise InputError(
            f"In {script}, the key {stray[0]} is out of place.",
            f"Did you mean {close[0]}?"
            if close
            else "A header takes dependencies and requires-python; options go below [tool.firstbad].",
        )
    if misspelt := [
        n for n in tool if n != "firstbad" and difflib.get_close_matches(n.lower(), ["firstbad"], cutoff=0.75)
    ]:
        raise InputError(f"In {script}, [tool.{misspelt[0]}] is not read.", "Did you mean [tool.firstbad]?")
    return header


def _requires_python(header: dict[str, Any], script: Path) -> str:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    wanted = str(header.get("requires-python", ""))
    try:
        return str(SpecifierSet(wanted))
    except InvalidSpecifier:
        raise InputError(
            f"In {script}, requires-python cannot be {wanted!r}.", 'Write it as ">=3.9".'
        ) from None


def _latest_wins(layers: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """`--with torch==2.0.1` replaces the header's torch, instead of conflicting with it."""
    from firstbad.versions.requirements import name_of

    kept: list[str] = []
    for layer in layers:
        replaced = set(map(name_of, layer))
        kept = [*(line for line in kept if name_of(line) not in replaced), *layer]
    return tuple(kept)


def _hide_secrets(case: Case) -> Case:
    for name, _, value in (entry.partition("=") for entry in case.settings.env):
        remember(value if is_secret(name) else None)
    for url in re.findall(r"[\w+]+://\S+", " ".join([*case.dependencies, *case.settings.env, *case.command])):
        remember_url(url)
    return case


def _checked(settings: Settings) -> Settings:
    if settings.metric and (settings.flaky or settings.match):
        raise InputError("--metric searches a number, not a failure.", "Leave out --flaky and --match.")
    if settings.compare and (settings.metric or settings.match or settings.flaky):
        raise InputError("--compare searches a change of output.", "Leave out --metric, --match and --flaky.")
    if settings.compare and not settings.good:
        raise InputError("--compare needs a good end to compare with.", "Add --good.")
    if not settings.compare and (settings.rtol, settings.atol) != (None, None):
        raise InputError("--rtol and --atol say how far outputs may differ.", "Add --compare.")
    if settings.metric and not settings.good:
        raise InputError("--metric needs a good end to compare with.", "Add --good.")
    if settings.good is not None and settings.good == settings.bad:
        raise InputError(f"Both ends are {settings.good}.", "Give two different ends, or only --bad.")
    if settings.resource and not settings.scheduler:
        raise InputError("--resource applies to a cluster.", "Add --scheduler, or leave it out.")
    return settings


def _literal(script: Path) -> str:
    return str(script).replace("{", "{{").replace("}", "}}")
