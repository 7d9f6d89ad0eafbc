"""Guessing a script's packages from its imports."""

import ast
import sys

from packaging.utils import canonicalize_name

from firstbad.case import Case, parse_source

# Common modules whose package has another name. Installing the module's own name would fetch a stranger's.
_PACKAGES = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}


def imported_packages(case: Case) -> tuple[str, ...]:
    return tuple(sorted(set(imported_modules(case).values())))


def imported_modules(case: Case) -> dict[str, str]:
    """Each module that the script imports from a package, with that package's likely name."""
    tree = parse_source(case.source)
    names: list[str] = []
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            names.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    tops = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    beside = {top for top in tops if (case.folder / f"{top}.py").exists() or (case.folder / top).is_dir()}
    outside = {top for top in tops - beside if top.isascii() and top[0] != "_" and top[-1] != "_"}
    return {
        name: canonicalize_name(_PACKAGES.get(top, top))
        for name in names
        if (top := name.partition(".")[0]) in outside
    }
