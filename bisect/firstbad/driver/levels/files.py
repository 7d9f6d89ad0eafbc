"""From two neighbouring installs to what differs inside them."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.findings import Finding
from firstbad.driver.levels.suspects import with_leads
from firstbad.driver.session import Session


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    change, subject = finding.change, finding.subject
    assert change and subject
    # Whoever asked only which package and release does not want to wait for runs that only trace.
    hurried = session.settings.stop_at == "release" and subject.required_by is not None
    if finding.pair.neighbours and not (change.commit or hurried):
        yield replace(
            finding, between=None, change=with_leads(session, change, subject.project, finding.pair)
        )
