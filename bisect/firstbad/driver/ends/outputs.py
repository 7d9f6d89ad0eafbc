"""Learning what a version puts out, for `--compare`."""

from dataclasses import replace

from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.observe.criterion import Difference
from firstbad.observe.observation import Candidate, Observation, Undecided
from firstbad.observe.shortcuts import REAL, Shortcut
from firstbad.outcome import Outcome

_RUNS = 3


def comparing_with(session: Session, good: Candidate | None) -> Session:
    """If outputs are compared, the session for which the good end's is right. Else the same session."""
    if not isinstance(session.prober.criterion, Difference):
        return session
    if good is None:
        raise InputError("--compare needs a good end to compare with.", "Add --good.")
    seen = session.judging(replace(session.prober.criterion, reference=None)).prober.observe(good, "end")
    if seen.outcome != Outcome.PASS:
        raise Undecided(f"The good end does not pass: {seen}. There is no output to compare with.")
    criterion = taking_as_right(session, seen)
    assert criterion.reference
    compared, varying = criterion.reference.counts()
    if not compared:
        raise Undecided(
            "All of the output varies from run to run. Give the script a seed."
            if varying
            else "There is nothing to compare. The script must print to standard output, "
            "or write a .json, .npy or .safetensors file in its working folder."
        )
    if varying:
        session.journal.note(
            f"Ignored {varying:,} of the values, which vary between runs of the good version."
        )
    return session.judging(criterion)


def taking_as_right(session: Session, seen: Observation) -> Difference:
    """Run it again, to learn which parts of its output vary by themselves, and how far."""
    prober, criterion = session.prober, session.prober.criterion
    assert isinstance(criterion, Difference)
    from firstbad.probe.noise import ENOUGH_RUNS  # numpy is slow to import

    runs = [] if Shortcut.FORKED in seen.shortcuts else [seen.run]
    for count in (_RUNS, ENOUGH_RUNS):
        with session.journal.busy(seen.candidate.label):
            while len(runs) < count:
                # Numbered apart from the confirmations, which must be runs that the reference has not seen.
                runs.append(prober.run(seen.recipe, REAL, prober.program.timeout, -10 - len(runs))[1])
                if not runs[-1].passed:
                    label = seen.candidate.label
                    raise Undecided(f"{label} passes only in some runs, so its output is unknown.")
        criterion = criterion.like(runs, seen.recipe.versions)
        if not (criterion.reference and criterion.reference.is_too_noisy()):
            break
    return criterion
