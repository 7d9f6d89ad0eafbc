"""From two environments on different Pythons to the interpreter, or to two on the same Python."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import Bisection, confirmed
from firstbad.driver.findings import Finding, Pair
from firstbad.driver.proof import undoing
from firstbad.driver.session import Session
from firstbad.driver.space import Space, line
from firstbad.driver.undo import OtherPython
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate, Observation, Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.versions.pythons import PYTHON, minor
from firstbad.versions.requirements import name_of


def pythons_differ(pair: Pair) -> bool:
    return len({side.recipe.python for side in pair.sides}) > 1


def isolate(session: Session, pair: Pair) -> Pair:
    """A pair that differs only in its Python, or not in its Python at all."""
    failing, passing = pair.failing, pair.other
    assert passing
    if _alike(failing, passing):
        return pair
    session.journal.stage(f"Swapping Python {passing.recipe.python} and {failing.recipe.python}")
    moved = session.prober.observe(on_python(session, failing, passing.recipe.python), "swap")
    if moved.outcome == Outcome.FAILURE:
        return Pair(moved, passing)
    if moved.outcome == Outcome.PASS:
        if _alike(failing, moved):
            return Pair(failing, moved)
        passing = moved  # some of the failing side's versions do not exist for that Python
    back = session.prober.observe(on_python(session, passing, failing.recipe.python), "swap")
    if back.outcome == Outcome.PASS:
        return Pair(failing, back)
    if back.outcome == Outcome.FAILURE and _alike(back, passing):
        return Pair(back, passing)
    differs = [n for n, version in failing.recipe.pins.items() if passing.recipe.pins.get(n) != version]
    raise Undecided(
        f"Python {passing.recipe.python} and {failing.recipe.python} cannot run the same versions"
        f"{''.join(f' of {name}' for name in differs[:1])}, so either may be to blame."
    )


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Narrow a pair that differs only in its Python to neighbours among those that are installed."""
    pair = finding.pair
    assert pair.other
    ends = {side.recipe.python: side for side in pair.sides}
    old, new = sorted(map(minor, ends))
    between = (python for python in session.runner.description.pythons if old < minor(python) < new)
    names, fix = sorted({*ends, *between}, key=minor), minor(pair.failing.recipe.python) == old

    def candidate(python: str) -> Candidate:
        if python in ends:
            return Candidate(python, "packages", ends[python].recipe)
        other = replace(on_python(session, pair.failing, python), name=python)
        exact = session.runner.resolved(other.recipe)
        held = exact and pair.failing.recipe.pins.items() <= exact.pins.items()
        return other if held else replace(other, unfit="cannot have the same packages")

    bisection = Bisection(session, Space(line(names), candidate, fix))
    bisection.know(*(replace(side, candidate=candidate(name), earlier=()) for name, side in ends.items()))
    found = bisection.run()
    assert found and found.boundary
    found, change = confirmed(session, found, PYTHON)
    passes, fails = (side.recipe.python for side in (found.passing or pair.other, found.failing))
    session.journal.note(MinorNote.INTERPRETER.format(passes=passes, fails=fails))
    direction = Direction.FIXED if fix else Direction.BROKE
    change = replace(change, release=found.boundary, direction=direction)
    yield undoing(session, finding.then(None, change=change), OtherPython(passes, session.runner))


def on_python(session: Session, side: Observation, python: str) -> Candidate:
    return OtherPython(python, session.runner).applied(side.candidate.using(side.real_recipe))


def _alike(one: Observation, other: Observation) -> bool:
    """Whether they have the same packages, apart from backports that only the older Python requires."""
    new, old = sorted((one.recipe, other.recipe), key=lambda recipe: -minor(recipe.python))
    asked = set(map(name_of, old.requirements))
    backports = {name for name in old.required_by if name not in asked and name not in new.pins}
    return old.source == new.source and new.pins == {n: v for n, v in old.pins.items() if n not in backports}
