"""Whether a changed script still shows its bug: every side must keep its outcome, and no file be harmed."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from firstbad.cases.imports import imported_packages
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.observe.criterion import Failure
from firstbad.observe.shortcuts import REAL, Shortcut, Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Changes, FileOperation, Run
from firstbad.probe.signature import TIMEOUT, Signature, signature_of
from firstbad.reducer.reduce import ScriptDraft
from firstbad.search import Judgement
from firstbad.tasks.sides import StoredSide
from firstbad.versions.requirements import name_of, with_version

_QUICK = frozenset({Shortcut.STORED, Shortcut.FORKED})
# A cut can make a loop endless: a run gets this many times the first ones' seconds, or this many.
_PATIENCE = 5
_TIMESTAMP = re.compile(r"(\d[-_:.T ]?){10}[^/]*$")


@dataclass(frozen=True)
class _Anywhere(Failure):
    """The failure from whichever statement, since cuts rewrite the one that raises it."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        judgement = super().judge(runs)
        if judgement.outcome == Outcome.ANOTHER and self.signature and not self.match:
            shown = signature_of(runs[-1], self.source)
            if _unplaced(self.signature).same(_unplaced(shown)) and _kind(shown) == _kind(self.signature):
                return replace(judgement, outcome=Outcome.FAILURE)
        return judgement


def _unplaced(signature: Signature) -> Signature:
    return replace(signature, statement=("",), helpers=None)


def _kind(signature: Signature) -> str:
    return signature.text.partition(":")[0]


@dataclass
class ScriptOracle:
    session: Session
    sides: Sequence[StoredSide]  # the failing one first, since most cuts lose the failure
    requirements: tuple[str, ...]  # those that the sides were installed with
    signature: Signature | None = None
    shortcuts: Shortcuts = _QUICK
    reads: set[str] = field(default_factory=set)  # the files beside the script that its last real runs read
    refusal: str = ""  # of the last cut that was rejected for what it did to a file
    _seconds: float = 0
    _changes: tuple[FileOperation, ...] | None = (
        None  # to files, by the script as it came; a cut may make no others
    )

    def learn(self, draft: ScriptDraft) -> bool:
        """Take the failure from the script as it came, and say whether the sides are what they were."""
        session, changes = self._asking(draft.source), set[FileOperation]()
        # A pass shows how long to wait for a hang.
        for side in sorted(
            self.sides, key=lambda side: self.signature == TIMEOUT and side.outcome != Outcome.PASS
        ):
            seen = session.certainty.decide(session.prober, side.candidate, "end")
            if seen.outcome != side.outcome:
                return False
            if self.signature is None:
                self.signature = signature_of(seen.run, draft.source)
                session = self._asking(draft.source)
            self._seconds = max(self._seconds, 0 if seen.run.timed_out else seen.run.seconds)
            changes |= {change for observation in seen.evidence for change in observation.run.changes}
            changes |= self._varying_names(session, seen.recipe, seen.run)
        self._changes = tuple(sorted(changes))
        return True

    def _varying_names(self, session: Session, recipe: Recipe, run: Run) -> set[FileOperation]:
        """Return the changes to files that are allowed because their names vary.

        Where the script names new files by chance or by the clock, a cut may create any.
        """
        if not (created := {name for verb, name in run.changes if verb == "create"}):
            return set()
        again = session.prober.run(recipe, REAL, self._timeout(2 * _PATIENCE), None)[1]
        varying = {name for verb, name in again.changes if verb == "create"} - {n for _, n in run.changes}
        varying |= set(filter(_TIMESTAMP.search, created))
        return {*again.changes, *(("create", f"{posixpath.dirname(name)}/*") for name in varying)}

    def holds(self, draft: ScriptDraft) -> bool:
        return self._holds(draft, self._allowed, self._timeout(_PATIENCE), 0)

    def confirm(self, draft: ScriptDraft) -> bool:
        """Confirm a draft twice in fresh processes: a cut may have let chance in."""
        self.reads.clear()
        return all(self._holds(draft, REAL, self._timeout(2 * _PATIENCE), None) for _ in range(2))

    def ask(self, source: str) -> str:
        recipe = self.sides[0].candidate.recipe
        return self._asking(source).prober.run(recipe, self._allowed, self._timeout(_PATIENCE))[1].output

    @property
    def _allowed(self) -> Shortcuts:
        return self.shortcuts & self.session.shortcuts.granted

    def _timeout(self, times: float) -> float:
        return min(self.session.prober.program.timeout, times * max(self._seconds, 1))

    def _holds(self, draft: ScriptDraft, allowed: Shortcuts, timeout: float, sample: int | None) -> bool:
        session = self._asking(draft.source)
        prober = session.prober
        for side in self.sides:
            if (recipe := self._recipe(side, draft)) is None:
                return False
            if session.settings.flaky:
                seen = session.certainty.decide(prober, side.candidate.using(recipe), "search")
                outcome, runs = seen.outcome, [observation.run for observation in seen.evidence]
            else:
                with session.journal.busy(side.candidate.label):
                    run = prober.run(recipe, allowed, timeout, sample)[1]
                outcome, runs = prober.criterion.judge([run]).outcome, [run]
                self.reads |= run.reads.keys()
            if outcome != side.outcome or any(run.refused for run in runs):
                self.refusal = next((run.refused for run in runs if run.refused), self.refusal)
                return False
        return True

    def _recipe(self, side: StoredSide, draft: ScriptDraft) -> Recipe | None:
        """The side without the requirements that the draft has dropped, if it may drop them."""
        recipe = side.candidate.recipe
        if not (dropped := [line for line in self.requirements if line not in draft.requirements]):
            return recipe
        named = {recipe.package, *imported_packages(replace(self.session.case, source=draft.source))}
        if not named.isdisjoint(map(name_of, dropped)):
            return None
        # The side's own pins choose the versions.
        rest = tuple(with_version(line) for line in draft.requirements if name_of(line) != recipe.package)
        smaller = self.session.runner.resolved(replace(recipe, requirements=rest, as_of=None, exact=False))
        if not (smaller and smaller.pins.items() <= recipe.pins.items()):
            return None
        # The pin of a package that stays installed still chooses its version.
        chooses = any(line != name_of(line) and name_of(line) in smaller.pins for line in dropped)
        return None if chooses else smaller

    def _asking(self, source: str) -> Session:
        program = self.session.prober.program
        case, workdir = replace(program.case, source=source), program.workdir
        assert case.script
        workdir = replace(workdir, files=workdir.files | {case.script: source.encode()})
        criterion = _Anywhere(source, case.settings.match, self.signature)
        changes = Changes(str(case.folder.resolve()), self._changes)
        return self.session.asking(replace(program, case=case, workdir=workdir, changes=changes), criterion)
