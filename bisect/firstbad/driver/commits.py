"""From two neighbouring releases, or two commits, to the commit between them."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

from firstbad.driver.hunt import Hunt, Unexpected
from firstbad.driver.sides import Side
from firstbad.driver.space import Edge, Space
from firstbad.driver.subject import Subject
from firstbad.driver.unbuilt import Unbuilt
from firstbad.envs.installed import NATIVE_SUFFIXES
from firstbad.envs.recipe import Commit, Laid
from firstbad.history.guess import Clues, undoing, weigh
from firstbad.history.repository import Parents
from firstbad.observe.prober import Prober
from firstbad.observe.terms import Candidate, NoCommit, Observation, Shortcut
from firstbad.outcome import Outcome
from firstbad.result import Origin
from firstbad.search.terms import sides

# Rough CPU seconds to compile one file.
_COMPILING = {".c": 1, ".pyx": 10, ".rs": 3, ".cc": 10, ".cpp": 10, ".cxx": 10, ".cu": 30}
_LONG_BUILD, _TOO_LONG_BUILD = 60, 1800
_WORTH_A_GUESS = 4  # commits
_WORTH_A_TRACE = 32


def search_commits(
    subject: Subject,
    prober: Prober,
    old: Side | None,
    new: Side,
    *,
    fix: bool,
    earlier: Sequence[Observation] = (),
) -> tuple[Edge, Origin | None]:
    """With no `old` side, step back from the new one. `earlier` holds every run of the two sides."""
    _mind_the_build(subject, new)
    search = _CommitSearch(subject, prober, old, new, fix, earlier)
    tip, start = new.sha, search.merge_bases()
    while True:
        try:
            return search.between(search.floor(start), tip)
        except Unexpected as surprise:
            observation = surprise.observation
        for side in filter(None, (old, new)):
            if side.sha == observation.name and observation.outcome == Outcome.UNTESTABLE:
                raise NoCommit(f"Commits were not searched: {observation}. See --build and --patch.")
            if side.sha == observation.name:
                raise NoCommit(
                    f"A packaging fault: {side.observation}, but its own commit, {observation}. "
                    "Compare the published files with that commit's."
                )
        # The change is older than the range, and was undone on the way to the old side.
        search.seen[observation.name] = observation
        tip, start = observation.name, [observation.name]


class _CommitSearch:
    def __init__(
        self,
        subject: Subject,
        prober: Prober,
        old: Side | None,
        new: Side,
        fix: bool,
        earlier: Sequence[Observation],
    ) -> None:
        assert subject.project.repository
        self.repository = subject.project.repository
        self.session, self.prober = subject.session, prober
        self.old, self.new, self.fix, self.earlier = old, new, fix, earlier
        self.sides = [side for side in (old, new) if side]
        self.seen: dict[str, Observation] = {}  # on the way to a floor
        self.old_outcome = sides(fix)[0]
        if old and not self.session.settings.flaky and not old.observation.seen.kin:
            self.old_outcome = old.observation.outcome  # another failure, if the bug appeared
        recipe = new.observation.recipe
        pins = (old.observation.recipe.pins if old else {}) | recipe.pins
        self.subject = subject.holding(replace(recipe, pins=pins))
        self.imported = frozenset(path for side in self.sides for path in side.observation.run.imported)
        # A crash or a hang leaves no list of imports, and then anything may have been loaded.
        told = all(side.observation.run.imported for side in self.sides)
        loads_native = not told or any(path.endswith(NATIVE_SUFFIXES) for path in self.imported)
        self.unbuilt = Unbuilt(subject.project, pins, recipe.python, loads_native=loads_native)
        for side in reversed(self.sides):
            source = side.observation.recipe.source
            if source and not isinstance(source, Laid):
                self.unbuilt.learn(source, side.sha, side.installed)

    def candidate(self, sha: str) -> Candidate:
        candidate = self.subject.candidate(sha)
        assert isinstance(candidate.recipe.source, Commit)
        return replace(candidate, laid=functools.partial(self.unbuilt.recipe, candidate.recipe.source))

    def merge_bases(self) -> list[str]:
        if self.old is None:
            self.seen[self.new.sha] = self.new.observation
            return [self.new.sha]
        bases = self.repository.merge_bases(self.old.sha, self.new.sha)
        if not bases or bases == [self.new.sha]:
            why = "share no history" if not bases else "have no commit between them"
            names = " and ".join(side.observation.candidate.label for side in self.sides)
            raise NoCommit(f"{names} {why}." + " That points to a packaging fault." * bool(bases))
        return bases

    def floor(self, starts: Sequence[str]) -> list[str]:
        """Commits on the old side that the new side descends from. A merge base is run, not assumed."""
        if self.old and starts == [self.old.sha]:
            return [self.old.sha]
        if on_old_side := [sha for sha in starts if self._is_old(sha)]:
            return on_old_side
        start = self.seen[starts[0]]
        if self.fix and start.outcome == Outcome.PASS:
            return self._picked_floor(start)
        if self.old and start.outcome == Outcome.FAILURE:
            self.session.journal.note(
                f"The failure is older than {start.name[:10]}, which {self.old.observation.candidate.label} "
                "descends from; the way to that end has a fix of its own."
            )
        ancestors = self.repository.first_parents(starts[0])
        strides = [2**n for n in range(len(ancestors).bit_length())]
        older = dict.fromkeys(ancestors[min(stride, len(ancestors) - 1)] for stride in strides)
        return next(([sha] for sha in older if self._is_old(sha)), [])

    def between(self, floor: Sequence[str], tip: str) -> tuple[Edge, Origin | None]:
        graph = self.repository.graph(tip, floor)
        self.session.journal.stage(f"Searching {len(graph):,} commits of {self.subject.project.name}")
        guessing = not self.session.settings.no_shortcuts and len(graph) >= _WORTH_A_GUESS
        space = Space(
            parents=graph,
            candidate=functools.cache(self.candidate),
            fix=self.fix,
            weights=weigh(self.repository, tip, floor, self._clues(len(graph))) if guessing else {},
            second_thoughts=functools.cache(functools.partial(self._undoing, graph)),
            levels=2 if any(side.sha != side.observation.name for side in self.sides) else 1,
        )
        hunt = Hunt(self.prober, space)
        for side in self.sides:
            if side.sha == tip or side.sha in floor:
                self._enter(hunt, side)
        hunt.know(*(each for sha, each in self.seen.items() if sha in graph or sha in floor))
        edge = hunt.run()
        if edge is None:
            raise NoCommit("No commit is named: none that was tried passes.")
        answer = edge.answer
        origin = self.repository.origin(answer.after, graph) if answer.after else None
        named = (answer.before, answer.after, answer.error_changed_at, *answer.candidates[:100])
        named += (origin.merge, origin.picked_from) if origin else ()
        self.session.journal.commits |= self.repository.describe(sha for sha in named if sha)
        return edge, origin

    def _enter(self, hunt: Hunt, side: Side) -> None:
        name = side.observation.name
        runs = [each for each in self.earlier if each.name == name] if self.session.settings.flaky else []
        for observation in runs or [side.observation]:
            if name == side.sha:
                hunt.know(observation)
            else:
                hunt.assume(side.sha, observation.seen)

    def _is_old(self, sha: str) -> bool:
        if sha not in self.seen:
            self.seen[sha] = self.prober.observe(self.candidate(sha))
            if self.session.settings.flaky and self.seen[sha].outcome in sides(self.fix):
                return True  # one run cannot tell; if it is wrong, the search will find no boundary
        observation, (old_side, new_side) = self.seen[sha], sides(self.fix)
        if observation.outcome == new_side and observation.trial.shortcuts - {Shortcut.TRACED}:
            self.seen[sha] = self.prober.confirm(observation.candidate, observation)  # it sends us far afield
        return observation.outcome in (old_side, self.old_outcome)

    def _picked_floor(self, base: Observation) -> list[str]:
        """The failure came after the two sides parted: look where its branch picked its commits from."""
        assert self.old
        branch = list(self.repository.graph(self.old.sha, [base.name]))[-50:]
        originals = (self.repository.picked_from(sha, self.new.sha) for sha in reversed(branch))
        for sha in filter(None, originals):
            if self.repository.is_ancestor(sha, self.new.sha) and self._is_old(sha):
                return [sha]
        raise NoCommit(
            "No commit fixed it: the failure is only on the branch of "
            f"{self.old.observation.candidate.label}, which left the other at {base.name[:10]}."
        )

    def _clues(self, commits: int) -> Clues:
        observations = [side.observation for side in self.sides]
        if commits >= _WORTH_A_TRACE and Shortcut.TRACED in self.session.shortcuts:
            observations = [self.prober.traced(each) for each in observations]
        failing = [each for each in observations if each.outcome != Outcome.PASS]
        return Clues(
            old=(self.old and observations[0].trace) or {},
            new=observations[-1].trace or {},
            imported=frozenset(path for each in observations for path in each.run.imported)
            or frozenset(self.new.installed),
            frames=tuple(frame for each in failing if each.run.raised for frame in each.run.raised.frames),
            message=failing[-1].seen.error.partition(": ")[2] if failing else "",
        )

    def _undoing(self, graph: Parents, culprit: str) -> list[str]:
        later = undoing(self.repository, culprit, next(reversed(graph)), self.imported)
        return [sha for sha in later if sha in graph]


def _mind_the_build(subject: Subject, new: Side) -> None:
    """Say what a long build will cost, and leave a very long one for the user to ask for."""
    session, repository = subject.session, subject.project.repository
    assert repository
    if not any(path.endswith(NATIVE_SUFFIXES) for path in new.installed):
        return
    sources = [path for path in repository.tree(new.sha) if "test" not in path]
    costs = [_COMPILING.get("." + path.rpartition(".")[2], 0) for path in sources]
    seconds = sum(costs) / (os.cpu_count() or 1)
    cost = (
        f"A build of {subject.project.name} compiles some {sum(map(bool, costs)):,} files, "
        f"perhaps {seconds / 60:.0f} minutes on this machine, and the search needs several."
    )
    asked_for = (
        session.settings.stop_at == "commit" or session.settings.build or new.observation.name == new.sha
    )
    if seconds > _TOO_LONG_BUILD and not asked_for:
        raise NoCommit(f"{cost} Pass --stop-at commit to go ahead.")
    if seconds > _LONG_BUILD:
        session.journal.notice(cost)
