"""Where in its tree a project's installed code comes from."""

import posixpath
import re
from collections.abc import Callable, Iterable

from firstbad.envs.installed import Contents
from firstbad.envs.recipe import Commit, Recipe
from firstbad.git.layout import learn_layout
from firstbad.git.repository import Tree
from firstbad.project.worktree import WorkingTree
from firstbad.versions.requirements import name_of

_TESTS = re.compile(r"tests?|(unit|integration)_?tests?|(conftest|tests?|run_?tests?|test_.*|.*_test)\.py")
_NOT_CODE = {"setup.py", "noxfile.py", "docs", "doc", "testing"}


def installed_code(
    tree: WorkingTree, blobs: Tree, recipe: Recipe, contents: Callable[[Recipe], Contents], *, built: bool
) -> set[str]:
    """The top-level packages and modules of the project and of the local packages in its commit, as paths."""
    assert isinstance(recipe.source, Commit)
    code, rest = set[str](), dict(blobs)

    def found_in(installed: Recipe, files: Tree) -> set[str]:
        return {
            prefix + top for top, prefix in learn_layout(contents(installed).files, files).prefixes.items()
        }

    required = set(map(name_of, recipe.source.requires))
    for name, member in recipe.source.members.items():
        prefix = posixpath.relpath(f"/{member.subdirectory}", f"/{tree.subdirectory}") + "/"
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
    return {root + top for top in importable if not _TESTS.fullmatch(top)}
