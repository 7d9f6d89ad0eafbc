"""An index, git, a machine and a clock in memory, on which the whole story runs in milliseconds.

    world = FakeWorld()
    world.release("acme", "1.0", "VALUE = 1")
    world.commit("acme", "culprit", "VALUE = 2")
    world.release("acme", "1.1")
    result = world.search("import acme; assert acme.VALUE == 1", package="acme")

A package is one module, whose source really runs. Besides the builtins, it and the script see `probe` (the
`Probe` being run) and `chance` (a seeded generator). `raise Hang` stands for running out of time.
"""

import builtins
import functools
import random
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType, SimpleNamespace

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.cases.case import Case
from firstbad.cases.settings import Settings, parse_options
from firstbad.driver.session import open_session
from firstbad.driver.story import investigate
from firstbad.envs.installed import Contents, blob_hash
from firstbad.envs.recipe import NO_BUILD, Commit, Laid, Release, Untestable
from firstbad.errors import InputError, UnreachableError
from firstbad.git.checkouts import Checkout
from firstbad.git.repository import FileChange, Repository
from firstbad.index.config import Indexes
from firstbad.index.releases import File, Published
from firstbad.index.wheels import LISTING
from firstbad.observe.world import World
from firstbad.probe.machine import Description
from firstbad.probe.request import Raised, Run
from firstbad.probe.workdir import Workdir
from firstbad.versions.moments import shifted
from firstbad.versions.requirements import exact_version, name_of

TODAY = "2025-06-01T00:00:00Z"
UNBUILDABLE = "# does not build"
_SCRIPT = "case.py"
_compiled = functools.cache(lambda source, path: compile(source, path, "exec"))
_requirement = functools.cache(Requirement)


class Hang(BaseException):
    pass


@dataclass(frozen=True)
class Build:
    """A release or a commit."""

    package: str
    module: str
    requires: tuple[str, ...]
    date: str
    stamp: str  # so that no two have the same files
    parents: tuple[str, ...] = ()

    @property
    def files(self) -> dict[str, bytes]:
        top = self.package.replace("-", "_")
        return {f"{top}/__init__.py": self.module.encode(), f"{top}/stamp.txt": self.stamp.encode()}


@dataclass
class FakeWorld:
    pythons: tuple[str, ...] = ("3.11",)
    seed: int = 0
    seconds: float = 0.1  # that a run claims to have taken
    checkout: str | None = None  # the project that the working folder is of
    probes: list = field(default_factory=list)  # all that were run

    def __post_init__(self):
        self.generators: dict[str, random.Random] = {}
        self.clock = "2023-01-01T12:00:00Z"
        self.published: dict[str, dict[str, tuple[Published, Build]]] = {}
        self.histories: dict[str, FakeRepository] = {}
        self.records = FakeRecords()

    def chance_for(self, files) -> random.Random:
        """One for each set of installed files, so that runs side by side draw the same in any order."""
        seed = f"{self.seed} {sorted(files.items())}"
        return self.generators.setdefault(seed, random.Random(seed))

    def commit(self, package, sha, module=None, requires=None, parents=None) -> str:
        """On `main`, unless `parents` are given. What is left out is as in the first parent."""
        history = self.histories.setdefault(package, FakeRepository(package))
        on_main = parents is None or history.refs.get("main") in parents[:1]
        parents = tuple(filter(None, [history.refs.get("main")]) if parents is None else parents)
        last = history.commits[parents[0]] if parents else Build(package, "", (), "", "")
        self.clock = shifted(self.clock, minutes=1)
        module, requires = (
            last.module if module is None else module,
            last.requires if requires is None else requires,
        )
        history.commits[sha] = Build(package, module, tuple(requires), self.clock, sha, parents)
        if on_main:
            history.refs |= {"main": sha, "HEAD": sha}
        return sha

    def release(self, package, version, module=None, requires=None, *, at=None, tag=True, **file) -> None:
        """Of the commit `at` (by default the newest), if there are commits. `file` is for its `File`."""
        self.clock = shifted(self.clock, days=7)
        build = Build(package, "", (), "", version)
        if history := self.histories.get(package):
            build = history.commits[at := at or history.refs["main"]]
            history.refs |= {f"v{version}": at} if tag else {}
        build = replace(build, module=build.module if module is None else module)
        build = replace(build, requires=build.requires if requires is None else tuple(requires))
        wheel = File(
            **{"name": f"{package}-{version}-py3-none-any.whl", "uploaded": self.clock}
            | {"url": f"{package}/{version}"}
            | file
        )
        self.published.setdefault(package, {})[version] = Published(version, (wheel,)), build

    def case(self, source, **options) -> Case:
        given = parse_options(options, "--{}")
        settings = Settings(**given)
        return Case(
            "case", Path.cwd(), settings, _SCRIPT, source, dependencies=settings.with_, overrides=given
        )

    def world(self, case) -> World:
        workdir = Workdir({_SCRIPT: case.source.encode()}, frozenset(), {}, {}, ())
        return World(
            indexes=Indexes(),
            catalog=FakeCatalog(self),
            wheels=FakeWheels(self),
            repositories=FakeRepositories(self),
            machine=FakeMachine(self),
            records=self.records,
            workdir=workdir,
            downloaded=lambda name, version, python: False,
            now=lambda: TODAY,
        )

    def session(self, source, listener=lambda event: None, **options):
        case = self.case(source, **options)
        return open_session(case, self.world(case), listener)

    def search(self, source, stored=None, **options):
        with self.session(source, **options) as session:
            result = investigate(session, stored)
            session.runner.finish()
        return result


class FakeRecords(dict):
    def get(self, kind, key, shape, *, max_age=None):
        return super().get((kind, key))

    def put(self, kind, key, value):
        self[kind, key] = value

    def delete(self, kind, key):
        self.pop((kind, key), None)


@dataclass(frozen=True)
class FakeCatalog:
    world: FakeWorld

    def releases(self, package):
        listed = self.world.published.get(package, {})
        return [listed[version][0] for version in sorted(listed, key=Version)]

    def recent(self, package, needed):
        return self.releases(package)

    def recent_all(self, needed):
        return self.read_all(needed)

    def require(self, package):
        if package not in self.world.published:
            raise InputError(f"No index has a package named {package}.")
        return self.releases(package)

    def read_all(self, packages):
        return {package: self.releases(package) for package in packages}


@dataclass(frozen=True)
class FakeWheels:
    world: FakeWorld

    def read(self, release, paths):
        (files,) = (
            b.files for each in self.world.published.values() for r, b in each.values() if r is release
        )
        return {
            path: "\n".join(files).encode() if path == LISTING else files.get(path, b"") for path in paths
        }


@dataclass(frozen=True)
class FakeRepositories:
    world: FakeWorld

    def open(self, repo):
        name = self.world.checkout if repo == str(Path.cwd()) else repo.rpartition("/")[2]
        if name not in self.world.histories:
            raise UnreachableError(f"The repository ({repo}) is out of reach.")
        return self.world.histories[name]

    def fetch(self, commit):
        pass

    def checkout(self):
        name = self.world.checkout
        return name and Checkout(name, Path.cwd(), frozenset({name}))


class FakeRepository(Repository):
    def __init__(self, package):
        self.commits: dict[str, Build] = {}  # oldest first
        self.refs: dict[str, str] = {}
        self.git = _Git(
            path=Path(package), partial=False, address=None, maybe=lambda *_: None, fetch_blobs=list
        )

    def resolve(self, ref):
        return ref if ref in self.commits else self.refs.get(ref)

    def is_branch(self, ref):
        return ref in ("main", "HEAD")

    def tags(self):
        return {name: sha for name, sha in self.refs.items() if not self.is_branch(name)}

    def date(self, sha):
        return self.commits[sha].date

    def tree(self, sha):
        return {path: blob_hash(data) for path, data in self.commits[sha].files.items()}

    def blobs(self, wanted):
        every = {blob_hash(data): data for build in self.commits.values() for data in build.files.values()}
        return {name: every[name] for name in wanted}

    def describe(self, shas):
        return {}

    def is_ancestor(self, older, newer):
        return older in self._ancestors([newer])

    def merge_bases(self, one, other):
        common = self._ancestors([one]) & self._ancestors([other])
        return sorted(common - self._ancestors(p for sha in common for p in self.commits[sha].parents))

    def first_parents(self, sha):
        return [sha, *(self.first_parents(parents[0]) if (parents := self.commits[sha].parents) else ())]

    def graph(self, tip, floor):
        inside = self._ancestors([tip]) - self._ancestors(floor)
        return {sha: build.parents for sha, build in self.commits.items() if sha in inside}

    def changes(self, *revisions, merges=False) -> Iterable[tuple[str, list[FileChange]]]:
        return ()

    def diffs(self, *revisions, paths):
        return ()

    def origin(self, sha, graph):
        return None

    def picked_from(self, sha, mainline):
        return None

    def _ancestors(self, shas):
        found = set(shas)
        for sha in reversed(self.commits):
            found.update(self.commits[sha].parents if sha in found else ())
        return found


class _Git(SimpleNamespace):
    def __call__(self, *arguments, lines=None):
        return ""


@dataclass(frozen=True)
class FakeMachine:
    world: FakeWorld

    def describe(self):
        return Description("a fake", self.world.pythons, 1, "fake")

    def resolve(self, recipe, sharing):
        """Held pins if they fit, else the newest of their day; a choice that is ruled out is made again."""
        own = self._build(recipe.package, recipe.source) if recipe.source else None
        asked = [(None, line) for line in recipe.requirements]
        asked += [(recipe.package, line) for line in own.requires] if own and not recipe.no_deps else []
        pins = {}
        for _ in range(20):
            needs = asked + [
                (name, line)
                for name, version in pins.items()
                for line in self._released(name, version).requires
            ]
            names = {name_of(line) for _, line in needs} - {recipe.package}
            lines = {name: [line for _, line in needs if name_of(line) == name] for name in names}
            pins, last = {name: self._chosen(name, lines[name], recipe) for name in sorted(names)}, pins
            if pins == last:
                above = {
                    name: tuple(by for by, line in needs if by and name_of(line) == name) for name in pins
                }
                return replace(
                    recipe,
                    pins=(recipe.pins if recipe.keep_pins else {}) | pins,
                    required_by=above,
                    exact=True,
                )
        raise Untestable("does not resolve")

    def install(self, recipe, sharing):
        self._installed(recipe)

    def contents(self, recipe, sharing):
        files = {path: blob_hash(data) for path, data in self._files(recipe.package, recipe.source).items()}
        return Contents(files, (("Source", f"https://github.com/fake/{recipe.package}"),))

    def read(self, recipe, sharing, paths):
        files = self._files(recipe.package, recipe.source)
        return {path: files[path] for path in paths if path in files}

    def run(self, probe):
        files = self._installed(probe.recipe)
        probe = replace(probe, preload=probe.preload if probe.recipe.pins else ())
        self.world.probes.append(probe)
        printed, modules = [], {}

        def load(name, *rest):
            path = f"{name}/__init__.py"
            if path not in files:
                return builtins.__import__(name, *rest) if name in _STANDARD else _missing(name)
            if name not in modules:
                modules[name] = ModuleType(name)
                vars(modules[name])["__builtins__"] = names
                exec(_compiled(files[path], path), vars(modules[name]))
            return modules[name]

        names = vars(builtins) | {
            "__import__": load,
            "probe": probe,
            "chance": self.world.chance_for(files),
            "Hang": Hang,
        }
        names["print"] = lambda *words: printed.append(" ".join(map(str, words)) + "\n")
        run = Run(seconds=self.world.seconds, forked=bool(probe.preload))
        try:
            exec(_compiled(probe.workdir.files[probe.script], _SCRIPT), {"__builtins__": names})
        except Hang:
            run = replace(run, code=-9, timed_out=True, seconds=probe.timeout)
        except SystemExit as leaving:
            run = replace(run, code=leaving.code or 0)
        except Exception as error:
            run = replace(run, code=1, raised=_raised(error))
        own = f"{probe.recipe.package}/__init__.py"
        return replace(
            run,
            output="".join(printed),
            printed="".join(printed) if probe.keep_printed else "",
            imported=(own,) if probe.recipe.package in modules else (),
            dependencies=tuple(name for name in modules if name != probe.recipe.package),
        )

    def close(self):
        pass

    def _chosen(self, name, lines, recipe):
        releases = FakeCatalog(self.world).releases(name)
        fitting = [
            release
            for release in releases
            if release.fit(recipe.python)
            and all(release.number in _requirement(line).specifier for line in lines)
        ]
        timely = [
            r.version
            for r in fitting
            if any(map(exact_version, lines)) or r.uploaded <= (recipe.as_of or TODAY)
        ]
        if not timely:
            raise Untestable(f"does not resolve: no {' and '.join(lines)}")
        return recipe.pins[name] if recipe.pins.get(name) in timely else timely[-1]

    def _released(self, name, version):
        return self.world.published[name][version][1]

    def _build(self, package, source):
        if isinstance(source, Release):
            return self._released(package, source.version)
        assert isinstance(source, Commit)
        build = self.world.histories[package].commits[source.sha]
        if UNBUILDABLE in build.module:
            raise Untestable(f"{NO_BUILD}: no compiler")
        return build

    def _files(self, package, source) -> dict[str, bytes]:
        if not isinstance(source, Laid):
            return self._build(package, source).files
        files = self._files(package, source.template) | {
            path: source.blobs.get(b) for path, b in source.files.items()
        }
        return {path: data for path, data in files.items() if data is not None}

    def _installed(self, recipe) -> Mapping[str, bytes]:
        files = self._files(recipe.package, recipe.source) if recipe.source else {}
        if back := recipe.put_back:
            files = files | {path: back.blobs[name] for path, name in back.files.items() if name}
        for name, version in recipe.pins.items():
            files = self._released(name, version).files | files
        return files


_STANDARD = ("os", "sys", "math")


def _missing(name):
    raise ModuleNotFoundError(f"No module named {name!r}")


def _raised(error):
    frames = [
        (f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)
    ]
    frames = [frame for frame in frames if frame[0] != __file__] or [(_SCRIPT, error.lineno, "<module>")]
    return Raised(
        kinds=tuple(kind.__name__ for kind in type(error).__mro__),
        message=str(error),
        lines=tuple(line for file, line, _ in frames if file == _SCRIPT),
        in_script=frames[-1][0] == _SCRIPT,
        in_import=isinstance(error, ImportError)
        or any(f != _SCRIPT and name == "<module>" for f, _, name in frames),
    )
