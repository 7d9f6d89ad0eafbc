"""From what is known to a result."""

from dataclasses import replace

from firstbad.driver.ends.faults import script_fault
from firstbad.driver.ends.hints import hints
from firstbad.driver.expense import too_expensive
from firstbad.driver.findings import Between, Finding
from firstbad.driver.record import blank_result
from firstbad.driver.session import Session
from firstbad.driver.workaround import last_working, workaround
from firstbad.index.releases import candidates_among
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Undecided
from firstbad.outcome import Direction, Status
from firstbad.result import Change, Newest, Result
from firstbad.system.stopping import Stopped, keeping

UNFIXED = "No later release passes."


def conclude(session: Session, known: Finding, stored: Result | None) -> Result:
    for note in known.all_notes:
        session.journal.note(note)
    changes = tuple(_with_stored_commit(session, change, stored) for change in known.answers)
    if known.doubts and not changes:
        return unanswered(session, *known.doubts)
    never_worked = known.pair.other is None and all(
        change.direction == Direction.APPEARED for change in changes
    )
    if never_worked and (fault := script_fault(known.pair.failing)):
        return unanswered(session, Undecided(fault))
    for why in known.doubts:
        session.journal.note(str(why))
    fixes = [finding for finding in known.below if known.between == Between.ENDS and finding.pair.fix]
    if unfixed := any(not (finding.below or finding.undecided) for finding in fixes):
        session.journal.note(UNFIXED)
    if known.doubts or not all(map(is_exact, changes)):
        status = Status.NARROWED
    elif unfixed and (not changes or session.settings.find == "fix"):
        status = Status.UNFIXED
    else:
        status = Status.FOUND
    with keeping(lambda _: _result(session, status, changes, known.workaround)):
        newest = _newest(session, known, run=any(finding.pair.other is None for finding in fixes))
        return replace(_result(session, status, changes, workaround(session, known)), newest=newest)


def so_far(session: Session, stop: Stopped) -> Result:
    """Return the result of a search that was stopped. No run is made for it."""
    known: Finding | None = stop.known
    for note in known.all_notes if known else ():
        session.journal.note(note)
    changes, advice = (
        (known.changes, known.workaround or last_working(session, known)) if known else ([], None)
    )
    return stopped(_result(session, Status.NARROWED, tuple(changes), advice), stop)


def stopped(result: Result, stop: Stopped) -> Result:
    return replace(result, status=Status.NARROWED, notes=(str(stop), *result.notes))


def _result(session: Session, status: Status, changes: tuple[Change, ...], advice: str | None) -> Result:
    return replace(blank_result(session, status), changes=changes, workaround=advice)


def unanswered(session: Session, *doubts: Undecided) -> Result:
    session.journal.notes[:0] = dict.fromkeys(map(str, doubts))
    for hint in hints(session.case, doubts[0].status):
        session.journal.note(hint)
    return blank_result(session, doubts[0].status)


def is_exact(change: Change) -> bool:
    deepest = change.commit or change.release
    return bool(deepest and deepest.after)


def _with_stored_commit(session: Session, finding: Finding, stored: Result | None) -> Change:
    new = finding.change
    assert new
    for old in stored.changes if stored and finding.unreachable else ():
        if old.commit and replace(old, commit=None).place == new.place:
            session.journal.note(MinorNote.EARLIER_COMMIT.format())
            return replace(old, carried_over=True, checks=new.checks)
    return new


def _newest(session: Session, known: Finding, *, run: bool) -> Newest | None:
    subject = known.subject
    if subject is None or not any(
        finding.between == Between.RELEASES for finding in known.below[:1] if known.line
    ):
        return None
    releases = candidates_among(
        subject.project.releases, pre=session.settings.pre, like=[known.pair.failing.name]
    )
    newest = next((release for release in reversed(releases) if not release.yanked), None)
    seen = next((end for end in known.pair.sides if newest and end.name == newest.version), None)
    if newest and seen is None and run:
        candidate = subject.on_a_fitting_python(newest.version)
        recipe = None if candidate.unfit else session.runner.resolved(candidate.recipe)
        if recipe and too_expensive(session, recipe, known.pair.failing.recipe):
            session.journal.note(MinorNote.NEWEST_NOT_RUN.format(release=candidate.label))
            return None
        seen = session.prober.observe(candidate, "newest")
        if seen.recipe.python != subject.held.python:
            session.journal.note(
                MinorNote.OTHER_PYTHON.format(release=seen.candidate.label, python=seen.recipe.python)
            )
    return Newest(seen.name, seen.outcome, seen.error) if seen else None
