"""Did the bug go, and come back? Later releases are read, and those that lack its lines are run."""

import contextlib
from collections.abc import Sequence

from firstbad.driver.findings import Pair
from firstbad.driver.session import Session
from firstbad.driver.space import DEAR
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome

_FEWEST_RUNS, _MOST_READ, _SECONDS = 4, 40, 20

Lines = frozenset[tuple[str, bytes]]  # each with its file


def later_pass(session: Session, subject: Subject, pair: Pair, later: Sequence[str]) -> Observation | None:
    """`later` are the releases after the boundary, up to the bad end."""
    ran = {step.candidate for step in session.journal.steps if step.package == subject.name}
    names = [n for n in later if n in subject.project.by_version and n not in ran and not subject.unfit(n)]
    if not (names and pair.other):
        return None
    cheap = [name for name in names if subject.cost(name) < DEAR][:_MOST_READ]
    suspect = _lacking(session, subject, pair.other, pair.failing, cheap) if cheap else []
    affordable = max(_FEWEST_RUNS, int(_SECONDS / max(pair.other.run.seconds, 0.01)))
    for name in suspect[:affordable]:
        if (seen := session.prober.observe(subject.candidate(name))).outcome == Outcome.PASS:
            return seen
    if untested := len(names) - len(cheap) + len(suspect[affordable:]):
        session.journal.note(
            f"{untested} of the releases after {pair.failing.candidate.label} were not checked for a pass, "
            "which would show that the bug went and came back. firstbad sweep runs them all."
        )
    return None


def _lacking(
    session: Session, subject: Subject, passing: Observation, failing: Observation, names: Sequence[str]
) -> list[str]:
    """Those in which any line that the boundary changed is no longer as it left it; new states first."""
    runner, sides = session.runner, (passing, failing)
    old, new = (runner.contents(side.recipe).files for side in sides)
    used = {path for side in sides for path in side.run.imported}
    paths = [path for path in sorted(used or {*old, *new}) if old.get(path) != new.get(path)]

    def lines(recipe: Recipe) -> Lines:
        files = runner.read(recipe, paths)
        return frozenset((path, line.strip()) for path, data in files.items() for line in data.splitlines())

    before, after = (lines(side.recipe) for side in sides)
    executed = {
        (path, line.encode())
        for side in sides
        for path, functions in (side.trace or {}).items()
        for each in functions.values()
        for line in each
    }
    changed = (before ^ after) & executed or before ^ after
    states: dict[Lines, list[str]] = {}
    for name in names:
        with contextlib.suppress(Untestable):
            alone = Recipe(
                failing.recipe.python, failing.recipe.indexes, (), subject.name, Release(name), exact=True
            )
            states.setdefault(lines(alone) & changed, []).append(name)
    if changed:  # or the change is in data or compiled code, and any release may lack it
        states.pop(after & changed, None)
    return [alike[0] for alike in states.values()] + [name for alike in states.values() for name in alike[1:]]
