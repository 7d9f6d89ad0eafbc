"""Undoing one bug in every candidate, to see another."""

from dataclasses import dataclass, replace

from firstbad.cause.cure import Cure
from firstbad.envs.recipe import Untestable
from firstbad.observe.observation import Candidate
from firstbad.observe.runner import Runner


@dataclass(frozen=True)
class Repair:
    cure: Cure
    fails_alike: bool = False  # then a candidate that the cure does not fit says nothing about the other bug

    def applied(self, runner: Runner, candidate: Candidate) -> Candidate:
        try:
            recipe = runner.resolve(candidate.recipe)
            files = self.cure.applied_to(runner.read(recipe, self.cure.paths))
        except Untestable:
            return candidate
        if files:
            return candidate.using(recipe.with_files(files))
        return replace(candidate, unfit="lacks the lines to undo") if self.fails_alike else candidate
