"""Did the bug go, and come back? Later releases are read, and those that lack its lines are run."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from firstbad.driver.findings import Pair
from firstbad.driver.session import Session
from firstbad.driver.space import DEAR
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome

_FEWEST, _SECONDS = 4, 10

Lines = frozenset[tuple[str, bytes]]  # each with its file


def later_pass(session: Session, subject: Subject, pair: Pair, later: Sequence[str]) -> Observation | None:
    """`later` are the releases after the boundary, up to the bad end."""
    ran = {step.candidate for step in session.journal.steps if step.package == subject.name}
    names = [n for n in later if n in subject.project.by_version and n not in ran and not subject.unfit(n)]
    if not (names and pair.other):
        return None
    read, lacking = _read(
        session, subject, pair.other, pair.failing, [n for n in names if subject.cost(n) < DEAR]
    )
    untested = len(names) - read + len(lacking)
    for name in _for_a_while(lacking):
        if (seen := session.prober.observe(subject.candidate(name))).outcome == Outcome.PASS:
            return seen
        untested -= 1
    if untested:
        session.journal.note(
            f"{untested} of the releases after {pair.failing.candidate.label} were not checked for a pass, "
            "which would show that the bug went and came back. firstbad sweep runs them all."
        )
    return None


def _read(
    session: Session, subject: Subject, passing: Observation, failing: Observation, names: Sequence[str]
) -> tuple[int, list[str]]:
    """How many were read, and those in which a line is not as the boundary left it, new states first."""
    if not names:
        return 0, []
    runner, sides = session.runner, (passing, failing)
    old, new = (runner.contents(side.recipe).files for side in sides)
    used = {path for side in sides for path in side.run.imported}
    paths = [path for path in sorted(used or {*old, *new}) if old.get(path) != new.get(path)]

    def lines(recipe: Recipe) -> Lines:
        files = runner.read(recipe, paths)
        return frozenset((path, line.strip()) for path, data in files.items() for line in data.splitlines())

    before, after = (lines(side.recipe) for side in sides)
    executed = {
        (path, line.encode())
        for side in sides
        for path, functions in (side.trace or {}).items()
        for each in functions.values()
        for line in each
    }
    changed = (before ^ after) & executed or before ^ after
    states: dict[Lines, list[str]] = {}
    for name in _for_a_while(names):
        with contextlib.suppress(Untestable):
            alone = Recipe(
                failing.recipe.python, failing.recipe.indexes, (), subject.name, Release(name), exact=True
            )
            states.setdefault(lines(alone) & changed, []).append(name)
    read = sum(map(len, states.values()))
    if changed:  # or the change is in data or compiled code, and any release may lack it
        states.pop(after & changed, None)
    firsts = [alike[0] for alike in states.values()]
    return read, firsts + [name for alike in states.values() for name in alike[1:]]


def _for_a_while(names: Sequence[str]) -> Iterator[str]:
    deadline = time.monotonic() + _SECONDS
    return (name for n, name in enumerate(names) if n < _FEWEST or time.monotonic() < deadline)
