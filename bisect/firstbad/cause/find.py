"""From two installs, and a way to run mixtures of them, to the cause."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from firstbad.cause.added import FEW_LINES
from firstbad.cause.clues import frames_in, quoted_in
from firstbad.cause.comparison import Comparison, Files, Install
from firstbad.cause.cure import NO_CURE, Cure, FileEdit
from firstbad.cause.mixtures import Mixture, MixtureRunner, Mixtures, OutOfBudget, RunBudget, Tried
from firstbad.cause.needs import PartDependencies
from firstbad.cause.parts import Granularity, Part
from firstbad.cause.ranking import Ranking, Reach
from firstbad.cause.renames import renamed_files, with_files
from firstbad.cause.search import Parts, PartSearch
from firstbad.envs.installed import short_path
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Cause, CausePart

_BEYOND_REACH = 0.15  # of the budget: for unlikely Python parts, where compiled code fails and must stay
_EXTRA_SHARE = 0.5  # of the budget, on top of it: for other cures, and again for a line in added code
_OTHER_CURES = 2  # that are searched for, after a way round the fault
_MOST_HOLDERS, _MOST_STEPS = 4, 12  # added functions in which steps are left out, and steps in each
_MOST_FUNCTIONS = 2  # added ones that are named

NOTHING_CURES = (
    "it fails even with every file of the passing version, so look at the metadata and the dependencies"
)
NOTHING_FITS = "no lines that were swapped made it pass, and swapping every file gives another error"
NOTHING_FOUND = "no lines that were swapped made it pass, and some files are too large to swap"
OUT_OF_BUDGET = "the search for the lines ran out of its budget; --stop-at cause goes on"
NOT_CONFIRMED = "the swapped lines gave another outcome when they were run again in a fresh process"


@dataclass(frozen=True)
class TracedInstall:
    install: Install
    run: Run  # traced, if possible
    oracle: MixtureRunner


@dataclass(frozen=True)
class Found:
    """A cause and its cure. `Cause.runs` is left to whoever makes the runs."""

    cause: Cause
    parts: tuple[Part, ...] = ()  # of the cure
    cure: Cure = NO_CURE
    shown: tuple[Cure, ...] = ()  # the lines to read, without the names that they bring along
    contradicted: bool = False  # a real run contradicted an earlier one


class Finder:
    def __init__(
        self,
        failing: TracedInstall,
        passing: TracedInstall,
        error: str,
        script: str,
        budget: RunBudget,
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
        self._needs = PartDependencies(self.comparison, quoted_in(self._error))
        self.mixtures = Mixtures(self._needs, failing.oracle, self._budget)
        self._search = PartSearch(self.comparison, self.ranking, self.mixtures, self._jobs)

    def cause(self) -> Found:
        try:
            renamed = renamed_files(self.comparison)
            if (
                renamed
                and self._on_passing_side(Mixture({**renamed}, "(passing side) with the newer names")).passed
            ):
                self._compare(renamed)
            cure = self._search.cure(self._search.likely()) or self._search.cure(self._unlikely_parts())
        except OutOfBudget:
            return _unknown(OUT_OF_BUDGET)
        if cure is None:
            return self._without_a_cure()
        if not (smallest := self._search.shrunk(cure)):
            return _unknown(OUT_OF_BUDGET)
        if not (proven := self._search.proven(smallest)):
            return replace(_unknown(NOT_CONFIRMED), contradicted=True)
        brings = self._brings_the_failure(proven)
        may_be_a_check = any(map(self.ranking.is_in_traceback, proven))
        if (brings is False or (brings is None and may_be_a_check)) and (
            cures := self._that_bring_it(proven)
        ):
            return self._found(cures, brings=True)
        return self._found([proven], brings=brings)

    def compiled_only(self) -> Found | None:
        """Blame compiled code if the script still fails with the changed Python that it called put back."""
        called = self._search.within(Reach.CALLED)
        if not self._is_in_compiled_code():
            return None
        (tried,) = self.mixtures.many([called], real=True)
        return self._compiled() if tried.outcome is Outcome.FAILURE else None

    def _without_a_cure(self) -> Found:
        left_out, everything = self.comparison.left_out, [*map(Part, self.comparison.changed)]
        outcome = None if left_out else self.mixtures.many([everything], real=True)[0].outcome
        if outcome is Outcome.PASS:
            return replace(_unknown(NOT_CONFIRMED), contradicted=True)
        is_cleared = not left_out and self._search.is_cleared([*map(Part, self.comparison.compiled)])
        if self._is_in_compiled_code() and not is_cleared:
            return self._compiled()
        return _unknown(
            NOTHING_FOUND if left_out else NOTHING_CURES if outcome is Outcome.FAILURE else NOTHING_FITS
        )

    def _unlikely_parts(self) -> Iterator[Parts]:
        if not (self._is_in_compiled_code() and self.comparison.left_out):
            return self._search.unlikely()
        limit = self._budget.share_spent + _BEYOND_REACH
        return itertools.takewhile(lambda _: self._budget.share_spent < limit, self._search.unlikely())

    def _brings_the_failure(self, parts: Parts) -> bool | None:
        """Whether the passing side fails with the failing side's version of these parts; None if unclear."""
        backwards = PartDependencies(self.comparison.reversed)
        for brought in dict.fromkeys([(*parts,), (*parts, *self.ranking.added.behind(parts))]):
            mirrored = [mirror for part in brought for mirror in self.comparison.mirrored(part)]
            files = {**self._renamed, **backwards.files(mirrored)}
            outcome = self._on_passing_side(
                Mixture(files, "(passing side) with the failing lines"), real=True
            ).outcome
            if outcome in (Outcome.FAILURE, Outcome.PASS):
                return outcome is Outcome.FAILURE
        return None

    def _on_passing_side(self, mixture: Mixture, *, real: bool = False) -> Tried:
        mixtures = Mixtures(self._needs, self._passing.oracle, self.mixtures.budget, unmixed=Outcome.PASS)
        return mixtures.run([mixture], real=real)[0]

    def _that_bring_it(self, first: Parts) -> list[Parts]:
        """Look on from a way round the fault, for another cure that brings the failure or several that do."""
        cures = [first]
        with self.mixtures.allowance(_EXTRA_SHARE):
            while len(cures) <= _OTHER_CURES:
                search = PartSearch(self.comparison, self.ranking, self.mixtures, self._jobs, _flat(cures))
                likely = search.likely()
                attempts = itertools.chain(
                    itertools.islice(likely, 2),
                    [search.besides_python()],
                    likely,
                    [search.within(Reach.IMPORTED)],
                )
                cure = search.cure(attempts)
                if not (cure and (cure := search.shrunk(cure)) and (cure := search.proven(cure))):
                    break
                cures.append(cure)
                pairs = ([other, cure] for other in cures[:-1] if len(cures) > 2)
                for some in ([cure], *pairs, cures):
                    if self._brings_the_failure(_flat(some)):
                        return some if len(some) == 1 or self.mixtures.again(_flat(some)).passed else []
        return []

    def _added_line_at_fault(self, cure: Parts) -> Part | None:
        """Where a cure takes much added code out of use, return the one step there whose absence cures."""
        added = self.ranking.added
        holders = [*self.ranking.as_leads(added.behind(cure))[:_MOST_HOLDERS], *self.ranking.sorted(cure)]
        if sum(len(s.lines) for holder in holders for s in holder.statements[0]) <= FEW_LINES:
            return None
        # Leaving out the call from one changed function into another that raises says nothing.
        is_passed_on = len({part.name for part in cure if self.ranking.is_in_traceback(part)}) > 1
        with self.mixtures.allowance(_EXTRA_SHARE):
            for steps in (added.statements(holder, cure) for holder in holders):
                curing: Parts = []
                for step in steps if len(steps) <= _MOST_STEPS else ():
                    if (
                        not any(inner.start in step.lines for inner in curing)
                        and self.mixtures.one([step]).passed
                    ):
                        curing.append(step)
                # Without the line that raises, almost any error is gone. That says the least.
                beside = [step for step in curing if not self.ranking.is_in_traceback(step)]
                curing = beside if beside or is_passed_on else curing
                if curing:
                    is_news = len(curing) == 1 and self._edits(curing) != self._edits(cure)
                    return curing[0] if is_news and self.mixtures.again(curing).passed else None
        return None

    def _found(self, cures: list[Parts], *, brings: bool | None) -> Found:
        """Build the answer from the cures.

        Of several cures, the patch is one that leaves in force any check that raised the error.
        """
        cures = sorted(cures, key=lambda cure: any(map(self.ranking.is_in_traceback, cure)))
        cures = [sorted(cure, key=lambda part: (part.file, part.start, part.stop)) for cure in cures]
        parts, cure = _flat(cures), cures[0]
        call = self._call if any(p.file in self.comparison.compiled for p in parts) else None
        cause = Cause(
            "proven",
            _stored(parts),
            call=call,
            brings_failure=brings,
            requires=self.mixtures.many([cure], real=True)[0].requires,
            together=len(cures) > 1,
        )
        shown = [self._edits(own) for own in cures]
        if not cause.together and (line := self._added_line_at_fault(cure)):
            way = [part for part in cure if part.lines] or cure  # the rest only serves the old lines
            cause = replace(cause, parts=_stored([line]), reached_by=_stored(way))
            shown = [self._edits([line]), self._edits(way)]
        elif callees := self.ranking.as_leads(self.ranking.added.behind(cure))[:_MOST_FUNCTIONS]:
            cause = replace(cause, leads_to=_stored(map(self.ranking.added.where_it_raised, callees)))
            shown.append(self._edits(callees))
        return Found(cause, tuple(cure), self._as_cure(self._needs.files(cure)), tuple(shown))

    def _edits(self, parts: Parts) -> Cure:
        return self._as_cure(self.comparison.mixture(parts))

    def _as_cure(self, files: Files) -> Cure:
        return Cure(
            tuple(FileEdit(path, self.comparison.failing.get(path), data) for path, data in files.items())
        )

    def _is_in_compiled_code(self) -> bool:
        """Tell whether the failure seems to lie in compiled code.

        The failing statement called it; or it was loaded, and no changed Python ran under the script.
        """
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
        seen = {*run.imported, *run.opened, *(ran.file for ran in run.trace)}
        used |= seen or {path for path in installed if path.endswith(".py")}
        used |= {file for file, _, _ in frames_in(run.output, installed)}
    return used


def _unknown(reason: str) -> Found:
    return Found(Cause("unknown", reason=reason))


def _flat(cures: list[Parts]) -> Parts:
    return [part for cure in cures for part in cure]


def _stored(parts: Iterable[Part]) -> tuple[CausePart, ...]:
    def stored(part: Part) -> CausePart:
        if part.grain is Granularity.FILE:
            return CausePart(short_path(part.file), None, None)
        # Lines that the failing side lacks are placed by the line that they would follow.
        first = part.start + 1 if part.lines else max(part.start, 1)
        return CausePart(short_path(part.file), part.name, (first, max(first, part.stop)))

    return tuple(map(stored, parts))
