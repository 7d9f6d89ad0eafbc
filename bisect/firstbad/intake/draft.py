"""Deciding what to search, from what the report says and what its traceback shows."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from firstbad.cases.imports import likeliest_package
from firstbad.cases.settings import Settings
from firstbad.driver.ends.hints import checks_something
from firstbad.git.addresses import is_remote
from firstbad.intake.code import Block, doubts_about, why_unfinished
from firstbad.intake.failure import pattern_for
from firstbad.intake.lookup import Lookup, declared_package
from firstbad.intake.names import package_named
from firstbad.intake.picking import Picker, is_development, release_for, some
from firstbad.intake.reading import Reading, read_report
from firstbad.system.redact import redact
from firstbad.versions.pythons import OLDEST, minor

_MOST_TRIED = 3  # packages that the report may be about
_SHORT_LIST = 10  # a list this short was chosen to matter; a longer one is all that was installed
_MOST_REQUIRED = 30


@dataclass(frozen=True)
class Draft:
    title: str
    dependencies: tuple[str, ...]
    options: dict[str, str | list[str]]  # of [tool.firstbad]
    blocks: tuple[Block, ...]
    unfinished: str | None  # why the body cannot be run as it is
    findings: tuple[str, ...]  # where the traceback was placed
    doubts: tuple[str, ...]  # what could not be told, was skipped, or was replaced


def draft_case(text: str, file_name: str, settings: Settings, lookup: Lookup) -> Draft:
    repository = lookup.open(settings.repo) if settings.repo else None
    given = settings.package or (declared_package(repository) if repository else None)
    reading = read_report(text, [given] if given else [])
    python = next(filter(_is_supported, reading.pythons[:1]), None)
    package = given or _saved_as(file_name, reading, lookup) or _likeliest(reading, lookup)
    picker = Picker(reading, lookup, python)
    picker.fingerprint(package)
    good, bad = picker.ends(package, repository, may_clone=not settings.repo) if package else (None, None)
    dependencies = _dependencies(package, picker)
    match = pattern_for(reading.raised, fenced=reading.fenced) if reading.raised else None
    options: dict[str, str | list[str] | None] = {
        "package": package,
        "good": good,
        "bad": bad,
        "python": python,
        "match": match,
        "repo": settings.repo and _from_anywhere(settings.repo),
        "index": [redact(address) for address in settings.index],
        "issue": min(reading.issues, key=lambda link: reading.issues[link] != package, default=None),
    }
    doubts = [
        "" if given else _doubt_about(package, picker),
        *picker.doubts,
        _doubt_about_python(reading.pythons),
        "" if match else "Could not tell the error, so it will be learnt from the bad end.",
        "" if reading.raised else _doubt_about_failing(reading.blocks),
        "The body joins several code blocks; delete any that is a workaround." if reading.blocks[1:] else "",
        *doubts_about(reading.blocks),
        *lookup.skipped,
    ]
    return Draft(
        title=reading.title,
        dependencies=dependencies,
        options={key: value for key, value in options.items() if value},
        blocks=reading.blocks,
        unfinished=why_unfinished(reading.blocks, fails_on_import=reading.fails_on_import),
        findings=tuple(picker.findings),
        doubts=tuple(dict.fromkeys(filter(None, doubts))),
    )


def _saved_as(file_name: str, reading: Reading, lookup: Lookup) -> str | None:
    """A project's own tracker seldom names the project, but whoever saved the report may have."""
    name = package_named(re.split(r"[_. ]", file_name)[0])
    only_words = reading.words and not reading.frames and not reading.imported
    return name if name and only_words and lookup.has_module_among(name, reading.words) else None


def _likeliest(reading: Reading, lookup: Lookup) -> str | None:
    for package in reading.suspects[:_MOST_TRIED]:
        releases = lookup.releases(package)
        mentions = [each for each in (*reading.listed, *reading.said) if each.package == package]
        if releases is None or package in reading.frames or any(each.sure for each in mentions):
            return package
        # Any word before a number may be the name of a stranger's package, so the number must fit too.
        if releases and (package in reading.imported or any(release_for(m, releases) for m in mentions)):
            return package
    return None


def _doubt_about(package: str | None, picker: Picker) -> str:
    reading = picker.reading
    if package is None:
        return "Could not tell the package; give it with --package."
    if package not in reading.suspects:
        return (
            f"The package is a guess from the file's name: {package} has a module that the report mentions."
        )
    if picker.is_namesake(package):
        return (
            f"The index's {package} lacks the traceback's files, and may be another project; see --package."
        )
    named = dict.fromkeys([*reading.frames, *reading.in_error])
    rivals = [name for name in named if name != package and not picker.is_namesake(name)]
    if rivals:
        return f"The package could also be {some(rivals)}; --package chooses."
    if package not in (*reading.frames, *reading.imported):
        return f"Only the report's words point to {package}; --package chooses another."
    return ""


def _dependencies(package: str | None, picker: Picker) -> tuple[str, ...]:
    """Only what the failure seems to involve: every pin is held for the whole search."""
    reading = picker.reading
    listed = list(dict.fromkeys(each.package for each in reading.listed if each.package))
    short_list = reading.listed if len(listed) <= _SHORT_LIST else ()
    wanted = [
        *_imported(package, picker),
        *(each.package for each in reading.installs),
        *reading.in_error,
        *(name for name in reading.frames if reading.version_of(name) or picker.matched(name)),
        *(each.package for each in reading.said if each.sure),
        *(each.package for each in short_list if each.sure and not is_development(each.version)),
    ]
    names = [name for name in dict.fromkeys(wanted) if name and name != package][:_MOST_REQUIRED]
    absent = [name for name in names if picker.lookup.releases(name) == []]
    required = [picker.requirement(name) for name in names if name not in absent]
    if absent:
        picker.doubts.append(f"Left out, because no index has them: {some(absent)}.")
    if rest := [name for name in dict.fromkeys([*reading.frames, *listed]) if name not in (package, *names)]:
        picker.doubts.append(f"Left out, though the report has them: {some(rest)}.")
    return (package + reading.extras_of(package), *required) if package else tuple(required)


def _imported(package: str | None, picker: Picker) -> list[str]:
    """The packages that the code imports. A name may be a stranger's, so their files have the last word."""
    reading = picker.reading
    stated = (each.package for each in (*reading.listed, *reading.said) if each.package in reading.imported)
    declared = {*filter(None, [package, *stated]), *(each.package for each in reading.installs)}
    provided = picker.lookup.providers(reading.imports, declared)
    if provided is None:
        return list(reading.imported)
    left = {likeliest_package(each): each.module for each in reading.imports if each.module in provided.left}
    if unclear := [module for name, module in left.items() if picker.lookup.releases(name)]:
        picker.doubts.append(
            f"Could not tell which package provides {some(unclear)}; add it to dependencies."
        )
    absent = [name for name in left if not picker.lookup.releases(name)]
    return sorted({*provided.packages, *absent, *declared.intersection(reading.imported)})


def _doubt_about_failing(blocks: tuple[Block, ...]) -> str:
    if not blocks or any(checks_something(block.source) for block in blocks):
        return ""
    return "The code asserts nothing. If its output is what changed, run it with --compare and a good end."


def _is_supported(python: str) -> bool:
    return python.startswith("3.") and minor(python) >= OLDEST


def _doubt_about_python(pythons: tuple[str, ...]) -> str:
    if not pythons:
        return "Could not tell the Python version."
    if not _is_supported(pythons[0]):
        return f"The report has Python {pythons[0]}, but the oldest that can be searched is 3.{OLDEST}."
    return f"The report also has Python {some(pythons[1:])}." if pythons[1:] else ""


def _from_anywhere(repo: str) -> str:
    """A header's paths start from the case's folder, and the command line's from the working folder."""
    if is_remote(repo):
        return redact(repo)
    return str(Path(os.path.expanduser(repo)).absolute())  # noqa: PTH111 - pathlib raises on an unknown user
