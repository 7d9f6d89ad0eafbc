"""Searching one package: its releases, then the commits at the boundary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.driver.commits import search_commits
from firstbad.driver.hunt import NEARLY_REAL, Hunt
from firstbad.driver.sides import Side, place_sides
from firstbad.driver.space import DEAR, Edge, Space, line
from firstbad.driver.subject import Subject
from firstbad.driver.suspects import with_leads
from firstbad.driver.swap import Pair, passed_when_new, swap
from firstbad.errors import UnreachableError
from firstbad.observe.prober import Prober
from firstbad.observe.terms import NoCommit, Observation, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import Boundary, Change
from firstbad.search import Seen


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
    hunt = _hunt(subject, prober, names, known, fix)
    only_commits = len(names) == 2 and all(hunt.is_known_commit(name) for name in names)
    edge = hunt.whole() if only_commits else hunt.run(trusting=NEARLY_REAL)
    if edge is None:
        return None
    guilty, follow = _who_is_to_blame(subject, prober, edge, known)
    if not guilty:
        return Finding(follow=follow)
    change, unreachable = None, False
    try:
        change = _commit_at(edge, subject, hunt)
    except NoCommit as reason:
        subject.session.journal.note(str(reason))
    except UnreachableError as error:
        subject.session.journal.note(f"Commits were not searched. {error.cause} {error.advice}")
        unreachable = True
    if change is None:
        change = _confirmed_release(edge, subject, hunt)
    elif edge.between_releases:
        change = replace(change, release=edge.boundary, yanked=edge.yanked)
    if edge.before and not (only_commits or edge.between_releases):
        subject.session.journal.note(f"No two releases enclose this change: {edge.before}, and {edge.after}.")
    passing = (side for side in edge.sides if side.outcome == Outcome.PASS)
    return Finding(
        change, follow, next((p for p in passing if p.candidate.level == "release"), None), unreachable
    )


def _hunt(
    subject: Subject, prober: Prober, names: Sequence[str], known: Sequence[Observation], fix: bool
) -> Hunt:
    journal = subject.session.journal
    costs = {name: subject.cost(name) for name in names}

    def later(after: str) -> list[str]:
        """The next few releases, where most fixes come, and then ever fewer."""
        rest = enumerate(names[names.index(after) + 1 :], 1)
        return [name for n, name in rest if (n <= 4 or n.bit_count() == 1) and costs[name] < DEAR]

    levels = 1 if subject.session.settings.stop_at == "release" else 2
    space = Space(line(names), subject.candidate, fix, costs=costs, second_thoughts=later, levels=levels)
    hunt = Hunt(prober, space)
    hunt.know(*(each for each in known if each.name in names))
    unfit = [name for name in names if subject.unfit(name)]
    for name in unfit:
        hunt.assume(name, Seen(Outcome.UNTESTABLE, error="no file"))
    if unfit:
        listed = ", ".join(unfit) if len(unfit) <= 4 else f"{unfit[0]} to {unfit[-1]} ({len(unfit)} releases)"
        journal.note(f"No file for Python {subject.held.python} on this platform: {subject.name} {listed}.")
    if len(names) > 2:
        journal.stage(
            f"Searching {len(names)} releases of {subject.name} for the {'fix' if fix else 'break'}"
        )
    return hunt


def _who_is_to_blame(
    subject: Subject, prober: Prober, edge: Edge, ends: Sequence[Observation]
) -> tuple[bool, Pair | None]:
    """Whether the package has a part in it, and the environments to follow if a dependency has."""
    if edge.direction == Direction.APPEARED:
        failing = {each.name: each for each in (edge.after, *ends)}.values()
        cleared = next(filter(None, (passed_when_new(subject, prober, each) for each in failing)), None)
        return cleared is None, cleared
    if edge.before and edge.exact and edge.between_releases:
        return swap(prober, edge.before, edge.after)
    return True, None


def _confirmed_release(edge: Edge, subject: Subject, hunt: Hunt) -> Change:
    confirmed = hunt.run()
    if confirmed is None or confirmed.boundary != edge.boundary:
        raise Verdict(Status.INCONCLUSIVE, "Runs contradict each other. If that is chance, pass --flaky.")
    change = _change(subject, hunt.prober, confirmed)
    if not edge.between_releases:
        return replace(change, commit=_unsearched(subject, edge))
    change = replace(change, release=edge.boundary, yanked=edge.yanked)
    if not (edge.before and edge.exact):
        return change
    # Whoever asked only which package and release does not want to wait for runs that only trace.
    if subject.session.settings.stop_at == "release" and subject.held.keep_pins:
        return change
    return with_leads(change, subject, hunt.prober, edge.before, edge.after)


def _unsearched(subject: Subject, edge: Edge) -> Boundary:
    """A commit is no release: with one as a side, all that is known is a range of commits."""
    repository = subject.project.repository
    assert repository
    try:
        *old, new = (side.sha for side in place_sides(subject.project, edge.sides))
    except NoCommit:
        return Boundary(None, None)
    return Boundary(next(iter(old), None), None, tuple(repository.graph(new, old)))


def _commit_at(edge: Edge, subject: Subject, releases: Hunt) -> Change:
    prober, fix = releases.prober, releases.space.fix
    if subject.session.settings.stop_at == "release":
        raise NoCommit("Commits were not searched (--stop-at release).")
    if edge.before is None and edge.after.candidate.level == "release":
        raise NoCommit("No older release works; to search the commits before them, give --good REF.")
    *older, new = place_sides(subject.project, edge.sides)
    old = older[0] if older else None
    # Where the error changed on the way, the commits here show the error that their releases show.
    if edge.reworded and old:
        prober = prober.looking_for((old if fix else new).observation.signature)
        old, new = (old.seen_as(Outcome.FAILURE), new) if fix else (old, new.seen_as(Outcome.FAILURE))
    found, origin = search_commits(subject, prober, old, new, fix=fix, earlier=releases.history)
    _check_culprit(prober, found, old)
    commit = found.boundary
    if edge.reworded and not fix and found.exact:
        (later,) = place_sides(subject.project, [edge.reworded])
        then, _ = search_commits(subject, releases.prober, new.seen_as(Outcome.ANOTHER), later, fix=False)
        commit = replace(commit, error_changed_at=(then.reworded or then.after).name)
    change = _change(subject, prober, found)
    confidence = change.confidence and change.confidence * (edge.answer.confidence or 1)
    repository = subject.project.web_page()
    return replace(change, commit=commit, origin=origin, repository=repository, confidence=confidence)


def _check_culprit(prober: Prober, found: Edge, old: Side | None) -> None:
    if found.direction == Direction.APPEARED and old and old.observation.outcome == Outcome.PASS:
        raise NoCommit(f"No commit is named: {old.observation}, but no commit that was tried does.")
    # A commit answers for what it requires, but not for dependencies that only its date brought.
    dated = any(side.of_own_day for side in found.sides)
    if found.before and found.exact and dated and not swap(prober, found.before, found.after)[0]:
        raise NoCommit(f"No commit is named: at {found.after.candidate.label} the dependencies differ too.")


def _change(subject: Subject, prober: Prober, edge: Edge) -> Change:
    """A change that says how its edge was confirmed."""
    change = Change(subject.name, edge.direction, confidence=edge.answer.confidence)
    how = "installed" if edge.between_releases else "built and installed"
    if subject.session.settings.flaky:
        return replace(change, confirmation="Real runs were repeated until the answer was sure enough.")
    if not (edge.before and edge.exact):
        what = "The first one was" if edge.exact else "Its edges were"
        return replace(change, confirmation=f"{what} {how}, and run again in a fresh process.")
    shift = prober.shift(edge.before, edge.after)
    ran = "measured again in turns" if shift else "run again in fresh processes"
    return replace(change, shift=shift, confirmation=f"Both sides were {how}, and {ran}.")
