"""Installing the bad end of a suite."""

from firstbad.envs.recipe import Reason, Untestable
from firstbad.errors import InputError
from firstbad.observe.observation import Candidate
from firstbad.suite.ends import bad_end
from firstbad.suite.history import History


def install(history: History) -> tuple[History, Candidate]:
    """The bad end, exact. An application that was never meant to be built is imported from its tree."""
    session, tree = history.session, history.tree
    session.journal.stage(f"Installing {history.name}")
    with session.journal.busy(history.name):
        bad = bad_end(history)
        try:
            bad = bad.using(session.runner.resolve(bad.recipe))
        except Untestable as failure:
            if Reason.of(failure.reason) == Reason.NO_BUILD and history.built and not history.meant_to_build:
                return install(History(session, tree, built=False))
            raise InputError(
                f"{history.name} cannot be installed with its tests' requirements: {failure.reason}",
                "Check the requirements, or try --python, --as-of or --with.",
            ) from None
    needs = history.needs(tree.commit, bad.recipe.python)
    if not needs.has_pytest:
        session.journal.note(f"{history.name} does not list pytest among its requirements, so it was added.")
    if needs.skipped:
        session.journal.note(
            f"These lines cannot be followed, so they were left out: {'; '.join(needs.skipped)}."
        )
    return history, bad
