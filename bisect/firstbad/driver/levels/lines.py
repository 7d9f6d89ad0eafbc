"""Undoing a release or a commit: its lines are reverted in the version that the user has."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

from firstbad.cause.commits import install_at
from firstbad.cause.comparison import Install
from firstbad.cause.cure import Cure, FileEdit
from firstbad.cause.hunks import Fate, Hunk, carry, fate_of, hunks_of, is_reverted_alone, rebased
from firstbad.driver.findings import Finding
from firstbad.driver.levels.cause import CauseSearch
from firstbad.driver.levels.sides import NoCommit, place_sides
from firstbad.driver.proof import undoing
from firstbad.driver.session import Session
from firstbad.driver.space import EXPENSIVE
from firstbad.driver.subject import Subject
from firstbad.driver.undo import Downgrade, Revert
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.git.guess import installed_path
from firstbad.git.repository import FileChange
from firstbad.observe.runner import installed
from firstbad.outcome import Outcome
from firstbad.result import Boundary, Change, Check

_MOST_FILES = 20  # of a whole change that is reverted without a search for its cause
_FEW_HUNKS = 12  # among which a cause takes only a few runs
_MOST_COMMITS, _MOST_RELEASES = 200, 24  # that are read, to see that the lines stayed
_EITHER = (
    "The first candidate brought such a failure. The last rewrote those lines and still fails, "
    "and no run can tell whether that is the same bug or a new one."
)


def with_revert(session: Session, finding: Finding, search: CauseSearch) -> Finding:
    """Return the finding with its culprit undone at the bad end, or with a check that says why it is not."""
    question, subject, pair = finding.question, finding.subject, finding.pair
    if not (question and subject and pair.passing):
        return finding
    bad = question.pair.failing
    if installed(bad.recipe) == installed(pair.failing.recipe) and not subject.reverts:
        # Only the older release needs these.
        dropped = sorted(pair.passing.recipe.pins.keys() - bad.recipe.pins.keys())
        return undoing(session, finding, Downgrade(pair.passing.recipe, (subject.name, *dropped)))
    # The user may have asked for less than the cause, and then the whole change may do in its place.
    if not (search.is_done or (subject.reverts and session.certainty.steady)):
        whole = _hunks(subject, finding, _whole_change(subject, finding))
        tried = _reverted(session, finding, subject, whole, is_cause=False) if whole else finding
        outcome = tried.undone and tried.undone.judged_by(session.prober.criterion).outcome
        is_cured = outcome == Outcome.PASS and is_reverted_alone(whole, subject.project.install(bad.recipe))
        if is_cured or (outcome and not session.certainty.steady):
            return tried
        in_doubt = (
            outcome in (Outcome.FAILURE, Outcome.PASS) or 0 < len(whole) <= _FEW_HUNKS or pair.has_other_error
        )
        if not (in_doubt and session.certainty.steady):
            reason = f"Whether {bad.candidate.label} passes with only this change undone"
            return _not_reverted(finding, f"{reason}. --stop-at cause finds its lines, and tests that.")
    if search.found and search.found.parts and search.found.cure.is_text:
        return _reverted(
            session, finding, subject, _hunks(subject, finding, search.found.cure), is_cause=True
        )
    finding = _with_fate(session, finding, subject, ())
    return _not_reverted(
        finding, f"Its lines are not known, so they were not undone in {bad.candidate.label}."
    )


def _not_reverted(finding: Finding, reason: str) -> Finding:
    return finding.checked(Check(Revert.check, "not-made", reason))


def _hunks(subject: Subject, finding: Finding, cure: Cure) -> tuple[Hunk, ...]:
    return hunks_of(cure, subject.project.install(finding.pair.failing.recipe))


def _whole_change(subject: Subject, finding: Finding) -> Cure:
    """Return all that differs in the files that the script imported; nothing if that is too much."""
    sides = finding.pair.sides
    passing, failing = (subject.project.install(side.recipe) for side in sides)
    used = {path for side in sides for path in side.run.imported}
    paths = sorted(
        path
        for path in passing.hashes.keys() | failing.hashes.keys()
        if passing.hashes.get(path) != failing.hashes.get(path)
        if path in used or not (used and path.endswith(".py"))
    )
    if len(paths) > _MOST_FILES or not passing.sizes.keys().isdisjoint(paths):
        return Cure(())
    passing.load(paths)
    failing.load(paths)
    return Cure(tuple(FileEdit(path, failing.get(path), passing.get(path)) for path in paths))


def _reverted(
    session: Session, finding: Finding, subject: Subject, hunks: tuple[Hunk, ...], *, is_cause: bool
) -> Finding:
    assert finding.question and finding.pair.other
    bad, before = finding.question.pair.failing, finding.pair.other.name
    finding = _with_fate(session, finding, subject, hunks)
    culprit = finding.continues.culprit if isinstance(finding.continues, Revert) else finding.change
    revert = Revert(subject.project, hunks, before, culprit)
    hides = any(above.pair.has_other_error for above in finding.lineage)
    # Reading the later versions takes long for a whole change, and is in vain if that does not run.
    is_large = not (is_cause or hides) and len(hunks) > _FEW_HUNKS
    if is_large and not (tried := undoing(session, finding, revert)).undo:
        return tried
    # Lines that went and are there again were brought by another culprit.
    watched, until = set(hunks if is_cause else revert.carried(bad.recipe).applied), dict[Hunk, str]()
    files = {hunk.file for hunk in hunks} | revert.carried(bad.recipe).files.keys()
    for version, install in _later_versions(session, finding, subject, files) if watched else ():
        carried = carry(hunks, install)
        until |= dict.fromkeys(watched - until.keys() - carried.applied, version)
        files.update(carried.files)
    revert = replace(revert, until=until)
    tried = undoing(session, finding, revert)
    if tried.undo is None and hides:  # undone only before the bad end, it still shows what it hides
        return undoing(session, finding, replace(revert, until=dict.fromkeys(hunks, bad.name) | until))
    return tried


def _with_fate(session: Session, finding: Finding, subject: Subject, hunks: tuple[Hunk, ...]) -> Finding:
    """Return the finding as the sequel of an earlier culprit, if it is only where that one stopped fitting.

    Where it may as well be a new bug, its change holds both.
    """
    for revert, fate in _fates(session, finding, subject, hunks) if subject.reverts else ():
        if fate == Fate.REWRITTEN:
            return replace(finding, continues=revert)
        if fate == Fate.UNCLEAR and revert.culprit and finding.change:
            session.journal.note(_EITHER)
            return replace(finding, change=_either(revert.culprit, finding.change))
    return finding


def _either(first: Change, second: Change) -> Change:
    def joined(one: Boundary | None, other: Boundary | None) -> Boundary | None:
        if not (one and other):
            return None
        names = [name for side in (one, other) for name in ([side.after] if side.after else side.candidates)]
        return (
            other
            if one.after and one.after == other.after
            else Boundary(one.before, None, (*dict.fromkeys(names),))
        )

    release, commit = joined(first.release, second.release), joined(first.commit, second.commit)
    return replace(
        second, release=release, commit=commit, origin=None, cause=None, commit_range=None, suspects=()
    )


def _fates(
    session: Session, finding: Finding, subject: Subject, hunks: tuple[Hunk, ...]
) -> Iterator[tuple[Revert, Fate]]:
    """Yield the reverts of earlier culprits that stop working at this boundary, the latest first."""
    failing = finding.pair.failing
    old, new = (replace(side.recipe, put_back=None) for side in finding.pair.sides)
    for revert in reversed(subject.reverts):
        lost = revert.carried(old).applied - revert.carried(new).applied
        # Of a whole change, version numbers and the like are always lost.
        lost = frozenset(hunk for hunk in lost if session.certainty.steady or _is_code(hunk))
        if lost and revert.patched(finding.pair.sides[0].name, old).put_back:
            others = tuple(other.patched for other in subject.undos if other is not revert)
            parent = replace(finding.pair.sides[0].candidate.using(old), patches=others)
            before = session.prober.observe(parent, "swap")
            same_class = before.error.partition(":")[0] == failing.error.partition(":")[0]
            install = subject.project.install(new)
            if before.outcome != Outcome.PASS:
                last = rebased([hunk for hunk in revert.hunks if hunk in lost], subject.project.install(old))
                reworded = before.judgement.reworded
                yield (
                    revert,
                    fate_of(last, install, hunks, same_error_class=same_class, same_statement=reworded),
                )
        elif revert.patched(failing.name, new).put_back and revert.is_behind(failing, session.runner):
            yield revert, Fate.REWRITTEN


def _is_code(hunk: Hunk) -> bool:
    return hunk.file.endswith(".py") and not any("version" in line.text.lower() for line in hunk.sides[0])


def _later_versions(
    session: Session, finding: Finding, subject: Subject, files: set[str]
) -> Iterator[tuple[str, Install]]:
    """Yield the versions up to the bad end that may have changed a culprit's lines, oldest first.

    Meanwhile the caller adds to `files` those that the lines move to.
    """
    assert finding.question
    project, culprit, bad = subject.project, finding.pair.failing, finding.question.pair.failing
    tip = None
    if culprit.candidate.level == "commit":
        with contextlib.suppress(NoCommit):
            tip = place_sides(project, [bad])[0].sha
    if tip and project.history.is_ancestor(culprit.name, tip):
        tops, layout = {file.split("/")[0] for file in files}, project.install(culprit.recipe)
        commits = list(project.history.changes("--ancestry-path", f"{culprit.name}..{tip}"))

        def own(changes: list[FileChange]) -> list[FileChange]:
            return [change for change in changes if installed_path(change.path, tops) in files]

        touching = [n for n, (_, changes) in enumerate(commits) if own(changes)][-_MOST_COMMITS:]
        project.history.git.fetch_blobs(
            change.new for n in touching for change in own(commits[n][1]) if change.new
        )
        for header, changes in commits[min(touching, default=0) :]:
            if own(changes):
                yield (sha := header.split()[0]), install_at(sha, project.history, layout)
        return
    line = finding.question.line[:-1]
    first = next(
        above.pair.failing.name for above in finding.lineage if above.pair.failing.name in (*line, bad.name)
    )
    later = (
        [name for name in line[line.index(first) + 1 :] if name in project.by_version]
        if first in line
        else []
    )
    later = [name for name in later if subject.cost(name) < EXPENSIVE and not subject.unfit(name)]
    later = later[:: 1 + len(later) // _MOST_RELEASES]
    read = functools.partial(_release_alone, subject, bad.recipe)
    installs = zip(later, session.scheduler.map(read, later, jobs=4), strict=True)
    yield from ((name, install) for name, install in installs if install)


def _release_alone(subject: Subject, like: Recipe, version: str) -> Install | None:
    with contextlib.suppress(Untestable):
        return subject.project.install(
            Recipe(like.python, like.indexes, (), subject.name, Release(version), exact=True)
        )
    return None
