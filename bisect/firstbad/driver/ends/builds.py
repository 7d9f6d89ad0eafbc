"""Which build of torch a search runs. Without a GPU, the default one's CUDA libraries only cost time."""

import contextlib
import itertools
import re
from collections.abc import Callable
from dataclasses import replace

from firstbad.driver.ends.plan import Plan, plan_case
from firstbad.driver.session import Session
from firstbad.envs.recipe import Reason
from firstbad.envs.resolve import without_gpu_libraries
from firstbad.errors import InputError, OutsideError
from firstbad.index.cpu_builds import GPU_LIBRARY, cpu_releases
from firstbad.index.releases import Availability, as_version
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Candidate, Undecided
from firstbad.outcome import Status
from firstbad.result import Result

ON_THE_CPU_BUILD = MinorNote.CPU_BUILDS.format()
ON_THE_DEFAULT_BUILD = MinorNote.DEFAULT_BUILDS.format()
_OF_THE_GPU = re.compile(r"(?i)cuda|cudnn|nccl|nvidia|triton")


def with_lightest_build(session: Session, search: Callable[[Session, Plan], Result]) -> Result:
    """Search with torch's CPU builds where they will do, and else with the default ones. Never with both."""
    plan, world, journal = plan_case(session), session.world, session.journal
    machine = session.runner.description
    if not world.indexes.cpu_index or machine.remote or not re.match("Linux.*no CUDA GPU", machine.hardware):
        return search(session, plan)
    attempts = iter(plan.attempts)
    first = list(itertools.islice(attempts, 1))
    if any(_has_cpu_build(session, bad) for bad in first):
        notes, indexes = list(journal.notes), replace(world.indexes, takes_cpu_builds=True)
        light = replace(session, world=replace(world, indexes=indexes))
        journal.note(ON_THE_CPU_BUILD)
        with contextlib.suppress(Undecided, InputError, OutsideError):
            if _is_conclusive(result := search(light, plan_case(light))):
                return result
        journal.notes[:] = [*notes, ON_THE_DEFAULT_BUILD]
        journal.notice("torch's CPU builds give no answer. Searching again with its default builds.")
    return search(session, replace(plan, attempts=itertools.chain(first, attempts)))


def _has_cpu_build(session: Session, bad: Candidate) -> bool:
    """Tell whether the bad end has a torch with a CPU build, and nothing else that asks for a GPU."""
    with session.journal.busy(bad.label):
        recipe = session.runner.resolved(bad.recipe)
        if not (recipe and (wanted := as_version(f"{recipe.versions.get('torch')}+cpu"))):
            return False
        if any(map(GPU_LIBRARY.fullmatch, without_gpu_libraries(recipe).pins)):
            return False
        releases = cpu_releases(session.world.indexes, session.world.records)
    return any(
        release.number == wanted and release.fit(recipe.python) == Availability.WHEEL for release in releases
    )


def _is_conclusive(result: Result) -> bool:
    """Tell whether this is an answer, and neither its error nor its gaps may be the build's own doing."""
    if _OF_THE_GPU.search(result.error) or not (result.changes or result.status == Status.UNFIXED):
        return False
    has_gaps = any(Reason.of(step.error) == Reason.NO_CPU_BUILD for step in result.steps)
    return result.status == Status.FOUND or not has_gaps
