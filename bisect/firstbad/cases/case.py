"""A case: a script, a notebook or a command, and its settings."""

import ast
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from firstbad.cases.header import read_header
from firstbad.cases.settings import Settings, parse_options
from firstbad.cases.text import read_source
from firstbad.errors import InputError
from firstbad.system import credentials, syntax
from firstbad.system.redact import redact, remember

# Users name these relative to the header's folder in a header, and to their own folder elsewhere.
_PATH_OPTIONS = ("repo", "patch", "good", "bad", "prepare")
_RELEASE = re.compile(r"v?\d+(\.\w+)+")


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
    complete: bool = False  # its header lists its dependencies, so none is guessed from an import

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


def read_prepare_script(case: Case) -> tuple[str, str]:
    """Return the name and the source of the script that `--prepare` names."""
    path = case.folder_of("prepare") / os.path.expanduser(case.settings.prepare or "")  # noqa: PTH111
    source = read_source(path)
    remember(*credentials.in_settings(source), *credentials.in_files_named(source, case.folder))
    return path.name, source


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
    """Load a notebook as a case.

    Its `pip install` lines stand in for a header. They add to a host's packages, so imports count too.
    """
    from firstbad.cases.notebook import read_notebook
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
    return replace(case, settings=settings, dependencies=stated)


def _load_script(script: Path, source: str, overrides: dict[str, Any]) -> Case:
    if not source.strip():
        raise InputError(f"{script} is empty.", "Write in it the code that fails.")
    header = read_header(source, script)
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
        complete=bool(listed.get("with_")),
    )


def parse_source(source: str) -> ast.Module | None:
    """The syntax tree of other people's code, or None if this Python cannot read it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return syntax.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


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
    """Merge layers of requirements.

    `--with torch==2.0.1` replaces the header's torch, instead of conflicting with it.
    """
    from firstbad.versions.requirements import name_of

    kept: list[str] = []
    for layer in layers:
        replaced = set(map(name_of, layer))
        kept = [*(line for line in kept if name_of(line) not in replaced), *layer]
    return tuple(kept)


def _hide_secrets(case: Case) -> Case:
    for name, _, value in (entry.partition("=") for entry in case.settings.env):
        remember(*credentials.in_variable(name, value))
    remember(*credentials.in_text(" ".join([*case.dependencies, *case.command])))
    remember(*credentials.in_settings(case.source), *credentials.near(case.folder))
    remember(*credentials.in_files_named(" ".join([case.source, *case.command]), case.folder))
    return replace(case, name=redact(case.name).replace("***", "secret")) if case.command else case


def _checked(settings: Settings) -> Settings:
    if settings.metric and (settings.flaky or settings.match):
        raise InputError("--metric searches a number, not a failure.", "Leave out --flaky and --match.")
    if settings.compare and (settings.metric or settings.match or settings.flaky):
        raise InputError("--compare searches a change of output.", "Leave out --metric, --match and --flaky.")
    if settings.compare and not settings.good:
        raise InputError("--compare needs a good end to compare with.", "Add --good.")
    if not settings.compare and (settings.rtol, settings.atol) != (None, None):
        raise InputError("--rtol and --atol say how far outputs may differ.", "Add --compare.")
    if settings.good is not None and settings.good == settings.bad:
        raise InputError(f"Both ends are {settings.good}.", "Give two different ends, or only --bad.")
    if settings.resource and not settings.scheduler:
        raise InputError("--resource applies to a cluster.", "Add --scheduler, or leave it out.")
    return settings


def _literal(script: Path) -> str:
    return str(script).replace("{", "{{").replace("}", "}}")
