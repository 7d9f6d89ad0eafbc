"""Red tests for which no history has an answer: they lack something here, or fail unlike in their report."""

import functools
import re
import sys
from collections.abc import Iterable, Iterator

from firstbad.groups import Group, Kind
from firstbad.observe.observation import Candidate
from firstbad.outcome import Outcome, Status
from firstbad.probe.signature import Signature, denoise
from firstbad.project.chosen import TEST_CODE, Lists, imported_by, packages_for
from firstbad.project.local import files_in
from firstbad.suite.ends import of_its_day
from firstbad.suite.history import History
from firstbad.suite.junit import Report
from firstbad.suite.red import BadEnd, Red
from firstbad.suite.today import Selection

_NO_MODULE = re.compile(r"(?:ModuleNotFound|Import)Error: No module named '?(\w+)(?:'|$)")
_NO_SETTINGS = re.compile(r"ImproperlyConfigured: .*settings are not configured")
_SETS_SETTINGS = re.compile(r"DJANGO_SETTINGS_MODULE|settings\.configure\(|--ds\b")
_CONFIGURATION = ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")
# Where one of these is missing, an older Python had it, or came with it.
_ONCE_THERE = {"pkg_resources", "setuptools", "distutils", "imp", "asyncore", "asynchat", "smtpd", "lib2to3"}
_ONCE_THERE |= {"cgi", "cgitb", "imghdr", "sndhdr", "pipes", "telnetlib", "crypt", "audioop", "aifc", "chunk"}
_ONCE_THERE |= {"nntplib", "uu", "xdrlib", "sunau", "mailcap", "parser", "symbol", "formatter", "binhex"}


def screened(
    history: History, end: BadEnd, good: Candidate | None, failing: Iterable[Red | Group], report: Report
) -> Iterator[Red | Group]:
    """Yield the failing tests, with a group in place of each that is not worth a search."""
    lacking, said = _MissingSetup(history, end, good), dict[str, str | None]()
    for found in failing:
        if isinstance(found, Group):
            yield found
            continue
        test, error = found.criterion.test, found.criterion.error
        if test in report and not same_error(reported := denoise(report[test].error), error):
            note = (
                f"It fails here too, but not as in the report ({reported}), so it was not searched. "
                "Give the report's environment with --bad, and its variables with --env."
            )
            yield Group((test,), Status.NOT_REPRODUCED, Kind.NOT_REPRODUCED, notes=(note,), error=error)
            continue
        if error not in said:
            said[error] = lacking.sentence(found)
        if sentence := said[error]:
            yield Group((test,), Status.INCONCLUSIVE, Kind.ENVIRONMENT, notes=(sentence,), error=error)
        else:
            yield found


def same_error(reported: str, seen: str) -> bool:
    """Tell whether a reported error can be the one that was seen.

    An assertion shows values, which may differ from run to run, and a report may tell no error at all.
    """
    is_assertion = [error.startswith(("assert", "AssertionError")) for error in (reported, seen)]
    names_an_error = is_assertion[0] or re.match(r"[\w.]+(: |$)", reported)
    return not names_an_error or all(is_assertion) or Signature(reported).same(Signature(seen))


class _MissingSetup:
    def __init__(self, history: History, end: BadEnd, good: Candidate | None) -> None:
        self._history, self._end, self._good = history, end, good
        self._files = files_in(history.tree)
        self._tests = [path for path in self._files.paths if TEST_CODE.fullmatch(path)]

    def sentence(self, red: Red) -> str | None:
        """Say what a test lacks, if it never had it or the project says where it is."""
        if missing := _NO_MODULE.search(red.criterion.error):
            sentence = self._about_module(missing[1], red)
        else:
            sentence = self._about_settings() if _NO_SETTINGS.search(red.criterion.error) else None
        return sentence if sentence and (self._good is None or self._fails(red, self._good)) else None

    def _about_settings(self) -> str | None:
        history = self._history
        given = (*history.session.settings.env, *map(self._files.text, (*self._tests, *_CONFIGURATION)))
        if any(map(_SETS_SETTINGS.search, given)) or self._commits_with(
            "DJANGO_SETTINGS_MODULE", *_CONFIGURATION
        ):
            return None
        return "Django has no settings: name them with --env DJANGO_SETTINGS_MODULE=..., or give --command."

    def _about_module(self, module: str, red: Red) -> str | None:
        history, packages = self._history, packages_for(module)
        installed = {*self._end.candidate.recipe.pins, history.name}
        if (
            module in {*_ONCE_THERE, *sys.stdlib_module_names}
            or packages & installed
            or self._was_own(module)
        ):
            return None
        where = f" in {history.shown(history.environment)}" if history.environment else ""
        if required := packages & history.required:
            return f"{min(required)} is not installed{where}, though {history.name} requires it."
        listed, by_tests = Lists(self._files, history.declared).providing(module), module in self._imported
        if not (listed and by_tests) and not self._was_never_there(module, red, by_tests=by_tests):
            return None
        if left_out := packages.intersection(history.setup.left_out):
            return f"{min(left_out)} is not installed, since it cannot be."
        for extra in listed.extras:
            return f"{module} is not installed{where}. It is in the extra {extra}: add --extra {extra}."
        if listed and where:
            return f"{module} is not installed{where}, though {history.name} lists it. Install it there."
        return f"{module} is not installed{where}: add its package with --with."

    def _was_never_there(self, module: str, red: Red, *, by_tests: bool) -> bool:
        """Whether it was missing even when it was first imported. A dependency may have brought it along.

        Unless the tests import it, the commits before that one did without it, and are to be searched.
        """
        commits = self._commits_with(rf"(import|from) +{module}([^a-zA-Z0-9_]|$)", "*.py")
        if not commits or (not by_tests and self._history.repository.resolve(f"{commits[-1]}^")):
            return False
        return self._fails(red, of_its_day(self._history, commits[-1], self._end.candidate.recipe.python))

    def _was_own(self, module: str) -> bool:
        places = (f"**/{module}.py", f"**/{module}.pyx", f"**/{module}/*.py")
        return bool(self._log("-1", paths=places))

    def _commits_with(self, pattern: str, *paths: str) -> list[str]:
        """Return the commits that add or remove such a line, newest first."""
        return self._log(f"-G{pattern}", paths=(f"**/{path}" for path in paths))

    def _log(self, option: str, paths: Iterable[str]) -> list[str]:
        asked = ("--no-literal-pathspecs", "log", "--format=%H", option, self._history.tree.commit, "--")
        return self._history.repository.git(*asked, *(f":(glob){path}" for path in paths)).split()

    def _fails(self, red: Red, candidate: Candidate) -> bool:
        session = self._end.session.asking(self._end.program(Selection((red.criterion.test,))), red.criterion)
        return session.prober.observe(candidate, "end").outcome == Outcome.FAILURE

    @functools.cached_property
    def _imported(self) -> set[str]:
        return imported_by(self._tests, self._files)
