"""The source of a drawn library, written out from its state at a commit.

Its entry points pass a number through a few stages. A stage is made of sites, where a bug may be present.
Every bug raises, or makes the number greater, so no bug cures another.
"""

from collections.abc import Mapping
from dataclasses import dataclass

STAGES = ("parse", "scale", "offset", "pad")
IMPORT = "import"  # the stage of a site that runs when the package is imported
WRONG_VALUE = "AssertionError"
MESSAGES = {
    "ValueError": ("the size is out of range", "size must be within the limit", "cannot use such a size"),
    "TypeError": ("a whole number is required", "expected an integer here", "unsupported kind of operand"),
    "KeyError": ("width", "columns", "span"),
    "RuntimeError": ("the registry is not ready", "no registry was set up", "registry used too early"),
}
FORMS = ("add", "change", "delete")
VARIABLES = ("value", "amount", "number", "current")


@dataclass(frozen=True)
class Site:
    number: int
    stage: str
    form: str  # what the bug does to its lines
    error: str

    def __str__(self):
        return f"bug {self.number} ({self.form} in {self.stage}, {self.error})"


@dataclass(frozen=True)
class Design:
    """What stays the same throughout a history."""

    sites: tuple[Site, ...]  # in the order of their lines
    entries: Mapping[str, tuple[str, ...]]  # each entry point's stages
    uses_dep: bool
    needs_old_python: bool

    def sites_of(self, entry) -> list[Site]:
        """Those that an entry point runs, in the order in which their errors would show."""
        ran = [site for stage in (IMPORT, *self.entries[entry]) for site in self.sites if site.stage == stage]
        return sorted(ran, key=lambda site: site.error == WRONG_VALUE)

    def expected(self, entry) -> int:
        """What the entry point gives for 3, with no bug."""
        value = 3
        for stage in self.entries[entry]:
            value = 2 * value + 100
            for site in (site for site in self.sites if site.stage == stage and site.error == WRONG_VALUE):
                value += {"add": 0, "change": 1, "delete": -1}[site.form] * (site.number + 1)
        return value


def write_modules(design: Design, state: Mapping) -> dict[str, str]:
    """The package's files. A key of `state` is a kind of edit and what it applies to."""
    files, imports = {"core.py": ['"""The stages of a report."""\n']}, []
    for stage in STAGES:
        module = state.get(("file", stage), "core")
        files.setdefault(f"{module}.py", [f'"""The {module} stages."""\n']).append(
            _stage(design, state, stage)
        )
        imports.append(f"from acme.{module} import {_name(state, stage)}")
    files["core.py"].append(
        f'def describe():\n    return "stages, edition {state.get(("far", "core"), 0)}"\n'
    )
    files["text.py"] = [
        f"def banner(title):\n    return title.center({40 + state.get(('far', 'text'), 0)})\n"
    ]
    top = ["import locale"] * design.needs_old_python + ["import dep"] * design.uses_dep + sorted(imports)
    top += ["", f"EDITION = {state.get(('far', 'init'), 0)}"]
    for site in (site for site in design.sites if site.stage == IMPORT):
        # Without a line between them, one bug in the place of another would be a rewrite of it.
        top += [*_site(site, state, "EDITION + 1"), f"STEP{site.number} = True"]
    files["__init__.py"] = ["\n".join(top) + "\n"]
    for entry, stages in design.entries.items():
        if not state.get(("absent", entry)):
            lines = ['value = int(locale.format("%d", value))'] * design.needs_old_python
            lines += ["value = dep.adjust(value)"] * design.uses_dep
            lines += [f"value = {_name(state, stage)}(value)" for stage in stages]
            files["__init__.py"].append(_function(entry, "value", lines))
    return {path: "\n\n".join(parts) for path, parts in files.items()}


def write_dependency(edition: int, error: str | None) -> str:
    bug = ["value += 50"] if error == WRONG_VALUE else ["if value > 0:", _raise(error, {})] if error else []
    return f"EDITION = {edition}\n\n\n" + _function("adjust", "value", ["value = int(value)", *bug])


def _name(state, stage):
    return stage + ("", "_value", "_number", "_amount")[state.get(("function", stage), 0) % 4]


def _function(name, variable, lines):
    return f"def {name}({variable}):\n" + "".join(f"    {line}\n" for line in [*lines, f"return {variable}"])


def _stage(design, state, stage):
    variable = VARIABLES[state.get(("variable", stage), 0) % len(VARIABLES)]
    lines = [f'"""Apply the {stage} stage, edition {state.get(("far", stage), 0)}."""']
    lines += [f"{variable} = 2 * {variable} + 100", f'log = ["{stage}"]']
    for site in (site for site in design.sites if site.stage == stage):
        lines += _site(site, state, variable)
        lines.append(f'log.append("step {site.number}.{state.get(("near", site.number), 0)}")')
    return _function(_name(state, stage), variable, lines)


def _raise(error, state):
    return f'    raise {error}("{MESSAGES[error][state.get(("wording", error), 0) % 3]}")'


def _site(site, state, value):
    n = site.number + 1
    if site.error == WRONG_VALUE:
        good, bad = {
            "add": ([], [f"{value} += {10 * n}"]),
            "change": ([f"{value} = {value} + {n}"], [f"{value} = {value} + {n} * 3"]),
            "delete": ([f"{value} -= {n}"], []),
        }[site.form]
    else:
        fail, start, check = _raise(site.error, state), f"margin{n} = -{n}", f"if margin{n} < 0:"
        good, bad = {
            "add": ([], [f"if {value} > -{n}:", fail]),
            "change": ([f"if {value} < -{n}:", fail], [f"if {value} >= -{n}:", fail]),
            "delete": ([start, f"margin{n} = abs(margin{n})", check, fail], [start, check, fail]),
        }[site.form]
    return bad if state.get(("bug", site.number)) else good
