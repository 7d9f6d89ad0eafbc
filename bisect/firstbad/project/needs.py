"""What must be installed for a project's tests to run, and which versions the project holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from firstbad.project.declared import Declared, read_declared
from firstbad.project.files import Files
from firstbad.project.lines import Listed, PathLine, local_path
from firstbad.versions.requirements import Pins, exact_version, markers_for

LOCKS = ("uv.lock", "pylock.toml", "poetry.lock", "pdm.lock", "Pipfile.lock")
# Groups, extras and files for tests go by these names. The second kind counts if the first lacks pytest.
_PURPOSES = ("tests?|testing|pytest|unit-?tests?", "dev|devel|develop|development|local")
_MAIN = "base|main|common|default|prod|production|runtime|requirements"


@dataclass(frozen=True)
class Chosen:
    """What is installed besides the lists that are named for tests. A commit may lack any of it."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    def __or__(self, other: "Chosen") -> "Chosen":
        return Chosen(
            self.extras + other.extras, self.groups + other.groups, self.requirements + other.requirements
        )

    def __bool__(self) -> bool:
        return bool(self.extras or self.groups or self.requirements)


NOTHING_MORE = Chosen()


@dataclass(frozen=True)
class Needs:
    requirements: tuple[str, ...]  # besides what the project's wheel declares; `==` has gone into `pins`
    extras: tuple[str, ...] = ()
    pins: Pins = field(default_factory=dict)  # from requirements files; a lock file has more
    lock: str | None = None
    skipped: tuple[str, ...] = ()  # entries that cannot be followed
    has_pytest: bool = True  # whether the project asks for it; it is among the requirements either way
    paths: tuple[PathLine, ...] = ()  # the folders and files among the requirements


def read_needs(files: Files, python: str, *, built: bool, chosen: Chosen = NOTHING_MORE) -> Needs:
    """Read what a project's tests need.

    Unless the project is `built`, no wheel says what it requires, so its packaging must.
    """
    declared, listed = read_declared(files), Listed()
    main = _main(files, declared)
    listed.include("constraints.txt", files, constraint=True)
    # A wheel whose name cannot be told beforehand may go unused.
    if not (built and declared.name):
        listed.add(declared.dependencies, "pyproject.toml", files)
    for purpose in _PURPOSES:
        if not _may_have_pytest(listed, declared):
            _add_purpose(purpose, listed, declared, files)
    # Beside a list of its own for the tests, tox's versions are those of one cell of a matrix.
    has_list, count = (
        _may_have_pytest(listed, declared) or _may_have_pytest(main, declared),
        len(listed.requirements),
    )
    listed.add(declared.tox.deps, "tox.ini", files)
    for requirement in listed.requirements[count:] if has_list else ():
        requirement.specifier = SpecifierSet()
    for group in (*declared.tox.groups, *chosen.groups):
        listed.add(declared.group(group), "pyproject.toml", files)
    listed.add(chosen.requirements, "", files).extras += chosen.extras
    _expand_extras(listed, declared, files)
    # Beside a pyproject.toml that covers the tests, a requirements.txt is often for something else.
    is_main = not (built and declared.name) or declared.by_setup_py or "Pipfile" in files.paths
    if is_main or not _may_have_pytest(listed, declared):
        listed.requirements += main.requirements
        listed.extras += main.extras
        listed.paths += main.paths
        listed.skipped += main.skipped
    _expand_extras(listed, declared, files)
    wanted = [
        requirement
        for requirement in _applying(listed.requirements, python)
        if _name(requirement) != declared.name
    ]
    limits = _applying([*main.constraints, *main.requirements, *listed.constraints], python)
    names = {*map(_name, wanted), *map(_name, Listed().add(declared.dependencies, "", files).requirements)}
    wanted += [
        requirement for requirement in _applying(listed.constraints, python) if _name(requirement) in names
    ]
    sources = declared.sources_for(markers_for(python))
    urls = {name: url for name, url in sources.items() if local_path(url) is None}
    lines = [*map(_loose, wanted), *(f"{name} @ {url}" for name, url in urls.items() if name in names)]
    return Needs(
        requirements=tuple(dict.fromkeys([*lines, "pytest"])),
        extras=tuple(sorted(set(listed.extras))) if built else (),
        pins={
            _name(requirement): version
            for requirement in [*limits, *wanted]
            if (version := exact_version(str(requirement)))
        },
        lock=next((path for path in LOCKS if _counts(path, files)), None),
        skipped=tuple(dict.fromkeys(listed.skipped)),
        has_pytest="pytest" in names or _may_have_pytest(listed, declared),
        paths=tuple(listed.paths),
    )


def runtime_requirements(files: Files, declared: Declared, python: str) -> set[str]:
    """The names of the packages that the project's code needs: by its packaging, or else by its files."""
    listed = Listed() if declared.packaged else _main(files, declared)
    listed.add(declared.dependencies, "", files)
    return set(map(_name, _applying(listed.requirements, python))) - {declared.name}


def locked_repositories(files: Files, lock: str) -> Pins:
    """The packages that a lock file takes from git, each at its commit."""
    table, pins = {} if lock.endswith("Pipfile.lock") else files.toml(lock), {}
    for package in table.get("package") or table.get("packages") or ():
        match package:
            case {"source": {"git": str(url)}}:
                address, commit = re.split(r"[?#]", url)[0], url.rpartition("#")[2]
                within = "".join(re.findall(r"subdirectory=([^&#]+)", url))
            case {
                "source": {"type": "git", "url": str(address), "resolved_reference": str(commit)} as source
            }:
                within = source.get("subdirectory", "")
            case {"vcs": {"type": "git", "url": str(address), "commit-id": str(commit)} as source}:
                within = source.get("subdirectory", "")
            case {"git": str(address), "revision": str(commit)}:
                within = package.get("subdirectory", "")
            case _:
                continue
        pins[package["name"]] = f"@ git+{address}@{commit}" + (within and f"#subdirectory={within}")
    return {canonicalize_name(name): pin for name, pin in pins.items()}


def stated_python(files: Files) -> str | None:
    """The X.Y in `.python-version`, or else in a Pipfile."""
    found = re.search(r"(?m)^(?:c?python[@-]?)?(3\.\d+)", files.text(".python-version"))
    pipfile = files.text("Pipfile") if _counts("Pipfile", files) else ""
    found = found or re.search(r"""(?m)^python_(?:full_)?version *= *["'](3\.\d+)""", pipfile)
    return found and found[1]


def _counts(path: str, files: Files) -> bool:
    """Tell whether a file is to be read for requirements.

    Beside a requirements.txt, Pipenv's files are often left over, and their versions are nobody's.
    """
    return path in files.paths and not (path.startswith("Pipfile") and "requirements.txt" in files.paths)


def _main(files: Files, declared: Declared) -> Listed:
    main = Listed().add(declared.group("packages") if _counts("Pipfile", files) else (), "Pipfile", files)
    for path in _files_named(rf"requirements|requirements/({_MAIN})", files):
        main.include(path, files)
    return main


def _applying(requirements: Iterable[Requirement], python: str) -> list[Requirement]:
    markers = markers_for(python) | {"extra": ""}
    return [line for line in requirements if not line.marker or line.marker.evaluate(markers)]


def _add_purpose(purpose: str, listed: Listed, declared: Declared, files: Files) -> None:
    for name in declared.groups:
        if re.fullmatch(purpose, name):
            listed.add(declared.group(name), "pyproject.toml", files)
    listed.extras += [name for name in declared.extras if re.fullmatch(purpose, name)]
    word = "(requirements?|reqs?)"
    named = rf"({word}/)?({word}[-_./]({purpose})|({purpose})[-_./]{word})"
    for path in _files_named(named, files):
        listed.include(path, files)
    _expand_extras(listed, declared, files)


def _files_named(stem: str, files: Files) -> list[str]:
    """The requirements files with such a name. What was compiled from an `.in` file stands for it."""
    named = re.compile(rf"(?i)({stem})\.(txt|lock|pip|in)")
    found = sorted(filter(named.fullmatch, files.paths))
    return [path for path in found if not (path.endswith(".in") and f"{path[:-3]}.txt" in found)]


def _expand_extras(listed: Listed, declared: Declared, files: Files) -> None:
    """Add the requirements of each extra that is asked for.

    Older commits may lack today's extras, so what an extra holds is listed too.
    """
    expanded: set[str] = set()
    while waiting := set(_extras_asked(listed, declared)) - expanded:
        for extra in sorted(waiting):
            listed.add(declared.extras.get(extra, []), "pyproject.toml", files)
        expanded |= waiting
    listed.extras = sorted(expanded)


def _extras_asked(listed: Listed, declared: Declared) -> Iterator[str]:
    own = [
        extra
        for requirement in listed.requirements
        if _name(requirement) == declared.name
        for extra in requirement.extras
    ]
    return map(canonicalize_name, [*listed.extras, *own])


def _may_have_pytest(listed: Listed, declared: Declared) -> bool:
    unread = any(declared.extras.get(extra) == [] for extra in listed.extras)
    return unread or any(re.match("pytest(?!-runner)", _name(line)) for line in listed.requirements)


def _loose(requirement: Requirement) -> str:
    """Drop a requirement's marker and pin, so that another commit's pins can be held instead."""
    loose = Requirement(str(requirement))
    loose.name, loose.marker = _name(requirement), None
    if exact_version(str(requirement)):
        loose.specifier = SpecifierSet()
    return str(loose)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)
