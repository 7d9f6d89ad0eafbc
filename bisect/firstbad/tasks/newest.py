"""Running a case on the newest release that it can test, moving its own pins if they prevent that.

A companion is another package that the case pins. To see is to pass, or to show the case's failure.
"""

import functools
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe
from firstbad.index.releases import Published, as_version, candidates_among
from firstbad.observe.observation import Candidate, Observation
from firstbad.result import Result
from firstbad.versions.requirements import Pins, name_of, with_version, without

# For each companion, the versions to try, oldest first. An empty one stands for the case's own pin.
Choices = dict[str, list[str]]


@dataclass(frozen=True)
class Latest:
    observation: Observation
    subject: Subject  # with the requirements that it was run with
    moved: Pins
    kept: tuple[str, ...] = ()


def run_newest(subject: Subject, releases: Sequence[Published], stored: Result, known: str | None) -> Latest:
    """Run the newest release, with the case's pins moved if it cannot show the bug otherwise.

    If no run can show it, return the last of `releases` as the case asks for it. `known` could last time.
    """
    newest, keep = releases[-1], subject.session.settings.keep

    @functools.cache
    def run(*moved: tuple[str, str]) -> Latest:
        raised = with_versions(subject, dict(moved))
        return Latest(_observe(subject, _today(raised, newest)), raised, dict(moved))

    def can_test(versions: Pins) -> bool:
        return not run(*_moves(versions)).observation.unclear

    # The case's own pins come first, unless they did not do last time: each try may be a large download.
    last = stored.newest
    in_the_way = last and (last.blind or last.moved or last.kept)
    if _today(subject, newest).unfit or (not in_the_way and can_test({})):
        return run()
    choices = _choices(subject, newest)
    if not any(options[0] for options in choices.values()) and can_test({}):
        return run()
    last_time = {name: v for name, v in (last.moved if last else {}).items() if v in choices.get(name, ())}
    # Where the metadata says that a kept pin has to move, it takes no run to find out.
    if not any(choices[name][0] for name in keep if name in choices):
        if (
            versions := last_time if last_time and can_test(last_time) else _oldest(choices, can_test)
        ) is None:
            return run()
        if not any(versions.get(name) for name in keep):
            return run(*_moves(versions))
    kept = tuple(line for line in subject.held.requirements if name_of(line) in keep)
    found = _newest_with(subject, releases, stored.pins, known)
    return Latest(found, subject, {}, kept * (found.name != newest.version)) if found else run()


def with_versions(subject: Subject, versions: Pins) -> Subject:
    """The subject, with these versions in place of the case's own pins. An empty one admits any."""

    def changed(line: str) -> str:
        is_moved = Requirement(line).specifier and name_of(line) in versions
        return with_version(line, versions[name_of(line)]) if is_moved else line

    requirements = tuple(map(changed, subject.held.requirements))
    return replace(subject, held=replace(subject.held, requirements=requirements))


def _moves(versions: Pins) -> list[tuple[str, str]]:
    return sorted((name, version) for name, version in versions.items() if version)


def _today(subject: Subject, release: Published) -> Candidate:
    return replace(subject.on_a_fitting_python(release.version), own_day=None)


def _observe(subject: Subject, candidate: Candidate) -> Observation:
    return subject.session.certainty.decide(subject.session.prober, candidate, "newest")


def _choices(subject: Subject, newest: Published) -> Choices:
    """Return the versions to try of each pinned companion.

    From the oldest version that the metadata accepts, to the last one before `newest` came out.
    """
    session = subject.session
    pinned = (line for line in subject.held.requirements if Requirement(line).specifier)
    companions = without(pinned, session.settings.together)
    loose = _today(with_versions(subject, dict.fromkeys(map(name_of, companions), "")), newest).recipe
    strict = _strict(subject, loose, list(map(name_of, companions)))
    choices = {}
    for line in companions:
        name, later = name_of(line), _later_series(subject, line, loose.python)
        versions = ["", *(str(release.public) for release in later)]
        lines = [line, *(f"{name}=={version}" for version in versions[1:])]
        tries = (
            (replace(strict, requirements=(*strict.requirements, line)) for line in lines) if strict else ()
        )
        floor = next((place for place, recipe in enumerate(tries) if session.runner.resolved(recipe)), 0)
        timely = sum(
            (release.uploaded or "") <= (newest.uploaded or session.world.now()) for release in later
        )
        choices[name] = versions[floor : max(floor, timely) + 1]
    return choices


def _later_series(subject: Subject, requirement: str, python: str) -> list[Published]:
    """The first release of each X.Y beyond what the requirement admits. Each may be gigabytes."""
    releases = candidates_among(subject.session.world.catalog.releases(name_of(requirement)), pre=False)
    specifier = Requirement(requirement).specifier
    firsts: dict[tuple[int, ...], Published] = {}
    for release in releases:
        if release.number in specifier:
            firsts.clear()
        elif release.fit(python) and not release.yanked:
            firsts.setdefault(release.number.release[:2], release)
    return list(firsts.values())


def _strict(subject: Subject, loose: Recipe, companions: Sequence[str]) -> Recipe | None:
    """The recipe with all that the package, and today's versions of its dependencies, ask of companions.

    That includes their extras: transformers asks for a recent torch only in its extra `torch`.
    """
    loose = replace(loose, no_deps=False, extras=tuple(sorted({*loose.extras, *companions})))
    if not (companions and (today := subject.session.runner.resolved(loose))):
        return None
    dependencies = (
        f"{name}[{','.join(companions)}]=={version}"
        for name, version in today.pins.items()
        if subject.name in today.required_by.get(name, ()) and name not in companions and as_version(version)
    )
    return replace(loose, requirements=(*loose.requirements, *dependencies))


def _oldest(choices: Choices, can_test: Callable[[Pins], bool]) -> Pins | None:
    """Raise all companions in growing strides until the case can test, then lower each as far as it goes.

    Metadata often promises too much, so only a run tells what a release accepts.
    """
    longest = max(map(len, choices.values()), default=0)
    for step in (0, *(2**power for power in range(longest.bit_length() + 1))):
        versions = {name: options[min(step, len(options) - 1)] for name, options in choices.items()}
        if can_test(versions):
            break
    else:
        return None

    def lowest(name: str) -> str:
        lower = choices[name][: choices[name].index(versions[name])]
        return choices[name][
            bisect_left(lower, True, key=lambda version: can_test(versions | {name: version}))
        ]

    for name in choices:
        versions[name] = lowest(name)
    return versions


def _newest_with(
    subject: Subject, releases: Sequence[Published], pins: Pins, known: str | None
) -> Observation | None:
    """Return the newest release that the case can test, with the stored dependencies or its own day's."""
    holding = subject.holding(replace(subject.held, pins=pins))
    run = functools.cache(lambda version: _observe(subject, holding.on_a_fitting_python(version)))
    versions = [release.version for release in releases]
    low = versions.index(known) if known in versions else 0
    found = run(versions[bisect_left(versions, True, lo=low + 1, key=lambda v: run(v).unclear) - 1])
    return None if found.unclear else found
