"""Deciding what to search, from what the report says and what its traceback shows."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.cases.imports import likeliest_package
from firstbad.cases.settings import Settings
from firstbad.driver.ends.hints import checks_something
from firstbad.git.addresses import is_remote
from firstbad.index.releases import find_release
from firstbad.intake.body import failing_on_warning, first_example, printing, unbound_modules, why_unfinished
from firstbad.intake.code import CodeBlock, doubts_about
from firstbad.intake.failure import pattern_for
from firstbad.intake.lookup import Lookup, declared_package
from firstbad.intake.names import package_named, package_of
from firstbad.intake.picking import Ends, Picker, abridged, is_development, release_for
from firstbad.intake.reading import Reading, read_report
from firstbad.system.redact import redact
from firstbad.versions.pythons import OLDEST, minor

_MOST_TRIED = 3  # packages that the report may be about
_SHORT_LIST = 10  # a list this short was chosen to matter; a longer one is all that was installed
_MOST_REQUIRED = 30
_MOST_MENTIONED = 6


@dataclass(frozen=True)
class CaseDraft:
    title: str
    dependencies: tuple[str, ...]
    requires_python: str
    options: dict[str, object]  # of [tool.firstbad]
    blocks: tuple[CodeBlock, ...]
    unfinished: str | None  # why the body cannot be run as it is
    findings: tuple[str, ...]  # where the traceback was placed
    doubts: tuple[str, ...]  # what could not be told, was skipped, or was replaced


def draft_case(text: str, file_name: str, settings: Settings, lookup: Lookup) -> CaseDraft:
    repository = lookup.open(settings.repo) if settings.repo else None
    given = settings.package or (declared_package(repository) if repository else None)
    reading = read_report(text, [given] if given else [])
    if unimported := _unimported(reading, lookup):
        reading = read_report(text, [*filter(None, [given]), *unimported])
    python = next(filter(_is_supported, reading.pythons[:1]), None)
    picker = Picker(reading, lookup, python)
    package = given or _saved_as(file_name, reading, lookup) or _likeliest(picker)
    picker.fingerprint(package)
    ends = picker.ends(package, repository, may_clone=not settings.repo) if package else Ends()
    dependencies = _dependencies(package, picker)
    failure, blocks, doubt_about_failure = _failure(reading, ends)
    # A release that nobody spoke of may fail or print differently for any other reason.
    nearby = ends.nearby if "match" in failure or "metric" in failure else ()
    candidates = [*ends.mentioned[:_MOST_MENTIONED], *nearby]
    if nearby and ends.mentioned == (ends.bad,):
        ends = replace(ends, bad=None)  # a lone version in a sentence may as well be the one that works
    elif "compare" in failure and not ends.good:
        ends = replace(ends, good=ends.mentioned[-1], bad=ends.mentioned[-2])
    options = {
        "package": package,
        "good": ends.good,
        "bad": ends.bad,
        "candidates": candidates if set(candidates) - {ends.bad} else None,
        "python": python,
        **failure,
        "repo": settings.repo and _from_anywhere(settings.repo),
        "index": [redact(address) for address in settings.index],
        "issue": min(reading.issues, key=lambda link: reading.issues[link] != package, default=None),
    }
    doubts = [
        "" if given else _doubt_about(package, picker),
        *picker.doubts,
        _doubt_about_ends(package, ends, candidates) if package else "",
        "" if reading.requires_python and not reading.pythons else _doubt_about_python(reading.pythons),
        doubt_about_failure,
        *doubts_about(reading.blocks if reading.raised else blocks),
        *lookup.skipped,
    ]
    return CaseDraft(
        title=reading.title,
        dependencies=dependencies,
        requires_python="" if python else reading.requires_python,
        options={key: value for key, value in options.items() if value},
        blocks=blocks,
        unfinished=why_unfinished(reading.blocks, fails_on_import=reading.fails_on_import),
        findings=tuple(picker.findings),
        doubts=tuple(dict.fromkeys(filter(None, doubts))),
    )


def _failure(reading: Reading, ends: Ends) -> tuple[dict[str, object], tuple[CodeBlock, ...], str]:
    """Return the options that say what fails, the code that shows it, and what is a guess about that."""
    raised, blocks = reading.raised, reading.blocks
    if raised:
        match = pattern_for(raised, fenced=reading.fenced)
        if not raised.kind.endswith("Warning"):
            return {"match": match}, blocks, ""
        guess = f"The {raised.kind} is taken for the failure, so the script raises it."
        return {"match": match}, (failing_on_warning(match), *blocks), guess
    source = "\n".join(block.source for block in blocks if not block.left_out)
    if re.search(r"(?m)^[^#\n]*assert", source):
        return {"match": "AssertionError"}, blocks, "No error is quoted, so a failing assert is taken for it."
    if not blocks or checks_something(source):
        return {}, blocks, "Could not tell the error, so it will be learnt from the bad end."
    blocks = first_example(blocks)
    if metric := reading.metric:
        guess = f"The report seems to be about {metric}, so the header has --metric {metric}."
        return {"metric": metric}, blocks, f"{guess} Let the script spend most of it on the reported call."
    if ends.good or ends.mentioned[1:]:
        guess = (
            "The code asserts nothing, so the header has --compare: any change of its output is the failure."
        )
        return (
            {"compare": True},
            tuple(block if block.guessed or block.left_out else printing(block) for block in blocks),
            guess,
        )
    return (
        {},
        blocks,
        "The code asserts nothing. If its output is what changed, run it with --compare and a good end.",
    )


def _unimported(reading: Reading, lookup: Lookup) -> list[str]:
    """Return the packages that the code uses without an import: each has every version that lacks a name."""
    names = filter(None, map(package_of, unbound_modules(reading.blocks)[:_MOST_TRIED]))
    return [name for name in names if _has_unnamed_versions(name, reading, lookup)]


def _unnamed_versions(reading: Reading) -> list[str]:
    """Return those that stand without a package's name, and are too long to be any other number."""
    unnamed = (said.version for said in reading.said if said.package is None)
    return [version for version in dict.fromkeys(unnamed) if version.count(".") > 1]


def _has_unnamed_versions(package: str, reading: Reading, lookup: Lookup) -> bool:
    versions = _unnamed_versions(reading)
    return bool(versions) and all(find_release(lookup.releases(package) or [], v) for v in versions)


def _saved_as(file_name: str, reading: Reading, lookup: Lookup) -> str | None:
    """Return the package that the report's file is named for.

    A project's own tracker seldom names the project, but whoever saved the report may have.
    """
    name = package_named(re.split(r"[_. ]", file_name)[0])
    if not name:
        return None
    if not reading.frames and not reading.imported:
        return name if reading.words and lookup.has_module_among(name, reading.words) else None
    rivals = reading.suspects[:_MOST_TRIED]
    is_unexplained = _unnamed_versions(reading)[1:] and not any(
        _has_unnamed_versions(rival, reading, lookup) for rival in rivals
    )
    return name if is_unexplained and _has_unnamed_versions(name, reading, lookup) else None


def _likeliest(picker: Picker) -> str | None:
    reading, lookup = picker.reading, picker.lookup
    unnamed = [mention for mention in reading.said if not mention.sure]

    def has_the_versions(package: str) -> bool:
        own = picker.mentions(package) if unnamed else []
        return reading.is_compared(package) or any(m in own and m.version.count(".") > 1 for m in unnamed)

    for package in sorted(reading.suspects[:_MOST_TRIED], key=has_the_versions, reverse=True):
        releases = lookup.releases(package)
        mentions = [mention for mention in (*reading.listed, *reading.said) if mention.package == package]
        if releases is None or package in reading.frames or any(mention.sure for mention in mentions):
            return package
        # Any word before a number may be the name of an unrelated package, so the number must fit too.
        if releases and (package in reading.imported or any(release_for(m, releases) for m in mentions)):
            return package
    return None


def _doubt_about_ends(package: str, ends: Ends, candidates: list[str]) -> str:
    if not set(candidates) - {ends.bad}:
        start = "this one" if ends.bad else "the newest"
        return f"Could not tell which {package} works, so the search steps back from {start} until one does."
    if ends.bad:
        return "Neither version has been run yet. If they do not hold, the search tries the other candidates."
    return f"Could not tell which {package} fails, so the search runs the candidates to see."


def _doubt_about(package: str | None, picker: Picker) -> str:
    reading = picker.reading
    if package is None:
        return "Could not tell the package; give it with --package."
    if package not in reading.suspects:
        return f"The package is a guess from the file's name: {package} fits what the report mentions."
    if (versions := _unnamed_versions(reading)) and not picker.mentions(package):
        return (
            f"{package} has no version {abridged(versions)}. If the report is about another package, "
            "such as the one whose tracker it is on, name that with --package."
        )
    if picker.is_namesake(package):
        return (
            f"The index's {package} lacks the traceback's files, and may be another project; see --package."
        )
    named = dict.fromkeys([*reading.frames, *reading.in_error])
    rivals = [name for name in named if name != package and not picker.is_namesake(name)]
    if rivals:
        return f"The package could also be {abridged(rivals)}; --package chooses."
    if package not in (*reading.frames, *reading.imported):
        return f"Only the report's words point to {package}; --package chooses another."
    return ""


def _dependencies(package: str | None, picker: Picker) -> tuple[str, ...]:
    """Return the requirements for the case's header.

    Only what the failure seems to involve: every pin is held for the whole search.
    """
    reading = picker.reading
    listed = list(dict.fromkeys(mention.package for mention in reading.listed if mention.package))
    short_list = reading.listed if len(listed) <= _SHORT_LIST else ()
    wanted = [
        *_imported(package, picker),
        *(install.package for install in reading.installs),
        *reading.in_error,
        *(name for name in reading.frames if reading.version_of(name) or picker.matched(name)),
        *(mention.package for mention in reading.said if mention.sure),
        *(mention.package for mention in short_list if mention.sure and not is_development(mention.version)),
    ]
    if package and reading.version_of("torch") and picker.lookup.may_require(package, "torch"):
        wanted.append("torch")  # it is seldom imported by name, and decides what else can run
    names = [name for name in dict.fromkeys(wanted) if name and name != package][:_MOST_REQUIRED]
    absent = [name for name in names if picker.lookup.releases(name) == []]
    required = [picker.requirement(name) for name in names if name not in absent]
    if absent:
        picker.doubts.append(f"Left out, because no index has them: {abridged(absent)}.")
    if rest := [name for name in dict.fromkeys([*reading.frames, *listed]) if name not in (package, *names)]:
        picker.doubts.append(f"Left out, though the report has them: {abridged(rest)}.")
    return (package + reading.extras_of(package), *required) if package else tuple(required)


def _imported(package: str | None, picker: Picker) -> list[str]:
    """The packages that the code imports. A name may be an unrelated package's, so the files decide."""
    reading = picker.reading
    stated = (
        mention.package for mention in (*reading.listed, *reading.said) if mention.package in reading.imported
    )
    declared = {*filter(None, [package, *stated]), *(install.package for install in reading.installs)}
    provided = picker.lookup.providers(reading.imports, declared)
    if provided is None:
        return list(reading.imported)
    left = {
        likeliest_package(imported): imported.module
        for imported in reading.imports
        if imported.module in provided.left
    }
    if unclear := [module for name, module in left.items() if picker.lookup.releases(name)]:
        picker.doubts.append(
            f"Could not tell which package provides {abridged(unclear)}; add it to dependencies."
        )
    absent = [name for name in left if not picker.lookup.releases(name)]
    return sorted({*provided.packages, *absent, *declared.intersection(reading.imported)})


def _is_supported(python: str) -> bool:
    return python.startswith("3.") and minor(python) >= OLDEST


def _doubt_about_python(pythons: tuple[str, ...]) -> str:
    if not pythons:
        return "Could not tell the Python version."
    if not _is_supported(pythons[0]):
        return f"The report has Python {pythons[0]}, but the oldest that can be searched is 3.{OLDEST}."
    return f"The report also has Python {abridged(pythons[1:])}." if pythons[1:] else ""


def _from_anywhere(repo: str) -> str:
    """Return the repository's address or absolute path.

    A header's paths start from the case's folder, and the command line's from the working folder.
    """
    if is_remote(repo):
        return redact(repo)
    return str(Path(os.path.expanduser(repo)).absolute())  # noqa: PTH111 - pathlib raises on an unknown user
