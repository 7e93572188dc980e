"""`explain`, `check` and `conform` on the norms of image and serving models."""

import functools

import numpy as np
import pytest
import torch
from engines import small_only
from ml_dtypes import bfloat16
from support import exact_image_norm, noise

import rmsnorm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about hard cases

WAN = {"channel_axis": 1, "statistic": "l2-clamped", "factor": 40**0.5, "activation": "silu"}
ADA_LN = {"axis": -1, "weight_offset": 1}

# The shape of x, that of the weight and the bias, and the options.
CALLS = [
    ((2, 40, 3, 5), (40, 1, 1), WAN),
    ((40, 3, 5), (40,), {"channel_axis": 0, "statistic": "l2"}),
    ((3, 5, 40), (3, 1, 40), ADA_LN),
]


def inputs_and_results(shape, affine_shape, options):
    x, dy = noise(*shape), noise(*shape, seed=1)
    inputs = {
        "x": x,
        "dy": dy,
        "weight": noise(*affine_shape),
        "bias": noise(*affine_shape, seed=1),
    }
    exact = (each.astype(np.float32) for each in exact_image_norm(**inputs, **options))
    return inputs, dict(zip(("y", "dx", "dweight", "dbias"), exact, strict=True))


@pytest.mark.parametrize(("shape", "affine_shape", "options"), CALLS)
def test_explain_judges_each_result(shape, affine_shape, options):
    inputs, results = inputs_and_results(shape, affine_shape, options)
    assert rmsnorm.explain(**inputs, **results, **options)
    for name, result in results.items():
        found = rmsnorm.explain(**inputs, **results | {name: result * 1.01}, **options)
        assert not found and [each for each in results if found.wrong[each]] == [name]


@pytest.mark.parametrize(("shape", "affine_shape", "options"), CALLS)
def test_check_compares_each_output(shape, affine_shape, options):
    inputs, results = inputs_and_results(shape, affine_shape, options)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    report = rmsnorm.check("cpu", "reference", **tensors, **options)
    counts = {name: output.between.count for name, output in report.outputs.items()}
    assert report and counts == {name: result.size for name, result in results.items()}

    del inputs["dy"]
    assert rmsnorm.check(lambda *_: results["y"], "cpu", **inputs, **options)
    assert not rmsnorm.check(lambda *_: results["y"] * 1.01, "cpu", **inputs, **options)


@pytest.mark.parametrize(
    ("stated", "actual"),
    [
        ({}, {"statistic": "l2", "eps": 1e-6}),
        ({}, {"activation": "silu"}),
        ({"activation": "silu"}, {"activation": None}),
        ({"bias": noise(40, seed=1)}, {"bias": None}),
    ],
)
def test_explain_gives_the_keywords_that_reproduce_a_result(stated, actual):
    x, weight = noise(2, 40, 40) * np.float32([[[1e-4]], [[1]]]), noise(40)
    y = rmsnorm.rms_norm(x, weight, **stated | actual)
    found = rmsnorm.explain(x, y, weight, **stated)
    assert not found and found.options
    assert rmsnorm.rms_norm(x, weight, **stated | found.options).tobytes() == y.tobytes()


def test_explain_names_an_exact_sum():
    x, residual = (noise(8, 256, dtype=bfloat16, seed=seed) for seed in (0, 1))
    y, total = rmsnorm.add_rms_norm(x, residual, exact_sum=True)
    assert rmsnorm.explain(x, y, residual=residual, sum=total).options == {"exact_sum": True}
    assert rmsnorm.explain(x, y, residual=residual, sum=total, exact_sum=True)


# --- conform ---


@small_only
def exact(x, weight, dy, eps, bias=None, **options):
    """Returns y and the gradients in float32."""
    results = exact_image_norm(x, dy, weight, bias, eps=eps, **options)
    return [each.astype(np.float32) for each in results]


def forward(
    x, weight, eps, bias=None, channel_axis=None, statistic="rms", factor=1, activation=None
):
    options = {"statistic": statistic, "factor": factor, "activation": activation}
    return exact(x, weight, x, eps, bias, channel_axis=channel_axis, **options)[0]


def backward(x, weight, dy, eps, bias=None, channel_axis=None, activation=None):
    return exact(x, weight, dy, eps, bias, channel_axis=channel_axis, activation=activation)[1:]


def test_a_function_gets_the_cases_of_the_keywords_that_it_takes():
    seen = set()

    def watched(function):
        @functools.wraps(function)
        def watching(x, weight, *others, **keywords):
            seen.update(keywords, ["modulated"] * (weight.ndim > 1))
            return function(x, weight, *others, **keywords)

        return watching

    assert rmsnorm.conform(watched(forward), watched(backward), full_range=False, modulated=True)
    assert seen == {"bias", "channel_axis", "statistic", "factor", "activation", "modulated"}


def test_an_axis_parameter_does_not_ask_for_modulation():
    def flat_weight_only(x, weight, eps, axis=-1):
        return forward(x, weight.reshape(x.shape[axis]), eps)

    assert rmsnorm.conform(flat_weight_only, full_range=False)
    assert not rmsnorm.conform(flat_weight_only, full_range=False, modulated=True)


def test_a_modulated_weight_also_comes_as_a_chunk_of_a_larger_array():
    def assumes_packed_weight(x, weight, eps):
        if weight.ndim == 1:
            raise NotImplementedError  # to save time
        weight = np.lib.stride_tricks.as_strided(weight, strides=weight.copy().strides)
        return rmsnorm.rms_norm(x, weight, eps, axis=-1)

    report = rmsnorm.conform(assumes_packed_weight, full_range=False, modulated=True)
    assert any("only with gaps between the rows of weight" in it.cause for it in report.findings)


def test_a_convention_of_a_channel_axis_makes_every_x_an_image():
    def wan(x, weight, eps):
        if x.ndim != 4:
            raise NotImplementedError
        return forward(x, weight, eps, **WAN)

    def assumes_contiguous(x, weight, eps):
        in_memory = x.ravel("K").reshape(x.shape)
        return wan(in_memory, weight, eps)

    assert rmsnorm.conform(wan, full_range=False, **WAN)
    (finding,) = rmsnorm.conform(assumes_contiguous, full_range=False, **WAN).findings
    assert finding.cause.startswith("only with channels last in memory, ")
    with pytest.raises(ValueError, match="from -4 to 3"):
        rmsnorm.conform(wan, channel_axis=4)


def test_a_convention_applies_only_where_its_operand_is():
    @small_only
    def fused(x, weight, eps, residual=None):
        if residual is None:
            return rmsnorm.rms_norm(x, weight, eps)
        return rmsnorm.add_rms_norm(x, residual, weight, eps, exact_sum=True)

    assert rmsnorm.conform(fused, like=np.empty(0, bfloat16), full_range=False, exact_sum=True)
    assert not rmsnorm.conform(fused, like=np.empty(0, bfloat16), full_range=False)
