"""Which distribution on an index a conda package stands for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from firstbad.history.pinned.entries import Entries, Why

_RENAMED = {
    "brotli-python": "brotli",
    "msgpack-python": "msgpack",
    "py-xgboost": "xgboost",
    "pytables": "tables",
    "python-build": "build",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-kaleido": "kaleido",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
}
# These hold the code of a package that conda splits. They stay listed after pip has replaced it.
_PARTS = {
    "dask-core": "dask",
    "matplotlib-base": "matplotlib",
    "numpy-base": "numpy",
    "pyarrow-core": "pyarrow",
    "seaborn-base": "seaborn",
}


@dataclass(frozen=True)
class CondaRow:
    name: str
    version: str
    build: str
    channel: str
    where: str


def add_conda_rows(rows: Iterable[CondaRow], entries: Entries) -> None:
    kept: dict[str, str] = {}
    native = []
    for row in sorted(rows, key=lambda row: canonicalize_name(row.name) in _PARTS):
        name: str = canonicalize_name(row.name)
        origin = {row.build.lower(), row.channel.lower()}
        by_pip = bool(origin & {"pypi", "pypi_0", "<pip>"})
        if name == "python":
            if found := re.match(r"\d+\.\d+", row.version):
                entries.python = found[0]
        elif origin & {"<develop>", "dev_0"}:
            entries.skip(name, Why.EDITABLE)
        elif not by_pip and _is_native(row):
            native.append(row)
        elif name in _PARTS and kept.get(_PARTS[name], row.version) != row.version:
            entries.skip(name, Why.REPLACED)
        else:
            if not by_pip:
                name = (_RENAMED | _PARTS).get(name, name)
            kept[name] = row.version
            entries.pin(name, row.version, row.where)
    for row in native:
        if kept.get(canonicalize_name(row.name)) != row.version:  # else the metapackage of a pin
            entries.leave_out(f"conda's {row.name.lower()}", Why.CONDA)


def _is_native(row: CondaRow) -> bool:
    """The build of a Python distribution says "py", as in py311h06a4308_0. So does the interpreter's own."""
    build = row.build.lower()
    return bool(build) and ("py" not in build or build.endswith("_cpython"))
