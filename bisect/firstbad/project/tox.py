"""What tox installs in all of a project's test environments."""

import re
from collections import Counter
from dataclasses import dataclass, field

from firstbad.errors import InputError
from firstbad.pinned.entries import NAME
from firstbad.project.files import Files, Table, at

_CONDITIONAL = re.compile(r"([\w!,.{} -]+):\s+(.*)")
_ROOT = re.compile(r"\{(toxinidir|tox_root)\}(/|\{/\})?")


@dataclass(frozen=True)
class Tox:
    deps: list[str] = field(default_factory=list)  # with its extras, as in `.[test]`
    groups: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # some of them may install more


def read_tox(files: Files) -> Tox:
    """Read tox's settings.

    Settings that tox itself could not read say nothing, since the tests may be run without it.
    """
    try:
        settings = _settings(files)
    except (InputError, AttributeError, TypeError):
        return Tox()

    def names(key: str) -> list[str]:
        return [name for line in _for_all(settings.get(key, [])) for name in re.findall(NAME, line)]

    return Tox(
        [*_for_all(settings.get("deps", [])), *(f".[{extra}]" for extra in names("extras"))],
        names("dependency_groups"),
        [*settings.get("commands_pre", []), *settings.get("commands", [])],
    )


def _settings(files: Files) -> dict[str, list[str]]:
    """The lines of each setting, from the first file in tox's own order."""
    in_pyproject = at(files.toml("pyproject.toml"), "tool", "tox")
    legacy = Files({"tox.ini"}, lambda _: in_pyproject.get("legacy_tox_ini", ""))
    for config in (files.ini("tox.ini"), files.ini("setup.cfg"), legacy.ini("tox.ini")):
        if "testenv" in config:
            return {key: _substituted(text, config).split("\n") for key, text in config["testenv"].items()}
    table: Table = at(in_pyproject or files.toml("tox.toml"), "env_run_base")
    return {
        key: [" ".join(map(str, item)) if isinstance(item, list) else str(item) for item in items]
        for key, items in table.items()
        if isinstance(items, list)
    }


def _substituted(text: str, config: dict[str, dict[str, str]]) -> str:
    return re.sub(r"\{\[([^]]+)\](\w+)\}", lambda found: config.get(found[1], {}).get(found[2], ""), text)


def _for_all(lines: list[str]) -> list[str]:
    """Return the lines that hold with no factor, and each package of which the factors choose a version."""
    kept, varied = [], Counter[str]()
    for line in (_ROOT.sub("./", line.strip()) for line in lines):
        if not (found := _CONDITIONAL.fullmatch(line)):
            kept.append(line)
        elif all(factor.startswith("!") for factor in re.split(r"[-,]\s*", found[1])):
            kept.append(found[2])
        elif "py" not in found[1]:
            varied.update(re.findall(rf"^({NAME})\s*[<>=~]", found[2].lower()))
    return [line for line in kept if "{" not in line] + [name for name, n in varied.items() if n > 1]
