"""Lock files, which hold the resolutions of many environments at once: uv's, Poetry's, PDM's and pylock.toml.

Every extra and dependency group counts, unless it conflicts with an earlier one.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from packaging.markers import default_environment
from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from firstbad.errors import InputError
from firstbad.pinned.entries import Entries, SkipReason

Table = dict[str, Any]

_UV_SOURCES = {"editable": SkipReason.EDITABLE, "git": SkipReason.URL, "url": SkipReason.URL}
_POETRY_SOURCES = {
    "directory": SkipReason.LOCAL,
    "file": SkipReason.LOCAL,
    "git": SkipReason.URL,
    "url": SkipReason.URL,
}
_PDM_SOURCES = {"editable": SkipReason.EDITABLE, "path": SkipReason.LOCAL} | dict.fromkeys(
    ("git", "hg", "url"), SkipReason.URL
)


@dataclass(frozen=True, order=True)
class _Locked:
    number: int  # its place in the file
    name: str
    version: str
    why_not: SkipReason | None


def read_lock(text: str, file: str, entries: Entries) -> None:
    advice = "Restore the file, or write it again with the tool that made it."
    try:
        lock = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.", advice) from None
    try:
        for package in sorted(_reader_of(lock, file)(lock, entries)):
            if package.why_not:
                entries.skip(package.name, package.why_not)
            else:
                entries.pin(package.name, package.version, f"package {package.number + 1} of {file}")
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
        PylockValidationError,
    ) as error:
        # Any key may be missing or of the wrong type; one guard here keeps the readers below plain.
        detail = f"{error} is missing" if type(error) is KeyError else str(error).partition("\n")[0]
        detail = re.sub(r"\S*://\S*", "<address>", detail)
        raise InputError(f"{file} is a damaged lock file: {detail}.", advice) from None


def _reader_of(lock: Table, file: str) -> Callable[[Table, Entries], set[_Locked]]:
    match lock:
        case {"lock-version": _}:
            return _pylock
        case {"version": 1, "package": _}:
            return _uv
        case {"version": int(version), "package": _}:
            raise InputError(
                f"{file} is in version {version} of a lock format, and firstbad reads version 1 of uv's.",
                "Give the output of `uv export` instead.",
            )
        case {"package": _, "metadata": {"content-hash": _}}:
            return _poetry
        case {"package": _, "metadata": {"content_hash": _}}:
            return _pdm
    raise InputError(
        f"{file} is TOML, but not a whole uv.lock, pylock.toml, poetry.lock or pdm.lock.",
        "Give one of those, or the output of `pip freeze`.",
    )


def _note_python(requires: str | None, entries: Entries) -> None:
    try:
        allowed = SpecifierSet(requires or "")
    except InvalidSpecifier:  # Poetry has operators of its own
        return
    entries.requires_python = str(allowed) or None
    samples = [f"3.{minor}.{patch}" for minor in range(40) for patch in (0, 99)]
    samples += re.findall(r"\b3\.\d+\.\d+", str(allowed))
    minors = {sample.rpartition(".")[0] for sample in allowed.filter(samples)}
    entries.python = minors.pop() if len(minors) == 1 else None


def _widest(
    options: Iterable[str], select: Callable[[set[str]], set[_Locked] | None], entries: Entries
) -> set[_Locked]:
    """The selection with each extra or group on that only adds packages to the ones before it."""
    chosen: set[str] = set()
    best = select(chosen) or set()
    for option in dict.fromkeys(options):
        trial = select(chosen | {option})
        if trial is not None and trial >= best and len({package.name for package in trial}) == len(trial):
            best = trial
            chosen.add(option)
        else:
            kind, name = re.findall(r"^(?:(extra|group|project)[-:](?:\d+-)?)?(.*)", option)[0]
            entries.leave_out(
                f"The {kind or 'extra'} {canonicalize_name(name, validate=True)}", SkipReason.CONFLICT
            )
    return best


def _pylock(table: Table, entries: Entries) -> set[_Locked]:
    lock = Pylock.from_dict(table)
    _note_python(table.get("requires-python"), entries)
    defaults = {f"group:{canonicalize_name(group)}" for group in lock.default_groups or ()}
    groups = [f"group:{canonicalize_name(group)}" for group in lock.dependency_groups or ()]

    # Not `Pylock.select`, which also picks wheels and refuses a lock made on another platform.
    def select(on: set[str]) -> set[_Locked]:
        return {
            _Locked(number, package.name, _pylock_version(package), _pylock_why_not(package))
            for number, package in enumerate(lock.packages)
            if entries.holds(str(package.marker or ""), on | defaults)
        }

    return _widest([*groups, *(lock.extras or ())], select, entries)


def _pylock_version(package: Package) -> str:
    if package.version:
        return str(package.version)
    if package.wheels:
        return package.wheels[0].filename.split("-")[1]
    return re.sub(r".*-|\.(tar\.gz|zip)$", "", package.sdist.filename) if package.sdist else ""


def _pylock_why_not(package: Package) -> SkipReason | None:
    if package.directory:
        return SkipReason.EDITABLE if package.directory.editable else SkipReason.LOCAL
    if direct := package.vcs or package.archive:
        return SkipReason.URL if direct.url and not direct.url.startswith("file:") else SkipReason.LOCAL
    return None


def _uv(lock: Table, entries: Entries) -> set[_Locked]:
    _note_python(lock.get("requires-python"), entries)
    conflicts = [[_uv_option(**item) for item in conflict] for conflict in lock.get("conflicts", ())]
    options = [option for conflict in conflicts for option in conflict]

    def select(on: set[str]) -> set[_Locked] | None:
        if any(len(on.intersection(conflict)) > 1 for conflict in conflicts):
            return None
        return set(_uv_walk(lock, on, set(options) - on, entries))

    return _widest(options, select, entries)


def _uv_option(package: str, extra: str = "", group: str = "") -> str:
    """uv's name, in markers, for one side of a conflict."""
    kind = "extra" if extra else "group" if group else "project"
    return f"{kind}-{len(package)}-{package}-{extra or group}".rstrip("-")


def _uv_walk(lock: Table, on: set[str], off: set[str], entries: Entries) -> Iterator[_Locked]:
    """Yield the packages that a uv lock installs.

    uv puts markers on the edges, so what is installed is what the project reaches.
    """
    by_name = defaultdict(list)
    for number, package in enumerate(lock["package"]):
        by_name[package["name"]].append((number, package))
    edges = list(_uv_roots(lock, off))
    seen = set()
    while edges:
        edge = edges.pop()
        if not entries.holds(edge.get("marker"), on):
            continue
        if not by_name[edge["name"]]:
            raise KeyError(edge["name"])
        for number, package in by_name[edge["name"]]:
            if any(key in edge and edge[key] != package.get(key) for key in ("version", "source")):
                continue
            # A script's requirements name no version, so the package's own markers must choose.
            forks = package.get("resolution-markers") if "version" not in edge else None
            if (
                forks
                and len(by_name[edge["name"]]) > 1
                and not any(entries.holds(fork, on) for fork in forks)
            ):
                continue
            for extra in (None, *edge.get("extra", ())):
                if (number, extra) not in seen:
                    seen.add((number, extra))
                    optional = package.get("optional-dependencies", {})
                    edges += optional.get(extra, ()) if extra else package.get("dependencies", ())
            [kind, *_] = package["source"]
            if kind != "virtual":  # a project that is not a package has nothing to install
                why_not = None if "registry" in package["source"] else _UV_SOURCES.get(kind, SkipReason.LOCAL)
                yield _Locked(number, package["name"], "" if why_not else package["version"], why_not)


def _uv_roots(lock: Table, off: set[str]) -> Iterator[Table]:
    manifest = lock.get("manifest", {})
    for requirements in (manifest.get("requirements", ()), *manifest.get("dependency-groups", {}).values()):
        for item in requirements:
            yield {"name": item["name"], "extra": item.get("extras", ()), "marker": item.get("marker")}
    for package in lock["package"]:
        name, source = package["name"], package["source"]
        is_member = (
            name in manifest.get("members", ()) or source.get("editable", source.get("virtual")) == "."
        )
        if is_member and _uv_option(name) not in off:
            extras = package.get("optional-dependencies", {})
            yield {"name": name, "extra": [e for e in extras if _uv_option(name, extra=e) not in off]}
            for group, edges in package.get("dev-dependencies", {}).items():
                if _uv_option(name, group=group) not in off:
                    yield from edges


def _pdm(lock: Table, entries: Entries) -> set[_Locked]:
    targets = {target.get("requires_python") for target in lock["metadata"].get("targets", ())}
    _note_python(targets.pop() if len(targets) == 1 else None, entries)
    packages = {_pdm_locked(number, package): package for number, package in enumerate(lock["package"])}
    if any("groups" in package for package in packages.values()):
        return {locked for locked, package in packages.items() if entries.holds(package.get("marker"))}
    # Without inherited metadata, markers are only on the edges, as in Poetry 1.
    return _poetry_walk({locked: _as_poetry(package) for locked, package in packages.items()}, entries)


def _pdm_locked(number: int, package: Table) -> _Locked:
    why_not = next((why for key, why in _PDM_SOURCES.items() if package.get(key)), None)
    version = package.get("version", "0") if why_not else package["version"]
    return _Locked(number, canonicalize_name(package["name"]), version, why_not)


def _as_poetry(package: Table) -> Table:
    edges = defaultdict(list)
    for needed in map(Requirement, (line for line in package.get("dependencies", ()) if "://" not in line)):
        # A package with extras is listed again, and requires itself.
        if canonicalize_name(needed.name) != canonicalize_name(package["name"]):
            edges[needed.name].append({"version": str(needed.specifier), "markers": str(needed.marker or "")})
    return {"python-versions": package.get("requires_python", "*"), "dependencies": edges}


def _poetry(lock: Table, entries: Entries) -> set[_Locked]:
    _note_python(lock["metadata"].get("python-versions"), entries)
    packages = {_poetry_locked(number, package): package for number, package in enumerate(lock["package"])}
    if not any("groups" in package for package in packages.values()):
        return _poetry_walk(packages, entries)

    def applies(package: Table, on: set[str]) -> bool:
        markers = package.get("markers")
        if isinstance(markers, dict):
            return any(entries.holds(markers.get(group), on) for group in package["groups"])
        return entries.holds(markers, on)

    return _widest(
        map(canonicalize_name, lock.get("extras", ())),
        lambda on: {locked for locked, package in packages.items() if applies(package, on)},
        entries,
    )


def _poetry_locked(number: int, package: Table) -> _Locked:
    why_not = _POETRY_SOURCES.get(package.get("source", {}).get("type"))
    if why_not is SkipReason.LOCAL and package.get("develop"):
        why_not = SkipReason.EDITABLE
    return _Locked(number, canonicalize_name(package["name"]), package["version"], why_not)


def _poetry_walk(packages: dict[_Locked, Table], entries: Entries) -> set[_Locked]:
    """Return the packages that a Poetry lock installs.

    Before Poetry 2, markers are on the edges and the project's own requirements are not in the file.

    So a package is left out if the only edges into it are for other environments, and that is said.
    """
    python = {**default_environment(), **entries.markers}["python_full_version"]
    edges = {locked: list(_poetry_edges(package, entries)) for locked, package in packages.items()}
    targets = {name for found in edges.values() for name, _, _ in found}
    wanted = {locked.name for locked in packages}
    while True:
        live = [edge for locked in packages if locked.name in wanted for edge in edges[locked] if edge[2]]
        unwanted = (wanted & targets) - {name for name, _, _ in live}
        if not unwanted:
            break
        wanted -= unwanted

    def fit(locked: _Locked) -> tuple[bool, int, Version]:
        return (
            _poetry_allows(packages[locked].get("python-versions", "*"), str(python)),
            sum(
                _poetry_allows(versions, locked.version) for name, versions, _ in live if name == locked.name
            ),
            Version(locked.version),
        )

    chosen = set()
    for name in dict.fromkeys(locked.name for locked in packages):
        versions = [locked for locked in packages if locked.name == name]
        if name in wanted:
            chosen.add(max(versions, key=fit) if len(versions) > 1 else versions[0])
        else:
            entries.skip(name, SkipReason.ELSEWHERE)
    return chosen


def _poetry_edges(package: Table, entries: Entries) -> Iterator[tuple[str, str, bool]]:
    """The name and the versions that each dependency allows, and whether it applies here."""
    extras = {canonicalize_name(extra) for extra in package.get("extras", ())}
    for name, value in package.get("dependencies", {}).items():
        for edge in value if isinstance(value, list) else [value]:
            edge = {"version": edge} if isinstance(edge, str) else edge
            yield (
                canonicalize_name(name),
                edge.get("version", "*"),
                entries.holds(edge.get("markers"), extras),
            )


def _poetry_allows(constraint: str, version: str) -> bool:
    choices = [re.sub(r"^(?=\d)", "==", choice.strip()) for choice in constraint.split("||")]
    try:
        return any(SpecifierSet(choice).contains(version, prereleases=True) for choice in choices)
    except InvalidSpecifier:  # "*", or an operator of Poetry's own
        return True
