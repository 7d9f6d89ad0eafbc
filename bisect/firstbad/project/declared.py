"""What a project's packaging says, read without running it. Requirements are still plain lines here."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from firstbad.errors import InputError
from firstbad.project.files import Files, Table, at
from firstbad.project.poetry import location, requirement_lines, specifiers
from firstbad.project.setup_py import SetupPy
from firstbad.project.tox import Tox, read_tox


@dataclass
class Declared:
    name: str = ""
    requires_python: str = ""
    packaged: bool = False  # it can be built, and then its wheel says what it requires
    backend: bool = False  # it says how to build it
    by_setup_py: bool = False  # so its `dependencies` may be only some of them
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)  # empty lists where only running would tell
    groups: dict[str, list[str]] = field(default_factory=dict)  # of every tool, by name
    includes: dict[str, list[str]] = field(default_factory=dict)  # the groups within a group
    tox: Tox = field(default_factory=Tox)
    build_requires: list[str] = field(default_factory=list)
    # A name, the path or URL that replaces the index (empty for a workspace member), and when it does.
    sources: list[tuple[str, str, Marker | None]] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # the globs of a uv workspace
    excluded: list[str] = field(default_factory=list)

    def add_sources(self, table: Table) -> None:
        """Add the sources in uv's table of sources, or in one of Poetry's tables of dependencies."""
        for name, value in table.items():
            for source in value if isinstance(value, list) else [value]:
                if isinstance(source, dict) and (place := location(source)) is not None:
                    marker = source.get("marker") or source.get("markers")
                    self.sources.append((canonicalize_name(name), place, Marker(marker) if marker else None))

    def sources_for(self, markers: Mapping[str, str]) -> dict[str, str]:
        environment = {**markers, "extra": ""}
        return {
            name: place
            for name, place, marker in reversed(self.sources)
            if not marker or marker.evaluate(environment)
        }

    def add_group(self, name: str, lines: list[str], includes: Iterable[str] = ()) -> None:
        self.groups.setdefault(canonicalize_name(name), []).extend(lines)
        self.includes.setdefault(canonicalize_name(name), []).extend(map(canonicalize_name, includes))

    def group(self, name: str) -> list[str]:
        """Return a group's lines, with those of the groups that it includes."""
        names: list[str] = [canonicalize_name(name)]
        for reached in names:
            names += (other for other in self.includes.get(reached, ()) if other not in names)
        return [line for reached in names for line in self.groups.get(reached, ())]


def read_declared(files: Files) -> Declared:
    """Read what a project's packaging files declare. Later files win, as they do for setuptools."""
    declared = Declared()
    _setup_py(files, declared)
    _setup_cfg(files, declared)
    for path, read in (("Pipfile", _pipfile), ("hatch.toml", _hatch), ("pyproject.toml", _pyproject)):
        try:
            read(files.toml(path), declared)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Any key may be of the wrong type; one guard here keeps the readers below plain.
            raise InputError(f"{path} has a value of the wrong kind: {error}.", "Correct the file.") from None
    declared.tox = read_tox(files)
    declared.name = canonicalize_name(declared.name)
    declared.extras = {canonicalize_name(name): lines for name, lines in declared.extras.items()}
    return declared


def _pyproject(pyproject: Table, declared: Declared) -> None:
    project, tool = at(pyproject, "project"), at(pyproject, "tool")
    _poetry(at(tool, "poetry"), declared)
    _flit(at(tool, "flit", "metadata"), declared)
    _hatch(at(tool, "hatch"), declared)
    declared.name = project.get("name", declared.name).strip()
    declared.requires_python = project.get("requires-python", declared.requires_python).strip()
    declared.packaged |= bool(project or (declared.name and "build-system" in pyproject))
    declared.backend |= "build-system" in pyproject
    declared.by_setup_py &= not (project or at(tool, "poetry"))
    if False in (at(tool, "uv").get("package"), at(tool, "poetry").get("package-mode")):
        declared.packaged = False
    dynamic = at(tool, "setuptools", "dynamic")
    declared.dependencies += [
        *_strings(project.get("dependencies", [])),
        *_files(at(dynamic, "dependencies")),
    ]
    declared.extras |= {name: _files(table) for name, table in at(dynamic, "optional-dependencies").items()}
    declared.extras |= {name: _lines(extra) for name, extra in at(project, "optional-dependencies").items()}
    for name, group in at(pyproject, "dependency-groups").items():
        includes = [item for item in _items(group) if isinstance(item, dict) and "include-group" in item]
        lines = _lines([item for item in _items(group) if item not in includes])
        declared.add_group(name, lines, (str(item["include-group"]) for item in includes))
    declared.add_group("dev", _lines(at(tool, "uv").get("dev-dependencies", [])))
    declared.add_group("dev", _lines(at(tool, "rye").get("dev-dependencies", [])))
    for name, group in at(tool, "pdm", "dev-dependencies").items():
        declared.add_group(name, _lines(group))
    declared.add_sources(at(tool, "uv", "sources"))
    declared.members = _strings(at(tool, "uv", "workspace").get("members", []))
    declared.excluded = _strings(at(tool, "uv", "workspace").get("exclude", []))
    declared.build_requires = _strings(at(pyproject, "build-system").get("requires", []))


def _poetry(poetry: Table, declared: Declared) -> None:
    declared.name = poetry.get("name", declared.name).strip()
    own = dict(at(poetry, "dependencies"))
    declared.requires_python = specifiers(own.pop("python", "")) or declared.requires_python
    declared.dependencies += requirement_lines(own)
    declared.extras |= {name: _lines(names) for name, names in at(poetry, "extras").items()}
    declared.add_sources(own)
    for name, group in [
        ("dev", {"dependencies": at(poetry, "dev-dependencies")}),
        *at(poetry, "group").items(),
    ]:
        table = at(group, "dependencies")
        declared.add_group(name, list(requirement_lines(table)), _lines(group.get("include-groups", [])))
        declared.add_sources(table)


def _pipfile(pipfile: Table, declared: Declared) -> None:
    """Read a Pipfile. Its packages are the project's requirements file, whatever the packaging says."""
    for category in pipfile.keys() - {"source", "requires", "scripts", "pipenv"}:
        table = at(pipfile, category)
        itself = [name for name in table if isinstance(table[name], dict) and table[name].get("path") == "."]
        lines = [*requirement_lines({name: table[name] for name in table if name not in itself})]
        lines += (f".[{','.join(table[name].get('extras', []))}]" for name in itself)
        declared.add_group(category.removesuffix("-packages"), lines)


def _flit(metadata: Table, declared: Declared) -> None:
    """Read the table that flit had before there was a standard one."""
    declared.name = metadata.get("dist-name") or metadata.get("module", declared.name)
    declared.dependencies += _lines(metadata.get("requires", []))
    declared.extras |= {name: _lines(extra) for name, extra in at(metadata, "requires-extra").items()}


def _hatch(hatch: Table, declared: Declared) -> None:
    def group_of(env: str) -> str:
        return {"default": "dev", "hatch-test": "test"}.get(env, env)

    for name, env in at(hatch, "envs").items():
        lines = [*_lines(env.get("dependencies", [])), *_lines(env.get("extra-dependencies", []))]
        lines += [f".[{extra}]" for extra in _lines(env.get("features", []))]
        lines += ["pytest", "pytest-mock", "pytest-rerunfailures"] * (name == "hatch-test")
        includes = _lines(env.get("dependency-groups", []))
        template = env.get("template", "default")
        if "dependencies" not in env and name != "hatch-test" and template in at(hatch, "envs"):
            includes.append(group_of(template))
        declared.add_group(group_of(name), lines, includes)


def _setup_cfg(files: Files, declared: Declared) -> None:
    config = files.ini("setup.cfg")
    options = config.get("options", {})
    declared.name = config.get("metadata", {}).get("name", declared.name)
    declared.requires_python = options.get("python_requires", declared.requires_python)

    def lines(value: str) -> list[str]:
        if value.startswith("file:"):
            return [f"-r {path}" for path in re.findall(r"[^\s,]+", value.removeprefix("file:"))]
        return value.split("\n") if value else []

    declared.dependencies += lines(options.get("install_requires", ""))
    extras = config.get("extras", {}) | config.get("options.extras_require", {})  # the first is pbr's
    declared.extras |= {name: lines(extra) for name, extra in extras.items()}
    declared.add_group("test", lines(options.get("tests_require", "")))


def _setup_py(files: Files, declared: Declared) -> None:
    declared.packaged = declared.backend = declared.by_setup_py = "setup.py" in files.paths
    setup = SetupPy(files)
    declared.name = setup.text("name")
    declared.requires_python = setup.text("python_requires")
    declared.dependencies += setup.requirements("install_requires")
    declared.add_group("test", setup.requirements("tests_require"))
    declared.extras |= setup.extras()


def _files(table: Table) -> list[str]:
    return [f"-r {path}" for path in _lines(table.get("file", []))]


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _lines(value: object) -> list[str]:
    """Return a list's entries as text.

    Whatever is wrong with an entry shows only if the tests need its list.
    """
    return [item if isinstance(item, str) else f"<{item!r:.60}>" for item in _items(value)]


def _strings(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise TypeError(f"{value!r:.60} is not a list of requirements")
    return value
