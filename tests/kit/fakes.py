"""An index, git, a machine and a clock in memory, on which the whole story runs in milliseconds.

    world = FakeWorld()
    world.release("acme", "1.0", "VALUE = 1")
    world.commit("acme", "culprit", "VALUE = 2")
    world.release("acme", "1.1")
    result = world.search("import acme; assert acme.VALUE == 1", package="acme")

A package is its `module` and any further `modules`, whose source really runs: see `kit.process`.
"""

import functools
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.cases.case import Case
from firstbad.cases.settings import Settings, parse_options
from firstbad.driver.session import open_session
from firstbad.driver.story import investigate
from firstbad.envs.installed import Contents, blob_hash
from firstbad.envs.recipe import Commit, Overlay, Reason, Release, Untestable
from firstbad.errors import InputError, UnreachableError
from firstbad.git.checkouts import Checkout
from firstbad.index.config import Indexes
from firstbad.index.releases import File, Published
from firstbad.index.wheels import LISTING
from firstbad.observe.world import World
from firstbad.probe.machine import Description
from firstbad.probe.workdir import Workdir
from firstbad.versions.moments import shifted
from firstbad.versions.requirements import exact_version, name_of
from kit.fakegit import Build, FakeRepository
from kit.process import Process

TODAY = "2025-06-01T00:00:00Z"
UNBUILDABLE = "# does not build"
_SCRIPT = "case.py"
_requirement = functools.cache(Requirement)


@dataclass
class FakeWorld:
    pythons: tuple[str, ...] = ("3.11",)
    seed: int = 0
    seconds: float = 0.1  # that a run claims to have taken
    traces: bool = True  # else a traced run brings back no trace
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

    def commit(self, package, sha, module=None, requires=None, parents=None, on_main=None, **more) -> str:
        """On `main`, unless other `parents` are given. `more` is for its `Build`.

        What is left out is as in the first parent.
        """
        history = self.histories.setdefault(package, FakeRepository(package))
        if on_main is None:
            on_main = parents is None or history.refs.get("main") in parents[:1]
        parents = tuple(filter(None, [history.refs.get("main")]) if parents is None else parents)
        last = history.commits[parents[0]] if parents else Build(package, "", (), "", "")
        self.clock = shifted(self.clock, minutes=1)
        module, requires = (
            last.module if module is None else module,
            last.requires if requires is None else requires,
        )
        history.commits[sha] = replace(
            last, module=module, requires=tuple(requires), date=self.clock, stamp=sha, parents=parents, **more
        )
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
            b.files
            for releases in self.world.published.values()
            for r, b in releases.values()
            if r is release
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


@dataclass(frozen=True)
class FakeMachine:
    world: FakeWorld

    def describe(self):
        return Description("a fake", self.world.pythons, 1, "fake")

    def resolve(self, recipe, sharing):
        """Held pins if they fit, else the newest of their day; a choice that is ruled out is made again."""
        source = recipe.source.template if isinstance(recipe.source, Overlay) else recipe.source
        own = self._build(recipe.package, source) if source else None
        asked = [(None, line) for line in recipe.requirements]
        asked += [(recipe.package, line) for line in own.requires] if own and not recipe.no_deps else []
        for name, commit in recipe.others.items():
            asked += [(name, line) for line in self._build(name, commit).requires]
        pins = {}
        for _ in range(20):
            needs = asked + [
                (name, line)
                for name, version in pins.items()
                for line in self._released(name, version).requires
            ]
            names = {name_of(line) for _, line in needs} - {recipe.package, *recipe.others}
            bounds = [*(line for _, line in needs), *recipe.constraints]
            lines = {name: [line for line in bounds if name_of(line) == name] for name in names}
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
        files = {path: blob_hash(data) for path, data in self._own_files(recipe).items()}
        return Contents(files, (("Source", f"https://github.com/fake/{recipe.package}"),))

    def read(self, recipe, sharing, paths):
        files = self._own_files(recipe)
        return {path: files[path] for path in paths if path in files}

    def run(self, probe):
        files = self._installed(probe.recipe)
        probe = replace(probe, preload=probe.preload if probe.recipe.pins else ())
        self.world.probes.append(probe)
        process = Process(probe, files, self._own_files(probe.recipe), self.world.chance_for(files))
        run = process.run(self.world.seconds)
        return run if self.world.traces else replace(run, trace=(), executed={})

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
        if UNBUILDABLE in build.module + build.besides.get("pyproject.toml", ""):
            raise Untestable(f"{Reason.NO_BUILD}: no compiler")
        return build

    def _files(self, package, source) -> dict[str, bytes]:
        if isinstance(source, Overlay):
            return _laid(source, self._files(package, source.template))
        return self._build(package, source).files

    def _own_files(self, recipe) -> dict[str, bytes]:
        files = self._files(recipe.package, recipe.source) if recipe.source else {}
        return _laid(recipe.put_back, files) if recipe.put_back else files

    def _installed(self, recipe) -> Mapping[str, bytes]:
        files = self._own_files(recipe)
        for name, commit in recipe.others.items():
            files = self._files(name, commit) | files
        for name, version in recipe.pins.items():
            files = self._released(name, version).files | files
        for patch in recipe.patched.values():
            files = _laid(patch, files)
        return files


def _laid(laid, files) -> dict[str, bytes]:
    files = files | {path: laid.blobs.get(blob) for path, blob in laid.files.items()}
    return {path: data for path, data in files.items() if data is not None}
