"""From two installs, and a way to run mixtures of them, to the cause."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from firstbad.cause.clues import frames_in, quoted_in
from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.cure import NO_CURE, Cure, Edit
from firstbad.cause.mixtures import Budget, Mixture, Mixtures, Oracle, OutOfBudget, Tried
from firstbad.cause.needs import Needs
from firstbad.cause.parts import Grain, Part
from firstbad.cause.ranking import Ranking, Reach
from firstbad.cause.renames import renamed_files, with_files
from firstbad.cause.search import Parts, Search
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Cause, CausePart

_BEYOND_REACH = 0.15  # of the budget: for unlikely Python parts, where compiled code fails and must stay
_OTHER_CURES = 3  # attempts at a cure that also brings the failure

NOTHING_CURES = "putting back every file does not cure it, so look at the metadata and the dependencies"
NOTHING_FOUND = "no part that was tried cures it, and some files are too large to be put back"
OUT_OF_BUDGET = "the budget ran out; --stop-at cause goes on"
NOT_CONFIRMED = "a mixture had another outcome when it was run again in a fresh process"


@dataclass(frozen=True)
class TracedInstall:
    install: Install
    run: Run  # traced, if possible
    oracle: Oracle


@dataclass(frozen=True)
class Found:
    """`Cause.runs` is left to whoever makes the runs."""

    cause: Cause
    parts: tuple[Part, ...] = ()
    cure: Cure = NO_CURE
    bare: Cure = NO_CURE  # without the names that the parts bring along
    misled: bool = False  # a real run contradicted an earlier one


class Finder:
    def __init__(
        self,
        failing: TracedInstall,
        passing: TracedInstall,
        error: str,
        script: str,
        budget: Budget,
        jobs: int = 1,
    ) -> None:
        self._failing, self._passing, self._budget = failing, passing, budget
        self._error, self._script, self._jobs = error, script, jobs
        self._compare({})

    def _compare(self, renamed: Mapping[str, bytes]) -> None:
        """Compare the two sides, with `renamed` in place of the passing side's own files."""
        failing, passing, self._renamed = self._failing, self._passing, renamed
        install = with_files(passing.install, renamed) if renamed else passing.install
        self.comparison = Comparison(failing.install, install, _used(failing, passing))
        self.ranking = Ranking(self.comparison, failing.run, passing.run, self._error, self._script)
        self._needs = Needs(self.comparison, quoted_in(self._error))
        self.mixtures = Mixtures(self._needs, failing.oracle, self._budget)
        self._search = Search(self.comparison, self.ranking, self.mixtures, self._jobs)

    def cause(self) -> Found:
        try:
            renamed = renamed_files(self.comparison)
            if renamed and self._on_passing_side(Mixture({**renamed}, "with the new names")).passed:
                self._compare(renamed)
            cure = self._search.cure(self._search.likely()) or self._search.cure(self._last_resorts())
        except OutOfBudget:
            return _unknown(OUT_OF_BUDGET)
        if cure is None:
            return self._without_a_cure()
        if not (smallest := self._search.shrunk(cure)):
            return _unknown(OUT_OF_BUDGET)
        brings = self._brings_the_failure(smallest)
        if brings is False and (better := self._one_that_brings_it(smallest)):
            smallest, brings = better, True
        if not (proven := self._search.proven(smallest)):
            return replace(_unknown(NOT_CONFIRMED), misled=True)
        return self._found(proven, brings if proven == smallest else self._brings_the_failure(proven))

    def compiled_only(self) -> Found | None:
        """Where the other side fails too, nothing can cure. But the changes to Python can be cleared."""
        called = self._search.within(Reach.CALLED)
        if not self._is_in_compiled_code():
            return None
        (tried,) = self.mixtures.many([called], real=True)
        return self._compiled() if tried.outcome is Outcome.FAILURE else None

    def _without_a_cure(self) -> Found:
        left_out = self.comparison.left_out
        if not left_out and self.mixtures.many([[*map(Part, self.comparison.changed)]], real=True)[0].passed:
            return replace(_unknown(NOT_CONFIRMED), misled=True)
        is_cleared = not left_out and self._search.is_cleared([*map(Part, self.comparison.compiled)])
        if self._is_in_compiled_code() and not is_cleared:
            return self._compiled()
        return _unknown(NOTHING_FOUND if left_out else NOTHING_CURES)

    def _last_resorts(self) -> Iterator[Parts]:
        if not (self._is_in_compiled_code() and self.comparison.left_out):
            return self._search.unlikely()
        limit = self._budget.share_spent + _BEYOND_REACH
        return itertools.takewhile(lambda _: self._budget.share_spent < limit, self._search.unlikely())

    def _brings_the_failure(self, parts: Parts) -> bool | None:
        """Whether the passing side fails with the failing side's version of these parts; None if unclear."""
        backwards = Needs(self.comparison.reversed)
        mirrored = [each for part in parts for each in self.comparison.mirrored(part)]
        files = {**self._renamed, **backwards.files(mirrored)}
        tried = self._on_passing_side(Mixture(files, "the other way"), real=True)
        return {Outcome.FAILURE: True, Outcome.PASS: False}.get(tried.outcome)

    def _on_passing_side(self, mixture: Mixture, *, real: bool = False) -> Tried:
        mixtures = Mixtures(self._needs, self._passing.oracle, self._budget, unmixed=Outcome.PASS)
        return mixtures.run([mixture], real=real)[0]

    def _one_that_brings_it(self, cure: Parts) -> Parts | None:
        """A cure that does not bring the failure may be a mere detour around it, such as a caller's."""
        tried = {(part.file, part.name) for part in cure}
        others = [part for part in self._search.within(Reach.CALLED) if (part.file, part.name) not in tried]
        with contextlib.suppress(OutOfBudget):
            for part in others[:_OTHER_CURES]:
                passes = not self._search.is_cleared([part]) and self.mixtures.one([part]).passed
                if passes and (other := self._search.shrunk([part])) and self._brings_the_failure(other):
                    return other
        return None

    def _found(self, parts: Parts, brings: bool | None) -> Found:
        parts = sorted(parts, key=lambda part: (part.file, part.start, part.stop))
        call = self._call if any(p.file in self.comparison.compiled for p in parts) else None
        cause = Cause("proven", tuple(map(_stored, parts)), call=call, brings_failure=brings)
        cure, bare = (
            Cure(tuple(Edit(path, self.comparison.failing.get(path), data) for path, data in files.items()))
            for files in (self._needs.files(parts), self.comparison.mixture(parts))
        )
        return Found(cause, tuple(parts), cure, bare)

    def _is_in_compiled_code(self) -> bool:
        """The failing statement called it; or it was loaded, and no changed Python ran under the script."""
        loaded = self.comparison.compiled & {*self._failing.run.imported}
        is_traced = self._failing.run.trace and not self._failing.run.trace_has_gaps
        untouched = loaded and is_traced and not self._search.within(Reach.CALLED)
        return bool(self.comparison.compiled and (self._failing.run.compiled or untouched))

    def _compiled(self) -> Found:
        return Found(Cause("compiled", call=self._call))

    @property
    def _call(self) -> str | None:
        return None if self._failing.run.compiled_is_guess else self._failing.run.compiled or None


def _used(*sides: TracedInstall) -> set[str]:
    used = set[str]()
    for side in sides:
        run, installed = side.run, side.install.hashes
        seen = {*run.imported, *run.opened, *(each.file for each in run.trace)}
        used |= seen or {path for path in installed if path.endswith(".py")}
        used |= {file for file, _, _ in frames_in(run.output, installed)}
    return used


def _unknown(reason: str) -> Found:
    return Found(Cause("unknown", reason=reason))


def _stored(part: Part) -> CausePart:
    if part.grain is Grain.FILE:
        return CausePart(part.file, None, None)
    # Lines that the failing side lacks are placed by the line that they would follow.
    first = part.start + 1 if part.lines else max(part.start, 1)
    return CausePart(part.file, part.name, (first, max(first, part.stop)))
