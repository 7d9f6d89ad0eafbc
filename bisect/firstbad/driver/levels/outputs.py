"""From two versions to each release between them at which the output changes."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.ends.outputs import taking_as_right
from firstbad.driver.findings import Finding, Pair
from firstbad.driver.levels import releases
from firstbad.driver.session import Session
from firstbad.observe.criterion import Difference
from firstbad.outcome import Outcome


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Yield each change in the output.

    Once a change is found, the output after it is taken as right, and the search goes on from there.
    """
    if not isinstance(session.prober.criterion, Difference) or finding.pair.fix:
        yield from releases.narrow(session, finding)
        return
    bad, line, is_first = finding.pair.failing, finding.line, True
    while found := list(releases.narrow(session, finding)):
        criterion, changed = session.prober.criterion, found[-1].pair.failing
        is_last = changed.name not in line[:-1] or not changed.run.passed
        is_last = is_last or (changed.run.printed, changed.run.kept) == (bad.run.printed, bad.run.kept)
        if not is_last:
            later = taking_as_right(session, changed).learnt(bad.run)
            is_last = bad.judged_by(later).outcome != Outcome.FAILURE
        if is_first and is_last:
            yield from found
            return
        session.journal.note(f"With {changed.candidate.label}, {changed.error}.")
        yield from (replace(finding, criterion=criterion) for finding in found)
        if is_last:
            return
        session, line, is_first = session.judging(later), line[line.index(changed.name) :], False
        finding = replace(finding, pair=Pair(bad.judged_by(later), changed.judged_by(later)), line=line)
