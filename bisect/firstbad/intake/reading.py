"""All that a report says, before anything is looked up."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from firstbad.cases.imports import Import, likeliest_package
from firstbad.index.releases import as_version
from firstbad.intake.body import runnable, started
from firstbad.intake.code import CodeBlock, fenced_lines, read_code
from firstbad.intake.failure import packages_in, reported_error
from firstbad.intake.installs import InstallRequest, read_installs, read_own_header
from firstbad.intake.names import imports_in, owner_of, package_named, package_of
from firstbad.intake.tidy import tidy
from firstbad.intake.tracebacks import Frame, ReportedException, Traceback, read_tracebacks
from firstbad.intake.versions import (
    VersionMention,
    read_lists,
    read_prose,
    read_pythons,
    with_headings_joined,
)

_ISSUE = re.compile(
    r"https://[a-z0-9.-]+/(?:[\w.-]+/)+?([\w.-]+)/(?:-/)?(?:issues|pull|merge_requests)/\d+", re.A
)
_HEADING = re.compile(
    r"(?i)\W*(description|describe the \w+|(bug|issue)( report| description)?|summary|comment)?\W*"
)
_METRICS = {
    "memory": re.compile(r"(?i)\bmemory (leak|usage|use|consumption)|\b(more|much|leaks?) (memory|RAM)\b"),
    "time": re.compile(r"(?i)\bslow|\bperf(ormance)?\b|\b(takes?|took|taking)\b.{0,30}\blong"),
}
_LONGEST = 1000  # characters of a line of prose; keeps the patterns' backtracking harmless


@dataclass(frozen=True)
class Reading:
    title: str
    raised: ReportedException | None
    fenced: bool  # the error is quoted as code, and so is as it was printed
    in_error: tuple[str, ...]  # the packages that its message names, of those that the reporter had
    frames: dict[str, tuple[Frame, ...]]  # by package, with their paths in its wheel
    listed: tuple[VersionMention, ...]
    said: tuple[VersionMention, ...]
    pythons: tuple[str, ...]
    requires_python: str  # of the reporter's own header
    metric: str | None  # what it seems to complain of, if that is time or memory
    blocks: tuple[CodeBlock, ...]
    imports: tuple[Import, ...]
    imported: tuple[str, ...]  # their packages, by name alone
    installs: tuple[InstallRequest, ...]
    issues: dict[str, str | None]  # address -> the package that its repository is named after
    suspects: tuple[str, ...]  # the packages that it may be about, likeliest first
    words: frozenset[str]  # those that look like names from code, in lower case

    @property
    def fails_on_import(self) -> bool:
        kind = self.raised.kind if self.raised else ""
        entered = {frames[0].function for frames in self.frames.values()}
        lines = (line for block in self.blocks for line in block.source.split("\n") if line)
        only_imports = kind and all(line.startswith(("import ", "from ", "#")) for line in lines)
        return kind in ("ImportError", "ModuleNotFoundError") or "<module>" in entered or bool(only_imports)

    def extras_of(self, package: str) -> str:
        return next(
            (install.extras for install in self.installs if install.package == package and install.extras), ""
        )

    def version_of(self, package: str) -> VersionMention | None:
        """Return the version that the reporter had: the one listed, or else the newest that is no cure."""
        said = [mention for mention in self.said if mention.package == package and not mention.cure]
        newest = max(said, key=lambda mention: Version(mention.version), default=None)
        return next((mention for mention in self.listed if mention.package == package), newest)

    def is_compared(self, package: str) -> bool:
        """Tell whether a sentence sets a version of the package against another, or offers it as a cure."""
        said = [mention for mention in self.said if mention.package == package]
        listed = [mention for mention in self.listed if mention.package == package][:1]
        versions = {Version(mention.version).base_version + "." for mention in said + listed}
        differ = any(not (one.startswith(two) or two.startswith(one)) for one in versions for two in versions)
        return differ or any(mention.sure and mention.cure for mention in said)


def read_report(text: str, expected: Collection[str] = ()) -> Reading:
    """Read a pasted report.

    `expected` names packages that are known to matter, which helps to recognise their checkouts.
    """
    lines = tidy(text)
    short = with_headings_joined([line[:_LONGEST] for line in lines])
    tracebacks, in_tracebacks = read_tracebacks(lines)
    listed, in_lists = read_lists(short)
    blocks, in_code = read_code(lines, in_tracebacks | in_lists)
    taken = in_tracebacks | in_lists | in_code
    in_fences = set(fenced_lines(lines))
    not_prose = in_fences | taken
    prose = [line for number, line in enumerate(short) if number not in taken]
    raised = reported_error(tracebacks, short)
    named = packages_in(raised)
    packages = {*expected, *(mention.package for mention in (*listed, *read_prose(prose, ())))}
    blocks = runnable(started(blocks, short), packages)
    imports = _imports(blocks)
    imported = tuple(sorted(set(map(likeliest_package, imports))))
    declared, requires_python = read_own_header(lines)
    installs = [*declared, *read_installs(short, in_tracebacks)]
    certain = {*expected, *imported, *(install.package for install in installs), *filter(named.get, named)}
    said = read_prose(prose, {*certain, *(mention.package for mention in listed if mention.package)})
    sentences = "\n".join(line for number, line in enumerate(short) if number not in not_prose)
    said = [mention for mention in said if mention.sure or mention.version in sentences]  # else it is output
    said = _with_installs(said, installs)
    issues = {found[0]: package_named(found[1]) for line in short for found in _ISSUE.finditer(line)}
    known = {*expected, *imported, *(mention.package for mention in (*listed, *said) if mention.package)}
    owned = [_by_package(traceback, known) for traceback in tracebacks]
    # A thread holds the tracebacks of several people, and each had other versions.
    frames = dict(
        sorted((item for by_package in owned for item in by_package.items()), key=lambda item: len(item[1]))
    )
    sure = {*certain, *frames, *(mention.package for mention in (*listed, *said) if mention.sure)}
    said = [replace(mention, sure=mention.package in sure) for mention in said]
    had = {mention.package for mention in (*listed, *said)}
    had |= set(map(package_of, re.findall(r"-packages[/\\](\w+)", raised.message if raised else "")))
    reading = Reading(
        title=next((line.strip("# \t") for line in prose if not _HEADING.fullmatch(line.strip()[:100])), ""),
        raised=raised,
        fenced=any(raised.message in lines[number] for number in in_fences) if raised else False,
        in_error=tuple(name for name in named if name in had),
        frames=frames,
        listed=tuple(listed),
        said=tuple(said),
        pythons=tuple(read_pythons(short)),
        requires_python=requires_python,
        metric=next((name for name, words in _METRICS.items() if words.search(sentences)), None),
        blocks=tuple(blocks),
        imports=imports,
        imported=imported,
        installs=tuple(installs),
        issues=issues,
        suspects=(),
        words=frozenset(
            w.lower() for w in re.findall(r"\w+", " ".join(prose)) if re.search(r"[a-z][A-Z_]", w)
        ),
    )
    return replace(
        reading,
        suspects=_suspects(reading, {next(reversed(by_package)) for by_package in owned if by_package}),
    )


def _imports(blocks: Sequence[CodeBlock]) -> tuple[Import, ...]:
    """Read the imports line by line, since a block that does not compile still says what it needs."""
    module = r"\w[\w.]*(?: +as +\w+)?"
    statement = re.compile(
        rf"(?:^|;)[ \t]*(import +{module}(?: *, *{module})*|from +\w[\w.]* +import [(\s]*[\w*]+)", re.M | re.A
    )
    found = dict.fromkeys(
        line for block in blocks if not block.left_out for line in statement.findall(block.source)
    )
    return tuple(imported for line in found for imported in imports_in(re.sub(r"[(\s]+", " ", line)))


def _with_installs(said: list[VersionMention], installs: Sequence[InstallRequest]) -> list[VersionMention]:
    """Add the versions that install commands pin.

    An install's exact version is the reporter's, unless it is offered as a cure.
    """
    pinned = {
        (install.package, version): VersionMention(install.package, version, sure=True, cure=install.cure)
        for install in installs
        if install.specifier.startswith("==") and as_version(version := install.specifier[2:])
    }
    rest = [mention for mention in said if (mention.package, mention.version) not in pinned]
    return [*rest, *pinned.values()]


def _by_package(traceback: Traceback, known: Collection[str]) -> dict[str, tuple[Frame, ...]]:
    """Group a traceback's frames by package. The package of the innermost frame comes last."""
    owned: dict[str, dict[Frame, None]] = {}
    for frame in traceback.frames:
        if owner := owner_of(frame.path, known):
            package, path = owner
            owned[package] = owned.pop(package, {})
            owned[package][replace(frame, path=path)] = None
    return {package: tuple(frames) for package, frames in owned.items()}


def _suspects(reading: Reading, innermost: set[str]) -> tuple[str, ...]:
    sure = {mention.package for mention in reading.said if mention.sure}
    mentioned = [mention.package for mention in (*reading.said, *reading.listed) if mention.package]
    # The word before a number such as 2.5 is seldom a package.
    likely = (m.package for m in reading.said if m.sure or m.bound or m.version.count(".") > 1)
    compared = {name for name in likely if name and reading.is_compared(name)}
    everyone = [*reading.frames, *reading.imported, *mentioned]
    in_title = set(map(package_named, re.findall(r"[\w-]+", reading.title)))
    clues: list[tuple[int, Collection[str | None]]] = [
        (8, compared),
        (4, innermost),
        (3, set(reading.issues.values())),
        (2, in_title),
        (2, sure),
        (1, reading.frames),
        (1, reading.imported),
        (1, mentioned if len(set(mentioned)) <= 2 else ()),
    ]
    scores = Counter({name: sum(n for n, named in clues if name in named) for name in everyone if name})
    return tuple(name for name, score in scores.most_common() if score)
