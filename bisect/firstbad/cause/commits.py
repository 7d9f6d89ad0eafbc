"""Which commit brought a cause, with no build: each one's version of its parts is put back in turn."""

import bisect
import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence

from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.mixtures import Mixture, Mixtures, OutOfBudget
from firstbad.cause.needs import PartDependencies
from firstbad.cause.outline import outline
from firstbad.cause.parts import Granularity, Part
from firstbad.cause.renames import renamed_files, with_files
from firstbad.git.guess import installed_path
from firstbad.git.layout import learn_layout
from firstbad.git.repository import Repository
from firstbad.outcome import Outcome

CommitSpan = tuple[str, str]  # an older commit and a newer one
DefinitionKey = tuple[str, str | None]  # a file, and a definition in it

_MOST_REVISIONS = 300  # of the files in question, newest first


def commit_that_brought(
    cause: Sequence[Part],
    failing: Install,
    mixtures: Mixtures,
    history: Repository,
    span: CommitSpan,
    after: Outcome,
) -> str | None:
    """A commit whose version gives `after`, while its parent's gives the opposite."""
    before = Outcome.PASS if after is Outcome.FAILURE else Outcome.FAILURE

    @functools.cache
    def version(sha: str) -> Mixture:
        comparison = Comparison(
            failing, install_at(sha, history, failing), {file for file, _ in _places(cause)}
        )
        if renamed := renamed_files(comparison):
            comparison = Comparison(failing, with_files(comparison.passing, renamed), comparison.used)
        return Mixture(
            PartDependencies(comparison).files(_same_places(cause, comparison)),
            f"with the lines of {sha[:10]}",
        )

    def outcome(sha: str, real: bool = False) -> Outcome:
        return mixtures.run([version(sha)], real=real)[0].outcome

    touching = list(commits_that_changed(_places(cause), history, span))
    with contextlib.suppress(OutOfBudget):
        first = bisect.bisect_left(touching, True, key=lambda pair: outcome(pair[1]) is after)
        # Branches, and versions that do not fit, can mislead a bisection. Then the rest are tried.
        for parent, sha in (*touching[first : first + 1], *reversed(touching)):
            if all(outcome(sha, real) is after and outcome(parent, real) is before for real in (False, True)):
                return sha
    return None


def commits_that_changed(
    places: Sequence[DefinitionKey], history: Repository, span: CommitSpan
) -> dict[CommitSpan, set[DefinitionKey]]:
    """Return each commit that changed these places after its parent, oldest first, with those it changed."""
    files = {file for file, _ in places}
    tops = {file.split("/")[0] for file in files}
    revisions = [
        ((shas[1], shas[0]), file, change)
        for header, changes in (history.changes(span[1], "--not", span[0]) if files else ())
        for change in changes
        if (file := installed_path(change.path, tops)) in files and len(shas := header.split()) > 1
    ][-_MOST_REVISIONS:]
    blobs = history.blobs(blob for _, _, change in revisions for blob in (change.old, change.new) if blob)

    @functools.cache
    def meanings(file: str, blob: str | None) -> dict[DefinitionKey, object]:
        whole = outline(blobs.get(blob or "", b"")) if file.endswith(".py") else None
        own = (place for place in places if place[0] == file and blob)
        return {place: whole.meaning(place[1]) if whole and place[1] else blob for place in own}

    # By commit, not by change: a file that moves is deleted in one place and added in another.
    sides = defaultdict[CommitSpan, tuple[dict[DefinitionKey, object], dict[DefinitionKey, object]]](
        lambda: ({}, {})
    )
    for step, file, change in revisions:
        sides[step][0].update(meanings(file, change.old))
        sides[step][1].update(meanings(file, change.new))
    changed = {step: {p for p in places if was.get(p) != now.get(p)} for step, (was, now) in sides.items()}
    return {step: own for step, own in changed.items() if own}


def _places(cause: Sequence[Part]) -> list[DefinitionKey]:
    """Return the file and definition of each part.

    A change that does nothing, such as to a docstring, can only be seen in the file as a whole.
    """
    return [
        (file, part.name if any(part.statements) else None)
        for part in cause
        for file in {part.file, part.origin}
        if file
    ]


def install_at(sha: str, history: Repository, failing: Install) -> Install:
    sources = learn_layout(dict(failing.hashes), history.tree(sha)).sources

    def read(paths: Sequence[str]) -> dict[str, bytes]:
        blobs = history.blobs(sources[path] for path in paths)
        return {path: blobs[sources[path]] for path in paths if sources[path] in blobs}

    return Install(sources, read)


def _same_places(cause: Sequence[Part], comparison: Comparison) -> list[Part]:
    """Another version's differences from the failing side, where the cause has its own."""
    found = []
    for part in cause:
        whole = [Part(part.file)] if part.file in comparison.changed else []
        namesakes = [
            definition
            for definition in comparison.definitions
            if (definition.file, definition.name) == (part.file, part.name)
        ]
        others = namesakes if part.name else whole
        if part.grain is Granularity.LINES:
            lines = (part for other in others for part in comparison.finer(other))
            others = [
                e
                for e in lines
                if e.grain is Granularity.FILE or (e.start <= part.stop and part.start <= e.stop)
            ]
        found += others
    return found
