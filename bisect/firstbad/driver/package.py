"""The way in when the package is known: ends that are releases or commits, and the line between them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from firstbad.driver.ends import Ends, check_good_end, run_ends, script_fault
from firstbad.driver.interpreter import fitting_pythons
from firstbad.driver.lineup import End, date_of, default_bad, line_up, read_end, release_at
from firstbad.driver.releases import Finding, search_line
from firstbad.driver.subject import Project, Subject
from firstbad.driver.swap import Pair, passed_when_new
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.history.releases import Published, candidates_among
from firstbad.moments import shifted
from firstbad.observe.prober import Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import Candidate, Observation, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.requirements import name_of, without
from firstbad.result import Newest


@dataclass(frozen=True)
class Findings:
    found: tuple[Finding, ...]
    ends: Ends
    unfixed: bool = False
    newest: Newest | None = None


def open_project(session: Session, name: str) -> Project:
    settings = session.settings
    ends = [end for end in (settings.good, settings.bad) if end]
    # Between two known releases, nothing that was published since can matter.
    closed = len(ends) == 2 and settings.find != "both"
    releases = session.catalog.recent(name, ends) if closed else session.catalog.releases(name)
    return Project.known(session, name, releases)


def base_recipe(session: Session, package: str, python: str) -> Recipe:
    own = [Requirement(line) for line in session.case.dependencies if name_of(line) == package]
    return Recipe(
        python=python,
        indexes=session.indexes,
        requirements=without(session.case.dependencies, [package]),
        package=package,
        extras=tuple(sorted({extra for requirement in own for extra in requirement.extras})),
        no_deps=session.settings.no_deps,
    )


def search_package(prober: Prober, package: str) -> Findings:
    session, settings = prober.session, prober.session.settings
    project = open_project(session, package)
    bad = read_end(project, settings.bad or default_bad(project))
    good = read_end(project, settings.good) if settings.good else None
    if good and good.name == bad.name and not settings.bad and project.is_at_hand:
        bad = read_end(project, "HEAD")  # the newest release works, so the question is about what came since
    if good and good.name == bad.name:
        raise InputError(
            f"Both ends are {package} {bad.name}.", "Give two different ends with --good and --bad."
        )
    names = line_up(project, good, bad)
    subject = Subject(project, base_recipe(session, package, ""))
    good_for = (lambda recipe: subject.holding(recipe).candidate(good.name)) if good else None
    ends = run_ends(prober, attempts_at(subject, bad, good), good_for)
    subject = subject.holding(ends.bad.recipe)
    if dependency := _dependency_at_fault(subject, prober, ends):
        return Findings((Finding(follow=dependency),), ends)
    if ends.good:
        check_good_end(prober, ends.good)
    elif (fault := script_fault(ends.bad)) and re.search(r": (Syntax|Indentation|Tab|Name)Error", fault):
        raise Verdict(Status.INCONCLUSIVE, fault)
    return search_from(subject, prober, names, ends)


def search_from(subject: Subject, prober: Prober, names: Sequence[str], ends: Ends) -> Findings:
    """The break below the bad end, the fix above it, or both, as the ends and `--find` ask."""
    at, find = names.index(ends.bad.name), prober.session.settings.find
    good_at = names.index(ends.good.name) if ends.good else None
    below = good_at if good_at is not None and good_at < at else None
    above = good_at if good_at is not None and good_at > at else None
    found, unfixed = [], False
    if below is not None or find in ("break", "both") or (find is None and above is None):
        found.append(search_line(subject, prober, names[below or 0 : at + 1], ends.runs, fix=False))
    if above is not None or find in ("fix", "both"):
        later = names[at : None if above is None else above + 1]
        found.append(search_line(subject, prober, later, ends.runs, fix=True) if len(later) > 1 else None)
        unfixed = found[-1] is None
    directions = {each.change.direction if each.change else None for each in found if each}
    if not ends.good and directions <= {Direction.APPEARED} and (fault := script_fault(ends.bad)):
        raise Verdict(Status.INCONCLUSIVE, fault)
    newest = _newest(subject, prober, ends, run=above is None and find in ("fix", "both"))
    return Findings(tuple(filter(None, found)), ends, unfixed, newest)


def attempts_at(subject: Subject, bad: End, good: End | None) -> Iterator[Candidate]:
    """Ways to install the bad end: as of its day, then today, then the same with other Pythons."""
    project, session = subject.project, subject.session
    ends = [end.name for end in (bad, good) if end]
    dates = [date for name in ends if (date := date_of(project, name))]
    since = min(dates, default=None)
    if since and not good and session.settings.find != "fix":
        since = shifted(since, days=-365)  # the search will step back
    needed = [release for name in ends if (release := release_at(project, name))]
    day = None if bad.moving and not session.settings.as_of else subject.own_day(bad.name)
    pythons = fitting_pythons(session, needed, since)
    if all(_with(subject, python=python).candidate(bad.name).unfit for python in pythons):
        raise InputError(
            f"{project.name} {bad.name} has no file for Python {' or '.join(pythons)} on this platform.",
            "Choose another Python with --python, or another end.",
        )
    for python in pythons:
        for as_of in dict.fromkeys([day] if session.settings.as_of else [day, None]):
            candidate = _with(subject, python=python, as_of=as_of).candidate(bad.name)
            if not candidate.unfit:
                yield candidate


def on_a_fitting_python(subject: Subject, release: Published) -> Candidate:
    """The release with what is held or, if it has no file for that Python, on the nearest that it has."""
    candidate = subject.candidate(release.version)
    fitting = [python for python in subject.session.description.pythons if release.fit(python)]
    if not candidate.unfit or not fitting:
        return candidate
    held = int(subject.held.python[2:])
    return _with(subject, python=min(fitting, key=lambda python: abs(int(python[2:]) - held))).candidate(
        release.version
    )


def _with(subject: Subject, **changes: str | None) -> Subject:
    return replace(subject, held=replace(subject.held, **changes))  # type: ignore[arg-type]


def _dependency_at_fault(subject: Subject, prober: Prober, ends: Ends) -> Pair | None:
    """An end that passes with the dependencies of its day, and fails with later ones, clears the package."""
    good = ends.good
    if prober.session.settings.flaky or (good and good.outcome == Outcome.PASS):
        return None
    if ends.bad_before and ends.bad.candidate.level == "release":
        prober.session.journal.note(
            f"{ends.bad.candidate.label} passes with the dependencies of its day, and fails only with "
            "today's. If this is not the error that you meant, give --match."
        )
        return Pair(ends.bad_before, ends.bad)
    return passed_when_new(subject, prober, good) if good else None


def _newest(subject: Subject, prober: Prober, ends: Ends, *, run: bool) -> Newest | None:
    releases = candidates_among(subject.project.releases, pre=prober.session.settings.pre)
    newest = next((release for release in reversed(releases) if not release.yanked), None)
    if newest is None:
        return None
    seen: Observation | None = next(
        (each for each in reversed(ends.runs) if each.name == newest.version), None
    )
    if seen is None and run and not prober.session.settings.flaky:
        seen = prober.observe(on_a_fitting_python(subject, newest), "newest")
        if seen.recipe.python != subject.held.python:
            prober.session.journal.note(
                f"{seen.candidate.label} was run on Python {seen.recipe.python}, which it needs."
            )
    return Newest(seen.name, seen.outcome, seen.seen.error) if seen else None
