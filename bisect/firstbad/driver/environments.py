"""The way in when the package is unknown: ends that are days or files of pinned packages."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from firstbad.driver.ends import Ends, check_good_end, run_ends, script_fault
from firstbad.driver.hunt import NEARLY_REAL, Hunt
from firstbad.driver.interpreter import earliest_moment, fitting_pythons
from firstbad.driver.package import Findings
from firstbad.driver.prober import Prober
from firstbad.driver.releases import Finding
from firstbad.driver.session import Session
from firstbad.driver.space import Space, line
from firstbad.driver.swap import Pair
from firstbad.driver.terms import Candidate, Verdict
from firstbad.envs.recipe import Recipe, Untestable
from firstbad.errors import InputError
from firstbad.history.pinned import Pinned, is_pinned_file, read_pinned
from firstbad.history.releases import Published, find_release
from firstbad.moments import end_of_day, now, parse_moment
from firstbad.outcome import Outcome, Status
from firstbad.requirements import Pins, markers_for, name_of, pinned, without

TODAY = "today"


@dataclass(frozen=True)
class Snapshot:
    """An end that names a whole environment."""

    name: str
    as_of: str | None = None
    file: Pinned | None = None
    releases: dict[str, Published] = field(default_factory=dict)  # the file's pins that an index has

    @property
    def pins(self) -> Pins:
        return {name: release.version for name, release in self.releases.items()}


def names_an_environment(session: Session, option: str) -> bool:
    end = getattr(session.settings, option)
    return bool(
        end and (end == TODAY or parse_moment(end) or is_pinned_file(end, session.case.folder_of(option)))
    )


def search_environments(prober: Prober, requirements: tuple[str, ...]) -> Findings:
    session, settings = prober.session, prober.session.settings
    if settings.flaky:
        raise InputError("--flaky searches one package.", "Give --package, and releases or commits as ends.")
    bad, good = (
        _read(session, "bad", settings.python),
        _read(session, "good", settings.python) if settings.good else None,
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
        end = _read(session, "good", recipe.python) if good.file else good
        return _candidate(prober, end, requirements, recipe.python, held=recipe.pins)

    ends = run_ends(prober, _attempts(prober, bad, good, requirements), good_for if good else None)
    if ends.good:
        check_good_end(prober, ends.good)
    elif (
        (fault := script_fault(ends.bad))
        and ends.bad.run.raised
        and "SyntaxError" in ends.bad.run.raised.kinds
    ):
        raise Verdict(Status.INCONCLUSIVE, fault)
    if ends.good and good and (good.file or bad.file or (good.as_of or now()) > (bad.as_of or now())):
        pair = Pair(ends.good, ends.bad)
    else:
        pair = _search_days(prober, ends, good.as_of if good else None, bad.as_of, requirements)
    return Findings((Finding(follow=pair),), ends)


def _read(session: Session, option: str, python: str | None) -> Snapshot:
    end = getattr(session.settings, option) or session.settings.as_of or TODAY
    if end == TODAY:
        return Snapshot(TODAY)
    if moment := parse_moment(end):
        return Snapshot(end, max(moment, earliest_moment(session)))
    file = read_pinned(end, session.case.folder_of(option), markers_for(python) if python else None)
    pages = session.catalog.read_all(file.pins)
    found = {name: find_release(pages[name], version) for name, version in file.pins.items()}
    releases = {name: release for name, release in found.items() if release}
    name = Path(end).name if ":" not in end else end
    swapped = [
        f"{n} {r.version} stands in for {file.pins[n]}"
        for n, r in releases.items()
        if "+" in file.pins[n] and "+" not in r.version
    ]
    missing = [f"no index has {n} {file.pins[n]}" for n in found if n not in releases]
    if remarks := [*(entry.rstrip(".") for entry in file.skipped), *missing, *swapped]:
        session.journal.note(f"In {name}: {'; '.join(remarks)}.")
    if not releases:
        raise InputError(f"No index has any of the versions in {name}.", "Name their index with --index.")
    uploads = [release.uploaded for release in releases.values()]
    newest = end_of_day(max(filter(None, uploads))) if all(uploads) else None
    return Snapshot(name, newest, file, releases)


def _attempts(
    prober: Prober, bad: Snapshot, good: Snapshot | None, requirements: tuple[str, ...]
) -> Iterator[Candidate]:
    session = prober.session
    ends = [end for end in (bad, good) if end]
    needed = [release for end in ends for release in end.releases.values()]
    since = min((end.as_of for end in ends if end.as_of and not end.file), default=None)
    pythons = fitting_pythons(session, needed, since, (bad.file and bad.file.requires_python) or "")
    stated = bad.file and bad.file.python
    if stated in session.description.pythons and not session.settings.python:
        pythons = [stated, *pythons]
    for python in dict.fromkeys(pythons):
        yield _candidate(prober, _read(session, "bad", python) if bad.file else bad, requirements, python, {})


def _candidate(
    prober: Prober, end: Snapshot, requirements: tuple[str, ...], python: str, held: Pins
) -> Candidate:
    recipe = Recipe(python, prober.session.indexes, requirements, as_of=end.as_of)
    if end.file is None:
        return Candidate(end.name, "date", recipe)
    # A file may list only some packages. The rest are resolved, and are the same at both ends.
    rest = without(requirements if prober.session.case.dependencies else (), end.pins)
    recipe = replace(recipe, requirements=rest + pinned(end.pins), pins=held | dict(end.file.constraints))
    try:
        prober.runner.resolve(recipe)
    except Untestable:
        prober.session.journal.note(f"The pins in {end.name} conflict, so they were installed as listed.")
        recipe = replace(recipe, pins=end.pins, exact=True)
    return Candidate(end.name, "packages", recipe)


def _search_days(
    prober: Prober, ends: Ends, start: str | None, end: str | None, requirements: tuple[str, ...]
) -> Pair:
    """Only days on which one of the packages had a release can resolve differently from the day before."""
    session = prober.session
    first, last = (start or earliest_moment(session))[:10], (end or now())[:10]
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

    session.journal.stage(f"Searching {len(days)} days with a new release")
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
