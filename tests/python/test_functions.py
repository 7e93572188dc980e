"""What rms_norm, add_rms_norm and rms_norm_backward compute and refuse, on NumPy arrays."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from support import assert_close, assert_same_bits, exact_backward, exact_forward, noise

from rmsnorm import _native, add_rms_norm, rms_norm, rms_norm_backward

DTYPES = [np.float16, bfloat16, np.float32, np.float64]


def tolerance(dtype):
    """A 16-bit result is rounded once, and a wider one has the errors of several steps."""
    ulps = 1 if finfo(dtype).bits == 16 else 6
    return ulps * float(finfo(dtype).eps)


def test_every_input_and_option_of_the_c_library_has_a_keyword():
    functions = rms_norm, add_rms_norm, rms_norm_backward
    keywords = {name for each in functions for name in inspect.signature(each).parameters}
    inputs = [operand["name"] for operand in _native.operands if not operand["is_output"]]
    assert "weight" in inputs and "eps" in _native.option_names
    assert keywords >= {*inputs, *_native.option_names}


@pytest.mark.parametrize("weight_dtype", DTYPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward_match_the_formula(dtype, weight_dtype):
    x, dy = noise(3, 5, 300, dtype=dtype), noise(3, 5, 300, dtype=dtype, seed=1)
    weight = noise(300, dtype=weight_dtype)
    y = rms_norm(x, weight, 1e-3)
    dx, dweight = rms_norm_backward(x, weight, dy, 1e-3)
    assert all(type(each) is np.ndarray for each in (y, dx, dweight))
    dweight_dtype = np.float64 if np.float64 in (dtype, weight_dtype) else np.float32
    assert (y.dtype, dx.dtype, dweight.dtype) == (dtype, dtype, dweight_dtype)
    narrow = rms_norm_backward(x, weight, dy, 1e-3, dweight=np.empty_like(weight))[1]
    assert_close(narrow, dweight, tolerance(weight_dtype))
    assert_close(y, exact_forward(x, weight, 1e-3), tolerance(dtype), tolerance(dtype) * 1e-4)
    exact_dx, exact_dweight = exact_backward(x, weight, dy, 1e-3)
    assert_close(dx, exact_dx, tolerance(dtype), tolerance(dtype))
    assert_close(dweight, exact_dweight, tolerance(dweight_dtype), 10 * tolerance(dweight_dtype))


@pytest.mark.parametrize(
    ("x_dtype", "residual_dtype", "wider"),
    [
        (np.float32, bfloat16, np.float32),
        (np.float16, bfloat16, np.float32),
        (np.float64, np.float16, np.float64),
        (bfloat16, bfloat16, bfloat16),
    ],
)
def test_the_sum_has_the_wider_dtype(x_dtype, residual_dtype, wider):
    x, residual = noise(3, 8, dtype=x_dtype), noise(3, 8, dtype=residual_dtype, seed=1)
    y, total = add_rms_norm(x, residual)
    assert y.dtype == x_dtype
    assert_same_bits(total, x.astype(wider) + residual.astype(wider))


def test_defaults_are_no_weight_and_an_eps_of_1e_6():
    x = np.float32([1e-3])
    assert_close(rms_norm(x), [0.70710679])
    dx, dweight = rms_norm_backward(x, None, np.float32([1]))
    assert_close(dx, [353.55338], 1e-5)
    assert dweight is None


def test_the_weight_or_the_axis_picks_the_dimensions():
    x, weight, dy = noise(2, 3, 4), noise(3, 4), noise(2, 3, 4, seed=1)
    y = rms_norm(x, weight)
    assert_close(y, exact_forward(x, weight, rank=2))
    for axis in (1, -2):
        assert_same_bits(rms_norm(x, weight.ravel(), axis=axis), y)
        assert_close(rms_norm(x, axis=axis), exact_forward(x, rank=2))
        dx, _ = rms_norm_backward(x, None, dy, axis=axis)
        assert_close(
            dx.reshape(2, 12), exact_backward(x.reshape(2, 12), 1, dy.reshape(2, 12))[0], 1e-5
        )


@pytest.mark.parametrize("spelling", ["bf16", "bfloat16", bfloat16, np.dtype(bfloat16)])
def test_early_rounding_a_weight_offset_and_each_spelling_of_a_dtype(spelling):
    x, weight = np.array([1, 2], bfloat16), np.full(2, 1.015625, bfloat16)
    assert rms_norm(x, weight)[0] == 0.640625
    assert rms_norm(x, weight, early_rounding=spelling)[0] == 0.64453125
    assert rms_norm(x.astype(np.float32), dtype=spelling).dtype == bfloat16
    y = rms_norm(x, weight, weight_offset=1, dtype=np.float32)
    assert_close(y, exact_forward(x, [2.015625] * 2))
    dx, _ = rms_norm_backward(y, weight, y[::-1], weight_offset=1)
    assert_close(dx, exact_backward(y, [2.015625] * 2, y[::-1])[0], 1e-5)


def test_the_fused_add_has_the_bits_of_add_then_norm():
    x, residual, weight = noise(4, 70, dtype=bfloat16), noise(4, 70, seed=1), noise(70)
    expected_sum = x.astype(np.float32) + residual
    y, total = add_rms_norm(x, residual, weight)
    assert_same_bits(total, expected_sum)
    assert_same_bits(y, rms_norm(total, weight, dtype=bfloat16))
    results = add_rms_norm(x, residual, weight, out=x, sum_out=residual)
    assert results[0] is x and results[1] is residual
    assert_same_bits(x, y)
    assert_same_bits(residual, expected_sum)
    dx, _ = rms_norm_backward(total, weight, y, dsum=total)
    assert_close(dx, exact_backward(total, weight, y)[0] + total, 1e-5, 1e-5)


def test_outputs_may_be_the_callers_arrays_or_the_inputs_themselves():
    x, weight, dy = noise(6, 40), noise(40), noise(6, 40, seed=1)
    y, (dx, dweight) = rms_norm(x, weight), rms_norm_backward(x, weight, dy)
    total = np.ones(40, np.float32)
    results = rms_norm_backward(x, weight, dy, dx=dy, dweight=total, accumulate=True)
    assert results[0] is dy and results[1] is total
    assert rms_norm(x, weight, out=x) is x
    assert_same_bits(x, y)
    assert_same_bits(dy, dx)
    assert_same_bits(total, dweight + 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_empty_batch_has_a_dweight_of_zeros(dtype):
    x, weight = np.empty((0, 128), dtype), np.ones(128, dtype)
    assert rms_norm(x, weight).shape == (0, 128)
    assert_same_bits(
        rms_norm_backward(x, weight, x, dweight=weight + weight)[1], np.zeros(128, dtype)
    )


def test_f64_forward_keeps_a_tiny_element_under_a_huge_weight():
    y = rms_norm(np.array([1e40, 1e-290]), np.array([1, 1e300]), 0, backend="cpu")
    np.testing.assert_allclose(y, [2**0.5, 2**0.5 * 1e-30], rtol=1e-14, equal_nan=False)


def test_calls_from_several_threads_give_the_same_bits():
    xs, weight = [noise(64, 1024, seed=seed) for seed in range(32)], noise(1024)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: rms_norm_backward(x, weight, x)[1], xs))
    for x, dweight in zip(xs, results, strict=True):
        assert_same_bits(dweight, rms_norm_backward(x, weight, x)[1])


X = noise(2, 4)


BAD_CALLS = [
    (TypeError, "x must be a NumPy array or a DLPack tensor, not list", {"x": [1.0]}),
    (TypeError, "weight must be .* not float", {"weight": 2.0}),
    (TypeError, "x is int64, but must be float16", {"x": np.arange(4)}),
    (TypeError, "weight is complex64", {"weight": np.ones(4, np.complex64)}),
    (TypeError, "x is object", {"x": X.astype(object)}),
    (TypeError, "x is .V2", {"x": np.zeros(4, "V2")}),
    (TypeError, "out is uint16", {"out": np.zeros((2, 4), np.uint16)}),
    (TypeError, "x is a masked array", {"x": np.ma.masked_less(X, 0)}),
    (TypeError, "dtype is int8", {"early_rounding": "int8"}),
    (TypeError, "out or dtype", {"dtype": "f16"}),
    (ValueError, r"weight has shape \[3\], but the rows of x \[2, 4\]", {"weight": noise(3)}),
    (ValueError, r"y has shape \[2, 4\], but x has \[4\]", {"x": X[0]}),
    (ValueError, "eps is -1", {"eps": -1}),
    (ValueError, "eps is nan", {"eps": float("nan")}),
    (ValueError, "no axis 2", {"axis": 2}),
    (ValueError, "no axis -3", {"axis": -3}),
    (ValueError, "zero width", {"x": X[:, :0]}),
    (ValueError, r"x of shape \[\]", {"x": np.array(1.0)}),
    (ValueError, "x: .* has 9 dimensions", {"x": np.ones((1,) * 9)}),
    (ValueError, "y overlaps x", {"out": X[::-1]}),
    (ValueError, "no weight", {"weight_offset": 1}),
    (ValueError, 'unknown backend "gpu"; the backends are auto, .*cpu', {"backend": "gpu"}),
    (ValueError, "null byte", {"backend": "cpu\0"}),
]


@pytest.mark.parametrize(("error", "words", "arguments"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_nothing(error, words, arguments):
    out = np.zeros_like(X)
    with pytest.raises(error, match=words):
        rms_norm(**{"x": X, "out": out} | arguments)
    assert not out.any()
    assert_same_bits(X, noise(2, 4))


def test_a_bad_backward_call_names_its_cause():
    with pytest.raises(TypeError, match="accumulate needs a dweight"):
        rms_norm_backward(X, X[0], X, accumulate=True)
    with pytest.raises(ValueError, match="dweight is given, but weight is NULL"):
        rms_norm_backward(X, None, X, dweight=noise(4))
    with pytest.raises(TypeError, match="dy must be .* not NoneType"):
        rms_norm_backward(X, None, None)


def test_an_output_too_large_for_memory_raises():
    with pytest.raises(MemoryError):
        rms_norm(np.broadcast_to(np.float32(1), (1 << 40, 1 << 10)))
