"""Installing the bad end of a suite. What the tests may well do without is given up before the search is."""

import re
from dataclasses import replace

from firstbad.envs.recipe import Reason, Recipe, Untestable
from firstbad.errors import InputError
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate
from firstbad.suite.ends import bad_end
from firstbad.suite.history import History, Setup
from firstbad.versions.requirements import name_of

_COMPILED = (".c", ".cc", ".cpp", ".pyx", ".rs", ".f90")


def install(history: History) -> tuple[History, Candidate]:
    """Return the bad end, exact, and the history in which every commit is set up as that is."""
    journal = history.session.journal
    journal.stage(f"Installing {history.name}")
    with journal.busy(history.name):
        history, bad = _installed(history)
    needs = history.needs(history.tree.commit, bad.recipe.python)
    if needs.skipped and not history.environment:
        journal.note(f"These lines cannot be followed, so they were left out: {'; '.join(needs.skipped)}.")
    return history, bad


def environment_in_words(history: History, bad: Candidate) -> str:
    """Describe the bad end's environment, as in `Python 3.11, with the packages of .venv`."""
    python = bad.recipe.python
    if history.environment:
        return f"Python {python}, with the packages of {history.shown(history.environment)}"
    needs = history.needs(history.tree.commit, python)
    extras = f"[{','.join(needs.extras)}]" if needs.extras else ""
    added = [*map(name_of, history.implied.requirements), *["pytest"] * (not needs.has_pytest)]
    words = f"Python {python}, with what {history.name}{extras} declares"
    words += f" (plus {', '.join(added)})" if added else ""
    return f"{words} ({history.passed_over})" if history.passed_over else words


def _installed(history: History) -> tuple[History, Candidate]:
    runner = history.session.runner
    while True:
        bad = bad_end(history)
        try:
            bad = bad.using(runner.resolve(bad.recipe))
            runner.contents(bad.recipe)
        except Untestable as failure:
            if not (setup := _with_less(history, bad.recipe, failure)):
                raise InputError(
                    f"{history.name} cannot be installed with its tests' requirements: {failure.reason}",
                    "Check the requirements, or try --python, --as-of or --with.",
                ) from None
            history = History(history.session, history.tree, setup)
        else:
            return history, bad


def _with_less(history: History, recipe: Recipe, failure: Untestable) -> Setup | None:
    """Return the next setup to try, if there is one."""
    setup, journal = history.setup, history.session.journal
    alone = replace(recipe, requirements=(), pins={}, exact=True)
    if history.built and Reason.of(failure.reason) == Reason.NO_BUILD and _failure_of(history, alone):
        if history.declared.backend:
            if not history.declared.by_setup_py or any(p.endswith(_COMPILED) for p in history.tree.paths):
                return None
            journal.note(
                MinorNote.NOT_INSTALLED.format(project=history.name, reason=failure.reason.rstrip("."))
            )
        return replace(setup, built=False)
    if history.environment:
        return None
    if broken := _broken_requirement(history, recipe, failure):
        name, reason = broken
        journal.note(f"{name} cannot be installed, so the tests ran without it: {reason.rstrip('.')}.")
        return replace(setup, left_out=(*setup.left_out, name))
    if setup.guesses and history.implied:
        return replace(setup, guesses=False)
    return None


def _broken_requirement(history: History, recipe: Recipe, failure: Untestable) -> tuple[str, str] | None:
    """One of the tests' own requirements that cannot be installed even by itself, and why not."""
    essential = {"pytest", *map(name_of, history.session.settings.with_), *history.required}
    essential |= history.local.sources(history.tree.commit, recipe.python).paths.keys()
    mentioned = set(re.findall(r"[\w.-]+", f"{failure.reason} {failure.log}".lower()))
    lines = [line for line in recipe.requirements if name_of(line) not in essential]
    for line in sorted(lines, key=lambda line: name_of(line) not in mentioned):
        name = name_of(line)
        alone = Recipe(recipe.python, recipe.indexes, (line,), pins=recipe.pins, as_of=recipe.as_of)
        if reason := _failure_of(history, alone):
            return name, "no index has it" if f"{name} was not found in the package" in reason else reason
    return None


def _failure_of(history: History, recipe: Recipe) -> str | None:
    runner = history.session.runner
    try:
        runner.contents(runner.resolve(recipe))
    except Untestable as failure:
        return failure.reason
    return None
