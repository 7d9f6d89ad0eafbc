"""A metric may move in several steps. A level finds one, and is asked again about the rest of the shift."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

from firstbad.driver.bisection import confirmed
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.session import Session
from firstbad.observe.criterion import Metric
from firstbad.observe.measured import InTurns, Measured
from firstbad.observe.observation import Observation, Undecided
from firstbad.observe.runner import installed
from firstbad.outcome import Direction
from firstbad.result import Boundary

Level = Callable[[Session, Finding], Iterator[Finding]]

# Shares of the shift between the ends. A smaller rest is left; a larger is measured even if it may be noise.
_LEAST, _PLAIN = 0.05, 0.2
_ALL = 0.95
_DIVISIBLE = (Between.DAYS, Between.PACKAGES, Between.RELEASES, Between.COMMITS)


def in_steps(level: Level) -> Level:
    @functools.wraps(level)
    def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
        if not isinstance(session.certainty, Measured):
            return level(session, finding)
        steps = _Steps(level, session, session.certainty)
        return steps.within(finding) if finding.pair.passing else steps.measured(session, finding)

    return narrow


class _Steps:
    def __init__(self, level: Level, session: Session, certainty: Measured) -> None:
        self._level, self._session, self._certainty = level, session, certainty
        ends = session.prober.criterion
        assert isinstance(ends, Metric)
        self._name, self._whole = ends.name, median(ends.bad) - median(ends.good) if ends.good else None

    def measured(self, session: Session, finding: Finding) -> Iterator[Finding]:
        """What the level finds. A new pair stands only if its sides differ when measured in turns."""
        for step in self._level(session, finding):
            pair = step.pair
            if pair.direction == Direction.APPEARED and not pair.passing:
                raise Undecided(
                    f"Nothing older that was tried has a better {self._name}. Name one with --good."
                )
            is_new = pair.neighbours or pair.sides != finding.pair.sides
            if is_new and pair.passing and not pair.failing.unclear:
                (failing, passing), _ = self._certainty.repeat(session.prober, pair.failing, [pair.passing])
                pair = replace(pair, failing=failing, other=passing)
            yield self._with_share(replace(step, pair=pair))

    def within(self, finding: Finding) -> Iterator[Finding]:
        """Yield the steps of a metric within a finding.

        Each pair is searched as if its sides were the ends: both may lie on one side of the true ones.
        """
        passing, failing = finding.pair.passing, finding.pair.failing
        assert passing
        session = self._session.judging(self._certainty.between(passing, failing))
        notes = list(session.journal.notes)
        steps, doubt = self._tried(session, finding)
        if doubt:  # runs made minutes apart may not compare
            session.journal.notes[:] = notes
            prober = InTurns(**vars(session.prober), closest=[passing, failing])
            steps, doubt = self._tried(replace(session, prober=prober), finding)
            if doubt:
                yield from steps or self._range(finding, *prober.closest)
                raise doubt
        # Steps too small to follow up are a drift.
        if finding.between not in _DIVISIBLE or not steps or self._share(steps[-1].pair) < _LEAST:
            yield from steps
            return
        first, last = steps[0], steps[-1]
        assert first.pair.other
        good_side = [Pair(first.pair.other, passing, finding.pair.direction)] if first is last else []
        bad_side = [Pair(failing, last.pair.failing, finding.pair.direction)]
        older, newer = (bad_side, good_side) if finding.pair.fix else (good_side, bad_side)
        yield from (step for pair in older for step in self._rest(finding, pair, first))
        yield from steps
        yield from (step for pair in newer for step in self._rest(finding, pair, first))

    def _tried(self, session: Session, finding: Finding) -> tuple[list[Finding], Undecided | None]:
        """The steps that were found, and why there are no more."""
        steps: list[Finding] = []
        try:
            steps.extend(self.measured(session, finding))
        except Undecided as why:
            return steps, why
        return steps, None

    def _range(self, whole: Finding, passing: Observation, failing: Observation) -> list[Finding]:
        """Return two releases that differ as a finding.

        Two releases that were told apart are an answer, even if nothing between them can be.
        """
        pair = Pair(failing, passing, whole.pair.direction)
        if not (whole.between == Between.RELEASES and whole.subject and pair.of_releases):
            return []
        before, *candidates = _stretch(whole.line, pair)
        pair = replace(pair, boundary=Boundary(before, None, tuple(candidates)))
        pair, change = confirmed(self._session, pair, whole.subject.name)
        change = replace(change, release=pair.boundary, required_by=whole.subject.required_by or ())
        return [Finding(pair, None, whole.subject, change=change)]

    def _rest(self, whole: Finding, pair: Pair, found: Finding) -> list[Finding]:
        assert pair.other
        share, (old, new), certainty = self._share(pair), pair.sides, self._certainty
        if share < (_LEAST if certainty.differ(old, new) else _PLAIN):
            return []
        if installed(old.recipe) == installed(new.recipe):
            return []
        try:
            differ, passing, failing = certainty.contrast(self._session.prober, pair.other, pair.failing)
            pair = Pair(failing, passing, pair.direction)
            if not differ or self._share(pair) < _LEAST:
                return []
            steps = list(self.within(replace(whole, pair=pair, line=_stretch(whole.line, pair))))
        except Undecided:
            steps = []
        if whole.between == Between.COMMITS:
            steps = [_beside(step, found) for step in steps if step.pair.neighbours]
        if not steps:
            self._session.journal.note(
                f"No step explains the {self._share(pair):.0%} of the shift in {self._name} "
                f"between {old.candidate.label} and {new.candidate.label}."
            )
        return steps

    def _share(self, pair: Pair) -> float:
        if not (self._whole and pair.other and not any(side.unclear for side in pair.sides)):
            return 0
        return self._certainty.distance(pair.other, pair.failing) / self._whole

    def _with_share(self, step: Finding) -> Finding:
        if not (self._whole and (change := step.change) and change.shift):
            return step
        if (share := round(self._share(step.pair), 3)) < _ALL:
            label = step.pair.sides[-1].candidate.label
            self._session.journal.note(f"{label} makes up {share:.0%} of the shift between the ends.")
        return replace(step, change=replace(change, shift=replace(change.shift, share=share)))


def _stretch(line: tuple[str, ...], pair: Pair) -> tuple[str, ...]:
    """The releases from one side to the other."""
    old, new = pair.sides
    return line and line[line.index(old.name) : line.index(new.name) + 1]


def _beside(step: Finding, found: Finding) -> Finding:
    """Give a step the release of the finding that it was found beside.

    A commit that was searched for between other commits came in the same release as they did.
    """
    assert step.change and found.change
    return replace(
        step, change=replace(step.change, release=found.change.release, yanked=found.change.yanked)
    )
