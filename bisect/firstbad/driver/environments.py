"""The way in when the package is unknown: ends that are days or files of pinned packages."""

from dataclasses import replace

from firstbad.driver.ends import Ends, check_good_end, run_ends, script_fault
from firstbad.driver.hunt import NEARLY_REAL, Hunt
from firstbad.driver.interpreter import earliest_moment
from firstbad.driver.package import Findings
from firstbad.driver.releases import Finding
from firstbad.driver.snapshots import read_snapshot, snapshot_attempts, snapshot_candidate
from firstbad.driver.space import Space, line
from firstbad.driver.swap import Pair
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.moments import end_of_day
from firstbad.observe.prober import Prober
from firstbad.observe.terms import Candidate, Verdict
from firstbad.outcome import Outcome, Status
from firstbad.report.phrase import count
from firstbad.requirements import name_of, without


def search_environments(prober: Prober, requirements: tuple[str, ...]) -> Findings:
    session, settings = prober.session, prober.session.settings
    if settings.flaky:
        raise InputError("--flaky searches one package.", "Give --package, and releases or commits as ends.")
    bad, good = (
        read_snapshot(session, "bad", settings.python),
        read_snapshot(session, "good", settings.python) if settings.good else None,
    )
    if not (requirements or bad.file or (good and good.file)):
        raise InputError("The script has no requirements to search.", "Name them with --with or --package.")
    for name in map(name_of, without(requirements, bad.pins)):
        if not any("@" in line for line in requirements if name_of(line) == name):
            session.catalog.require(name)
    if not requirements:
        requirements = tuple(next(end.pins for end in (bad, good) if end and end.file))

    def good_for(recipe: Recipe) -> Candidate:
        assert good
        end = read_snapshot(session, "good", recipe.python) if good.file else good
        return snapshot_candidate(prober, end, requirements, recipe.python, held=recipe.pins)

    ends = run_ends(prober, snapshot_attempts(prober, bad, good, requirements), good_for if good else None)
    if ends.good:
        check_good_end(prober, ends.good)
    elif (
        (fault := script_fault(ends.bad))
        and ends.bad.run.raised
        and "SyntaxError" in ends.bad.run.raised.kinds
    ):
        raise Verdict(Status.INCONCLUSIVE, fault)
    if (
        ends.good
        and good
        and (
            good.file or bad.file or (good.as_of or session.world.now()) > (bad.as_of or session.world.now())
        )
    ):
        pair = Pair(ends.good, ends.bad)
    else:
        pair = _search_days(prober, ends, good.as_of if good else None, bad.as_of, requirements)
    return Findings((Finding(follow=pair),), ends)


def _search_days(
    prober: Prober, ends: Ends, start: str | None, end: str | None, requirements: tuple[str, ...]
) -> Pair:
    """Only days on which one of the packages had a release can resolve differently from the day before."""
    session = prober.session
    first, last = (start or earliest_moment(session))[:10], (end or session.world.now())[:10]
    packages = {name for each in ends.runs for name, version in each.recipe.pins.items() if version[0] != "@"}
    releases = [
        release for listed in session.catalog.read_all(sorted(packages)).values() for release in listed
    ]
    uploads = {r.uploaded[:10] for r in releases if r.uploaded and not r.number.is_prerelease}
    days = sorted(day for day in uploads if first <= day < last and not (ends.good and day == first))
    known = {each.name: each.candidate for each in ends.runs}
    template = Recipe(ends.bad.recipe.python, session.indexes, requirements)

    def candidate(name: str) -> Candidate:
        return known.get(name) or Candidate(name, "date", replace(template, as_of=end_of_day(name)))

    session.journal.stage(f"Searching {count(len(days), 'day')} with a new release")
    hunt = Hunt(
        prober, Space(line([*([ends.good.name] if ends.good else []), *days, ends.bad.name]), candidate)
    )
    hunt.know(*ends.runs)
    edge = hunt.run(trusting=NEARLY_REAL)
    if not (edge and edge.before and edge.before.outcome == Outcome.PASS):
        raise NeverPassed(script_fault(ends.bad))
    return Pair(edge.before, edge.reworded or edge.after)


class NeverPassed(Verdict):
    def __init__(self, script_fault: str | None) -> None:
        reason = "The script passed on no earlier day that was tried. Name the package with --package."
        super().__init__(Status.INCONCLUSIVE, script_fault or reason)
