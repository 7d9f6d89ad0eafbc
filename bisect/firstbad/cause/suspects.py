"""Leads, where no cause is proven: the likeliest parts, and the commits that changed them."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.cause.commits import CommitSpan, commits_that_changed
from firstbad.cause.comparison import Comparison
from firstbad.cause.outline import MODULE
from firstbad.cause.parts import Part
from firstbad.cause.ranking import Ranking, Reach
from firstbad.git.repository import Repository
from firstbad.result import Suspect

MOST_SUSPECTS = 10


def suspects(comparison: Comparison, ranking: Ranking) -> list[Suspect]:
    """Functions that ran, and constants that were read; or else the modules whose own code differs."""
    raising = filter(ranking.is_in_traceback, ranking.added.functions)
    parts = [p for p in ranking.as_leads({*comparison.definitions, *raising}) if not comparison.has_moved(p)]
    reached = [p for p in parts if ranking.reach(p) <= (Reach.NEARBY if p.is_function else Reach.CALLED)]
    listed = reached or [part for part in parts if ranking.reach(part) is Reach.IMPORTED]
    return list(dict.fromkeys(map(_suspect, listed)))[:MOST_SUSPECTS]


def with_commits(listed: Sequence[Suspect], history: Repository, span: CommitSpan) -> list[Suspect]:
    """Each suspect with the commits that changed what it does, newest first."""
    changed = commits_that_changed([(suspect.file, suspect.function) for suspect in listed], history, span)
    return [
        replace(
            suspect,
            commits=tuple(
                sha
                for (_, sha), places in reversed(changed.items())
                if (suspect.file, suspect.function) in places
            ),
        )
        for suspect in listed
    ]


def _suspect(part: Part) -> Suspect:
    return Suspect(part.file, part.name if part.name and part.is_function else MODULE)
