"""Searching one package: its releases, then the commits at the boundary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.driver.commits import Culprit, NoCommit, level_confidence, place_sides, search_commits
from firstbad.driver.hunt import DEAR, Hunt, Space, Unexpected, line
from firstbad.driver.prober import Prober
from firstbad.driver.subject import Subject
from firstbad.driver.swap import Pair, swap
from firstbad.driver.terms import Observation, Shortcut, Verdict
from firstbad.errors import UnreachableError
from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import Boundary, Change
from firstbad.search import Answer, Seen

# Runs with these were real installs in fresh processes. That is enough where commits get confirmed next.
NEARLY_REAL = frozenset({Shortcut.TRACED, Shortcut.PARALLEL})


@dataclass(frozen=True)
class Finding:
    """What lies at one boundary: a change in the package, a dependency to follow, or both."""

    change: Change | None = None
    follow: Pair | None = None
    passing: Observation | None = None  # a release beside the boundary that works
    unreachable: bool = False  # the repository


def search_line(
    subject: Subject, prober: Prober, names: Sequence[str], known: Sequence[Observation], *, fix: bool
) -> Finding | None:
    """The boundary on a line of releases, where a commit may be an end. None if there is no fix."""
    session, project = subject.session, subject.project
    hunt = _hunt(subject, prober, names, known, fix)
    deeper = session.settings.stop_at != "release"
    answer = _answered(hunt, trusting=NEARLY_REAL)
    if answer.status == Status.UNFIXED:
        return None
    before, after = _sides(hunt, answer)
    if before and answer.after and answer.direction != Direction.APPEARED:
        guilty, follow = swap(prober, before, after)
        if not guilty:
            return Finding(follow=follow)
    else:
        follow = None
    assert answer.direction
    change, unreachable = Change(project.name, answer.direction), False
    if not deeper:
        session.journal.note("Commits were not searched (--stop-at release).")
    elif before is None and after.candidate.level == "release":
        session.journal.note("No older release works; to search the commits before them, give --good REF.")
    else:
        try:
            change = _with_commit(change, subject, hunt, answer)
        except (NoCommit, UnreachableError) as failure:
            unreachable = isinstance(failure, UnreachableError)
            reason = " ".join(str(failure).split("\n"))
            session.journal.note(f"Commits were not searched. {reason}" if unreachable else reason)
    if change.commit is None:
        if _answered(hunt) != answer:
            raise Verdict(Status.INCONCLUSIVE, "Runs contradict each other. Try --flaky.")
        change = _confirmed(change, prober, answer, hunt.observed, "installed")
    if change.commit is None or all(each.candidate.level == "release" for each in (before, after) if each):
        named = [
            hunt.observed[name].candidate for name in (answer.before, after.name) if name in hunt.observed
        ]
        change = replace(change, release=_boundary(answer), yanked=tuple(c.name for c in named if c.yanked))
    elif len(names) > 2 or (before and before.candidate.level != after.candidate.level):
        session.journal.note(
            f"No two releases enclose this change: {before or 'nothing older passes'}, and {after}."
        )
    passing = after if fix else before
    works = passing and passing.outcome == Outcome.PASS and passing.candidate.level == "release"
    return Finding(change, follow, passing if works else None, unreachable)


def _hunt(
    subject: Subject, prober: Prober, names: Sequence[str], known: Sequence[Observation], fix: bool
) -> Hunt:
    session = subject.session
    costs = {name: subject.cost(name) for name in names}

    def later(after: str) -> list[str]:
        rest = names[names.index(after) + 1 :]
        strides = (rest[2**n - 1] for n in range(len(rest).bit_length()))
        return [name for name in strides if costs[name] < DEAR]

    confidence = level_confidence(subject, session.settings.stop_at != "release")
    hunt = Hunt(prober, Space(line(names), subject.candidate, fix, {}, costs, later, confidence))
    hunt.know(*(each for each in known if each.name in names))
    unfit = [name for name in names if name in subject.project.by_version and subject.candidate(name).unfit]
    for name in unfit:
        hunt.assume(name, Seen(Outcome.UNTESTABLE, error="no file"))
    if unfit:
        listed = (
            ", ".join(unfit) if len(unfit) <= 4 else f"{len(unfit)} releases from {unfit[0]} to {unfit[-1]}"
        )
        session.journal.note(f"No file for Python {subject.held.python} on this platform: {listed}.")
    if len(names) > 2:
        goal = "the fix" if fix else "the break"
        session.journal.stage(f"Searching {len(names)} releases of {subject.project.name} for {goal}")
    return hunt


def _answered(hunt: Hunt, trusting: frozenset[Shortcut] | None = None) -> Answer:
    if hunt.session.settings.flaky and len(hunt.space.parents) == 2 and trusting and _all_commits(hunt):
        before, after = hunt.space.parents  # two commits as ends: the search between them will weigh the runs
        return Answer(Status.FOUND, Direction.FIXED if hunt.space.fix else Direction.BROKE, before, after)
    try:
        return conclusive(hunt.run(trusting=trusting))
    except Unexpected as surprise:
        raise Verdict(Status.INCONCLUSIVE, f"Runs contradict each other: {surprise.observation}.") from None


def _all_commits(hunt: Hunt) -> bool:
    return [each.candidate.level for each in hunt.observed.values()] == ["commit", "commit"]


def conclusive(answer: Answer) -> Answer:
    if answer.status in (Status.INCONCLUSIVE, Status.NOT_REPRODUCED):
        reason = "The failure rates on the two sides cannot be told apart. More runs (--max-runs) may help."
        raise Verdict(Status.INCONCLUSIVE, reason)
    return answer


def _sides(hunt: Hunt, answer: Answer) -> tuple[Observation | None, Observation]:
    """The runs that enclose the boundary. A flaky search may have inferred them."""
    names = (answer.before, answer.after or answer.candidates[-1])
    for name in names:
        if name and name not in hunt.observed:
            hunt.know(hunt.prober.observe(hunt.space.candidate(name)))
    return hunt.observed[names[0]] if names[0] else None, hunt.observed[names[1]]


def _with_commit(change: Change, subject: Subject, hunt: Hunt, answer: Answer) -> Change:
    prober, fix = hunt.prober, hunt.space.fix
    before, after = _sides(hunt, answer)
    changed = [hunt.observed[answer.error_changed_at]] if answer.error_changed_at and not fix else []
    new, *others = place_sides(subject.project, [after, *changed, *filter(None, [before])])
    old = others.pop() if before else None
    # Where the error changed on the way, the commits here show the error that their releases show.
    focus = prober
    if answer.error_changed_at and old:
        failing = old if fix else new
        focus = prober.looking_for(failing.observation.signature)
        same = replace(failing, observation=replace(failing.observation, seen=Seen(Outcome.FAILURE)))
        old, tip = (same, new) if fix else (old, same)
    else:
        tip = new
    culprit = search_commits(subject, focus, old, tip, fix=fix, earlier=hunt.history)
    found = conclusive(culprit.answer)
    _check_dependencies(focus, culprit)
    commit = _boundary(found)
    if others and found.after:
        unlike = replace(new, observation=replace(after, seen=replace(after.seen, kin=False)))
        later = search_commits(subject, prober, unlike, others[0], fix=False).answer
        commit = replace(
            commit, error_changed_at=later.error_changed_at or later.after or later.candidates[-1]
        )
    if answer.confidence and found.confidence:
        found = replace(found, confidence=math.prod((answer.confidence, found.confidence)))
    direction = (
        found.direction if before is None or change.direction == Direction.APPEARED else change.direction
    )
    change = replace(
        change,
        direction=direction or change.direction,
        commit=commit,
        origin=culprit.origin,
        repository=subject.project.web_page(),
    )
    return _confirmed(change, prober, found, culprit.observed, "built and installed")


def _check_dependencies(prober: Prober, culprit: Culprit) -> None:
    """A commit answers for what it requires, but not for dependencies that only its date brought."""
    answer = culprit.answer
    pair = [culprit.observed.get(name or "") for name in (answer.before, answer.after)]
    if (
        pair[0]
        and pair[1]
        and (pair[0].of_own_day or pair[1].of_own_day)
        and not swap(prober, pair[0], pair[1])[0]
    ):
        raise NoCommit(
            f"No commit is named: at {pair[1].candidate.label} it is the dependencies that differ."
        )


def _confirmed(
    change: Change, prober: Prober, answer: Answer, observed: dict[str, Observation], how: str
) -> Change:
    if prober.session.settings.flaky:
        return replace(
            change, confidence=answer.confidence, confirmation="Real runs were repeated until it was sure."
        )
    if not (answer.before and answer.after):
        edges = "The first release was" if answer.after else "Its edges were"
        return replace(change, confirmation=f"{edges} {how}, and run again in a fresh process.")
    shift = prober.shift(observed[answer.before], observed[answer.after])
    ran = "measured again in turns" if shift else "run again, each alone in a fresh process"
    return replace(change, shift=shift, confirmation=f"Both sides were {how}, and {ran}.")


def _boundary(answer: Answer) -> Boundary:
    return Boundary(answer.before, answer.after, answer.candidates, answer.error_changed_at)
