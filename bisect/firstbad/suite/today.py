"""Today's tests without today's code: the working folder that every probe of a suite gets a copy of."""

import itertools
import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from firstbad.envs.installed import Contents
from firstbad.envs.recipe import Commit, Recipe
from firstbad.git.layout import learn_layout
from firstbad.git.repository import Tree
from firstbad.project.worktree import WorkingTree
from firstbad.versions.requirements import name_of

PROJECT, SCRIPT = "project", "firstbad_launcher.py"
REPORT, RUNNING, PROGRESS = "junit.xml", "running", "progress"  # the launcher writes them

_TEST = re.compile(r"tests?|(unit|integration)_?tests?|(conftest|tests|test_.*|.*_test)\.py")
_FOR_READING = re.compile(r"docs?|\.github|.*\.(md|rst)")
_NOT_CODE = {"setup.py", "noxfile.py", "docs", "doc", "testing"}
# pytest names a test's module by these files, and with --import-mode=importlib it runs them too.
_STAND_IN = "import importlib, sys\ndel sys.modules[__name__]\nimportlib.import_module(__name__)\n"


@dataclass(frozen=True)
class Selection:
    """Which tests a run has. With nothing in `only`, it has all that pytest's arguments choose."""

    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Today:
    folder: Path
    start: str  # where pytest starts, from the project's folder
    arguments: tuple[str, ...]
    paths: tuple[str, ...]  # all the project's files, by which ids are read
    inside: dict[str, str]  # test modules within the package -> the folder that holds each

    def script(self, selection: Selection, seconds: float) -> str:
        """`seconds` is how long one test may take."""
        only, without = sorted(selection.only), sorted(selection.without)
        given = self.start, list(self.arguments), only, without, self.inside, seconds
        return f"{Path(__file__).with_name('launcher.py').read_text('utf-8')}\n\nlaunch{given!a}\n"


def copy_tests(
    tree: WorkingTree, code: Collection[str], folder: Path, start: Path, arguments: Sequence[str]
) -> Today:
    """Copy the project into `folder`, but for its `code`: the paths of its top-level packages and modules."""
    inside, target = {}, folder / PROJECT
    for path in tree.paths:
        own = next((each for each in code if f"{path}/".startswith(f"{each}/")), None)
        if own:
            root, parts = (
                posixpath.dirname(own),
                path.removeprefix(posixpath.dirname(own)).strip("/").split("/"),
            )
            above = list(itertools.takewhile(lambda part: not _TEST.fullmatch(part), parts))
            if above == parts:
                continue
            if above:
                module = ".".join(parts[: len(above) + 1]).removesuffix(".py")
                inside[module] = posixpath.join(root, *above)
            for depth in range(1, len(above) + 1):
                if (tree.folder / (init := Path(root, *above[:depth], "__init__.py"))).exists():
                    (target / init).parent.mkdir(parents=True, exist_ok=True)
                    (target / init).write_text(_STAND_IN)
        _copy(tree.folder / path, target / path)
    relative = start.relative_to(tree.folder)
    (target / relative).mkdir(parents=True, exist_ok=True)
    moved = tuple(_within(argument, tree.folder, start) for argument in arguments)
    return Today(folder, relative.as_posix(), moved, tree.paths, inside)


def is_inert(path: str) -> bool:
    """Whether an old version of the file can have no part in a run: it is a test's, or only for reading."""
    parts = path.split("/")
    return any(map(_TEST.fullmatch, parts)) or bool(_FOR_READING.fullmatch(parts[0]))


def installed_code(
    tree: WorkingTree, blobs: Tree, recipe: Recipe, contents: Callable[[Recipe], Contents], *, built: bool
) -> set[str]:
    """The top-level packages and modules of the project and of the local packages within it, as paths."""
    assert isinstance(recipe.source, Commit)
    code, rest = set[str](), dict(blobs)

    def found_in(installed: Recipe, files: Tree) -> set[str]:
        return {
            prefix + top for top, prefix in learn_layout(contents(installed).files, files).prefixes.items()
        }

    required = set(map(name_of, recipe.source.requires))
    for name, member in recipe.source.members.items():
        prefix = posixpath.relpath(f"/{member.subdirectory}", f"/{tree.subdirectory}") + "/"
        if not prefix.startswith("../"):
            files = {path: rest.pop(path) for path in list(rest) if path.startswith(prefix)}
            if name in required:
                code |= found_in(Recipe(recipe.python, recipe.indexes, (), name, member, exact=True), files)
            else:  # it is not built just to ask
                code |= {prefix + top for top in code_of_a_tree(path.removeprefix(prefix) for path in files)}
    rest = {path: blob for path, blob in rest.items() if not path.startswith("../")}
    own = (path for path in tree.paths if path in rest or path not in blobs)
    return code | ((found_in(recipe, rest) if built else None) or code_of_a_tree(own))


def code_of_a_tree(paths: Iterable[str]) -> set[str]:
    """What counts as the code of a project that is not built: all that can be imported, but for tests."""
    modules = [path for path in paths if path.endswith(".py")]
    roots = (f"{name}/" for name in ("src", "lib", "python") if f"{name}/__init__.py" not in modules)
    root = next((root for root in roots if any(path.startswith(root) for path in modules)), "")
    tops = {path.removeprefix(root).partition("/")[0] for path in modules if path.startswith(root)}
    importable = (top for top in tops - _NOT_CODE if top.removesuffix(".py").isidentifier())
    return {root + top for top in importable if not _TEST.fullmatch(top)}


def _copy(source: Path, target: Path) -> None:
    """What a link points to is copied, so that no test can write through it."""
    for file in _files(source, frozenset()):
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _files(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != ".git":
        real = path.resolve()
        if real not in above and not path.parent.resolve().is_relative_to(real):
            for child in path.iterdir():
                yield from _files(child, above | {real})


def _within(argument: str, project: Path, start: Path) -> str:
    """An absolute path into the project would run, and write to, the user's own files."""
    back = posixpath.relpath(project, start)
    return re.sub(rf"(^|=){re.escape(str(project))}(?=/|$)", lambda found: found[1] + back, argument)
