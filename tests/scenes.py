"""The little library that most end-to-end tests search: `acme.total` works, until a commit breaks it."""

from pathlib import Path
from textwrap import dedent

import firstbad

GENERATED = {"acme/_version.py": "V = 1"}  # in a wheel and not in its tree, so that commits must be built
WORKS = "def total(items):\n    return sum(items)\n"
BROKEN = "def total(items):\n    raise ValueError('cannot add these up')\n"
REWORDED = "def total(items):\n    raise TypeError('these are no numbers')\n"
UNIMPORTABLE = "import a_module_that_is_missing\n"
SCRIPT = "import acme\nassert acme.total([1, 2]) == 3\n"


def search(source=SCRIPT, **options):
    """Run firstbad in this process, on a script in the working folder."""
    Path("case.py").write_text(dedent(source))
    return firstbad.run("case.py", **{"package": "acme", "results": None} | options)


def publish(index, modules, name="acme", **options):
    """One release for each version in `modules`."""
    for version, module in modules.items():
        index.publish(name, version, {f"{name}/__init__.py": module}, **options)


def plant(library, before=5, after=5, bug=BROKEN):
    """Release 1.0, which works, and 2.0, which does not. Returns the culprit."""
    library.commit(module=WORKS)
    library.release("1.0", repository=library.url)
    library.commits(before)
    culprit = library.commit(module=bug, message="Add faster (#12)")
    library.commits(after)
    library.release("2.0", repository=library.url)
    return culprit


def releases(result):
    return [(c.package, c.direction, c.release.before, c.release.after) for c in result.changes]


def culprit(result):
    assert result.status == "found", result.notes
    (change,) = result.changes
    assert change.commit, result.notes
    return change.commit.after


def probed(result, level="commit", purpose="search"):
    return [step for step in result.steps if (step.level, step.purpose) == (level, purpose)]


def runs_without_repeats(result):
    """How often a boundary is repeated depends on the clock."""
    confirmed = [(step.package, step.candidate) for step in result.steps if step.purpose == "confirmation"]
    return result.runs - len(confirmed) + len(set(confirmed))


def noted(result, text):
    return any(text in note for note in result.notes)
