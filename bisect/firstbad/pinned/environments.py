"""Descriptions of an environment: conda's `environment.yml`, and what libraries print for a bug report."""

import re

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from firstbad.errors import InputError
from firstbad.pinned.conda import CondaRow, add_conda_rows
from firstbad.pinned.entries import NAME, Entries

_DEPENDENCIES = re.compile(r"^dependencies:[ \t]*(?:#.*)?$((?:\n(?:[ \t#-].*)?)*)", re.M)
_ITEM = re.compile(r"""([ \t]*)-[ \t]+(?:"([^"]*)"|'([^']*)'|(\S.*))""")
_SPEC = re.compile(
    r"(?:\S+::)?([\w.-]+)(?: *(==?| ) *([\w.+!]+)(?:[= ]([\w.+<>*]+))?|(?: *[=<>!~\[]| +\d).*)?", re.A
)
_BY_CALENDAR = re.compile(r"(20)?2\d\.\d")  # such as 24.1 or 2024.1, which seldom has a third part

_REPORT = re.compile(r"^[ \t>]*(?:\[(?:pip3?|conda)\] |(?:[-*] )?Py(?:thon|Torch) version\b.{0,40}:)", re.M)
_LISTED = re.compile(rf"(?:\[pip3?\] +|(?=\S+==))({NAME})(?:===?| +\(?)(\d[^\s)]*)\)?")
_CONDA = re.compile(rf"\[conda\] +({NAME}) +(\d\S*)(?: +(\S+))?(?: +(\S+))?")
_STATED = re.compile(rf"([-*] +)?`?({NAME})`? +[Vv]ersion(?: \([^()]*\))? *: *(\d\S*)(?: .*)?")
_OF_THE_MACHINE = re.compile(r"cuda|cudnn|rocm|hip|gcc|clang|cmake|libc|os|driver|platform|xpu|npu")


def split_conda_file(text: str) -> tuple[list[tuple[int, str]], str] | None:
    """Conda's own entries with their lines' numbers, and pip's on the lines where they were."""
    if not (found := _DEPENDENCIES.search(text)):
        return None
    first = text.count("\n", 0, found.start())
    own, of_pip = [], [""] * first
    pip_at: int | None = None
    for number, line in enumerate(found[1].split("\n"), first + 1):
        line = re.sub(r"(^|[ \t])#.*", "", line).rstrip()
        item = _ITEM.fullmatch(line)
        entry = (item[2] or item[3] or item[4] or "") if item else line.strip()
        if item and pip_at is not None and len(item[1]) <= pip_at:
            pip_at = None
        of_pip.append("" if pip_at is None else entry)
        if item and entry == "pip:":
            pip_at = len(item[1])
        elif entry and pip_at is None:
            own.append((number, entry))
    return own, "\n".join(of_pip)


def conda_rows(specs: dict[str, str], entries: Entries) -> list[CondaRow]:
    """Parse conda's specs, given by their places. One that allows several versions gives a row without any.

    To conda, `numpy=1.26` is any 1.26. In an export, which has every version in full, it is exactly that.
    """
    parsed = {}
    for where, spec in specs.items():
        if len(spec) > 500 or not (found := _SPEC.fullmatch(spec)):
            raise InputError(f"Cannot understand {where}.", "Write it as in numpy=1.26.4, or remove it.")
        parsed[where] = found
        if python := re.match(r"(?:\S+::)?python *(?:==?| ) *(\d+\.\d+)", spec):
            entries.python = python[1]
    stated = {found[1].lower(): found[3] or "" for found in parsed.values()}
    below_python = {"openssl", "libffi", "ca-certificates", "sqlite"}  # nobody lists these by hand
    exported = all(stated.values()) and stated.get("python", "").count(".") > 1 and below_python & {*stated}
    rows = []
    for where, found in parsed.items():
        name, operator, version, build = found.groups("")
        in_full = version.count(".") > 1 or _BY_CALENDAR.match(version)
        build = "" if "*" in build else build
        exact = operator == "==" or build or in_full or exported
        rows.append(CondaRow(name, version if exact else "", build, "", where))
    return rows


def is_report(text: str) -> bool:
    return bool(_REPORT.search(text))


def read_report(text: str, file: str, entries: Entries) -> None:
    """The output of torch's `collect_env`, of `transformers env` and of their like, amid any other text."""
    rows, imported = [], {}
    for number, line in enumerate(text.split("\n"), 1):
        line, where = line.strip(" \t>")[:500], f"line {number} of {file}"
        if found := _LISTED.fullmatch(line):
            entries.pin(found[1], found[2], where)
        elif found := _CONDA.fullmatch(line):
            rows.append(CondaRow(found[1], found[2], found[3] or "", found[4] or "", where))
        elif found := _STATED.fullmatch(line):
            name: str = canonicalize_name(found[2])
            if name == "python" and (python := re.match(r"\d+\.\d+", found[3])):
                entries.python = python[0]
            elif name in ("pytorch", "vllm") or (found[1] and not _OF_THE_MACHINE.fullmatch(name)):
                imported[name.replace("pytorch", "torch")] = found[3], where
    # The pip and the conda on the path may each be another environment's. What was imported is beyond doubt.
    for name, (version, where) in imported.items():
        if _public(entries.version_of(name)) != _public(version):
            entries.forget(name)
            entries.pin(name, version, where)
    of_conda = Entries({})
    add_conda_rows(rows, of_conda)
    known = [name for name in of_conda.names if entries.version_of(name)]
    if all(_public(of_conda.version_of(name)) == _public(entries.version_of(name)) for name in known):
        add_conda_rows(rows, entries)


def _public(version: str | None) -> Version | None:
    try:
        return Version(Version(version or "").public)
    except InvalidVersion:
        return None
