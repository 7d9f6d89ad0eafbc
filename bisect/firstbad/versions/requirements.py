"""Small facts about requirements and pins."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import unquote

from packaging.markers import default_environment
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

Pins = dict[str, str]  # canonical name -> a version, or `@ URL`


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def exact_version(requirement: str) -> str | None:
    """The version in `torch==1.13.1`."""
    exact = (s.version for s in Requirement(requirement).specifier if s.operator in ("==", "==="))
    return next((version for version in exact if not version.endswith("*")), None)


def with_version(requirement: str, version: str = "") -> str:
    """Return the requirement for just this version or, with none, for any. Extras and markers stay."""
    parsed = Requirement(requirement)
    parsed.specifier = SpecifierSet(version and f"=={version}")
    return str(parsed)


def is_url(version: str) -> bool:
    """Tell whether a pin's version is `@ URL`, and so no release on an index."""
    return version.startswith("@")


def wheel_version(version: str) -> str | None:
    """The version of the wheel that a pin's `@ URL` names, if it names one."""
    found = re.fullmatch(r"@ \S*/\w+-([^-/]+)-[^/]+\.whl", version)
    return unquote(found[1]) if found else None


def from_index(pins: Pins) -> Pins:
    return {name: version for name, version in pins.items() if not is_url(version)}


def from_urls(pins: Pins) -> Pins:
    return {name: version for name, version in pins.items() if is_url(version)}


def pin(name: str, version: str) -> str:
    return f"{name} {version}" if is_url(version) else f"{name}=={version}"


def unpinned(pins: Pins) -> tuple[str, ...]:
    """Return requirements for the same packages, in any version. A URL stays."""
    return tuple(pin(name, version) if is_url(version) else name for name, version in pins.items())


def pinned(pins: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(pin(name, version) for name, version in sorted(pins.items()))


def without(requirements: Iterable[str], names: Iterable[str]) -> tuple[str, ...]:
    dropped = set(names)
    return tuple(line for line in requirements if name_of(line) not in dropped)


def differing(one: Pins, other: Pins) -> list[str]:
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def mixed(base: Pins, other: Pins, names: Collection[str]) -> Pins:
    """`base`, with these packages as in `other`, where they may be absent."""
    return {n: v for n, v in base.items() if n not in names} | {n: v for n, v in other.items() if n in names}


def upgraded(old: Pins, new: Pins) -> list[str]:
    """The packages that both have, and `new` in a higher version."""
    released = from_index(old).keys() & from_index(new).keys()
    return sorted(name for name in released if Version(new[name]) > Version(old[name]))


def markers_for(python: str) -> dict[str, str]:
    """The marker environment of Python X.Y on this machine."""
    here = {name: str(value) for name, value in default_environment().items()}
    return here | {"python_version": python, "python_full_version": f"{python}.99"}


def applicable(declared: Iterable[str], package: str, extras: Iterable[str], python: str) -> tuple[str, ...]:
    """Those of a wheel's `Requires-Dist` lines that apply, without their markers."""
    requirements = []
    for line in declared:
        try:
            requirements.append(Requirement(line))
        except InvalidRequirement:
            continue  # old wheels hold lines that no current tool reads
    markers, wanted, found = markers_for(python), ["", *extras], set()
    for extra in wanted:  # grows when an extra names another extra of the same package
        for requirement in requirements:
            if requirement.marker and not requirement.marker.evaluate(markers | {"extra": extra}):
                continue
            if canonicalize_name(requirement.name) == package:
                wanted += sorted(requirement.extras - set(wanted))
            else:
                found.add(_unmarked(requirement))
    return tuple(sorted(found))


def _unmarked(requirement: Requirement) -> str:
    bare = Requirement(str(requirement))
    bare.marker = None
    return str(bare)
