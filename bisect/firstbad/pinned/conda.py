"""Which distribution on an index a conda package stands for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from firstbad.pinned.entries import NAME, Entries, SkipReason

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
# For files without builds. Several of these share a name with an unrelated package on the index.
_NATIVE = re.compile(
    r"""lib(?!rosa|cst|clang|sass|tmux|pysal|retranslate).*|xorg-.*|font(s?-.*|config)|cuda(toolkit.*|-.*)?(?<!python)
      |pytorch-(cuda|mutex)|cpuonly|cudnn|nccl|magma.*|mkl(-include|-devel)?|(intel|llvm)-openmp|tbb|(open)?blas
      |(ld-impl|binutils|gcc|gxx|sysroot|kernel-headers)(-.*)?|python-abi|pybind11-abi|aws-(c|crt|sdk|checksums)\b.*
      |ca-certificates|openssl|readline|ncurses|sqlite|tk|xz|zlib|bzip2|zstd|lz4-c|tzdata|expat|icu|krb5|curl
      |c-ares|yaml|zeromq|jpeg|openjpeg|giflib|lerc|lcms2|freetype|ffmpeg|lame|x26[45]|openh264|gmp|mpfr|mpc
      |gnutls|nettle|hdf[45]|snappy|re2|glog|gflags|orc|pcre2?|glib|dbus|qt\d?(-.*)?|gst.*|cairo|pango|pixman
      |harfbuzz|graphviz|brotli(-bin)?|pandoc|nodejs|git|perl|make|cmake|ninja(-base)?|vc\d*|vs\d+-runtime|ucrt
      |zlib-ng|fribidi|graphite2|qhull|pthread-stubs""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class CondaRow:
    name: str
    version: str  # empty if several are allowed
    build: str
    channel: str
    where: str


def add_conda_rows(rows: Iterable[CondaRow], entries: Entries) -> None:
    """Add conda's packages to the entries.

    What is pinned already stays: pip installs after conda, and over it.
    """
    kept: dict[str, str] = {}
    native = []
    for row in sorted(rows, key=lambda row: canonicalize_name(row.name) in _PARTS):
        name: str = canonicalize_name(row.name)
        origin = {row.build.lower(), row.channel.lower()}
        by_pip = bool(origin & {"pypi", "pypi_0", "<pip>"})
        if name == "python":
            if found := re.match(r"\d+\.\d+", row.version):
                entries.python = found[0]
        elif not re.fullmatch(NAME, name):  # conda's own bookkeeping, such as _libgcc_mutex
            native.append(row)
        elif origin & {"<develop>", "dev_0"}:
            entries.skip(name, SkipReason.EDITABLE)
        elif not by_pip and _is_native(row):
            native.append(row)
        elif name in _PARTS and kept.get(_PARTS[name], row.version) != row.version:
            entries.skip(name, SkipReason.REPLACED)
        else:
            if not by_pip:
                name = (_RENAMED | _PARTS).get(name, name)
            if not row.version:
                entries.skip(name, SkipReason.UNPINNED)
            elif name in kept or not entries.version_of(name):
                kept[name] = row.version
                entries.pin(name, row.version, row.where)
    for row in native:
        if kept.get(canonicalize_name(row.name)) != row.version:  # else the metapackage of a pin
            entries.leave_out(f"conda's {row.name.lower()}", SkipReason.CONDA)


def _is_native(row: CondaRow) -> bool:
    """Tell whether a conda package is not a Python distribution.

    The build of a Python distribution says "py", as in py311h06a4308_0. So does the interpreter's own.
    """
    build = row.build.lower()
    if not build:
        return bool(_NATIVE.fullmatch(canonicalize_name(row.name)))
    return "py" not in build or build.endswith("_cpython")
