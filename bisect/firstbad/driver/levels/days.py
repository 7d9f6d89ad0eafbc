"""From two days, or one, to two neighbouring days."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL, Bisection
from firstbad.driver.ends.faults import script_fault
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.from_git import days_with_a_commit, git_pins_as_of
from firstbad.driver.interpreter import earliest_moment, older_pythons
from firstbad.driver.levels.interpreter import on_python
from firstbad.driver.session import Session
from firstbad.driver.space import Space, line
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate, Undecided
from firstbad.outcome import Outcome
from firstbad.pinned.venvs import interpreter_named
from firstbad.versions.moments import end_of_day
from firstbad.versions.requirements import from_index, name_of


class NeverPassed(Undecided):
    pass


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    bad, good = finding.pair.failing, finding.pair.other
    # Whoever names the bad end by its interpreter suspects the interpreter.
    if good is None and interpreter_named(session.settings.bad or ""):
        for python in older_pythons(session, bad.recipe.python):
            if (older := session.prober.observe(on_python(bad, python))).outcome == Outcome.PASS:
                yield Finding(Pair(bad, older), Between.STATES)
                return
    days = _days_with_a_release(session, finding.pair)
    known = {end.name: end.candidate for end in finding.pair.sides}
    requirements = requirements_of(session) or tuple(map(name_of, bad.recipe.requirements))
    template = Recipe(bad.recipe.python, bad.recipe.indexes, requirements, constraints=bad.recipe.constraints)

    def candidate(name: str) -> Candidate:
        if name in known:
            return known[name]
        return Candidate(name, "date", git_pins_as_of(session, replace(template, as_of=end_of_day(name))))

    session.journal.stage(f"Searching {len(days):,} day{'s' * (len(days) != 1)} with a new release")
    bisection = Bisection(
        session, Space(line([*([good.name] if good else []), *days, bad.name]), candidate, looks_behind=True)
    )
    bisection.know(bad, *filter(None, [good]))
    pair = bisection.run(trusting=NEARLY_REAL)
    if not (pair and pair.passing):
        reason = "The script passed on no earlier day that was tried. Name the package with --package."
        raise NeverPassed(script_fault(bad) or reason)
    yield Finding(Pair(pair.failing, pair.passing), Between.PACKAGES)


def _days_with_a_release(session: Session, ends: Pair) -> list[str]:
    """Only they can resolve differently from the day before."""
    first = ((ends.other and ends.other.recipe.as_of) or earliest_moment(session))[:10]
    last = (ends.failing.recipe.as_of or session.world.now())[:10]
    packages = {name for end in ends.sides for name in from_index(end.recipe.pins)}
    releases = (each for page in session.world.catalog.read_all(sorted(packages)).values() for each in page)
    uploads = {each.uploaded[:10] for each in releases if each.uploaded and not each.number.is_prerelease}
    uploads |= days_with_a_commit(session, ends.failing.recipe)
    return sorted(day for day in uploads if first <= day < last and not (ends.other and day == first))
