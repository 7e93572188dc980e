import resource
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from support import assert_close, assert_same_bits, exact_backward, exact_forward, noise

from rmsnorm import add_rms_norm, rms_norm, rms_norm_backward

DTYPES = [np.float16, bfloat16, np.float32, np.float64]


def tolerance(dtype):
    return float(finfo(dtype).eps) * (1 if finfo(dtype).bits == 16 else 6)


@pytest.mark.parametrize("weight_dtype", DTYPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward_match_the_formula(dtype, weight_dtype):
    x, dy = noise(3, 5, 300, dtype=dtype), noise(3, 5, 300, dtype=dtype, seed=1)
    weight = noise(300, dtype=weight_dtype)
    y = rms_norm(x, weight, 1e-3)
    dx, dweight = rms_norm_backward(x, weight, dy, 1e-3)
    assert all(type(each) is np.ndarray for each in (y, dx, dweight))
    gradients = np.float64 if np.float64 in (dtype, weight_dtype) else np.float32
    assert (y.dtype, dx.dtype, dweight.dtype) == (dtype, dtype, gradients)
    narrow = rms_norm_backward(x, weight, dy, 1e-3, dweight=np.empty_like(weight))[1]
    assert_close(narrow, dweight, tolerance(weight_dtype))
    assert_close(y, exact_forward(x, weight, 1e-3), tolerance(dtype), tolerance(dtype) * 1e-4)
    exact_dx, exact_dweight = exact_backward(x, weight, dy, 1e-3)
    assert_close(dx, exact_dx, tolerance(dtype), tolerance(dtype))
    assert_close(dweight, exact_dweight, tolerance(gradients), 10 * tolerance(gradients))


@pytest.mark.parametrize(
    "x, residual, wider",
    [
        (np.float32, bfloat16, np.float32),
        (np.float16, bfloat16, np.float32),
        (np.float64, np.float16, np.float64),
        (bfloat16, bfloat16, bfloat16),
    ],
)
def test_the_sum_has_the_wider_dtype(x, residual, wider):
    a, b = noise(3, 8, dtype=x), noise(3, 8, dtype=residual, seed=1)
    y, total = add_rms_norm(a, b)
    assert y.dtype == x
    assert_same_bits(total, a.astype(wider) + b.astype(wider))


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
def test_model_variants(spelling):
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


def test_outputs_may_be_the_callers_or_the_inputs():
    x, weight, dy = noise(6, 40), noise(40), noise(6, 40, seed=1)
    y, (dx, dweight) = rms_norm(x, weight), rms_norm_backward(x, weight, dy)
    total = np.ones(40, np.float32)
    results = rms_norm_backward(x, weight, dy, dx=dy, dweight=total, accumulate=True)
    assert results[0] is dy and results[1] is total
    assert rms_norm(x, weight, out=x) is x
    assert_same_bits(x, y)
    assert_same_bits(dy, dx)
    assert_same_bits(total, dweight + 1)


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def unaligned(x):
    return np.frombuffer(bytearray(1) + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def record_field(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("tag", np.uint8)])
    records["value"] = x
    return records["value"]


def swapped(x):
    return x.byteswap().view(x.dtype.newbyteorder())


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "spaced": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "subclass": lambda x: x.view(np.recarray),
    "read-only": read_only,
    "unaligned": unaligned,
    "record field": record_field,
    "swapped": swapped,
}
REFUSED_AS_OUTPUT = {
    "read-only": "out is read-only",
    "unaligned": "out is not aligned",
    "record field": "out is not aligned",
    "swapped": "native byte order",
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_bits_of_a_packed_copy(layout, dtype):
    arrange = LAYOUTS[layout]
    x, weight, dy = noise(5, 33, dtype=dtype), noise(33, dtype=dtype), noise(33, 5, dtype=dtype).T
    y = rms_norm(x, weight)
    assert_same_bits(rms_norm(arrange(x), arrange(weight)), y)
    arranged = rms_norm_backward(arrange(x), arrange(weight), arrange(dy))
    for actual, expected in zip(arranged, rms_norm_backward(x, weight, dy), strict=True):
        assert_same_bits(actual, expected)
    out = arrange(np.zeros_like(x))
    if layout in REFUSED_AS_OUTPUT:
        with pytest.raises(ValueError, match=REFUSED_AS_OUTPUT[layout]):
            rms_norm(x, weight, out=out)
        assert not any(out.tobytes())
    else:
        assert_same_bits(rms_norm(x, weight, out=out), y)


def test_broadcast_inputs():
    x, weight = np.broadcast_to(noise(16), (4, 16)), np.broadcast_to(np.float32(2), 16)
    dy = np.broadcast_to(np.float32(1), (4, 16))
    assert_same_bits(rms_norm(x, weight), rms_norm(x.copy(), weight.copy()))
    expected, _ = rms_norm_backward(x.copy(), weight.copy(), dy.copy())
    assert_same_bits(rms_norm_backward(x, weight, dy)[0], expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_empty_batch(dtype):
    x, weight = np.empty((0, 128), dtype), np.ones(128, dtype)
    assert rms_norm(x, weight).shape == (0, 128)
    assert_same_bits(
        rms_norm_backward(x, weight, x, dweight=weight + weight)[1], np.zeros(128, dtype)
    )


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_calls_copy_nothing_and_keep_nothing(dtype):
    x, weight = noise(64, 4096, dtype=dtype), noise(4096, dtype=dtype)
    out, source = np.empty_like(x), read_only(x)
    rms_norm(source, weight, out=out)
    references = [sys.getrefcount(each) for each in (source, weight, out)]
    tracemalloc.start()
    for _ in range(200):
        rms_norm(source, weight, out=out)
        with pytest.raises(ValueError):
            rms_norm(source, weight, -1, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert [sys.getrefcount(each) for each in (source, weight, out)] == references


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def test_the_packed_copy_of_a_large_strided_input_is_not_kept():
    x = np.broadcast_to(np.float32(3), (4096, 4096))
    out = np.ones(x.shape, np.float16)
    before = resident_bytes()
    rms_norm(x, np.full(4096, 2, np.float32), out=out)
    assert resident_bytes() - before < x.nbytes / 2
    assert (out == 2).all()


def test_threads_share_a_device():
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


def test_bad_backward_calls():
    with pytest.raises(TypeError, match="accumulate needs a dweight"):
        rms_norm_backward(X, X[0], X, accumulate=True)
    with pytest.raises(ValueError, match="dweight is given, but weight is NULL"):
        rms_norm_backward(X, None, X, dweight=noise(4))
    with pytest.raises(TypeError, match="dy must be .* not NoneType"):
        rms_norm_backward(X, None, None)


def test_an_output_too_large_for_memory():
    with pytest.raises(MemoryError):
        rms_norm(np.broadcast_to(np.float32(1), (1 << 40, 1 << 10)))


@pytest.mark.parametrize(
    "option, words",
    [
        ({"eps": None}, "eps must be a number, not NoneType"),
        ({"eps": "1e-5"}, "eps must be a number, not str"),
        ({"weight_offset": None}, "weight_offset must be a number"),
        ({"axis": (0, 1)}, r"axis must be one integer, .* not \(0, 1\)"),
    ],
)
def test_an_option_of_the_wrong_type_is_named(option, words):
    x, weight = noise(2, 4), noise(4)
    with pytest.raises(TypeError, match=words):
        rms_norm(x, weight, **option)
    with pytest.raises(TypeError, match=words):
        rms_norm_backward(x, weight, x, **option)
