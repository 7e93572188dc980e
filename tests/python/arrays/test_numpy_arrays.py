"""NumPy arrays of every layout, and what a call copies and keeps of them."""

import resource
import sys
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import assert_same_bits, noise

from rmsnorm import rms_norm, rms_norm_backward

DTYPES = [np.float16, bfloat16, np.float32, np.float64]


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def unaligned(x):
    return np.frombuffer(bytearray(1) + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def record_field(x):
    """A field of a packed record, whose stride is not a multiple of its size."""
    records = np.zeros(x.shape, [("value", x.dtype), ("tag", np.uint8)])
    records["value"] = x
    return records["value"]


def swapped(x):
    return x.byteswap().view(x.dtype.newbyteorder())


# Each of these returns the same values in another layout.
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


def test_inputs_may_have_strides_of_zero():
    x, weight = np.broadcast_to(noise(16), (4, 16)), np.broadcast_to(np.float32(2), 16)
    dy = np.broadcast_to(np.float32(1), (4, 16))
    assert_same_bits(rms_norm(x, weight), rms_norm(x.copy(), weight.copy()))
    expected, _ = rms_norm_backward(x.copy(), weight.copy(), dy.copy())
    assert_same_bits(rms_norm_backward(x, weight, dy)[0], expected)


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
        _, resident_pages, *_ = statm.read().split()
    return int(resident_pages) * resource.getpagesize()


def test_the_packed_copy_of_a_large_strided_input_is_not_kept():
    x = np.broadcast_to(np.float32(3), (4096, 4096))
    out = np.ones(x.shape, np.float16)
    before = resident_bytes()
    rms_norm(x, np.full(4096, 2, np.float32), out=out)
    assert resident_bytes() - before < x.nbytes / 2
    assert (out == 2).all()
