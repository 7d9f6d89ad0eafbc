"""Keeping the subjects, logs and diffs that go with a result, which the result itself may not hold."""

import contextlib

from firstbad.cases.case import Case
from firstbad.result import CommitInfo, Details, Result, Script
from firstbad.store.cache import Cache, digest
from firstbad.store.records import Records
from firstbad.system.credentials import is_secret
from firstbad.system.redact import redact


def save_details(records: Records, details: Details) -> None:
    for sha, info in details.commits.items():
        records.put("commit", sha, info)
    for key, log in details.logs.items():
        records.put("log", key, log)
    for key, diff in details.diffs.items():
        records.put("diff", key, diff)


def save_script(records: Records, case: Case, timeout: float) -> str:
    """Store a case's script and return its key, which is empty for a command."""
    if not case.script:
        return ""
    settings = case.settings
    env = tuple(redact(line) for line in settings.env if not is_secret(*line.split("=", 1)))
    fails = not (settings.compare or settings.metric or settings.prepare)
    script = Script(case.script, redact(case.source), fails, settings.ranks or 0, env, timeout)
    records.put("script", key := digest(script), script)
    return key


def load_details(result: Result) -> Details:
    """Whatever this machine's cache still has."""
    shas: list[str | None] = []
    for change in result.changes:
        if commit := change.commit:
            shas += (commit.before, commit.after, commit.error_changed_at, *commit.candidates[:100])
        if origin := change.origin:
            shas += (origin.merge, origin.picked_from)
        shas += (change.cause.commit, *change.cause.candidates) if change.cause else ()
        shas += (sha for suspect in change.suspects for sha in suspect.commits)
    keys = [change.cause.diff for change in result.changes if change.cause]
    with contextlib.closing(Records(Cache())) as records:
        return Details(
            commits={sha: info for sha in shas if sha and (info := records.get("commit", sha, CommitInfo))},
            logs={
                step.log: redact(log) for step in result.steps if (log := records.get("log", step.log, str))
            },
            diffs={key: diff for key in keys if (diff := records.get("diff", key, str))},
            script=records.get("script", result.script, Script),
        )
