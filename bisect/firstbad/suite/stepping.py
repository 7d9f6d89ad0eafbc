"""Stepping back from the bad end, until a test passes."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.levels.interpreter import older_pythons
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation
from firstbad.suite.ends import of_its_day, sha_of
from firstbad.suite.history import History
from firstbad.versions.moments import end_of_day, shifted

_UNCLEAR_IN_A_ROW = 3  # then the test is newer than the code that it would be run on
_DAYS_BACK = (2, 8, 30, 180, 730)
_OLDER_PYTHONS = 2


def step_back(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """The caller stops at the first pass. Every test takes the same steps, so it pays only for new ones."""
    yield from _commits(session, history, bad)
    yield from _surroundings(session, history, bad)


def _commits(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """In growing strides, each commit with the dependencies that it had when it was made."""
    line = [sha for sha in history.repository.first_parents(sha_of(bad)) if sha != history.uncommitted]

    def observe(back: int) -> Observation:
        candidate = of_its_day(history, line[back], bad.python)
        todays = history.holding(line[back], bad).recipe  # in case its own no longer install
        return session.prober.observe(replace(candidate, own_day=todays if back else None), "end")

    def too_old(seen: Observation) -> bool:
        return seen.unclear and not seen.judgement.reworded

    session.journal.stage("Stepping back, with the dependencies of each commit's day")
    failing, unclear = -1, list[int]()
    strides = [0, *(2**n for n in range(len(line).bit_length() + 1))] if line else []
    for back in dict.fromkeys(min(stride, len(line) - 1) for stride in strides):
        yield (seen := observe(back))
        failing, unclear = (failing, [*unclear, back]) if too_old(seen) else (back, [])
        if len(unclear) == _UNCLEAR_IN_A_ROW:
            break
    # A stride may have passed over the time when the test worked.
    while unclear and unclear[0] - failing > 1:
        middle = (failing + unclear[0]) // 2
        yield (seen := observe(middle))
        failing, unclear = (failing, [middle]) if too_old(seen) else (middle, unclear)


def _surroundings(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """The bad end's own code, with older dependencies and then on older Pythons."""
    start, sha = bad.as_of or session.world.now(), sha_of(bad)
    ways: list[tuple[str, str | None]] = [
        (bad.python, end_of_day(shifted(start, days=-n))) for n in _DAYS_BACK
    ]
    pythons = [each for each in older_pythons(session, bad.python) if history.allows(each)]
    ways += [(python, bad.as_of) for python in pythons[:_OLDER_PYTHONS] if not session.settings.python]
    known = {bad.key}
    for python, day in ways:
        recipe = (candidate := history.candidate(sha, python, day)).recipe
        if recipe.exact and recipe.key not in known:
            known.add(recipe.key)
            other = f"Python {python}" if python != bad.python else f"the dependencies of {day:.10}"
            session.journal.stage(f"Trying {other}")
            yield session.prober.observe(candidate, "end")
