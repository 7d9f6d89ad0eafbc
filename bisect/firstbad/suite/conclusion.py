"""From what is known of one test to its group."""

import shlex
from dataclasses import replace

from firstbad.driver.conclusion import conclude
from firstbad.driver.findings import Finding, Pair
from firstbad.driver.levels.interpreter import PYTHON
from firstbad.driver.session import Session
from firstbad.groups import Group, Kind
from firstbad.observe.observation import Contradiction
from firstbad.outcome import Status
from firstbad.result import Change
from firstbad.suite.blame import beside
from firstbad.suite.ends import SHALLOW
from firstbad.suite.history import History
from firstbad.suite.junit import SESSION
from firstbad.suite.red import flaky


def conclude_group(session: Session, history: History, test: str, known: Finding) -> Group:
    error = session.prober.criterion.error
    if any(isinstance(why, Contradiction) for why in known.doubts) and not known.changes:
        return flaky(test, error)
    if known.pair.other is None:
        notes = _never_passed(history, test)
        return Group((test,), Status.INCONCLUSIVE, Kind.NEVER_PASSED, notes=notes, error=error)
    result = conclude(session, replace(known, pair=Pair(beside(known.pair.failing), known.pair.other)), None)
    changes, notes = result.changes, result.notes
    if "::" not in test and result.workaround:
        again = f"firstbad tests --with {shlex.quote(result.workaround)}"
        notes += (f"This kept tests from running at all. To see what else fails, run {again}.",)
    if any(_is_uncommitted(history, change) for change in result.changes):
        changes = tuple(replace(c, repository=None) if _is_uncommitted(history, c) else c for c in changes)
        notes += (f"{history.uncommitted:.10} stands for the working tree, and is not in your repository.",)
    return Group((test,), result.status, _kind(history, known), changes, notes, error, result.workaround)


def _kind(history: History, known: Finding) -> Kind:
    if not known.changes:
        return Kind.UNKNOWN
    first, *others = known.changes
    if first.package != history.name:
        return Kind.PYTHON if first.package == PYTHON else Kind.DEPENDENCY
    if others:
        return Kind.LOCK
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
