"""What is known of the compiled code that a script reaches, for the commits that may have changed it."""

import re
from collections.abc import Sequence

from firstbad.driver.findings import Pair
from firstbad.driver.session import Session
from firstbad.driver.values.operator import source_between
from firstbad.git.guess import error_keywords
from firstbad.git.native import Leads
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.result import Source

_CALLED = re.compile(r"(\w+)\(")
_OUTER, _ON_THE_WAY = 0.7, 0.4


def to_compiled_code(session: Session, sides: Sequence[Observation], source: Source | None = None) -> Leads:
    """Follow the operator's source where torch is the package and that is known, and else the runs."""
    if sides[-1].recipe.package == "torch" and len(sides) == 2:
        source = source or source_between(session, Pair.of(*sides))
        if source and source.file:
            return _in_source(source)
    return _in_runs(session.case.source, [session.prober.traced(side) for side in sides])


def _in_source(source: Source) -> Leads:
    chain = {source: 1.0, **dict.fromkeys(source.called_from, _OUTER)}
    functions = {place.kernel: weight for place, weight in chain.items() if place.kernel}
    return Leads(functions=functions, files=tuple(place.file for place in chain if place.file))


def _in_runs(script: str, sides: Sequence[Observation]) -> Leads:
    """Take the names called on the lines that ran. The script's own and the traceback's weigh most."""
    failing = [side for side in sides if side.outcome != Outcome.PASS]
    ran = (
        line
        for side in sides
        for file in (side.trace or {}).values()
        for lines in file.values()
        for line in lines
    )
    raising = (line for side in failing if side.run.raised for _, _, line in side.run.raised.frames[-1:])
    called = dict.fromkeys(_CALLED.findall("\n".join(ran)), _ON_THE_WAY)
    called |= dict.fromkeys(_CALLED.findall(script), _OUTER)
    called |= dict.fromkeys(_CALLED.findall("\n".join(raising)), 1.0)
    errors = (side.error for side in failing if not side.error.startswith("AssertionError"))
    return Leads(called, words=error_keywords(next(errors, "").partition(": ")[2]))
