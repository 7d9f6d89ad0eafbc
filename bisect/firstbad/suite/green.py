"""What to tell of the run with which a suite passed."""

from firstbad.envs.recipe import Recipe
from firstbad.groups import Green
from firstbad.project.declared import read_declared
from firstbad.project.lines import Listed
from firstbad.suite.ends import sha_of
from firstbad.suite.history import History
from firstbad.suite.pinning import PinnedRun
from firstbad.versions.requirements import exact_version, name_of, pin, upgraded


def describe_green(history: History, bad: Recipe, pinned: PinnedRun, passing: Recipe | None) -> Green:
    """Describe a green run of the suite. `passing` is an earlier state in which the tests passed."""
    sha, bounds, now = sha_of(bad), pinned.exclusions.bounds, pinned.recipe.pins
    files = history.files(sha)
    declared = [*map(str, Listed().add(read_declared(files).dependencies, "", files).requirements)]
    stated = {
        *history.needs(sha, bad.python).pins,
        *(name_of(line) for line in declared if exact_version(line)),
    }
    held = {*stated, *history.locked(sha, bad.python)}
    update = [name for name in upgraded(passing.pins, bad.pins) if name in held] if passing else []
    return Green(
        requirements=pinned.exclusions.requirements,
        python=pinned.recipe.python,
        passed=len(pinned.passed),
        still_red=pinned.red,
        missing=tuple(sorted(name for name, bound in bounds.items() if bound.is_missing)),
        replaced_pins=tuple(
            pin(name, now[name])
            for name in sorted(stated)
            if now.get(name, "") not in ("", bad.pins.get(name))
        ),
        updates_kept=tuple(pin(name, now[name]) for name in update if now.get(name) == bad.pins[name]),
        updates_held_back=tuple(
            pin(name, now[name]) for name in update if now.get(name, "") not in ("", bad.pins[name])
        ),
        for_tests=tuple(name for name in sorted(bounds) if not _is_needed_by(declared, pinned.recipe, name)),
    )


def _is_needed_by(requirements: list[str], recipe: Recipe, package: str) -> bool:
    """Tell whether requirements lead to a package. Where none are known, they may."""
    above = [package]
    for name in above:
        above += (parent for parent in recipe.required_by.get(name, ()) if parent not in above)
    return not requirements or not set(above).isdisjoint(map(name_of, requirements))
