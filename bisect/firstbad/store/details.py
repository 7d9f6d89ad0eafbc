"""Keeping the subjects, logs and diffs that go with a result, which the result itself may not hold."""

import contextlib

from firstbad.result import CommitInfo, Details, Result
from firstbad.store.cache import Cache
from firstbad.store.records import Records


def save_details(records: Records, details: Details) -> None:
    for sha, info in details.commits.items():
        records.put("commit", sha, info)
    for key, log in details.logs.items():
        records.put("log", key, log)
    for key, diff in details.diffs.items():
        records.put("diff", key, diff)


def load_details(result: Result) -> Details:
    """Whatever this machine's cache still has."""
    shas: list[str | None] = []
    for change in result.changes:
        if commit := change.commit:
            shas += (commit.before, commit.after, commit.error_changed_at, *commit.candidates[:100])
        if origin := change.origin:
            shas += (origin.merge, origin.picked_from)
        shas.append(change.cause.commit if change.cause else None)
        shas += (sha for suspect in change.suspects for sha in suspect.commits)
    keys = [change.cause.diff for change in result.changes if change.cause]
    with contextlib.closing(Records(Cache())) as records:
        return Details(
            commits={sha: info for sha in shas if sha and (info := records.get("commit", sha, CommitInfo))},
            logs={step.log: log for step in result.steps if (log := records.get("log", step.log, str))},
            diffs={key: diff for key in keys if (diff := records.get("diff", key, str))},
        )
