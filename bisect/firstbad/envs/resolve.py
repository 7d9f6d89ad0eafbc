"""From requirements to pins, moving as few of the held ones as possible."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from firstbad.envs.commits import Builds, builds
from firstbad.envs.corrections import TELL_CHOICES, Corrections, corrections
from firstbad.envs.pythons import find_python
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.envs.uv import FIRST_BUILD_BACKEND, Uv
from firstbad.errors import OutsideError
from firstbad.index.catalog import Catalog
from firstbad.index.cpu_builds import GPU_LIBRARY
from firstbad.index.releases import uploaded_after
from firstbad.store.records import Records
from firstbad.versions.moments import now
from firstbad.versions.requirements import Pins, exact_version, name_of, pinned, without


@dataclass(frozen=True)
class _Question:
    recipe: Recipe
    wanted: Sequence[str]
    excluded: Sequence[str]  # no index supplies these, whatever others require of them


def resolve(recipe: Recipe, uv: Uv, *, share: bool = True) -> Recipe:
    """The exact recipe. Commits are built for it, since only a wheel says what it requires."""
    with builds(recipe, uv, lambda line: False, share=share) as named:
        try:
            return _resolve(recipe, named, uv)
        except Untestable:
            with builds(
                recipe, uv, functools.partial(_unpublished, recipe, uv), share=share
            ) as with_siblings:
                if with_siblings == named:
                    raise
                return _resolve(recipe, with_siblings, uv)


def _unpublished(recipe: Recipe, uv: Uv, requirement: str) -> bool:
    name, allowed = name_of(requirement), Requirement(requirement).specifier
    with _catalog(uv) as catalog:
        releases = catalog.recent_all({name: []})[name]
    later = {release.version for release in uploaded_after(releases, recipe.as_of or now())}
    return not any(allowed.contains(r.number, True) for r in releases if r.version not in later)


def _resolve(recipe: Recipe, built: Builds, uv: Uv) -> Recipe:
    if any(build.tree for build in built.by_package.values()):
        recipe = replace(recipe, keep_pins=True)  # a tree declares nothing, so it keeps all that is held
    # What is held beside the package under test does not constrain its version.
    requires = without(built.requires, [recipe.package or ""])
    withheld = {*built.local, *(set(recipe.indexes.withheld) - {*map(name_of, recipe.requirements)})} - {
        recipe.package
    }
    excluded = sorted({*built.by_package, *filter(None, withheld)})
    wanted = list(without([*recipe.requirements, *requires], excluded))
    if recipe.package and isinstance(recipe.source, Release) and not recipe.no_deps:
        extras = f"[{','.join(recipe.extras)}]" if recipe.extras else ""
        wanted.append(f"{recipe.package}{extras}==={recipe.source.version}")  # == takes 2.2+cpu for 2.2
    elif recipe.package:
        excluded.append(recipe.package)
    question = _Question(recipe, wanted, excluded)
    if not wanted:
        return _exact(question, {}, {})
    if recipe.pins:
        # Without the index, uv passes over what it has not seen. That is harmless only if nothing moved.
        with contextlib.suppress(Untestable, OutsideError):
            quick, _ = _compile(question, Corrections(), uv, offline=True)
            if quick.pins.items() <= recipe.pins.items():
                return quick
    return _corrected(question, uv)


@contextlib.contextmanager
def _catalog(uv: Uv) -> Iterator[Catalog]:
    with contextlib.closing(Records(uv.cache)) as records:
        yield Catalog(uv.indexes, records)


def _corrected(question: _Question, uv: Uv) -> Recipe:
    """Ask again until an answer teaches nothing new. Corrections only grow, so that ends."""
    known, best = Corrections(), None
    with _catalog(uv) as catalog:
        while True:
            try:
                best, log = _compile(question, known, uv, offline=False)
                chosen = best.pins
            except Untestable as error:
                failure, log, chosen = error, error.log, {}
            more = known | corrections(question.recipe, question.wanted, chosen, log, catalog)
            if more == known:
                break
            known = more
    if best is None:
        raise Untestable(failure.reason, re.sub(r"(?m)^DEBUG .*\n", "", failure.log))
    return best


def _compile(question: _Question, told: Corrections, uv: Uv, *, offline: bool) -> tuple[Recipe, str]:
    """The exact recipe, and what uv said."""
    recipe = question.recipe
    inputs = {
        "in.txt": question.wanted,
        "out.txt": [*pinned(recipe.pins), *sorted(told.preferred)],  # uv prefers what is there
        "constraints.txt": [*sorted(told.constraints), *recipe.constraints],
        "excluded.txt": question.excluded,
    }
    command = [
        "pip",
        "compile",
        "in.txt",
        "-o",
        "out.txt",
        "-c",
        "constraints.txt",
        "--excludes=excluded.txt",
    ]
    command += ["--no-header", "--annotation-style=line", "--no-sources"]
    command += ["--python", str(find_python(recipe.python, uv))]
    command += ["--no-build"] * offline
    if recipe.as_of:
        # The cutoff acts on files, and some wheels are uploaded long after their release.
        exempt = told.exempt | {name_of(line) for line in question.wanted if exact_version(line)}
        command += ["--exclude-newer", recipe.as_of]
        if recipe.as_of < FIRST_BUILD_BACKEND and "setuptools" not in exempt:
            command += [f"--exclude-newer-package=setuptools={FIRST_BUILD_BACKEND}"]
        command += (f"--exclude-newer-package={name}=false" for name in sorted(exempt))
    with uv.cache.scratch() as folder:
        for name, content in inputs.items():
            (folder / name).write_text("\n".join(content), "utf-8")
        log = uv(*command, "--directory", folder, offline=offline, env=TELL_CHOICES)
        lines = (folder / "out.txt").read_text("utf-8").splitlines()
    pins, required_by = {}, {}
    for line in lines:
        if found := re.fullmatch(r"([\w.-]+)(?:==| (?=@))(.+?)(?:\s+# via (.*))?", line.strip()):
            pins[found[1]] = found[2]
            required_by[found[1]] = tuple(n for n in (found[3] or "").split(", ") if n and n[0] != "-")
    return _exact(question, pins, required_by), log


def _exact(question: _Question, chosen: Pins, required_by: dict[str, tuple[str, ...]]) -> Recipe:
    recipe = question.recipe
    pins = (recipe.pins if recipe.keep_pins else {}) | chosen
    others = {name: pins[name] for name in pins if name not in (recipe.package, *question.excluded)}
    exact = replace(recipe, pins=others, required_by=required_by, exact=True)
    return without_gpu_libraries(exact) if recipe.indexes.takes_cpu_builds else exact


def without_gpu_libraries(recipe: Recipe) -> Recipe:
    """Return an exact recipe less the libraries that only torch's default build requires."""
    libraries = set(filter(GPU_LIBRARY.fullmatch, recipe.pins)) - set(map(name_of, recipe.requirements))
    unneeded = {
        name
        for name in libraries
        if {*(recipe.required_by.get(name) or [recipe.package])} <= {"torch", *libraries}
    }
    return replace(
        recipe, pins={name: version for name, version in recipe.pins.items() if name not in unneeded}
    )
