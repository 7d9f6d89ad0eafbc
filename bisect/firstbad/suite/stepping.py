"""Stepping back from the bad end, until a test passes."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from firstbad.driver.expense import long_builds, too_expensive
from firstbad.driver.interpreter import older_pythons, pythons_for
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.index.releases import find_release
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.runner import installed
from firstbad.outcome import Outcome
from firstbad.search import Graph, Judgement, Search
from firstbad.suite.ends import of_its_day, sha_of
from firstbad.suite.history import History
from firstbad.versions.moments import end_of_day, shifted
from firstbad.versions.pythons import ported
from firstbad.versions.requirements import from_index

_BAD_END, _UNTESTABLE = "the bad end", Judgement(Outcome.UNTESTABLE)
_UNTESTABLE_IN_A_ROW = 3  # then older commits no longer install
_DAYS_BACK = (2, 8, 30, 180, 730)
_YEAR = 365
_YEARS_BACK = tuple(_YEAR * years for years in (3, 4, 5, 7))  # in days
_OLDER_PYTHONS = 2


def step_back(session: Session, history: History, bad: Recipe) -> Iterator[Observation]:
    """Yield observations of ever older states.

    The caller stops at the first pass. Every test takes the same steps, so it pays only for new ones.
    """
    past = _OldStates(session, bad.python)
    yield from _commits(past, history, bad)
    yield from _surroundings(past, history, bad)


@dataclass
class _OldStates:
    """Runs old states. One that fails in a new way on an older Python gets a try on the bad end's."""

    session: Session
    python: str
    _whatever_python: set[str] = field(default_factory=set)  # kinds of error that both have shown

    def observe(self, candidate: Candidate) -> Observation:
        observe, recipe = self.session.prober.observe, replace(candidate.recipe, python=self.python)
        if (
            recipe == candidate.recipe
            or not recipe.exact
            or too_expensive(self.session, recipe, candidate.recipe)
        ):
            return observe(candidate, "end")
        then = observe(replace(candidate, own_day=None), "end")
        if not then.unclear:
            return then
        if _kind(then) in self._whatever_python:
            return observe(candidate, "end")
        now = observe(replace(candidate, recipe=recipe), "end")
        if _kind(now) == _kind(then) or now.of_own_day:
            self._whatever_python.add(_kind(then))
        return then if now.unclear else now


def _kind(seen: Observation) -> str:
    return seen.error.partition(":")[0]


def _commits(past: _OldStates, history: History, bad: Recipe) -> Iterator[Observation]:
    """Yield runs of older commits in growing strides, each with the dependencies of its own day."""
    session = past.session
    line = [sha for sha in history.repository.first_parents(sha_of(bad)) if sha != history.uncommitted]
    newest = next(iter(line), None)
    if newest and installed(_as_committed(session, history, newest, bad.python).recipe) == installed(bad):
        del line[0]
    search, unclear = Search(Graph.line([*reversed(line), _BAD_END])), 0
    search.record(_BAD_END, Judgement(Outcome.FAILURE))
    session.journal.stage("Looking for an older commit that passes, with the dependencies of its day")
    errors: dict[str, str] = {}
    while sha := next(iter(search.propose()), None) or _between_errors(line, errors):
        todays = history.holding(sha, bad).recipe if sha != newest else None  # if its own no longer install
        candidate = replace(_as_committed(session, history, sha, bad.python), own_day=todays)
        yield (seen := past.observe(candidate))
        # With today's dependencies, a failure says nothing about how it was then.
        is_blind = seen.outcome == Outcome.UNTESTABLE or seen.of_own_day
        search.record(sha, _UNTESTABLE if is_blind else seen.judgement)
        errors[sha] = "" if is_blind else _kind(seen)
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


def _surroundings(past: _OldStates, history: History, bad: Recipe) -> Iterator[Observation]:
    """Yield runs of the bad end's code: with recent dependencies, on older Pythons, and then as years ago."""
    session = past.session
    start, sha = bad.as_of or session.world.now(), sha_of(bad)
    older = [python for python in older_pythons(session, bad.python) if history.allows(python)]
    pythons = [bad.python, *([] if session.settings.python else older)]

    def back(days: int) -> tuple[str, str | None]:
        day = end_of_day(shifted(start, days=-days))
        return next((python for python in pythons if ported(python) <= day), pythons[-1]), day

    ways = [*map(back, _DAYS_BACK), *((python, bad.as_of) for python in pythons[1 : 1 + _OLDER_PYTHONS])]
    known = {bad.key}
    for python, day in [*ways, *map(back, _YEARS_BACK)]:
        recipe = (candidate := history.candidate(sha, python, day)).recipe
        if recipe.exact and recipe.key not in known and not long_builds(session, recipe):
            known.add(recipe.key)
            other = [f"Python {python}"] * (python != bad.python)
            other += [f"the dependencies of {day or '':.10}"] * (day != bad.as_of)
            session.journal.stage(f"Trying {' and '.join(other)}")
            yield past.observe(candidate)


def _as_committed(session: Session, history: History, sha: str, python: str) -> Candidate:
    return of_its_day(history, sha, _python_then(session, history, sha, python))


def _python_then(session: Session, history: History, sha: str, python: str) -> str:
    """Return the newest Python that had wheels for a commit's dependencies. A recent one keeps `python`."""
    day = history.day_of(sha)
    if session.settings.python or day is None or history.python_at(sha):
        return python
    is_recent = day > shifted(session.world.now(), days=-_YEAR)
    known = [python, *filter(history.allows, older_pythons(session, python))]
    timely = next((python for python in known if is_recent or ported(python) <= day), known[-1])
    with contextlib.suppress(InputError):  # such a commit cannot be tested on any
        pins = from_index(history.locked(sha, timely))
        if pins != from_index(history.locked(history.tree.commit, python)):
            pages = session.world.catalog.recent_all({name: [version] for name, version in pins.items()})
            releases = filter(None, (find_release(pages[name], version) for name, version in pins.items()))
            return pythons_for(session, list(releases), timely)[0]
    return timely
