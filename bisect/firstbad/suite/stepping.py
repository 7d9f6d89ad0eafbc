"""Stepping back from the bad end, until a test passes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from firstbad.driver.interpreter import older_pythons
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.search import Graph, Judgement, Search
from firstbad.suite.ends import of_its_day, sha_of
from firstbad.suite.history import History
from firstbad.versions.moments import end_of_day, shifted

_BAD_END, _UNTESTABLE = "the bad end", Judgement(Outcome.UNTESTABLE)
_UNTESTABLE_IN_A_ROW = 3  # then older commits no longer install
_DAYS_BACK = (2, 8, 30, 180, 730)
_OLDER_PYTHONS = 2


def step_back(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """The caller stops at the first pass. Every test takes the same steps, so it pays only for new ones."""
    yield from _commits(session, history, bad)
    yield from _surroundings(session, history, bad)


def _commits(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """In growing strides, each commit with the dependencies that it had when it was made."""
    line = [sha for sha in history.repository.first_parents(sha_of(bad)) if sha != history.uncommitted]
    search, unclear = Search(Graph.line([*reversed(line), _BAD_END])), 0
    search.record(_BAD_END, Judgement(Outcome.FAILURE))
    session.journal.stage("Stepping back, with the dependencies of each commit's day")
    errors: dict[str, str] = {}
    while sha := next(iter(search.propose()), None) or _between_errors(line, errors):
        todays = history.holding(sha, bad).recipe if sha != line[0] else None  # if its own no longer install
        candidate = replace(of_its_day(history, sha, bad.python), own_day=todays)
        yield (seen := session.prober.observe(candidate, "end"))
        # With today's dependencies, a failure says nothing about how it was then.
        is_blind = seen.outcome == Outcome.UNTESTABLE or seen.of_own_day
        search.record(sha, _UNTESTABLE if is_blind else seen.judgement)
        errors[sha] = "" if is_blind else seen.error.partition(":")[0]
        unclear = unclear + 1 if is_blind else 0
        for older in line[line.index(sha) :] if unclear == _UNTESTABLE_IN_A_ROW else ():
            search.record(older, _UNTESTABLE)


def _between_errors(line: list[str], errors: dict[str, str]) -> str | None:
    """Return the middle of the oldest stretch between two kinds of error, where a test may have passed."""
    tried = [at for at, sha in enumerate(line) if sha in errors]
    for newer, older in reversed([*pairwise(tried)]):
        kinds = {errors[line[newer]], errors[line[older]]}
        if older - newer > 1 and len(kinds - {""}) == 2:
            return line[(newer + older) // 2]
    return None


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
