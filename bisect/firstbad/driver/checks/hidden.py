"""Does another error hide the failure? Undoing that error's cause shows what lies behind it."""

from firstbad.cause.cure import Cure
from firstbad.driver.findings import Pair
from firstbad.driver.levels.cause import Inside
from firstbad.driver.repair import Repair
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.observe.criterion import Obstacle
from firstbad.observe.observation import Observation
from firstbad.outcome import Direction, Outcome


def is_hidden(session: Session, pair: Pair) -> bool:
    """Whether other failures lie between a pass and the failure."""
    once = session.certainty.steady and not session.settings.metric  # or a mixture takes dozens of runs
    return (
        once
        and pair.direction == Direction.BROKE
        and bool(pair.passing and (pair.reworded or not pair.neighbours))
    )


def see_through(
    session: Session, subject: Subject, pair: Pair, last: str
) -> tuple[Subject, list[Observation]] | None:
    """If they are two bugs: the package with the other one undone, and its observations, a failure last.

    `last` is the candidate just before the failure first shows.
    """
    assert pair.boundary
    prober = session.prober
    first = (
        pair.failing
        if pair.reworded
        else prober.observe(subject.candidate(pair.boundary.candidates[0]), "cause")
    )
    if not pair.reworded and first.outcome != Outcome.ANOTHER:
        return None
    if first.real_recipe is not first.recipe:
        first = prober.confirm(first.candidate, first)
    session.journal.stage(f"Undoing the other error, which {first.candidate.label} brought")
    own = prober.criterion.learnt(first.run)
    # A repair that makes it pass may undo the failure's own lines too, if both came at once.
    for criterion in (own, Obstacle(own, prober.criterion)):
        found = Inside(session.judging(criterion), subject, Pair(first, pair.passing)).search()
        if not (found and found.parts):
            session.journal.note(
                f"The other error of {first.candidate.label} could not be undone to look behind it."
            )
            return None
        repaired = subject.repaired(Repair(found.cure))
        seen = _behind(session, repaired, found.cure, pair, last)
        if seen[-1].outcome == Outcome.FAILURE:
            session.journal.note(
                f"These are two bugs. Another error hid this one: {first}. "
                "The search went on with that one undone."
            )
            return repaired, seen
        if pair.reworded:
            break
    return None


def _behind(session: Session, repaired: Subject, cure: Cure, pair: Pair, last: str) -> list[Observation]:
    prober, shown = session.prober, pair.failing
    seen = [prober.observe(repaired.candidate(last), "swap")]
    if seen[0].outcome == Outcome.PASS and not pair.reworded:
        # The repair may have covered the failure's own lines. It has not, if the failure shows beside it.
        if cure.is_in(session.runner.read(shown.recipe, cure.paths)):
            seen.append(shown)
        elif (candidate := repaired.candidate(shown.name)).recipe.put_back != shown.recipe.put_back:
            seen.append(prober.observe(candidate, "swap"))
    return seen
