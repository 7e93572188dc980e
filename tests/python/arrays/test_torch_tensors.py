"""The package's functions on PyTorch tensors. ../pytorch has the tests of the layers."""

import pytest
import torch
from support import assert_same_bits, noise
from torch.autograd import forward_ad

import rmsnorm

X, WEIGHT = torch.from_numpy(noise(6, 48)), torch.from_numpy(noise(48))
Y = torch.from_numpy(rmsnorm.rms_norm(noise(6, 48), noise(48)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_give_tensors(dtype):
    x, weight = X.to(dtype), WEIGHT.to(dtype)
    exact = [each.double().clone().requires_grad_() for each in (x, weight)]
    y = torch.rms_norm(exact[0], [48], exact[1], 1e-6)
    dx, dweight = torch.autograd.grad(y, exact, x.double())
    expected = [y.to(dtype), dx.to(dtype), dweight.to(torch.promote_types(dtype, torch.float32))]
    actual = [rmsnorm.rms_norm(x, weight), *rmsnorm.rms_norm_backward(x, weight, x)]
    torch.testing.assert_close(actual, expected)
    assert rmsnorm.rms_norm(X, dtype=dtype).dtype == dtype
    assert rmsnorm.check("cpu", "reference", x, weight)


def test_the_heads_of_a_fused_qkv_buffer_are_normalized_in_place():
    qkv = torch.from_numpy(noise(5, 3, 2, 48))
    before, q = qkv.clone(), qkv[:, 0]
    assert rmsnorm.rms_norm(q, WEIGHT, out=q) is q
    assert torch.equal(q, rmsnorm.rms_norm(before[:, 0].contiguous(), WEIGHT))
    assert torch.equal(qkv[:, 1:], before[:, 1:])


def test_numpy_arrays_and_tensors_mix_in_one_call():
    assert torch.equal(rmsnorm.rms_norm(X, WEIGHT.numpy()), Y)
    assert_same_bits(rmsnorm.rms_norm(X.numpy(), WEIGHT), Y.numpy())


def test_a_negated_view_is_read_as_its_values_and_never_written():
    negated = torch.complex(X, -X).conj().imag
    assert negated.is_neg()
    assert torch.equal(rmsnorm.rms_norm(negated, WEIGHT), Y)
    with pytest.raises(ValueError, match="out is a negated view"):
        rmsnorm.rms_norm(X, out=negated)


def test_derivatives_are_never_dropped_silently():
    parameter = torch.nn.Parameter(WEIGHT)
    with pytest.raises(ValueError, match="weight requires a derivative"):
        rmsnorm.rms_norm(X, parameter)
    with pytest.raises(ValueError, match="out requires a derivative"):
        rmsnorm.rms_norm(X, out=X.clone().requires_grad_())
    with forward_ad.dual_level(), pytest.raises(ValueError, match="x requires a derivative"):
        rmsnorm.rms_norm(forward_ad.make_dual(X, X))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(rmsnorm.rms_norm(X, parameter, out=torch.empty_like(X)), Y)


def test_autograd_notices_that_out_was_overwritten():
    saved = X.clone()
    loss = (torch.nn.Parameter(WEIGHT) * saved).sum()
    rmsnorm.rms_norm(X, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("error", "words", "make"),
    [
        (TypeError, "x is int64", X.long),
        (TypeError, "x is complex64", lambda: X.cfloat().conj()),
        (TypeError, "x is a narrow float", lambda: X.to(torch.float8_e4m3fn)),
        (BufferError, "meta", lambda: X.to("meta")),
        (BufferError, "storage", X.to_sparse),
    ],
)
def test_a_tensor_that_cannot_be_normalized_is_refused(error, words, make):
    with pytest.raises(error, match=words):
        rmsnorm.rms_norm(make())


def test_an_unaligned_input_is_copied_and_an_unaligned_output_refused():
    memory = bytearray(X.nbytes + 1)
    unaligned = torch.frombuffer(memory, dtype=X.dtype, offset=1).view(X.shape).copy_(X)
    assert unaligned.data_ptr() % 2
    assert torch.equal(rmsnorm.rms_norm(unaligned, WEIGHT), Y)
    with pytest.raises(ValueError, match="out: .*aligned"):
        rmsnorm.rms_norm(X, out=unaligned)
