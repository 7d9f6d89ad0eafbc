"""A suite's ends, each a commit of the project with a Python and packages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from firstbad.driver.ends.snapshots import Snapshot, installed_snapshot, names_an_environment, read_snapshot
from firstbad.driver.interpreter import choose_pythons, older_pythons
from firstbad.envs.recipe import Commit, Recipe
from firstbad.envs.repack import repacked
from firstbad.errors import InputError
from firstbad.index.cpu_builds import as_built
from firstbad.index.releases import as_version, find_release, release_up_to
from firstbad.observe.observation import Candidate
from firstbad.pinned import Pinned
from firstbad.pinned.venvs import distributions_named, environment_named, is_ordinary, read_environment
from firstbad.project.environment import folders_around, local_environments
from firstbad.project.green import SUFFIX, GreenRecord, read_green
from firstbad.project.lines import ARCHIVES
from firstbad.project.local import RUNNING, files_on_disk
from firstbad.project.needs import stated_python
from firstbad.store.cache import Cache
from firstbad.suite.history import History
from firstbad.versions.moments import parse_moment
from firstbad.versions.pythons import released
from firstbad.versions.requirements import Pins, from_index, name_of

SHALLOW = "The clone is shallow, so older commits were not searched. Run git fetch --unshallow."


def bad_end(history: History) -> Candidate:
    """Return the bad end.

    By default the working tree, in the user's environment or else with what it would get today.
    """
    session, tree = history.session, history.tree
    as_of = parse_moment(session.settings.as_of or "")
    if history.environment:
        end = _installed_in(history, history.environment)
        return history.candidate(tree.commit, end.python or "", None, end)
    python = session.settings.python or _default_python(history)
    if not session.settings.bad:
        return history.candidate(tree.commit, python, as_of)
    if not names_an_environment(session, "bad"):
        return history.candidate(_commit_named(history, session.settings.bad), python, as_of)
    end = read_snapshot(session, "bad", python)
    return history.candidate(tree.commit, end.python or python, None if end.file else end.as_of, end)


def good_end(history: History, bad: Recipe) -> Candidate | None:
    """Return the good end, if one was given.

    What the end does not say is as at the bad end, or else as it was at the end's own commit.
    """
    session, text, sha = history.session, history.session.settings.good, sha_of(bad)
    if not text:
        return None
    if text.endswith(SUFFIX):
        green = read_green(Path(text))
        if not history.repository.resolve(green.commit):
            session.journal.note(f"The last green commit, {green.commit[:10]}, is not in this clone.")
        end = _as_recorded(history, green)
        return history.candidate(history.repository.resolve(green.commit) or sha, green.python, None, end)
    if not names_an_environment(session, "good"):
        return of_its_day(history, _commit_named(history, text), bad.python)
    prefix = environment_named(text, Path.cwd())
    end = _installed_in(history, prefix) if prefix else read_snapshot(session, "good", bad.python)
    if end.python and not end.file:
        return history.candidate(sha, end.python, bad.as_of, Snapshot(text))
    if end.file:
        return history.candidate(sha, end.python or bad.python, bad.as_of, end)
    then = end.as_of and history.repository.git(
        "rev-list", "-1", "--first-parent", f"--until={end.as_of}", sha
    )
    return history.candidate(then or sha, bad.python, end.as_of)


def of_its_day(history: History, sha: str, python: str) -> Candidate:
    """Return a commit with its day's packages, on `python` unless it names another or predates it."""
    session, day = history.session, history.day_of(sha)
    if not session.settings.python:
        stated = history.python_at(sha)
        if stated in session.runner.description.pythons and stated != history.python_at(history.tree.commit):
            python = stated
        elif day and day < released(python):
            older = [other for other in older_pythons(session, python) if history.allows(other)]
            python = next((other for other in older if released(other) <= day), [python, *older][-1])
    return history.candidate(sha, python, day)


def sha_of(recipe: Recipe) -> str:
    assert isinstance(recipe.source, Commit)
    return recipe.source.sha


def _installed_in(history: History, prefix: Path) -> Snapshot:
    """An environment as it is. What no index has is copied from it, and local packages are built."""
    installed = read_environment(prefix)
    local = history.local.sources(history.tree.commit, installed.python or RUNNING).paths
    built = {history.name, *filter(local.get, local)}
    from_files = (name for name, path in installed.local.items() if path.endswith(ARCHIVES))
    pins = {name: version for name, version in installed.pins.items() if name not in built}
    for distribution in distributions_named(prefix, {*_unpublished(history, pins), *from_files} - built):
        pins |= repacked(distribution, Cache())
    itself = (name for name, path in installed.local.items() if Path(path).resolve() == history.tree.folder)
    lost = sorted(installed.local.keys() - {*built, *pins, *itself})
    skipped = tuple(f"{name} could not be copied" for name in lost)
    return installed_snapshot(
        history.session, history.shown(prefix), replace(installed, pins=pins, skipped=skipped)
    )


def _as_recorded(history: History, green: GreenRecord) -> Snapshot:
    """Return the last green run's environment.

    Its nightly builds are gone, so the release before each stands in. A run tells if that will do.
    """
    session, pins = history.session, dict(green.pins)
    for name in _unpublished(history, pins):
        if release := release_up_to(session.world.catalog.releases(name), pins[name]):
            pins[name] = release.version
            session.journal.note(
                f"For the last green run, {name} {release.version} stands in for {green.pins[name]}."
            )
    return installed_snapshot(session, "the last green run", Pinned(pins, python=green.python))


def _unpublished(history: History, pins: Pins) -> Iterator[str]:
    """The packages of which no index would supply this very build."""
    world, versions = history.session.world, from_index(pins)
    for name, releases in world.catalog.read_all(versions).items():
        release, wanted = find_release(releases, versions[name]), as_version(versions[name])
        built = release and as_built({name: release.version}, world.indexes)[name]
        if not built or (wanted and wanted.local and as_version(built) != wanted):
            yield name


def _default_python(history: History) -> str:
    """Return the Python that the project names or has an environment of, else one that suits its lock."""
    session, tree = history.session, history.tree
    # Git often ignores .python-version.
    stated = [stated_python(files_on_disk(folder)) for folder in folders_around(tree)]
    own = (prefix for prefix in local_environments(tree) if prefix.is_relative_to(tree.root))
    stated += (read_environment(prefix).python for prefix in own if is_ordinary(prefix))
    for python in filter(None, stated):
        if history.can_use(python):
            return python
        session.journal.note(f"The project uses Python {python}, which was not found.")
    needed = {*history.required, *map(name_of, history.needs(tree.commit, RUNNING).requirements)}
    locked = {
        name: at for name, at in from_index(history.locked(tree.commit, RUNNING)).items() if name in needed
    }
    pages = session.world.catalog.recent_all({name: [version] for name, version in locked.items()})
    releases = filter(None, (find_release(pages[name], version) for name, version in locked.items()))
    return choose_pythons(session, list(releases), allowed=history.requires_python)[0]


def _commit_named(history: History, text: str) -> str:
    # Our repository's HEAD is the working tree.
    own = text.replace("HEAD", history.tree.head or "", 1) if text.startswith("HEAD") else text
    if sha := history.repository.resolve(own) or history.repository.resolve(f"v{own}"):
        return sha
    raise InputError(
        f"{history.name} has no tag, branch or commit named {text}.",
        SHALLOW
        if history.shallow
        else "An end may also be a date, a pinned file, an environment's folder, or python3.X.",
    )
