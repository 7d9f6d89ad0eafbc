"""Histories whose truth is known because it is drawn, and the judge of an answer.

    history = draw(seed)
    verdict = judge(history.truth["report"], result.status, result.changes)

A history is plain data. `kit.searches` plants it and searches it, and `kit.sources` writes its code.
"""

import hashlib
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from enum import StrEnum

from firstbad.result import Boundary, Change
from kit.sources import FORMS, IMPORT, MESSAGES, STAGES, WRONG_VALUE, Design, Site, write_dependency

START = date(2024, 1, 1)  # each release comes a week after the one before
ENTRY = "report"  # the entry point that the script calls; a test calls the other too
_BRING = "the commit itself"  # a bug's value in an edit; in a state, it is the commit that brought the bug


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    on_main: bool
    about: str
    state: Mapping  # all the edits so far


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    day: date
    commit: Commit | None = None  # of acme
    module: str = ""  # of dep
    error: str | None = None  # of dep


@dataclass(frozen=True)
class Culprit:
    package: str
    releases: tuple[str, ...]  # the commit's; then an earlier one, if no release between lacks the bug
    commit: str | None = None
    reported: bool = False  # it gives the error that the bad end shows
    needed: bool = True  # else it only let a broken dependency in, and may be named or not
    site: Site | None = None  # of a bug in acme's lines


@dataclass(frozen=True)
class History:
    seed: int
    design: Design
    events: tuple[Commit | Release, ...]  # oldest first; the bad end is the newest of everything
    truth: Mapping[str, tuple[Culprit, ...]]  # for each entry point, what the bad end needs undone

    @property
    def commits(self) -> list[Commit]:
        return [event for event in self.events if isinstance(event, Commit)]

    @property
    def releases(self) -> list[Release]:
        return _releases(self.events, "acme")

    @property
    def dependencies(self) -> list[Release]:
        return _releases(self.events, "dep")

    def errors(self, release: Release, entry: str) -> list[str]:
        """What may be wrong with a release, at any time until the next. The first is what shows."""
        if release.commit.state.get(("absent", entry)):
            return ["AttributeError"]
        until = min((later.day for later in self.releases if later.day > release.day), default=date.max)
        deps = [dep for dep in self.dependencies if dep.day < until]
        earlier = sum(dep.day < release.day for dep in deps)
        current = deps[max(earlier - 1, 0) :]
        own = [site.error for site in self.design.sites_of(entry) if _brought(release.commit, site)]
        return own + [dep.error for dep in current if dep.error]


class Verdict(StrEnum):
    """From best to worst."""

    RIGHT = "right"
    PARTLY = "right in part"
    UNDECIDED = "undecided"
    OMITS = "range omits the truth"
    WRONG = "wrong"
    CRASHED = "crashed"


def judge(truth: Sequence[Culprit], status: str, changes: Sequence[Change]) -> Verdict:
    """Whether the breaks that an answer names are those that the bad end needs undone."""
    changes = [change for change in changes if change.direction != "fixed"]
    matches = [[culprit for culprit in truth if _covers(change, culprit)] for change in changes]
    if status != "found":
        return Verdict.UNDECIDED if all(matches) else Verdict.OMITS
    named = {culprit for found in matches for culprit in found}
    if not all(matches) or not any(culprit.reported for culprit in named):
        return Verdict.WRONG
    return Verdict.RIGHT if named >= {culprit for culprit in truth if culprit.needed} else Verdict.PARTLY


def _covers(change: Change, culprit: Culprit) -> bool:
    def within(boundary: Boundary, names) -> bool:
        return bool({*names} & ({boundary.after} if boundary.after else {*boundary.candidates}))

    if change.package != culprit.package:
        return False
    if change.commit:
        in_release = not change.release or within(change.release, culprit.releases[:1])
        return in_release and within(change.commit, [culprit.commit])
    return bool(change.release) and within(change.release, culprit.releases)


def draw(seed: int) -> History:
    chance = random.Random(seed)
    while True:
        history = _Drawing(chance, seed).history()
        if history.truth[ENTRY] and not history.errors(history.releases[_first_working(history)], ENTRY):
            return history


def _first_working(history):
    states = [release.commit.state for release in history.releases]
    return next(n for n, state in enumerate(states) if not state.get(("absent", ENTRY)))


@dataclass
class _Step:
    """A commit that is yet to be made, and the releases that follow it."""

    edits: dict = field(default_factory=dict)
    about: list[str] = field(default_factory=list)
    released: bool = False
    deps: list[str | None] = field(default_factory=list)  # the error of each release of dep
    on_topic: bool = False
    merges: bool = False  # the topic is merged after it

    def edit(self, key, value, about):
        self.edits[key] = value
        self.about.append(about)


class _Drawing:
    def __init__(self, chance, seed):
        self.chance, self.seed = chance, seed
        length, releases = chance.choice([(16, 5), (30, 7), (48, 10), (68, 13), (68, 13)])
        self.steps = [_Step() for _ in range(length)]
        self.released = sorted([1, *chance.sample(range(2, length - 1), releases - 2), length - 1])
        for at in self.released:
            self.steps[at].released = True
        self.sites: list[Site] = []
        self.start = 2  # no bug comes earlier, so one release passes
        stages = chance.sample(STAGES, len(STAGES))
        self.entries = {ENTRY: tuple(stages[:3]), "summary": tuple(stages[chance.choice([2, 3]) :])}
        self.python_breaks = self.maybe(0.03)

    def maybe(self, probability):
        return self.chance.random() < probability

    def history(self) -> History:
        if self.maybe(0.15):
            self.add_the_entry_later()
        error = self.chance.choice(
            ["ValueError", "ValueError", "TypeError", "KeyError", WRONG_VALUE, WRONG_VALUE]
        )
        uses_dep = self.maybe(0.3)
        dep_breaks = uses_dep and self.add_dependency(error)
        self.add_bugs(error, lasting=not self.python_breaks and not (dep_breaks and self.maybe(0.6)))
        self.add_refactoring()
        if self.maybe(0.2):
            self.add_unbuildable_stretch()
        self.add_harmless_edits()
        self.add_topics()
        self.chance.shuffle(self.sites)
        design = Design(tuple(self.sites), self.entries, uses_dep, self.python_breaks)
        events = tuple(self.events())
        return History(
            self.seed, design, events, {entry: _truth(design, events, entry) for entry in self.entries}
        )

    def moments(self, count):
        return sorted(self.chance.sample(range(self.start, len(self.steps)), count))

    def add_the_entry_later(self):
        self.steps[0].edit(("absent", ENTRY), True, f"no {ENTRY} yet")
        nth = self.chance.randrange(1, len(self.released) // 2)
        at = self.chance.randint(self.released[nth - 1] + 1, self.released[nth])
        self.steps[at].edit(("absent", ENTRY), False, f"add {ENTRY}")
        self.start = min(self.released[nth] + 1, len(self.steps) - 6)

    def add_bug(self, error, moments, stage=None):
        """It comes at the first moment, goes at the second, returns at the third, and so on."""
        stage = stage or self.chance.choice(self.entries[ENTRY])
        site = Site(len(self.sites), stage, self.chance.choice(FORMS), error)
        self.sites.append(site)
        for n, at in enumerate(moments):
            self.steps[at].edit(
                ("bug", site.number), None if n % 2 else _BRING, f"{'MEND' if n % 2 else 'BRING'} {site}"
            )
        return site

    def add_bugs(self, error, *, lasting):
        chance = self.chance
        moments = self.moments(chance.choice([1, 1, 3]) if lasting else 2)
        main = self.add_bug(error, moments)
        others = [kind for kind in ("ValueError", "TypeError", "KeyError", WRONG_VALUE) if kind != error]
        for kind in chance.choices(
            ["twin", "other", "import", "replaced", "second"], [3, 3, 2, 1, 1], k=chance.randrange(4)
        ):
            span = self.moments(1 if lasting and self.maybe(0.2) else 2)
            if kind == "twin":
                self.add_bug(error, span, main.stage if self.maybe(0.4) else None)
            elif kind == "other":
                self.add_bug(chance.choice(others), span)
            elif kind == "import":
                self.add_bug("RuntimeError", self.moments(1 if lasting and self.maybe(0.1) else 2), IMPORT)
            elif (
                kind == "replaced" and moments[-1] > self.start
            ):  # one commit mends it and brings the main bug
                self.add_bug(
                    chance.choice([error, *others]), [chance.randrange(self.start, moments[-1]), moments[-1]]
                )
            elif (
                kind == "second" and lasting
            ):  # one commit breaks both entry points; this one may break again
                later = range(moments[-1] + 1, len(self.steps))
                again = sorted(chance.sample(later, 2)) if len(later) > 1 and self.maybe(0.6) else []
                self.add_bug(error, [moments[-1], *again], self.entries["summary"][-1])
        if lasting and self.maybe(0.15):
            self.add_bug(chance.choice([error, *others]), self.moments(1), self.entries["summary"][-1])

    def add_dependency(self, error) -> bool:
        """Releases of dep, and acme's requirements of it. Returns whether its newest is broken."""
        chance, count = self.chance, self.chance.randint(3, 6)
        earliest = min((at for at in self.released if at >= self.start), default=len(self.steps) - 1)
        moments = [0, *sorted(chance.choices(range(1, len(self.steps)), k=count - 1))]
        late = [n for n, at in enumerate(moments) if at >= earliest]
        broken = chance.choice(late) if late and not self.python_breaks and self.maybe(0.6) else count
        mended = chance.randint(broken + 1, count) if broken < count and self.maybe(0.25) else count
        kind = error if self.maybe(0.5) else chance.choice(["ValueError", "TypeError", WRONG_VALUE])
        for n, at in enumerate(moments):
            self.steps[at].deps.append(kind if broken <= n < mended else None)
        requirements = {0: "dep"}
        after = range(moments[min(broken, count - 1)] + 1, len(self.steps))
        if broken < count == mended and after and self.maybe(0.3):
            requirements = {
                0: f"dep<1.{broken}",
                chance.choice(after): chance.choice(["dep", f"dep>=1.{broken}"]),
            }
        elif (floor := chance.randrange(broken)) and moments[floor] + 1 < len(self.steps):
            requirements[chance.randrange(moments[floor] + 1, len(self.steps))] = f"dep>=1.{floor}"
        for at, line in requirements.items():
            self.steps[at].edit(("requires", "dep"), line, f"require {line}")
        return broken < count == mended

    def add_refactoring(self):
        """Mostly of stages with a bug. None shares a commit with a bug's coming or going."""
        chance = self.chance
        free = [step for step in self.steps[1:] if not step.edits]
        chosen = sorted(chance.sample(range(len(free)), min(len(free), chance.randrange(5))))
        for n, step in enumerate((free[at] for at in chosen), 1):
            site = chance.choice(self.sites)
            stage = chance.choice(STAGES) if site.stage == IMPORT else site.stage
            kind = chance.choice(["file", "variable", "function", "wording"])
            if kind == "file":
                module = ("steps", "helpers", "base", "impl")[n - 1]
                step.edit((kind, stage), module, f"move {stage} to {module}.py")
            elif kind != "wording":
                step.edit((kind, stage), n, f"rename the {kind} of {stage}")
            elif site.error in MESSAGES:
                step.edit((kind, site.error), n, f"reword the {site.error}")

    def add_unbuildable_stretch(self):
        nth = self.chance.randrange(1, len(self.released))
        between = range(self.released[nth - 1] + 1, self.released[nth] + 1)
        if len(between) > 1:
            first, last = sorted(self.chance.sample(between, 2))
            brings = any(_BRING in step.edits.values() for step in self.steps[first : last + 1])
            if not brings or self.maybe(0.2):
                self.steps[first].edit(("unbuildable", ""), True, "break the build")
                self.steps[last].edit(("unbuildable", ""), False, "mend the build")

    def add_harmless_edits(self):
        for n, step in enumerate(self.steps):
            if not step.edits or self.maybe(0.3):
                if self.maybe(0.2):
                    site = self.chance.choice(self.sites)
                    key = ("far", "init") if site.stage == IMPORT else ("near", site.number)
                    step.edit(key, n, f"edit beside bug {site.number}")
                else:
                    step.edits["far", self.chance.choice([*STAGES, "core", "text", "text", "init"])] = n

    def add_topics(self):
        """Move some commits to branches. A branch and main never edit the same thing meanwhile."""
        at = self.start
        while self.maybe(0.6) and (at := at + self.chance.randrange(12)) < len(self.steps) - 4:
            window = self.steps[at : min(at + self.chance.randint(2, 7), len(self.steps) - 1)]
            topic = [step for step in window if not step.released and self.maybe(0.6)]
            main = [step for step in window if not any(step is other for other in topic)]
            ours, theirs = ({key for step in side for key in step.edits} for side in (main, topic))
            # A bug that went and came back on a branch never left main.
            bugs = [key for step in topic for key in step.edits if key[0] == "bug"]
            plain = len(bugs) == len({*bugs}) and not {kind for kind, _ in theirs} & {
                "unbuildable",
                "requires",
            }
            if topic and plain and not ours & theirs:
                for step in topic:
                    step.on_topic = True
                window[-1].merges = True
            at += len(window)

    def events(self):
        main, topic, merged, made, day = None, None, {}, 0, START
        counts = {"acme": 0, "dep": 0}

        def commit(parents, edits, about, on_main=True):
            nonlocal made
            sha = f"c{made:02}" + hashlib.sha1(f"{self.seed} {made}".encode()).hexdigest()[3:]
            made += 1
            own = {key: sha if value == _BRING else value for key, value in edits.items()}
            state = (parents[0].state if parents else {}) | own
            return Commit(sha, tuple(parent.sha for parent in parents), on_main, about, state)

        def release(package, **more):
            nonlocal day
            day += timedelta(days=7)
            counts[package] += 1
            return Release(package, f"1.{counts[package] - 1}", day, **more)

        for step in self.steps:
            about = "; ".join(step.about)
            if step.on_topic:
                yield (topic := commit([topic or main], step.edits, about, on_main=False))
                merged |= {key: topic.state[key] for key in step.edits}
            else:
                yield (main := commit([main] if main else [], step.edits, about))
            if step.released:
                yield release("acme", commit=main)
            for error in step.deps:
                yield release("dep", module=write_dependency(counts["dep"], error), error=error)
            if step.merges:
                yield (main := commit([main, topic], merged, "merge"))
                topic, merged = None, {}


def _releases(events, package) -> list[Release]:
    return [event for event in events if isinstance(event, Release) and event.package == package]


def _brought(commit, site) -> str | None:
    """The commit that last brought a bug, if this one has it."""
    return commit.state.get(("bug", site.number))


def _first_of_the_last(releases, holds) -> Release:
    """The release since which something has held without a break."""
    lacking = [n for n, release in enumerate(releases) if not holds(release)]
    return releases[lacking[-1] + 1 if lacking else 0]


def _truth(design, events, entry) -> tuple[Culprit, ...]:
    releases, deps = _releases(events, "acme"), _releases(events, "dep")
    tip, found = releases[-1].commit, []  # each with where it lies, and its error
    for site in (site for site in design.sites_of(entry) if _brought(tip, site)):
        sha = _brought(tip, site)
        own = next(release for release in releases if _brought(release.commit, site) == sha)
        seen = _first_of_the_last(releases, lambda release, site=site: _brought(release.commit, site))
        versions = tuple(dict.fromkeys([own.version, seen.version]))
        found.append(
            (0 if site.stage == IMPORT else 2, site.error, Culprit("acme", versions, sha, site=site))
        )
    if design.needs_old_python:
        found.append((1, "AttributeError", Culprit("python", ("3.12",))))
    if deps and (error := deps[-1].error):
        first = _first_of_the_last(deps, lambda release: release.error)
        found.append((1, error, Culprit("dep", (first.version,))))
    if not found:
        return ()
    shown = min(found, key=lambda row: (row[1] == WRONG_VALUE, row[0]))[1]
    truth = [replace(culprit, reported=error == shown) for _, error, culprit in found]
    if deps and "<" in events[0].state["requires", "dep"]:
        key = "requires", "dep"
        lifted = next(event for event in events if isinstance(event, Commit) and "<" not in event.state[key])
        version = next(release.version for release in releases if "<" not in release.commit.state[key])
        reported = deps[-1].error == shown
        truth.append(Culprit("acme", (version,), lifted.sha, reported, needed=False))
    return tuple(truth)
