"""Runs that a search saves, and those that it must not trust."""

from dataclasses import replace

import pytest

from kit.fakes import FakeWorld
from scenes import BROKEN, SCRIPT, WORKS


def searched(modules, data=lambda version: ""):
    world = FakeWorld(seconds=2)
    for n, module in enumerate(modules):
        world.release("acme", f"1.{n}", f"__version__ = '1.{n}'\n{module}")
    releases = world.published["acme"]
    for version, (release, build) in releases.items():
        releases[version] = release, replace(build, stamp=data(version))
    result = world.search(SCRIPT, package="acme", good="1.0", bad=f"1.{len(modules) - 1}", stop_at="release")
    return result.changes[0].release.after, sum(step.purpose == "search" for step in result.steps)


def test_releases_that_differ_only_in_their_version_are_not_sampled():
    alike = searched([WORKS, *[BROKEN] * 15])
    changing = searched([WORKS, *(f"{BROKEN}\nNUMBER = {n}\n" for n in range(15))])
    assert alike[0] == changing[0] == "1.1"
    assert alike[1] <= 4 < changing[1]
    assert searched([WORKS, *[BROKEN] * 15], data=str) == changing


@pytest.mark.parametrize("fixed", [2, 3, 4, 5])
def test_a_bug_that_came_back_is_still_seen(fixed):
    modules = [WORKS if n in (0, fixed) else BROKEN for n in range(16)]
    assert searched(modules)[0] == f"1.{fixed + 1}"


def test_a_run_that_is_slow_only_when_traced_is_no_hang():
    world = FakeWorld()
    for n, module in enumerate([WORKS, WORKS, BROKEN, BROKEN]):
        world.release("acme", f"1.{n}", f"if probe.trace:\n    raise Hang\n{module}")
    result = world.search(SCRIPT, package="acme", good="1.0", bad="1.3")
    assert result.changes[0].release.after == "1.2"
    assert result.error.startswith("ValueError")
