"""From two versions of one package, or one, to two neighbours on its line of releases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL, Bisection
from firstbad.driver.checks.held import cleared, uncapped, when_new
from firstbad.driver.checks.hidden import is_hidden, see_through
from firstbad.driver.checks.returns import later_pass
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.driver.space import DEAR, Space, line
from firstbad.driver.subject import Subject
from firstbad.observe.observation import Observation
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary
from firstbad.search import Judgement
from firstbad.versions.requirements import upgraded


def searches(session: Session, ends: Finding) -> Iterator[Finding]:
    """For the break below the bad end, the fix above it, or both, as the ends and `--find` ask."""
    bad, good, find = ends.pair.failing, ends.pair.other, session.settings.find
    at = ends.line.index(bad.name)
    good_at = ends.line.index(good.name) if good else at
    if good_at < at or find in ("break", "both") or (find is None and good is None):
        pair, start = (Pair(bad, good), good_at) if good_at < at else (Pair(bad, None), 0)
        yield Finding(pair, Between.RELEASES, ends.subject, ends.line[start : at + 1], known=ends.known)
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
    bisection = _bisection(session, subject, names, ends)
    bisection.know(*finding.known)
    pair = bisection.run(trusting=NEARLY_REAL)
    while pair and (passing := _went_away(session, finding, pair)):
        bisection.know(passing)
        pair = bisection.run(trusting=NEARLY_REAL)
    if pair is None:
        return
    if other := _dependency_at_fault(session, finding, pair) or _behind_another_error(session, finding, pair):
        yield other
        return
    if pair.other and not pair.of_releases:
        session.journal.note(f"No two releases enclose this change: {pair.sides[0]}, and {pair.sides[1]}.")
    elif pair.other and len(names) > 2:
        session.journal.stage(f"Between releases: {pair.sides[0]}; {pair.sides[1]}")
    may_differ = pair.neighbours and pair.of_releases and pair.direction != Direction.APPEARED
    yield Finding(pair, Between.REQUIREMENTS if may_differ else Between.COMMITS, subject)


def _went_away(session: Session, finding: Finding, pair: Pair) -> Observation | None:
    """A pass between a break and the bad end."""
    assert finding.subject
    if not (pair.passing and pair.neighbours and finding.bad_end) or session.settings.metric:
        return None
    later = finding.line[finding.line.index((pair.reworded or pair.failing).name) + 1 : -1]
    if passing := later_pass(session, finding.subject, pair, later):
        session.journal.note(
            f"The failure came, went and came back: {pair.failing.candidate.label} has it, and {passing}. "
            "The answer is its last coming."
        )
    return passing


def _dependency_at_fault(session: Session, finding: Finding, pair: Pair) -> Finding | None:
    """The first bad release must fail with the dependencies of its day, and not for a later one's cap."""
    subject, first, bad = finding.subject, pair.reworded or pair.failing, finding.pair.failing
    assert subject
    if pair.fix or (pair.passing and not pair.of_releases):
        return None
    then = when_new(session, subject, first)
    if then and then.outcome == Outcome.FAILURE and pair.passing:
        return None
    held_back = not (then and pair.passing) or upgraded(first.recipe.pins, then.recipe.pins)
    if held_back and (lifted := uncapped(session, subject, bad)):
        return replace(finding, subject=lifted, known=())
    if then and then.outcome == Outcome.PASS:
        return Finding(Pair(first, then), Between.PACKAGES, subject)
    if (later := cleared(session, subject, bad)) is None and then is None:
        session.journal.note(
            f"{first.candidate.label} could not be run with the dependencies that it came out with."
        )
    return later


def _behind_another_error(session: Session, finding: Finding, pair: Pair) -> Finding | None:
    names, shown = finding.line, pair.reworded or pair.failing
    if not (finding.subject and pair.other and is_hidden(session, pair) and pair.of_releases):
        return None
    if not (found := see_through(session, finding.subject, pair, names[names.index(shown.name) - 1])):
        return None
    repaired, (*known, failing) = found
    line = names[names.index(pair.other.name) : names.index(failing.name) + 1]
    return Finding(Pair(failing, pair.other), Between.RELEASES, repaired, line, known=tuple(known))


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
