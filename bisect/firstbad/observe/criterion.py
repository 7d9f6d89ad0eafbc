"""What counts as the failure. A criterion is immutable: runs are stored raw, and judged on reading."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import TYPE_CHECKING, Self

from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.probe.signature import TIMEOUT, Signature, denoise, outcome_of, signature_of
from firstbad.search import Judgement
from firstbad.search.shift import side
from firstbad.system.redact import redact

if TYPE_CHECKING:
    from firstbad.probe.reference import Reference


class Criterion(ABC):
    @abstractmethod
    def judge(self, runs: Sequence[Run]) -> Judgement:
        """The outcome of one candidate's runs. There is one, unless `enough` asked for more."""

    def enough(self, runs: Sequence[Run]) -> bool:
        return True

    def learnt(self, run: Run) -> Self:
        """The criterion for which this run shows the failure."""
        return self

    def following(self, run: Run) -> "Criterion":
        """Return the criterion for the other error that this run shows."""
        return self.learnt(run)

    def breaks_an_import(self, run: Run, earlier: Run) -> bool:
        """Tell whether this run fails at an import that the earlier one got past."""
        return False

    @property
    def error(self) -> str:
        return ""

    @property
    def may_hang(self) -> bool:
        return False


@dataclass(frozen=True)
class Failure(Criterion):
    """The script fails with a signature, or with text that matches. With neither, any failure counts."""

    source: str
    match: str | None = None
    signature: Signature | None = None

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run, wanted = runs[-1], self.signature
        outcome = outcome_of(run, self.source, wanted, self.match)
        if outcome == Outcome.PASS or run.untestable:
            return Judgement(outcome, error=denoise(run.untestable))
        shown = signature_of(run, self.source)
        reworded = outcome == Outcome.ANOTHER and wanted is not None and wanted.reworded(shown)
        among_others = outcome == Outcome.FAILURE and shown.tests and wanted
        return Judgement(outcome, reworded, (among_others or shown).text)

    def learnt(self, run: Run) -> Self:
        match = self.match if self.judge([run]).outcome == Outcome.FAILURE else None
        return replace(self, match=match, signature=signature_of(run, self.source))

    def breaks_an_import(self, run: Run, earlier: Run) -> bool:
        new, old = run.raised, earlier.raised
        return bool(new and old and new.in_import and new.lines and new.lines[:1] < old.lines[:1])

    @property
    def error(self) -> str:
        return self.signature.text if self.signature else ""

    @property
    def may_hang(self) -> bool:
        return self.signature in (TIMEOUT, None)


@dataclass(frozen=True)
class Metric(Criterion):
    """A candidate passes if it measures like the good end."""

    name: str
    confidence: float
    good: tuple[float, ...] = ()
    bad: tuple[float, ...] = ()

    @property
    def pattern(self) -> str:
        number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
        return rf"(?<![\w-]){re.escape(self.name)}['\"]?\s*[:=]\s*({number})"

    @property
    def of_the_process(self) -> bool:
        return self.name in ("time", "memory")

    def values(self, runs: Sequence[Run]) -> tuple[float, ...]:
        """Return each run's value, or nothing if any run has none."""
        values = tuple(map(self._value, runs))
        return values if all(map(math.isfinite, values)) else ()

    def enough(self, runs: Sequence[Run]) -> bool:
        values = self.values(runs)
        return not (values and self.good) or side(values, self.good, self.bad, self.confidence) is not None

    def judge(self, runs: Sequence[Run]) -> Judgement:
        if not (values := self.values(runs)):
            failed = Failure("").judge(runs)
            outcome = Outcome.UNTESTABLE if failed.outcome == Outcome.UNTESTABLE else Outcome.ANOTHER
            return Judgement(outcome, error=failed.error or f"printed no line like '{self.name}: 0.65'")
        to_good, to_bad = (abs(median(values) - median(end or values)) for end in (self.good, self.bad))
        outcome = Outcome.PASS if to_good <= to_bad else Outcome.FAILURE
        return Judgement(outcome, error=f"{self.name} {median(values):.4g}")

    def _value(self, run: Run) -> float:
        if self.of_the_process:
            return math.nan if not run.passed else run.seconds if self.name == "time" else run.memory
        printed = re.findall(self.pattern, run.output) if run.passed else []
        return float(printed[-1]) if printed else math.nan


@dataclass(frozen=True)
class Difference(Criterion):
    """The script ends well, but its output differs from a reference. Until there is one, nothing does."""

    source: str
    rtol: float | None = None
    atol: float | None = None
    reference: "Reference | None" = None
    shown: str = ""  # the first difference at the bad end

    def like(self, runs: Sequence[Run], installed: Mapping[str, str]) -> Self:
        """The criterion for which these runs, of one environment, are right."""
        from firstbad.probe.reference import Tolerance, learn  # numpy is slow to import

        reference = learn(runs, Tolerance(self.rtol, self.atol), self.source, installed)
        return replace(self, reference=reference, shown="")

    def judge(self, runs: Sequence[Run]) -> Judgement:
        failed = Failure(self.source).judge(runs)
        if failed.outcome != Outcome.PASS:
            return replace(failed, outcome=Outcome.ANOTHER) if failed.outcome == Outcome.FAILURE else failed
        difference = redact(self.reference.difference(runs[-1])) if self.reference else ""
        return Judgement(Outcome.FAILURE if difference else Outcome.PASS, error=difference)

    def learnt(self, run: Run) -> Self:
        return replace(self, shown=self.judge([run]).error)

    def following(self, run: Run) -> Criterion:
        return Failure(self.source).learnt(run)

    @property
    def error(self) -> str:
        return self.shown
