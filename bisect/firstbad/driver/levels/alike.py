"""Releases that need no run, since the script would meet the same code as in one that has failed."""

import re
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.observe.observation import Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.outcome import Outcome

_WORTH_COMPARING = 0.5  # seconds of a run


def fails_alike(session: Session, subject: Subject, name: str) -> bool:
    """Whether a release differs from one that failed only in its version, and in modules never imported."""
    prober = session.prober
    if Shortcut.STORED not in session.shortcuts or prober.pace < _WORTH_COMPARING or subject.unfit(name):
        return False
    recipe = prober.installable(subject.candidate(name))
    trusted = NEARLY_REAL & session.shortcuts.granted
    ran = [seen for seen, _ in prober.observed if seen.run.imported and seen.shortcuts <= trusted]
    try:
        return recipe is not None and any(
            _meets_the_same(subject, seen, recipe)
            for seen in ran
            if prober.criterion.judge(seen.runs).outcome == Outcome.FAILURE
        )
    except Untestable:
        return False


def _meets_the_same(subject: Subject, seen: Observation, recipe: Recipe) -> bool:
    ran = seen.recipe
    if not (isinstance(ran.source, Release) and isinstance(recipe.source, Release)):
        return False
    if ran.put_back or recipe.put_back or replace(ran, source=recipe.source).key != recipe.key:
        return False
    old, new = subject.project.install(ran), subject.project.install(recipe)
    if old.hashes.keys() != new.hashes.keys():
        return False
    changed = [path for path in old.hashes if old.hashes[path] != new.hashes[path]]
    if not all(path.endswith(".py") for path in changed):
        return False
    versions = ran.source.version.encode(), recipe.source.version.encode()
    return all(
        _with_version(old.get(path) or b"", *versions) == (new.get(path) or b"")
        for path in set(changed).intersection(seen.run.imported)
    )


def _with_version(source: bytes, old: bytes, new: bytes) -> bytes:
    """Replace the string that a name such as `__version__` is set to."""
    setting = rb"""(?im)^(\w*version\w*(?:: str)? *= *(?:\w+ *= *)?["'])%b(?=["'])""" % re.escape(old)
    return re.sub(setting, lambda found: found[1] + new, source)
