"""Where two runs of a model part, and how that is shown."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from firstbad.report import terminal
from firstbad.report.comment import comment
from firstbad.report.folder import to_json
from firstbad.report.page import page
from firstbad.result import Cause, Details, Operator, Result, Source, Values
from firstbad.values.divergence import MOST_POINTS, ModuleCall, Sample, Sampled, first_divergence
from report.samples import BROKE, PLAIN, sha

ONE, OTHER = [1.0, 2.0, 3.0], [1.0, 2.5, 3.0]


def sampled(*calls, dtype="float32", kept=None):
    """Each call is a name, an input, an output, and perhaps a weight."""
    data = bytearray()

    def sample(numbers):
        row, start = np.array(numbers, float), len(data)
        data.extend(row[:kept].tobytes())
        span = {"low": np.nanmin(row), "high": np.nanmax(row), "mean": np.nanmean(row)}
        values = Values(
            dtype, row.shape, nans=int(np.isnan(row).sum()), **{k: float(v) for k, v in span.items()}
        )
        return (Sample(values, start, len(row[:kept])),)

    listed = [
        ModuleCall(name, {"x": sample(given)}, {"w": sample(*weight)} if weight else {}, sample(made))
        for name, given, made, *weight in calls
    ]
    return Sampled(tuple(listed), data=bytes(data))


def model(positions, embedded):
    return sampled(
        ("conv", ONE, ONE),
        ("lookup", positions, positions),
        ("embed", ONE, embedded),
        ("layer", embedded, embedded),
    )


def test_a_module_whose_inputs_differ_is_passed_over_for_the_one_that_made_them():
    found = first_divergence(model(ONE, ONE), model(OTHER, OTHER))
    assert (found.name, found.weights_differ, found.left_out) == ("embed", False, ())
    assert [(bool(point.difference), point.is_first) for point in found.along] == [
        *((False, False), (True, False), (True, True), (True, False))
    ]


def test_nothing_is_named_where_the_inputs_differ_from_the_start():
    assert first_divergence(sampled(("all", ONE, ONE)), sampled(("all", OTHER, OTHER))) is None


@pytest.mark.parametrize(
    ("dtype", "factor", "differs"),
    [
        ("float32", 1 + 1e-6, False),
        ("float32", 1.001, True),
        ("bfloat16", 1.01, False),
        ("int64", 1 + 1e-9, True),
    ],
)
def test_the_tolerance_follows_the_type(dtype, factor, differs):
    sides = (sampled(("m", ONE, np.array(ONE) * scale), dtype=dtype) for scale in (1, factor))
    assert bool(first_divergence(*sides)) == differs


@pytest.mark.parametrize("changed", [[1, 2, np.nan], [1, 2, 9], [1, 2, 3, 3]])
def test_what_the_sample_lacks_shows_in_the_summary(changed):
    found = first_divergence(sampled(("m", ONE, ONE), kept=2), sampled(("m", ONE, changed), kept=2))
    assert found.name == "m" and "at least 2 values" in found.left_out[0]


def test_a_later_step_of_training_says_that_the_weights_differ_and_the_plot_stays_small():
    steps = [("m", ONE, ONE, ONE)] * 700
    found = first_divergence(sampled(*steps), sampled(*steps[:333], *[("m", ONE, OTHER, OTHER)] * 367))
    assert (found.call_number, found.weights_differ) == (334, True)
    assert len(found.along) <= MOST_POINTS and sum(point.is_first for point in found.along) == 1


def test_every_view_shows_the_operator_its_source_its_commits_and_the_module():
    nans, zeros = Values("float32", (2,), nans=2), Values("float32", (2,), low=0, high=0, mean=0)
    operator = Operator(
        "a", {"a": Values("float32", (2,), (1,))}, zeros, nans, cures=True, module="<M>", line=7
    )
    source = Source("blur_impl", "cpu/Blur.cpp", called_from=(Source("blur"),))
    cause = Cause("compiled", call="aten.blur", operator=operator, source=source, candidates=(sha("x"),))
    divergence = first_divergence(model(ONE, ONE), model(OTHER, OTHER))
    result = replace(PLAIN, changes=(replace(BROKE, commit=None, cause=cause, divergence=divergence),))
    shown = terminal.summary(result, Details())
    for said in (
        *(
            "aten.blur(a)",
            "a: float32[2], strides (1,)",
            "in <M>, from line 7",
            "0.6.2 gives float32[2], 2 NaN",
        ),
        *("blur_impl in cpu/Blur.cpp", "called from blur", "leads only", "embed is the first module"),
    ):
        assert said in shown
    assert "`aten.blur(a)`" in comment(result, Details())
    html = page([(result, Details())])
    assert "<M>" not in html and html.count('<li class="first" title="embed: 0.12"') == 1
    assert msgspec.json.decode(to_json(result), type=Result) == result
