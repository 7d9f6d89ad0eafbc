"""From a state where a test passes and one where it fails to the interpreter, a dependency or a commit."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels import interpreter
from firstbad.driver.session import Session
from firstbad.driver.story import explain
from firstbad.envs.recipe import Commit
from firstbad.index.releases import as_version
from firstbad.observe.observation import Candidate, Contradiction, Observation, Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change
from firstbad.suite.ends import sha_of
from firstbad.suite.history import History
from firstbad.suite.today import is_inert
from firstbad.versions.requirements import Pins


@dataclass(frozen=True)
class Blame:
    session: Session  # judges one test
    history: History

    def explain(self, pair: Pair) -> Finding:
        """The two sides may differ in Python, packages and commit all at once."""
        below: list[Finding] = []
        try:
            below.extend(self._findings(pair))
        except Undecided as why:
            return Finding(pair, None, below=tuple(below), undecided=why)
        return Finding(pair, None, below=tuple(below))

    def _commits(self, pair: Pair) -> Finding:
        """Search the project's commits, with the failing side's packages held."""
        old, new = (self._as_commit(side) for side in pair.sides)
        held = replace(new.recipe, keep_pins=old.recipe.pins == new.recipe.pins)
        subject = self.history.subject(self.session, held)
        ends = Pair(
            new,
            replace(old, of_own_day=old.recipe.pins != new.recipe.pins),
            boundary=Boundary(old.name, new.name),
        )
        found = explain(subject.session, Finding(ends, Between.COMMITS, subject))
        if any(each.pair.neighbours and self._same_install(*each.pair.sides) for each in found.answers):
            raise Contradiction("two commits that install the same both pass and fail")
        return found

    def _same_install(self, old: Observation, new: Observation) -> bool:
        """Today's tests run on both, so a commit that changed only tests or docs can have broken nothing."""
        before, after = (self.history.blobs(side.name) for side in (old, new))
        changed = {path for path, _ in before.items() ^ after.items()}
        return old.recipe.pins == new.recipe.pins and all(map(is_inert, changed))

    def _findings(self, pair: Pair) -> Iterator[Finding]:
        if interpreter.pythons_differ(pair):
            pair = interpreter.isolate(self.session, pair)
        if interpreter.pythons_differ(pair):
            yield interpreter.blame(self.session, pair)
            return
        good, bad = pair.sides
        if sha_of(good.recipe) == sha_of(bad.recipe):
            yield self._packages(bad, good)
            return
        if good.recipe.pins != bad.recipe.pins:
            self.session.journal.stage("Swapping the dependencies between the two sides")
        undone = self._crossed(bad, bad.recipe.pins | good.recipe.pins)
        if undone.outcome == Outcome.PASS:
            yield from self._dependency(bad, undone, good)
            return
        # The new code fails with the old packages, or cannot run with them.
        failing = undone if undone.outcome == Outcome.FAILURE else bad
        old_code = self._crossed(good, failing.recipe.pins)
        if old_code.outcome == Outcome.PASS:
            yield self._commits(Pair(failing, old_code))
        elif old_code.outcome == Outcome.FAILURE:
            yield from self._dependency(old_code, good, good, tip=sha_of(bad.recipe))
        else:
            yield self._commits(Pair(failing, good))

    def _dependency(
        self, failing: Observation, passing: Observation, good: Observation, tip: str | None = None
    ) -> Iterator[Finding]:
        """The packages that matter, and the commit of the project that had a part in it, if one did."""
        packages = self._packages(failing, passing)
        commits = self.history.declaring_commits(sha_of(good.recipe), tip or sha_of(failing.recipe))
        moves = (self._moved(commits, change, failing) for change in packages.changes)
        if moved := next(filter(None, moves), None):
            yield moved
        yield packages
        if not (moved or tip) and packages.changes and (exposed := self._exposed(failing, good)):
            self.session.journal.note("The failure needs that commit and that dependency together.")
            yield exposed

    def _packages(self, failing: Observation, passing: Observation) -> Finding:
        subject = self.history.subject(self.session, failing.recipe)
        pair = Pair(beside(failing), beside(passing))
        return explain(self.session, Finding(pair, Between.PACKAGES, subject))

    def _moved(self, commits: list[str], change: Change, failing: Observation) -> Finding | None:
        """The commit with which the project came to get the failing version. Resolving finds it."""
        history, python = self.history, failing.recipe.python

        def gets_it(sha: str, day: str | None) -> bool:
            exact = self.session.runner.resolved(history.candidate(sha, python, day).recipe)
            return bool(exact and _fails_too(exact.pins.get(change.package), change, failing))

        at = bisect.bisect_left(commits, True, key=lambda sha: gets_it(sha, history.day_of(sha)))
        if at == len(commits):
            return None
        sha, day = commits[at], history.day_of(commits[at])
        parent = history.repository.resolve(f"{sha}^")
        if parent is None or gets_it(parent, day):  # then time brought it
            return None
        ends = [history.candidate(each, python, day) for each in (parent, sha)]
        old, new = (self.session.prober.observe(each, "swap") for each in ends)
        if (old.outcome, new.outcome) != (Outcome.PASS, Outcome.FAILURE):
            return None
        pair, own = confirmed(self.session, Pair(new, old, boundary=Boundary(parent, sha)), history.name)
        self.session.journal.commits |= history.repository.describe([sha])
        page = history.subject(self.session, new.recipe).project.web_page()
        return Finding(pair, None, change=replace(own, commit=pair.boundary, repository=page))

    def _exposed(self, failing: Observation, good: Observation) -> Finding | None:
        """A commit that began to use what was broken already. One that worked when it was made is cleared."""
        old_code = self._crossed(good, failing.recipe.pins)
        if old_code.outcome != Outcome.PASS:
            return None
        found = self._commits(Pair(failing, old_code))
        commit = found.changes[0].commit if found.changes else None
        if not (commit and commit.after):
            return None
        then = self.history.candidate(commit.after, failing.recipe.python, self.history.day_of(commit.after))
        return None if self.session.prober.observe(then, "swap").outcome == Outcome.PASS else found

    def _crossed(self, code: Observation, pins: Pins) -> Observation:
        if pins == code.recipe.pins:
            return code
        crossed = self.history.holding(sha_of(code.recipe), replace(code.recipe, pins=pins))
        return self.session.prober.observe(crossed, "swap")

    def _as_commit(self, side: Observation) -> Observation:
        return replace(side, candidate=self.history.holding(sha_of(side.candidate.recipe), side.recipe))


def beside(side: Observation) -> Observation:
    """The same install, told as packages with the project beside them."""
    project, commit = side.recipe.package, side.recipe.source
    assert project and isinstance(commit, Commit)
    recipe = replace(side.recipe, package=None, source=None, others={project: commit})
    candidate = Candidate(f"{project} {commit.sha[:10]}", "packages", recipe)
    return replace(side, candidate=candidate, recipe=recipe)


def _fails_too(version: str | None, change: Change, failing: Observation) -> bool:
    """Whether a version lies between the boundary and the failing side's."""
    known = failing.recipe.pins.get(change.package)
    edge = change.release and (
        change.release.before if change.direction == Direction.FIXED else change.release.after
    )
    number, *ends = (as_version(each or "") for each in (version, known, edge))
    bounds = sorted(filter(None, ends))
    return version == known or bool(number and len(bounds) == 2 and bounds[0] <= number <= bounds[1])
