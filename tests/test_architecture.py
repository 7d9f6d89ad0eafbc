"""The parts import in the order that the manual gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "bisect" / "firstbad"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "firstbad":
            yield from (f"{node.module}.{alias.name}".split(".")[1:] for alias in node.names)


def test_a_part_imports_only_from_those_below_it():
    parts = re.findall(r"(?m)^\| `(\w+)(?:/|\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    assert {init.parent.name for init in SOURCE.glob("*/__init__.py")} <= set(parts)

    def depth(part):
        return parts.index(part) if part in parts else len(parts)

    upward = [
        (str(path.relative_to(SOURCE)), imported[0])
        for path in SOURCE.rglob("*.py")
        if not (own := path.relative_to(SOURCE).parts[0].removesuffix(".py")).startswith("__")
        for imported in imports_of(path)
        if depth(imported[0]) < depth(own)
    ]
    assert upward == []


def test_no_module_imports_anothers_private_names():
    names = [imported for path in SOURCE.rglob("*.py") for imported in imports_of(path)]
    assert [name for name in names if re.match(r"_[^_]", name[-1])] == []


def test_the_engine_imports_no_view():
    engine = [path for part in ("tasks", "driver", "observe") for path in (SOURCE / part).rglob("*.py")]
    assert engine
    assert not {imported[0] for path in engine for imported in imports_of(path)} & {"report", "cli"}
