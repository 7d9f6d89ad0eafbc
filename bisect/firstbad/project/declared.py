"""What a project's packaging says, read without running it. Requirements are still plain lines here."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.utils import canonicalize_name

from firstbad.cases.case import parse_source
from firstbad.errors import InputError
from firstbad.project.files import Files, Table, at


@dataclass
class Declared:
    name: str = ""
    requires_python: str = ""
    packaged: bool = False  # it can be built, and then its wheel says what it requires
    backend: bool = False  # it says how to build it
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)  # empty lists where only running would tell
    groups: dict[str, list[str]] = field(default_factory=dict)  # of every tool, by name
    tox: list[str] = field(default_factory=list)
    build_requires: list[str] = field(default_factory=list)
    # A name, the path or URL that replaces the index (empty for a workspace member), and when it does.
    sources: list[tuple[str, str, Marker | None]] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # the globs of a uv workspace
    excluded: list[str] = field(default_factory=list)

    def add_sources(self, table: Table) -> None:
        """From uv's table of sources, or one of Poetry's tables of dependencies."""
        for name, value in table.items():
            for source in value if isinstance(value, list) else [value]:
                if isinstance(source, dict) and (location := _location(source)) is not None:
                    marker = source.get("marker") or source.get("markers")
                    self.sources.append(
                        (canonicalize_name(name), location, Marker(marker) if marker else None)
                    )

    def sources_for(self, markers: Mapping[str, str]) -> dict[str, str]:
        environment = {**markers, "extra": ""}
        return {
            name: location
            for name, location, marker in reversed(self.sources)
            if not marker or marker.evaluate(environment)
        }

    def add_group(self, name: str, lines: list[str]) -> None:
        self.groups.setdefault(canonicalize_name(name), []).extend(lines)


def read_declared(files: Files) -> Declared:
    """Later files win, as they do for setuptools."""
    declared = Declared()
    _setup_py(files, declared)
    _setup_cfg(files, declared)
    _tox_ini(files, declared)
    try:
        _pyproject(files.toml("pyproject.toml"), declared)
    except (AttributeError, LookupError, TypeError, ValueError, ExceptionGroup) as error:
        # Any key may be of the wrong type; one guard here keeps the readers below plain.
        detail = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        raise InputError(
            f"pyproject.toml has a value of the wrong kind: {detail}.", "Correct the file."
        ) from None
    declared.name = canonicalize_name(declared.name)
    declared.extras = {canonicalize_name(name): lines for name, lines in declared.extras.items()}
    return declared


def _pyproject(pyproject: Table, declared: Declared) -> None:
    project, tool = at(pyproject, "project"), at(pyproject, "tool")
    _poetry(at(tool, "poetry"), declared)
    declared.name = project.get("name", declared.name).strip()
    declared.requires_python = project.get("requires-python", declared.requires_python).strip()
    declared.packaged |= bool(project or (declared.name and "build-system" in pyproject))
    declared.backend |= "build-system" in pyproject
    if False in (at(tool, "uv").get("package"), at(tool, "poetry").get("package-mode")):
        declared.packaged = False
    declared.dependencies += _strings(project.get("dependencies", []))
    dynamic = at(tool, "setuptools", "dynamic", "optional-dependencies")
    declared.extras |= {name: [] for name in dynamic}
    declared.extras |= {name: _strings(each) for name, each in at(project, "optional-dependencies").items()}
    groups = at(pyproject, "dependency-groups")
    for name in groups:
        declared.add_group(name, list(resolve_dependency_groups(groups, name)))
    declared.add_group("dev", _strings(at(tool, "uv").get("dev-dependencies", [])))
    for name, lines in at(tool, "pdm", "dev-dependencies").items():
        declared.add_group(name, _strings(lines))
    for name, env in at(tool, "hatch", "envs").items():
        lines = [*_strings(env.get("dependencies", [])), *_strings(env.get("extra-dependencies", []))]
        lines += [f".[{extra}]" for extra in env.get("features", [])]
        declared.add_group({"default": "dev", "hatch-test": "test"}.get(name, name), lines)
    declared.add_sources(at(tool, "uv", "sources"))
    declared.members = _strings(at(tool, "uv", "workspace").get("members", []))
    declared.excluded = _strings(at(tool, "uv", "workspace").get("exclude", []))
    declared.build_requires = _strings(at(pyproject, "build-system").get("requires", []))


def _poetry(poetry: Table, declared: Declared) -> None:
    declared.name = poetry.get("name", declared.name).strip()
    own = dict(at(poetry, "dependencies"))
    declared.requires_python = _poetry_versions(own.pop("python", "")) or declared.requires_python
    declared.dependencies += _poetry_lines(own)
    declared.extras |= {name: _strings(names) for name, names in at(poetry, "extras").items()}
    declared.add_group("dev", list(_poetry_lines(at(poetry, "dev-dependencies"))))
    for name, group in at(poetry, "group").items():
        declared.add_group(name, list(_poetry_lines(at(group, "dependencies"))))
    groups = (at(group, "dependencies") for group in at(poetry, "group").values())
    for table in (own, at(poetry, "dev-dependencies"), *groups):
        declared.add_sources(table)


def _poetry_lines(table: Table) -> Iterator[str]:
    for name, value in table.items():
        for each in value if isinstance(value, list) else [value]:
            about = {"version": each} if isinstance(each, str) else each
            if about.get("optional"):
                continue
            line = f"{name}[{','.join(about.get('extras', []))}]"
            if address := _location(about):
                line += f" @ {address} "
            else:
                line += _poetry_versions(about.get("version", ""))
            pythons = re.findall(r"([<>=!~]+)([^,]+)", _poetry_versions(about.get("python", "")))
            markers = [f"python_version {relation} '{version}'" for relation, version in pythons]
            markers += [f"({about['markers']})"] if "markers" in about else []
            yield f"{line}; {' and '.join(markers)}" if markers else line


def _poetry_versions(constraint: str) -> str:
    """Poetry's own operators in the standard's. That has no `or`, so alternatives allow everything."""
    if "|" in constraint:
        return ""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", constraint):
        if operator not in ("^", "~"):
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
            continue
        parts = [int(part) for part in re.findall(r"(?<![a-z\d])\d+", version)]
        first = next((n for n, part in enumerate(parts) if part), len(parts) - 1)
        raised = first if operator == "^" else min(1, len(parts) - 1)
        clauses += [f">={version}", "<" + ".".join(map(str, [*parts[:raised], parts[raised] + 1]))]
    return ",".join(clauses)


def _location(source: Table) -> str | None:
    """The URL or path of a source. It is empty for a workspace member, and None for an index."""
    if "git" in source:
        return git_address(source)
    if "url" in source:
        return f"{source['url']}{_subdirectory(source)}"
    path = source.get("path") or source.get("file")
    return str(path) if path else "" if source.get("workspace") else None


def git_address(source: Table) -> str:
    """The URL for a requirement, given a table with `git` and perhaps `rev`, `tag` or `branch`."""
    address = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source["git"].removeprefix("git+"))
    ref = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
    return f"git+{address}{ref}{_subdirectory(source)}"


def _subdirectory(source: Table) -> str:
    return f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""


def _setup_cfg(files: Files, declared: Declared) -> None:
    config = files.ini("setup.cfg")
    options = config.get("options", {})
    declared.name = config.get("metadata", {}).get("name", declared.name)
    declared.requires_python = options.get("python_requires", declared.requires_python)

    def lines(value: str) -> list[str]:
        return [] if value.startswith("file:") else value.split("\n")

    declared.dependencies += lines(options.get("install_requires", ""))
    declared.extras |= {name: lines(each) for name, each in config.get("options.extras_require", {}).items()}
    declared.add_group("test", lines(options.get("tests_require", "")))


def _tox_ini(files: Files, declared: Declared) -> None:
    env = files.ini("tox.ini").get("testenv", {})
    lines = env.get("deps", "").replace("{toxinidir}/", "").split("\n")
    lines += [f".[{extra}]" for extra in re.split(r"[\n,]", env.get("extras", "")) if extra.strip()]
    # What holds only for some environments, or is put together by tox, is left out.
    declared.tox = [line for line in lines if not re.search(r"^(\.\[)?[\w!,. -]+:\s|\{", line)]


def _setup_py(files: Files, declared: Declared) -> None:
    """Only literals can be read. The wheel tells the rest, given the names of the extras."""
    declared.packaged = declared.backend = "setup.py" in files.paths
    nodes = list(ast.walk(parse_source(files.text("setup.py")) or ast.Module([], [])))
    assigned = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    calls = [
        n for n in nodes if isinstance(n, ast.Call) and re.search(r"\b(setup|dict)$", ast.unparse(n.func))
    ]
    given = {keyword.arg: keyword.value for call in reversed(calls) for keyword in call.keywords}

    def literal(key: str, kind: type) -> Any:
        node = given.get(key, ast.Constant(None))
        try:
            value = ast.literal_eval(assigned.get(node.id, node) if isinstance(node, ast.Name) else node)
        except (ValueError, TypeError):
            return kind()
        return value if isinstance(value, kind) else kind()

    declared.name = literal("name", str)
    declared.requires_python = literal("python_requires", str)
    declared.dependencies += map(str, literal("install_requires", list))
    declared.add_group("test", list(map(str, literal("tests_require", list))))
    if "extras_require" in given:
        keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
        keys += [node.slice for node in nodes if isinstance(node, ast.Subscript)]
        names = [key.value for key in keys if isinstance(key, ast.Constant)] + list(given)
        declared.extras |= {name: [] for name in names if isinstance(name, str)}
        written = literal("extras_require", dict).items()
        declared.extras |= {
            str(name): list(map(str, each)) for name, each in written if isinstance(each, list)
        }


def _strings(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise TypeError(f"{value!r:.60} is not a list of requirements")
    return value
