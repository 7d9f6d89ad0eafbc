"""A candidate, and what running the script on it showed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from firstbad.envs.recipe import Commit, Recipe, Release
from firstbad.git.guess import Executed
from firstbad.observe.criterion import Criterion
from firstbad.observe.shortcuts import FRESH, REAL, Shortcut, Shortcuts
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.result import Level
from firstbad.search import Judgement
from firstbad.search.rates import Tally


@dataclass(frozen=True)
class Candidate:
    name: str  # a version, a commit hash, a day, or a description of a mixed environment
    level: Level
    recipe: Recipe
    own_day: Recipe | None = None  # with the dependencies of its own day, if that is worth a try
    laid: Callable[[], Recipe | None] | None = None
    unfit: str = ""  # why it cannot be installed here, known without trying
    yanked: bool = False
    patches: tuple[Callable[[str, Recipe], Recipe], ...] = ()  # each gets its name and its exact recipe

    @classmethod
    def of(cls, recipe: Recipe) -> "Candidate":
        """Return the release or the commit that a recipe installs, in just that environment."""
        if isinstance(recipe.source, Release):
            return cls(recipe.source.version, "release", recipe)
        assert isinstance(recipe.source, Commit)
        return cls(recipe.source.sha, "commit", recipe)

    @property
    def label(self) -> str:
        name = self.name[:10] if self.level == "commit" else self.name
        return f"{self.recipe.package} {name}" if self.recipe.package else name

    def using(self, recipe: Recipe) -> "Candidate":
        """The same candidate in just this environment, with no other to fall back on."""
        return replace(self, recipe=recipe, own_day=None, laid=None)


@dataclass(frozen=True)
class Observation:
    candidate: Candidate
    recipe: Recipe  # exact, unless it did not resolve
    runs: tuple[Run, ...]  # as many as the criterion needed
    judgement: Judgement
    shortcuts: Shortcuts = REAL
    of_own_day: bool = False
    confirmed: bool = False  # a real run bore out what other runs had pointed to
    trace: Executed | None = None  # of this run, or of the one that it confirmed
    earlier: tuple["Observation", ...] = ()  # of the same candidate

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def run(self) -> Run:
        return self.runs[-1]

    @property
    def real_recipe(self) -> Recipe:
        return self.candidate.recipe if Shortcut.LAID in self.shortcuts else self.recipe

    @property
    def commits(self) -> dict[str, Commit]:
        """The packages that are installed from commits."""
        recipe = self.real_recipe
        own = {recipe.package: recipe.source} if recipe.package and isinstance(recipe.source, Commit) else {}
        return recipe.others | own

    @property
    def outcome(self) -> Outcome:
        return self.judgement.outcome

    @property
    def error(self) -> str:
        return self.judgement.error

    @property
    def unclear(self) -> bool:
        return self.outcome in (Outcome.ANOTHER, Outcome.UNTESTABLE)

    @property
    def evidence(self) -> tuple["Observation", ...]:
        """Each observation of the candidate, once."""
        return (*self.earlier, replace(self, earlier=()))

    def beside(self, other: "Observation | None") -> "Observation":
        """This one, with the other's evidence added."""
        return replace(self, earlier=(*other.evidence, *self.earlier)) if other else self

    def among(self, observations: Sequence["Observation"]) -> "Observation":
        """This one, standing for all of a candidate's observations, of which it is one."""
        return replace(self, earlier=tuple(seen for seen in observations if seen is not self))

    def showing(self, outcome: Outcome) -> "Observation":
        """The same evidence, told by a run with this outcome if there is one."""
        every = self.evidence
        shown = next((seen for seen in reversed(every) if seen.outcome == outcome), None)
        return replace(shown.among(every), candidate=self.candidate, recipe=self.recipe) if shown else self

    @property
    def tally(self) -> Tally:
        """Count the outcomes of its fresh runs."""
        return Tally.of(seen.outcome for seen in self.evidence if seen.shortcuts <= FRESH)

    def judged_by(self, criterion: Criterion) -> "Observation":
        earlier = tuple(seen.judged_by(criterion) for seen in self.earlier)
        return replace(self, judgement=criterion.judge(self.runs), earlier=earlier)

    def __str__(self) -> str:
        verb = {Outcome.PASS: "passes", Outcome.UNTESTABLE: "cannot be tested"}.get(self.outcome, "fails")
        return f"{self.candidate.label} {verb}" + (f" ({self.error})" if self.error else "")


class Undecided(Exception):
    """A step cannot name a culprit, and the message says why. What was confirmed before it stands."""

    status = Status.INCONCLUSIVE


class NotReproduced(Undecided):
    status = Status.NOT_REPRODUCED


class Contradiction(Undecided):
    """Runs of different candidates fit no boundary."""

    def __init__(self, how: str = "") -> None:
        super().__init__(f"Runs contradict each other{how and f': {how}'}.")
