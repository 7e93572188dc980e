"""The norms of image and serving models: a channel axis, modulation, and the epilogue."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import assert_close, assert_same_bits, exact_image_norm, noise

from rmsnorm import add_rms_norm, rms_norm, rms_norm_backward

BACKENDS = "cpu", "reference"


def both_directions(x, dy, weight=None, bias=None, **options):
    y = rms_norm(x, weight, bias=bias, **options)
    return y, *rms_norm_backward(x, weight, dy, bias=bias, **options)


WAN = {"channel_axis": 1, "statistic": "l2-clamped", "factor": 20**0.5, "activation": "silu"}
ADA_LN = {"axis": -1, "weight_offset": 1}

# The shapes of x, the weight and the bias, and the options.
CALLS = [
    ((3, 20), (20,), (20,), {}),
    ((3, 20), None, (20,), {}),
    ((3, 20), (20,), None, {"statistic": "l2", "eps": 0.5}),
    ((9, 20), (20,), None, {"statistic": "l2-clamped", "eps": 4.5}),  # clamps some of the rows
    ((3, 20), None, None, {"factor": -2.5}),
    ((3, 20), (20,), None, {"activation": "silu"}),
    ((2, 20, 3, 5), (20,), None, {"channel_axis": 1}),
    ((20, 3, 5), (20, 1, 1), (20,), {"channel_axis": 0}),
    ((2, 3, 20, 5), None, None, {"channel_axis": -2}),
    ((2, 20, 2, 3, 5), (20, 1, 1, 1), (20, 1, 1, 1), WAN),
    ((2, 20, 3, 5), (2, 20, 1, 1), (20, 1, 1), WAN),
    ((2, 5, 20), (2, 1, 20), (2, 1, 20), ADA_LN),
    ((2, 5, 20), (2, 5, 20), (20,), ADA_LN),
    ((2, 5, 20), (5, 20), (2, 1, 20), ADA_LN | {"activation": "silu"}),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("shape", "weight_shape", "bias_shape", "options"), CALLS)
def test_both_directions_match_the_formula(shape, weight_shape, bias_shape, options, backend):
    for dtype, tolerance in (np.float32, 1e-5), (np.float64, 1e-13):
        arrays = [
            each and noise(*each, dtype=dtype, seed=seed)
            for seed, each in enumerate((shape, shape, weight_shape, bias_shape))
        ]
        results = both_directions(*arrays, backend=backend, **options)
        for actual, expected in zip(results, exact_image_norm(*arrays, **options), strict=True):
            if expected is None:
                assert actual is None
            else:
                assert actual.dtype == dtype
                assert_close(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize(
    ("shape", "modulation", "options"),
    [
        ((3, 19, 40), (3, 1, 40), ADA_LN),
        ((3, 19, 40), (3, 19, 40), ADA_LN),
        ((3, 20, 5, 4), (3, 20, 1, 1), WAN | {"channel_axis": -3}),
    ],
)
def test_modulation_has_the_bits_of_a_call_for_each_sample(
    shape, modulation, options, dtype, backend
):
    shapes = shape, shape, modulation, modulation
    arrays = [noise(*each, dtype=dtype, seed=seed) for seed, each in enumerate(shapes)]
    together = both_directions(*arrays, backend=backend, **options)
    samples = np.ndindex(modulation[:2]) if modulation == shape else range(3)
    for sample in samples:
        alone = both_directions(*(each[sample] for each in arrays), backend=backend, **options)
        for whole, part in zip(together, alone, strict=True):
            assert_same_bits(whole[sample], part)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_channel_axis_has_the_bits_of_that_axis_moved_last(backend):
    x, dy = (noise(2, 20, 3, 7, dtype=bfloat16, seed=seed) for seed in (0, 1))
    weight, bias = noise(20), noise(20, seed=1)
    y, dx, dweight, dbias = both_directions(x, dy, weight, bias, backend=backend, **WAN)
    moved = (np.moveaxis(each, 1, -1).copy() for each in (x, dy))
    expected = both_directions(
        *moved, weight, bias, backend=backend, **WAN | {"channel_axis": None}
    )
    actual = np.moveaxis(y, 1, -1), np.moveaxis(dx, 1, -1), dweight, dbias
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_exact_sum_is_normalized_before_it_is_rounded(backend):
    x, residual = (noise(4, 70, dtype=bfloat16, seed=seed) for seed in (0, 1))
    exact = x.astype(np.float32) + residual.astype(np.float32)
    y, total = add_rms_norm(x, residual, exact_sum=True, backend=backend)
    assert_same_bits(total, exact.astype(bfloat16))
    assert_same_bits(y, rms_norm(exact, dtype=bfloat16, backend=backend))
    assert y.tobytes() != add_rms_norm(x, residual, backend=backend)[0].tobytes()


def test_the_fused_sum_takes_the_whole_epilogue():
    x, residual = noise(2, 20, 3), noise(2, 20, 3, seed=1)
    options = WAN | {"weight": noise(20), "bias": noise(20, 1)}
    y, total = add_rms_norm(x, residual, **options)
    assert_same_bits(total, x + residual)
    assert_same_bits(y, rms_norm(total, **options))


def test_dbias_may_be_accumulated_with_or_without_a_weight():
    x, dy, weight = noise(6, 40), noise(6, 40, seed=1), noise(40)
    _, dweight, dbias = rms_norm_backward(x, weight, dy, bias=weight)
    totals = {"dweight": np.ones(40, np.float32), "dbias": np.ones(40, np.float32)}
    results = rms_norm_backward(x, weight, dy, bias=weight, accumulate=True, **totals)
    assert results[2] is totals["dbias"]
    assert_same_bits(totals["dweight"], dweight + 1)
    rms_norm_backward(x, None, dy, bias=weight, dbias=totals["dbias"], accumulate=True)
    assert_same_bits(totals["dbias"], dbias + 1 + dbias)


@pytest.mark.parametrize(("given", "missing"), [("dweight", "dbias"), ("dbias", "dweight")])
def test_a_new_array_is_never_accumulated_into(given, missing):
    x, weight = noise(2, 4), noise(4)
    with pytest.raises(TypeError, match=f"accumulate needs a {missing}"):
        rms_norm_backward(x, weight, x, bias=weight, accumulate=True, **{given: noise(4)})


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "channel_axis and axis are both given", {"channel_axis": 0, "axis": -1}),
        (ValueError, r"channel_axis is 3, but x of shape \[2, 3, 4\]", {"channel_axis": 3}),
        (ValueError, "give an axis of -1", {"weight": noise(2, 1, 4)}),
        (ValueError, "give a channel axis of 1", {"weight": noise(3)}),
        (ValueError, r"bias has shape \[3, 1, 4\]", {"bias": noise(3, 1, 4), "axis": -1}),
        (TypeError, "bias must be .* not float", {"bias": 0.5}),
        (ValueError, "factor is inf", {"factor": float("inf")}),
        (NotImplementedError, "a gate and bias", {"gate": noise(2, 3, 4), "bias": noise(4)}),
    ],
)
def test_bad_options_are_named(error, words, options):
    x, weight = noise(2, 3, 4), options.get("weight")
    others = {name: value for name, value in options.items() if name != "weight"}
    with pytest.raises(error, match=words):
        rms_norm(x, weight, **others)
    with pytest.raises(error, match=words):
        rms_norm_backward(x, weight, x, **others)
