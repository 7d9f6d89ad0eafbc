"""Poetry's tables of dependencies, and Pipenv's, as the standard's requirements."""

import re
from collections.abc import Iterator

from firstbad.project.files import Table


def requirement_lines(table: Table) -> Iterator[str]:
    """Yield the requirements in a Poetry table, but for the optional ones."""
    for name, value in table.items():
        for choice in value if isinstance(value, list) else [value]:
            about = choice if isinstance(choice, dict) else {"version": str(choice)}
            if about.get("optional"):
                continue
            line = f"{name}[{','.join(about.get('extras', []))}]"
            if address := location(about):
                line += f" @ {address} "
            else:
                line += specifiers(about.get("version", ""))
            yield "; ".join(filter(None, [line, " and ".join(_markers(about))]))


def specifiers(constraint: str) -> str:
    """Translate a Poetry constraint to PEP 440. That has no `or`, so alternatives allow everything."""
    if "|" in constraint:
        return ""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", constraint):
        if operator not in ("^", "~"):
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
            continue
        parts = [int(part) for part in re.findall(r"(?<![a-z\d])\d+", version)]
        first = next((n for n, part in enumerate(parts) if part), len(parts) - 1)
        raised = first if operator == "^" else min(1, len(parts) - 1)
        clauses += [f">={version}", "<" + ".".join(map(str, [*parts[:raised], parts[raised] + 1]))]
    return ",".join(clauses)


def location(source: Table) -> str | None:
    """The URL or path of a source, uv's too. It is empty for a workspace member, and None for an index."""
    if "git" in source:
        return git_address(source)
    if "url" in source:
        return f"{source['url']}{_subdirectory(source)}"
    path = source.get("path") or source.get("file")
    return str(path) if path else "" if source.get("workspace") else None


def git_address(source: Table) -> str:
    """The URL for a requirement, given a table with `git` and perhaps `rev`, `tag` or `branch`."""
    address = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source["git"].removeprefix("git+"))
    ref = next((f"@{source[key]}" for key in ("rev", "tag", "branch", "ref") if key in source), "")
    return f"git+{address}{ref}{_subdirectory(source)}"


def _subdirectory(source: Table) -> str:
    return f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""


def _markers(about: Table) -> Iterator[str]:
    pythons = (
        " and ".join(
            f"python_{'full_' * (version.count('.') > 1)}version {relation} '{version}'"
            for relation, version in re.findall(r"([<>=!~]+)([^,]+)", specifiers(choice))
        )
        for choice in about.get("python", "").split("||")
    )
    platforms = (
        f"sys_platform {relation or '=='} '{name}'"
        for relation, name in re.findall(r"([!=]=)?\s*(\w+)", about.get("platform", ""))
    )
    # Pipenv has a key for each marker, as in `sys_platform = "== 'win32'"`.
    keyed = [f"{key} {test}" for key, test in about.items() if re.match(r"(os|sys|platform|python)_", key)]
    markers = [" or ".join(filter(None, pythons)), " or ".join(platforms), about.get("markers"), *keyed]
    return (f"({marker})" for marker in markers if marker)
