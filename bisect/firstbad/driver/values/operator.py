"""The search for the operator that raises, or that gives another result for the same inputs.

An operator is named only once a script that makes nothing but its call has run on both sides. Releases
differ in many harmless ways, so one that differs must also cure the user's script with its former results.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from firstbad.driver.findings import Pair
from firstbad.driver.session import Session
from firstbad.driver.values.inspector import PROGRESS, Inspector
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.result import Operator, Source, Values
from firstbad.search.smallest import smallest_set
from firstbad.values import repro
from firstbad.values.calls import TOLERANCES, Call, CallDifference, Recording, Replay, by_operator
from firstbad.values.source import CPP_FRAMES, TABLE, Located, dispatch_key, kernel_in, source_of

LEVELS = ("operator", "function")  # at which calls are seen: the dispatcher's, and Python's
_TORCH_ERRORS = {"RuntimeError", "IndexError", "ValueError", "TypeError"}  # what its compiled code raises
_MOST_OPERATORS = 8  # that are tried together


@dataclass(frozen=True)
class Shown:
    """A call, and the script that showed it on both sides."""

    call: Call
    data: bytes
    operator: Operator
    repro: str
    raises: bool
    source: Source | None = None


@dataclass(frozen=True)
class _Differing:
    recording: Recording
    data: bytes
    by_name: dict[str, list[CallDifference]]


class OperatorSearch:
    def __init__(self, session: Session, pair: Pair) -> None:
        assert pair.other
        self._session, self._inspector = session, Inspector(session)
        self._failing, self._other, self._passes = pair.failing, pair.other, bool(pair.passing)
        self.doubts: list[str] = []  # why none was named

    def find(self, *, may_differ: bool, levels: Sequence[str] = LEVELS) -> Shown | None:
        """Find the operator that raises or differs.

        Unless compiled code `may_differ`, only an operator that raises is looked for.
        """
        may_raise, may_differ = self._may_have_raised(), may_differ and self._passes
        raising = next(filter(None, map(self._raising, levels)), None) if may_raise else None
        if (raising and raising.operator.differs) or not may_differ:
            return raising
        return next(filter(None, map(self._differing, levels)), raising)

    def located(self, shown: Shown) -> Shown:
        """Return it with its source, and with a summary of each input's values."""
        call = shown.call
        table = self._session.runner.read(self._failing.recipe, [TABLE]).get(TABLE, b"").decode()
        kernel = kernel_in(table, call.short_name, dispatch_key(call))
        kernels = [kernel, f"structured_{kernel}"] if kernel else []
        found = self._inspector.alone(
            self._failing, "kernel", shown.data, CPP_FRAMES, call=call, kernels=kernels, raises=shown.raises
        ).read(Located)
        operator = replace(shown.operator, inputs=shown.operator.inputs | found.inputs)
        return replace(shown, operator=operator, source=source_of(call, kernel, found))

    def _may_have_raised(self) -> bool:
        """Tell whether an operator may have raised the error.

        An import, or a `raise` in Python, needs no run to be ruled out.
        """
        run = self._failing.run
        if not run.raised:
            return any(kind in self._failing.error for kind in (*_TORCH_ERRORS, "NotImplementedError"))
        errors = (run.raised, *run.innermost)
        is_python = any(line.startswith("raise ") for _, _, line in run.raised.frames[-1:])
        return any(_TORCH_ERRORS.intersection(error.kinds) for error in errors) and not is_python

    def _raising(self, level: str) -> Shown | None:
        answer = self._inspector.watching(self._failing, "catch", level=level)
        for call in answer.read(Recording).calls:
            if self._inspector.ends_alike(answer, self._failing) and _ends_with(answer.run, call.error):
                return self._shown(
                    call, CallDifference(0, "error", None, Values(text=call.error)), answer.data
                )
        return None

    def _differing(self, level: str) -> Shown | None:
        found = self._replayed(level)
        if found and found.by_name.keys() & found.recording.left_out.keys():
            found = self._replayed(level, only=list(found.by_name)[:_MOST_OPERATORS])
        if not (found and found.by_name):
            return None
        cures = functools.cache(functools.partial(self._cures, level, found))
        names = list(found.by_name)[:_MOST_OPERATORS]
        if cures(frozenset(names[:1])):
            names = names[:1]
        elif cures(frozenset(names)):
            names = list(smallest_set(names, cures))
        else:
            self.doubts.append(
                f"{_listed(names)} gives other results, but the script still fails with the former ones."
            )
            return None
        if self._cures(level, found, frozenset()):  # being watched is all that it takes
            return None
        first, *later = found.by_name[names[0]]
        alike = [first, *(other for other in later if other.size >= first.size / 2)]
        difference = min(alike, key=lambda difference: difference.index)
        shown = self._shown(found.recording.calls[difference.index], difference, found.data)
        if not (shown and shown.operator.differs):
            return None
        return replace(shown, operator=replace(shown.operator, cures=True, together_with=tuple(names[1:])))

    def _replayed(self, level: str, only: Sequence[str] = ()) -> _Differing | None:
        """Record the passing side's calls, and make them again on the failing side."""
        answer = self._inspector.watching(self._other, "record", level=level, only=only)
        recording = answer.read(Recording)
        if not (recording.calls and self._inspector.ends_alike(answer, self._other)):
            return None
        calls = recording.calls
        differences = self._differences(self._failing, calls, answer.data)
        if len(by_operator(differences, calls)) > 1:  # some may differ from one run to the next
            again = [calls[difference.index] for difference in differences]
            unsteady = {difference.index for difference in self._differences(self._other, again, answer.data)}
            differences = [found for index, found in enumerate(differences) if index not in unsteady]
        if not differences and level == LEVELS[0]:
            left_out = sum(recording.left_out.values())
            more = f"; {left_out:,} more were left out for their size, type or number" if left_out else ""
            self.doubts.append(f"All {len(calls):,} calls of operators that were replayed agree{more}.")
        return _Differing(recording, answer.data, by_operator(differences, calls))

    def _differences(self, side: Observation, calls: Sequence[Call], data: bytes) -> list[CallDifference]:
        answer = self._inspector.alone(
            side, "replay", data, calls=calls, tolerances=TOLERANCES, progress=PROGRESS
        )
        if answer.run.code < 0 and not answer.run.timed_out and (index := answer.files.get(PROGRESS)):
            return [
                CallDifference(int(index), "crash", None, Values(text=f"killed by signal {-answer.run.code}"))
            ]
        return list(answer.read(Replay).differences)

    def _cures(self, level: str, found: _Differing, names: Collection[str]) -> bool:
        """Tell whether the failing side passes when these operators give their recorded results."""
        differences = sorted((d for name in names for d in found.by_name[name]), key=lambda d: d.index)
        calls = [(found.recording.calls[difference.index], difference) for difference in differences]
        answer = self._inspector.watching(self._failing, "substitute", found.data, level=level, calls=calls)
        return self._session.prober.criterion.judge([answer.run]).outcome == Outcome.PASS

    def _shown(self, call: Call, difference: CallDifference, data: bytes) -> Shown | None:
        source = repro.script(call, difference, data)
        if not _shows(self._inspector.run(self._failing, source), difference):
            self.doubts.append(f"{call.name} fails in the script, but not alone with the same inputs.")
            return None
        operator = Operator(
            arguments=call.inputs.source,
            inputs=call.inputs.tensors,
            failing=difference.failing,
            passing=difference.passing,
            differs=self._inspector.run(self._other, source).passed,
            module=call.module,
            line=call.line,
            backward=call.backward,
        )
        return Shown(call, data, operator, source, raises=difference.kind == "error")


def has_tensors(session: Session, pair: Pair) -> bool:
    """Tell whether both sides have torch, and one run is enough to judge each."""
    is_plain = session.certainty.steady and not (session.settings.metric or pair.failing.run.timed_out)
    return is_plain and all("torch" in (side.recipe.package, *side.recipe.pins) for side in pair.sides)


def is_in_an_operator(session: Session, pair: Pair) -> bool:
    """Tell whether two versions of torch differ in an operator, which no change to Python could explain."""
    if not (pair.passing and pair.failing.recipe.package == "torch" and has_tensors(session, pair)):
        return False
    session.journal.stage("Replaying the operators")
    shown = OperatorSearch(session, pair).find(may_differ=True, levels=LEVELS[:1])
    return bool(shown and shown.operator.differs)


def source_between(session: Session, pair: Pair) -> Source | None:
    search = OperatorSearch(session, pair)
    shown = search.find(may_differ=True) if has_tensors(session, pair) else None
    return search.located(shown).source if shown else None


def _shows(run: Run, difference: CallDifference) -> bool:
    if difference.kind == "crash":
        return run.code < 0 and not run.timed_out
    if difference.kind == "error":
        return _ends_with(run, difference.failing.text)
    return bool(run.raised and "AssertionError" in run.raised.kinds)


def _ends_with(run: Run, error: str) -> bool:
    """Tell whether a run died of this error, and did not merely catch it."""
    words = error.partition(": ")[2][:60]
    errors = (run.raised, *run.innermost) if run.raised else ()
    return any(words in text for text in [raised.message for raised in errors] or [run.output])


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"Each of {', '.join(names)}"
