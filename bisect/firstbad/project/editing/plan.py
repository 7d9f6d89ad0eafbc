"""Choosing the lines that an exclusion goes into."""

import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError

from firstbad.errors import InputError
from firstbad.project.editing.bounds import CLAUSE
from firstbad.project.editing.documents import ADVICE, Document, Documents, Fix
from firstbad.project.editing.lists import Entry, ExcludedVersions, Purpose, RequirementList, purpose_of
from firstbad.project.editing.plain import (
    Locked,
    RequirementsFile,
    RequirementsFiles,
    setup_cfg_lists,
    tox_ini_lists,
)
from firstbad.project.editing.setup_py import computed, computes_requirements, setup_py_lists
from firstbad.project.editing.tables import (
    has_dynamic_dependencies,
    new_group_for_tests,
    pipfile_lists,
    pyproject_lists,
    tox_toml_lists,
)
from firstbad.system.redact import redact
from firstbad.versions.requirements import markers_for

Readers = dict[str, Callable[[Document, RequirementsFiles], Iterator[RequirementList]]]

_PACKAGING: Readers = {
    "pyproject.toml": pyproject_lists,
    "setup.py": setup_py_lists,
    "setup.cfg": setup_cfg_lists,
}
_MAIN_FILES = ("requirements", *(f"requirements/{name}" for name in ("base", "main", "common", "prod")))
_OTHER_FILES = ("*requirements*", "requirements/*", "test*/*requirements*", "constraints")
# A lock file, the file that it is made from, and the command that updates it.
_LOCKS = (
    ("uv.lock", "pyproject.toml", "uv lock"),
    ("poetry.lock", "pyproject.toml", "poetry lock"),
    ("pdm.lock", "pyproject.toml", "pdm lock --update-reuse"),
    ("pixi.lock", "pyproject.toml", "pixi lock"),
    ("requirements.lock", "pyproject.toml", "rye lock"),
    ("pylock.toml", "pyproject.toml", "uv export -o pylock.toml"),
    ("Pipfile.lock", "Pipfile", "pipenv lock"),
)


def plan_fix(
    folder: Path, requirements: Sequence[str], for_tests: Collection[str] = (), python: str | None = None
) -> Fix:
    """Plan the edits that make a project ask for these requirements. Nothing is written.

    A package that the project does not declare is added to its run-time requirements or, if its name is in
    `for_tests`, to those of its tests. `python`, such as `3.9`, decides which lines with markers apply.
    """
    exclusions = list(map(_exclusion, requirements))
    only_for_tests = set(map(canonicalize_name, for_tests))
    try:
        project = _Project(Documents(folder), python or "{}.{}".format(*sys.version_info))
        for exclusion in exclusions:
            project.exclude(exclusion, for_tests=exclusion.name in only_for_tests)
    except (AttributeError, TypeError, ValueError, TOMLKitError) as error:
        # Any key may be of the wrong type; one guard here keeps the readers plain.
        raise InputError(f"Cannot understand the project's requirements: {error}.", ADVICE) from None
    notes = (*project.notes, *project.outdated_locks())
    return Fix(project.documents.changed(), tuple(dict.fromkeys(map(redact, notes))))


def _exclusion(text: str) -> ExcludedVersions:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(f"{text!r} is not a requirement.", "Write it as in werkzeug<3.") from None
    if requirement.url or requirement.marker or requirement.extras:
        raise InputError(f"{text} says more than which versions to use, so it cannot be merged.", ADVICE)
    versions = ",".join(re.findall(CLAUSE, text.replace(" ", "")))
    return ExcludedVersions(canonicalize_name(requirement.name), requirement.name, versions)


class _Project:
    def __init__(self, documents: Documents, python: str) -> None:
        self.documents = documents
        self.notes: list[str] = []
        self._markers = markers_for(python) | {"extra": ""}
        self._files = RequirementsFiles(documents)
        self._packaging = list(self._lists_in(_PACKAGING))
        self._lists = [
            *self._packaging,
            *self._lists_in({"Pipfile": pipfile_lists}),
            *self._requirements_files(),
            *self._lists_in({"tox.toml": tox_toml_lists, "tox.ini": tox_ini_lists}),
        ]

    def exclude(self, exclusion: ExcludedVersions, *, for_tests: bool) -> None:
        """Narrow every line that names the package, and add one unless they decide what is installed."""
        narrowed = [(listed, entry) for listed in self._lists for entry in self._narrow(listed, exclusion)]
        deciding = [listed for listed, entry in narrowed if self._decides(listed, entry)]
        if not for_tests and not any(listed in self._packaging for listed in deciding):
            self._check_packaging(deciding)
        if not deciding:
            own = self._for_tests() if for_tests else None
            listed = own or self._for_running()
            listed.add(exclusion)
            if for_tests and not own:
                self.notes.append(f"Only the tests need {exclusion}, but they have no list of their own.")

    def outdated_locks(self) -> Iterator[str]:
        changed = self.documents.changed()
        for lock, source, command in _LOCKS:
            if (self.documents.folder / lock).is_file() and self.documents.get(source) in changed:
                yield f"{lock} is now out of date. Update it with: {command}"
        for locked in self._files.locked if changed else ():
            if locked.source in changed or any(document.path in locked.document.text for document in changed):
                yield f"{locked.document.path} is now out of date. Update it with: {_compile_command(locked)}"
            elif locked.source is None and locked.purpose != Purpose.UNRELATED:
                yield f"{locked.document.path} was not edited. Generate it again with the tool that wrote it."

    def _narrow(self, listed: RequirementList, exclusion: ExcludedVersions) -> Iterator[Entry]:
        """Edit a list's lines for one package, and yield those that now keep to the exclusion."""
        for entry in reversed(listed.entries()):
            if entry.name != exclusion.name:
                continue
            versions = entry.narrow(entry.versions, exclusion.versions)
            if entry.set_versions and versions is not None:
                if versions != entry.versions:
                    entry.set_versions(versions)
                yield entry
                continue
            problem = (
                f"{listed.document.path} asks for {entry.name} {entry.versions}, which {exclusion} rules out."
                if entry.set_versions
                else f"{listed.document.path} names {entry.name} in a way that cannot take {exclusion}."
            )
            if listed.purpose in (Purpose.RUN, Purpose.TESTS) and self._applies(entry):
                raise InputError(problem, "Change that line by hand, or use --write-constraints FILE.")
            self.notes.append(f"{problem} That line was left as it is.")

    def _applies(self, entry: Entry) -> bool:
        return not entry.conditional and (not entry.marker or Marker(entry.marker).evaluate(self._markers))

    def _decides(self, listed: RequirementList, entry: Entry) -> bool:
        """Tell whether a line has a say in what the project or its tests get."""
        # Pins beside the packaging are one developer's environment, and `pip install .` never reads them.
        frozen = (
            listed not in self._packaging and listed.purpose == Purpose.RUN and entry.versions[:2] == "=="
        )
        if frozen and any(packaged.purpose == Purpose.RUN for packaged in self._packaging):
            return False
        return listed.purpose != Purpose.UNRELATED and self._applies(entry)

    def _check_packaging(self, deciding: list[RequirementList]) -> None:
        """Refuse if the packaging may ask for the package where it cannot be edited."""
        if any(listed.purpose == Purpose.TESTS for listed in deciding):
            return
        if any(listed.purpose == Purpose.RUN for listed in self._packaging):
            return
        if (setup_py := self.documents.get("setup.py")) and computes_requirements(setup_py, self._files):
            raise computed(setup_py)
        for locked in self._files.locked:
            if locked.purpose == Purpose.RUN and not locked.source and not self._with_purpose(Purpose.RUN):
                raise locked.refusal()
        pyproject = self.documents.get("pyproject.toml")
        if pyproject and has_dynamic_dependencies(pyproject) and not setup_py:
            raise computed(pyproject)

    def _for_running(self) -> RequirementList:
        lists = self._with_purpose(Purpose.RUN)
        if packaged := [listed for listed in lists if listed in self._packaging]:
            return packaged[0]
        for listed in [
            *(listed for listed in lists if listed.entries()),
            *lists,
            *self._with_purpose(Purpose.TESTS),
        ]:
            return listed
        raise InputError("The project has no list of requirements that can be edited.", ADVICE)

    def _for_tests(self) -> RequirementList | None:
        """Return the list for what only the tests need, preferably the one that has pytest."""
        lists = self._with_purpose(Purpose.TESTS)
        for listed in [*lists, *self._with_purpose(Purpose.OPTIONAL), *self._with_purpose(Purpose.RUN)]:
            if any(entry.name.startswith("pytest") for entry in listed.entries()):
                return listed
        if lists:
            return lists[0]
        for locked in self._files.locked:
            if locked.purpose == Purpose.TESTS and not locked.source:
                raise locked.refusal()
        pyproject = self.documents.get("pyproject.toml")
        if pyproject and (group := new_group_for_tests(pyproject)):
            self._lists.append(group)
            return group
        for listed in self._with_purpose(Purpose.RUN):
            if isinstance(listed, RequirementsFile) and listed not in self._packaging:
                return listed
        return None

    def _with_purpose(self, purpose: Purpose) -> list[RequirementList]:
        return [listed for listed in self._lists if listed.purpose == purpose]

    def _lists_in(self, readers: Readers) -> Iterator[RequirementList]:
        for path, read in readers.items():
            if document := self.documents.get(path):
                yield from read(document, self._files)

    def _requirements_files(self) -> Iterator[RequirementList]:
        def named(stems: tuple[str, ...]) -> Iterator[Document]:
            return self.documents.matching(*(f"{stem}.{end}" for stem in stems for end in ("txt", "in")))

        for document in named(_MAIN_FILES):
            yield from self._files.lists(document, Purpose.RUN)
        others = list(named(_OTHER_FILES))
        for document in others:
            if purpose_of(document.path) == Purpose.TESTS:
                yield from self._files.lists(document, Purpose.TESTS)
        for document in others:
            yield from self._files.lists(document, purpose_of(document.path))


def _compile_command(locked: Locked) -> str:
    """Return the command in a compiled file's header, or else the usual one."""
    header = re.search(r"(?m)^#\s+((?:pip-compile|uv pip compile|uv export)\b.*)", locked.document.text)
    if header:
        return header[1].strip()
    hashes = ["--generate-hashes"] if "--hash" in locked.document.text else []
    source = [locked.source.path] if locked.source else []
    return shlex.join(["pip-compile", *hashes, *source, "-o", locked.document.path])
