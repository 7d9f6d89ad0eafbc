"""Which commit brought a cause, with no build: each one's version of its parts is put back in turn."""

import bisect
import contextlib
import functools
from collections.abc import Sequence

from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.needs import Needs
from firstbad.cause.outline import outline
from firstbad.cause.parts import Grain, Part
from firstbad.cause.trials import Mixture, OutOfBudget, Trials
from firstbad.git.guess import installed_path
from firstbad.git.layout import learn_layout
from firstbad.git.repository import Repository
from firstbad.outcome import Outcome

Pair = tuple[str, str]  # a commit and its parent


def commit_that_brought(
    cause: Sequence[Part], failing: Install, trials: Trials, history: Repository, span: Pair, after: Outcome
) -> str | None:
    """A commit whose version gives `after`, while its parent's gives the opposite. `span` is (old, new)."""
    before = Outcome.PASS if after is Outcome.FAILURE else Outcome.FAILURE

    @functools.cache
    def version(sha: str) -> Mixture:
        comparison = Comparison(failing, _install_at(sha, history, failing), _files(cause))
        return Mixture(Needs(comparison).files(_same_places(cause, comparison)), sha[:10])

    def outcome(sha: str, real: bool = False) -> Outcome:
        return trials.run([version(sha)], real=real)[0].outcome

    touching = _touching(cause, history, span)
    with contextlib.suppress(OutOfBudget):
        first = bisect.bisect_left(touching, True, key=lambda pair: outcome(pair[0]) is after)
        # Branches, and versions that do not fit, can mislead a bisection. Then the rest are tried.
        for sha, parent in (*touching[first : first + 1], *reversed(touching)):
            if all(outcome(sha, real) is after and outcome(parent, real) is before for real in (False, True)):
                return sha
    return None


def _files(cause: Sequence[Part]) -> set[str]:
    return {path for part in cause for path in (part.file, part.origin) if path}


def _touching(cause: Sequence[Part], history: Repository, span: Pair) -> list[Pair]:
    """The commits that changed the cause's definitions, oldest first."""
    files, names = _files(cause), {part.bare_name for part in cause}
    tops = {path.split("/")[0] for path in files}
    edits = [
        (header.split()[:2], change)
        for header, changes in history.changes(span[1], "--not", span[0])
        for change in changes
        if installed_path(change.path, tops) in files
    ]
    blobs = history.blobs(blob for _, change in edits for blob in (change.old, change.new) if blob)

    @functools.cache
    def texts(blob: str | None) -> object:
        whole = None if "" in names else outline(blobs.get(blob or "", b""))
        if whole is None:
            return blob
        own = (each for each in whole.walk() if names & {each.name.rpartition(".")[2], *each.binds})
        return [whole.text(each.lines) for each in own]

    changed = (shas for shas, change in edits if len(shas) == 2 and texts(change.old) != texts(change.new))
    return list(dict.fromkeys((sha, parent) for sha, parent in changed))


def _install_at(sha: str, history: Repository, failing: Install) -> Install:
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
            each for each in comparison.definitions if (each.file, each.name) == (part.file, part.name)
        ]
        others = namesakes if part.name else whole
        if part.grain is Grain.LINES:
            lines = (each for other in others for each in comparison.finer(other))
            others = [
                e for e in lines if e.grain is Grain.FILE or (e.start <= part.stop and part.start <= e.stop)
            ]
        found += others
    return found
