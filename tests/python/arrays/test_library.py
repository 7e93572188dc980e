"""Libraries that have only DLPack to offer, on the host."""

import gc

import numpy as np
import pytest
from dlpack_arrays import Bare, Legacy, Narrowing, Standard, needs_dlpack_1
from support import assert_same_bits, noise

import rmsnorm

X, WEIGHT, DY = noise(3, 20), noise(20), noise(3, 20, seed=1)


def test_results_come_back_through_the_array_namespace():
    y, total = rmsnorm.add_rms_norm(Standard(X), Standard(DY), Standard(WEIGHT))
    dx, dweight = rmsnorm.rms_norm_backward(Standard(X), Standard(WEIGHT), Standard(DY))
    expected = *rmsnorm.add_rms_norm(X, DY, WEIGHT), *rmsnorm.rms_norm_backward(X, WEIGHT, DY)
    for actual, wanted in zip((y, total, dx, dweight), expected, strict=True):
        assert type(actual) is Standard
        assert_same_bits(actual.array, wanted)
    assert rmsnorm.rms_norm(Standard(X), dtype="f16").array.dtype == np.float16


def test_without_a_namespace_results_come_through_the_packages_from_dlpack(monkeypatch):
    monkeypatch.setattr("dlpack_arrays.from_dlpack", Bare, raising=False)
    assert type(rmsnorm.rms_norm(Bare(X))) is Bare


@pytest.mark.parametrize("kind", [Bare, Legacy])
def test_without_either_a_result_is_a_dlpack_object_that_owns_its_memory(kind):
    y = np.from_dlpack(rmsnorm.rms_norm(kind(X[::-1]), kind(WEIGHT)))
    gc.collect()
    assert_same_bits(y, rmsnorm.rms_norm(X[::-1], WEIGHT))


def test_a_result_that_its_library_would_convert_is_an_error():
    x, weight, wide = Narrowing(X), Narrowing(WEIGHT), DY.astype("f8")
    with pytest.raises(TypeError, match="y must be float64, but .*Narrowing converts"):
        rmsnorm.rms_norm(x, dtype="f64")
    with pytest.raises(TypeError, match="y must be float64"):
        rmsnorm.rms_norm(Narrowing(wide))
    with pytest.raises(TypeError, match="sum must be float64"):
        rmsnorm.add_rms_norm(wide, x)
    with pytest.raises(TypeError, match="dweight must be float64"):
        rmsnorm.rms_norm_backward(wide, weight, wide)
    assert_same_bits(rmsnorm.rms_norm(x, dtype="f16").array, rmsnorm.rms_norm(X, dtype="f16"))


@needs_dlpack_1
def test_libraries_mix_on_the_host():
    out = np.empty_like(X)
    rmsnorm.rms_norm(X, Bare(WEIGHT), out=Bare(out))
    assert_same_bits(rmsnorm.rms_norm(Bare(X), WEIGHT, out=np.empty_like(X)), out)


@needs_dlpack_1
def test_only_memory_that_is_known_to_be_writable_is_written():
    frozen = np.zeros_like(X)
    with pytest.raises(ValueError, match="out may be immutable"):
        rmsnorm.rms_norm(X, out=Legacy(frozen))
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        rmsnorm.rms_norm(X, out=Bare(frozen))
    assert not frozen.any()


def test_other_dtypes_are_refused():
    with pytest.raises(TypeError, match="x is int32, but must be"):
        rmsnorm.rms_norm(Bare(np.ones(4, np.int32)))
