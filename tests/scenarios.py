"""Histories for the fakes, written in a few letters, and what the story must make of them."""

from dataclasses import dataclass, field
from pathlib import Path

from kit.fakes import UNBUILDABLE, FakeWorld
from scenes import BROKEN, REWORDED, SCRIPT, UNIMPORTABLE, WORKS

USES_DEP = "from dep import total\n"
MODULES = {
    ".": WORKS,
    "x": BROKEN,
    "r": REWORDED,  # another error from the same statement
    "o": UNIMPORTABLE,
    "-": WORKS,  # a release with no file for this platform
    "?": WORKS + "raise SystemExit(125)\n",
    "b": WORKS + UNBUILDABLE,
    "B": BROKEN + UNBUILDABLE,
    "h": "def total(items):\n    raise Hang\n",
    "e": "",
    "d": USES_DEP,
    # These fail only in a real install, and only in a fresh process.
    "i": f"{WORKS}if not hasattr(probe.recipe.source, 'template'):\n    exec({BROKEN!r})\n",
    "f": f"import dep\n{WORKS}if not probe.preload:\n    exec({BROKEN!r})\n",
    "F": f"import dep\n{WORKS}",
    "~": f"{WORKS}if chance.random() < 0.6:\n    exec({BROKEN!r})\n",
}


def releases(states, package="acme", major=1, first=0, requires=()):
    """Releases 1.0, 1.1 and so on, with no repository."""

    def plant(world):
        for n, state in enumerate(states, first):
            file = {"name": f"{package}-1.{n}-cp27-cp27m-win32.whl"} if state == "-" else {}
            world.release(package, f"{major}.{n}", MODULES[state], requires, **file)

    return plant


def commits(states, package="acme", requires=()):
    """Commits c0, c1 and so on. Each `|` releases the commit before it, as 1.0, 1.1 and so on."""

    def plant(world):
        for n, state in enumerate(states):
            bars = states[:n].count("|")
            if state == "|":
                world.release(package, f"1.{bars}")
            else:
                world.commit(package, f"c{n - bars}", MODULES[state], requires)

    return plant


def commit(sha, state=None, package="acme", **more):
    return lambda world: world.commit(package, sha, MODULES.get(state, state), **more)


def release(package, version, module=None, *requires, **more):
    return lambda world: world.release(package, version, MODULES.get(module, module), requires, **more)


def pinned(name, **versions):
    return lambda world: Path(name).write_text("".join(f"{n}=={v}\n" for n, v in versions.items()))


def relay(length):
    """In each package, the boundary between its ends is only a move of the next package between its own."""

    def plant(world):
        for n in reversed(range(length)):
            world.release(f"p{n}", "1", WORKS)
            for version, needed in (("2", 1), ("3", 4)) if n + 1 < length else ():
                world.release(f"p{n}", version, f"from p{n + 1} import total", [f"p{n + 1}=={needed}"])
            last = (f"from p{n + 1} import total", [f"p{n + 1}==4"]) if n + 1 < length else (BROKEN,)
            world.release(f"p{n}", "4", *last)

    return plant


@dataclass(frozen=True)
class Scenario:
    history: list
    options: dict
    answer: str
    probes: str | None  # between the ends and the confirmation; None where chance decides
    note: str = ""
    script: str = SCRIPT
    world: dict = field(default_factory=dict)


def asked(good=None, bad=None, **options):
    return {"package": "acme", "good": good, "bad": bad, "stop_at": "commit"} | options


def unnamed(good=None, bad=None, **options):
    return asked(good, bad, package=None, stop_at="release") | options


FILES = unnamed("good.txt", "bad.txt")


def told(result):
    def between(boundary):
        later = f" ({boundary.error_changed_at})" if boundary.error_changed_at else ""
        return f"{boundary.before}..{boundary.after or '|'.join(boundary.candidates)}{later}"

    changes = [
        " ".join([c.package, c.direction, *(between(value) for value in (c.release, c.commit) if value)])
        for c in result.changes
    ]
    return ", ".join([result.status, *changes])


def planted(history, **world):
    world = FakeWorld(**world)
    for plant in history:
        plant(world)
    return world


def check(scenario):
    result = planted(scenario.history, **scenario.world).search(scenario.script, **scenario.options)
    probes = " ".join(step.candidate for step in result.steps if step.purpose == "search")
    assert told(result) == scenario.answer, (told(result), *result.notes)
    assert scenario.probes in (probes, None), probes
    said = [*result.notes, *(check.reason for change in result.changes for check in change.checks)]
    assert scenario.note in " ".join(said), said
    return result
