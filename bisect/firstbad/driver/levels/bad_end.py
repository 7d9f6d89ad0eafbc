"""From a cause to where the user stands: with only the cause undone, the bad end must pass."""

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.sides import NoCommit, place_sides
from firstbad.driver.repair import Repair
from firstbad.driver.session import Session
from firstbad.driver.space import DEAR
from firstbad.driver.subject import Subject
from firstbad.git.guess import undoing
from firstbad.observe.observation import Candidate, Observation, Undecided
from firstbad.outcome import Outcome
from firstbad.result import Boundary

_ABOVE = (Between.RELEASES, Between.COMMITS)


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """If it still fails, another bug fails alike, and the search goes on with this one undone."""
    change, culprit, cure = finding.change, finding.pair.failing, finding.cure
    search, releases = (next((f for f in finding.lineage if f.between == level), None) for level in _ABOVE)
    assert change and cure and finding.subject and releases
    bad = search and search.pair.failing
    exact = all(each.after and not each.error_changed_at for each in (change.release, change.commit) if each)
    if (
        not (search and bad and finding.bad_end and exact)
        or bad.name == culprit.name
        or session.settings.metric
    ):
        return
    repair = Repair(cure, fails_alike=True)
    subject, first = finding.subject.repaired(repair), (releases.within or releases.pair).failing
    later = search.line[search.line.index(first.name) :] if first.name in search.line else ()
    holder = repair.applied(session.runner, bad.candidate.using(bad.recipe))
    if holder.unfit:
        holder = _last_to_hold(subject, later[:-1]) or _last_commit_to_hold(subject, culprit, first) or holder
    seen = None if holder.unfit or holder.name == culprit.name else session.prober.observe(holder, "swap")
    if seen and seen.outcome == Outcome.FAILURE:
        yield from _other_bug(session, replace(finding, subject=subject), seen, releases, later, bad)
    elif seen and seen.outcome == Outcome.PASS and seen.name == bad.name:
        told = f"{change.confirmation} With only the cause undone, {bad.candidate.label} passes too."
        yield replace(finding, between=None, change=replace(change, confirmation=told))
    else:
        session.journal.note(
            f"The cause's lines have changed since, so they could not be undone in {bad.candidate.label}."
        )


def _last_to_hold(subject: Subject, line: Sequence[str]) -> Candidate | None:
    names = [name for name in line if subject.cost(name) < DEAR and not subject.unfit(name)]
    holding = bisect.bisect_left(names, True, key=lambda name: bool(subject.candidate(name).unfit))
    return subject.candidate(names[holding - 1]) if holding else None


def _last_commit_to_hold(subject: Subject, culprit: Observation, release: Observation) -> Candidate | None:
    """The culprit's lines were gone again before its release."""
    with contextlib.suppress(NoCommit):
        if culprit.candidate.level == "commit":
            history, (tip,) = subject.project.history, place_sides(subject.project, [release])
            graph = history.graph(tip.sha, [culprit.name])
            undone = undoing(history, culprit.name, tip.sha, culprit.run.imported)
            candidates = (subject.candidate(graph[sha][0]) for sha in undone if sha in graph)
            return next((each for each in candidates if not each.unfit), None)
    return None


def _other_bug(
    session: Session,
    finding: Finding,
    seen: Observation,
    releases: Finding,
    later: Sequence[str],
    bad: Observation,
) -> Iterator[Finding]:
    subject, culprit, within = finding.subject, finding.pair.failing, releases.within or releases.pair
    assert subject
    if seen.name == bad.name:
        session.journal.note(
            f"With {culprit.candidate.label}'s cause undone, {seen}: a second change has a part in it."
        )
        yield replace(finding, between=None)
    else:
        session.journal.note(
            f"{culprit.candidate.label} brought an older bug that fails alike, "
            f"but {bad.candidate.label} lacks its lines."
        )
    if seen.name in later[1:] and within.of_releases:
        start = session.prober.observe(subject.candidate(later[0]))
        if start.outcome == Outcome.PASS:
            yield Finding(
                Pair(seen, start), Between.RELEASES, subject, tuple(later[: later.index(seen.name) + 1])
            )
            return
        seen = start
    start = session.prober.observe(subject.candidate(culprit.name))
    if (start.outcome, seen.outcome) != (Outcome.PASS, Outcome.FAILURE):
        raise Undecided(f"The other bug was not found: with the cause undone, {start}, and {seen}.")
    yield Finding(
        Pair(seen, start, boundary=Boundary(start.name, seen.name)), Between.COMMITS, subject, within=within
    )
