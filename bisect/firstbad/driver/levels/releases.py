"""From two versions of one package, or one, to two neighbours on its line of releases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL, Bisection
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import earliest_moment
from firstbad.driver.session import Session
from firstbad.driver.space import DEAR, Space, line
from firstbad.driver.subject import Subject
from firstbad.observe.observation import Observation
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary
from firstbad.search import Judgement
from firstbad.versions.moments import end_of_day


def searches(session: Session, ends: Finding) -> Iterator[Finding]:
    """For the break below the bad end, the fix above it, or both, as the ends and `--find` ask."""
    bad, good, find = ends.pair.failing, ends.pair.other, session.settings.find
    at = ends.line.index(bad.name)
    good_at = ends.line.index(good.name) if good else at
    if good_at < at or find in ("break", "both") or (find is None and good is None):
        pair, start = (Pair(bad, good), good_at) if good_at < at else (Pair(bad, None), 0)
        yield Finding(pair, Between.RELEASES, ends.subject, ends.line[start : at + 1])
    if good_at > at or find in ("fix", "both"):
        later, stop = (good, good_at + 1) if good_at > at else (None, None)
        yield Finding(Pair(bad, later, Direction.FIXED), Between.RELEASES, ends.subject, ends.line[at:stop])


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Nothing, if there is no fix."""
    subject, ends, names = finding.subject, finding.pair, finding.line
    assert subject
    if [side.name for side in ends.sides if side.candidate.level == "commit"] == list(names) and ends.other:
        yield Finding(replace(ends, boundary=Boundary(names[0], names[1])), Between.COMMITS, subject)
        return
    if ends.fix and len(names) == 1:
        return
    pair = _bisection(session, subject, names, ends).run(trusting=NEARLY_REAL)
    if pair is None:
        return
    if pair.direction == Direction.APPEARED:
        failing = {each.name: each for each in (pair.failing, *ends.sides)}.values()
        if cleared := next(filter(None, (passed_when_new(session, subject, each) for each in failing)), None):
            yield cleared
            return
    if pair.other and not pair.of_releases:
        session.journal.note(f"No two releases enclose this change: {pair.sides[0]}, and {pair.sides[1]}.")
    may_differ = pair.neighbours and pair.of_releases and pair.direction != Direction.APPEARED
    yield Finding(pair, Between.REQUIREMENTS if may_differ else Between.COMMITS, subject)


def passed_when_new(session: Session, subject: Subject, failing: Observation) -> Finding | None:
    """A release that fails with what is held, but passed on the day that it came out, is cleared."""
    release = subject.project.by_version.get(failing.name)
    if not (release and release.uploaded and failing.outcome == Outcome.FAILURE):
        return None
    own_day = subject.candidate(failing.name).own_day
    day = max(end_of_day(release.uploaded), earliest_moment(session))
    recipe = own_day and session.runner.resolved(replace(own_day, as_of=day))
    if recipe is None or recipe.pins == failing.recipe.pins:
        return None
    then = session.prober.observe(failing.candidate.using(recipe), "swap")
    return Finding(Pair(failing, then), Between.PACKAGES, subject) if then.outcome == Outcome.PASS else None


def _bisection(session: Session, subject: Subject, names: Sequence[str], ends: Pair) -> Bisection:
    costs = {name: subject.cost(name) for name in names}

    def later(after: str) -> list[str]:
        """The next few releases, where most fixes come, and then ever fewer."""
        rest = enumerate(names[names.index(after) + 1 :], 1)
        return [name for n, name in rest if (n <= 4 or n.bit_count() == 1) and costs[name] < DEAR]

    levels = 1 if session.settings.stop_at == "release" else 2
    space = Space(line(names), subject.candidate, ends.fix, costs=costs, second_thoughts=later, levels=levels)
    bisection = Bisection(session, space)
    bisection.know(ends.failing, *filter(None, [ends.other]))
    if unfit := [name for name in names if subject.unfit(name)]:
        listed = ", ".join(unfit) if len(unfit) <= 4 else f"{unfit[0]} to {unfit[-1]} ({len(unfit)} releases)"
        session.journal.note(
            f"No file for Python {subject.held.python} on this platform: {subject.name} {listed}."
        )
    for name in unfit:
        bisection.assume(name, Judgement(Outcome.UNTESTABLE, error="no file"))
    if len(names) > 2:
        session.journal.stage(
            f"Searching {len(names)} releases of {subject.name} for the {'fix' if ends.fix else 'break'}"
        )
    return bisection
