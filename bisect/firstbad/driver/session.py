"""What one command works with. Its parts are passed in, and none of them knows the session."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from firstbad import events
from firstbad.cases.case import Case
from firstbad.cases.settings import Settings
from firstbad.envs.layers import Isolation
from firstbad.errors import InputError
from firstbad.minor_notes import MinorNote
from firstbad.observe.certainty import Certainty, Repeated
from firstbad.observe.chance import HASH_SEED, Chance
from firstbad.observe.criterion import Criterion, Difference, Failure, Metric
from firstbad.observe.downloads import Downloads
from firstbad.observe.journal import Journal
from firstbad.observe.measured import Measured
from firstbad.observe.observation import Observation, Undecided
from firstbad.observe.prober import Prober
from firstbad.observe.program import Program
from firstbad.observe.runner import Runner
from firstbad.observe.scheduler import Scheduler
from firstbad.observe.shortcuts import (
    FRESH,
    REAL,
    Disagreement,
    Policy,
    SeedFound,
    Shortcut,
    ShortcutFailed,
    Shortcuts,
)
from firstbad.observe.world import World, open_world
from firstbad.outcome import Outcome
from firstbad.store.cache import digest

T = TypeVar("T")


@dataclass(frozen=True)
class Session:
    case: Case
    world: World
    journal: Journal
    scheduler: Scheduler
    prober: Prober
    usual_certainty: Certainty  # unless the failure is flaky

    @property
    def certainty(self) -> Certainty:
        return Repeated() if self.prober.chance.flaky else self.usual_certainty

    @property
    def settings(self) -> Settings:
        return self.case.settings

    @property
    def runner(self) -> Runner:
        return self.prober.runner

    @property
    def shortcuts(self) -> Policy:
        return self.prober.policy

    def judging(self, criterion: Criterion) -> "Session":
        """The same question, with more learnt about its failure."""
        return replace(self, prober=replace(self.prober, criterion=criterion))

    def following(self, seen: Observation) -> "Session":
        """Return the session in which the error of this observation is the failure."""
        prober = self.prober
        if prober.criterion.judge(seen.runs).outcome != Outcome.ANOTHER:
            return self
        reported = prober.reported or prober.criterion
        is_reported = reported.judge(seen.runs).outcome == Outcome.FAILURE
        criterion = reported if is_reported else reported.following(seen.run)
        return replace(self, prober=replace(prober, criterion=criterion, reported=reported))

    def noting(self) -> "Session":
        """Return the same session with notes of its own, which count only if its findings do."""
        return replace(self, journal=replace(self.journal, notes=[]))

    def asking(self, program: Program, criterion: Criterion) -> "Session":
        """Another question, with its own journal. Runs of the same program are only judged again."""
        journal, known = Journal(self.journal.emit), self.prober.chance
        chance = Chance(known.settings, known.flaky, known.seed, known.seed_tested)
        prober = Prober(program, criterion, self.runner, self.shortcuts, journal, chance)
        return replace(self, case=program.case, journal=journal, prober=prober)

    def turn_flaky(self) -> None:
        """Treat the failure as flaky. From now on every run is evidence, so each is real."""
        chance, policy = self.prober.chance, self.shortcuts
        chance.flaky, chance.seed, chance.trusted = True, None, policy.granted & FRESH
        policy.granted &= _plain(self.settings, self.runner.description.remote)
        policy.contradicted = False

    def with_restarts(self, work: Callable[[], T]) -> T:
        """Do the work, and start it over whenever runs show that a shortcut or chance misled it."""
        chance, policy, journal = self.prober.chance, self.shortcuts, self.journal
        notes, restart_notes, granted = list(journal.notes), list[str](), policy.granted
        while True:
            try:
                chance.starts_over = True
                return work()
            except ShortcutFailed as mistake:
                withdrawn = " and ".join(sorted(policy.withdraw(mistake)))
                shortcut = f"a run that took a shortcut ({withdrawn})"
                restart_notes.append(
                    MinorNote.SHORTCUT_DROPPED.format(candidate=mistake.label, shortcut=shortcut)
                )
                journal.notice(f"{restart_notes[-1]} Searching again without that shortcut.")
            except Disagreement as runs:
                self.turn_flaky()
                restart_notes = [
                    f"Runs of {runs.label} disagreed, so the failure was searched as a flaky one."
                ]
                journal.notice(f"Runs of {runs.label} disagree. Going on as a flaky search.")
            except SeedFound as found:
                chance.flaky, chance.seed, policy.granted = False, found.seed, granted
                restart_notes = [
                    f"The failure depends on the hash seed, and shows with {HASH_SEED}={found.seed}."
                ]
                journal.notice(f"{restart_notes[-1]} Searching with that.")
            finally:
                chance.starts_over = False
            journal.notes[:] = notes + restart_notes


@contextlib.contextmanager
def open_session(case: Case, world: World, emit: events.Listener) -> Iterator[Session]:
    settings, journal = case.settings, Journal(emit)
    question = digest(case.source, case.command, case.dependencies, replace(settings, time_limit=None))
    sharing = Isolation.FLAT if settings.no_shortcuts else Isolation.LAYERED
    runner = Runner(world, question, sharing, Downloads(world, settings.max_download, journal.notice))
    shortcuts, slots = _shortcuts(settings, runner.description.remote), runner.description.slots
    program = Program(case, world.workdir, settings.match)
    criterion: Criterion = Failure(case.source, settings.match)
    certainty = Certainty()
    if settings.compare:
        criterion = Difference(case.source, settings.rtol, settings.atol)
    if settings.metric:
        criterion = metric = Metric(settings.metric, settings.confidence)
        program = replace(program, watch=metric.pattern, warmed=metric.of_the_process)
        certainty, shortcuts = Measured(metric), REAL
    elif settings.flaky:  # every run is evidence, so each is real
        shortcuts = _plain(settings, runner.description.remote)
    # A dependency's release gets no suspects. A traced run that times out is made again, as a hang would be.
    needs_no_trace = settings.stop_at == "release" and not settings.package
    policy = Policy(shortcuts, traces_ahead=not (needs_no_trace or settings.timeout))
    prober = Prober(program, criterion, runner, policy, journal, Chance(settings, settings.flaky))
    scheduler = Scheduler(lambda: (settings.jobs or slots) if Shortcut.PARALLEL in policy else 1)
    try:
        with contextlib.closing(scheduler):
            yield Session(case, world, journal, scheduler, prober, certainty)
    except Undecided as why:  # in a command with no status to put it in
        raise InputError(str(why)) from None


@contextlib.contextmanager
def real_session(case: Case, results: Path | None, listener: events.Listener | None) -> Iterator[Session]:
    emit = listener or (lambda event: None)
    with open_world(case, results, emit) as world, open_session(case, world, emit) as session:
        yield session


def _plain(settings: Settings, remote: bool) -> Shortcuts:
    return frozenset({Shortcut.PARALLEL} if (settings.jobs or 0) > 1 or remote else ())


def _shortcuts(settings: Settings, remote: bool) -> Shortcuts:
    if settings.no_shortcuts:
        return _plain(settings, remote)
    unusable = {Shortcut.PARALLEL: settings.jobs == 1, Shortcut.LAID: settings.patch}
    return frozenset(shortcut for shortcut in Shortcut if not unusable.get(shortcut))
