import ast
import subprocess

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from firstbad.cause.comparison import Comparison
from firstbad.cause.cure import Cure, FileEdit
from firstbad.cause.parts import Part

texts = st.lists(
    st.sampled_from([b"a\n", b"b\r\n", b"\n", b"c\rd\n", b"\xe9\n", b"--- x\n", b"e"]),
).map(b"".join)
with_bench = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@with_bench
@given(
    failing=st.none() | texts,
    cured=st.none() | texts,
    path=st.sampled_from(["acme/a.py", "acme/new é/a b.txt"]),
)
@example(failing=b"", cured=None, path="acme/a.py")
@example(failing=None, cured=b"", path="acme/a.py")
def test_patch_applies_a_cure_to_the_letter(bench, failing, cured, path):
    site = bench.write({path: failing})
    subprocess.run(
        ["patch", "-p1", "--batch", "--silent"],
        input=Cure((FileEdit(path, failing, cured),)).patch(),
        cwd=site,
        check=True,
    )
    assert ((site / path).read_bytes() if (site / path).exists() else None) == cured


def member(name):
    bodies = [
        "{} = 1",
        "{}: int",
        "def {}(a):\n    return 1",
        "@wrap\ndef {}(a, b):\n    a = b\n    return 2",
        "from m import {}",
    ]
    return st.sampled_from(
        [
            "",
            *(body.format(name) + "\n" for body in bodies),
            f"if x:\n    {name} = 3\n",
            f"{name} = 1; g{name}()\n",
        ]
    )


def klass(members):
    return "class K:\n" + "".join(f"    {line}\n" for line in f"z = 0\n{''.join(members)}".splitlines())


modules = st.tuples(member("a"), member("b"), st.tuples(member("a"), member("c")).map(klass), member("d"))


def statements(data):
    def flat(body, scope):
        for node in body:
            yield from flat(node.body, "K") if isinstance(node, ast.ClassDef) else [scope + ast.dump(node)]

    return sorted(flat(ast.parse(data).body, ""))


@with_bench
@given(failing=modules, passing=modules)
@example(failing=[klass([])], passing=[klass(["c = 1"]), "def d(a):\n    return 1\n"])
def test_all_definitions_put_back_and_all_their_lines_make_the_passing_side(bench, failing, passing):
    failing, passing = ({"a.py": "".join(lines).encode()} for lines in (failing, passing))
    comparison = Comparison(bench.install(failing), bench.install(passing), ["a.py"])
    definitions = comparison.in_file("a.py")
    for parts in (
        [Part("a.py")],
        definitions,
        [piece for part in definitions for piece in comparison.finer(part)],
    ):
        assert statements((failing | comparison.mixture(parts))["a.py"]) == statements(passing["a.py"])
