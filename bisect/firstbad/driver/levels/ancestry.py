"""Searching the commits between two sides. A merge base is run, not assumed."""

import functools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from firstbad.driver.bisection import Bisection, Unexpected
from firstbad.driver.findings import Pair
from firstbad.driver.levels.sides import NoCommit, PlacedSide
from firstbad.driver.levels.unbuilt import Unbuilt
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.space import Space
from firstbad.driver.subject import Subject
from firstbad.driver.values import leads
from firstbad.envs.installed import NATIVE_SUFFIXES
from firstbad.envs.recipe import Commit, Overlay, Reason
from firstbad.git.addresses import is_remote
from firstbad.git.guess import BoundaryClues, undoing, weigh, with_candidates
from firstbad.git.native import touching
from firstbad.git.repository import Parents
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.outcome import Outcome
from firstbad.result import Origin
from firstbad.search import terms
from firstbad.versions.requirements import mixed

# Rough CPU seconds to compile one file.
_COMPILING = {".c": 1, ".pyx": 10, ".rs": 3, ".cc": 10, ".cpp": 10, ".cxx": 10, ".cu": 30}
_LONG_BUILD, _TOO_LONG_BUILD = 60, 1800
_HUGE_LIBRARY = 128 * 2**20
_WORTH_A_GUESS = 4  # commits
_WORTH_A_TRACE = 32
_FAILED_ALIKE = 2


def search_commits(
    session: Session, subject: Subject, sides: Sequence[PlacedSide], *, fix: bool
) -> tuple[Pair, Origin | None]:
    """Search the commits between two sides.

    The old side comes first. With none, step back from the new one.
    """
    _check_build_cost(session, subject, sides[-1])
    search = _CommitSearch(session, subject, sides, fix)
    tip, start = sides[-1].sha, search.merge_bases()
    while True:
        try:
            return search.between(search.floor(start), tip)
        except Unexpected as surprise:
            observation = surprise.observation
        for side in sides:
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
    def __init__(self, session: Session, subject: Subject, sides: Sequence[PlacedSide], fix: bool) -> None:
        self.session, self.prober, self.repository = session, session.prober, subject.project.history
        self.sides, self.fix = sides, fix
        self.old, self.new = old, new = sides[0] if len(sides) == 2 else None, sides[-1]
        self.seen: dict[str, Observation] = {}  # on the way to a floor
        self.old_outcome = terms.sides(fix)[0]
        if old and not old.observation.judgement.reworded:
            self.old_outcome = old.observation.outcome  # another failure, if the bug appeared
        recipe = new.observation.recipe
        pins = (old.observation.recipe.pins if old else {}) | recipe.pins
        pins = mixed(pins, old.observation.recipe.pins, subject.edited) if old else pins
        self._first_run = len(session.prober.observed)
        self.subject = subject.holding(replace(recipe, pins=pins))
        self.imported = frozenset(path for side in self.sides for path in side.observation.run.imported)
        # A crash or a hang leaves no list of imports, and then anything may have been loaded.
        told = all(side.observation.run.imported for side in self.sides)
        self.loads_native = not told or any(path.endswith(NATIVE_SUFFIXES) for path in self.imported)
        self.unbuilt = Unbuilt(subject.project, self.subject.held, loads_native=self.loads_native)
        for side in reversed(self.sides):
            source = side.observation.recipe.source
            if source and not isinstance(source, Overlay):
                self.unbuilt.learn(source, side.sha, side.installed)

    def candidate(self, sha: str) -> Candidate:
        self._check_failed_builds()
        candidate = self.subject.candidate(sha)
        if self.subject.edited:  # that does not show in files laid over another install
            return candidate
        assert isinstance(candidate.recipe.source, Commit)
        return replace(candidate, laid=functools.partial(self.unbuilt.recipe, candidate.recipe.source))

    def _check_failed_builds(self) -> None:
        """Give up if builds keep failing alike and the two sides do not build either."""
        errors = {seen.name: seen.error for seen, _ in self.prober.observed[self._first_run :]}
        failed = Counter(error for error in errors.values() if Reason.of(error) == Reason.NO_BUILD)
        sides = (self.subject.candidate(side.sha).recipe for side in self.sides)
        for error, count in failed.most_common(1):
            if count >= _FAILED_ALIKE and not any(map(self.session.runner.resolved, sides)):
                raise NoCommit(
                    f"Commits were not searched: each that was tried {error}. See --build and --patch."
                )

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
        """Commits on the old side that the new side descends from."""
        if self.old and starts == [self.old.sha]:
            return [self.old.sha]
        if on_old_side := [sha for sha in starts if self._is_old(sha)]:
            return on_old_side
        start = self.seen[starts[0]]
        if self.fix and start.outcome == Outcome.PASS:
            return self._picked_floor(start)
        if self.old and start.outcome == Outcome.FAILURE:
            end, reason = self.old.observation.candidate.label, "it was fixed on that branch only"
            self.session.journal.note(
                MinorNote.OLDER_THAN_BRANCH.format(commit=start.name[:10], end=end, reason=reason)
            )
        ancestors = self.repository.first_parents(starts[0])
        strides = [2**n for n in range(len(ancestors).bit_length())]
        older = dict.fromkeys(ancestors[min(stride, len(ancestors) - 1)] for stride in strides)
        return next(([sha] for sha in older if self._is_old(sha)), [])

    def between(self, floor: Sequence[str], tip: str) -> tuple[Pair, Origin | None]:
        graph = self.repository.graph(tip, floor)
        self.session.journal.stage(f"Searching {len(graph):,} commits of {self.subject.name}")
        guessing = not self.session.settings.no_shortcuts and len(graph) >= _WORTH_A_GUESS
        space = Space(
            parents=graph,
            candidate=functools.cache(self.candidate),
            fix=self.fix,
            weights=self._weights(tip, floor, len(graph)) if guessing else {},
            later_candidates=functools.cache(functools.partial(self._undoing, graph)),
            unbuilt=functools.cache(self.unbuilt.whole) if self._can_skip_builds() else None,
            looks_behind=self.subject.looks_behind,
            levels=2 if any(side.sha != side.observation.name for side in self.sides) else 1,
        )
        bisection = Bisection(self.session, space)
        for side in (side for side in self.sides if side.sha == tip or side.sha in floor):
            if side.observation.name == side.sha:
                bisection.know(side.observation)
            for seen in side.observation.evidence if side.observation.name != side.sha else ():
                bisection.assume(side.sha, seen.judgement)
        bisection.know(*(seen for sha, seen in self.seen.items() if sha in graph or sha in floor))
        pair = bisection.run()
        if not (pair and (found := pair.boundary)):
            raise NoCommit("No commit is named: none that was tried passes.")
        origin = self.repository.origin(found.after, graph) if found.after else None
        named = (found.before, found.after, found.error_changed_at, *found.candidates[:100])
        named += (origin.merge, origin.picked_from) if origin else ()
        self.session.journal.commits |= self.repository.describe(sha for sha in named if sha)
        return pair, origin

    def _can_skip_builds(self) -> bool:
        subject, session = self.subject, self.session
        plain = not (subject.edited or (session.settings.build and subject.project.own))
        return plain and Shortcut.LAID in session.shortcuts and bool(self.unbuilt.releases)

    def _is_old(self, sha: str) -> bool:
        if sha not in self.seen:
            self.seen[sha] = self.prober.observe(self.candidate(sha))
        observation, (old_side, new_side) = self.seen[sha], terms.sides(self.fix)
        if observation.outcome == new_side and observation.shortcuts - {Shortcut.TRACED}:
            self.seen[sha] = self.prober.confirm(observation.candidate, observation)  # it sends us far afield
        return observation.outcome in (old_side, self.old_outcome)

    def _picked_floor(self, base: Observation) -> list[str]:
        """Find commits on the old side among those that the old side's branch cherry-picked from."""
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

    def _weights(self, tip: str, floor: Sequence[str], commits: int) -> dict[str, float]:
        observations = [side.observation for side in self.sides]
        if commits >= _WORTH_A_TRACE:
            observations = [self.prober.traced(seen) for seen in observations]
        weights = weigh(self.repository, tip, floor, self._clues(observations))
        if self.loads_native and any(path.endswith(NATIVE_SUFFIXES) for path in self.new.installed):
            known = leads.to_compiled_code(self.session, observations)
            weights = with_candidates(weights, touching(self.repository, tip, floor, known))
        return weights

    def _clues(self, observations: Sequence[Observation]) -> BoundaryClues:
        failing = [seen for seen in observations if seen.outcome != Outcome.PASS]
        return BoundaryClues(
            old=(self.old and observations[0].trace) or {},
            new=observations[-1].trace or {},
            imported=frozenset(path for seen in observations for path in seen.run.imported)
            or frozenset(self.new.installed),
            frames=tuple(frame for seen in failing if seen.run.raised for frame in seen.run.raised.frames),
            message=failing[-1].error.partition(": ")[2] if failing else "",
        )

    def _undoing(self, graph: Parents, culprit: str) -> list[str]:
        later = undoing(self.repository, culprit, next(reversed(graph)), self.imported)
        return [sha for sha in later if sha in graph]


def check_clone_cost(session: Session, subject: Subject, new: Observation) -> None:
    """Leave a package whose commits will not be built uncloned. Its wheel's size already tells."""
    project = subject.project
    if project.repository or subject.stop_at == "commit" or session.settings.build:
        return
    if is_huge(project, new) and is_remote(project.repos()[0]):
        raise NoCommit(
            f"Commits were not built: {subject.name} takes hours. Pass --stop-at commit to go ahead."
        )


def is_huge(project: Project, side: Observation) -> bool:
    opaque = project.contents(side.recipe).opaque
    return any(path.endswith(NATIVE_SUFFIXES) and file.size > _HUGE_LIBRARY for path, file in opaque.items())


def _check_build_cost(session: Session, subject: Subject, new: PlacedSide) -> None:
    """Say what a long build will cost, and leave a very long one for the user to ask for."""
    if not any(path.endswith(NATIVE_SUFFIXES) for path in new.installed):
        return
    sources = [path for path in subject.project.history.tree(new.sha) if "test" not in path]
    costs = [_COMPILING.get("." + path.rpartition(".")[2], 0) for path in sources]
    seconds = sum(costs) / (os.cpu_count() or 1)
    cost = (
        f"A build of {subject.name} compiles some {sum(map(bool, costs)):,} files, "
        f"perhaps {seconds / 60:.0f} minutes on this machine, and the search needs several."
    )
    asked_for = subject.stop_at == "commit" or session.settings.build or new.observation.name == new.sha
    if seconds > _TOO_LONG_BUILD and not asked_for:
        raise NoCommit(f"{cost} Pass --stop-at commit to go ahead.")
    if seconds > _LONG_BUILD:
        session.journal.notice(cost)
