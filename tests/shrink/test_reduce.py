"""The reducer, against an oracle that runs scripts in this process on two made-up releases of `acme`."""

import ast
import builtins
import contextlib
import io
from textwrap import dedent
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.reducer.reduce import ScriptDraft, reduce
from firstbad.reducer.script import ParsedScript


def acme(*, broken):
    def total(items, start=0, exact=False, label=""):
        if broken and exact and len(items) >= 3:
            raise ValueError("cannot add these up")
        return sum(items, start)

    return SimpleNamespace(total=total, scale=lambda number: number * (3 if broken else 2))


def run(source, modules):
    """How it ended, and what it printed."""
    printed = io.StringIO()

    def load(name, *rest):
        return modules[name] if name in modules else builtins.__import__(name, *rest)

    given = {"__name__": "__main__", "__builtins__": vars(builtins) | {"__import__": load}}
    write = mock.patch("os.write", lambda _, data: printed.write(data.decode()))
    with write, contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            exec(source, given)
        except (Exception, SystemExit) as error:
            return repr(error), printed.getvalue()
    return None, printed.getvalue()


def shrunk(source, requirements=(), **others):
    source = dedent(source).lstrip("\n")
    bad, good = ({"acme": acme(broken=broken)} | others for broken in (True, False))
    failure = run(source, bad)[0]

    def holds(draft):
        same = run(draft.source, bad)[0] == failure and run(draft.source, good)[0] is None
        return same and set(requirements[:1]) <= set(draft.requirements)

    steps = [ScriptDraft(source, requirements)]
    assert failure and holds(steps[0])
    for step in reduce(steps[0], holds, lambda source: run(source, bad)[1]):
        assert holds(step), step.source  # an interruption may leave any of them
        steps.append(step)
    return steps[-1] if requirements else steps[-1].source


def test_names_comments_and_layout_stay():
    assert shrunk('''
        #!/usr/bin/env python
        """Adds up."""
        import json, acme
        import os  # for nothing

        # ---- data ----

        SIZE = 1000  # big
        def never_called():
            return os.getcwd()

        # This went with the dump.
        print(json.dumps({"é": SIZE})); unused = 1
        # The prices.
        prix_ttc   = range(SIZE)
        acme.total(
            prix_ttc,
            start=10,
            exact=True,
            label="x",
        )
        print("done")
    ''') == dedent("""\
        import acme

        SIZE = 4  # big

        # The prices.
        prix_ttc   = range(SIZE)
        acme.total(prix_ttc, exact=True)
    """)


def test_the_good_side_keeps_an_assertion_honest():
    source = (
        "import acme\nwanted = 14\nfound = acme.scale(7)\nprint(found)\nassert found == wanted, 'wrong'\n"
    )
    assert shrunk(source) == source.replace("print(found)\n", "")


@pytest.mark.parametrize(
    "around",
    [
        "for _ in range(5):\n    {}",
        "if acme:\n    {}\nelse:\n    print(1)",
        "if not acme: pass\nelif acme: {}",
        "try:\n    {}\nexcept KeyError:\n    pass\nfinally:\n    print(1)",
        "import contextlib\nwith contextlib.nullcontext():\n\tfor _ in 'a':\n\t\t{}\n\t\tbreak",
        "print(1); {}; print(2)",
        "result = {}\nprint(f'{{result}}')",
    ],
)
def test_what_surrounds_the_call_goes(around):
    call = "acme.total([1, 1, 1], exact=True)"
    assert shrunk(f"import acme\n{around.format(call)}\n") == f"import acme\n{call}\n"


def test_a_long_script_loses_its_parser_settings_and_functions():
    source = shrunk("""
        import argparse
        from dataclasses import dataclass
        import acme

        @dataclass
        class Config:
            rows: int = 50
            exact: bool = True

        def load(config, verbose):
            rows = list(range(config.rows))
            return rows

        def add(rows, config):
            value = acme.total(rows, exact=config.exact)
            return value

        def report(rows, config):
            print(add(rows, config))

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--rows", type=int, default=500)
            config = Config(rows=parser.parse_args([]).rows)
            report(load(config, verbose=True), config)

        if __name__ == "__main__":
            main()
    """)
    assert source.count("\n") <= 12
    assert not {"argparse", "Config", "verbose", "500"} & set(source.replace("(", " ").split())


def test_a_parameter_goes_with_the_decorator_that_supplies_it():
    def option(flag, value):
        return lambda function: lambda **rest: function(**rest, **{flag[2:].replace("-", "_"): value})

    source = """
        import acme, cli
        @cli.option("--dry-run", False)
        @cli.option("--exact", True)
        def add(dry_run, exact):
            acme.total([1, 1, 1], exact=exact)
        add()
    """
    assert "dry" not in shrunk(source, cli=SimpleNamespace(option=option))


def test_requirements_that_are_not_needed_go():
    source = "import acme\nacme.total([1, 1, 1], exact=True)\n"
    assert shrunk(source, ("acme", "rich", "numpy<2")) == ScriptDraft(source, ("acme",))


def test_a_secret_or_a_path_is_never_written_in():
    vault = SimpleNamespace(token="***", folder="/home/me/data")
    source = "import acme, vault\nacme.total([1, 1, 1], exact=vault.token[:3] == '***' and vault.folder)\n"
    source = shrunk(source, vault=vault)
    assert "vault.folder" in source and "/home" not in source


def test_a_seed_stays_while_the_script_draws():
    source = "import acme, random\nrandom.seed(1)\nacme.total([1, 1, 1], exact=random.random)\n"
    assert "seed" not in shrunk(source)
    source = "import acme, random\nrandom.seed(1)\nacme.total(random.sample([1, 1, 1], 3), exact=True)\n"
    with mock.patch("firstbad.reducer.expressions.computations", lambda script, ask: ()):
        assert "seed" in shrunk(source)


class Transformers:
    """Enough of transformers to see which model a script gets."""

    class GPT2Config:
        def __init__(self, **settings):
            self.settings = {"n_layer": 12, "n_embd": 768, "activation": "gelu"} | settings

        def to_dict(self):
            return self.settings

        to_diff_dict = to_dict

    def __init__(self):
        stored = self.GPT2Config(n_layer=6, activation="relu", architectures=["GPT2Model"])
        self.AutoConfig = SimpleNamespace(from_pretrained=lambda name: {"org/small": stored}[name])
        self.AutoModel = SimpleNamespace(
            from_config=lambda config: SimpleNamespace(eval=lambda: config.settings),
            from_pretrained=lambda name, **_: stored.settings | {"trained": True},
        )


@pytest.mark.parametrize(
    ("needs", "expected"),
    [
        ("model['activation'] == 'relu'", 'GPT2Config(n_layer=1, n_embd=1, activation="relu")'),
        ("model['n_embd'] == 768", "GPT2Config(n_layer=1)"),
        ("'trained' in model", "from_pretrained(NAME)"),
    ],
)
def test_a_download_gives_way_to_the_smallest_model_that_holds(needs, expected):
    source = f"""
        import acme
        from transformers import AutoModel
        NAME = "org/small"
        model = AutoModel.from_pretrained(NAME, cache_dir="here")
        acme.total([1, 1, 1], exact={needs})
    """
    with mock.patch("firstbad.reducer.expressions.computations", lambda script, ask: ()):
        assert expected in shrunk(source, transformers=Transformers())


NOISE = [
    "x = [1, (2, 3), {'é': 4, **{}}]  # ü",
    "def f(a, /, b=2, *c, d, e=5, **g):\n    '''Doc.\n\n    More.'''\n    return a",
    "class A:\n    @staticmethod\n    def f(x): return (x)\n    y: int = 2",
    "y = 1 if print else (\n    2  # two\n)",
    "z = 1 + \\\n    2",
    "match 1:\n    case 1 | 2: pass\n    case _: pass",
    "\x0c\n# comment\n",
    "print(*(n for n in range(3)), f'{1:>{2}}', sep='')",
    "async def g(x):\n    async with x as y:\n        await y",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(NOISE), max_size=5), st.lists(st.sampled_from(NOISE), max_size=3))
def test_any_noise_goes(before, after):
    needed = "import acme\nacme.total([1, 1, 1], exact=True)"
    assert ast.unparse(ast.parse(shrunk("\n".join([*before, needed, *after])))) == needed


@settings(max_examples=25)
@given(st.lists(st.sampled_from(NOISE), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_it_ends_whatever_the_oracle_says(parts, random):
    for step in reduce(ScriptDraft("\n".join(parts), ()), lambda _: random.random() < 0.3, lambda _: ""):
        assert not ParsedScript(step.source).undefined
