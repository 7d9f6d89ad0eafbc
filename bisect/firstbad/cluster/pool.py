"""The workers of one search: which are alike, which are still there, and which takes the next job."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from firstbad import __version__
from firstbad.cluster.client import INSTALL_ADVICE, VERSION_QUESTION, in_background
from firstbad.cluster.worker import Job, Survey, survey, traces
from firstbad.errors import FirstbadError, InputError, OutsideError
from firstbad.probe.request import Probe
from firstbad.system.processes import POLL_SECONDS, check_cancelled

WORKER_SECONDS = 120.0  # to wait while there is no worker: a batch queue may be starting one
SCHEDULER_SECONDS = 30.0  # to wait for a scheduler, or a new worker, that does not answer
_POLL_WORKERS_SECONDS = 0.25


class _OtherVersion(InputError):
    """A worker has another version. That stops a search from starting, even if other workers would do."""


class _MissingResource(InputError):
    """A worker lacks a resource. That is normal, unless all do."""


@dataclass(eq=False)
class Member:
    address: str
    survey: Survey | None = None
    refusal: FirstbadError | None = None  # why it is of no use to this search
    slots: int = 0
    busy: int = 0
    freed: float = 0  # when it last finished a job
    has: set[str] = field(default_factory=set)
    lost: bool = False


class WorkerPool:
    def __init__(self, client: Any, needs: dict[str, float], notice: Callable[[str], None]) -> None:
        self._client, self._needs, self._notice = client, needs, notice
        self._members: dict[str, Member] = {}
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._heard = time.monotonic()  # from the scheduler
        self.hardware: str | None = None

    def assemble(self) -> list[Member]:
        """Pin the search to the hardware that has the most slots, and return its workers."""
        in_background(self._watch)
        started, told = time.monotonic(), False
        with self._changed:
            while not self._surveyed(patient=time.monotonic() - started < SCHEDULER_SECONDS):
                if not self._members and not told and time.monotonic() - started > 1:
                    self._notice(f"The cluster has no workers yet; waiting up to {WORKER_SECONDS:g} s.")
                    told = True
                if time.monotonic() - started > WORKER_SECONDS:
                    raise OutsideError(
                        "The cluster has no workers that answer.", "Start one with: dask worker ADDRESS"
                    )
                self._wait()
            members = sorted(self._members.values(), key=lambda member: member.address)
            refusals = [member.refusal for member in members if member.refusal]
            slots = Counter[str]()
            for member in members:
                if member.survey and member.slots:
                    slots[member.survey.hardware] += member.slots
            if fatal := [refusal for refusal in refusals if isinstance(refusal, _OtherVersion) or not slots]:
                raise fatal[0]
            self.hardware = max(sorted(slots), key=slots.__getitem__)
            for member in members:
                self._admit(member)
            usable = self.usable()
            self._notice(
                f"Running on {len(usable)} of the cluster's {len(members)} workers: {self.hardware}."
            )
            return usable

    def usable(self) -> list[Member]:
        with self._changed:
            return [member for member in self._members.values() if member.slots]

    @contextlib.contextmanager
    def slot(self, job: Job) -> Iterator[Member]:
        """Of the workers with a free slot, the one that has most of what the job needs."""
        wanted = traces(job)
        with self._changed:
            staffed = time.monotonic()
            while not (free := [member for member in self._fit(job) if member.busy < member.slots]):
                if self.usable():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > WORKER_SECONDS:
                    raise OutsideError(
                        f"No worker is left with this search's hardware ({self.hardware}).",
                        "Start one, then run the same command to continue.",
                    )
                self._wait()
            # One that has only just finished is likely to be asked to run what it built.
            member = min(free, key=lambda m: ([t not in m.has for t in wanted], m.busy / m.slots, m.freed))
            member.busy += 1
            member.has.update(filter(None, wanted))
        try:
            yield member
        finally:
            with self._changed:
                member.busy -= 1
                member.freed = time.monotonic()
                self._changed.notify_all()

    def check_scheduler(self) -> None:
        if time.monotonic() - self._heard > SCHEDULER_SECONDS:
            raise OutsideError(
                "The Dask scheduler no longer answers.",
                "Start it again, then run the same command to continue.",
            )

    def close(self) -> None:
        self._closed.set()

    def _fit(self, job: Job) -> list[Member]:
        usable = self.usable()
        fit = [m for m in usable if m.survey and job.recipe.python in m.survey.pythons] or usable
        timed = isinstance(job.subject, Probe) and job.subject.timed
        return fit[:1] if timed else fit  # even alike machines differ in speed

    def _surveyed(self, *, patient: bool) -> bool:
        answered = [bool(member.survey or member.refusal) for member in self._members.values()]
        return any(answered) and (all(answered) or not patient)

    def _wait(self) -> None:
        self._changed.wait(POLL_SECONDS)
        check_cancelled()
        self.check_scheduler()

    def _watch(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(Exception):  # `check_scheduler` notices if it lasts
                self._update_members(set(self._client.nthreads()))
            self._closed.wait(_POLL_WORKERS_SECONDS)

    def _update_members(self, present: set[str]) -> None:
        with self._changed:
            self._heard = time.monotonic()
            for address in self._members.keys() - present:
                member = self._members.pop(address)
                member.lost = True
                if member.slots and self.hardware:
                    waiting = f"Waiting up to {WORKER_SECONDS:g} s for another."
                    after = "The others take over." if self.usable() else waiting
                    self._notice(f"The worker at {address} is gone. {after}")
            for address in sorted(present - self._members.keys()):
                self._members[address] = Member(address)
                in_background(self._inspect_worker, self._members[address])
            self._changed.notify_all()

    def _inspect_worker(self, member: Member) -> None:
        found, refusal = None, None
        try:
            found = self._survey(member.address)
        except FirstbadError as error:
            refusal = error
        except Exception as error:
            refusal = OutsideError(f"The worker at {member.address} failed: {error}", INSTALL_ADVICE)
        with self._changed:
            member.survey, member.refusal = found, refusal
            if found:
                shares = (int(found.resources[name] / amount) for name, amount in self._needs.items())
                member.slots, member.has = min([found.threads, *shares]), set(found.has)
            if self.hardware:
                self._admit(member)
            self._changed.notify_all()

    def _survey(self, address: str) -> Survey:
        try:
            version = self._client.run(*VERSION_QUESTION, workers=[address])[address]
        except (ImportError, AttributeError):
            raise InputError(f"The worker at {address} has no firstbad.", INSTALL_ADVICE) from None
        if version != __version__:
            cause = f"The worker at {address} has firstbad {version}, and this is {__version__}."
            raise _OtherVersion(cause, INSTALL_ADVICE)
        found: Survey = self._client.run(survey, workers=[address])[address]
        for name, amount in self._needs.items():
            if found.resources.get(name, 0) < amount:
                raise _MissingResource(
                    f"No worker has the resource {name}={amount:g}.",
                    f"Start one with: dask worker ADDRESS --resources {name}={amount:g}",
                )
        return found

    def _admit(self, member: Member) -> None:
        if member.survey and member.survey.hardware != self.hardware:
            member.slots = 0
            self._notice(
                f"Not using the worker at {member.address}, which differs: {member.survey.hardware}."
            )
        elif member.refusal and not isinstance(member.refusal, _MissingResource):
            self._notice(f"{member.refusal.cause} It is not used.")
