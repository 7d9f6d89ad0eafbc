"""Guessing a script's packages from its imports."""

import ast
import re
import sys
from typing import NamedTuple

from packaging.utils import canonicalize_name

from firstbad.cases.case import Case, parse_source

# Common modules whose package has another name. Their own name would install an unrelated package.
_PACKAGES = {
    "absl": "absl-py",
    "airflow": "apache-airflow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "google.api": "googleapis-common-protos",
    "google.protobuf": "protobuf",
    "google.rpc": "googleapis-common-protos",
    "googleapiclient": "google-api-python-client",
    "grpc": "grpcio",
    "hydra": "hydra-core",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "mpl_toolkits": "matplotlib",
    "nacl": "pynacl",
    "OpenSSL": "pyopenssl",
    "opentelemetry": "opentelemetry-api",
    "PIL": "pillow",
    "piptools": "pip-tools",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "rest_framework": "djangorestframework",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "websocket": "websocket-client",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}


class Import(NamedTuple):
    module: str
    name: str = ""  # as in `from module import name`, which may be a module too

    @property
    def parts(self) -> list[str]:
        return [*self.module.split("."), *filter(None, [self.name])]


def imports_of(case: Case) -> list[Import]:
    """What the script imports from packages: not from the standard library, nor from beside itself."""
    found = every_import(case.source)
    tops = {imported.parts[0] for imported in found} - sys.stdlib_module_names
    beside = {top for top in tops if (case.folder / f"{top}.py").exists() or (case.folder / top).is_dir()}
    outside = {top for top in tops - beside if top.isascii() and top[0] != "_" and top[-1] != "_"}
    return [imported for imported in found if imported.parts[0] in outside]


def every_import(source: str) -> list[Import]:
    tree = parse_source(source)
    found: list[Import] = []
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            found.extend(Import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found.extend(Import(node.module, alias.name.strip("*")) for alias in node.names)
    return list(dict.fromkeys(found))


def likely_packages(wanted: Import) -> dict[str, int]:
    """The packages that might provide an import, likeliest first, and how many of its parts each must have.

    Packages that share a namespace are named after their folder in it, as google-cloud-storage is.
    """
    parts, likely = wanted.parts, {}
    for depth in (2, 1):
        if package := _PACKAGES.get(".".join(parts[:depth])):
            likely[package] = len(parts[:depth])
    for depth in range(2 if likely else 1, len(parts) + 1):
        if re.fullmatch(r"(?!_)\w+(?<!_)", parts[depth - 1], re.ASCII) is None:
            break
        likely.setdefault(canonicalize_name("-".join(parts[:depth])), depth)
    return likely


def likeliest_package(wanted: Import) -> str:
    return next(iter(likely_packages(wanted)))


def imported_packages(case: Case) -> tuple[str, ...]:
    return tuple(sorted(set(imported_modules(case).values())))


def imported_modules(case: Case) -> dict[str, str]:
    """Each module that the script imports from a package, with that package's likely name."""
    return {imported.module: likeliest_package(imported) for imported in imports_of(case)}
