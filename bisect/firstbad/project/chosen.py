"""What a project's tests need beyond the lists that are named for them."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from firstbad.cases.case import parse_source
from firstbad.cases.imports import Import, likely_packages
from firstbad.errors import InputError
from firstbad.pinned.entries import NAME
from firstbad.project.declared import Declared
from firstbad.project.files import Files
from firstbad.project.lines import REQUIREMENTS_FILE, Listed
from firstbad.project.needs import Chosen, Needs
from firstbad.versions.requirements import name_of

TEST_CODE = re.compile(r"(.*/)?(tests?/.*|test_[^/]*|[^/]*_test|tests?|conftest)\.py")
_NOT_THE_SUITE = re.compile(r"(docs?|examples?|bench\w*|scripts)/")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +(\w+)|import +(.+))")
_WORKFLOW = re.compile(r"\.github/workflows/.*\.ya?ml|\.gitlab-ci\.yml|\.travis\.yml")
_INSTALLS = re.compile(r"\b(?:uv|pdm|poetry|pip3?) +(?:sync|install|run|pip)\b.*")
_RUNS_TESTS = re.compile(r"\b(pytest|unittest)\b")


def check_chosen(chosen: Chosen, declared: Declared) -> Chosen:
    """Return what the user chose, if the project has it. Only a build tells all the extras of a setup.py."""
    extras = [*declared.extras, *(chosen.extras if declared.by_setup_py and not declared.extras else ())]
    groups = [name for name in declared.groups if declared.group(name)]
    for kind, names, known in (("extra", chosen.extras, extras), ("group", chosen.groups, groups)):
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"The project has no {kind} named {unknown[0]}.",
                f"Its {kind}s are: {', '.join(sorted(known))}." if known else f"Leave out --{kind}.",
            )
    return chosen


def implied(files: Files, declared: Declared, needs: Needs) -> Chosen:
    """What the project's own test jobs install, and whatever it lists that its tests import."""
    chosen = _installed_by(_test_commands(files, declared), declared)
    have = {*map(name_of, needs.requirements), *_named(declared.dependencies, files), declared.name}
    tests = (path for path in files.paths if TEST_CODE.fullmatch(path) and not _NOT_THE_SUITE.match(path))
    lists = Lists(files, declared)
    own = own_modules(files)

    @functools.cache
    def is_lacking(module: str) -> bool:
        return module not in own and have.isdisjoint(packages_for(module)) and bool(lists.providing(module))

    # Parsing every file of a large suite would take seconds.
    doubtful = (path for path in tests if any(map(is_lacking, _words_of_imports(_source(path, files)))))
    for module in sorted(filter(is_lacking, imported_by(doubtful, files))):
        chosen |= lists.providing(module)
    return chosen


class Lists:
    """All of a project's lists of requirements."""

    def __init__(self, files: Files, declared: Declared) -> None:
        self._extras = {name: _named(lines, files) for name, lines in declared.extras.items()}
        includes = [f"-r {path}" for path in sorted(files.paths) if REQUIREMENTS_FILE.fullmatch(path)]
        lists = [declared.dependencies, *declared.groups.values(), declared.tox.deps, includes]
        self._others = _named((line for lines in lists for line in lines), files)

    def providing(self, module: str) -> Chosen:
        """The smallest extra that has the module's package or its name, or else the line that lists it."""
        packages = packages_for(module)
        extras = [name for name, lines in self._extras.items() if packages & lines.keys()]
        if extras:
            return Chosen(extras=(min(extras, key=lambda name: len(self._extras[name])),))
        if lines := [line for name, line in self._others.items() if name in packages]:
            return Chosen(requirements=(lines[0],))
        return Chosen(extras=tuple(self._extras.keys() & {canonicalize_name(module)}))


def packages_for(module: str) -> set[str]:
    """The names that a package with this top-level module is likely to have."""
    names = {*likely_packages(Import(module)), canonicalize_name(module)}
    return {spelling.format(name) for name in names for spelling in ("{}", "py{}", "python-{}", "django-{}")}


def imported_by(paths: Iterable[str], files: Files) -> set[str]:
    """The top-level modules that these files cannot do without."""
    trees = filter(None, (parse_source(_source(path, files)) for path in paths))
    return {module.partition(".")[0] for tree in trees for module in _imports(tree)}


def own_modules(files: Files) -> set[str]:
    """Every name under which a file or a folder of the project might be imported."""
    modules = (path.removesuffix(".py") for path in files.paths if path.endswith(".py"))
    packages = {path.rpartition("/")[0] for path in files.paths if path.endswith("/__init__.py")}
    found = set()
    for parts in (module.split("/") for module in modules):
        found |= {part for n, part in enumerate(parts) if "/".join(parts[:n]) not in packages}
    return found


def _source(path: str, files: Files) -> str:
    try:
        return files.text(path)
    except InputError:  # tests have files that are broken on purpose
        return ""


def _words_of_imports(source: str) -> list[str]:
    return re.findall(r"\w+", " ".join(map("".join, _IMPORT.findall(source))))


def _imports(tree: ast.AST) -> Iterator[str]:
    waiting = [tree]
    while waiting:
        match node := waiting.pop():
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(module), _, 0):
                yield module
            case ast.Try(handlers=[_, *_]) | ast.If() | ast.expr():
                continue
            case _:
                waiting += ast.iter_child_nodes(node)


def _named(lines: Iterable[str], files: Files) -> dict[str, str]:
    """The first requirement of each package."""
    listed = Listed().add(lines, "", files).requirements
    return {canonicalize_name(line.name): str(line) for line in reversed(listed)}


def _test_commands(files: Files, declared: Declared) -> list[str]:
    """Return tox's test commands, or else those of the CI jobs that run the tests."""
    if any(map(_RUNS_TESTS.search, declared.tox.commands)):
        return declared.tox.commands
    workflows = (_source(path, files) for path in sorted(files.paths) if _WORKFLOW.fullmatch(path))
    jobs = (job for text in workflows for job in re.split(r"(?m)^  [\w-]+:\s*$", text))
    return next((job.split("\n") for job in jobs if _RUNS_TESTS.search(job)), [])


def _installed_by(commands: Iterable[str], declared: Declared) -> Chosen:
    text = "\n".join(found[0] for line in commands if (found := _INSTALLS.search(line.partition("#")[0])))

    def named(option: str) -> list[str]:
        values = re.findall(rf"""(?:{option})["']?([\w:,.-]+)""", text)
        return [canonicalize_name(name) for value in values for name in re.findall(NAME, value)]

    groups = named(r"--group[ =]|--with[ =]|-G ?")
    extras = [*named(r"--extras?[ =]|-E ?|\.\["), *groups]  # PDM calls both groups
    return Chosen(
        tuple(name for name in declared.extras if name in extras or re.search("--all-extras|:all", text)),
        tuple(name for name in declared.groups if name in groups),
    )
