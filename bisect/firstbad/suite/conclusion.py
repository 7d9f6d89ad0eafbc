"""From what is known of one test to its group."""

from dataclasses import replace

from firstbad.driver.conclusion import conclude, so_far
from firstbad.driver.findings import Finding
from firstbad.driver.session import Session
from firstbad.groups import Group, Kind
from firstbad.observe.observation import Contradiction
from firstbad.outcome import Status
from firstbad.result import Change, Result
from firstbad.suite.breaks import with_context
from firstbad.suite.bump import bump
from firstbad.suite.criterion import Pytest
from firstbad.suite.ends import SHALLOW
from firstbad.suite.history import History
from firstbad.suite.junit import SESSION
from firstbad.suite.red import flaky
from firstbad.system.stopping import Stopped
from firstbad.versions.pythons import PYTHON


def conclude_group(session: Session, history: History, test: str, known: Finding) -> Group:
    error = session.prober.criterion.error
    contradicts = any(isinstance(why, Contradiction) for why in known.doubts) and not known.changes
    if contradicts or any(_runs_the_same(session, test, answer) for answer in known.answers):
        return flaky(test, error)
    if known.pair.other is None:
        notes = _never_passed(history, test)
        return Group((test,), Status.INCONCLUSIVE, Kind.NEVER_PASSED, notes=notes, error=error)
    bumped, result = bump(session, history, known), conclude(session, known, None)
    return _with_context(session, history, known, _group(history, test, result, bumped))


def group_so_far(session: Session, history: History, test: str, stop: Stopped) -> Group:
    return _with_context(session, history, stop.known, _group(history, test, so_far(session, stop), None))


def _with_context(session: Session, history: History, known: Finding, group: Group) -> Group:
    changes = (with_context(session, history, known, change) for change in group.changes)
    return replace(group, changes=tuple(changes))


def _group(history: History, test: str, result: Result, bumped: Change | None) -> Group:
    changes, notes = result.changes, result.notes
    if bumped := bumped if bumped and bumped.place not in [change.place for change in changes] else None:
        changes = (bumped, *changes)
    if any(_is_uncommitted(history, change) for change in changes):
        changes = tuple(replace(c, repository=None) if _is_uncommitted(history, c) else c for c in changes)
        notes += (f"{history.uncommitted:.10} stands for your uncommitted changes; git does not know it.",)
    kind = Kind.LOCK if bumped else _kind(history, result.changes)
    return Group((test,), result.status, kind, changes, notes, result.error, result.workaround)


def _runs_the_same(session: Session, test: str, answer: Finding) -> bool:
    """Tell whether a commit changed nothing that a test runs.

    Today's tests run on both, so a commit that changed only tests or docs can have broken nothing.
    """
    program = session.prober.program
    assert isinstance(program, Pytest)
    if not (answer.pair.neighbours and answer.change and answer.change.package == program.project):
        return False
    old, new = answer.pair.sides
    return old.recipe.pins == new.recipe.pins and program.trees.are_alike(old.name, new.name, test)


def _kind(history: History, changes: tuple[Change, ...]) -> Kind:
    if not changes:
        return Kind.UNKNOWN
    first = changes[0]
    if first.package != history.name:
        return Kind.PYTHON if first.package == PYTHON else Kind.DEPENDENCY
    return Kind.UNCOMMITTED if _is_uncommitted(history, first) else Kind.COMMIT


def _is_uncommitted(history: History, change: Change) -> bool:
    return bool(history.uncommitted and change.commit and change.commit.after == history.uncommitted)


def _never_passed(history: History, test: str) -> tuple[str, ...]:
    notes = ["It passed at no older commit that was tried, nor with older dependencies or an older Python."]
    if "::" not in test:
        notes = [
            f"pytest cannot {'start' if test == SESSION else 'collect it'}, here or anywhere earlier. "
            "Correct the error, or add what is missing with --with."
        ]
    path = test.partition("::")[0]
    if test != SESSION and (changed := history.last_change(path)):
        when = f"last changed in {changed[:10]}" if history.day_of(changed) else "has uncommitted changes"
        notes.append(f"The test itself may be at fault: {path} {when}.")
    return (*notes, *[SHALLOW] * history.shallow)
