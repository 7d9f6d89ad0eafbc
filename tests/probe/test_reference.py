"""Comparing a run's output with what the good end put out."""

import io
import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad import InputError
from firstbad.probe.reference import Tolerance, learn
from firstbad.probe.request import Run
from scenes import publish


def difference(good, bad, source="", **tolerance):
    *runs, run = (Run(printed=run) if isinstance(run, str) else Run(kept=run) for run in (*good, bad))
    return learn(runs, Tolerance(**tolerance), source, {"acme": "1.0", "torch": "2.4.1"}).difference(run)


def npy(values, **options):
    np.save(file := io.BytesIO(), np.array(values, **options))
    return {"a.npy": file.getvalue()}


def safetensors(kind, dtype, **tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for key, values in tensors.items():
        raw = np.array(values, dtype).tobytes()
        header[key] = {"dtype": kind, "shape": np.shape(values), "data_offsets": [len(data), len(data + raw)]}
        data += raw
    text = json.dumps(header).encode()
    return {"m.safetensors": len(text).to_bytes(8, "little") + text + data}


def bfloat16(**tensors):
    return safetensors("BF16", ml_dtypes.bfloat16, **tensors)


def saved(value):
    return {"a.json": json.dumps(value).encode()}


@pytest.mark.parametrize(
    ("good", "bad", "expected"),
    [
        (["a\nloss 0.5."], "a\nloss 0.75.", "line 2 has 0.75, not 0.5 (off by 0.25), in 'loss 0.75.'"),
        (["loss=0.500000001"], "loss=5.0e-01", ""),
        (["[ 1., -2.]"], "[1.0, -2.0]", ""),
        (["0 days 1 hour"], "1 hour", "line 1 is '1 hour', not '0 days 1 hour'"),
        (["nan"], "nan", ""),
        (["inf"], "1.0", "line 1 has 1.0, not inf (off by inf), in '1.0'"),
        (["id 1000000"], "id 1000001", "line 1 has 1000001, not 1000000 (off by 1), in 'id 1000001'"),
        (["equal: False"], "equal: True", "line 1 is 'equal: True', not 'equal: False'"),
        (["9f86d081884c7d65"], "60303ae22b998861", "line 1 is '60303ae22b998861', not '9f86d081884c7d65'"),
        (["a\nb"], "a", "the output ends before 'b'"),
        (["a"], "a\nb", "line 2 is new: 'b'"),
        (["<A at 0x7f00aa10> /a/b/c.py 0.0s"], "<A at 0x55d0aa18> /d/e/c.py 1.2s", ""),
        (["1\r2\rdone\n 50%|##  | 1/2"], "1\rdone", ""),
        (["pid 1 loss 2", "pid 7 loss 2"], "pid 9 loss 2", ""),
        (["pid 1 x 2", "pid 7 x 2"], "pid 9 x 3", "line 1 has 3, not 2 (off by 1), in 'pid 9 x 3'"),
        (["wait 1\nx 2", "wait 1\nwait 2\nx 2"], "x 2", ""),
        (["wait 1\nx 2", "wait 1\nwait 2\nx 2"], "x 3", "line 1 has 3, not 2 (off by 1), in 'x 3'"),
        (["abc\nx 2", "de\nf\nx 2"], "gh\nx 2", ""),
        (["abc\nx True", "de\nf\nx True"], "gh\nx False", "the output ends before 'x True'"),
        (
            [npy([[1.0, 2.0]])],
            npy([[1.0, 2.5]]),
            "a.npy has 2.5 at [0, 1], not 2.0 (1 of 2 differ, by up to 0.5)",
        ),
        ([npy(1.0)], npy(2.0), "a.npy has 2.0 at [], not 1.0 (1 of 1 differ, by up to 1)"),
        ([npy([1.0, np.nan])], npy([1.0000001, np.nan]), ""),
        ([npy([1, 2]), npy([1, 3])], npy([1, 4]), ""),
        ([npy([1, 2])], npy([1]), "a.npy has shape (1,), not (2,)"),
        ([npy([1.0])], npy([1.0], dtype="f2"), "a.npy has type float16, not float64"),
        ([npy([1])], {}, "a.npy is not written"),
        ([npy([1])], npy([1]) | saved(1), "a.json is new"),
        (
            [bfloat16(w=[1, 2], b=[3])],
            bfloat16(b=[3.5], w=[1, 2]),
            "m.safetensors['b'] has 3.5 at [0], not 3.0 (1 of 1 differ, by up to 0.5)",
        ),
        ([bfloat16(w=[1], b=[3])], bfloat16(w=[1]), "m.safetensors['b'] is missing"),
        ([saved({"a": [1, True]})], saved({"a": [1, False]}), "a.json['a'][1] is 'false', not 'true'"),
        ([saved({"a": 1, "acme_version": "1.0"})], saved({"acme_version": "1.1", "a": 1}), ""),
    ],
)
def test_the_first_difference(good, bad, expected):
    assert difference(good, bad) == expected


def test_tolerances_can_be_widened():
    assert difference(["1.0 100"], "1.05 104", rtol=0.1) == difference([npy([0.0])], npy([0.5]), atol=1) == ""
    assert difference(["1.0"], "1.2", rtol=0.1)


def test_a_printed_version_is_no_difference():
    assert difference(["1.0 2.4.1+cpu"], "1.1.0rc1 2.5.0", "print(acme.__version__)") == ""
    assert difference(["1.0"], "1.1", "print(acme.loss())")


@pytest.mark.parametrize(
    ("source", "good", "new_version", "new_loss"),
    [
        ("print('conversion', loss())  # version", "conversion 1.0", None, "conversion 1.1"),
        ("if acme.__version__ > '1': pass\nprint(loss())", "1.0", None, "1.1"),
        ("print(acme.__version__)\nprint('loss', x)", "1.0\nloss 1.0", "1.1\nloss 1.0", "1.0\nloss 1.1"),
        ("print(acme.__version__)\nprint(loss())", "1.0\n1.0", "1.1\n1.0", "1.0\n1.1"),
        ("v = version('acme')\nprint(loss(), v)", "1.0 1.0", "1.0 1.1", "1.1 1.0"),
        ("print(f'on {get_version()}: x={x}')", "on 1.0: x=1.0", "on 2.0.1: x=1.0", "on 1.0: x=1.1"),
        ("log('using %s' % acme.VERSION)", "using 1.0\nx 1.0", "using 1.1\nx 1.0", "using 1.0\nx 2.0"),
        ("", "Acme 1.0, x 1.0", "Acme 1.1, x 1.0", "Acme 1.0, x 1.1"),
        ("", "2.4.1 at 10.0.0.1", "2.5.0 at 10.0.0.1", "2.4.1 at 10.0.0.2"),
        ("", saved({"conversion": 1.0}), None, saved({"conversion": 1.1})),
        (
            "save({'lib': acme.__version__, 'x': x})",
            saved({"lib": "1.0", "x": 1.0}),
            saved({"lib": "1.1", "x": 1.0}),
            saved({"lib": "1.0", "x": 1.1}),
        ),
    ],
)
def test_a_number_that_equals_a_version_is_still_compared(source, good, new_version, new_loss):
    assert difference([good], new_version or good, source) == ""
    assert difference([good], new_loss, source)


FORMS = {
    "line": lambda values: f"loss {values[0]}",
    "json": lambda values: saved({"loss": list(values[:20])}),
    "array": npy,
    "float32": lambda values: npy(values, dtype="f4"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("noise", "runs"), [(1e-9, 3), (1e-7, 3), (2e-5, 8)])
@pytest.mark.parametrize("centre", [1.0, 0.0])
def test_noise_is_no_difference_and_hides_none(form, noise, runs, centre):
    draw = np.random.default_rng(0)
    noise = noise if centre else min(noise, 1e-7)
    for _ in range(10):
        *good, again, bad = draw.normal(centre, noise, (runs + 2, 2000))
        bad[0] += 0.005
        assert difference(list(map(form, good)), form(again)) == ""
        assert difference(list(map(form, good)), form(bad))


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        ("", ["took 0.1001", "took 0.1002"], "took 9.5"),
        ("print(time.time() - start)", ["0.1001", "0.1002"], "9.5"),
        ("", [f"at {5000 + run / 10}" for run in range(8)], "at 9000.5"),
        ("", ["x 0.3", "x 0.9"], "x 5000.5"),
        ("", ["x nan", "x 0.9"], "x 5.5"),
        ("", [npy([1.0, 0.3]), npy([1.0, 0.9])], npy([1.0, 5000.5])),
    ],
)
def test_timings_and_arbitrary_numbers_are_ignored(source, good, bad):
    assert difference(good, bad, source) == ""


SMALL_FLOATS = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
SMALL_FLOATS |= {"F8_E4M3FNUZ": "float8_e4m3fnuz", "F16": "float16"}


@pytest.mark.parametrize(("kind", "name"), SMALL_FLOATS.items())
@pytest.mark.parametrize("as_npy", [False, True])
def test_small_floats_are_compared_by_value_shape_and_type(kind, name, as_npy):
    def file(values, kind=kind, name=name):
        return npy(values, dtype=name) if as_npy else safetensors(kind, name, w=values)

    def from_good(bad, **tolerance):
        return difference([file([0.0, 224.0])], bad, f"x.astype({name})", **tolerance)

    assert from_good(file([-0.0, 224.0])) == from_good(file([0.0, 192.0]), rtol=0.2) == ""
    assert "has 192.0 at [1], not 224.0" in from_good(file([0.0, 192.0]), rtol=0.1)
    assert "has nan at [1], not 224.0 (1 of 2 differ)" in from_good(file([0.0, np.nan]), rtol=0.5)
    assert "has shape (1, 2), not (2,)" in from_good(file([[0.0, 224.0]]))
    assert f"has type float32, not {name}" in from_good(file([0.0, 224.0], "F32", "float32"))


def test_packed_and_unknown_types():
    def packed(byte):
        header = json.dumps({"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}).encode()
        return {"m.safetensors": len(header).to_bytes(8, "little") + header + bytes([byte])}

    assert difference([packed(0x20)], packed(0x28)) == ""
    assert "has 6.0 at [1], not 1.0" in difference([packed(0x20)], packed(0x70))
    unknown = [safetensors("Q3", "u1", w=[1])]
    assert difference(unknown, safetensors("Q3", "u1", w=[2]), rtol=1)
    assert "has type uint8" in difference(unknown, safetensors("U8", "u1", w=[1]))


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    with pytest.raises(InputError, match=r"a\.npy, which cannot be compared"):
        difference([npy([Trap()])], {})
    assert "cannot be read" in difference([npy([1])], npy([Trap()]))
    assert not (tmp_path / "sprung").exists()


@given(st.sampled_from([npy([1.0, 2.0]), bfloat16(w=[1, 2]), saved({"a": [1]})]), st.data())
def test_a_file_that_is_cut_short_is_a_difference(files, data):
    ((name, whole),) = files.items()
    assert difference([files], {name: whole[: data.draw(st.integers(0, len(whole) - 1))]})


@given(st.lists(st.text("ab 1.-e\n", max_size=20), min_size=1, max_size=3))
def test_each_good_run_agrees_with_what_was_learnt(texts):
    assert [difference(texts, text) for text in texts] == [""] * len(texts)


def test_standard_output_comes_back_whole_and_without_warnings(index, probe):
    publish(index, {"1.0": "import warnings\nwarnings.warn('going away')"})
    run = probe("import acme\nprint('x' * 500_000)", keep_printed=True)
    assert run.printed == "x" * 500_000 + "\n"
    assert "going away" in probe("import acme", keep_printed=True).output
    assert probe("print('x' * 9 * 2**20)", keep_printed=True).too_large == ("standard output",)
