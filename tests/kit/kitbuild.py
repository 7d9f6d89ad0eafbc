"""A PEP 517 backend that builds in milliseconds. It runs on Python 3.7 and later, with nothing installed.

It packs `src/`, or else the folder named after the project. `[tool.kitbuild]` may set:

    exclude = ["acme/*.json"]           # globs over paths in the wheel
    version-file = "acme/_version.py"   # generated; holds __version__

Each `*.c` file becomes an extension module of the same name.
"""

import base64
import hashlib
import os
import re
import sys
import zipfile
from fnmatch import fnmatch
from pathlib import Path

PURE = "py3-none-any"


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    pyproject = parse_toml(Path("pyproject.toml").read_text(encoding="utf-8"))
    root = Path("src" if Path("src").is_dir() else module_name(pyproject["project"]["name"]))
    tree = {
        path.as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    return write_wheel(Path(wheel_directory), **plan_wheel(pyproject, tree)).name


build_editable = build_wheel


def plan_wheel(pyproject, tree):
    """The arguments of `write_wheel` for a source tree, given as bytes by path."""
    project = pyproject["project"]
    options = pyproject.get("tool", {}).get("kitbuild", {})
    files = {path[len("src/") :]: data for path, data in tree.items() if path.startswith("src/")}
    if not files:
        package = module_name(project["name"]) + "/"
        files = {path: data for path, data in tree.items() if path.startswith(package)}
    for glob in options.get("exclude", ()):
        files = {path: data for path, data in files.items() if not fnmatch(path, glob)}
    if "version-file" in options:
        files[options["version-file"]] = f'__version__ = "{project["version"]}"\n'
    extensions = compile_extensions(files)
    return {
        "name": project["name"],
        "version": project["version"],
        "files": {**files, **extensions},
        "requires": project.get("dependencies", ()),
        "requires_python": project.get("requires-python"),
        "repository": project.get("urls", {}).get("Source"),
        "scripts": project.get("scripts"),
        "tag": native_tag() if extensions else PURE,
    }


def write_wheel(
    folder, name, version, files, requires=(), requires_python=None, repository=None, scripts=None, tag=PURE
):
    """Write a wheel whose bytes depend on nothing but the arguments, and return its path."""
    stem = f"{module_name(name)}-{version}"
    info = f"{stem}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Python: {requires_python}"] if requires_python else []
    metadata += [f"Project-URL: Source, {repository}"] if repository else []
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    extras = re.findall(r"""extra *== *["']([^"']+)""", " ".join(requires))
    metadata += [f"Provides-Extra: {extra}" for extra in sorted(set(extras))]
    purelib = "true" if tag.endswith("-any") else "false"

    members = dict(sorted(files.items()))
    members[f"{info}/METADATA"] = "\n".join(metadata) + "\n"
    members[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: kitbuild\nRoot-Is-Purelib: {purelib}\nTag: {tag}\n"
    )
    if scripts:
        entries = "".join(f"{command} = {target}\n" for command, target in scripts.items())
        members[f"{info}/entry_points.txt"] = "[console_scripts]\n" + entries
    members = {path: as_bytes(data) for path, data in members.items()}
    record = "".join(f'"{path}",sha256={digest(data)},{len(data)}\n' for path, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return wheel


def compile_extensions(files):
    sources = [path for path in files if path.endswith(".c")]
    if not sources:
        return {}
    # Imported late, because most builds need none of them.
    import shlex
    import subprocess
    import sysconfig
    import tempfile

    command = [*shlex.split(os.environ.get("CC", "cc")), "-shared", "-fPIC"]
    command += ["-I", sysconfig.get_paths()["include"]]
    command += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    extensions = {}
    with tempfile.TemporaryDirectory() as folder:
        for path in files:
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(as_bytes(files[path]))
        for source in sources:
            target = source[: -len(".c")] + sysconfig.get_config_var("EXT_SUFFIX")
            subprocess.run([*command, source, "-o", target], cwd=folder, check=True)
            extensions[target] = Path(folder, target).read_bytes()
    return extensions


def native_tag():
    import sysconfig

    python = f"cp{sys.version_info[0]}{sys.version_info[1]}"
    return f"{python}-{python}{sys.abiflags}-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"


def parse_toml(text):
    """Before Python 3.11, only tables of strings and lists of strings are understood."""
    try:
        import tomllib
    except ImportError:
        pass
    else:
        return tomllib.loads(text)

    from ast import literal_eval

    document = table = {}
    for statement in re.split(r"\n(?=\[|[\w-]+ *=)", "\n" + text)[1:]:
        if statement.startswith("["):
            table = document
            for key in statement[1 : statement.index("]")].split("."):
                table = table.setdefault(key, {})
        else:
            key, value = statement.split("=", 1)
            table[key.strip()] = literal_eval(value.strip())
    return document


def module_name(name):
    return re.sub(r"[-_.]+", "_", name).lower()


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
